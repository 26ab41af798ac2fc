"""QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.

In the graph the first two have all three inputs, and compute in their scale's type. Between f32 and
bytes they become a Map: with constant parameters in the passes, and with any others here.
"""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.sizes import same
from pyonednn.onnx.graph import (
    BYTES,
    F32,
    S32,
    U8,
    Array,
    Builder,
    DType,
    Input,
    Node,
    OperandStep,
    Operator,
    PrimitiveRequest,
    Quantization,
    Rewriter,
    Role,
    Shape,
    ValueId,
)
from pyonednn.onnx.load.messages import element_type
from pyonednn.onnx.operators.arithmetic import cast
from pyonednn.onnx.operators.pointwise import MAP, only_f32
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.views import RESHAPE
from pyonednn.primitives.dynamic_quantization import OUTPUTS, DynamicQuantization
from pyonednn.values.post_ops import Eltwise


def parameter_shape(shape: Shape, x: Shape, axis: int) -> Shape:
    """That of scales or zero points, checked, and at the rank of their tensor `x`."""
    single = (1,) * len(x)
    if all(same(dim, 1) for dim in shape):
        return single
    # The integer matrix products may have them at that rank, for each matrix of a batch.
    ranked = shape
    if len(shape) == 1 and -len(x) <= axis < len(x):
        ranked = (*single[: axis % len(x)], *shape, *single[axis % len(x) + 1 :])
    pairs = zip(ranked, x, strict=False)
    if len(ranked) == len(x) and all(same(n, 1) or n in (whole, 1) for n, whole in pairs):
        return ranked
    if all(dim == 1 for dim in shape):
        return single
    raise InvalidArguments(
        f"got scales or zero points of shape {shape}, expected one, or one for each "
        f"of the {x[normalize_axis_index(axis, len(x))]} indices of axis {axis}"
    )


def _quantized_shape(x: Shape, *parameters: Shape, axis: int, block_size: int) -> Shape:
    for shape in () if block_size else parameters:
        parameter_shape(shape, x, axis)
    return x


def _operands(r: Rewriter, node: Node) -> list[ValueId]:
    """The scale and the zero point, to broadcast over the tensor."""
    x, axis = r.graph.shape(node.source), node.attrs["axis"]
    return [
        r.add(RESHAPE, value, shape=parameter_shape(r.graph.shape(value), x, axis), allowzero=1)
        for value in node.reads[1:]
    ]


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


def _lower_quantize(r: Rewriter, node: Node) -> ValueId | None:
    real, stored = (r.graph.types[value].dtype for value in (node.source, node.output))
    if node.attrs["block_size"] or real != F32 or stored not in BYTES:
        return None
    scale, zero_point = _operands(r, node)
    steps = OperandStep("div", scale), Eltwise("round"), OperandStep("add", zero_point)
    ends = (MAP, (node.source,), node.outputs, node.origins)
    return r.append(Node(*ends, epilogue=steps, quantize=Quantization.unscaled(stored)))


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


def _lower_dequantize(r: Rewriter, node: Node) -> ValueId | None:
    stored = r.graph.types[node.source].dtype
    if node.attrs["block_size"] or stored not in BYTES:
        return None
    scale, zero_point = _operands(r, node)
    steps = OperandStep("sub", zero_point), OperandStep("mul", scale)
    ends = (MAP, (node.source,), node.outputs, node.origins)
    return r.append(Node(*ends, dequantize={0: Quantization.unscaled(stored)}, epilogue=steps))


QUANTIZE = define(
    "QuantizeLinear",
    load=_load_quantize,
    dtype=lambda x, scale, zero_point, **_: _stored_type(zero_point),
    shape=_quantized_shape,
    evaluate=_quantize,
    lower=_lower_quantize,
)
DEQUANTIZE = define(
    "DequantizeLinear",
    load=_load_dequantize,
    dtype=_dequantized_type,
    shape=_quantized_shape,
    evaluate=_dequantize,
    lower=_lower_dequantize,
)
define("com.microsoft.QuantizeLinear", load=_load_quantize)
define("com.microsoft.DequantizeLinear", load=_load_dequantize)


def _load_dynamic_quantize(b: Builder, x: ValueId) -> list[ValueId]:
    outputs = [ValueId() for _ in OUTPUTS]
    b.append(Node(DYNAMIC_QUANTIZE, (x,), tuple(outputs), (b.origin,)))
    return outputs[:3]


DYNAMIC_QUANTIZE: Operator = define(
    "DynamicQuantizeLinear",
    load=_load_dynamic_quantize,
    dtype=lambda x: [U8, only_f32(x), U8, S32],
    shape=lambda x: [x, (), (), ()],
    primitive=lambda node, _graph: PrimitiveRequest(
        DynamicQuantization, node, {"src": Role(0)}, outputs=OUTPUTS
    ),
    dequantizes=False,
)
"""Its node has a fourth output: the zero point once more, in s32."""
