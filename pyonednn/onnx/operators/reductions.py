"""The operators that combine the elements along axes, always in one order.

In f32 they run as a primitive, and its reference folds constants. Other types are left to NumPy.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from pyonednn import reference
from pyonednn.base.errors import invalid
from pyonednn.base.sizes import same
from pyonednn.onnx.graph import (
    F32,
    S64,
    Array,
    Builder,
    Graph,
    Input,
    Node,
    Operator,
    PrimitiveRequest,
    Rewriter,
    Role,
    Shape,
    ValueId,
    common_type,
)
from pyonednn.onnx.operators.arithmetic import ADD, MAX, MIN, MUL, SUB, numbers
from pyonednn.onnx.operators.pointwise import BINARY, function, only_f32
from pyonednn.onnx.operators.pools import global_average
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.views import RESHAPE, SLICE, TRANSPOSE
from pyonednn.primitives.rows.reduction import Reduction

_LARGEST = np.finfo(np.float32).max
_EXTREMES = ("max", "min")
"""They give NaN if their first term is one, as ONNX Runtime does, and pass over any other."""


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


def _reduction(node: Node, graph: Graph) -> PrimitiveRequest:
    keywords = {"algorithm": node.attrs["algorithm"]}
    return PrimitiveRequest(Reduction, node, {"src": Role(0)}, keywords)


REDUCTION = Operator(
    "Reduction",
    dtype=only_f32,
    shape=lambda x, *, axes, algorithm: _reduced(x, axes=axes, noop_with_empty_axes=1),
    primitive=_reduction,
)
"""It keeps the dims of its `axes`, which are sorted and not negative."""


def _is_pool(algorithm: str, shape: Shape, attrs: Mapping[str, Any]) -> bool:
    """A mean over an image, also one whose channels are last, is quicker as a global pool."""
    kept = sorted(set(range(len(shape))).difference(_reduced_axes(len(shape), **attrs)))
    is_spatial = 4 <= len(shape) <= 5 and kept in ([0, 1], [0, len(shape) - 1])
    return algorithm == "mean" and is_spatial and "and_later_axes" not in attrs and all(shape)


def _lower(algorithm: str, r: Rewriter, node: Node) -> ValueId | None:
    x, (shape, dtype) = node.source, r.graph.types[node.source]
    if dtype != F32:
        return None
    axes = _reduced_axes(len(shape), **node.attrs)
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    if _is_pool(algorithm, shape, node.attrs):
        y = global_average(r, x if kept == [0, 1] else r.add(TRANSPOSE, x, perm=[*kept, *axes]))
    else:
        y = r.add(REDUCTION, x, axes=axes, algorithm=algorithm)
    if algorithm in _EXTREMES and all(shape):
        # A binary keeps only its first input's NaN, and the primitive keeps none.
        first = r.add(SLICE, x, starts=[0] * len(axes), ends=[1] * len(axes), axes=axes)
        y = r.add(BINARY, first, y, algorithm=algorithm)
    found, wanted = r.graph.shape(y), r.graph.shape(node.output)
    is_done = len(found) == len(wanted) and all(map(same, found, wanted))
    return y if is_done else r.add(RESHAPE, y, shape=wanted, allowzero=1)


def _by_halves(operation: np.ufunc, rows: Array) -> Any:
    """NumPy's own reductions pair the terms as suits the CPU and the layout."""
    wide = np.dtype(float) if rows.dtype.kind == "f" else np.dtype(f"{rows.dtype.kind}8")
    while half := rows.shape[-1] // 2:
        odd = rows[..., 2 * half :]
        rows = operation(rows[..., :half], rows[..., half : 2 * half], dtype=wide)
        rows[..., : odd.shape[-1]] = operation(rows[..., : odd.shape[-1]], odd)
    return operation.reduce(rows, -1, wide)


def _sum(rows: Array) -> Any:
    return _by_halves(np.add, rows)


def _ends(rows: Array) -> tuple[Any, Any]:
    """The lowest and the highest value of their type."""
    if rows.dtype.kind in "iu":
        return np.iinfo(rows.dtype).min, np.iinfo(rows.dtype).max
    return (False, True) if rows.dtype.kind == "b" else (-np.inf, np.inf)


_FOLDS: dict[str, Callable[[Array], Any]] = {
    "sum": _sum,
    "mean": lambda rows: _sum(rows) / rows.shape[-1],
    "max": lambda rows: np.fmax.reduce(rows, -1, initial=_ends(rows)[0]),
    "min": lambda rows: np.fmin.reduce(rows, -1, initial=_ends(rows)[1]),
    "mul": functools.partial(_by_halves, np.multiply),
    "norm_l1": lambda rows: _sum(np.abs(rows)),
    "norm_l2": lambda rows: np.sqrt(_sum(np.square(rows, dtype=float))),
}


