"""Walks a sliding window one tap at a time. Padding is never built: its taps are left out."""

import itertools
from collections.abc import Iterator
from types import EllipsisType

import numpy as np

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
