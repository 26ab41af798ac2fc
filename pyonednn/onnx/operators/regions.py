"""The operators that sample an image at places that a tensor gives, as detectors do.

NumPy computes them in one order, with operations that each round once.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.onnx.graph import F32, S64, Array, Builder, DType, Operator, Shape, ValueId
from pyonednn.onnx.operators.pointwise import only_f32
from pyonednn.onnx.operators.registry import define

MAX_SAMPLES = 1 << 24
"""In one region of a RoiAlign."""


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


def _load_roi_align(
    b: Builder,
    x: ValueId,
    regions: ValueId,
    images: ValueId,
    *,
    coordinate_transformation_mode: str = "",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
) -> ValueId:
    offsets = {"half_pixel": 0.5, "output_half_pixel": 0, "": 0.5 if b.opset >= 16 else 0}
    bins = (output_height, output_width)
    if coordinate_transformation_mode not in offsets or mode not in ("avg", "max") or min(bins) < 1:
        given = (coordinate_transformation_mode, mode, bins)
        raise invalid("its modes and output size", given, "those that ONNX defines")
    attrs = {"offset": offsets[coordinate_transformation_mode], "scale": spatial_scale}
    inputs = x, regions, b.integers(images)
    return b.add(_ROI_ALIGN, *inputs, bins=bins, mode=mode, ratio=sampling_ratio, **attrs)


def _aligned_shape(x: Shape, regions: Shape, images: Shape, *, bins: Shape, **_: Any) -> Shape:
    if len(x) != 4 or regions != (*images, 4) or len(images) != 1:
        raise InvalidArguments(f"regions of {regions} in images of {images} do not suit {x}")
    return (regions[0], x[1], *bins)


def _neighbours(start: Any, step: Any, bins: int, count: int, size: int) -> list[tuple[Any, Any]]:
    """Along one axis, the two pixels around each sample and their weights, as (count, bins)."""
    within = (np.arange(count, dtype=F32)[:, None] + 0.5) * step / count
    at = start + np.arange(bins, dtype=F32) * step + within
    is_inside, at = (at >= -1) & (at <= size), at.clip(0, size - 1)
    low, part = at.astype(S64), at - np.floor(at)
    return [(low, (1 - part) * is_inside), (np.minimum(low + 1, size - 1), part * is_inside)]


def _roi_align(
    x: Array,
    regions: Array,
    images: Array,
    *,
    bins: Sequence[int],
    mode: str,
    ratio: int,
    offset: float,
    scale: float,
) -> Array:
    if not (np.isfinite(regions).all() and (images >= 0).all()):
        raise InvalidArguments("a region is not finite, or its image's index is negative")
    x, y = np.moveaxis(x, 1, -1), np.zeros((len(regions), *bins, x.shape[1]), F32)
    corners = regions[:, ::-1] * np.float32(scale) - np.float32(offset)
    starts, spans = corners[:, 2:], corners[:, :2] - corners[:, 2:]
    steps = (spans if offset else spans.clip(min=1)) / np.array(bins, F32)
    join = np.add if mode == "avg" else np.maximum
    for pooled, image, start, step in zip(y, images, starts, steps, strict=True):
        counts = [ratio if ratio > 0 else max(math.ceil(each), 0) for each in step]
        if max(*counts, math.prod(counts)) * math.prod(bins) > MAX_SAMPLES:
            raise InvalidArguments(f"a region has more than {MAX_SAMPLES} samples")
        if not all(counts):
            continue
        rows, columns = map(_neighbours, start, step, bins, counts, x.shape[1:3])
        terms = (
            np.multiply.outer(u[i], v[j])[..., None] * x[image, top[i, :, None], left[j]]
            for i, j in np.ndindex(*counts)
            for (top, u), (left, v) in itertools.product(rows, columns)
        )
        pooled[...] = functools.reduce(join, terms) / (math.prod(counts) if mode == "avg" else 1)
    return np.moveaxis(y, -1, 1)


_ROI_ALIGN: Operator = define(
    "RoiAlign",
    load=_load_roi_align,
    dtype=lambda x, regions, images, **_: only_f32(x, regions),
    shape=_aligned_shape,
    evaluate=_roi_align,
)


def _sampled_type(
    x: DType, grid: DType, *, mode: str = "linear", padding_mode: str = "zeros", **_: Any
) -> DType:
    if mode not in ("linear", "bilinear", "nearest") or padding_mode not in ("zeros", "border"):
        raise Unimplemented("it takes only linear or nearest samples, and no reflection")
    return only_f32(x, grid)


def _sampled_shape(
    x: Shape, grid: Shape, *, mode: str = "", padding_mode: str = "", align_corners: int = 0
) -> Shape:
    if len(x) < 3 or len(grid) != len(x) or (grid[0], grid[-1]) != (x[0], len(x) - 2):
        raise InvalidArguments(f"a grid of {grid} does not suit an input of {x}")
    return (*x[:2], *grid[1:-1])


def _grid_sample(
    x: Array, grid: Array, *, mode: str = "", padding_mode: str = "", align_corners: int = 0
) -> Array:
    axes = []
    for size, at in zip(x.shape[2:], np.moveaxis(grid, -1, 0)[::-1], strict=True):
        at = (at + 1) / 2 * (size - 1) if align_corners else ((at + 1) * size - 1) / 2
        at = at.clip(0, size - 1) if padding_mode == "border" else at.clip(-2, size + 1)
        low = np.floor(at)
        taps = (
            [(np.rint(at), 1)] if mode == "nearest" else [(low, low + 1 - at), (low + 1, at - low)]
        )
        axes.append([(place.astype(S64), weight, size) for place, weight in taps])
    images, y = np.arange(len(x)).reshape(-1, *[1] * len(axes)), np.zeros((), F32)
    for corner in itertools.product(*axes):
        values = np.moveaxis(x, 1, -1)[images, *(at.clip(0, size - 1) for at, _, size in corner)]
        values[np.any([(at < 0) | (at >= size) for at, _, size in corner], 0)] = 0
        y = y + values * np.asarray(math.prod(weight for _, weight, _ in corner), F32)[..., None]
    return np.moveaxis(y, -1, 1)


define("GridSample", dtype=_sampled_type, shape=_sampled_shape, evaluate=_grid_sample)
