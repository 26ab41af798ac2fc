"""Derives each field of a `Tuning` from timings, in the units in which the planners use it."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import pyonednn as dnn
from benchmarks import machine
from benchmarks.tuning import jobs
from benchmarks.tuning.stopwatch import Stopwatch
from pyonednn.base.tuning import PER_VECTOR

Costs = Iterator[tuple[str, float]]

_ROWS = 240  # Whole tiles of most heights.
_TERMS = (32, 96)  # B stays in L1.
_SIDE = 24  # Of an image: whole cells for each of Winograd's transforms.
_CHANNELS = 64
_LARGEST_STREAM = 1 << 30
_CLEARLY_SLOWER = 1.2


def measure(watch: Stopwatch) -> dict[str, float]:
    """Leaves out what this CPU cannot show, such as a fork on one core."""
    engine = _engine("avx512_core_vnni")
    pipe_bytes = _pipe_bytes(watch, engine)
    parts = (_products, _streams, _copies, _winograd, _calls)
    measured = {field: cost for part in parts for field, cost in part(watch, engine)}
    # A Tuning holds the costs of vectors as wide as a pipe, and planners scale them for wider ones.
    passes = replace(engine.cpu.tuning, pipe_bytes=pipe_bytes).passes(engine.required_isa)
    costs = {
        field: cost / (passes if field in PER_VECTOR else 1) for field, cost in measured.items()
    }
    return costs | {"pipe_bytes": pipe_bytes}


def _engine(isa: str, threads: int = 1) -> dnn.Engine:
    return dnn.Engine(max_isa=isa, threads=threads)


def _image(channels: int, gap: int = 0) -> dnn.MemoryDesc:
    pixel = channels + gap
    strides = (_SIDE * _SIDE * pixel, 1, _SIDE * pixel, pixel)
    return dnn.MemoryDesc((1, channels, _SIDE, _SIDE), "u8", strides)


def _term(
    watch: Stopwatch, engine: dnn.Engine, dtype: str = "f32", layout: str = "any", depth: int = 1
) -> float:
    """Of one accumulator. A term takes `depth` of K, and the epilogue's time cancels out."""
    vectors, lanes = 4, engine.required_isa.lanes
    short, long = (
        jobs.matmul(engine, (_ROWS, terms * depth, vectors * lanes), dtype, layout).only("GemmConf")
        for terms in _TERMS
    )
    return watch.difference(long, short) / (_ROWS * vectors * (_TERMS[1] - _TERMS[0]))


def _split_term(watch: Stopwatch, engine: dnn.Engine) -> float:
    """Plain int8 weights are widened to pairs of s16."""
    return _term(watch, engine, "s8", "ab", depth=2)


def _pipe_bytes(watch: Stopwatch, engine: dnn.Engine) -> int:
    """The widest vector, unless it takes nearer twice the time of one half as wide."""
    width = 4 * engine.required_isa.lanes
    if width == 16:
        return width
    # Only with AVX-512 does the narrower ISA have FMA too.
    term, half = (_term, "avx2") if width == 64 else (_split_term, "avx")
    is_halved = term(watch, engine) > math.sqrt(2) * term(watch, _engine(half))
    return width // 2 if is_halved else width


def _products(watch: Stopwatch, engine: dnn.Engine) -> Costs:
    lanes = engine.required_isa.lanes
    if engine.required_isa.includes(dnn.Isa.avx2):
        yield "fused_dot", _term(watch, engine)
        short, long = (jobs.matmul(engine, (1, terms, lanes)) for terms in (128, 384))
        yield "fused_latency", watch.difference(long, short) / (384 - 128)
    yield "emulated_fma", _term(watch, _engine("avx"))
    without_vnni = _engine("avx512_core" if lanes == 16 else "avx2")
    yield "split_dot", _split_term(watch, without_vnni)
    yield "staggered_dot", _term(watch, without_vnni, "s8", depth=4)
    one_term = jobs.convolution(jobs.layer(engine, _image(4), _CHANNELS, kernel=1))
    yield "finished_vector", watch.in_kernels(one_term, "GemmConf") / (_SIDE**2 * _CHANNELS / lanes)


