"""Each QOperator node as the dequantize, float and quantize nodes that it stands for.

So both forms of a quantized model meet here, and the passes know only one. ONNX Runtime's fusions
of a dynamically quantized product likewise become the nodes that `quantize_dynamic` writes.
"""

from collections.abc import Sequence
from typing import Any

from pyonednn.base.errors import InvalidArguments, Unimplemented
from pyonednn.onnx.graph import F32, Builder, Input, Operator, ValueId
from pyonednn.onnx.operators.activations import LEAKY_RELU, SIGMOID
from pyonednn.onnx.operators.arithmetic import ADD, DIV, MUL, cast
from pyonednn.onnx.operators.copies import CONCAT
from pyonednn.onnx.operators.integer_products import MATMUL_INTEGER
from pyonednn.onnx.operators.logic import WHERE
from pyonednn.onnx.operators.microsoft import EMBED_LAYER_NORMALIZATION, PACKED_ATTENTION
from pyonednn.onnx.operators.normalizations import softmax
from pyonednn.onnx.operators.pools import AVERAGE_POOL, GLOBAL_AVERAGE_POOL
from pyonednn.onnx.operators.products import CONV, GEMM, MATMUL
from pyonednn.onnx.operators.quantization import DEQUANTIZE, DYNAMIC_QUANTIZE, QUANTIZE
from pyonednn.onnx.operators.registry import define


def _dequantize(b: Builder, x: ValueId, scale: Input, zero_point: Input, axis: int = 1) -> ValueId:
    scale = cast(b, scale, F32) if scale else b.constant(1, F32)
    return b.load(DEQUANTIZE, x, scale, zero_point, axis=axis)


def _quantize(b: Builder, y: ValueId, scale: ValueId, zero_point: Input, like: ValueId) -> ValueId:
    """Without a zero point, the result has the type of the input `like`."""
    return b.load(QUANTIZE, y, cast(b, scale, F32), zero_point or b.constant(0, b.dtypes[like]))


def _bias_scale(b: Builder, x_scale: ValueId, w_scale: ValueId) -> ValueId:
    """An int32 bias is in the accumulator's units."""
    return cast(b, b.add(MUL, x_scale, w_scale), F32)


def _define_product(product: Operator, x_axis: int, w_axis: int) -> None:
    def load(
        b: Builder,
        x: ValueId,
        x_scale: ValueId,
        x_zero: Input,
        w: ValueId,
        w_scale: ValueId,
        w_zero: Input,
        y_scale: ValueId,
        y_zero: Input,
        bias: Input = None,
        **attrs: Any,
    ) -> ValueId:
        inputs = [
            _dequantize(b, x, x_scale, x_zero, x_axis),
            _dequantize(b, w, w_scale, w_zero, w_axis),
        ]
        if bias:
            inputs.append(_dequantize(b, bias, _bias_scale(b, x_scale, w_scale), None, axis=0))
        return _quantize(b, b.load(product, *inputs, **attrs), y_scale, y_zero, like=x)

    define(f"QLinear{product.name}", load=load)


_define_product(CONV, 1, 0)
_define_product(MATMUL, -2, -1)


