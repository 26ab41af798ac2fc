"""Which taps reach which outputs of a transposed convolution.

Tap k of source i adds to output `i * stride - pad_left + k * dilation`. The outputs that leave one
remainder by the stride are a phase. They all get the same taps, a period apart, or none at all.
Taken last to first, those taps are a convolution of stride 1.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import Size, maximum
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.values.geometry import Axis


class Family(NamedTuple):
    """The phases of an axis that have equally many taps, and so can share their code.

    They are numbered by their lowest taps, from `first` on. An axis has one or two families.
    """

    first: int
    phases: int
    taps: int
    period: int


def period_of(axis: Axis) -> int:
    return axis.stride // math.gcd(axis.stride, axis.dilation)


def families_of(kernel: int, period: int) -> list[Family]:
    period = min(period, kernel)
    taps, longer = divmod(kernel, period)
    both = Family(0, longer, taps + 1, period), Family(longer, period - longer, taps, period)
    return [family for family in both if family.phases]


def each_combination(kernel: Sequence[int], periods: Sequence[int]) -> Iterator[tuple[Family, ...]]:
    """Of one family from each axis."""
    return itertools.product(*map(families_of, kernel, periods))


def phase_index(families: Sequence[Family], lowest_taps: Sequence[Word]) -> Word:
    """Its place in the row-major order of a combination's phases."""
    index: Word = 0
    for family, tap in zip(families, lowest_taps, strict=True):
        if family.phases > 1:
            index = index * family.phases + tap - family.first
    return index


class Phase(NamedTuple):
    """As the schedule runs. Its output m is output `remainder + m * stride` of the axis."""

    remainder: Word
    lowest_tap: Word
    """Beyond the kernel if it has none."""
    shift: Word
    """For output m, the lowest tap reads source `m + shift`."""

    @staticmethod
    def of(s: ScheduleBuilder, axis: Axis, remainder: Word) -> "Phase":
        """Solves `tap * dilation = remainder + pad_left`, modulo the stride."""
        period, position = period_of(axis), remainder + axis.pad_left
        unit = axis.stride // period
        units, rest = s.divmod(position, unit)
        _, tap = s.divmod(units * pow(axis.dilation // unit, -1, period), period)
        shift = s.clamp(position - tap * axis.dilation, divisor=axis.stride)
        return Phase(remainder, tap + rest * axis.kernel, shift)

    def is_in(self, s: ScheduleBuilder, family: Family) -> Word:
        """1 or 0."""
        place = self.lowest_tap - family.first
        return s.clamp(place + 1, 0, 1) - s.clamp(place + 1 - family.phases, 0, 1)


class FamilyConvolution(NamedTuple):
    """What all phases of a family compute a stretch of."""

    axis: Axis
    least_shift: Size
    """Output m of a phase is its output `m + shift - least_shift`."""
    cropped: Size
    """The sources in front that no tap reads, and that `axis` leaves out."""

    @staticmethod
    def of(axis: Axis, family: Family) -> "FamilyConvolution":
        def lead(tap: int) -> Size:
            return tap * axis.dilation - axis.pad_left

        least_shift = -(lead(family.first + family.phases - 1) // axis.stride)
        outputs = maximum(ceil_div(axis.input - lead(family.first), axis.stride) - least_shift, 1)
        dilation = axis.dilation * period_of(axis) // axis.stride if family.taps > 1 else 1
        padding = (family.taps - 1) * dilation - least_shift
        cropped = maximum(-padding, 0)
        own = Axis(axis.output - cropped, outputs, family.taps, 1, dilation, padding + cropped)
        return FamilyConvolution(own, least_shift, cropped)
