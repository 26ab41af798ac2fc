"""The operators that make a tensor from attributes and sizes, and read no tensor's elements."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyonednn.base.errors import invalid
from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import Size
from pyonednn.onnx.graph import F32, S64, Array, Builder, DType, Operator, Shape, ValueId
from pyonednn.onnx.operators.arithmetic import numbers
from pyonednn.onnx.operators.registry import define


def _load_constant(
    b: Builder,
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
    value_string: str | None = None,
    value_strings: Sequence[str] | None = None,
    sparse_value: Array | None = None,
) -> ValueId:
    forms: list[tuple[Any, Any]] = [(value, None), (sparse_value, None)]
    forms += [(value_float, F32), (value_floats, F32), (value_int, S64), (value_ints, S64)]
    forms += [(value_string, object), (value_strings, object)]
    given = [form for form in forms if form[0] is not None]
    if len(given) != 1:
        raise invalid("the number of its attributes", len(given), "one, with the value")
    return b.constant(*given[0])


define("Constant", load=_load_constant)

_ZERO = np.zeros((), F32)


def _filled_shape(*, shape: Sequence[Size], value: Array = _ZERO) -> Shape:
    if value.size != 1:
        raise invalid("value", value, "one element")
    return tuple(shape)


CONSTANT_OF_SHAPE = define(
    "ConstantOfShape",
    parameters={0: "shape"},
    dtype=lambda *, shape, value=_ZERO: value.dtype,
    shape=_filled_shape,
    evaluate=lambda *, shape, value=_ZERO: np.broadcast_to(value.reshape(()), shape),
    broadcasts=True,
)


def _shape_of_shape(x: Shape, *, start: int = 0, end: int | None = None) -> Shape:
    return (len(x[start:end]),)


SHAPE = define(
    "Shape",
    dtype=lambda x, **_: S64,
    shape=_shape_of_shape,
    evaluate=lambda x, *, start=0, end=None: np.array(x.shape[start:end], S64),
    on_sizes=lambda x, *, start=0, end=None: x[start:end],
    reads_contents=False,
)

define(
    "Size",
    dtype=lambda x: S64,
    shape=lambda x: (),
    evaluate=lambda x: np.array(x.size, S64),
    on_sizes=math.prod,
    reads_contents=False,
)

SIZES = Operator(
    "Sizes",
    dtype=lambda *, elements, shape, dtype: dtype,
    shape=lambda *, elements, shape, dtype: shape,
    evaluate=lambda *, elements, shape, dtype: np.array(elements, dtype).reshape(shape),
)
"""What shape arithmetic folds to. It is left in a graph only if a node computes with it."""


def _load_range(
    b: Builder, start: ValueId, limit: ValueId, delta: ValueId, *, stash_type: int = 1
) -> ValueId:
    dtype = numbers(*(b.dtypes[value] for value in (start, limit, delta)))
    return b.add(RANGE, start=start, limit=limit, delta=delta, dtype=dtype)


def _range_shape(*, start: list[Any], limit: list[Any], delta: list[Any], dtype: DType) -> Shape:
    if not len(start) == len(limit) == len(delta) == 1 or delta[0] == 0:
        raise invalid(
            "start, limit and delta", (start, limit, delta), "one number each, delta not 0"
        )
    first, last, step = (
        int(x) if isinstance(x, float) and x.is_integer() else x for x in (*start, *limit, *delta)
    )
    if any(isinstance(x, float) for x in (first, last, step)):
        return (max(math.ceil((float(last) - float(first)) / float(step)), 0),)
    span = last - first
    count = ceil_div(span, step) if step > 0 else ceil_div(-span, -step)
    return (count if count >= 0 else 0,)


def _range(*, start: list[Any], limit: list[Any], delta: list[Any], dtype: DType) -> Any:
    (count,) = _range_shape(start=start, limit=limit, delta=delta, dtype=dtype)
    return (start[0] + np.arange(int(count)) * delta[0]).astype(dtype)


RANGE = define(
    "Range",
    load=_load_range,
    dtype=lambda *, dtype, **_: dtype,
    shape=_range_shape,
    evaluate=_range,
)
