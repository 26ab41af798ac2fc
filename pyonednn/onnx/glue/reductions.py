"""The operators that combine the elements along axes, always in one order."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from pyonednn.onnx.glue.checks import integers
from pyonednn.onnx.graph import Array
from pyonednn.onnx.windows import max_pool_indices


def _arg_max(x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
    if select_last_index:
        return x.shape[axis] - 1 - _arg_max(np.flip(x, axis), axis=axis, keepdims=keepdims)
    return np.argmax(x, axis, keepdims=bool(keepdims))


def reduced_axes(
    rank: int, axes: Array | None, noop_with_empty_axes: int = 0, and_later_axes: bool = False
) -> tuple[int, ...]:
    if axes is None or axes.size == 0:
        return () if noop_with_empty_axes else tuple(range(rank))
    chosen = sorted(normalize_axis_tuple(integers(axes), rank))
    return tuple(range(chosen[0], rank) if and_later_axes else chosen)


def _reduce(
    fold: Callable[[Array], Array],
    x: Array,
    axes: Array | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
    and_later_axes: bool = False,
) -> Array:
    """`fold` reduces the last axis, into which the reduced ones are joined."""
    reduced = reduced_axes(x.ndim, axes, noop_with_empty_axes, and_later_axes)
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    length = math.prod(x.shape[axis] for axis in reduced)
    rows = x.transpose(*kept, *reduced).reshape(*(x.shape[axis] for axis in kept), length)
    result = np.asarray(fold(rows), x.dtype)
    return np.expand_dims(result, reduced) if keepdims else result


def _fold(function: np.ufunc, rows: Array, initial: np.floating[Any]) -> Any:
    """From left to right: `np.sum` pairs terms up as suits the CPU and the layout."""
    *others, length = rows.shape
    if length > math.prod(others):
        return function(initial, function.accumulate(rows, -1, initial.dtype)[..., -1])
    result = np.full_like(rows, initial, initial.dtype, shape=others)
    for column in np.moveaxis(rows, -1, 0):  # NumPy's own loop would start anew for each row.
        function(result, column, out=result)
    return result


def _sum(rows: Array) -> Any:
    return _fold(np.add, rows, np.float64(0))


def _sum_of_near_squares(x: Array, *, size: int) -> Array:
    """Over the `size` channels around each, for LRN."""
    squares, total, channels = x * x, np.zeros_like(x), x.shape[1]
    for shift in range(max(-((size - 1) // 2), 1 - channels), min(size // 2 + 1, channels)):
        first, end = max(-shift, 0), channels - max(shift, 0)
        total[:, first:end] += squares[:, first + shift : end + shift]
    return total


OPERATORS: dict[str, Callable[..., Any]] = {
    "ArgMax": _arg_max,
    "MaxPoolIndices": max_pool_indices,
    "ReduceMax": partial(_reduce, lambda rows: _fold(np.maximum, rows, np.float32(-np.inf))),
    "ReduceMean": partial(_reduce, lambda rows: _sum(rows) / rows.shape[-1]),
    "ReduceSum": partial(_reduce, _sum),
    "SumOfNearSquares": _sum_of_near_squares,
}
