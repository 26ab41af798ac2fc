"""What pyonednn costs besides its kernels: calls, creation and scratch memory."""

import functools
import statistics
import time
import timeit
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pyonednn as dnn
from benchmarks.layer import Layer, conv
from benchmarks.networks import RESNET50, VGG16
from benchmarks.table import Cells, Options, markdown, thread_count
from benchmarks.worker import Worker
from benchmarks.workloads.convolution import Convolution, Variant

TINY = Convolution(conv(16, 16, 4, 1), Variant(algorithm="auto"))
# A layer is new only once in a process, and one timing is mostly the host's noise.
PROCESSES = 5
REPEATED_CREATIONS = 21
LARGE_BATCH = 64
LARGE_IMAGE_FACTOR = 10


class Cost(NamedTuple):
    title: str
    unit: str

    def show(self, value: float) -> str:
        return f"{value:.{2 if value < 100 else 0}f} {self.unit}"


Costs = dict[Cost, float]

NEW = Cost("New layer", "ms"), Cost("New layer, descs and attr given", "ms")
SEEN = Cost("Seen before", "ms"), Cost("Seen before, descs and attr given", "ms")


def medians(samples: Sequence[Costs]) -> Costs:
    return {cost: statistics.median(sample[cost] for sample in samples) for cost in samples[0]}


def call_costs(engine: dnn.Engine) -> Costs:
    def microseconds(call: Callable[[], object], calls: int) -> float:
        return 1e6 * statistics.median(timeit.repeat(call, number=calls, repeat=51)) / calls

    descriptor = TINY.descriptor(engine)
    primitive, arguments = dnn.ConvolutionForward(descriptor), TINY.arguments(descriptor)
    execute = functools.partial(primitive.execute, **arguments)
    return {
        Cost(f"Bound call, {TINY.name}", "us"): microseconds(primitive.bind(**arguments), 2000),
        Cost(f"`execute`, {TINY.name}", "us"): microseconds(execute, 200),
    }


def user_request(layer: Layer) -> Callable[[], dict[str, Any]]:
    """Builds a descriptor's keywords from plain values, so that no harness code is timed."""
    src, weights, dst = layer.src_dims, layer.weights_dims, layer.dst_dims
    geometry = layer.geometry
    return lambda: dict(
        src=dnn.MemoryDesc(src, "u8", "nhwc"),
        weights=dnn.MemoryDesc(weights, "s8", "any"),
        bias=dnn.MemoryDesc(weights[:1], "f32"),
        dst=dnn.MemoryDesc(dst, "u8", "nhwc"),
        **geometry,
        algorithm="auto",
        attr=dnn.PrimitiveAttr(
            scales={"src": 0, "weights": 1, "dst": 0}, post_ops=dnn.PostOps().eltwise("relu")
        ),
    )


def creation_costs(layer: Layer, engine: dnn.Engine) -> Costs:
    request = user_request(layer)

    def create(whole: Cost, without_request: Cost) -> Costs:
        start = time.perf_counter()
        keywords = request()
        requested = time.perf_counter()
        dnn.ConvolutionForward(dnn.ConvolutionForward.PrimitiveDesc(**keywords, engine=engine))
        end = time.perf_counter()
        return {whole: 1e3 * (end - start), without_request: 1e3 * (end - requested)}

    return create(*NEW) | medians([create(*SEEN) for _ in range(REPEATED_CREATIONS)])


def scratch_costs(engine: dnn.Engine, threads: int) -> Costs:
    usual = [*RESNET50, *VGG16]
    large = [
        replace(layer, batch=LARGE_BATCH, size=tuple(LARGE_IMAGE_FACTOR * n for n in layer.size))
        for layer in usual
    ]
    cases = (
        ("ResNet-50 and VGG-16", usual),
        (f"batch {LARGE_BATCH}, sides {LARGE_IMAGE_FACTOR} times as long", large),
    )
    costs = {}
    for algorithm in ("direct", "auto"):
        for case, layers in cases:
            workloads = (Convolution(layer, Variant(algorithm=algorithm)) for layer in layers)
            size = max(w.descriptor(engine, "user").scratchpad_desc.size for w in workloads)
            title = f"Most scratch per thread, `{algorithm}`: {case}"
            costs[Cost(title, "KiB")] = size / threads / 1024
    return costs


def time_one_process(threads: int, isa: str | None) -> list[Costs]:
    """The calls, which also pay what a process pays once; then each layer, in ResNet-50's order."""
    engine = dnn.Engine(isa, threads)
    return [call_costs(engine), *(creation_costs(layer, engine) for layer in RESNET50)]


def time_fresh_processes(threads: int, isa: str | None) -> list[Costs]:
    samples = []
    for _ in range(PROCESSES):
        with Worker(threads, isa) as worker:
            samples.append(worker.call(time_one_process, threads, isa))
    return [medians(column) for column in zip(*samples, strict=True)]


def median_and_worst(layers: Sequence[Costs]) -> Costs:
    return {
        cost._replace(title=f"{cost.title}: {name}"): pick([layer[cost] for layer in layers])
        for cost in layers[0]
        for name, pick in (("ResNet-50's median", statistics.median), ("its worst", max))
    }


def summary(by_threads: Mapping[int, Costs]) -> str:
    return markdown(
        [
            {"Cost": cost.title}
            | {thread_count(n): cost.show(c[cost]) for n, c in by_threads.items()}
            for cost in next(iter(by_threads.values()))
        ]
    )


class OverheadTable:
    title = "Overheads"
    peers = ()

    def blocks(self, options: Options) -> Iterator[str]:
        by_threads = {}
        for threads in options.thread_counts():
            engine = dnn.Engine(options.max_isa, threads)
            calls, *layers = time_fresh_processes(threads, options.max_isa)
            by_threads[threads] = calls | median_and_worst(layers) | scratch_costs(engine, threads)
            if options.layers:
                rows: list[Cells] = [
                    {"Layer": layer.name} | {cost.title: cost.show(v) for cost, v in costs.items()}
                    for layer, costs in zip(RESNET50, layers, strict=True)
                ]
                yield f"{thread_count(threads)}\n\n{markdown(rows)}"
        yield (
            f"{engine.isa}. Each time is the median of {PROCESSES} fresh processes. Creating a "
            "layer is building its descs, attr, descriptor and primitive."
        )
        yield summary(by_threads)


TABLE = OverheadTable()
