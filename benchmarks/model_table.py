"""A table of whole models, against the faster of ONNX Runtime and OpenVINO."""

import contextlib
import functools
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx

import pyonednn as dnn
from benchmarks import models
from benchmarks.models.inputs import Feed
from benchmarks.race import alternate
from benchmarks.runtimes import (
    OPENVINO,
    ORT,
    ORT_EXACT,
    OURS,
    RUNTIMES,
    Logits,
    OnnxRuntime,
    OpenVino,
    Runner,
    has_pytorch,
    logits_of,
    relative_error,
    require_agreement,
)
from benchmarks.table import Cells, Options, Peer, VoidMeasurement, markdown, thread_count
from benchmarks.traffic import Traffic

BATCHES, TOKENS = range(1, 5), range(4, 161)
TO_FASTER, TO_EXACT = "To the faster", "To ORT exact"


def kind_of(model: Path) -> str:
    """How it is quantized, if at all."""
    names = {node.op_type for node in onnx.load(model, load_external_data=False).graph.node}
    if any("Dynamic" in name or "Integer" in name for name in names):
        return "dynamic"
    return "static" if any(name.endswith("uantizeLinear") for name in names) else "f32"


@contextlib.contextmanager
def sides(model: Path, threads: int, first: Feed, exact: bool) -> Iterator[dict[str, Runner]]:
    names = (OURS, ORT, *[ORT_EXACT] * exact, OPENVINO)
    runtimes = RUNTIMES | {OPENVINO: OpenVino(in_f32=kind_of(model) == "f32")}
    with contextlib.ExitStack() as stack:
        runners = {}
        for name in names:
            # OpenVINO lacks some operators. Its cell then stays empty.
            with contextlib.suppress(*[RuntimeError] * (name == OPENVINO)):
                runners[name] = stack.enter_context(Runner(runtimes[name], model, threads, first))
        yield runners


def ratios(seconds: Mapping[str, float]) -> dict[str, float]:
    faster = min(seconds[name] for name in (ORT, OPENVINO) if name in seconds)
    peers = {TO_FASTER: faster, TO_EXACT: seconds.get(ORT_EXACT)}
    return {heading: peer / seconds[OURS] for heading, peer in peers.items() if peer}


def _milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:.{2 if seconds < 0.01 else 1}f} ms"


def compared(seconds: Mapping[str, float]) -> Cells:
    names = (OURS, ORT, ORT_EXACT, OPENVINO)
    times = {name: _milliseconds(seconds[name]) if name in seconds else "" for name in names}
    return {**times, **{heading: f"{r:.2f}" for heading, r in ratios(seconds).items()}}


def geometric_mean(kind: str, races: list[dict[str, float]]) -> Cells:
    each = [ratios(seconds) for seconds in races]
    means = {h: f"{statistics.geometric_mean(r[h] for r in each):.2f}" for h in each[0]}
    return {"Model": f"Geometric mean of {len(races)}", "Kind": kind, **means}


def race(
    traffic: Traffic, kind: str, threads: int, options: Options
) -> tuple[dict[str, float], Logits]:
    """Each side's time for the sample, and our output."""
    with sides(traffic.model, threads, traffic.sample, exact=kind != "f32") as runners:
        turns = [functools.partial(r.take_turn, traffic.sample) for r in runners.values()]
        times = alternate(turns, options.seconds, options.rounds)
        if options.check:
            require_agreement(runners[OURS], runners[ORT], traffic.sample)
        return dict(zip(runners, times, strict=True)), runners[OURS].logits([traffic.sample])


def requests(traffic: Traffic, threads: int, options: Options) -> list[Cells]:
    first, *others = map(traffic.feed, traffic.draw(options.requests))
    with sides(traffic.model, threads, first, exact=False) as runners:
        times = [[runner.loaded.first_run_seconds for runner in runners.values()]]
        times += [[runner.time_once(feed) for runner in runners.values()] for feed in others]
    half = len(times) // 2
    return [
        {"Requests": title} | compared(dict(zip(runners, np.mean(span, axis=0), strict=True)))
        for title, span in ((f"The last {half}", times[-half:]), (f"All {len(times)}", times))
    ]


