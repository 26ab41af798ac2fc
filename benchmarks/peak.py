"""The machine's clock, and its peak rate of vector multiply-adds, from the loops of peak.s."""

import ctypes
import functools
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks import machine
from benchmarks.workload import Arithmetic

ACCUMULATORS = 12
CHAIN_CYCLES = 12 * 3
ITERATIONS = 500_000
SAMPLES = 3
LANES = {"xmm": 4, "ymm": 8, "zmm": 16}
PRODUCTS_PER_LANE = {"widened": 2, "saturating": 4, "vnni": 4, "mul": 1, "fma": 1}


class Loops(NamedTuple):
    exact_int8: str
    fastest_int8: str
    f32: str


LOOPS = {
    "sse41": Loops("widened_sse_xmm", "saturating_sse_xmm", "mul_add_sse_xmm"),
    "avx": Loops("widened_xmm", "saturating_xmm", "mul_add_ymm"),
    "avx2": Loops("widened_ymm", "saturating_ymm", "fma_ymm"),
    "avx2_vnni": Loops("vnni_vex_ymm", "vnni_vex_ymm", "fma_ymm"),
    "avx2_vnni_2": Loops("vnni_vex_ymm", "vnni_vex_ymm", "fma_ymm"),
    "avx512_core": Loops("widened_zmm", "saturating_zmm", "fma_zmm"),
    "avx512_core_vnni": Loops("vnni_zmm", "vnni_zmm", "fma_zmm"),
    "avx512_core_bf16": Loops("vnni_zmm", "vnni_zmm", "fma_zmm"),
    "avx512_core_fp16": Loops("vnni_zmm", "vnni_zmm", "fma_zmm"),
    "avx512_core_amx": Loops("vnni_zmm", "vnni_zmm", "fma_zmm"),
}


@functools.cache
def _library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_suffix(".s")
        subprocess.run(["cc", "-shared", source, "-o", f"{folder}/peak.so"], check=True)
        return ctypes.CDLL(f"{folder}/peak.so")


def clock_hertz() -> float:
    """The core's rate at this moment, which the time-stamp counter does not follow."""
    chain, iterations = _library()["multiply_chain"], ITERATIONS // 25
    start = time.perf_counter()
    chain(ctypes.c_long(iterations))
    return iterations * CHAIN_CYCLES / (time.perf_counter() - start)


def peak_gops(isa: str, arithmetic: Arithmetic, threads: int, *, exact: bool) -> float:
    """The best of a few short runs. Without VNNI, exact int8 has a lower peak."""
    loops = LOOPS[isa]
    int8 = loops.exact_int8 if exact else loops.fastest_int8
    name = int8 if arithmetic == "int8" else loops.f32
    loop = _library()[name]

    def run_on(core: int) -> tuple[float, float]:
        os.sched_setaffinity(0, {core})
        start = time.perf_counter()
        loop(ctypes.c_long(ITERATIONS))
        return start, time.perf_counter()

    def seconds() -> float:
        with ThreadPoolExecutor(threads) as pool:
            starts, ends = zip(*pool.map(run_on, machine.CORES[:threads]), strict=True)
        return float(max(ends) - min(starts))

    step, *_, register = name.split("_")
    products = threads * ITERATIONS * ACCUMULATORS * LANES[register] * PRODUCTS_PER_LANE[step]
    return 2e-9 * products / min(seconds() for _ in range(SAMPLES))
