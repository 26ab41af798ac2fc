"""A block's stretch along one axis, and the arithmetic of cutting an extent."""

from __future__ import annotations

from typing import NamedTuple

from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div, round_up
from pyonednn.base.sizes import Size, estimate, is_open, same, upper_bound
from pyonednn.execution.schedule import Word

CLASHING_STRIDE = 2048
"""Lines that lie multiples of this apart compete for a few sets of L1."""

_LONG_EXTENT = 64
_USUAL_ROOM = 1024
_MOST_IDLE_BYTES = 64 << 20
_TAILS = (64, 16, 4, 1)


class Span(NamedTuple):
    """Only the schedule knows `start` and `length`. Scratch and code depend on the other two."""

    start: Word
    length: Word
    most: int
    lengths: frozenset[int] | None = None
    """What `length` can be. None is anything up to `most`."""

    @staticmethod
    def of(length: Word, most: int = 0, start: Word = 0) -> Span:
        """`most` bounds a length that is not a constant."""
        if isinstance(length, int):
            return Span(start, length, length, frozenset({length}))
        return Span(start, length, most)

    @staticmethod
    def whole(extent: Size) -> Span:
        return Span.of(extent, upper_bound(extent))

    def covers(self, extent: Size) -> bool:
        return same(self.length, extent)

    def pieces(self, tile: int, tails: range | tuple[int, ...] = _TAILS) -> list[int]:
        """The tile sizes that a kernel needs, longest first. `tails` make up an unknown rest."""
        if self.lengths is None:
            return [min(tile, self.most), *(n for n in tails if n < min(tile, self.most))]
        sizes = {size for n in self.lengths for size in (min(n, tile), n % tile) if size > 0}
        return sorted(sizes, reverse=True) or [1]

    def every_piece(self, tile: int) -> list[int]:
        """For a kernel whose small tiles are slow: it takes an unknown rest in one."""
        return self.pieces(tile, range(tile - 1, 0, -1))


Region = tuple[Span, ...]
"""A block as the schedule runs."""


def origin_of(region: Region) -> tuple[Word, ...]:
    return tuple([span.start for span in region])


def typical(extent: Size) -> int:
    """What to choose a layout or an order of loops for. An open extent may well be long."""
    return max(estimate(extent), _LONG_EXTENT) if is_open(extent) else estimate(extent)


def room_for(extent: Size, unit_bytes: Size = 0) -> int:
    """A bound that code may depend on. An open extent gets one of a few, under a guard.

    Where each unit of room takes very many bytes, a short extent gets less than the usual room.
    """
    if isinstance(extent, int):
        return extent
    room = _USUAL_ROOM
    while room * unit_bytes > _MOST_IDLE_BYTES and extent <= room // 8:
        room //= 8
    while extent > room:
        room *= 8
    return room + 1  # Not a power of two, whose multiples would clash in the caches.


def even_size(extent: int, most: int, multiple: int = 1) -> int:
    """The smallest size, a multiple, that cuts `extent` into as few parts as `most` does."""
    parts = ceil_div(extent, max(most - most % multiple, multiple))
    return min(extent, round_up(ceil_div(extent, parts), multiple))


def tile_size(extent: Size, most: int) -> int:
    """`even_size`, or for an open extent the size that suits a long one."""
    return even_size(extent, most) if isinstance(extent, int) else most


def unclashing(stride: int) -> int:
    """A stride of at least so many bytes that lets a tile's pixels stay in L1 together."""
    return stride if stride % CLASHING_STRIDE else stride + CACHE_LINE


def spread(nbytes: int) -> int:
    """An odd number of cache lines, so that addresses this far apart fall in different sets."""
    return (ceil_div(nbytes, CACHE_LINE) | 1) * CACHE_LINE
