"""A contender's own interpreter, and the care of its threads between turns."""

import itertools
import multiprocessing
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Self, TypeVar

from benchmarks import machine

T = TypeVar("T")

SPIN_LIMIT_SECONDS = 2


class Process:
    """A new interpreter on the first few cores: those of a shared machine differ in speed."""

    def __init__(self, threads: int) -> None:
        self.cores = machine.CORES[:threads]
        spawn = multiprocessing.get_context("spawn")
        self._executor = ProcessPoolExecutor(1, spawn, os.sched_setaffinity, (0, self.cores))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown()

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        """Runs a module's function there. The process is idle when this returns."""
        return self._executor.submit(_call_until_idle, function, *arguments).result()


def time_call(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def time_calls(call: Callable[[], object], seconds: float) -> list[float]:
    """The time of each call, of at least one, until `seconds` have passed."""
    end = time.perf_counter() + seconds
    times = [time_call(call)]
    while time.perf_counter() < end:
        times.append(time_call(call))
    return times


def pin_threads(cores: Sequence[int]) -> None:
    """Linux may wake a sleeping pool on the caller's core, and a turn is too short to mend that."""
    for thread, core in zip([os.getpid(), *_pool_threads()], itertools.cycle(cores)):
        os.sched_setaffinity(thread, {core})


def _pool_threads() -> list[int]:
    return sorted({int(name) for name in os.listdir("/proc/self/task")} - {os.getpid()})


def _call_until_idle(function: Callable[..., T], *arguments: object) -> T:
    """A pool's threads spin after their work, and would take cores from the next one's turn."""
    result = function(*arguments)
    stats = [Path(f"/proc/self/task/{thread}/stat") for thread in _pool_threads()]
    deadline = time.perf_counter() + SPIN_LIMIT_SECONDS
    while any(") R " in stat.read_text() for stat in stats):
        if time.perf_counter() > deadline:
            raise TimeoutError("idle threads never sleep; is OMP_WAIT_POLICY set to active?")
        time.sleep(0.0005)
    return result
