"""Times contenders in alternating turns, and checks what they compute."""

import functools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.table import Options, VoidMeasurement
from benchmarks.worker import Worker
from benchmarks.workload import Array, Workload

# oneDNN's saturating sums reach 0.999. A wrong layout, scale or post-op falls short.
LEAST_CORRELATION = 0.99
LEAST_APPROXIMATE_CORRELATION = 0.9


class Entry(NamedTuple):
    worker: Worker
    workload: Workload


class Result(NamedTuple):
    seconds: float
    implementation: str
    outputs: int
    differing: int


def race(entries: Sequence[Entry], seconds: float, options: Options) -> list[Result]:
    first_runs = [worker.prepare(workload) for worker, workload in entries]
    differing = [
        count_differing(entry, run.outputs) if options.check else 0
        for entry, run in zip(entries, first_runs, strict=True)
    ]
    turns = [functools.partial(worker.take_turn, workload) for worker, workload in entries]
    medians = alternate(turns, seconds, options.rounds)
    for worker, _ in entries:
        worker.release()
    return [
        Result(median, run.implementation, sum(output.size for output in run.outputs), wrong)
        for median, run, wrong in zip(medians, first_runs, differing, strict=True)
    ]


def alternate(turns: Sequence[Callable[[], float]], seconds: float, fewest: int) -> list[float]:
    """Each contender's time, from rounds that fill `seconds` and number at least `fewest`."""
    rounds: list[list[float]] = []
    end = time.perf_counter() + seconds
    while len(rounds) < fewest or time.perf_counter() < end:
        rounds.append([turn() for turn in turns])
    return paired_medians(rounds)


def paired_medians(rounds: Sequence[Sequence[float]]) -> list[float]:
    """Each contender's median share of a round, times the median round.

    A shared machine jumps between speeds. Plain medians can then land on different speeds for
    the two sides, while the turns of one round nearly always see the same.
    """
    typical_round = statistics.median(map(sum, rounds))
    shares = ([turn / sum(turns) for turn in turns] for turns in rounds)
    return [typical_round * statistics.median(column) for column in zip(*shares, strict=True)]


@functools.lru_cache(maxsize=64)
def _expected(workload: Workload) -> list[Array]:
    return workload.expected()


def count_differing(entry: Entry, outputs: Sequence[Array]) -> int:
    """Compares with the reference, and raises where the difference voids the measurement."""
    worker, workload = entry
    least = LEAST_CORRELATION if workload.exact else LEAST_APPROXIMATE_CORRELATION
    differing = 0
    for output, reference in zip(outputs, _expected(workload), strict=True):
        got, expected = output.astype(np.float64), reference.astype(np.float64)
        wrong = np.count_nonzero(~(np.abs(got - expected) <= workload.tolerance(expected)))
        if wrong and (
            (worker.name == "pyonednn" and workload.exact)
            or not np.corrcoef(got.ravel(), expected.ravel())[0, 1] >= least
        ):
            raise VoidMeasurement(
                f"{worker.name} differs from the reference in {wrong} of {got.size} outputs "
                f"of {workload}"
            )
        differing += int(wrong)
    return differing
