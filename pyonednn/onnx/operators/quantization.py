"""QuantizeLinear and DequantizeLinear. NumPy runs those that the passes cannot make a Map of.

In the graph each has all three inputs, and computes in its scale's type.
"""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.sizes import same
from pyonednn.onnx.graph import F32, U8, Array, Builder, DType, Input, Shape, ValueId
from pyonednn.onnx.load.messages import element_type
from pyonednn.onnx.operators.arithmetic import cast
from pyonednn.onnx.operators.registry import define


def _quantized_shape(x: Shape, *parameters: Shape, axis: int, block_size: int) -> Shape:
    for shape in parameters:
        if all(same(dim, 1) for dim in shape):
            continue
        length = x[normalize_axis_index(axis, len(x))]
        # The integer matrix products may have them for each matrix of a batch.
        if shape != (length,) and not (len(shape) == len(x) > 1 or block_size):
            raise InvalidArguments(
                f"got scales or zero points of shape {shape}, expected one, or one for each "
                f"of the {length} indices of axis {axis}"
            )
    return x


def _spread(values: Array, x: Array, axis: int, block_size: int) -> Array:
    """Scales or zero points, shaped to broadcast over `x`."""
    if values.size == 1:
        return values.reshape(())
    axis = normalize_axis_index(axis, x.ndim)
    if block_size:
        values = np.take(values, np.arange(x.shape[axis]) // block_size, axis)
    if values.shape == x.shape:
        return values
    if values.ndim == x.ndim:
        return np.broadcast_to(values, x.shape)
    return values.reshape(-1, *[1] * (x.ndim - axis - 1))


def _stored_type(dtype: DType) -> DType:
    if dtype.kind not in "iu":
        raise invalid("the quantized type", str(dtype), "integers")
    return dtype


def _load_quantize(
    b: Builder,
    x: ValueId,
    scale: ValueId,
    zero_point: Input = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> ValueId:
    real = element_type(precision) if precision else b.dtypes[scale]
    zero_point = zero_point or b.constant(0, element_type(output_dtype) if output_dtype else U8)
    inputs = cast(b, x, real), cast(b, scale, real), zero_point
    return b.add(QUANTIZE, *inputs, axis=axis, block_size=block_size)


def _quantize(x: Array, scale: Array, zero_point: Array, **along: int) -> Any:
    steps = np.rint(x / _spread(scale, x, **along))
    stored = steps.astype(np.result_type(steps, F32)) + _spread(zero_point, x, **along)
    limits = np.iinfo(zero_point.dtype)
    return np.fmin(np.fmax(stored, limits.min), limits.max).astype(zero_point.dtype)


def _load_dequantize(
    b: Builder,
    x: ValueId,
    scale: ValueId,
    zero_point: Input = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> ValueId:
    inputs = x, cast(b, scale, F32), zero_point or b.constant(0, b.dtypes[x])
    y = b.add(DEQUANTIZE, *inputs, axis=axis, block_size=block_size)
    return cast(b, y, element_type(output_dtype) if output_dtype else b.dtypes[scale])


def _dequantized_type(x: DType, scale: DType, zero_point: DType, **_attrs: Any) -> DType:
    if _stored_type(x) != zero_point:
        raise InvalidArguments(f"got a tensor of {x} with a zero point of {zero_point}")
    return F32


def _dequantize(x: Array, scale: Array, zero_point: Array, **along: int) -> Any:
    steps = x.astype(F32)
    steps -= _spread(zero_point.astype(F32), x, **along)
    steps *= _spread(scale, x, **along)
    return steps


QUANTIZE = define(
    "QuantizeLinear",
    load=_load_quantize,
    dtype=lambda x, scale, zero_point, **_: _stored_type(zero_point),
    shape=_quantized_shape,
    evaluate=_quantize,
    constant_inputs=(1, 2),
)
DEQUANTIZE = define(
    "DequantizeLinear",
    load=_load_dequantize,
    dtype=_dequantized_type,
    shape=_quantized_shape,
    evaluate=_dequantize,
    constant_inputs=(1, 2),
)
define("com.microsoft.QuantizeLinear", load=_load_quantize)
define("com.microsoft.DequantizeLinear", load=_load_dequantize)
