"""The operators that search or sort. For all but TopK, the elements decide the result's shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.base.sizes import Size
from pyonednn.onnx.graph import F32, S64, Array, DType, Shape
from pyonednn.onnx.operators.arithmetic import numbers
from pyonednn.onnx.operators.registry import define


def _top_shapes(
    x: Shape, *, k: int | Sequence[Size], axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Shape]:
    """Before opset 10, `k` is an attribute."""
    axis, counts = normalize_axis_index(axis, len(x)), k if isinstance(k, Sequence) else [k]
    if len(counts) != 1 or not 0 <= counts[0] <= x[axis]:
        raise invalid("k", k, f"one number from 0 to {x[axis]}")
    return [(*x[:axis], counts[0], *x[axis + 1 :])] * 2


def _top(x: Array, *, k: Any, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Array]:
    """Of equal elements the earlier comes first. A NaN is the largest."""
    count, rows = int(np.ravel(k)[0]), np.moveaxis(x, axis, -1)
    if largest:  # Sorted from the other end, so that ties keep their order.
        order = rows.shape[-1] - 1 - np.argsort(rows[..., ::-1], stable=True)[..., ::-1]
    else:
        order = np.argsort(rows, stable=True)
    indices = np.moveaxis(order[..., :count], -1, axis)
    return [np.take_along_axis(x, indices, axis), indices]


define(
    "TopK",
    parameters={1: "k"},
    dtype=lambda x, **_: [numbers(x), S64],
    shape=_top_shapes,
    evaluate=_top,
)


def _tensor(x: Any) -> DType:
    if not isinstance(x, np.dtype):
        raise InvalidArguments("it takes only tensors")
    return x


def _places_type(x: Any) -> DType:
    _tensor(x)
    return S64


def _non_zero(x: Array) -> Array:
    """As in ONNX Runtime, a scalar counts as a vector."""
    return np.array(np.nonzero(np.atleast_1d(x)), S64)


def _compress(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    return np.compress(condition, x, axis)


define("NonZero", dtype=_places_type, interpret=_non_zero)
define("Compress", dtype=lambda x, condition, **_: _tensor(x), interpret=_compress)


def _unique(x: Array, *, axis: int | None = None, sorted: int = 1) -> list[Array]:
    # Ranks stand for the elements, since NumPy compares no slices of strings.
    ranks = x if axis is None else np.unique(x, return_inverse=True)[1].reshape(x.shape)
    _, first, inverse, counts = np.unique(ranks, True, True, True, axis)
    if not sorted:
        order = np.argsort(first)
        first, inverse, counts = first[order], np.argsort(order)[inverse], counts[order]
    return [np.take(x, first, axis), first, inverse.ravel(), counts]


define("Unique", dtype=lambda x, **_: [_tensor(x), S64, S64, S64], interpret=_unique)


def _suppressed_type(boxes: DType, scores: DType, *_limits: Any, **_attrs: Any) -> DType:
    if (boxes, scores) != (F32, F32):
        raise Unimplemented("it takes only boxes and scores of float32")
    return S64


def _number(given: Array | None, default: int | None = None) -> Any:
    return default if given is None or not given.size else given.item()


def _suppress(
    boxes: Array,
    scores: Array,
    most: Array | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
    *,
    center_point_box: int = 0,
) -> Array:
    if scores.ndim != 3 or boxes.shape != (len(scores), scores.shape[2], 4):
        raise InvalidArguments(f"boxes of {boxes.shape} do not suit scores of {scores.shape}")
    count, overlap, least = _number(most, 0), _number(iou_threshold, 0), _number(score_threshold)
    if not 0 <= overlap <= 1:
        raise invalid("iou_threshold", overlap, "0 to 1")
    a, b = boxes[..., :2], boxes[..., 2:]
    low, high = (a - b / 2, a + b / 2) if center_point_box else (np.minimum(a, b), np.maximum(a, b))
    passes = np.ones(scores.shape, bool) if least is None else scores > least
    selected = []
    for image, kind in np.argwhere(passes.any(-1)):
        candidates = np.flatnonzero(passes[image, kind])
        candidates = candidates[np.argsort(-scores[image, kind, candidates], stable=True)]
        kept = _distinct_boxes(low[image, candidates].T, high[image, candidates].T, overlap, count)
        selected += [(image, kind, index) for index in candidates[kept]]
    return np.array(selected, S64).reshape(-1, 3)


def _distinct_boxes(low: Array, high: Array, overlap: float, count: int) -> list[int]:
    """The first `count` boxes that overlap no earlier one of them by too much."""
    low, high = np.ascontiguousarray(low), np.ascontiguousarray(high)
    areas, is_left = np.multiply(*(high - low)), np.ones(low.shape[1], bool)
    kept: list[int] = []
    while len(kept) < count and is_left[best := int(is_left.argmax())]:
        kept.append(best)
        is_left[best], later = False, slice(best + 1, None)
        ends = np.minimum(high[:, later], high[:, best, None])
        shared = np.multiply(*(ends - np.maximum(low[:, later], low[:, best, None])).clip(min=0))
        is_left[later] &= ~(shared / (areas[later] + areas[best] - shared) > overlap)
    return kept


define("NonMaxSuppression", dtype=_suppressed_type, interpret=_suppress)