def _reduce(algorithm: str, x: Array, **attrs: Any) -> Array:
    reduced = _reduced_axes(x.ndim, **attrs)
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    count, length = (math.prod(x.shape[axis] for axis in axes) for axes in (kept, reduced))
    turned = x.transpose((*kept, *reduced))
    rows = turned.reshape(count, length)
    if x.dtype != F32:
        results = np.asarray(_FOLDS[algorithm](rows)).astype(x.dtype)
    elif _is_pool(algorithm, x.shape, attrs):
        results = reference.pooling(
            turned, kernel=turned.shape[2:], algorithm="avg_exclude_padding"
        )
    else:
        results = reference.reduction(rows, algorithm, (count, 1))[:, 0]
    if algorithm in _EXTREMES and length:
        is_beyond = results > rows[:, 0] if algorithm == "max" else results < rows[:, 0]
        results = np.where(is_beyond, results, rows[:, 0])
    return results.reshape(_reduced(x.shape, **attrs))


def _define(name: str, algorithm: str, **record: Any) -> Operator:
    return define(
        name,
        parameters={1: "axes"},
        dtype=common_type if algorithm in _EXTREMES else numbers,
        shape=_reduced,
        evaluate=functools.partial(_reduce, algorithm),
        lower=functools.partial(_lower, algorithm),
        **record,
    )


def _product_of_sizes(x: Array, **attrs: Any) -> Any:
    axes = tuple(_reduced_axes(x.ndim, **attrs))
    return np.reshape(np.multiply.reduce(x, axes), _reduced(x.shape, **attrs))


REDUCE_SUM = _define("ReduceSum", "sum")
REDUCE_MEAN = _define("ReduceMean", "mean")
_REDUCE_MAX = _define("ReduceMax", "max")
_define("ReduceMin", "min")
_define("ReduceProd", "mul", on_sizes=_product_of_sizes)
REDUCE_L1 = _define("ReduceL1", "norm_l1")
REDUCE_L2 = _define("ReduceL2", "norm_l2")


def _load_sum_square(b: Builder, x: ValueId, axes_input: Input = None, **attrs: Any) -> ValueId:
    return b.load(REDUCE_SUM, b.add(MUL, x, x), axes_input, **attrs)


def _load_log_sum(b: Builder, x: ValueId, axes_input: Input = None, **attrs: Any) -> ValueId:
    return function(b, b.load(REDUCE_SUM, x, axes_input, **attrs), "log")


def _load_log_sum_exp(b: Builder, x: ValueId, axes_input: Input = None, **attrs: Any) -> ValueId:
    def finite_maximum(**changed: int) -> ValueId:
        maximum = b.load(_REDUCE_MAX, x, axes_input, **attrs | changed)
        return b.add(MIN, b.add(MAX, maximum, b.constant(-_LARGEST)), b.constant(_LARGEST))

    only_f32(b.dtypes[x])
    powers = function(b, b.add(SUB, x, finite_maximum(keepdims=1)), "exp")
    return b.add(ADD, _load_log_sum(b, powers, axes_input, **attrs), finite_maximum())


define("ReduceSumSquare", load=_load_sum_square)
define("ReduceLogSum", load=_load_log_sum)
define("ReduceLogSumExp", load=_load_log_sum_exp)


def _place_shape(
    x: Shape, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Shape:
    return _reduced(x, axes=[axis], keepdims=keepdims)


def _place(
    find: Any, x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Any:
    if select_last_index:
        return x.shape[axis] - 1 - _place(find, np.flip(x, axis), axis=axis, keepdims=keepdims)
    return find(x, axis, keepdims=bool(keepdims))


for _name, _find in (("ArgMax", np.argmax), ("ArgMin", np.argmin)):
    define(
        _name,
        dtype=lambda x, **_: S64,
        shape=_place_shape,
        evaluate=functools.partial(_place, _find),
    )


def _summed_along(x: Shape, *, axis: Sequence[int], exclusive: int = 0, reverse: int = 0) -> Shape:
    if len(axis) != 1:
        raise invalid("axis", axis, "one number")
    normalize_axis_index(axis[0], len(x))
    return x


def _running_sums(x: Array, *, axis: Sequence[int], exclusive: int = 0, reverse: int = 0) -> Any:
    """Each sum adds one term to the one before, so their order is fixed."""
    order = slice(None, None, -1 if reverse else 1)
    sums = np.cumsum(np.moveaxis(x, axis[0], 0)[order], 0, x.dtype)
    if exclusive:
        sums = np.concatenate((np.zeros_like(sums[:1]), sums[:-1]))
    return np.moveaxis(sums[order], 0, axis[0])


define("CumSum", parameters={1: "axis"}, dtype=numbers, shape=_summed_along, evaluate=_running_sums)
