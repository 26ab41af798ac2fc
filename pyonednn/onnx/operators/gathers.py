"""The operators that pick elements by a tensor of indices."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.sizes import OpenSize
from pyonednn.onnx.graph import Array, DType, Shape
from pyonednn.onnx.operators.registry import define


def gathered_type(x: DType, indices: DType, **_attrs: Any) -> DType:
    if indices.kind not in "iu":
        raise invalid("the indices' type", str(indices), "integers")
    return x


def gathered(x: Shape, indices: Shape, *, axis: int = 0) -> Shape:
    axis = normalize_axis_index(axis, len(x))
    return (*x[:axis], *indices, *x[axis + 1 :])


def _gather(x: Array, indices: Array, *, axis: int = 0) -> Any:
    index: list[Any] = [slice(None)] * normalize_axis_index(axis, x.ndim)
    return x[*index, indices]


def _gather_sizes(x: Array, indices: Array, *, axis: int = 0) -> Any:
    if any(isinstance(index, OpenSize) for index in indices.flat):
        return None
    return _gather(x, indices.astype(int), axis=axis)


GATHER = define(
    "Gather",
    dtype=gathered_type,
    shape=gathered,
    evaluate=_gather,
    on_sizes=_gather_sizes,
    selects=True,
)


def _elements_shape(x: Shape, indices: Shape, *, axis: int = 0) -> Shape:
    axis = normalize_axis_index(axis, len(x))
    if len(indices) != len(x) or any(indices[i] > x[i] for i in range(len(x)) if i != axis):
        raise InvalidArguments(f"indices of {indices} do not suit an input of {x}")
    return indices


def _gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Any:
    places: list[Any] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return x[*places]


define(
    "GatherElements",
    dtype=gathered_type,
    shape=_elements_shape,
    evaluate=_gather_elements,
    selects=True,
)


def _slices_shape(x: Shape, indices: Shape, *, batch_dims: int = 0) -> Shape:
    is_ranked = 0 <= batch_dims < len(indices) and 1 <= indices[-1] <= len(x) - batch_dims
    if not is_ranked or x[:batch_dims] != indices[:batch_dims]:
        raise InvalidArguments(
            f"indices of {indices} with {batch_dims} batch dims do not suit an input of {x}"
        )
    return (*indices[:-1], *x[batch_dims + int(indices[-1]) :])


def _gather_slices(x: Array, indices: Array, *, batch_dims: int = 0) -> Any:
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return x[*batch, *np.moveaxis(indices, -1, 0)]


define("GatherND", dtype=gathered_type, shape=_slices_shape, evaluate=_gather_slices, selects=True)
