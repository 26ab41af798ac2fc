"""The operators that compute each element from those at its place, exactly or correctly rounded.

In f32, arithmetic runs as a primitive. Any other type, and any constant, is left to NumPy.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pyonednn.base.errors import invalid
from pyonednn.base.sizes import Size, maximum, minimum
from pyonednn.onnx.graph import (
    BOOL,
    F32,
    Array,
    Builder,
    DType,
    Node,
    Operator,
    Rewriter,
    ValueId,
    common_type,
)
from pyonednn.onnx.load.messages import element_type
from pyonednn.onnx.operators.pointwise import BINARY, as_map
from pyonednn.onnx.operators.registry import define
from pyonednn.values.post_ops import Eltwise


def numbers(*dtypes: DType, **_attrs: Any) -> DType:
    """The type rule of an operator that computes."""
    if dtypes[0] == BOOL:
        raise invalid("the inputs' type", "bool", "numbers")
    return common_type(*dtypes)


def _to_primitive(algorithm: str, r: Rewriter, node: Node) -> ValueId | None:
    if r.graph.types[node.output].dtype != F32:
        return None
    bound = r.graph.constants.get(node.input(1))
    if algorithm in ("max", "min") and bound is not None and bound.shape == () and bound == bound:
        limits = (bound.item(), math.inf) if algorithm == "max" else (-math.inf, bound.item())
        return as_map(r, node, Eltwise("clip", *limits))
    return r.append(replace(node, op=BINARY, attrs={"algorithm": algorithm}))


def _binary(
    name: str, function: Callable[[Array, Array], Any], on_sizes: Any = None, **record: Any
) -> Operator:
    return define(
        name,
        dtype=numbers,
        evaluate=lambda a, b: function(a, b),
        on_sizes=on_sizes,
        lower=functools.partial(_to_primitive, name.lower()),
        **record,
    )


def _chain(b: Builder, op: Operator, *inputs: ValueId) -> ValueId:
    return functools.reduce(functools.partial(b.add, op), inputs)


def _load_div(b: Builder, x: ValueId, y: ValueId) -> ValueId:
    return b.add(DIV if b.dtypes[x].kind == "f" else _INTEGER_DIV, x, y)


def _truncating_quotient(a: Size, b: Size) -> Size:
    return a // b if (a >= 0) == (b > 0) else -(-a // b)


def _divides_sizes(function: Callable[[Size, Size], Size]) -> Callable[[Array, Array], Any]:
    return lambda a, b: np.frompyfunc(function, 2, 1)(a, b) if (b != 0).all() else None


ADD = _binary("Add", np.add, np.add)
SUB = _binary("Sub", np.subtract, np.subtract)
MUL = _binary("Mul", np.multiply, np.multiply)
DIV = _binary("Div", np.divide, load=_load_div)
MAX: Operator = _binary(
    "Max", np.maximum, np.frompyfunc(maximum, 2, 1), load=lambda b, x, *y: _chain(b, MAX, x, *y)
)
MIN: Operator = _binary(
    "Min", np.minimum, np.frompyfunc(minimum, 2, 1), load=lambda b, x, *y: _chain(b, MIN, x, *y)
)
define("Sum", load=lambda b, x, *others: _chain(b, ADD, x, *others))


def _load_mean(b: Builder, x: ValueId, *others: ValueId) -> ValueId:
    return b.load(DIV, _chain(b, ADD, x, *others), b.constant(1 + len(others), b.dtypes[x]))


define("Mean", load=_load_mean)

_INTEGER_DIV = Operator(
    "IntegerDiv",
    dtype=numbers,
    evaluate=lambda a, b: (a - np.fmod(a, b)) // b,  # It truncates.
    on_sizes=_divides_sizes(_truncating_quotient),
)


def _mod(a: Array, b: Array, *, fmod: int = 0) -> Any:
    return np.fmod(a, b) if fmod else np.mod(a, b)


def _mod_of_sizes(a: Array, b: Array, *, fmod: int = 0) -> Any:
    return None if fmod else _divides_sizes(lambda x, y: x % y)(a, b)


define("Mod", dtype=numbers, evaluate=_mod, on_sizes=_mod_of_sizes)
define("Ceil", dtype=numbers, evaluate=lambda x: np.ceil(x), on_sizes=lambda x: x)
define("Floor", dtype=numbers, evaluate=lambda x: np.floor(x), on_sizes=lambda x: x)
define("Sign", dtype=numbers, evaluate=lambda x: np.sign(x))


def _unary(name: str, exact: Callable[[Array], Any], step: Eltwise, **record: Any) -> Operator:
    """`step` gives the bits of `exact`."""

    def lower(r: Rewriter, node: Node) -> ValueId | None:
        return as_map(r, node, step) if r.graph.types[node.output].dtype == F32 else None

    return define(name, dtype=numbers, evaluate=lambda x: exact(x), lower=lower, **record)


ABS = _unary("Abs", np.abs, Eltwise("abs"), on_sizes=np.abs)
SQRT = _unary("Sqrt", np.sqrt, Eltwise("sqrt"))
_unary("Round", np.rint, Eltwise("round"))
RECIPROCAL = _unary("Reciprocal", np.reciprocal, Eltwise("pow", 1, -1))
define("Neg", load=lambda b, x: b.add(MUL, x, b.constant(-1, b.dtypes[x])))


def cast(b: Builder, x: ValueId, dtype: DType) -> ValueId:
    return x if b.dtypes[x] == dtype else b.add(CAST, x, to=dtype)


def _load_cast(b: Builder, x: ValueId, *, to: int, **_for_8_bit_floats: Any) -> ValueId:
    return cast(b, x, element_type(to))


CAST = define(
    "Cast",
    load=_load_cast,
    dtype=lambda x, *, to: to,
    evaluate=lambda x, *, to: x.astype(to),
    on_sizes=lambda x, *, to: x != 0 if to == BOOL else x,
)
define("CastLike", load=lambda b, x, like, **_for_8_bit_floats: cast(b, x, b.dtypes[like]))
