"""The operators that NumPy runs: shape arithmetic, constants, and cheap steps between layers.

Each gives the same bits on every CPU. None takes a transcendental, and sums go in a fixed order.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from pyonednn.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.integers import ceil_div
from pyonednn.onnx.graph import F32, U8, Array, Node
from pyonednn.onnx.messages import element_type
from pyonednn.onnx.windows import max_pool_indices

RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
VIEWS = (*RESHAPES, "Dropout", "Expand", "Slice", "Split", "Transpose", "TransposeMatrices")
"""The operators whose outputs NumPy can often make without a copy."""


def evaluate(node: Node, arrays: Sequence[Array | None]) -> list[Array]:
    """The node's outputs. They may be views of `arrays`."""
    results = OPERATORS[node.op](*arrays, **node.attrs)
    return [np.asarray(r) for r in (results if isinstance(results, list) else [results])]


def _integers(array: Array) -> list[int]:
    if array.size and array.dtype.kind not in "iu":
        raise invalid("a parameter", array, "integers")
    return [int(number) for number in array.reshape(-1)]


def _check_alike(*arrays: Array) -> None:
    if len({array.dtype for array in arrays}) > 1:
        raise invalid("the inputs' types", [str(array.dtype) for array in arrays], "one type")


def _binary(function: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    _check_alike(a, b)
    return function(a, b)


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b  # Integers truncate.


def _concat(*arrays: Array, axis: int) -> Array:
    _check_alike(*arrays)
    return np.concatenate(arrays, axis)


def _gather(x: Array, indices: Array, *, axis: int = 0) -> Any:
    if indices.dtype.kind not in "iu":
        raise invalid("the indices' type", indices.dtype, "integers")
    index: list[Any] = [slice(None)] * normalize_axis_index(axis, x.ndim)
    return x[*index, indices]


def _memory_order(x: Array) -> list[int]:
    """Its axes, outermost first. Some of NumPy's functions are quick only on row-major arrays."""
    return sorted(range(x.ndim), key=lambda axis: -x.strides[axis])


def pick(x: Array, *, indices: Array, axis: int, out: Array | None = None) -> Array:
    """A Gather whose indices are a list, and known to be in range."""
    if out is None:
        out = np.empty_like(x, shape=(*x.shape[:axis], len(indices), *x.shape[axis + 1 :]))
    order = _memory_order(out)
    np.take(x.transpose(order), indices, order.index(axis), out.transpose(order), "clip")
    return out


def _range(start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Any:
    count = math.ceil((limit.item() - start.item()) / delta.item())
    return (start.item() + np.arange(count) * delta.item()).astype(start.dtype)


def _reshape(x: Array, shape: Array, *, allowzero: int = 0) -> Array:
    dims = [x.shape[i] if d == 0 and not allowzero else d for i, d in enumerate(_integers(shape))]
    if min(dims, default=0) < -1:
        raise invalid("shape", dims, "no dim below -1")
    return x.reshape(dims)


def _flatten(x: Array, *, axis: int = 1) -> Array:
    if abs(axis) > x.ndim:
        raise invalid("axis", axis, f"{-x.ndim} to {x.ndim}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def _slice(
    x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Array:
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(
        range(starts.size) if axes is None else _integers(axes),
        _integers(starts),
        _integers(ends),
        [1] * starts.size if steps is None else _integers(steps),
        strict=True,
    ):
        # Going backwards from before the start, ONNX takes the first element, and Python none.
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(index)]


def _split(x: Array, sizes: Array | None, *, num_outputs: int, axis: int = 0) -> list[Array]:
    total = x.shape[axis]
    if sizes is None:
        return np.split(x, [ceil_div(total, num_outputs) * i for i in range(1, num_outputs)], axis)
    parts = _integers(sizes)
    if len(parts) != num_outputs or sum(parts) != total or min(parts) < 0:
        raise invalid("split", parts, f"{num_outputs} sizes that add up to {total}")
    return np.split(x, np.cumsum(parts[:-1], dtype=int), axis)


def pad_widths(rank: int, pads: Array, axes: Array | None = None) -> list[tuple[int, int]]:
    """(before, after) for every axis."""
    widths, sizes = [(0, 0)] * rank, _integers(pads)
    padded = range(rank) if axes is None else _integers(axes)
    for axis, *pair in zip(padded, sizes[: len(padded)], sizes[len(padded) :], strict=True):
        widths[axis] = (pair[0], pair[1])
    return widths


def _pad(
    x: Array,
    pads: Array,
    value: Array | None = None,
    axes: Array | None = None,
    *,
    mode: Any = "constant",
) -> Any:
    widths = pad_widths(x.ndim, pads, axes)
    order = _memory_order(x)
    x, widths = x.transpose(order), [widths[axis] for axis in order]
    added = [(max(before, 0), max(after, 0)) for before, after in widths]
    if mode in ("edge", "reflect", "wrap"):
        x = np.pad(_cropped(x, widths), added, mode)
    elif mode == "constant":
        x = _cropped(np.pad(x, added, constant_values=0 if value is None else value.item()), widths)
    else:
        raise invalid("mode", mode, "constant, edge, reflect or wrap")
    return x.transpose([order.index(axis) for axis in range(x.ndim)])


def _cropped(x: Array, widths: list[tuple[int, int]]) -> Array:
    """Negative padding takes elements away."""
    pairs = zip(x.shape, widths, strict=True)
    return x[tuple(slice(max(-a, 0), max(size + min(b, 0), 0)) for size, (a, b) in pairs)]


def _constant_of_shape(shape: Array, *, value: Array | None = None) -> Array:
    fill = np.zeros((), F32) if value is None else np.reshape(value, ())
    return np.broadcast_to(fill, _integers(shape))


def _dropout(x: Array, ratio: Array | None, training: Array | None) -> Array:
    if training is not None and training.item() and (ratio is None or ratio.item()):
        raise Unimplemented("training mode is not supported")
    return x


def _arg_max(x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
    if select_last_index:
        return x.shape[axis] - 1 - _arg_max(np.flip(x, axis), axis=axis, keepdims=keepdims)
    return np.argmax(x, axis, keepdims=bool(keepdims))


def reduced_axes(
    rank: int, axes: Array | None, noop_with_empty_axes: int = 0, and_later_axes: bool = False
) -> tuple[int, ...]:
    if axes is None or axes.size == 0:
        return () if noop_with_empty_axes else tuple(range(rank))
    chosen = sorted(normalize_axis_tuple(_integers(axes), rank))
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


def _spread(values: Array, x: Array, axis: int, block_size: int) -> Array:
    """Scales or zero points, shaped to broadcast over `x`."""
    if values.size == 1:
        return values.reshape(())
    axis = normalize_axis_index(axis, x.ndim)
    if block_size:
        return np.take(values, np.arange(x.shape[axis]) // block_size, axis)
    if values.ndim == x.ndim > 1:  # As the integer matrix products may have them.
        return values
    if values.shape != (x.shape[axis],):
        raise InvalidArguments(
            f"got scales or zero points of shape {values.shape}, expected one, or one for each "
            f"of the {x.shape[axis]} indices of axis {axis}"
        )
    return values.reshape(-1, *[1] * (x.ndim - axis - 1))


def quantized_type(zero_point: Array | None, output_dtype: int = 0) -> np.dtype[Any]:
    if zero_point is not None:
        return zero_point.dtype
    return element_type(output_dtype) if output_dtype else U8


def _quantize(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Any:
    dtype = quantized_type(zero_point, output_dtype)
    real = element_type(precision) if precision else scale.dtype
    steps = np.rint(x.astype(real) / _spread(scale, x, axis, block_size).astype(real))
    stored = steps.astype(np.result_type(real, F32))
    if zero_point is not None:
        stored = stored + _spread(zero_point, x, axis, block_size)
    return np.fmin(np.fmax(stored, np.iinfo(dtype).min), np.iinfo(dtype).max).astype(dtype)


def _dequantize(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Any:
    steps = x.astype(F32)
    if zero_point is not None:
        _check_alike(x, zero_point)
        steps -= _spread(zero_point, x, axis, block_size).astype(F32)
    steps *= _spread(scale, x, axis, block_size)
    return steps.astype(element_type(output_dtype) if output_dtype else scale.dtype, copy=False)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": partial(_binary, np.add),
    "ArgMax": _arg_max,
    "Cast": lambda x, *, to: x.astype(to, copy=False),
    "Ceil": lambda x: np.ceil(x),
    "Concat": _concat,
    "ConstantOfShape": _constant_of_shape,
    "DequantizeLinear": _dequantize,
    "Div": partial(_binary, _divide),
    "Dropout": _dropout,
    "Equal": partial(_binary, np.equal),
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, _integers(shape))),
    "Flatten": _flatten,
    "Floor": lambda x: np.floor(x),
    "Gather": _gather,
    "Max": partial(_binary, np.maximum),
    "MaxPoolIndices": max_pool_indices,
    "Min": partial(_binary, np.minimum),
    "Mod": lambda a, b, *, fmod=0: _binary(np.fmod if fmod else np.mod, a, b),
    "Mul": partial(_binary, np.multiply),
    "Pad": _pad,
    "Pick": pick,
    "QuantizeLinear": _quantize,
    "Range": _range,
    "ReduceMax": partial(_reduce, lambda rows: _fold(np.maximum, rows, np.float32(-np.inf))),
    "ReduceMean": partial(_reduce, lambda rows: _sum(rows) / rows.shape[-1]),
    "ReduceSum": partial(_reduce, _sum),
    "Reshape": _reshape,
    "Shape": lambda x, *, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Slice": _slice,
    "Split": _split,
    "Sqrt": lambda x: np.sqrt(x),
    "Squeeze": lambda x, axes=None: np.squeeze(x, None if axes is None else tuple(_integers(axes))),
    "Sub": partial(_binary, np.subtract),
    "SumOfNearSquares": _sum_of_near_squares,
    "TransposeMatrices": lambda x: x if x.ndim == 1 else x.mT,
    "Transpose": lambda x, *, perm=None: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(_integers(axes))),
    "Where": lambda condition, a, b: _binary(lambda a, b: np.where(condition, a, b), a, b),
}
