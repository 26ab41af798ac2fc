"""Where a tensor's elements lie in a buffer, and the views of it that need no copy.

Nothing here guards a size. What is a view only at some sizes counts as none, and is copied.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyonednn.base.sizes import Size, same
from pyonednn.onnx.graph.tensors import Shape


class Layout(NamedTuple):
    """Strides and offset count elements."""

    shape: Shape
    strides: Shape
    offset: Size = 0

    @staticmethod
    def dense(shape: Shape, order: Sequence[int] | None = None) -> Layout:
        """`order` lists the axes, outermost first. Without it, the layout is row-major."""
        strides: list[Size] = [1] * len(shape)
        stride: Size = 1
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis] = stride
            stride *= shape[axis]
        return Layout(shape, tuple(strides))

    def transposed(self, axes: Sequence[int]) -> Layout:
        """With its axes in this order. Those of size 1 may be left out."""
        shape, strides = (tuple(each[i] for i in axes) for each in (self.shape, self.strides))
        return Layout(shape, strides, self.offset)

    def sliced(self, axis: int, start: Size, count: Size, step: Size = 1) -> Layout:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        return Layout(tuple(shape), tuple(strides), self.offset + start * self.strides[axis])

    def broadcast(self, shape: Shape) -> Layout:
        """Where two open dims meet, this repeats the guard that their shape rule made."""
        added = len(shape) - len(self.shape)
        strides = [
            stride if same(dim, wanted) or (not same(dim, 1) and dim == wanted) else 0
            for dim, stride, wanted in zip(self.shape, self.strides, shape[added:], strict=True)
        ]
        return Layout(shape, (*[0] * added, *strides), self.offset)

    def reshaped(self, shape: Shape) -> Layout | None:
        """With the same elements in row-major order, unless that takes a copy."""
        stretches = self._stretches()
        length, stride = stretches.pop()
        covered: Size = 1
        strides = []
        for dim in reversed(shape):
            if stretches and same(covered, length):
                (length, stride), covered = stretches.pop(), 1
            strides.append(stride * covered)
            covered *= dim
        return None if stretches else Layout(shape, tuple(strides[::-1]), self.offset)

    def _stretches(self) -> list[tuple[Size, Size]]:
        """The length and stride of each series of dims that can be walked as one."""
        stretches: list[tuple[Size, Size]] = []
        for dim, stride in zip(self.shape, self.strides, strict=True):
            if same(dim, 0):
                return [(0, 1)]
            if same(dim, 1):
                continue
            if stretches and same(stretches[-1][1], dim * stride):
                dim *= stretches.pop()[0]
            stretches.append((dim, stride))
        return stretches or [(1, 1)]
