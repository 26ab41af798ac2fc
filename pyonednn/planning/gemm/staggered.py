"""Weights that a CPU without VNNI can multiply as bytes, exactly.

`src/kernels/stagger.hpp` has the method. It is faster than widening to s16 while it adds few
terms, as with trained weights, and slower otherwise. A primitive is planned before its weights
come, so packing chooses and the schedule holds both. A model packs first, and plans one form.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pyonednn._native import STAGGERED_PANELS, StaggerConf, StaggeredSegment
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div, round_up
from pyonednn.base.isa import Isa
from pyonednn.base.parsing import S32_MAX, S32_MIN
from pyonednn.base.sizes import Size
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.epilogue import Accumulate, Epilogue
from pyonednn.planning.gemm.panels import Panels
from pyonednn.planning.gemm.tiles import Dot
from pyonednn.planning.view import View
from pyonednn.values.memory import Memory

_BREAK_EVEN = 0.27  # A term of bytes takes 3 instructions, and its offset; widened, it takes 4.
_FEWEST_SAFE_PAIRS = 0.4  # in all of a tile's lanes. Staggering breaks even near 0.55.
_SCATTERED = np.arange(2048) * 2654435761  # A prime, so that no stride lines up with the sample.

_Form = TypeVar("_Form", bound=Panels)


@dataclass(frozen=True)
class _RoomyPanels(Panels):
    """Every segment has room for more terms of s8, or for its s16, and then a list of offsets.

    Neither form puts weights where the lists are. So the GEMM, which trusts them, stays in bounds
    even if it runs while other weights are being packed.
    """

    @cached_property
    def _segment(self) -> StaggeredSegment:
        return StaggeredSegment(ceil_div(self.inputs, 4), self.term_bytes)

    @cached_property
    def segment_bytes(self) -> int:
        return self._segment.nbytes

    def __str__(self) -> str:
        return f"{super().__str__()}, with room to stagger"


@dataclass(frozen=True)
class StaggeredPanels(_RoomyPanels):
    """Of s8, with each term's offset in the list."""

    @property
    def dot(self) -> Dot:
        return Dot.coupled_u8s8 if self._segment.has_couples else Dot.safe_u8s8

    def __str__(self) -> str:
        return f"staggered {Panels.__str__(self)}"

    @property
    def break_even(self) -> int:
        """With so many terms added in all, s16 is as fast."""
        return min(int(self.all_segments * self.terms * _BREAK_EVEN) + 1, S32_MAX)

    def may_pay(self, plain: NDArray[Any]) -> bool:
        if not plain.size:
            return True
        sample = plain.flat[_SCATTERED % plain.size].astype(int) - 128 * (plain.dtype == np.uint8)
        is_safe = np.abs(sample[::2] + sample[1::2]) <= 128
        lanes = min(int(self.outputs), STAGGERED_PANELS * self.lanes) / self.merged
        return bool(is_safe.mean() ** lanes > _FEWEST_SAFE_PAIRS)

    def pays(self, memory: Memory, start: int = 0) -> bool:
        offset, stride = start + self._segment.added_offset, self.segment_bytes
        added = np.ndarray(self.all_segments, np.int32, memory._buffer, offset, (stride,))
        return int(added.sum()) < self.break_even

    def added_terms(self, packed: Word) -> View:
        """Of each segment."""
        return View(packed + self._segment.added_offset, "s32", (self.segment_bytes,))

    def pack(self, s: ScheduleBuilder, plain: View, packed: Word) -> None:
        super().pack(s, plain, packed)
        isa = Isa.avx2 if min(s.isa.lanes, self.lanes) >= Isa.avx2.lanes else Isa.sse41

        def stagger(group: Word, first: Word, panels: int) -> None:
            conf = StaggerConf(isa.features, self._segment, panels, self.panel_bytes)
            weights = packed + (group * self.panels + first) * self.panel_bytes
            s.call(conf, weights=weights, segments=self.segments)

        tiles, rest = divmod(self.panels, STAGGERED_PANELS)
        with s.loops(self.groups, tiles, parallel=True) as (group, tile):
            stagger(group, tile * STAGGERED_PANELS, STAGGERED_PANELS)
        if rest:
            with s.loop(self.groups, parallel=True) as group:
                stagger(group, self.panels - rest, rest)

    def unpack(self, s: ScheduleBuilder, packed: Word, plain: View) -> None:
        """Adds up the terms in scratch, where each segment is [lane][channel]."""
        channels = 4 * self.terms
        segment_bytes = self.lanes * channels
        joined = View.scratch(s, "joined", "s8", (self.all_segments * segment_bytes,))
        elementwise.clear(s, joined, self.all_segments * segment_bytes)
        with s.loop(self.all_segments, parallel=True) as index:
            segment = packed + index * self.segment_bytes
            added = s.read(
                segment + self._segment.added_offset, 0, self._segment.capacity - self.terms
            )
            with s.loop(self.terms + added) as term:
                # A uint16: the top half of the int32 that ends with it.
                both = s.read(segment + self._segment.list_offset + 2 * term - 2, S32_MIN, S32_MAX)
                start = s.min(s.divmod(s.clamp(both, divisor=2**16), 2**16)[1], channels - 4)
                total = View(joined.address + index * segment_bytes + start, "s8", (channels, 1))
                weights = View(segment + term * self.term_bytes, "s8", (4, 1))
                adding = Epilogue(total, (Accumulate(weights),))
                elementwise.apply(s, (self.lanes, 4), total, adding)
        self._unpack_from(s, self._view(joined.address, segment_bytes, 4, channels), plain)


