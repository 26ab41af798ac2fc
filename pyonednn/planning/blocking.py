"""Cuts a layer's output into tasks, by a cost model of caches and threads."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pyonednn.base.integers import ceil_div
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.tiling import even_size, piece_length
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import Axis

CALL_CYCLES = 120
FORK_CYCLES = 2500  # To start and join the other threads.


class Block(NamedTuple):
    """The outputs of one task."""

    rows: int
    pixels: int
    channels: int

    def __str__(self) -> str:
        return f"{self.rows} rows x {self.pixels} pixels x {self.channels} channels"


Estimate = tuple[float, int]
"""A task's cycles, and its working set: the bytes that it comes back to."""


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

    @contextmanager
    def tasks(self, s: ScheduleBuilder) -> Iterator[Task]:
        """A thread takes neighbouring tasks, which share their channels and so their weights."""
        extents = [self.channels, *(axis.output for axis in self.axes)]
        sizes = [self.block.channels, *[1] * (len(self.axes) - 2), *self.block[:2]]
        with s.loops(*map(ceil_div, extents, sizes), parallel=self.parallel) as indices:
            starts = [index * size for index, size in zip(indices, sizes, strict=True)]
            channels, *_, rows, pixels = (
                piece_length(s, start, size, extent)
                for start, size, extent in zip(starts, sizes, extents, strict=True)
            )
            yield Task(tuple(starts[1:]), starts[0], rows, pixels, channels)


def choose_blocking(
    engine: Engine,
    axes: Sequence[Axis],
    channels: int,
    granule: Block,
    estimate: Callable[[int, int, int], Estimate],
) -> Blocking:
    """The cheapest blocks made of whole granules. Their working set stays near half of L2.

    `estimate` takes a block's rows, pixels and channels.
    """
    extents = (axes[-2].output, axes[-1].output, channels)
    outer = math.prod(axis.output for axis in axes[:-2])
    budget, threads = engine.cpu.l2 // 2, engine.threads
    heights, widths, depths = (
        [(size, ceil_div(extent, size)) for size in _sizes(extent, multiple, threads)]
        for extent, multiple in zip(extents, granule, strict=True)
    )
    outputs = outer * math.prod(extents)
    best, fewest = Blocking(axes, channels, granule, False), math.inf
    for (height, down), (width, across) in itertools.product(heights, widths):
        # Short pieces of several rows pay only where whole rows are too much.
        if height > 1 and width < min(extents[1], 4 * height, 32):
            continue
        for depth, deep in depths:
            cycles, working_set = estimate(height, width, depth)
            if working_set > budget:
                cycles *= working_set / budget
            tasks = outer * down * across * deep
            # The last blocks may be smaller, and cost less.
            alone = cycles * (3 * outputs / (height * width * depth) + tasks) / 4
            # A thread that falls behind keeps the others waiting for part of a task.
            shared = cycles * (ceil_div(tasks, threads) + 0.1) + FORK_CYCLES
            if alone < fewest or shared < fewest:
                best = Blocking(axes, channels, Block(height, width, depth), shared < alone)
                fewest = min(alone, shared)
    return best


def _sizes(extent: int, granule: int, threads: int) -> list[int]:
    """A spread of block sizes that leave no small remainder, largest first."""
    sizes = {ceil_div(extent, pieces * granule) * granule for pieces in (1, threads, 3 * threads)}
    most = granule
    while most < min(extent, granule << 12):
        sizes.add(even_size(extent, most, granule))
        most *= 2
    return sorted({min(size, extent) for size in sizes}, reverse=True)
