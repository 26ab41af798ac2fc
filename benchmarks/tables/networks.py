"""Whole int8 networks against other runtimes: speed, error, loading and memory."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pyonednn as dnn
from benchmarks import models
from benchmarks.models import inputs
from benchmarks.models.inputs import Feed
from benchmarks.race import alternate
from benchmarks.runtimes import (
    OURS,
    RUNTIMES,
    Loaded,
    Logits,
    OnnxRuntime,
    Pyonednn,
    PyTorch,
    Runner,
    has_pytorch,
    logits_of,
    relative_error,
)
from benchmarks.table import Cells, Options, Peer, VoidMeasurement, markdown, thread_count

CHECKED_IMAGES = 8
# Saturating sums stay far below this. A runtime that passes it has run something else.
VOIDING_ERROR = 0.5
NETWORKS = {"ResNet-50": "resnet50", "MobileNetV2": "mobilenet_v2", "VGG-16": "vgg16"}

# One network's text for each runtime.
Column = dict[str, str]


class Outcome(NamedTuple):
    seconds: float
    loaded: Loaded
    logits: Logits


def race(model: Path, threads: int, images: list[Feed], options: Options) -> dict[str, Outcome]:
    raced = {name: r for name, r in RUNTIMES.items() if has_pytorch() or not isinstance(r, PyTorch)}
    with ExitStack() as stack:
        runners = [
            stack.enter_context(Runner(runtime, model, threads, images[0]))
            for runtime in raced.values()
        ]
        turns = [functools.partial(runner.take_turn, images[0]) for runner in runners]
        times = alternate(turns, options.seconds, options.rounds)
        return {
            name: Outcome(seconds, runner.loaded, runner.logits(images))
            for name, runner, seconds in zip(raced, runners, times, strict=True)
        }


def speed_column(outcomes: Mapping[str, Outcome]) -> Column:
    ours = outcomes[OURS].seconds
    return {
        name: f"{1e3 * seconds:.1f} ms" + ("" if name == OURS else f" ({seconds / ours:.2f})")
        for name, (seconds, _, _) in outcomes.items()
    }


def loading_column(outcomes: Mapping[str, Outcome]) -> Column:
    loaded = {name: outcome.loaded for name, outcome in outcomes.items()}
    return {name: f"{s:.2f} s, {peak / 2**20:.0f} MiB" for name, (s, peak, _) in loaded.items()}


def error_column(
    files: models.Files, images: list[Feed], races: list[dict[str, Outcome]]
) -> Column:
    expected = logits_of(OnnxRuntime(), files.f32, images)
    logits = {name: outcome.logits for name, outcome in races[0].items()}
    logits["As written"] = logits_of(OnnxRuntime(optimized=False), files.int8, images)
    errors = {name: relative_error(values, expected) for name, values in logits.items()}
    for name, error in errors.items():
        if not error < VOIDING_ERROR:
            raise VoidMeasurement(f"{name}: {files.int8} is {error:.0%} off the f32 model")
    oldest = logits_of(Pyonednn(dnn.Isa.sse41), files.int8, images)
    if not all(np.array_equal(outcomes[OURS].logits, oldest) for outcomes in races):
        raise VoidMeasurement(f"our logits of {files.int8} depend on the ISA or the threads")
    return {name: f"{error:.2%}" for name, error in errors.items()}


def by_runtime(corner: str, columns: Mapping[str, Column]) -> str:
    lines: dict[str, Cells] = {}
    for network, column in columns.items():
        for runtime, text in column.items():
            lines.setdefault(runtime, {corner: runtime})[network] = text
    return markdown(list(lines.values()))


class NetworkTable:
    title = "Whole networks"
    peers = (Peer.runtimes, Peer.pytorch)

    def blocks(self, options: Options) -> Iterator[str]:
        isa = dnn.Engine().required_isa
        if dnn.Engine(options.max_isa).isa != isa:
            yield "Left out, since ONNX Runtime's ISA cannot be capped."
            return
        images = inputs.images(CHECKED_IMAGES if options.check else 1, seed=1)
        counts = options.thread_counts()
        speed: dict[int, dict[str, Column]] = {threads: {} for threads in counts}
        loading, errors = {}, {}
        for title, name in NETWORKS.items():
            if not options.selects(title, name):
                continue
            files = models.files(name)
            races = {threads: race(files.int8, threads, images, options) for threads in counts}
            for threads, outcomes in races.items():
                speed[threads][title] = speed_column(outcomes)
            loading[title] = loading_column(races[counts[0]])
            if options.check:
                errors[title] = error_column(files, images, [*races.values()])
        yield (
            f"int8, batch 1, {isa}. The brackets give each peer's time over ours. The peers are "
            f"ONNX Runtime {version('onnxruntime')} (ORT), OpenVINO {version('openvino')} and "
            f"PyTorch {version('torch') if has_pytorch() else '(not installed)'}."
        )
        for threads, columns in speed.items():
            yield by_runtime(f"On {thread_count(threads)}", columns)
        yield (
            f"From the file to the first answer on {thread_count(counts[0])}, and the process's "
            "peak of memory:"
        )
        yield by_runtime("Loading", loading)
        if options.check:
            yield (
                "The RMS error of the logits, relative to the f32 model's. Ours have the same "
                "bits at sse41 and at each thread count."
            )
            yield by_runtime("Error", errors)


TABLE = NetworkTable()
