"""What a block of Winograd's cells costs, and how many channels M should hold at a time."""

import functools
import math
from collections.abc import Iterable

from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div, round_up
from pyonednn.base.sizes import estimate, maximum
from pyonednn.planning.gemm.kernels import VectorGemm
from pyonednn.planning.spans import even_size
from pyonednn.planning.splitting import Split, choose_split
from pyonednn.planning.stage import Block, Cost, Work
from pyonednn.primitives.convolution.problem import ConvolutionProblem
from pyonednn.primitives.convolution.winograd.planes import Planes
from pyonednn.values.engine import Engine

PIECE_VECTORS = 4
"""The vectors of channels that the epilogue takes together: as bytes, they fill a register."""

_BLOCK_CELLS = (6, 12, 18, 24, 36, 60)
_SLICE_PIECES = (1, 2)
_MOST_SCRATCH = 8 << 20  # For V and M, unless the smallest block needs more.
_NOT_OVERLAPPED = 0.2
_STRAGGLING = 0.05  # The part of a slice for which the last thread keeps the others waiting.


def overlapped(a: float, b: float) -> float:
    """The cycles of fetching and multiplying together. Some of the shorter is not hidden."""
    return max(a, b) + _NOT_OVERLAPPED * min(a, b)


class Blocks(Work):
    """Cells are numbered along their rows, through all images. A block is a stretch of them."""

    def __init__(
        self, engine: Engine, problem: ConvolutionProblem, planes: Planes, pieces: int
    ) -> None:
        self.engine, self.planes = engine, planes
        side, self._positions = planes.transforms.side, planes.transforms.positions
        self.rows, self.columns = (maximum(ceil_div(a.output, side), 1) for a in problem.axes)
        cells = maximum(problem.dst.dims[0], 1) * self.rows * self.columns
        most = min(cells, _BLOCK_CELLS[-1]) if isinstance(cells, int) else cells
        self.gemm = VectorGemm(engine, planes.plane.dot, most, planes.outputs)
        self.extents, self.granule = (cells,), (self.gemm.tile.pixels,)
        # No two slices share a cache line of dst.
        line = CACHE_LINE // problem.dst.dtype.size
        piece = math.lcm(self.gemm.tile.channels, PIECE_VECTORS * planes.lanes, line)
        self.channels = even_size(planes.outputs, pieces * piece, piece)
        """The slice of output channels that M holds at a time."""
        self._is_narrowest = pieces == _SLICE_PIECES[0]
        self._v_cell_bytes = self._positions * planes.channel_bytes

    def blocks(self, extents: Block, threads: int) -> Iterable[Block]:
        (cells,), tile = extents, self.gemm.tile.pixels
        share = min(round_up(ceil_div(cells, threads), tile), cells)
        sizes = {even_size(n, most, tile) for most in _BLOCK_CELLS for n in (cells, share)}
        return [(size,) for size in sorted(sizes)]

    def cost(self, block: Block) -> Cost:
        (cells,), planes, threads = block, self.planes, self.engine.threads
        m_cell_bytes = planes.parts * self._positions * 4 * self.channels
        is_smallest = self._is_narrowest and cells <= max(self.gemm.tile.pixels, _BLOCK_CELLS[0])
        is_too_large = cells * (self._v_cell_bytes + m_cell_bytes) > _MOST_SCRATCH
        if cells > _BLOCK_CELLS[-1] or (is_too_large and not is_smallest):
            return Cost(math.inf)
        tuning, source, product = self.engine.tuning, self._source(cells), self._product(cells)
        rounds = ceil_div(ceil_div(planes.outputs, self.channels), threads) + _STRAGGLING
        exchange = cells * self._v_cell_bytes / tuning.other_core_rate + 2 * tuning.fork
        shared = source / threads + exchange + product * rounds
        return Cost(source + product * planes.outputs / self.channels, shared_cycles=shared)

    def _source(self, cells: int) -> float:
        tuning, planes = self.engine.tuning, self.planes
        vectors = cells * self._positions * ceil_div(planes.parts * planes.terms, planes.lanes)
        return vectors * tuning.winograd_source_vector + 2 * self._strips(cells) * tuning.call

    def _product(self, cells: int) -> float:
        """The GEMMs and the result transform, for one slice."""
        planes, tuning = self.planes, self.engine.tuning
        vectors = ceil_div(self.channels, planes.lanes)
        sums = cells * self._positions * vectors
        v_bytes, m_bytes = cells * self._v_cell_bytes, sums * planes.plane.term_bytes
        u_bytes = self._positions * vectors * planes.plane.panel_bytes

        multiplying = sums * planes.parts * planes.terms * self.gemm.tile.cycles
        u_rate = tuning.l3_rate if planes.size < self.engine.cpu.l3 // 2 else tuning.memory_rate
        fetching = u_bytes * self._missed(v_bytes + m_bytes + planes.size) / u_rate
        fetching += v_bytes * self._missed(v_bytes + m_bytes + u_bytes) / tuning.l3_rate
        results = cells * planes.transforms.side**2 * vectors
        finishing = sums * tuning.winograd_sum_vector + results * tuning.winograd_result_vector
        finishing += m_bytes * self._missed(v_bytes + m_bytes) / (2 * tuning.l3_rate)
        calls = 2 * (self._positions + self._strips(cells))
        return overlapped(multiplying, fetching) + finishing + calls * tuning.call

    def _strips(self, cells: int) -> float:
        return 1 + (cells - 1) / estimate(self.columns)

    def _missed(self, working_set: int) -> float:
        """The share of it that has left L2 before its next use."""
        return min(max(working_set / self.engine.cpu.l2 - 0.5, 0), 1)


@functools.lru_cache(maxsize=1)  # `auto` asks before it plans.
def choose_blocks(
    engine: Engine, problem: ConvolutionProblem, planes: Planes
) -> tuple[Blocks, Split]:
    """The cheapest. A block's size has a bound, and so has the scratch that it needs."""
    options = [Blocks(engine, problem, planes, pieces) for pieces in _SLICE_PIECES]
    splits = [(blocks, choose_split(engine, blocks)) for blocks in options]
    return min(splits, key=lambda option: option[1].cycles)
