"""The operators that combine the elements along axes, always in one order."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from pyonednn.onnx.graph import F32, S64, Array, Node, Operator, Rewriter, Shape, ValueId
from pyonednn.onnx.operators.arithmetic import numbers
from pyonednn.onnx.operators.pools import global_average
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.views import RESHAPE, TRANSPOSE


def _reduced_axes(
    rank: int,
    axes: Sequence[int] = (),
    noop_with_empty_axes: int = 0,
    and_later_axes: int = 0,
    keepdims: int = 1,
) -> list[int]:
    if not axes:
        return [] if noop_with_empty_axes else list(range(rank))
    chosen = sorted(normalize_axis_tuple(axes, rank))
    return list(range(chosen[0], rank)) if and_later_axes else chosen


def _reduced(
    x: Shape,
    *,
    axes: Sequence[int] = (),
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
    and_later_axes: int = 0,
) -> Shape:
    reduced = _reduced_axes(len(x), axes, noop_with_empty_axes, and_later_axes)
    kept = [axis for axis in range(len(x)) if keepdims or axis not in reduced]
    return tuple(1 if axis in reduced else x[axis] for axis in kept)


def _reduce(fold: Callable[[Array], Array], x: Array, **attrs: Any) -> Array:
    """`fold` reduces the last axis, into which the reduced ones are joined."""
    reduced = _reduced_axes(x.ndim, **attrs)
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    length = math.prod(x.shape[axis] for axis in reduced)
    rows = x.transpose((*kept, *reduced)).reshape((*(x.shape[axis] for axis in kept), length))
    return np.asarray(fold(rows), x.dtype).reshape(_reduced(x.shape, **attrs))


def _sum(rows: Array) -> Any:
    """Adds halves in f64 until one term is left: `np.sum` pairs terms as suits CPU and layout."""
    while half := rows.shape[-1] // 2:
        odd = rows[..., 2 * half :]
        rows = np.add(rows[..., :half], rows[..., half : 2 * half], dtype=np.float64)
        rows[..., : odd.shape[-1]] += odd
    return rows.sum(-1, np.float64)


def _max(rows: Array) -> Any:
    return rows.max(-1, initial=-np.inf)


REDUCE_SUM = Operator("ReduceSum", shape=_reduced, evaluate=functools.partial(_reduce, _sum))
REDUCE_MAX = Operator("ReduceMax", shape=_reduced, evaluate=functools.partial(_reduce, _max))


def _mean_as_pool(r: Rewriter, node: Node) -> ValueId | None:
    """Over the spatial axes it is a global pool, also where the channels are the last axis."""
    x, (shape, dtype) = node.source, r.graph.types[node.source]
    rank, reduced = len(shape), _reduced_axes(len(shape), **node.attrs)
    kept = [axis for axis in range(rank) if axis not in reduced]
    if not (kept in ([0, 1], [0, rank - 1]) and 4 <= rank <= 5 and dtype == F32 and all(shape)):
        return None
    if kept != [0, 1]:
        x = r.add(TRANSPOSE, x, perm=[*kept, *reduced])
    elif node.attrs.get("keepdims", 1):
        return global_average(r, x)
    return r.add(RESHAPE, global_average(r, x), shape=r.graph.shape(node.output), allowzero=1)


REDUCE_MEAN = define(
    "ReduceMean",
    parameters={1: "axes"},
    dtype=numbers,
    shape=_reduced,
    evaluate=functools.partial(_reduce, lambda rows: _sum(rows) / rows.shape[-1]),
    lower=_mean_as_pool,
)


def _arg_max_shape(
    x: Shape, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Shape:
    return _reduced(x, axes=[axis], keepdims=keepdims)


def _arg_max(x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
    if select_last_index:
        return x.shape[axis] - 1 - _arg_max(np.flip(x, axis), axis=axis, keepdims=keepdims)
    return np.argmax(x, axis, keepdims=bool(keepdims))


define("ArgMax", dtype=lambda x, **_: S64, shape=_arg_max_shape, evaluate=_arg_max)
