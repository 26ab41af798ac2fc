"""The operators that compute each element from those at its place, quantization among them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.integers import ceil_div
from pyonednn.onnx.glue.checks import check_alike
from pyonednn.onnx.graph import F32, U8, Array
from pyonednn.onnx.messages import element_type


def _binary(function: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    check_alike(a, b)
    return function(a, b)


def _arithmetic(function: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    if a.dtype == bool:
        raise invalid("the inputs' type", a.dtype, "numbers")
    return _binary(function, a, b)


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b  # Integers truncate.


def _range(start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Any:
    span, step = limit.item() - start.item(), delta.item()
    count = ceil_div(span, step) if isinstance(step, int) else math.ceil(span / step)
    return (start.item() + np.arange(count) * delta.item()).astype(start.dtype)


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
        check_alike(x, zero_point)
        steps -= _spread(zero_point, x, axis, block_size).astype(F32)
    steps *= _spread(scale, x, axis, block_size)
    return steps.astype(element_type(output_dtype) if output_dtype else scale.dtype, copy=False)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": partial(_arithmetic, np.add),
    "Cast": lambda x, *, to: x.astype(to, copy=False),
    "Ceil": lambda x: np.ceil(x),
    "DequantizeLinear": _dequantize,
    "Div": partial(_arithmetic, _divide),
    "Equal": partial(_binary, np.equal),
    "Floor": lambda x: np.floor(x),
    "Max": partial(_arithmetic, np.maximum),
    "Min": partial(_arithmetic, np.minimum),
    "Mod": lambda a, b, *, fmod=0: _arithmetic(np.fmod if fmod else np.mod, a, b),
    "Mul": partial(_arithmetic, np.multiply),
    "QuantizeLinear": _quantize,
    "Range": _range,
    "Sqrt": lambda x: np.sqrt(x),
    "Sub": partial(_arithmetic, np.subtract),
    "Where": lambda condition, a, b: _binary(lambda a, b: np.where(condition, a, b), a, b),
}
