"""A transposed convolution's weights: those of each phase, packed as for a convolution."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import round_up
from pyonednn.base.sizes import Size
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.gemm.panels import Panels
from pyonednn.planning.packing import Packing
from pyonednn.planning.view import View
from pyonednn.primitives.convolution.depthwise.weights import DepthwiseWeights
from pyonednn.primitives.convolution.transposed.phases import Family, each_combination, phase_index
from pyonednn.values.memory import Memory

PhaseLayout: TypeAlias = Panels | DepthwiseWeights


class Shelf(NamedTuple):
    """The weights of one combination of families, phase after phase."""

    families: tuple[Family, ...]
    layout: PhaseLayout
    offset: int

    @property
    def phases(self) -> int:
        return math.prod(family.phases for family in self.families)

    @property
    def phase_bytes(self) -> int:
        return round_up(self.layout.size, CACHE_LINE)

    @property
    def end(self) -> int:
        return self.offset + self.phases * self.phase_bytes


@dataclass(frozen=True)
class PhasedWeights(Packing):
    """`layouts` has one for each combination of families. A phase's taps lie last to first."""

    kernel: tuple[int, ...]
    periods: tuple[int, ...]
    layouts: tuple[PhaseLayout, ...]

    @cached_property
    def shelves(self) -> list[Shelf]:
        shelves: list[Shelf] = []
        combinations = each_combination(self.kernel, self.periods)
        for families, layout in zip(combinations, self.layouts, strict=True):
            shelves.append(Shelf(families, layout, shelves[-1].end if shelves else 0))
        return shelves

    @property
    def size(self) -> Size:
        return self.shelves[-1].end

    @property
    def plain_types(self) -> tuple[str, ...]:
        return self.layouts[0].plain_types

    @property
    def plain_dims(self) -> tuple[Size, ...]:
        return (*self.layouts[0].plain_dims[:3], *self.kernel)

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.periods))} mirrored phases of {self.layouts[0]}"

    @property
    def forms(self) -> tuple[Self, ...]:
        each = zip(*(layout.forms for layout in self.layouts), strict=True)
        return tuple([replace(self, layouts=layouts) for layouts in each])

    def pays(self, memory: Memory, start: int = 0) -> bool:
        """As it does for most phases."""
        votes = [
            shelf.layout.pays(memory, start + offset)
            for shelf in self.shelves
            for offset in range(shelf.offset, shelf.end, shelf.phase_bytes)
        ]
        return 2 * sum(votes) >= len(votes)

    def pack(self, s: ScheduleBuilder, plain: View, packed: Word) -> None:
        if any(plain.blocks[-len(self.kernel) :]):  # Blocked taps cannot be stepped through.
            dims = self.plain_dims[-len(plain.strides) :]
            blocked, plain = plain, View.scratch(s, "dense_weights", plain.dtype, dims)
            elementwise.copy(s, dims, blocked, plain)
        for shelf, taps, address in self._each_phase(s, plain, packed):
            shelf.layout.pack(s, taps, address)
            gap = View(address + shelf.layout.size, "s32", ())
            elementwise.clear(s, gap, (shelf.phase_bytes - shelf.layout.size) // 4)

    def unpack(self, s: ScheduleBuilder, packed: Word, plain: View) -> None:
        for shelf, taps, address in self._each_phase(s, plain, packed):
            shelf.layout.unpack(s, address, taps)

    def _each_phase(
        self, s: ScheduleBuilder, plain: View, packed: Word
    ) -> Iterator[tuple[Shelf, View, Word]]:
        """Inside a loop over each shelf: the phase's plain weights, and its place when packed."""
        rank = len(self.kernel)
        channels, tap_strides = plain.strides[:-rank], plain.strides[-rank:]
        for shelf in self.shelves:
            families = shelf.families
            with s.loops(*(family.phases for family in families)) as indices:
                lowest = [f.first + index for f, index in zip(families, indices, strict=True)]
                last = [t + (f.taps - 1) * f.period for f, t in zip(families, lowest, strict=True)]
                steps = [-f.period * n for f, n in zip(families, tap_strides, strict=True)]
                taps = plain.at((*[0] * len(channels), *last))._replace(strides=(*channels, *steps))
                offset = shelf.offset + phase_index(families, lowest) * shelf.phase_bytes
                yield shelf, taps, packed + offset
