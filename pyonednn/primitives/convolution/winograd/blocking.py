"""Cuts a Winograd convolution into blocks of tiles, by a cost model of caches and threads."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div, round_up
from pyonednn.planning.blocking import CALL_CYCLES, FORK_CYCLES
from pyonednn.planning.gemm import GemmTile, choose_tile
from pyonednn.planning.tiling import even_size
from pyonednn.primitives.convolution.problem import ConvolutionProblem
from pyonednn.primitives.convolution.winograd.planes import Planes
from pyonednn.values.engine import Engine

RUN_VECTORS = 4
"""The vectors of channels that the epilogue takes together: as bytes, they fill a register."""

_BLOCK_TILES = (6, 12, 18, 24, 36, 60)
_SLICE_RUNS = (1, 2)
_MOST_SCRATCH = 8 << 20  # For V and M, unless the smallest block needs more.

# Cycles.
_PER_VECTOR_OF_V = 5
_PER_VECTOR_OF_M = 3.5
_PER_VECTOR_OF_DST = 5

# Bytes in a cycle.
_FROM_L3 = 12
_FROM_MEMORY = 3.5
_FROM_ANOTHER_CORE = 2.5

_NOT_OVERLAPPED = 0.2  # Of fetching and multiplying, this much of the shorter is not hidden.
_STRAGGLING = 0.05  # The part of a task for which the last thread keeps the others waiting.


class Blocking(NamedTuple):
    """Tiles are numbered along their rows, through all images, and a block is a run of them."""

    gemm: GemmTile
    tiles: int
    channels: int
    """The slice of output channels that M holds at a time."""
    shared: bool
    """Whether the threads share each stage of a block, or each takes blocks of its own."""
    parallel: bool
    cycles: float
    """The estimate for the whole layer."""


def choose_blocking(engine: Engine, problem: ConvolutionProblem, planes: Planes) -> Blocking:
    """The cheapest. A block's size has a bound, and so has the scratch that it needs."""
    return min(_Costs(engine, problem, planes).candidates(), key=lambda blocking: blocking.cycles)


class _Costs:
    def __init__(self, engine: Engine, problem: ConvolutionProblem, planes: Planes) -> None:
        self.threads, self.cpu, self.planes = engine.threads, engine.cpu, planes
        self.side, self.positions = planes.transforms.side, planes.transforms.positions
        rows, self.columns = (max(ceil_div(axis.output, self.side), 1) for axis in problem.axes)
        self.tiles = max(problem.dst.dims[0], 1) * rows * self.columns
        most = min(self.tiles, _BLOCK_TILES[-1])
        self.gemm = choose_tile(engine.required_isa, planes.dot, most, planes.outputs)
        self.steps = planes.parts * planes.steps
        self.v_tile_bytes = self.positions * 4 * self.steps
        self.line_channels = CACHE_LINE // problem.dst.dtype.size

    def candidates(self) -> Iterator[Blocking]:
        gemm, outputs = self.gemm, self.planes.outputs
        # No two slices share a cache line of dst.
        run = math.lcm(gemm.channels, RUN_VECTORS * self.planes.lanes, self.line_channels)
        slices = sorted({even_size(outputs, runs * run, run) for runs in _SLICE_RUNS})
        share = min(round_up(ceil_div(self.tiles, self.threads), gemm.pixels), self.tiles)
        sizes = {
            even_size(n, most, gemm.pixels) for most in _BLOCK_TILES for n in (self.tiles, share)
        }
        for tiles in sorted(sizes):
            for channels in slices:
                m_tile_bytes = self.planes.parts * self.positions * 4 * channels
                is_smallest = (tiles, channels) == (min(sizes), slices[0])
                if is_smallest or tiles * (self.v_tile_bytes + m_tile_bytes) <= _MOST_SCRATCH:
                    yield from self._schedules(tiles, channels)

    def _schedules(self, tiles: int, channels: int) -> Iterator[Blocking]:
        outputs, threads, blocks = self.planes.outputs, self.threads, ceil_div(self.tiles, tiles)
        source, product = self._source(tiles), self._product(tiles, channels)
        block = source + product * outputs / channels
        # The last block may be smaller, and cost less.
        alone = block * (3 * self.tiles / tiles + blocks) / 4
        yield Blocking(self.gemm, tiles, channels, False, False, alone)
        if threads == 1:
            return
        own = block * (ceil_div(blocks, threads) + _STRAGGLING) + FORK_CYCLES
        yield Blocking(self.gemm, tiles, channels, False, True, own)
        rounds = ceil_div(ceil_div(outputs, channels), threads) + _STRAGGLING
        exchange = tiles * self.v_tile_bytes / _FROM_ANOTHER_CORE + 2 * FORK_CYCLES
        shared = blocks * (source / threads + exchange + product * rounds)
        yield Blocking(self.gemm, tiles, channels, True, True, shared)

    def _source(self, tiles: int) -> float:
        vectors = tiles * self.positions * ceil_div(self.steps, self.planes.lanes)
        return vectors * _PER_VECTOR_OF_V + 2 * self._strips(tiles) * CALL_CYCLES

    def _product(self, tiles: int, channels: int) -> float:
        """The last two stages, for one slice."""
        planes, cpu = self.planes, self.cpu
        vectors = ceil_div(channels, planes.lanes)
        sums = tiles * self.positions * vectors
        v_bytes, m_bytes = tiles * self.v_tile_bytes, sums * planes.step_bytes
        u_bytes = self.positions * vectors * planes.panel_bytes

        multiplying = sums * self.steps * self.gemm.cycles
        u_rate = _FROM_L3 if planes.size < cpu.l3 // 2 else _FROM_MEMORY
        fetching = u_bytes * self._missed(v_bytes + m_bytes + planes.size) / u_rate
        fetching += v_bytes * self._missed(v_bytes + m_bytes + u_bytes) / _FROM_L3
        finishing = sums * _PER_VECTOR_OF_M + tiles * self.side**2 * vectors * _PER_VECTOR_OF_DST
        finishing += m_bytes * self._missed(v_bytes + m_bytes) / (2 * _FROM_L3)
        return (
            max(multiplying, fetching)
            + _NOT_OVERLAPPED * min(multiplying, fetching)
            + finishing
            + 2 * (self.positions + self._strips(tiles)) * CALL_CYCLES
        )

    def _strips(self, tiles: int) -> float:
        return 1 + (tiles - 1) / self.columns

    def _missed(self, working_set: int) -> float:
        """The share of it that has left L2 before its next use."""
        return min(max(working_set / self.cpu.l2 - 0.5, 0), 1)
