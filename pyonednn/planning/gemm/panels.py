"""The GEMM's weight layout: one panel for each vector of output channels.

A panel is [segment][term][lane][depth]. A segment is what the GEMM reads in one sweep: the input
channels of one tap. A term is one vector, whose 32-bit lanes each hold `depth` consecutive weights
of one output channel. Panels are separate so that a tile of any width can use the same weights.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from pyonednn.base.integers import ceil_div, round_up
from pyonednn.base.sizes import Size, same
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.boxes import nestable
from pyonednn.planning.epilogue import Accumulate, Epilogue, Step
from pyonednn.planning.gemm.tiles import Dot
from pyonednn.planning.packing import TYPES_HELD_BY, Packing
from pyonednn.planning.spans import room_for
from pyonednn.planning.view import ELEMENT_SIZES, View


@dataclass(frozen=True)
class Panels(Packing):
    """Bytes are stored as s8, and followed by minus the sum of each lane's weights, as s32."""

    dtype: str
    lanes: int
    groups: int
    outputs: Size
    inputs: Size
    kernel: tuple[int, ...] = ()
    joined_taps: int = 1
    """With few input channels, a segment is a whole row of taps, to waste less of a lane."""
    sums_source: bool = False
    """Each group ends in a panel whose first lane is all -1: weight zero points need its result."""
    amx_terms: int = 0
    """The terms in one of AMX's multiplications. A segment is padded to whole ones."""
    merged: int = 1
    """Each of its groups holds so many narrow ones of a convolution, with zeros between them."""

    @property
    def dot(self) -> Dot:
        """The dot product that takes these weights."""
        return Dot.of(self.dtype)

    @property
    def depth(self) -> int:
        return 4 // ELEMENT_SIZES[self.dtype]

    @cached_property
    def segments(self) -> int:
        return math.prod(self.kernel) // self.joined_taps

    @cached_property
    def terms(self) -> Size:
        """In each segment."""
        return round_up(ceil_div(self.joined_taps * self.inputs, self.depth), self.amx_terms or 1)

    @property
    def term_bytes(self) -> int:
        return 4 * self.lanes

    @cached_property
    def segment_bytes(self) -> int:
        return room_for(self.terms, self.all_segments * self.term_bytes) * self.term_bytes

    @cached_property
    def panel_bytes(self) -> int:
        return self.segments * self.segment_bytes

    def bytes_of(self, channels: int) -> int:
        return ceil_div(channels, self.lanes) * self.panel_bytes

    @cached_property
    def panels(self) -> Size:
        """In each group."""
        return ceil_div(self.outputs, self.lanes) + int(self.sums_source)

    @property
    def all_segments(self) -> Size:
        return self.groups * self.panels * self.segments

    @property
    def sums_offset(self) -> Size:
        return self.groups * self.panels * self.panel_bytes

    @cached_property
    def size(self) -> Size:
        sums = self.groups * self.panels * self.term_bytes if self.dtype == "s8" else 0
        return self.sums_offset + sums

    def __str__(self) -> str:
        joined = f", {self.joined_taps} taps to a segment" if self.joined_taps > 1 else ""
        summing = ", for zero points" if self.sums_source else ""
        tiled = f", {self.amx_terms} terms to an AMX tile" if self.amx_terms else ""
        merged = f", {self.merged} groups to a panel" if self.merged > 1 else ""
        return f"panels of {self.lanes}x{self.depth} {self.dtype}{joined}{summing}{tiled}{merged}"

    @property
    def forms(self) -> tuple["Panels", ...]:
        return (self,)

    def each_form(self, s: ScheduleBuilder, packed: Word) -> Iterator["Panels"]:
        """What is recorded meanwhile runs only if packing has chosen that form."""
        yield self

    def pack(self, s: ScheduleBuilder, plain: View, packed: Word) -> None:
        self._clear_padding(s, packed)
        plain = self._with_groups(plain)
        if self.merged > 1:
            whole = View.scratch(s, "merged_weights", plain.dtype, self._merged_dims)
            elementwise.clear(s, whole, math.prod(self._merged_dims))
            elementwise.copy(s, *self._diagonal(plain, whole))
            plain = whole
        dims, panels = self._segment_dims, self.view(packed)
        if not self._is_direct(plain, panels):
            by_tap, plain_in_segments = self._in_segments(s, plain.dtype)
            elementwise.copy(s, self._merged_dims, plain, by_tap)
            plain = plain_in_segments
        elementwise.apply(s, dims, plain, Epilogue(panels, self._shift(s, plain, -128)))
        if self.sums_source:
            last = panels._replace(address=packed + (self.panels - 1) * self.panel_bytes)
            minus_one = View.constant(s, "s32", -1, len(dims))
            elementwise.copy(s, (self.groups, 1, *dims[2:]), minus_one, last)
        if self.dtype == "s8":
            self._sum(s, packed)

    def unpack(self, s: ScheduleBuilder, packed: Word, plain: View) -> None:
        self._unpack_from(s, self.view(packed), plain)

    def view(self, address: Word) -> View:
        """With the axes of grouped weights, where joined taps count as channels."""
        return self._view(address, self.segment_bytes, self.term_bytes, 4)

    @property
    def plain_types(self) -> tuple[str, ...]:
        return TYPES_HELD_BY[self.dtype]

    @property
    def plain_dims(self) -> tuple[Size, ...]:
        merged = self.merged
        return (self.groups * merged, self.outputs // merged, self.inputs // merged, *self.kernel)

    @property
    def _merged_dims(self) -> tuple[Size, ...]:
        return (self.groups, self.outputs, self.inputs, *self.kernel)

    def _diagonal(self, narrow: View, whole: View) -> tuple[tuple[Size, ...], View, View]:
        """The dims (group, narrow group, ...), and the narrow weights' two places on them."""
        _, outputs, inputs, *kernel = self.plain_dims
        (group, output, input_, *_), step = whole.strides, narrow.strides[0]
        diagonal = (group, outputs * output + inputs * input_, *whole.strides[1:])
        narrow = narrow.with_axes((None, *range(len(narrow.strides))))
        return (
            (self.groups, self.merged, outputs, inputs, *kernel),
            narrow._replace(strides=(self.merged * step, *narrow.strides[1:])),
            whole._replace(strides=diagonal),
        )

    def _clear_padding(self, s: ScheduleBuilder, packed: Word) -> None:
        if not isinstance(self.terms, int):  # The room behind the terms is never read.
            zero, used = View.constant(s, "s32", 0, 2), View(packed, "s32", (self.segment_bytes, 4))
            elementwise.copy(s, (self.all_segments, self.terms * self.lanes), zero, used)
            sums = View(packed + self.sums_offset, "s32", ())
            elementwise.clear(s, sums, (self.size - self.sums_offset) // 4)
        elif not same(self.size, math.prod(self._merged_dims) * ELEMENT_SIZES[self.dtype]):
            elementwise.clear(s, View(packed, "s32", ()), self.size // 4)

    def _unpack_from(self, s: ScheduleBuilder, panels: View, plain: View) -> None:
        dims = self._segment_dims
        plain = given = self._with_groups(plain)
        if self.merged > 1:
            plain = View.scratch(s, "merged_weights", plain.dtype, self._merged_dims)
        shift = self._shift(s, plain, 128)
        if self._is_direct(plain, panels):
            elementwise.apply(s, dims, panels, Epilogue(plain, shift))
        else:
            by_tap, plain_in_segments = self._in_segments(s, plain.dtype)
            elementwise.apply(s, dims, panels, Epilogue(plain_in_segments, shift))
            elementwise.copy(s, self._merged_dims, by_tap, plain)
        if self.merged > 1:
            narrow_dims, narrow, diagonal = self._diagonal(given, plain)
            elementwise.copy(s, narrow_dims, diagonal, narrow)

    @property
    def _segment_dims(self) -> tuple[Size, ...]:
        """The plain dims, with joined taps moved from the kernel's last dim into the channels."""
        kernel = (*self.kernel[:-1], *(taps // self.joined_taps for taps in self.kernel[-1:]))
        return (self.groups, self.outputs, self.inputs * self.joined_taps, *kernel)

    def _with_groups(self, plain: View) -> View:
        rank = len(plain.strides)
        return plain if rank == len(self.plain_dims) else plain.with_axes((None, *range(rank)))

    def _view(self, address: Word, segment: int, term: int, lane: int) -> View:
        """With the dims of segments, for these strides in bytes."""
        dims, panel = self._segment_dims, self.segments * segment
        taps = [segment * math.prod(dims[i + 1 :]) for i in range(3, len(dims))]
        inner = ((), ((self.lanes, lane),), ((self.depth, 4 // self.depth),), *[()] * len(taps))
        return View(address, self.dtype, (self.panels * panel, panel, term, *taps), inner)

    def _is_direct(self, plain: View, panels: View) -> bool:
        return self.joined_taps == 1 and nestable((plain, panels))

    def _in_segments(self, s: ScheduleBuilder, dtype: str) -> tuple[View, View]:
        """Channels-last weights in scratch: with the plain dims, and with those of segments."""
        address = View.scratch(s, "weights_in_segments", dtype, self._merged_dims).address
        order = (0, 1, len(self.kernel) + 2, *range(2, len(self.kernel) + 2))
        by_tap, in_segments = (
            View.dense(address, dtype, (groups, outputs, *taps, channels)).with_axes(order)
            for groups, outputs, channels, *taps in (self._merged_dims, self._segment_dims)
        )
        return by_tap, in_segments

    def _shift(self, s: ScheduleBuilder, plain: View, by: int) -> tuple[Step, ...]:
        if (plain.dtype, self.dtype) != ("u8", "s8"):
            return ()
        return (Accumulate(View.constant(s, "s32", by, len(plain.strides))),)

    def _sum(self, s: ScheduleBuilder, packed: Word) -> None:
        dims = (self.segments, self.terms, self.depth, self.lanes)
        with s.loop(self.groups * self.panels, parallel=True) as panel:
            strides = (self.segment_bytes, self.term_bytes, 1, 4)
            weights = View(packed + panel * self.panel_bytes, "s8", strides)
            sums = View(packed + self.sums_offset + panel * self.term_bytes, "s32", (0, 0, 0, 4))
            elementwise.subtract_each(s, dims, weights, sums)
