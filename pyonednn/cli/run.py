"""`pyonednn run`: runs an ONNX model, and reports its outputs, its latency and each step's time."""

from __future__ import annotations

import argparse
import json
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import pyonednn as dnn
from pyonednn.base.errors import Error, InvalidArguments, printable
from pyonednn.cli import tensor_files, timing
from pyonednn.cli.bounds import Bounds
from pyonednn.cli.data import Array

if TYPE_CHECKING:
    from pyonednn.onnx import NodeArg, Session

SUMMARY = "run an ONNX model, and report its latency"

PROFILED_RUNS = 5
LARGEST_SHOWN = 5
_NUMPY_NAMES = {"float": "float32", "double": "float64"}

Record = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL.onnx")
    add(
        "inputs",
        nargs="*",
        metavar="[NAME=]INPUT.npy",
        help="by name, or in the model's order; without any, the inputs are random",
    )
    add("--output", "-o", type=Path, metavar="FILE", help="save as .npz, or the only one as .npy")
    add("--profile", action="store_true", help="list each step, its time and how near its bound")
    add("--as-written", action="store_true", help="round at every quantization in the model")
    add(
        "--seconds",
        type=timing.duration,
        default=1,
        metavar="S",
        help="time spent measuring the latency (default: %(default)s)",
    )


def execute(options: argparse.Namespace, engine: dnn.Engine) -> int:
    try:
        load = dnn.onnx.Session
    except ImportError as error:
        raise Error(str(error)) from None
    start = time.perf_counter()
    session = load(options.model, engine, as_written=options.as_written)
    load_ms = 1e3 * (time.perf_counter() - start)
    names = [output.name for output in session.get_outputs()]
    if options.output:
        tensor_files.check_destination(options.output, names)
    declared = session.get_inputs()
    feeds = tensor_files.read(declared, options.inputs) if options.inputs else _random(declared)
    start = time.perf_counter()
    outputs = dict(zip(names, session.run(None, feeds), strict=True))
    first_run_ms = 1e3 * (time.perf_counter() - start)  # With open dims, this makes the plan.
    keys = tensor_files.save(options.output, outputs) if options.output else []

    report: Record = {
        "isa": engine.isa,
        "threads": engine.threads,
        "random_inputs": not options.inputs,
        "inputs": [_summary(name, array) for name, array in feeds.items()],
        "outputs": [_summary(name, a) | {"largest": _largest(a)} for name, a in outputs.items()],
        "load_ms": load_ms,
        "first_run_ms": first_run_ms,
        **timing.measure(lambda: session.run(None, feeds), options.seconds)._asdict(),
    }
    for record, key in zip(report["outputs"], keys, strict=False):
        record["key"] = key
    if options.profile:
        report["profile"] = _profile(session, feeds)
    # JSON escapes strings itself, and calls its default for a name that is not UTF-8.
    print(
        json.dumps(report, indent=2, default=printable)
        if options.json
        else "\n".join(_describe(report))
    )
    return 0


def _random(inputs: Sequence[NodeArg]) -> dict[str, Array]:
    """An open batch is 1. No other open dim is guessed, since the latency depends on it."""
    rng = np.random.default_rng(0)
    feeds = {}
    for declared in inputs:
        shape: list[Any] = list(declared.shape)
        if not all(isinstance(dim, int) for dim in shape[1:]):
            name = printable(declared.name)
            raise InvalidArguments(f"{name} has the open shape {shape}: give a .npy file")
        shape = [dim if isinstance(dim, int) else 1 for dim in shape]
        element = declared.type.removeprefix("tensor(").removesuffix(")")
        dtype = np.dtype(_NUMPY_NAMES.get(element, element))
        values = rng.standard_normal(shape) if dtype.kind == "f" else rng.integers(0, 128, shape)
        feeds[declared.name] = np.asarray(values, dtype)
    return feeds


def _summary(name: str, array: Array) -> Record:
    return {"name": name, "shape": list(array.shape), "dtype": str(array.dtype)}


def _largest(array: Array) -> list[Record]:
    """A classifier's answer, by flat index. JSON can hold only finite values."""
    values = array.astype(np.float64).ravel()
    order = np.argsort(-values, kind="stable")
    indices = order[np.isfinite(values[order])][:LARGEST_SHOWN]
    return [{"index": int(index), "value": float(values[index])} for index in indices]


def _profile(session: Session, feeds: dict[str, Array]) -> list[Record]:
    runs = [session.profile(feeds) for _ in range(PROFILED_RUNS)]
    bounds, records = Bounds(session.engine), []
    for steps in zip(*runs, strict=True):
        first, seconds = steps[0], statistics.median(step.seconds for step in steps)
        least, cause = bounds.of(first.work) if first.work else (None, None)
        records.append(
            {
                "name": first.name,
                "operator": first.operator,
                "implementation": first.implementation,
                "median_ms": 1e3 * seconds,
                "share_of_bound": least and least / seconds,
                "bound_by": cause,
            }
        )
    return records


def _describe(report: Record) -> list[str]:
    def tensor(record: Record) -> str:
        return f"{printable(record['name'])}: {record['dtype']} {tuple(record['shape'])}"

    origin = ", random" if report["random_inputs"] else ""
    lines = [f"Input    {tensor(record)}{origin}" for record in report["inputs"]]
    for record in report["outputs"]:
        largest = ", ".join(f"[{e['index']}] {e['value']:.4g}" for e in record["largest"])
        is_renamed = record.get("key", record["name"]) != record["name"]
        saved = f"; saved as {record['key']}" if is_renamed else ""
        lines += [f"Output   {tensor(record)}; largest: {largest}{saved}"]
    lines += [
        f"Loading  {report['load_ms']:.0f} ms; first run: {report['first_run_ms']:.0f} ms",
        f"Latency  {report['median_ms']:.3f} ms, the median of {report['calls']} runs; "
        f"least {report['min_ms']:.3f} ms; {report['isa']}; threads: {report['threads']}",
    ]
    if steps := report.get("profile"):
        total = sum(step["median_ms"] for step in steps)
        width = max(len("Operator"), *(len(step["operator"]) for step in steps))
        titles = f"{'ms':>9}{'Share':>7}  {'Of its bound':22}{'Operator':{width}} "
        lines += ["", f"{titles}{'Implementation':28}Name"]
        lines += [
            f"{step['median_ms']:9.3f}{step['median_ms'] / total:7.1%}  {_bound(step):22}"
            f"{step['operator']:{width}} {step['implementation']:27} {printable(step['name'])}"
            for step in steps
        ]
    return lines


def _bound(step: Record) -> str:
    return f"{step['share_of_bound']:4.0%} {step['bound_by']}" if step["bound_by"] else ""
