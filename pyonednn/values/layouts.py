"""Where a tensor's elements lie: oneDNN's format tags, and strides."""

from __future__ import annotations

import math
import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from pyonednn.base.errors import invalid
from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import Size, estimate

MAX_RANK = 12

# Per logical dim, (extent, stride in elements) from outermost to innermost.
Factors = tuple[tuple[tuple[Size, Size], ...], ...]

LETTERS = "abcdefghijkl"
_ACTIVATIONS = ("nc", "ncw", "nchw", "ncdhw")
_WEIGHTS = ("oi", "oiw", "oihw", "oidhw", "goiw", "goihw", "goidhw")
# Each way to name the logical dims, looked up by its letters in any order.
_NAMINGS = {
    "".join(sorted(names)): names
    for names in ("x", *_ACTIVATIONS, *_WEIGHTS, *(LETTERS[: n + 1] for n in range(MAX_RANK)))
}
_TAG = re.compile(r"([A-Za-z]{1,12})((?:[1-9][0-9]{0,3}[a-z]){0,12})")


class Format(NamedTuple):
    """A family of dense layouts: what a tag says, whatever the dims."""

    order: tuple[int, ...]  # logical dims, outermost first
    blocks: tuple[tuple[int, int], ...] = ()  # inner (logical dim, size), outermost first

    def factors(self, dims: tuple[Size, ...]) -> Factors:
        """Lays `dims` out densely, each blocked dim rounded up to whole blocks."""
        factors: list[tuple[tuple[Size, Size], ...]] = [()] * len(dims)
        outer = list(dims)
        stride: Size = 1
        for axis, size in reversed(self.blocks):
            factors[axis] = ((size, stride), *factors[axis])
            outer[axis] = ceil_div(outer[axis], size)
            stride *= size
        for axis in reversed(self.order):
            factors[axis] = ((outer[axis], stride), *factors[axis])
            stride *= outer[axis] or 1
        return tuple(factors)

    @property
    def tag(self) -> str:
        """The spelling in a, b, c."""
        blocked = {axis for axis, _ in self.blocks}
        outer = (LETTERS[a].upper() if a in blocked else LETTERS[a] for a in self.order)
        return "".join(outer) + "".join(f"{size}{LETTERS[a]}" for a, size in self.blocks)


@lru_cache(maxsize=1024)
def parse_tag(tag: str, rank: int) -> Format:
    """Reads a tag such as acdb, nhwc or OIhw4i16o4i.

    In a rank-free tag such as axb or aBx16b, x stands for all the dims that are not named.
    """
    match = _TAG.fullmatch(tag)
    outer = _expand_x(match[1], rank) if match else ""
    names = _NAMINGS.get("".join(sorted(outer.lower())))
    if match is None or names is None:
        raise invalid("layout", tag, "'any', strides, or a tag such as nchw, nhwc, acdb or nChw16c")
    if len(names) != rank:
        raise invalid("layout", tag, f"a tag for {rank} dims, not {len(names)}")
    blocks = re.findall(r"([0-9]+)([a-z])", match[2])
    if {letter for _, letter in blocks} != {c.lower() for c in outer if c.isupper()}:
        raise invalid("layout", tag, "blocks for the capital letters and no others, as in nChw16c")
    return Format(
        tuple(names.index(letter) for letter in outer.lower()),
        tuple((names.index(letter), int(size)) for size, letter in blocks),
    )


def _expand_x(outer: str, rank: int) -> str:
    if outer == "x" or outer.count("x") != 1:
        return outer
    if rank == 1:
        outer = outer.replace("b", "")  # A vector is row-major and channels-last at once.
    return outer.replace("x", "".join(c for c in LETTERS[:rank] if c not in outer.lower()))


def infer_format(dims: tuple[int, ...], strides: tuple[int, ...]) -> Format:
    """The axis order that strides suggest.

    Strides of size-1 axes address nothing, but they are all that tells NHWC from NCHW when there
    is one channel, so they are heard first. Where the order is open, row-major wins.
    """
    rank = len(dims)
    hinted = [stride > 0 for stride in strides]
    known = [stride > 0 and dim > 1 for dim, stride in zip(dims, strides, strict=True)]
    for counted in (hinted, known):
        for usual in (parse_tag("abx", rank), parse_tag("axb", rank)):
            if all(a >= b for a, b in pairwise(strides[i] for i in usual.order if counted[i])):
                return usual
    by_stride = iter(sorted((i for i in range(rank) if known[i]), key=lambda i: -strides[i]))
    return Format(tuple(next(by_stride) if known[i] else i for i in range(rank)))


def span(factors: Factors) -> Size:
    """Elements from the first to the last, gaps included."""
    last: Size = 0
    for dim in factors:
        for extent, stride in dim:
            if extent == 0:
                return 0
            last += (extent - 1) * stride
    return last + 1


def padded_dims(factors: Factors) -> tuple[Size, ...]:
    return tuple(math.prod(extent for extent, _ in dim) for dim in factors)


def may_overlap(factors: Factors) -> bool:
    """False when each stride steps over all that the smaller ones reach.

    That holds for every slice and transpose of a dense array. Axes that interleave without
    meeting count as overlapping: telling those apart is a subset-sum problem.
    """
    reach = 0
    pairs = [(estimate(stride), estimate(extent)) for dim in factors for extent, stride in dim]
    for stride, extent in sorted(pair for pair in pairs if pair[1] > 1):
        if stride <= reach:
            return span(factors) > 0
        reach += (extent - 1) * stride
    return False