def _load_qgemm(
    b: Builder,
    x: ValueId,
    x_scale: ValueId,
    x_zero: Input,
    w: ValueId,
    w_scale: ValueId,
    w_zero: Input,
    bias: Input = None,
    y_scale: Input = None,
    y_zero: Input = None,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> ValueId:
    """Unlike Gemm's, its alpha multiplies the bias too. Without a zero point it gives f32."""
    x = _dequantize(b, x, x_scale, x_zero)
    w = _dequantize(b, w, w_scale, w_zero, axis=0 if transB else 1)
    bias = bias and b.add(MUL, cast(b, bias, F32), _bias_scale(b, x_scale, w_scale))
    y = b.load(GEMM, x, w, bias, alpha=alpha, beta=alpha, transA=transA, transB=transB)
    if y_scale and y_zero:
        return b.load(QUANTIZE, y, y_scale, y_zero)
    return b.add(DIV, y, y_scale) if y_scale else y


define("com.microsoft.QGemm", load=_load_qgemm)


def _load_integer_to_float(
    b: Builder,
    x: ValueId,
    w: ValueId,
    x_scale: ValueId,
    w_scale: ValueId,
    x_zero: Input = None,
    w_zero: Input = None,
    bias: Input = None,
) -> ValueId:
    sums = cast(b, b.load(MATMUL_INTEGER, x, w, x_zero, w_zero), F32)
    y = b.add(MUL, sums, b.add(MUL, cast(b, x_scale, F32), cast(b, w_scale, F32)))
    return cast(b, b.add(ADD, y, cast(b, bias, F32)) if bias else y, b.dtypes[x_scale])


def _load_dynamic_matmul(
    b: Builder, x: ValueId, w: ValueId, w_scale: ValueId, w_zero: Input = None, bias: Input = None
) -> ValueId:
    stored, x_scale, x_zero = b.load_all(DYNAMIC_QUANTIZE, x)
    return _load_integer_to_float(b, stored, w, x_scale, w_scale, x_zero, w_zero, bias)


def _load_qattention(
    b: Builder,
    x: ValueId,
    w: ValueId,
    bias: ValueId,
    x_scale: ValueId,
    w_scale: ValueId,
    mask: Input = None,
    x_zero: Input = None,
    w_zero: Input = None,
    past: Input = None,
    **attrs: Any,
) -> ValueId:
    if past:
        raise Unimplemented("past keys and values are not supported")
    packed = _load_integer_to_float(b, x, w, x_scale, w_scale, x_zero, w_zero, bias)
    return b.load(PACKED_ATTENTION, packed, mask, None, **attrs)


define("com.microsoft.QAttention", load=_load_qattention)
define("com.microsoft.MatMulIntegerToFloat", load=_load_integer_to_float)
define("com.microsoft.DynamicQuantizeMatMul", load=_load_dynamic_matmul)


def _load_qembed(
    b: Builder, ids: ValueId, segment_ids: Input, /, *others: Input, epsilon: float = 1e-12
) -> Sequence[ValueId]:
    """Three tables and the norm's scale and shift, the mask, five scales and five zero points."""
    stored, mask, scales, zero_points = others[:5], others[5:6], others[6:11], others[11:]
    if len(zero_points) != len(stored) or not stored:
        raise InvalidArguments("it must have 18 inputs")
    reals = (
        three[0] and _reals(b, *three)[0] for three in zip(stored, scales, zero_points, strict=True)
    )
    inputs = (ids, segment_ids, *reals, *mask)
    return b.load_all(EMBED_LAYER_NORMALIZATION, *inputs, epsilon=epsilon)[:2]


define("com.microsoft.QEmbedLayerNormalization", load=_load_qembed)


def _reals(b: Builder, *threes: Input) -> list[ValueId]:
    """Of inputs in threes: a tensor, its scale and its zero point."""
    reals = []
    for start in range(0, len(threes), 3):
        match threes[start : start + 3]:
            case (ValueId() as x, ValueId() as scale, zero_point):
                reals.append(_dequantize(b, x, scale, zero_point))
            case _:
                raise InvalidArguments(
                    f"operand {start // 3} lacks its tensor, scale or zero point"
                )
    return reals


def _define_qlinear(op: Operator, operands: int = 1) -> None:
    """For operands in threes, then the output's scale and, if it has one, its zero point."""

    def load(b: Builder, x: ValueId, /, *others: Input, **attrs: Any) -> ValueId:
        inputs = (x, *others)
        y_scale, y_zero, *surplus = (*inputs[3 * operands :], None, None)
        if not y_scale or any(surplus):
            raise InvalidArguments("its last inputs must be the output's scale and zero point")
        y = b.load(op, *_reals(b, *inputs[: 3 * operands]), **attrs)
        return _quantize(b, y, y_scale, y_zero, like=x)

    define(f"com.microsoft.QLinear{op.name}", load=load)


def _load_softmax(b: Builder, x: ValueId, *, axis: int = -1, opset: int | None = None) -> ValueId:
    return softmax(b, x, axis, opset or b.opset)


_define_qlinear(ADD, 2)
_define_qlinear(MUL, 2)
_define_qlinear(AVERAGE_POOL)
_define_qlinear(GLOBAL_AVERAGE_POOL)
_define_qlinear(LEAKY_RELU)
_define_qlinear(SIGMOID)
_define_qlinear(Operator("Softmax", load=_load_softmax))


def _load_qlinear_concat(
    b: Builder, y_scale: ValueId, y_zero: ValueId, *parts: Input, axis: int
) -> ValueId:
    return b.load(QUANTIZE, b.load(CONCAT, *_reals(b, *parts), axis=axis), y_scale, y_zero)


define("com.microsoft.QLinearConcat", load=_load_qlinear_concat)


def _load_qlinear_where(
    b: Builder,
    condition: ValueId,
    x: ValueId,
    x_scale: ValueId,
    x_zero: Input,
    y: ValueId,
    y_scale: ValueId,
    y_zero: Input,
    z_scale: ValueId,
    z_zero: Input = None,
) -> ValueId:
    z = b.add(WHERE, condition, *_reals(b, x, x_scale, x_zero, y, y_scale, y_zero))
    return _quantize(b, z, z_scale, z_zero, like=x)


define("com.microsoft.QLinearWhere", load=_load_qlinear_where)
