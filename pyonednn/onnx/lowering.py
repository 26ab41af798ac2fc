"""Each ONNX operator in terms of the graph's fewer ones, whatever its opset."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from pyonednn.base.errors import Unimplemented, invalid
from pyonednn.onnx.builder import Builder, Input, Lowering, check_arguments
from pyonednn.onnx.graph import F32, ValueId
from pyonednn.onnx.messages import element_type
from pyonednn.onnx.sampling import Sampling
from pyonednn.onnx.windows import Window

_T = TypeVar("_T")


def _same(op: str, *inputs_once_attributes: str) -> Lowering:
    """For an operator of the graph's own. Older opsets give its later inputs as attributes."""

    def lower(b: Builder, /, *inputs: Input, **attrs: Any) -> ValueId:
        old = [b.constant(attrs.pop(name)) for name in inputs_once_attributes if name in attrs]
        return b.add(op, *inputs, *old, **attrs)

    return lower


def _chain(op: str) -> Lowering:
    return lambda b, x, *others: reduce(partial(b.add, op), others, x)


def _function(algorithm: str, **defaults: float) -> Lowering:
    def lower(b: Builder, x: ValueId, /, **attrs: float) -> ValueId:
        if unknown := attrs.keys() - defaults.keys():
            raise invalid("attributes", sorted(unknown), f"at most {list(defaults)}")
        return b.function(x, algorithm, *(defaults | attrs).values())

    return lower


def _constant(b: Builder, **attrs: Any) -> ValueId:
    if len(attrs) != 1:
        raise invalid("attributes", list(attrs), "one, with the value")
    ((kind, value),) = attrs.items()
    if kind == "value":
        return b.graph.add_constant(value)
    if kind.removesuffix("s") not in ("value_float", "value_int"):
        raise Unimplemented(f"{kind} is not supported")
    return b.constant(value, F32 if "float" in kind else np.int64)


def _cast(b: Builder, x: ValueId, *, to: int, **_for_8_bit_floats: Any) -> ValueId:
    return b.add("Cast", x, to=element_type(to))


def _clip(b: Builder, x: ValueId, low: Input = None, high: Input = None, **attrs: float) -> ValueId:
    for op, bound, name in (("Max", low, "min"), ("Min", high, "max")):
        bound = b.constant(attrs[name], F32) if name in attrs else bound
        x = b.add(op, x, bound) if bound else x
    return x


def _dropout(
    b: Builder, x: ValueId, ratio_input: Input = None, training: Input = None, **_for_training: Any
) -> list[ValueId]:
    x = b.add("Dropout", x, ratio_input, training) if training else x
    return [x, b.add("ConstantOfShape", b.add("Shape", x), value=np.array(True))]


def _split(b: Builder, x: ValueId, sizes: Input = None, **attrs: Any) -> Sequence[ValueId]:
    sizes = b.constant(attrs.pop("split")) if "split" in attrs else sizes
    attrs["num_outputs"] = b.output_count
    return b.add_with_outputs("Split", b.output_count, (x, sizes), attrs)


def _batch_normalization(
    b: Builder,
    x: ValueId,
    scale: ValueId,
    shift: ValueId,
    mean: ValueId,
    variance: ValueId,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0,
    training_mode: int = 0,
) -> ValueId:
    if training_mode:
        raise Unimplemented("training mode is not supported")
    return b.add("BatchNormalization", x, scale, shift, mean, variance, epsilon=epsilon)


