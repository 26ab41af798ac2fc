"""Walks sliding windows, by tap or whole. Padding is never built: its taps are left out."""

import itertools
from collections.abc import Iterator
from types import EllipsisType

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyonednn.reference.tensors import Array
from pyonednn.values.geometry import Axis

Region = tuple[EllipsisType | slice | int, ...]


def taps(axes: tuple[Axis, ...]) -> Iterator[tuple[Region, Region, Region]]:
    """Each tap in row-major order, the outputs for which it is in bounds, and their inputs."""
    for per_axis in itertools.product(*map(_axis_taps, axes)):
        tap, outputs, inputs = zip(*per_axis, strict=True)
        yield (..., *tap), (..., *outputs), (..., *inputs)


def _axis_taps(axis: Axis) -> Iterator[tuple[int, slice, slice]]:
    for tap in range(axis.kernel):
        read = np.arange(axis.output) * axis.stride - axis.pad_left + tap * axis.dilation
        inside = np.flatnonzero((read >= 0) & (read < axis.input))
        if inside.size:
            first, last = inside[0], inside[-1]
            yield tap, slice(first, last + 1), slice(read[first], read[last] + 1, axis.stride)


def windows(x: Array, axes: tuple[Axis, ...]) -> Iterator[tuple[Region, Array]]:
    """Each box of outputs that have the same taps in bounds, if any, and a view of those.

    The view's dims are N, C, the box's and then the taps'.
    """
    for per_axis in itertools.product(*map(_axis_windows, axes)):
        outputs, starts, extents = zip(*per_axis, strict=True)
        spaced = [slice(None, None, axis.dilation) for axis in axes]
        every_window = sliding_window_view(x, extents, tuple(range(2, x.ndim)))
        yield (..., *outputs), every_window[(..., *starts, *spaced)]


def _axis_windows(axis: Axis) -> Iterator[tuple[slice, slice, int]]:
    def start(output: int) -> int:
        return output * axis.stride - axis.pad_left

    def inside(output: int) -> tuple[int, int]:
        """The first tap in bounds, and the last."""
        first = max(0, -(start(output) // axis.dilation))
        return first, min(axis.kernel - 1, (axis.input - 1 - start(output)) // axis.dilation)

    for (first, last), group in itertools.groupby(range(axis.output), inside):
        if first <= last:
            outputs, skipped = list(group), first * axis.dilation
            low, high = start(outputs[0]) + skipped, start(outputs[-1]) + skipped
            extent = (last - first) * axis.dilation + 1
            yield slice(outputs[0], outputs[-1] + 1), slice(low, high + 1, axis.stride), extent
