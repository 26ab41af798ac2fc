"""The two operators of ONNX that have neither a function nor code in `onnx.reference`."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.onnx.graph import Array, Shape
from pyonednn.onnx.load.messages import element_type, pb
from pyonednn.onnx.operators.registry import define


def _multinomial(
    x: Array, *, dtype: int = pb.TensorProto.INT32, sample_size: int = 1, seed: float | None = None
) -> Array:
    if x.ndim != 2:
        raise invalid("the input's shape", x.shape, "(batch, classes)")
    generator = np.random.default_rng(None if seed is None else int(seed) % 2**32)
    ends = np.exp(x - x.max(1, keepdims=True), dtype=float).cumsum(1)
    draws = generator.random((len(x), sample_size)) * ends[:, -1:]
    classes = [np.searchsorted(*row, "right") for row in zip(ends[:, :-1], draws, strict=True)]
    return np.array(classes, element_type(dtype)).reshape(draws.shape)


define(
    "Multinomial",
    dtype=lambda x, *, dtype=pb.TensorProto.INT32, **_: element_type(dtype),
    interpret=_multinomial,
    is_reproducible=False,
    is_foldable=False,
)


def _regions_shape(
    x: Shape, regions: Shape, *, pooled_shape: Sequence[int], spatial_scale: float = 1
) -> Shape:
    if len(x) != 4 or regions[1:] != (5,) or len(pooled_shape) != 2:
        raise InvalidArguments(f"cannot pool regions of {regions} from {x} to {pooled_shape}")
    return (regions[0], x[1], *pooled_shape)


def _bins(first: int, last: int, count: int) -> list[slice]:
    width = np.float32(max(last - first + 1, 1)) / np.float32(count)
    ends = [(math.floor(i * width), math.ceil((i + 1) * width)) for i in range(count)]
    return [slice(max(first + start, 0), max(first + end, 0)) for start, end in ends]


def _max_of_regions(
    x: Array, regions: Array, *, pooled_shape: Sequence[int], spatial_scale: float = 1
) -> Any:
    y = np.zeros((len(regions), x.shape[1], *pooled_shape), x.dtype)
    scaled = (regions[:, 1:] * np.float32(spatial_scale)).astype(float)
    corners = np.trunc(scaled + np.copysign(0.5, scaled)).astype(int).tolist()
    for pooled, image, (left, top, right, bottom) in zip(y, regions[:, 0], corners, strict=True):
        bins = _bins(top, bottom, pooled_shape[0]), _bins(left, right, pooled_shape[1])
        for (i, rows), (j, columns) in itertools.product(*map(enumerate, bins)):
            if (window := x[int(image), :, rows, columns]).size:
                pooled[:, i, j] = window.max((1, 2))
    return y


define("MaxRoiPool", shape=_regions_shape, evaluate=_max_of_regions)