def _lrn(
    b: Builder, x: ValueId, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> ValueId:
    base = b.function(b.add("SumOfNearSquares", x, size=size), "linear", alpha / size, bias)
    return b.add("Mul", b.function(base, "pow", 1, -beta), x)


def _softmax(
    b: Builder, x: ValueId, *, axis: int | None = None, opset: int | None = None
) -> ValueId:
    flattens = (opset or b.opset) < 13
    axes = b.constant([(1 if flattens else -1) if axis is None else axis])
    largest = b.add("ReduceMax", x, axes, and_later_axes=flattens)
    powers = b.function(b.add("Sub", x, largest), "exp")
    return b.add("Div", powers, b.add("ReduceSum", powers, axes, and_later_axes=flattens))


def _described(kind: type[_T], /, **attrs: Any) -> _T:
    """The attributes as a dataclass."""
    check_arguments(kind, (kind,), attrs)
    return kind(**attrs)


def _conv(
    b: Builder, x: ValueId, w: ValueId, bias: Input = None, *, group: int = 1, **attrs: Any
) -> ValueId:
    return b.add("Conv", x, w, bias, window=_described(Window, **attrs), groups=group)


def _max_pool(
    b: Builder, x: ValueId, *, kernel_shape: list[int], storage_order: int = 0, **attrs: Any
) -> list[ValueId]:
    window = _described(Window, kernel_shape=kernel_shape, **attrs)
    return [
        b.add("Pool", x, window=window, algorithm="max"),
        b.add("MaxPoolIndices", x, window=window, column_major=storage_order),
    ]


def _average_pool(
    b: Builder,
    x: ValueId,
    *,
    kernel_shape: list[int] | None,
    count_include_pad: int = 0,
    channels_last: int = 0,
    **attrs: Any,
) -> ValueId:
    if channels_last:
        raise Unimplemented("channels_last is not supported")
    algorithm = "avg_include_padding" if count_include_pad else "avg_exclude_padding"
    return b.add(
        "Pool",
        x,
        window=_described(Window, kernel_shape=kernel_shape, **attrs),
        algorithm=algorithm,
    )


def _resize(
    b: Builder,
    x: ValueId,
    roi: Input = None,
    scales: Input = None,
    sizes: Input = None,
    **attrs: Any,
) -> ValueId:
    """Before opset 11, as for Upsample, the scales come second, and samples lie one way only."""
    if b.opset < 11:
        roi, scales = None, roi
        attrs |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "simple"}
    sampling = _described(Sampling, **attrs)
    return b.add("Resize", x, roi if sampling.crops else None, scales, sizes, sampling=sampling)


def _gemm(
    b: Builder,
    x: ValueId,
    w: ValueId,
    bias: Input = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> ValueId:
    y = b.add("MatMul", b.add("TransposeMatrices", x) if transA else x, w, transposed=bool(transB))
    y = y if alpha == 1 else b.add("Mul", y, b.constant(alpha, F32))
    if bias is None or beta == 0:
        return y
    return b.add("Add", y, bias if beta == 1 else b.add("Mul", bias, b.constant(beta, F32)))


_UNCHANGED = (
    "Add ArgMax Ceil Concat ConstantOfShape DequantizeLinear Div Equal Expand Flatten Floor Gather "
    "Mod Mul QuantizeLinear Range Reshape Shape Sqrt Sub Transpose Where"
)

STANDARD: dict[str, Lowering] = {
    **{op: _same(op) for op in _UNCHANGED.split()},
    **{op: _same(op, "axes") for op in ("ReduceMean", "Squeeze", "Unsqueeze")},
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_normalization,
    "Cast": _cast,
    "Clip": _clip,
    "Constant": _constant,
    "Conv": _conv,
    "Dropout": _dropout,
    "Elu": _function("elu", alpha=1),
    "Exp": _function("exp"),
    "Gemm": _gemm,
    "GlobalAveragePool": partial(_average_pool, kernel_shape=None),
    "GlobalMaxPool": lambda b, x: b.add("Pool", x, window=Window(), algorithm="max"),
    "HardSigmoid": _function("hardsigmoid", alpha=0.2, beta=0.5),
    "HardSwish": _function("hardswish"),
    "Identity": lambda b, x: x,
    "LRN": _lrn,
    "LeakyRelu": _function("relu", alpha=0.01),
    "MatMul": lambda b, x, w: b.add("MatMul", x, w),
    "Max": _chain("Max"),
    "MaxPool": _max_pool,
    "Min": _chain("Min"),
    "PRelu": lambda b, x, slopes: b.add("PRelu", x, slopes),
    "Pad": _same("Pad", "pads", "value"),
    "Pow": lambda b, x, exponent: b.add("Pow", x, exponent),
    "Relu": _function("relu"),
    "Resize": _resize,
    "Sigmoid": _function("logistic"),
    "Slice": _same("Slice", "starts", "ends", "axes"),
    "Softmax": _softmax,
    "Split": _split,
    "Sum": _chain("Add"),
    "Swish": _function("swish", alpha=1),
    "Tanh": _function("tanh"),
    "Upsample": _resize,
}
