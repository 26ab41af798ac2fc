"""Arithmetic for cutting an extent into blocks and tiles."""

from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div, round_up
from pyonednn.execution.schedule import ScheduleBuilder, Word

CLASHING_STRIDE = 2048
"""Lines that lie multiples of this apart compete for a few sets of L1."""


def even_size(extent: int, most: int, multiple: int = 1) -> int:
    """The smallest size, a multiple, that cuts `extent` into as few pieces as `most` does."""
    pieces = ceil_div(extent, max(most - most % multiple, multiple))
    return min(extent, round_up(ceil_div(extent, pieces), multiple))


def piece_length(s: ScheduleBuilder, start: Word, size: int, extent: int) -> Word:
    """Of the piece at `start`, where `extent` is cut into pieces of `size`."""
    return s.min(size, extent - start) if extent % size else size


def unclashing(stride: int) -> int:
    """A stride of at least so many bytes that lets a tile's pixels stay in L1 together."""
    return stride if stride % CLASHING_STRIDE else stride + CACHE_LINE


def runs(extent: int, size: int) -> list[int]:
    """The tile sizes that a kernel needs for `extent`, cut into blocks of whole tiles."""
    return [size, extent % size] if extent > size and extent % size else [min(size, extent)]
