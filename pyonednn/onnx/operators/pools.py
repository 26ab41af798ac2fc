"""The operators that take the maximum or the average of a sliding window."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyonednn.base.errors import Unimplemented, invalid
from pyonednn.onnx.graph import (
    BYTES,
    F32,
    S64,
    Array,
    Builder,
    DType,
    Graph,
    Node,
    OperandStep,
    Operator,
    PrimitiveRequest,
    Rewriter,
    Role,
    Shape,
    ValueId,
)
from pyonednn.onnx.operators.pointwise import only_f32
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.windows import Sliding
from pyonednn.primitives.pooling import PoolingForward
from pyonednn.values.geometry import geometry_keywords


def _pooled(x: Shape, *, window: Sliding, **_attrs: Any) -> Shape:
    return (*x[:2], *(slide.output for slide in window.over(x)))


def _pooling(node: Node, graph: Graph) -> PrimitiveRequest:
    slides = node.attrs["window"].over(graph.shape(node.source))
    keywords = {"kernel": [slide.kernel for slide in slides], "algorithm": node.attrs["algorithm"]}
    return PrimitiveRequest(
        PoolingForward, node, {"src": Role(0)}, keywords | geometry_keywords(slides)
    )


def _window(b: Builder, kernel_shape: Sequence[int], **attrs: Any) -> Sliding:
    if not kernel_shape:
        raise invalid("kernel_shape", kernel_shape, "a size for each spatial axis")
    return b.described(Sliding, kernel_shape=kernel_shape, **attrs)


def _load_max_pool(
    b: Builder, x: ValueId, *, kernel_shape: Sequence[int], storage_order: int = 0, **attrs: Any
) -> list[ValueId]:
    window = _window(b, kernel_shape, **attrs)
    return [
        b.add(MAX_POOL, x, window=window, algorithm="max"),
        b.add(_MAX_POOL_INDICES, x, window=window, column_major=storage_order),
    ]


def _max_pool_type(x: DType, **_attrs: Any) -> DType:
    return x if x in BYTES else only_f32(x)


MAX_POOL = define(
    "MaxPool",
    load=_load_max_pool,
    dtype=_max_pool_type,
    shape=_pooled,
    primitive=_pooling,
    slides=True,
    selects=True,
)
define("GlobalMaxPool", load=lambda b, x: b.add(MAX_POOL, x, window=Sliding(), algorithm="max"))


def _max_pool_indices(x: Array, *, window: Sliding, column_major: int) -> Array:
    """MaxPool's second output: where each window's first maximum is in the flattened input."""
    slides, image = window.over(x.shape), math.prod(x.shape[2:])
    places = np.arange(image).reshape(x.shape[2:], order="F" if column_major else "C")
    shape = (*x.shape[:2], *(int(s.output) for s in slides))
    best, where = np.zeros(shape, x.dtype), np.full(shape, -1, S64)
    for tap in itertools.product(*(s.positions().T for s in slides)):
        inside = [(at >= 0) & (at < s.input) for at, s in zip(tap, slides, strict=True)]
        at = np.ix_(*map(np.multiply, tap, inside))
        values = x[..., *at]
        wins = functools.reduce(np.logical_and.outer, inside) & ((where < 0) | (values > best))
        best, where = np.where(wins, values, best), np.where(wins, places[at], where)
    return where + image * np.arange(math.prod(shape[:2])).reshape(*shape[:2], *[1] * len(slides))


_MAX_POOL_INDICES = Operator(
    "MaxPoolIndices",
    dtype=lambda x, **_: S64,
    shape=_pooled,
    evaluate=_max_pool_indices,
    slides=True,
)


def _load_average_pool(
    b: Builder,
    x: ValueId,
    *,
    kernel_shape: Sequence[int],
    count_include_pad: int = 0,
    channels_last: int = 0,
    **attrs: Any,
) -> ValueId:
    _refuse_channels_last(channels_last)
    algorithm = "avg_include_padding" if count_include_pad else "avg_exclude_padding"
    return b.add(AVERAGE_POOL, x, window=_window(b, kernel_shape, **attrs), algorithm=algorithm)


def _refuse_channels_last(channels_last: int) -> None:
    if channels_last:  # The quantized pools have this attribute.
        raise Unimplemented("channels_last is not supported")


def _leave_out_overhang(r: Rewriter, node: Node) -> ValueId | None:
    """An average that counts padding leaves out what `ceil_mode` adds to it, as in PyTorch.

    PyTorch has no dilated average. There ONNX's own definition holds, which counts that too.
    """
    window = node.attrs["window"]
    counts_padding = node.attrs["algorithm"] == "avg_include_padding"
    if not (counts_padding and window.ceil_mode and set(window.dilations) <= {1}):
        return None
    factors = r.add(_OVERHANG_FACTORS, window=window, image=r.graph.shape(node.source)[2:])
    return r.append(replace(node, epilogue=(OperandStep("mul", factors),)))


def _overhang_factors(*, window: Sliding, image: Sequence[int]) -> Array:
    counts = []
    for slide in (slides := window.over((1, 1, *image))):
        starts = np.arange(slide.output) * slide.stride - slide.pad_left
        counts.append(np.minimum(int(slide.input + slide.declared_right) - starts, slide.kernel))
    volume = math.prod(int(slide.kernel) for slide in slides)
    return np.asarray(volume / functools.reduce(np.multiply.outer, counts), F32)


_OVERHANG_FACTORS = Operator(
    "OverhangFactors",
    dtype=lambda **_: F32,
    shape=lambda *, window, image: _pooled((1, 1, *image), window=window)[2:],
    evaluate=_overhang_factors,
)

AVERAGE_POOL = define(
    "AveragePool",
    load=_load_average_pool,
    dtype=only_f32,
    shape=_pooled,
    lower=_leave_out_overhang,
    primitive=_pooling,
    slides=True,
)


def global_average(nodes: Builder | Rewriter, x: ValueId) -> ValueId:
    return nodes.add(AVERAGE_POOL, x, window=Sliding(), algorithm="avg_exclude_padding")


def _load_global_average_pool(b: Builder, x: ValueId, *, channels_last: int = 0) -> ValueId:
    _refuse_channels_last(channels_last)
    return global_average(b, x)


GLOBAL_AVERAGE_POOL = define("GlobalAveragePool", load=_load_global_average_pool)
