"""The operators that pick elements by a tensor of indices."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.sizes import OpenSize, Size
from pyonednn.onnx.graph import (
    BYTES,
    F32,
    S32,
    Array,
    DType,
    Graph,
    Node,
    Operator,
    PrimitiveRequest,
    Rewriter,
    Role,
    Shape,
    ValueId,
)
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.views import RESHAPE, SLICE
from pyonednn.primitives.pointwise.gather import Gather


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


def _check_index(index: int, count: Size) -> None:
    if not -count <= index < count:
        raise InvalidArguments(f"index {index} is out of range for an axis of {count} elements")


def _from_the_start(indices: Array, *, count: int) -> Array:
    lowest = int(indices.min())
    _check_index(lowest, count)
    _check_index(int(indices.max()), count)
    indices = indices.astype(S32)
    return indices if lowest >= 0 else indices % count


_CHECKED = Operator("CheckedIndices", dtype=lambda x, **_: S32, evaluate=_from_the_start)
"""A kernel can only clamp an index. This step refuses one that is out of range."""


def _gather_request(node: Node, graph: Graph) -> PrimitiveRequest:
    x, indices = map(graph.shape, (node.source, node.input(1)))
    return PrimitiveRequest(
        Gather, node, {"src": Role(0, x), "indices": Role(1, indices)}, node.attrs
    )


_GATHER_ROWS = Operator(
    "GatherRows", dtype=gathered_type, shape=gathered, primitive=_gather_request, gathers=True
)


def _lower_gather(r: Rewriter, node: Node) -> ValueId | None:
    """One constant index makes a view. Whole rows of a layer's types are copied by a primitive."""
    x, indices = node.reads
    (shape, dtype), result = r.graph.types[x], r.graph.shape(node.output)
    axis = node.attrs.get("axis", 0) % len(shape)
    if indices in r.graph.constants and not r.graph.shape(indices):
        _check_index(index := r.graph.constants[indices].item(), shape[axis])
        start = index + shape[axis] if index < 0 else index
        part = r.add(SLICE, x, starts=[start], ends=[start + 1], axes=[axis])
        return r.add(RESHAPE, part, shape=result, allowzero=1)
    has_rows = axis < len(shape) - 1 and r.graph.shape(indices) and all(result)
    if not (has_rows and dtype in (F32, *BYTES)):
        return None
    return r.add(_GATHER_ROWS, x, r.add(_CHECKED, indices, count=shape[axis]), axis=axis)


GATHER = define(
    "Gather",
    dtype=gathered_type,
    shape=gathered,
    evaluate=_gather,
    on_sizes=_gather_sizes,
    lower=_lower_gather,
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
