"""Cuts tensors of any rank and layout into boxes: parts that plain strides describe."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import Size, estimate, same
from pyonednn.planning.spans import typical
from pyonednn.planning.view import Blocks, View

# What an element costs, where moving it on its own is 1.
_VECTOR_COST = 4
_TRANSPOSED_BYTE_COST = 0.1
_FEWEST_TRANSPOSED = 48  # elements of a matrix; fewer do not pay for a call


class Box(NamedTuple):
    """The same elements of several tensors. `views[1]` is the one that is written."""

    extents: tuple[Size, ...]
    views: list[View]

    def with_axes(self, axes: Sequence[int | None]) -> Box:
        """Picks and orders the axes. None adds one of extent 1."""
        extents = tuple([1 if axis is None else self.extents[axis] for axis in axes])
        views = [
            View(address, dtype, tuple([0 if axis is None else strides[axis] for axis in axes]))
            for address, dtype, strides, _ in self.views
        ]
        return Box(extents, views)

    def gathered(self, axis: int) -> list[View]:
        """The views whose elements lie apart along an axis."""
        return [view for view in self.views if view.is_gathered(axis, 0)]

    def transposable(self, view: View, axis: int) -> int | None:
        """The axis along which a gathered view is adjacent, if a transpose of the two would pay."""
        adjacent = next(filter(view.is_adjacent, range(len(self.extents))), None)
        if adjacent is None:
            return None
        elements = typical(self.extents[adjacent]) * typical(self.extents[axis])
        return adjacent if elements >= _FEWEST_TRANSPOSED else None

    def in_kernel_order(self, lanes: int, transposes: bool = False) -> Box:
        """Puts last the three axes that a kernel walks as rows, pixels and channels."""

        def cost(axis: int) -> float:
            moves = (
                _TRANSPOSED_BYTE_COST * view.size
                if transposes and self.transposable(view, axis) is not None
                else 1
                for view in self.gathered(axis)
            )
            extent = typical(self.extents[axis])
            return sum(moves) + _VECTOR_COST * ceil_div(extent, lanes) / extent

        rest = list(range(len(self.extents)))
        written = [axis for axis in reversed(rest) if not self.views[1].broadcasts(axis)]
        channel = min(written, key=cost) if len(written) > 1 else next(iter(written), None)
        if channel is not None:
            rest.remove(channel)
            # The next pixels should use up the cache lines that a gather has touched.
            if gathered := self.gathered(channel):
                strides = gathered[0].strides
                rest.sort(key=lambda axis: -(estimate(strides[axis]) or math.inf))
            # Likewise the next rows, for the short stretches of a blocked layout.
            elif len(rest) > 2:
                src, stretch = self.views[0], self.extents[channel] * self.views[0].size
                rest[:-1] = sorted(rest[:-1], key=lambda axis: same(src.strides[axis], stretch))
        return self.with_axes([*[None] * (2 - len(rest)), *rest, channel])


class _BoxAxis(NamedTuple):
    extent: Size
    strides: tuple[Size, ...]
    """One for each view."""


class _DimPart(NamedTuple):
    """Of one dim."""

    offsets: tuple[Size, ...]
    """One for each view, or none at the dim's start."""
    axes: list[_BoxAxis]


def boxes(dims: Sequence[Size], views: Sequence[View]) -> Iterator[Box]:
    """Covers every element once, and no padding. The views must be `nestable`."""
    for parts in itertools.product(*[_parts(dim, i, views) for i, dim in enumerate(dims)]):
        axes = _merged([axis for part in parts for axis in part.axes])
        addresses = [view.address for view in views]
        for part in parts:
            if part.offsets:
                addresses = list(map(operator.add, addresses, part.offsets))
        placed = [
            View(addresses[i], view.dtype, tuple([axis.strides[i] for axis in axes]))
            for i, view in enumerate(views)
        ]
        yield Box(tuple([axis.extent for axis in axes]), placed)


def nestable(views: Sequence[View]) -> bool:
    """Whether, on each axis, the smaller blocks of the views divide the larger ones."""
    return all(
        larger % smaller == 0
        for axis in range(len(views[0].strides))
        for larger, smaller in itertools.pairwise(_units(views, axis))
    )


def _units(views: Sequence[View], axis: int) -> list[int]:
    """Every block size on an axis, from the largest down to 1."""
    units = {1}
    for view in views:
        extents = [extent for extent, _ in view.blocks_of(axis)]
        units.update(math.prod(extents[level:]) for level in range(len(extents)))
    return sorted(units, reverse=True)


def _offset(index: Size, stride: Size, blocks: Blocks) -> Size:
    offset: Size = 0
    for extent, step in reversed(blocks):
        index, digit = divmod(index, extent)
        offset += digit * step
    return offset + index * stride


def _parts(dim: Size, axis: int, views: Sequence[View]) -> Iterator[_DimPart]:
    """Cuts a dim into its whole blocks, then the whole smaller blocks of the rest, and so on."""

    def offsets(index: Size) -> tuple[Size, ...]:
        return tuple([_offset(index, v.strides[axis], v.blocks_of(axis)) for v in views])

    if not any(view.blocks[axis] for view in views if view.blocks):
        if not same(dim, 0):
            axes = [] if same(dim, 1) else [_BoxAxis(dim, tuple([v.strides[axis] for v in views]))]
            yield _DimPart((), axes)
        return
    units = _units(views, axis)
    start: Size = 0
    for level, unit in enumerate(units):
        if not same(count := (dim - start) // unit, 0):
            inner = [_BoxAxis(a // b, offsets(b)) for a, b in itertools.pairwise(units[level:])]
            moved = () if same(start, 0) else offsets(start)
            yield _DimPart(moved, [_BoxAxis(count, offsets(unit)), *inner])
            start += count * unit


def _outermost_first(axis: _BoxAxis) -> tuple[int, int, bool]:
    """Strides are equal where the inner axis is open, and 1 in the first shape."""
    strides = list(map(estimate, axis.strides))
    return -strides[1], -max(strides), estimate(axis.extent) == 1


def _merged(axes: list[_BoxAxis]) -> list[_BoxAxis]:
    """As few axes as will do, in the order of dst's memory."""
    merged: list[_BoxAxis] = []
    for axis in sorted(axes, key=_outermost_first):
        if same(axis.extent, 1):
            continue
        if merged and all(map(same, merged[-1].strides, [s * axis.extent for s in axis.strides])):
            merged[-1] = _BoxAxis(merged[-1].extent * axis.extent, axis.strides)
        else:
            merged.append(axis)
    return merged