@dataclass(frozen=True)
class StaggeredOrWidePanels(Panels):
    """Either `StaggeredPanels` or panels of s16. The last cache line says which."""

    def _form(self, kind: type[_Form], dtype: str) -> _Form:
        shape = (self.lanes, self.groups, self.outputs, self.inputs, self.kernel)
        return kind(dtype, *shape, sums_source=self.sums_source, merged=self.merged)

    @cached_property
    def _wide(self) -> Panels:
        return self._form(_RoomyPanels, "s16")

    @cached_property
    def _staggered(self) -> StaggeredPanels:
        return self._form(StaggeredPanels, "s8")

    @cached_property
    def size(self) -> Size:
        return round_up(self._staggered.size, CACHE_LINE) + CACHE_LINE

    def __str__(self) -> str:
        return f"{super().__str__()}, or of staggered s8"

    def _margin(self, packed: Word) -> View:
        """The added terms that would break even, less those there are. Bytes win if positive."""
        return View(packed + self.size - CACHE_LINE, "s32", (0,))

    @property
    def forms(self) -> tuple[Panels, ...]:
        return self._staggered, self._wide

    def each_form(self, s: ScheduleBuilder, packed: Word) -> Iterator[Panels]:
        s.note("packing chooses the weights' form: staggered s8, or s16 if that is faster")
        is_staggered = s.read(self._margin(packed).address, 0, 1)
        with s.loop(is_staggered):
            yield self._staggered
        with s.loop(1 - is_staggered):
            yield self._wide

    def pack(self, s: ScheduleBuilder, plain: View, packed: Word) -> None:
        staggered, margin = self._staggered, self._margin(packed)
        staggered.pack(s, plain, packed)
        rest = View(packed + staggered.size, "s32", ())
        elementwise.clear(s, rest, (self.size - staggered.size) // 4)
        elementwise.copy(s, (1,), View.constant(s, "s32", staggered.break_even, 1), margin)
        added = staggered.added_terms(packed)
        elementwise.subtract_each(s, (staggered.all_segments,), added, margin)
        with s.loop(1 - s.read(margin.address, 0, 1)):
            self._wide.pack(s, plain, packed)

    def unpack(self, s: ScheduleBuilder, packed: Word, plain: View) -> None:
        for form in self.each_form(s, packed):
            form.unpack(s, packed, plain)