def _streams(watch: Stopwatch, engine: dnn.Engine) -> Costs:
    """A product of one row does little but read its weights, which are sized to fit each level."""
    cpu, depth = engine.cpu, 256

    def rate(nbytes: int) -> float:
        columns = nbytes // (4 * depth)
        job = jobs.matmul(engine, (1, depth, columns))
        return 4 * depth * columns / watch.in_kernels(job, "GemmConf")

    l2_rate = rate(cpu.l2 // 2)
    yield "l2_rate", l2_rate
    yield "streamed_vector", 4 * engine.required_isa.lanes / l2_rate
    yield "l3_rate", rate(min(4 * cpu.l2, cpu.l3 // 2))
    yield "memory_rate", rate(min(4 * cpu.l3, _LARGEST_STREAM))


def _copies(watch: Stopwatch, engine: dnn.Engine) -> Costs:
    def padding(src: dnn.MemoryDesc) -> float:
        return watch.in_kernels(jobs.convolution(jobs.layer(engine, src, 16, kernel=3)), "PadConf")

    pixels = (_SIDE + 2) ** 2
    yield "copy_rate", pixels * _CHANNELS / padding(_image(_CHANNELS))
    yield "strided_pixel", padding(_image(32, gap=96)) / pixels
    dims = (2048,)
    spaced = jobs.reorder(engine, dnn.MemoryDesc(dims, "f32", (2,)), dnn.MemoryDesc(dims, "f32"))
    yield "gathered_element", watch.in_kernels(spaced, "ElementwiseConf") / dims[0]


def _winograd(watch: Stopwatch, engine: dnn.Engine) -> Costs:
    pd = jobs.layer(engine, _image(_CHANNELS), _CHANNELS, kernel=3, algorithm="winograd")
    job, tuning = jobs.convolution(pd), engine.tuning
    (side,) = map(int, re.findall(r"Winograd F\((\d)x", pd.explain()))
    results = _SIDE**2 * _CHANNELS / engine.required_isa.lanes
    sums = results * ((side + 2) / side) ** 2
    sources = sums / 2  # V holds s16.
    yield "winograd_source_vector", watch.in_kernels(job, "PadConf", "WinogradSrcConf") / sources
    # One kernel does both, so only their total shows.
    expected = sums * tuning.winograd_sum_vector + results * tuning.winograd_result_vector
    ratio = watch.in_kernels(job, "WinogradDstConf") / expected
    yield "winograd_sum_vector", ratio * tuning.winograd_sum_vector
    yield "winograd_result_vector", ratio * tuning.winograd_result_vector
    packed = pd.weights_desc
    packing = jobs.reorder(engine, dnn.MemoryDesc(packed.dims, "s8"), packed)
    yield "winograd_packing_rate", packed.size / watch.difference(packing, packing.only())


def _calls(watch: Stopwatch, engine: dnn.Engine) -> Costs:
    many, few = (jobs.matmul(engine, (n, 1, 1, engine.required_isa.lanes)) for n in (200, 8))
    yield "call", watch.difference(many, few) / (many.calls() - few.calls())
    if len(machine.CORES) < 2:
        return
    pair, rounds, floats = _engine(engine.required_isa, threads=2), 20, engine.cpu.l2 // 32
    # The tasks are long enough that the caller cannot finish both before the other thread starts.
    alone, kept, crossed = watch.cycles(
        jobs.exchange(pair, rounds, floats, shift=0, parallel=False),
        jobs.exchange(pair, rounds, floats, shift=0),
        jobs.exchange(pair, rounds, floats, shift=1),
    )
    if crossed < _CLEARLY_SLOWER * kept:  # One core ran both tasks, as on a busy machine.
        kept = math.nan
    yield "fork", (kept - alone / 2) / (2 * rounds)
    yield "other_core_rate", rounds * 4 * floats / (crossed - kept)
