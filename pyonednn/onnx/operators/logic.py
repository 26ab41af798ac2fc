"""The operators that compare, and that combine or apply truth values. Masks are made of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyonednn.base.errors import invalid
from pyonednn.onnx.graph import BOOL, Array, DType, Operator, Shape, common_type
from pyonednn.onnx.operators.registry import define


def _comparison_type(a: DType, b: DType) -> DType:
    common_type(a, b)
    return BOOL


def _truth_type(*dtypes: DType) -> DType:
    if common_type(*dtypes) != BOOL:
        raise invalid("the inputs' type", str(dtypes[0]), "bool")
    return BOOL


def _define(name: str, function: Callable[..., Any], dtype: Callable[..., DType]) -> Operator:
    return define(name, dtype=dtype, evaluate=lambda a, b: function(a, b), on_sizes=function)


EQUAL = _define("Equal", np.equal, _comparison_type)
LESS = _define("Less", np.less, _comparison_type)
LESS_OR_EQUAL = _define("LessOrEqual", np.less_equal, _comparison_type)
_define("Greater", np.greater, _comparison_type)
GREATER_OR_EQUAL = _define("GreaterOrEqual", np.greater_equal, _comparison_type)
AND = _define("And", np.logical_and, _truth_type)
_define("Or", np.logical_or, _truth_type)
_define("Xor", np.not_equal, _truth_type)
define("Not", dtype=_truth_type, evaluate=lambda x: ~x, on_sizes=np.logical_not)

IS_NAN = define("IsNaN", dtype=lambda x: BOOL, evaluate=lambda x: np.isnan(x))


def _is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive))


define("IsInf", dtype=lambda x, **_: BOOL, evaluate=_is_infinite)

WHERE = define(
    "Where",
    dtype=lambda condition, a, b: common_type(a, b),
    evaluate=lambda condition, a, b: np.where(condition, a, b),
    on_sizes=np.where,
)


def _triangle_shape(x: Shape, *, diagonal: list[int] | None = None, upper: int = 1) -> Shape:
    if len(x) < 2 or len(diagonal or ()) > 1:
        raise invalid("the input's shape and k", (x, diagonal), "matrices and one number")
    return x


def _triangle(x: Array, *, diagonal: list[int] | None = None, upper: int = 1) -> Any:
    k = min(max(diagonal[0], -x.shape[-2]), x.shape[-1]) if diagonal else 0
    return np.triu(x, k) if upper else np.tril(x, k)


define("Trilu", parameters={1: "diagonal"}, shape=_triangle_shape, evaluate=_triangle)
