"""The pointwise functions, from f32 to f32."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pyonednn.reference.tensors import Array, f32
from pyonednn.values.post_ops import BinaryAlgorithm, Eltwise

_ZERO, _ONE = np.float32(0), np.float32(1)


def maximum(v: Array, w: Any) -> Array:
    """`w if w > v else v`: a NaN in v stays, and one in w is ignored."""
    return np.where(w > v, w, v)


def minimum(v: Array, w: Any) -> Array:
    """`w if w < v else v`."""
    return np.where(w < v, w, v)


def leak(v: Array, slope: Any) -> Array:
    """`v * slope if v < 0 else v`."""
    return np.where(v < 0, v * slope, v)


def _hardsigmoid(v: Array, alpha: np.float32, beta: np.float32) -> Array:
    return minimum(maximum(v * alpha + beta, _ZERO), _ONE)


# Every operation here is one correctly rounded f32 step, and kernels must give the same bits.
_EXACT: dict[str, Callable[[Array, np.float32, np.float32], Array]] = {
    "relu": lambda v, a, b: leak(v, a) if a else np.where(v < 0, _ZERO, v),
    "linear": lambda v, a, b: v * a + b,
    "clip": lambda v, a, b: minimum(maximum(v, a), b),
    "clip_v2": lambda v, a, b: minimum(maximum(v, a), b),
    "abs": lambda v, a, b: np.abs(v),
    "square": lambda v, a, b: v * v,
    "sqrt": lambda v, a, b: np.sqrt(v),
    "round": lambda v, a, b: np.rint(v),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda v, a, b: v * _hardsigmoid(v, a, b),
}


def _logistic(x: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-x))
    return result


def _angle(x: Array) -> Array:
    return np.where(np.abs(x) > 2**22, np.nan, x)


_erf = np.vectorize(math.erf, otypes=[np.float64])
_erfc = np.vectorize(math.erfc, otypes=[np.float64])

# In float64, in forms that lose nothing to cancellation in the tails.
_TRANSCENDENTAL: dict[str, Callable[[Array, float, float], Array]] = {
    "elu": lambda x, a, b: np.where(x > 0, x, a * np.expm1(x)),
    "tanh": lambda x, a, b: np.tanh(x),
    "exp": lambda x, a, b: np.exp(x),
    "log": lambda x, a, b: np.log(x),
    "logistic": lambda x, a, b: _logistic(x),
    # An array of exponents keeps NumPy from its shortcuts, where pow(-inf, 0.5) is NaN.
    "pow": lambda x, a, b: a * np.power(x, np.full_like(x, b)),
    "swish": lambda x, a, b: x * _logistic(a * x),
    "soft_relu": lambda x, a, b: np.logaddexp(0, a * x) / a,
    "mish": lambda x, a, b: x * np.tanh(np.logaddexp(0, x)),
    "erf": lambda x, a, b: _erf(x),
    "sin": lambda x, a, b: np.sin(_angle(x)),
    "cos": lambda x, a, b: np.cos(_angle(x)),
    "atan": lambda x, a, b: np.arctan(x),
    "gelu_erf": lambda x, a, b: x / 2 * _erfc(-x / math.sqrt(2)),
    "gelu_tanh": lambda x, a, b: x * _logistic(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
}

_BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": maximum,
    "min": minimum,
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
    "eq": np.equal,
    "ne": np.not_equal,
}


def apply_eltwise(function: Eltwise, v: Array) -> Array:
    algorithm, alpha, beta = function.algorithm, function.alpha, function.beta
    if not algorithm.is_transcendental:
        return _EXACT[algorithm](v, np.float32(alpha), np.float32(beta))
    return f32(_TRANSCENDENTAL[algorithm](v.astype(np.float64), alpha, beta))


def apply_binary(algorithm: BinaryAlgorithm, v: Array, w: Array) -> Array:
    return f32(_BINARY[algorithm](v, w))
