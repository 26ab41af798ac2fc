"""The primitives that treat each element alone: reorder, eltwise, binary and PReLU.

To dequantize is to take `(f32(x) - f32(zero_point)) * scale`. dst's type defaults to src's.
"""

from typing import Unpack

import numpy as np
from numpy.typing import DTypeLike

from pyonednn.base.parsing import parse_choice
from pyonednn.reference.functions import apply_binary, apply_eltwise, minimum
from pyonednn.reference.output import Attributes, Output
from pyonednn.reference.tensors import (
    Array,
    common_dims,
    f32,
    logical,
    require_broadcast,
    require_dims,
    store,
)
from pyonednn.values.data_types import DataType
from pyonednn.values.post_ops import BinaryAlgorithm, Eltwise


def _type(dtype: DTypeLike | None, like: Array, name: str = "dtype") -> DataType:
    return DataType.of(like.dtype if dtype is None else dtype, name)


@np.errstate(all="ignore")
def reorder(
    src: object, *, dtype: DTypeLike | None = None, **attributes: Unpack[Attributes]
) -> Array:
    """Dequantizes and stores. Between equal types, with no step to take, it copies the bits.

    Several values without a mask go along the one dim of their number.
    """
    x = logical(src, "src")
    output = Output(("src",), _type(dtype, x), **attributes)
    return output.finish(output.quantization.dequantized("src", x, channels=None), channels=None)


@np.errstate(all="ignore")
def eltwise(
    src: object,
    algorithm: str,
    alpha: float | None = None,
    beta: float | None = None,
    *,
    dtype: DTypeLike | None = None,
    **attributes: Unpack[Attributes],
) -> Array:
    """Dequantizes, applies a function and stores.

    In these, each operation is one correctly rounded f32 step, and nothing is fused.
    max(v, w) is `w if w > v else v`, and min(v, w) is `w if w < v else v`.

        relu           0 if v < 0 else v; or, unless alpha is 0, v * alpha if v < 0 else v
        linear         v * alpha, then + beta
        clip, clip_v2  min(max(v, alpha), beta)
        hardsigmoid    min(max(v * alpha + beta, 0), 1)
        hardswish      v * hardsigmoid(v)
        abs, square, sqrt, round (ties to even)

    These are taken in float64 and rounded once. A formula that meets inf * 0 gives NaN.

        elu            v if v > 0 else alpha * (exp(v) - 1)
        pow            alpha * v ** beta
        swish          v * logistic(alpha * v)
        soft_relu      log(1 + exp(alpha * v)) / alpha
        mish           v * tanh(log(1 + exp(v)))
        gelu_erf       v / 2 * (1 + erf(v / sqrt(2)))
        gelu_tanh      v / 2 * (1 + tanh(sqrt(2 / pi) * (v + 0.044715 * v**3)))
        sin, cos       NaN for abs(v) > 2**22
        tanh, exp, log, logistic, erf, atan
    """
    x = logical(src, "src")
    function = Eltwise(algorithm, alpha, beta)
    output = Output(("src",), _type(dtype, x), **attributes)
    return output.finish(apply_eltwise(function, f32(output.quantization.dequantized("src", x))))


@np.errstate(all="ignore")
def binary(
    src0: object,
    src1: object,
    algorithm: str,
    *,
    dtype: DTypeLike | None = None,
    **attributes: Unpack[Attributes],
) -> Array:
    """Dequantizes both, takes `src0 op src1` in f32 and stores. Either one may broadcast.

    max(v, w) is `w if w > v else v`, and min likewise. With NaN, only `ne` is true.
    """
    left, right = logical(src0, "src0"), logical(src1, "src1")
    common_dims("src1's dims", left.shape, right.shape)
    algorithm = parse_choice("algorithm", algorithm, BinaryAlgorithm)
    output = Output(("src0", "src1"), _type(dtype, left), **attributes)
    v = f32(output.quantization.dequantized("src0", left))
    w = f32(output.quantization.dequantized("src1", right))
    return output.finish(apply_binary(algorithm, v, w))


@np.errstate(all="ignore")
def prelu(src: object, weights: object, *, dtype: DTypeLike | None = None) -> Array:
    """`v if v > 0 else v * w`, in f32. The weights have src's rank, and broadcast."""
    x, w = logical(src, "src"), logical(weights, "weights")
    require_broadcast("weights", w, x.shape)
    return store(np.where(f32(x) > 0, f32(x), f32(x) * f32(w)), _type(dtype, x))


@np.errstate(all="ignore")
def prelu_backward(
    src: object,
    weights: object,
    diff_dst: object,
    *,
    dtype: DTypeLike | None = None,
    weights_dtype: DTypeLike | None = None,
) -> tuple[Array, Array]:
    """(diff_src, diff_weights), by default in the types of diff_dst and the weights.

    diff_src is `diff_dst if src > 0 else diff_dst * w`, in f32. diff_weights sums
    `diff_dst * min(src, 0)` over the broadcast dims in float64, and is rounded to f32 once.
    """
    x, w, dy = logical(src, "src"), logical(weights, "weights"), logical(diff_dst, "diff_dst")
    require_broadcast("weights", w, x.shape)
    require_dims("diff_dst", dy, x.shape)
    diff_src = np.where(f32(x) > 0, f32(dy), f32(dy) * f32(w))
    terms = f32(dy).astype(np.float64) * minimum(f32(x), np.float32(0))
    broadcast = tuple(axis for axis, dim in enumerate(w.shape) if dim == 1)
    diff_weights = f32(terms.sum(axis=broadcast, keepdims=True))
    return (
        store(diff_src, _type(dtype, dy)),
        store(diff_weights, _type(weights_dtype, w, "weights_dtype")),
    )
