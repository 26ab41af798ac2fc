"""Turns one task's product of a band and panels into GEMM calls.

Usually that is one call. It is cut into rows where skipping the taps in padding repays the calls,
and along the reduction where one tile's weights would crowd the source out of L2.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pyonednn._native import GEMM_UNROLL
from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import Size, estimate, same
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.band import Taps, taps_inside
from pyonednn.planning.driver import slices
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.gemm.kernels import (
    FEWEST_PREFETCHED_BYTES,
    AmxGemm,
    Operands,
    Outputs,
    TapLoop,
    VectorGemm,
)
from pyonednn.planning.gemm.panels import Panels
from pyonednn.planning.gemm.tiles import Dot
from pyonednn.planning.spans import even_size
from pyonednn.planning.view import Frame, View
from pyonednn.values.geometry import Axis


@dataclass(frozen=True)
class Calls:
    """For one task, of at most `rows` x `pixels` outputs."""

    s: ScheduleBuilder
    axes: Sequence[Axis]
    panels: Panels
    gemm: VectorGemm | AmxGemm
    rows: int
    pixels: int
    skips_padding: bool
    """Whether a tap in padding adds nothing, with no compensation to undo."""

    def multiply(self, a: Taps, b: Word, outputs: Outputs) -> None:
        if self._skipping_rows_pays():
            with self._tile_by_tile(b, outputs) as (b, tile), self.s.loop(outputs.rows) as row:
                one_row = tile._replace(frame=_moved(tile.frame, row=row), rows=1)
                self._call(a._replace(address=a.address + row * a.row), b, one_row, row=row)
        elif terms := self._terms_in_a_part():
            with self._tile_by_tile(b, outputs) as (b, tile):
                self._in_parts(a, b, tile, terms)
        else:
            self._call(a, b, outputs)

    @property
    def _usual_pixels(self) -> int:
        return min(self.pixels, estimate(self.axes[-1].output))

    def _skipping_rows_pays(self) -> bool:
        panels, tile = self.panels, self.gemm.tile
        terms = self._usual_pixels * panels.segments * estimate(panels.terms)
        row_cycles = terms * tile.channels // panels.lanes * tile.cycles
        is_possible = self.skips_padding and self.gemm.granule_rows == 1
        saved_cycles = _share_in_padding(self.axes[-2]) * row_cycles
        return is_possible and saved_cycles >= 2 * self.gemm.call_cycles

    def _terms_in_a_part(self) -> int:
        """Of a long reduction that is one segment with its terms in order. For any other, 0."""
        panels, terms = self.panels, self.panels.terms
        if panels.segments > 1 or panels.dot.is_staggered or not isinstance(terms, int):
            return 0
        most = self.s.engine.cpu.l2 // 4 // (4 * self.gemm.tile.channels)
        part = even_size(terms, most, panels.amx_terms or 1)
        return part if part < terms else 0

    @contextmanager
    def _tile_by_tile(self, b: Word, outputs: Outputs) -> Iterator[tuple[Word, Outputs]]:
        lane_bytes = self.panels.panel_bytes // self.panels.lanes
        with slices(self.s, outputs.channels._replace(start=0), self.gemm.tile.channels) as tile:
            frame = _moved(outputs.frame, channel=tile.start)
            yield b + tile.start * lane_bytes, outputs._replace(frame=frame, channels=tile)

    def _in_parts(self, a: Taps, b: Word, tile: Outputs, terms: int) -> None:
        """Partial sums stay in scratch, and only the last part runs the epilogue."""
        s, panels = self.s, self.panels
        dims = (*[1] * (len(self.axes) - 2), self.rows, self.pixels, self.gemm.tile.channels)
        sums = View.scratch(s, "partial_sums", panels.dot.sum_type, dims)
        sums = sums.at([-index for index in tile.frame.origin])
        last = ceil_div(panels.terms, terms) - 1
        s.note(f"the reduction runs in {last + 1} parts")

        def part(index: Word, count: Size, epilogue: Epilogue, start: View | None) -> None:
            first, outputs = index * terms, tile._replace(epilogue=epilogue, start=start)
            moved = a._replace(address=a.address + 4 * first)
            self._call(moved, b + first * panels.term_bytes, outputs, terms=count)

        part(0, terms, Epilogue(sums), None)
        with s.loop(last - 1) as index:
            part(index + 1, terms, Epilogue(sums), sums)
        part(last, panels.terms - last * terms, tile.epilogue, sums)

    def _call(
        self, a: Taps, b: Word, outputs: Outputs, row: Word | None = None, terms: Size | None = None
    ) -> None:
        """`row` is the place in the block of a call for one row. `terms` shortens the segment."""
        panels = self.panels
        loops, all_terms = self._tap_loops(a)
        terms = all_terms if terms is None else terms
        axes_of_one_output = len(self.axes) - (2 if row is None else 1)
        address, skipped = a.address, 0 * b
        for axis, loop in loops.items():
            if self.skips_padding and axis < axes_of_one_output and self.axes[axis].is_padded:
                first, end = taps_inside(self.s, self.axes[axis], outputs.frame.origin[axis])
                address, skipped = address + first * loop.a, skipped + first * loop.b
                loops[axis] = loop._replace(taps=end - first)
        operands = Operands(
            a=address,
            a_row=a.row,
            a_pixel=a.pixel,
            b=b + skipped,
            b_term=panels.term_bytes,
            b_vector=panels.panel_bytes,
            terms=terms,
            loops=list(loops.values()),
            prefetch=self._prefetch(terms, skipped, 0 if row is None else row),
        )
        self.gemm.call(self.s, operands, outputs)

    def _prefetch(self, terms: Size, skipped: Word, row: Word) -> tuple[Word, int] | None:
        """The tiles of a block share out the fetching of the next tile's weights."""
        panels, tile = self.panels, self.gemm.tile
        if not isinstance(terms, int) or estimate(panels.size) < FEWEST_PREFETCHED_BYTES:
            return None
        tile_bytes, rows = panels.bytes_of(tile.channels), self.rows
        sweeps = panels.segments * panels.terms // terms
        passes = rows * ceil_div(self._usual_pixels, tile.pixels)
        fetches = (
            passes * sweeps * ceil_div(terms, 2 if panels.dot is Dot.coupled_u8s8 else GEMM_UNROLL)
        )
        offset = tile_bytes - skipped + row * (tile_bytes // rows)
        return offset, ceil_div(tile_bytes, fetches)

    def _tap_loops(self, a: Taps) -> tuple[dict[int, TapLoop], Size]:
        """The kernel's loop for each axis with several taps, and the terms inside them."""
        kernel = [axis.kernel for axis in self.axes]
        terms, segment = self.panels.terms, self.panels.segment_bytes
        if self.panels.joined_taps > 1:
            kernel[-1] = 1
        elif same(a.strides[-1], 4 * terms) and same(segment, terms * self.panels.term_bytes):
            # A row of taps is one segment in A, as it is in B.
            terms, segment, kernel[-1] = terms * kernel[-1], segment * kernel[-1], 1
        loops = {
            axis: TapLoop(taps, a.strides[axis], segment * math.prod(kernel[axis + 1 :]))
            for axis, taps in enumerate(kernel)
            if taps > 1
        }
        return loops, terms


def _moved(frame: Frame, row: Word = 0, channel: Word = 0) -> Frame:
    *outer, first_row, first_pixel, first_channel = frame.origin
    return frame._replace(origin=(*outer, first_row + row, first_pixel, first_channel + channel))


def _share_in_padding(axis: Axis) -> float:
    """Of all the taps of all outputs, roughly."""
    if axis.kernel == 1:
        return 0
    pads = map(estimate, (axis.pad_left, axis.pad_right))
    sides = (min(max(pad, 0), axis.extent) for pad in pads)
    skipped = sum(pad * (pad + axis.dilation) for pad in sides) / (2 * axis.dilation * axis.stride)
    return min(skipped / estimate(axis.output * axis.kernel), 1)
