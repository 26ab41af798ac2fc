"""The operators that put elements where a tensor of indices says. Updates apply in their order."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.base.sizes import Size
from pyonednn.onnx.graph import S64, Array, DType, Shape, common_type
from pyonednn.onnx.operators.gathers import gathered_type
from pyonednn.onnx.operators.registry import define

_REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _scattered_type(
    x: DType, indices: DType, updates: DType, *, reduction: str = "none", **_attrs: Any
) -> DType:
    if reduction == "mean":
        raise Unimplemented("it takes no mean")
    if reduction not in ("none", *_REDUCTIONS):
        raise invalid("reduction", reduction, "none, add, mul, max, min or mean")
    return gathered_type(common_type(x, updates), indices)


def _updated(x: Array, places: tuple[Any, ...], updates: Array, reduction: str) -> Array:
    y = x.copy()
    if reduction == "none":
        y[places] = updates
    else:
        _REDUCTIONS[reduction].at(y, places, updates)
    return y


def _elements_shape(
    x: Shape, indices: Shape, updates: Shape, *, axis: int = 0, reduction: str = "none"
) -> Shape:
    normalize_axis_index(axis, len(x))
    if len(indices) != len(x) or indices != updates:
        raise InvalidArguments(f"indices of {indices} and updates of {updates} do not suit {x}")
    return x


def _scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Array:
    places: list[Any] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return _updated(x, tuple(places), updates, reduction)


for _name in "Scatter", "ScatterElements":
    define(_name, dtype=_scattered_type, shape=_elements_shape, evaluate=_scatter_elements)


def _slices_shape(x: Shape, indices: Shape, updates: Shape, *, reduction: str = "none") -> Shape:
    if not (indices and indices[-1] <= len(x) and updates == (*indices[:-1], *x[indices[-1] :])):
        raise InvalidArguments(f"indices of {indices} and updates of {updates} do not suit {x}")
    return x


def _scatter_slices(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    return _updated(x, tuple(np.moveaxis(indices, -1, 0)), updates, reduction)


define("ScatterND", dtype=_scattered_type, shape=_slices_shape, evaluate=_scatter_slices)


def _one_hot_shape(indices: Shape, values: Shape, *, depth: list[Size], axis: int = -1) -> Shape:
    if len(depth) != 1 or depth[0] < 1 or values != (2,):
        raise invalid("depth and the values' shape", (depth, values), "one size, and two values")
    axis = normalize_axis_index(axis, len(indices) + 1)
    return (
        *indices[:axis],
        int(depth[0]) if type(depth[0]) is float else depth[0],
        *indices[axis:],
    )


def _one_hot(indices: Array, values: Array, *, depth: list[int], axis: int = -1) -> Any:
    count, places = int(depth[0]), indices.astype(S64)[..., None]
    is_hot = np.where(places < 0, places + count, places) == np.arange(count)
    return np.moveaxis(np.where(is_hot, values[1], values[0]), -1, axis)


_ONE_HOT: Any = define(
    "OneHot",
    load=lambda b, x, depth, values, *, axis=-1: b.add(_ONE_HOT, x, values, depth=depth, axis=axis),
    dtype=lambda indices, values, **_: values,
    shape=_one_hot_shape,
    evaluate=_one_hot,
)
