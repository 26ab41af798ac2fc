"""Each QOperator node as the dequantize, float and quantize nodes that it stands for.

So both forms of a quantized model meet here, and the passes know only one.
"""

from dataclasses import replace
from typing import Any

from pyonednn.base.errors import InvalidArguments
from pyonednn.onnx.builder import Builder, Input, Lowering
from pyonednn.onnx.graph import F32, ValueId
from pyonednn.onnx.lowering import STANDARD


def _standard(b: Builder, operator: str, /, *inputs: Input, **attrs: Any) -> ValueId:
    result = b.lower(STANDARD[operator], *inputs, **attrs)
    assert isinstance(result, ValueId)
    return result


def _dequantize(b: Builder, x: ValueId, scale: Input, zero_point: Input, axis: int = 1) -> ValueId:
    scale = b.add("Cast", scale, to=F32) if scale else b.constant(1, F32)
    return b.add("DequantizeLinear", x, scale, zero_point, axis=axis)


def _dequantize_bias(
    b: Builder, bias: Input, x_scale: ValueId, w_scale: ValueId, axis: int
) -> Input:
    """An int32 bias is in the accumulator's units."""
    return bias and _dequantize(b, bias, b.add("Mul", x_scale, w_scale), None, axis)


def _quantize(
    b: Builder, x: ValueId, scale: ValueId, zero_point: Input, like: Input = None
) -> ValueId:
    """Without a zero point, the type is that of the zero point `like`, or else u8."""
    if zero_point is None and like is not None:
        zero_point = b.add("Sub", like, like)
    return b.add("QuantizeLinear", x, b.add("Cast", scale, to=F32), zero_point)


def _integer_product(operator: str, x_axis: int, w_axis: int) -> Lowering:
    def lower(
        b: Builder, x: ValueId, w: ValueId, x_zero: Input = None, w_zero: Input = None, **attrs: Any
    ) -> ValueId:
        x, w = _dequantize(b, x, None, x_zero, x_axis), _dequantize(b, w, None, w_zero, w_axis)
        y = _standard(b, operator, x, w, **attrs)
        product = b.graph.nodes[-1]
        b.graph.nodes[-1] = replace(product, attrs={**product.attrs, "integer": True})
        return y

    return lower


def _qlinear_product(operator: str, x_axis: int, w_axis: int) -> Lowering:
    def lower(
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
        x = _dequantize(b, x, x_scale, x_zero, x_axis)
        w = _dequantize(b, w, w_scale, w_zero, w_axis)
        inputs = [x, w, _dequantize_bias(b, bias, x_scale, w_scale, axis=0)] if bias else [x, w]
        return _quantize(b, _standard(b, operator, *inputs, **attrs), y_scale, y_zero)

    return lower


def _qgemm(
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
    **attrs: Any,
) -> ValueId:
    """Unlike Gemm's, its alpha multiplies the bias too."""
    x = _dequantize(b, x, x_scale, x_zero)
    w = _dequantize(b, w, w_scale, w_zero, axis=0 if attrs.get("transB") else 1)
    bias = _dequantize_bias(b, bias, x_scale, w_scale, axis=-1)
    y = _standard(b, "Gemm", x, w, bias, **attrs | {"beta": attrs.get("alpha", 1)})
    return _quantize(b, y, y_scale, y_zero) if y_scale else y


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


def _qlinear(operator: str, operands: int = 1) -> Lowering:
    """For operands in threes, then the output's scale and, if it has one, its zero point."""

    def lower(b: Builder, /, *inputs: Input, **attrs: Any) -> ValueId:
        y_scale, y_zero, *surplus = (*inputs[3 * operands :], None, None)
        if not y_scale or any(surplus):
            raise InvalidArguments("its last inputs must be the output's scale and zero point")
        y = _standard(b, operator, *_reals(b, *inputs[: 3 * operands]), **attrs)
        return _quantize(b, y, y_scale, y_zero, like=inputs[2])

    return lower


def _qlinear_concat(
    b: Builder, y_scale: ValueId, y_zero: ValueId, *parts: Input, axis: int
) -> ValueId:
    return _quantize(b, b.add("Concat", *_reals(b, *parts), axis=axis), y_scale, y_zero)


def _qlinear_where(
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
    z = b.add("Where", condition, *_reals(b, x, x_scale, x_zero, y, y_scale, y_zero))
    return _quantize(b, z, z_scale, z_zero, like=x_zero)


_UNARY = ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")

QUANTIZED: dict[str, Lowering] = {
    "ConvInteger": _integer_product("Conv", 1, 0),
    "MatMulInteger": _integer_product("MatMul", -2, -1),
    "QLinearConv": _qlinear_product("Conv", 1, 0),
    "QLinearMatMul": _qlinear_product("MatMul", -2, -1),
    **{f"com.microsoft.QLinear{op}": _qlinear(op) for op in _UNARY},
    **{f"com.microsoft.QLinear{op}": _qlinear(op, 2) for op in ("Add", "Mul")},
    **{f"com.microsoft.{op}": STANDARD[op] for op in ("DequantizeLinear", "QuantizeLinear")},
    "com.microsoft.QGemm": _qgemm,
    "com.microsoft.QLinearConcat": _qlinear_concat,
    "com.microsoft.QLinearWhere": _qlinear_where,
}
