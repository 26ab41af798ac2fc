"""Cuts a layer's output into tasks, by a cost model of caches and threads."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pyonednn.engine import Engine
from pyonednn.geometry import Axis
from pyonednn.integers import ceil_div
from pyonednn.planning.tiling import even_size
from pyonednn.schedule import ScheduleBuilder, Word

CALL_CYCLES = 120
FORK_CYCLES = 2500  # To start and join the other threads.


class Block(NamedTuple):
    """The outputs of one task."""

    rows: int
    pixels: int
    channels: int

    def __str__(self) -> str:
        return f"{self.rows} rows x {self.pixels} pixels x {self.channels} channels"


class Estimate(NamedTuple):
    """Of one task."""

    cycles: float
    working_set: int
    """The bytes that it comes back to."""


class Task(NamedTuple):
    """A block as the schedule runs: its first output on each axis, and what is left of its size."""

    origin: tuple[Word, ...]
    channel: Word
    rows: Word
    pixels: Word
    channels: Word


class Blocking(NamedTuple):
    """How a layer is cut."""

    axes: Sequence[Axis]
    channels: int
    block: Block
    parallel: bool
    cycles: float
    """The estimate for the whole layer."""

    @contextmanager
    def tasks(self, s: ScheduleBuilder) -> Iterator[Task]:
        """A thread takes neighbouring tasks, which share their channels and so their weights."""
        extents = [self.channels, *(axis.output for axis in self.axes)]
        sizes = [self.block.channels, *[1] * (len(self.axes) - 2), *self.block[:2]]
        with s.loops(*map(ceil_div, extents, sizes), parallel=self.parallel) as indices:
            starts = [index * size for index, size in zip(indices, sizes, strict=True)]
            channels, *_, rows, pixels = (
                s.min(size, extent - start) if extent % size else size
                for start, size, extent in zip(starts, sizes, extents, strict=True)
            )
            yield Task(tuple(starts[1:]), starts[0], rows, pixels, channels)


def choose_blocking(
    engine: Engine,
    axes: Sequence[Axis],
    channels: int,
    granule: Block,
    estimate: Callable[[Block], Estimate],
) -> Blocking:
    """The cheapest blocks made of whole granules. Their working set stays near half of L2."""
    extents = (axes[-2].output, axes[-1].output, channels)
    outer = math.prod(axis.output for axis in axes[:-2])
    budget = engine.cpu.l2 // 2
    rows, pixels, depths = (
        _sizes(extent, multiple, engine.threads)
        for extent, multiple in zip(extents, granule, strict=True)
    )
    # Short pieces of several rows pay only where whole rows are too much.
    shapes = [(r, p) for r in rows for p in pixels if r == 1 or p >= min(extents[1], 4 * r, 32)]

    outputs = outer * math.prod(extents)
    best = Blocking(axes, channels, granule, False, math.inf)
    for (height, width), depth in itertools.product(shapes, depths):
        block = Block(height, width, depth)
        cycles, working_set = estimate(block)
        cycles *= max(1, working_set / budget)
        tasks = outer * math.prod(map(ceil_div, extents, block))
        # The last blocks may be smaller, and cost less.
        alone = cycles * (3 * outputs / (height * width * depth) + tasks) / 4
        # A thread that falls behind keeps the others waiting for part of a task.
        shared = cycles * (ceil_div(tasks, engine.threads) + 0.1) + FORK_CYCLES
        if min(shared, alone) < best.cycles:
            best = Blocking(axes, channels, block, shared < alone, min(shared, alone))
    return best


def _sizes(extent: int, granule: int, threads: int) -> list[int]:
    """A spread of block sizes that leave no small remainder, largest first."""
    sizes = {ceil_div(extent, pieces * granule) * granule for pieces in (1, threads, 3 * threads)}
    most = granule
    while most < min(extent, granule << 12):
        sizes.add(even_size(extent, most, granule))
        most *= 2
    return sorted({min(size, extent) for size in sizes}, reverse=True)
