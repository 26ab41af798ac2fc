"""Finds offsets in one arena for buffers whose lives are known, and whose sizes may be open.

The first shape's sizes decide only which buffer lies above which. Each then rests on the highest of
those below it that live at the same time, which holds for any sizes. It takes n log n steps.
"""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from pyonednn.base.sizes import Size, Tape, estimate, maximum

# Gaps are sought among at most this many buffers at a time. Real networks stay far below it.
_MOST_ALIVE = 32


class Tenant(NamedTuple):
    """A buffer that is in use from the time `first` to the time `last`, both included."""

    nbytes: Size
    first: int
    last: int


def stack(tenants: Sequence[Tenant], tape: Tape) -> tuple[list[Size], Size]:
    """Each one's offset, and the arena's size."""
    skyline = _Skyline()
    offsets: list[Size] = [0] * len(tenants)
    for index in _from_the_bottom_up(tenants):
        offsets[index] = skyline.put(tenants[index])
        tape.slot(offsets[index])  # From the bottom up, so that the tape need not recurse.
    return offsets, skyline.height()


def _from_the_bottom_up(tenants: Sequence[Tenant]) -> list[int]:
    """Orders them as they lie when each, largest first, takes the lowest gap that fits it."""
    crowded_out, neighbours = _neighbours(tenants)
    sizes = [estimate(tenant.nbytes) for tenant in tenants]
    offsets: dict[int, int] = {}
    for index in sorted(neighbours, key=lambda index: -sizes[index]):
        offset = 0
        for other in sorted(
            filter(offsets.__contains__, neighbours[index]), key=offsets.__getitem__
        ):
            if offset + sizes[index] <= offsets[other]:
                break
            offset = max(offset, offsets[other] + sizes[other])
        offsets[index] = offset
    return crowded_out + sorted(offsets, key=offsets.__getitem__)


def _neighbours(tenants: Sequence[Tenant]) -> tuple[list[int], dict[int, list[int]]]:
    """The long-lived ones that a crowd leaves out, and for the rest, those that live with each."""
    crowded_out: list[int] = []
    neighbours: dict[int, list[int]] = {}
    alive: list[int] = []
    for index in sorted(range(len(tenants)), key=lambda index: tenants[index].first):
        alive = [other for other in alive if tenants[other].last >= tenants[index].first]
        neighbours[index] = list(alive)
        for other in alive:
            neighbours[other].append(index)
        alive.append(index)
        if len(alive) > _MOST_ALIVE:
            longest = max(alive, key=lambda other: tenants[other].last)
            alive.remove(longest)
            crowded_out.append(longest)
            del neighbours[longest]
    return crowded_out, neighbours


class _Skyline:
    """How high the arena is filled at each time: `heights[i]` from `times[i]` to the next one."""

    def __init__(self) -> None:
        self._times = [0]
        self._heights: list[Size] = [0]

    def put(self, tenant: Tenant) -> Size:
        """Lays it on top, and returns its offset."""
        start, end = self._cut(tenant.first), self._cut(tenant.last + 1)
        offset = _highest(self._heights[start:end])
        self._times[start:end] = [tenant.first]
        self._heights[start:end] = [offset + tenant.nbytes]
        return offset

    def height(self) -> Size:
        return _highest(self._heights)

    def _cut(self, time: int) -> int:
        """The index of a stretch that begins at `time`."""
        index = bisect.bisect_left(self._times, time)
        if self._times[index : index + 1] != [time]:
            self._times.insert(index, time)
            self._heights.insert(index, self._heights[index - 1])
        return index


def _highest(heights: Sequence[Size]) -> Size:
    distinct = list(dict.fromkeys(heights))
    if len(distinct) == 1:
        return distinct[0]
    half = len(distinct) // 2
    return maximum(_highest(distinct[:half]), _highest(distinct[half:]))
