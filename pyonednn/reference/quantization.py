"""A call's scales and zero points, each shaped to broadcast against its tensor."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pyonednn.base.errors import invalid
from pyonednn.reference.tensors import Array, Dims, f32
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.data_types import DataType

CHANNELS = 0b10


def numbers(name: str, values: Any, kinds: str = "iuf") -> Array:
    """`values` as an array of one of NumPy's `kinds`."""
    expected = "numbers" if "f" in kinds else "integers"
    try:
        array = np.asarray(values)
    except (TypeError, ValueError):
        raise invalid(name, values, expected) from None
    if array.dtype.kind not in kinds:
        raise invalid(name, values, expected)
    return array


def spread(name: str, values: Array, dims: Dims, mask: int) -> Array:
    """Lays a list of values along the dims that `mask` names, in row-major order."""
    if mask >> len(dims):
        raise invalid(f"{name}'s mask", mask, f"only bits below the rank, {len(dims)}")
    shape = tuple(dim if mask >> axis & 1 else 1 for axis, dim in enumerate(dims))
    if values.shape != shape and (values.ndim > 1 or values.size != math.prod(shape)):
        raise invalid(f"{name}'s dims", values.shape, f"({math.prod(shape)},) for mask {mask}")
    return values.reshape(shape)


class Scaling:
    """Looks values up by tensor name. Absent ones are None, since their steps are left out."""

    def __init__(
        self, attr: PrimitiveAttr, scales: object, zero_points: object, tensors: tuple[str, ...]
    ) -> None:
        self._attr = attr
        self._scales = _by_name("scales", scales, attr.scales, tensors)
        self._zero_points = _by_name("zero_points", zero_points, attr.zero_points, tensors)

    def has_scale(self, name: str) -> bool:
        return name in self._scales

    def scale(self, name: str, dims: Dims, channels: int | None = CHANNELS) -> Array | None:
        """`channels` is the mask of several values that have none; None goes by their number."""
        if name not in self._scales:
            return None
        label = f"scales[{name!r}]"
        values = f32(numbers(label, self._scales[name]))
        return _place(label, values, dims, self._attr.scales.get(name), channels)

    def zero_point(
        self, name: str, dims: Dims, dtype: DataType, channels: int | None = CHANNELS
    ) -> Array | None:
        if name not in self._zero_points:
            return None
        label, given = f"zero_points[{name!r}]", self._zero_points[name]
        if not dtype.is_integer:
            raise invalid(label, given, f"none, since {name} is {dtype}")
        values = numbers(label, given, "iu")
        lowest, highest = dtype.range
        if np.any(values < lowest) or np.any(values > highest):
            raise invalid(label, given, f"{lowest} to {highest}, since {name} is {dtype}")
        mask = self._attr.zero_points.get(name)
        return _place(label, values.astype(np.int64), dims, mask, channels)

    def centered(self, name: str, x: Array, channels: int = CHANNELS) -> Array:
        """`x - zero_point`, exactly, in float64."""
        zero_point = self.zero_point(name, x.shape, DataType.of(x.dtype), channels)
        wide = x.astype(np.float64)
        return wide if zero_point is None else wide - zero_point

    def dequantized(self, name: str, x: Array, channels: int | None = CHANNELS) -> Array:
        """`(f32(x) - f32(zero_point)) * scale`. With neither, `x` itself, so s32 stays exact."""
        zero_point = self.zero_point(name, x.shape, DataType.of(x.dtype), channels)
        scale = self.scale(name, x.shape, channels)
        if zero_point is not None:
            x = f32(x) - f32(zero_point)
        return x if scale is None else f32(x) * scale


def _by_name(
    kind: str, values: object, masks: Mapping[str, int], tensors: tuple[str, ...]
) -> Mapping[str, object]:
    values = {} if values is None else values
    if not isinstance(values, Mapping) or not set(values) <= set(tensors):
        raise invalid(kind, values, f"a dict with keys among {', '.join(tensors)}")
    for name in masks:
        if name not in values:
            raise invalid(kind, values, f"a value for {name}, which has a mask in attr")
    return values


def _place(name: str, values: Array, dims: Dims, mask: int | None, channels: int | None) -> Array:
    if mask is None:
        mask = 0 if values.size == 1 else channels
    if mask is None:
        axes = [axis for axis, dim in enumerate(dims) if dim == values.size]
        if len(axes) != 1:
            raise invalid(name, values, f"as many as just one of {dims}, or else a mask in attr")
        mask = 1 << axes[0]
    return spread(name, values, dims, mask)


@np.errstate(all="ignore")
def dynamic_quantization(src: Array) -> tuple[Array, Array, Array]:
    """ONNX's DynamicQuantizeLinear, in f32: the bytes, their scale and their zero point.

    The range always holds 0. If it holds no more, the scale is 1. A NaN anywhere makes the scale
    NaN, and whatever comes to NaN is stored as 0.
    """

    def stored(values: Array) -> Array:
        return np.asarray(np.fmin(np.fmax(values, 0), 255), np.uint8)

    low, high = src.min(initial=0), src.max(initial=0)
    scale = np.asarray(1 if low == high else (high - low) / np.float32(255), np.float32)
    zero_point = stored(np.rint(-low / scale))
    return stored(np.rint(src / scale) + zero_point), scale, zero_point
