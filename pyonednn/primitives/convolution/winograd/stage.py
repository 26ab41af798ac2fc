"""The stage of both algorithms: the source transform, the GEMMs and the result transform.

V is [position][cell][input channel], for a block of cells. M is [part][position][cell][output
channel], for a slice of the output channels, which is finished before the next one starts.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pyonednn._native import GEMM_UNROLL, WinogradDstConf
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div, round_up
from pyonednn.base.sizes import upper_bound
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.band import SLACK, Band
from pyonednn.planning.driver import slices
from pyonednn.planning.epilogue import Accumulate, Epilogue
from pyonednn.planning.gemm.kernels import FEWEST_PREFETCHED_BYTES, Operands, Outputs, TapLoop
from pyonednn.planning.layer import frame_at
from pyonednn.planning.spans import Region, Span, even_size, spread, unclashing
from pyonednn.planning.splitting import Split, Threading
from pyonednn.planning.stage import Block, Cost, Stage
from pyonednn.planning.view import Frame, View
from pyonednn.primitives.convolution.winograd.blocks import PIECE_VECTORS, Blocks
from pyonednn.primitives.convolution.winograd.planes import Arithmetic, grid_words
from pyonednn.values.geometry import Axis


class _Strip(NamedTuple):
    """The cells of a block that lie in one row."""

    origin: tuple[Word, Word, Word]
    """Its first output's image, row and pixel."""
    place: Word
    """Its first cell's index in the block."""
    cells: Word


class _Grid(NamedTuple):
    """V or M in scratch. Strides are in bytes."""

    address: Word
    cell: int
    position: int


