"""Arithmetic for cutting an extent into blocks and tiles."""

from pyonednn.integers import ceil_div, round_up


def even_size(extent: int, most: int, multiple: int = 1) -> int:
    """The smallest size, a multiple, that cuts `extent` into as few pieces as `most` does."""
    pieces = ceil_div(extent, max(most - most % multiple, multiple))
    return min(extent, round_up(ceil_div(extent, pieces), multiple))


def runs(extent: int, size: int) -> list[int]:
    """The tile sizes that a kernel needs for `extent`, cut into blocks of whole tiles."""
    return [size, extent % size] if extent > size and extent % size else [min(size, extent)]
