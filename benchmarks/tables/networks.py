"""Whole int8 networks against other runtimes: speed, error, loading and memory."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pyonednn as dnn
from benchmarks import models
from benchmarks.models import Image
from benchmarks.race import alternate
from benchmarks.runtimes import (
    Loaded,
    Logits,
    OnnxRuntime,
    OpenVino,
    Pyonednn,
    PyTorch,
    Runner,
    Runtime,
)
from benchmarks.table import Cells, Options, VoidMeasurement, markdown, thread_count
from benchmarks.target import Target, verdict

OURS, ORT, ORT_EXACT, OPENVINO = "Ours", "ORT", "ORT exact", "OpenVINO"
PYTORCH, PYTORCH_ONEDNN = "PyTorch", "PyTorch onednn"
RUNTIMES: dict[str, Runtime] = {
    OURS: Pyonednn(),
    ORT: OnnxRuntime(),
    ORT_EXACT: OnnxRuntime(exact=True),
    OPENVINO: OpenVino(),
    PYTORCH: PyTorch("x86"),
    PYTORCH_ONEDNN: PyTorch("onednn"),
}
CHECKED_IMAGES = 8
# Our error, over that of the int8 graph executed as written.
MOST_ERROR = 1.1
# Saturating sums stay far below this. A runtime that passes it has run something else.
VOIDING_ERROR = 0.5


@dataclass(frozen=True)
class Network:
    title: str
    name: str
    against_fastest: Target
    against_exact: Target = field(default_factory=Target)
    # Where this is set, our peak of memory must not pass ONNX Runtime's either.
    most_load_seconds: float | None = None


NETWORKS = (
    Network("ResNet-50", "resnet50", Target(vnni=1.1, avx2=0.9), Target(avx2=1.2), 1),
    Network("MobileNetV2", "mobilenet_v2", Target(vnni=1.2, avx2=1.0)),
    Network("VGG-16", "vgg16", Target(vnni=1.3, avx2=1.8)),
)


class Outcome(NamedTuple):
    seconds: float
    loaded: Loaded
    logits: Logits


def race(model: Path, threads: int, images: list[Image], options: Options) -> dict[str, Outcome]:
    with ExitStack() as stack:
        runners = [
            stack.enter_context(Runner(runtime, model, threads, images[0]))
            for runtime in RUNTIMES.values()
        ]
        turns = [functools.partial(runner.take_turn, images[0]) for runner in runners]
        times = alternate(turns, options.seconds, options.rounds)
        return {
            name: Outcome(seconds, runner.loaded, runner.logits(images))
            for name, runner, seconds in zip(RUNTIMES, runners, times, strict=True)
        }


def logits_of(runtime: Runtime, model: Path, images: list[Image]) -> Logits:
    with Runner(runtime, model, 1, images[0]) as runner:
        return runner.logits(images)


def relative_error(logits: Logits, expected: Logits) -> float:
    return float(np.linalg.norm(logits - expected) / np.linalg.norm(expected))


def speed_row(network: Network, isa: str, outcomes: Mapping[str, Outcome]) -> Cells:
    times = {name: outcome.seconds for name, outcome in outcomes.items()}
    fastest = min(times[ORT], times[OPENVINO]) / times[OURS]
    exact = times[ORT_EXACT] / times[OURS]
    return {
        **{name: f"{1e3 * seconds:.1f} ms" for name, seconds in times.items()},
        "Ratio": f"{fastest:.2f}",
        "Target": network.against_fastest.judge(isa, fastest),
        "Ratio to exact": f"{exact:.2f}",
        "Its target": network.against_exact.judge(isa, exact),
        "Ratio to PyTorch": f"{min(times[PYTORCH], times[PYTORCH_ONEDNN]) / times[OURS]:.2f}",
    }


def loading_row(network: Network, outcomes: Mapping[str, Outcome]) -> Cells:
    loaded = {name: outcome.loaded for name, outcome in outcomes.items()}
    ours, limit = loaded[OURS], network.most_load_seconds
    fits = ours.peak_bytes <= loaded[ORT].peak_bytes
    return {
        **{name: f"{s:.2f} s, {peak / 2**20:.0f} MiB" for name, (s, peak) in loaded.items()},
        "Time at most": f"{limit:g} s {verdict(ours.seconds <= limit)}" if limit else "",
        "Memory at most": f"ORT's {verdict(fits)}" if limit else "",
    }


def error_row(files: models.Files, images: list[Image], races: list[dict[str, Outcome]]) -> Cells:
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
    ratio = errors[OURS] / errors["As written"]
    return {
        **{name: f"{error:.2%}" for name, error in errors.items()},
        "Ours over that": f"{ratio:.2f}",
        f"At most {MOST_ERROR}": verdict(ratio <= MOST_ERROR),
    }


class NetworkTable:
    title = "Whole networks"

    def blocks(self, options: Options) -> Iterator[str]:
        isa = dnn.Engine().required_isa
        if dnn.Engine(options.max_isa).isa != isa:
            yield "Left out, since ONNX Runtime's ISA cannot be capped."
            return
        images = models.images(CHECKED_IMAGES if options.check else 1, seed=1)
        counts = options.thread_counts()
        speed, loading, errors = [], [], []
        for network in (n for n in NETWORKS if options.selects(n.title, n.name)):
            files = models.files(network.name)
            races = {threads: race(files.int8, threads, images, options) for threads in counts}
            label: Cells = {"Network": network.title}
            speed += [label | {"Threads": n} | speed_row(network, isa, races[n]) for n in counts]
            loading.append(label | loading_row(network, races[counts[0]]))
            if options.check:
                errors.append(label | error_row(files, images, [*races.values()]))
        yield (
            f"int8, batch 1, {isa}. The ratio is the time of the faster of ONNX Runtime "
            f"{version('onnxruntime')} (ORT) and OpenVINO {version('openvino')}, over ours. "
            f"That to PyTorch {version('torch')} takes the faster of its default engine (x86) "
            "and its onednn engine."
        )
        yield markdown(speed)
        yield (
            f"From the file to the first answer on {thread_count(counts[0])}, and the process's "
            "peak of memory:"
        )
        yield markdown(loading)
        if options.check:
            yield (
                "The RMS error of the logits, relative to the f32 model's. Ours have the same "
                "bits at sse41 and at each thread count."
            )
            yield markdown(errors)


TABLE = NetworkTable()