class WinogradStage(Stage):
    """For a layer whose axes are the batch, the rows and the pixels."""

    def __init__(
        self,
        blocks: Blocks,
        split: Split,
        axes: Sequence[Axis],
        weights: Word,
        arithmetic: Arithmetic,
    ) -> None:
        self._blocks, self._axes, self._weights, self._arithmetic = (
            blocks,
            axes,
            weights,
            arithmetic,
        )
        self._planes, self._transforms = blocks.planes, blocks.planes.transforms
        self._is_shared = split.threading is Threading.within_tasks
        self._parts = 1 + (blocks.planes.parts - 1) * arithmetic.in_parts
        self.extents, self.granule = blocks.extents, blocks.granule

    def cost(self, block: Block) -> Cost:
        return self._blocks.cost(block)

    def prepare(self, s: ScheduleBuilder, block: Block) -> None:
        side, gemm = self._transforms.side, self._blocks.gemm
        s.note(
            f"Winograd F({side}x{side}, 3x3): {gemm.dot} GEMM on {gemm.tile.pixels} cells x "
            f"{gemm.tile.channels} channels, in blocks of {block[0]} cells x "
            f"{self._blocks.channels} channels"
        )
        s.note("the threads share each block" if self._is_shared else "one thread takes each block")

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        (cells,), planes, width = region, self._planes, self._blocks.channels
        v_cell = unclashing(round_up(planes.channel_bytes, planes.plane.term_bytes))
        v = self._grid(s, "V", cells, v_cell)
        self._transform_source(s, cells, src, v)
        with slices(s, Span.of(planes.outputs), width, parallel=True) as channels:
            m = self._grid(s, "M", cells, 4 * round_up(width, planes.lanes), planes.parts)
            self._multiply(s, cells, channels, v, m)
            with self._strips(s, cells) as strip:
                self._transform_results(s, strip, channels, m, epilogue)

    def _grid(self, s: ScheduleBuilder, name: str, cells: Span, cell: int, parts: int = 1) -> _Grid:
        position = spread(cells.most * cell)
        return _Grid(s.scratch(name, parts * self._transforms.positions * position), cell, position)

    @contextmanager
    def _strips(self, s: ScheduleBuilder, cells: Span, parallel: bool = False) -> Iterator[_Strip]:
        side, columns, end = self._transforms.side, self._blocks.columns, cells.start + cells.length
        first_row = s.clamp(cells.start, divisor=columns)
        with s.loop(s.clamp(end - 1, divisor=columns) + 1 - first_row, parallel) as index:
            row_start = (first_row + index) * columns
            start = s.clamp(row_start, lo=cells.start)
            count = s.min(row_start + columns, end) - start
            image, row = s.divmod(first_row + index, self._blocks.rows)
            yield _Strip(
                (image, row * side, (start - row_start) * side), start - cells.start, count
            )

    def _transform_source(self, s: ScheduleBuilder, cells: Span, src: View, v: _Grid) -> None:
        """A strip is padded a slice of channels at a time, so that it stays in cache."""
        planes, threads = self._planes, s.engine_at_hand.threads
        side, span = self._transforms.side, self._transforms.span
        size, vector = 4 // planes.plane.depth, planes.plane.term_bytes
        pixels = side * min(cells.most, upper_bound(self._blocks.columns))
        piece = 2 * CACHE_LINE // size
        most = s.engine.cpu.l2 // 4 // (span * (pixels + 2) * size)
        if self._is_shared:
            most = min(most, planes.inputs // threads)
        width = even_size(planes.inputs, most, piece)
        # The band lies on its side, so that a short strip leaves no gaps in it.
        images, rows, columns = self._axes
        band = Band((images, columns, rows), pixels, side, round_up(width * size, vector))
        by_strip = ceil_div(planes.inputs, width) < threads
        with (
            self._strips(s, cells, parallel=by_strip) as strip,
            slices(s, Span.of(planes.inputs), width, parallel=True) as channels,
        ):
            taps = band.taps(s.scratch("band", band.nbytes + SLACK))
            image, row, pixel = strip.origin
            band.fill(
                s,
                taps.address,
                src.with_axes((0, 2, 1, 3)),
                frame_at((image, pixel, row), channels.start, planes.lanes),
                self._arithmetic.conversion,
                (strip.cells * side, side),
                channels.length,
                channels.pieces(piece),
            )
            first = v.address + strip.place * v.cell + channels.start * size
            s.call(
                self._arithmetic.source,
                tiles=strip.cells,
                vectors=s.clamp(channels.length * size + vector - 1, divisor=vector),
                **grid_words("in", taps.address, side * taps.row, taps.pixel, taps.row),
                **grid_words("out", first, v.cell, span * v.position, v.position),
            )

    def _multiply(
        self, s: ScheduleBuilder, cells: Span, channels: Span, v: _Grid, m: _Grid
    ) -> None:
        """One GEMM for each position and part. Parts that need no sum of their own are its taps."""
        planes, positions = self._planes, self._transforms.positions
        a_part, b_part = 4 * planes.terms, planes.terms * planes.plane.term_bytes
        parts_as_taps = TapLoop(planes.parts + 1 - self._parts, a_part, b_part)
        with s.loop(positions) as position, s.loop(self._parts) as part:
            plane = self._weights + position * planes.plane_bytes
            operands = Operands(
                a=v.address + position * v.position + part * a_part,
                a_row=0,
                a_pixel=v.cell,
                b=plane + channels.start * planes.channel_bytes + part * b_part,
                b_term=planes.plane.term_bytes,
                b_vector=planes.plane.panel_bytes,
                terms=planes.terms,
                loops=[parts_as_taps] if planes.parts > 1 else [],
                prefetch=self._prefetch(s, cells, position, part),
            )
            sums = m.address + (part * positions + position) * m.position
            epilogue = Epilogue(View(sums, "s32", (m.cell, 4)))
            if start := self._arithmetic.start:
                by_channel = start.at((position, channels.start)).with_axes((None, 1))
                epilogue = epilogue.after(Accumulate(by_channel))
            outputs = Outputs(Frame((0, 0), None, 0, 1), 1, cells, channels, epilogue)
            self._blocks.gemm.call(s, operands, outputs)

    def _prefetch(
        self, s: ScheduleBuilder, cells: Span, position: Word, part: Word
    ) -> tuple[Word, int] | None:
        """Each GEMM fetches the next position's weights, and the last one the next slice's."""
        planes, tile, positions = self._planes, self._blocks.gemm.tile, self._transforms.positions
        if planes.size < FEWEST_PREFETCHED_BYTES:
            return None
        is_last = s.clamp(position, divisor=positions - 1)
        to_next_slice = (
            self._blocks.channels * planes.channel_bytes - positions * planes.plane_bytes
        )
        part_bytes = tile.channels * planes.channel_bytes // planes.parts
        to_own_share = part * (part_bytes - planes.terms * planes.plane.term_bytes)
        passes = ceil_div(cells.most, tile.pixels)
        stride = ceil_div(part_bytes, passes * ceil_div(planes.terms, GEMM_UNROLL))
        offset = planes.plane_bytes + is_last * to_next_slice + to_own_share
        return offset, stride

    def _transform_results(
        self, s: ScheduleBuilder, strip: _Strip, channels: Span, m: _Grid, epilogue: Epilogue
    ) -> None:
        transforms, lanes = self._transforms, self._planes.lanes
        (_, row, pixel), (_, rows, pixels) = strip.origin, self._axes
        first = m.address + strip.place * m.cell
        words = grid_words("m", first, m.cell, transforms.span * m.position, m.position)
        words |= {"parts": self._parts, "m_part": transforms.positions * m.position}
        words["rows"] = s.min(transforms.side, rows.output - row)
        words["pixels"] = s.min(strip.cells * transforms.side, pixels.output - pixel)
        words["channels"] = channels.length
        if correction := self._arithmetic.correction:
            epilogue = epilogue.after(Accumulate(correction.with_axes((None, None, None, 0))))
        conf = WinogradDstConf(
            isa=s.features,
            matrix=transforms.result,
            factor=transforms.factor,
            shift=transforms.shift,
            channel_pieces=channels.pieces(PIECE_VECTORS * lanes),
            epilogue=epilogue.bind(frame_at(strip.origin, channels.start, lanes), words),
        )
        s.call(conf, **words)