def errors(traffic: Traffic, outputs: list[Logits]) -> Cells:
    """Against the f32 model NAME-f32.onnx, if that lies beside NAME-KIND.onnx."""
    model, feeds = traffic.model, [traffic.sample]
    if len({output.tobytes() for output in outputs}) > 1:
        raise VoidMeasurement(f"our output of {model} depends on the threads")
    f32 = model.with_stem(f"{model.stem.rpartition('-')[0]}-f32")
    if not f32.exists():
        return {}
    expected, found = logits_of(OnnxRuntime(), f32, feeds), {OURS: outputs[0]}
    if f32 != model:
        found["As written"] = logits_of(OnnxRuntime(exact=True, optimized=False), model, feeds)
    return {name: f"{relative_error(output, expected):.2g}" for name, output in found.items()}


class Findings:
    """The lines of all the tables, as one model after another is measured."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._samples: defaultdict[int, list[Cells]] = defaultdict(list)
        self._races: defaultdict[tuple[int, str], list[dict[str, float]]] = defaultdict(list)
        self._requests: defaultdict[int, list[Cells]] = defaultdict(list)
        self._errors: list[Cells] = []

    def add_sample(self, name: str, traffic: Traffic, kind: str) -> None:
        outputs = []
        for threads in self._options.thread_counts():
            seconds, output = race(traffic, kind, threads, self._options)
            self._samples[threads].append({"Model": name, "Kind": kind} | compared(seconds))
            self._races[threads, kind].append(seconds)
            outputs.append(output)
        if self._options.check and (cells := errors(traffic, outputs)):
            self._errors.append({"Model": name, **cells})

    def add_requests(self, name: str, traffic: Traffic) -> None:
        for threads in self._options.thread_counts():
            lines = requests(traffic, threads, self._options)
            self._requests[threads] += [{"Model": name, **line} for line in lines]

    def blocks(self) -> Iterator[str]:
        for threads, lines in self._samples.items():
            means = [
                geometric_mean(kind, races)
                for (count, kind), races in self._races.items()
                if count == threads and len(races) > 1
            ]
            yield f"The sample, on {thread_count(threads)}:\n\n{markdown(lines + means)}"
        for threads, lines in self._requests.items():
            yield (
                f"The mean time of a request of {BATCHES[0]} to {BATCHES[-1]} texts of {TOKENS[0]} "
                f"to {TOKENS[-1]} tokens, with any planning for it, on {thread_count(threads)}:"
                f"\n\n{markdown(lines)}"
            )
        if self._errors:
            yield f"The RMS error, relative to the f32 model in ORT:\n\n{markdown(self._errors)}"


@dataclass(frozen=True)
class ModelTable:
    title: str
    names: Sequence[str]
    build: Callable[[str], Path]
    peers: Sequence[Peer] = (Peer.runtimes,)

    def blocks(self, options: Options) -> Iterator[str]:
        isa = dnn.Engine().required_isa
        if dnn.Engine(options.max_isa).isa != isa:
            yield "Left out, since ONNX Runtime's ISA cannot be capped."
            return
        if Peer.pytorch in self.peers and not (options.models or has_pytorch()):
            yield "Left out, since these models are exported with PyTorch, which is not installed."
            return
        yield (
            f"{isa}. A ratio is a peer's time over ours: the faster of ONNX Runtime "
            f"{version('onnxruntime')} (ORT) and OpenVINO {version('openvino')}, or ORT in its "
            "exact mode."
        )
        findings = Findings(options)
        found = models.find(options.models, self.names, self.build)
        for name, path in found.items():
            parts = [part for part in ("sample", "requests") if options.selects(part, name)]
            if not parts:
                continue
            traffic, kind = Traffic(path(), BATCHES, TOKENS), kind_of(path())
            try:
                if "sample" in parts:
                    findings.add_sample(name, traffic, kind)
                if "requests" in parts and traffic.has_tokens and kind != "f32":
                    findings.add_requests(name, traffic)
            except dnn.Error as error:
                yield f"{name} is refused: {str(error).splitlines()[0]}"
        yield from findings.blocks()
