"""Resize's ways to place and weigh its samples, resolved into taps along each axis.

The arithmetic is in f32, as in ONNX Runtime: a scale such as 0.7 then gives the same pixels.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.sizes import MAX_DIM, Size, estimate, same
from pyonednn.onnx.graph import F32, Array, Shape

# A tie counts as one even where dividing by the scale has moved it by a last place or two.
_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5 - 2 * np.spacing(x + 1)),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5 + 2 * np.spacing(x + 1)),
    "floor": np.floor,
    "ceil": np.ceil,
}
_RADII = {"nearest": 0, "linear": 1, "cubic": 2}
_CHOICES = {
    "mode": tuple(_RADII),
    "nearest_mode": (*_ROUNDINGS, "simple"),
    "keep_aspect_ratio_policy": ("stretch", "not_larger", "not_smaller"),
    "coordinate_transformation_mode": (
        *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
        *("align_corners", "asymmetric", "tf_crop_and_resize"),
    ),
}
# Up to here, the error of an f32 coordinate is far less than the distance between two outputs.
_LONGEST_EVEN_AXIS = 1 << 18


class Stretch(NamedTuple):
    """One axis. `start` and `end` are the region of interest, as shares of the input."""

    size: Size
    output: Size
    scale: float | None = None
    """Without one, it is `output / size`."""
    start: float = 0
    end: float = 1

    @property
    def changes_nothing(self) -> bool:
        is_whole = self.scale in (None, 1) and (self.start, self.end) == (0, 1)
        return is_whole and self.output == self.size

    @property
    def factor(self) -> np.float32:
        """The scale, for which open sizes are pinned."""
        return np.float32(self.scale or int(self.output) / max(int(self.size), 1))


class Samples(NamedTuple):
    """Along one axis, `y[i] = sum(weights[t, i] * x[indices[t, i]])` where `inside[i]`."""

    indices: Array
    weights: Array
    inside: Array


def _scaled(size: Size, scale: float) -> Size:
    """`floor(scale * size)` with the product rounded to f32, as integer arithmetic on `size`."""
    numerator, denominator = scale.as_integer_ratio()
    if numerator < 1 << 24 and denominator < 1 << 40 and size < (1 << 23) // math.ceil(scale):
        exact = size * numerator
        if numerator < 1 << 8 and exact < 1 << 24:
            return exact // denominator
        # Rounding adds at most half a last place, which is between these two shares of a number.
        least, most = ((exact + exact // (1 << bits)) // denominator for bits in (25, 24))
        if least == most:
            return least
    with np.errstate(over="ignore"):
        return math.floor(min(float(np.float32(scale) * np.float32(int(size))), 2 * MAX_DIM))


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """Resize's attributes. The "simple" `nearest_mode` is that of opset 10."""

    mode: str = "nearest"
    coordinate_transformation_mode: str = "half_pixel"
    nearest_mode: str = "round_prefer_floor"
    keep_aspect_ratio_policy: str = "stretch"
    axes: Sequence[int] = ()
    antialias: int = 0
    exclude_outside: int = 0
    cubic_coeff_a: float = -0.75
    extrapolation_value: float = 0

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise invalid(name, getattr(self, name), f"one of {', '.join(choices)}")

    @property
    def crops(self) -> bool:
        return self.coordinate_transformation_mode == "tf_crop_and_resize"

    def over(
        self, shape: Shape, roi: Sequence[Any], scales: Sequence[Any], sizes: Sequence[Size]
    ) -> list[Stretch]:
        """For each axis of an input of `shape`. An empty list counts as absent."""
        axes = normalize_axis_tuple(self.axes or range(len(shape)), len(shape))
        if len(scales or sizes) != len(axes) or (scales and sizes):
            raise InvalidArguments(f"expected either {len(axes)} scales or {len(axes)} sizes")
        region = [float(end) for end in roi] or [0] * len(axes) + [1] * len(axes)
        if len(region) != 2 * len(axes):
            raise invalid("roi", region, f"a start and an end for each of {len(axes)} axes")
        stretches = [Stretch(dim, dim) for dim in shape]
        targets = self._targets([shape[axis] for axis in axes], scales, sizes)
        for index, axis in enumerate(axes):
            stretches[axis] = Stretch(shape[axis], *targets[index], *region[index :: len(axes)])
        if not all(0 <= s.output <= (MAX_DIM if s.size else 0) for s in stretches):
            raise InvalidArguments(f"cannot resize {shape} to {[s.output for s in stretches]}")
        return stretches

    def _targets(
        self, dims: list[Size], scales: Sequence[Any], sizes: Sequence[Size]
    ) -> list[tuple[Size, float | None]]:
        """The output's dim and the scale along each axis."""
        if scales:
            scales = [float(scale) for scale in scales]
            if not all(0 < scale < math.inf for scale in scales):
                raise invalid("scales", scales, "positive numbers")
            return [(_scaled(dim, scale), scale) for dim, scale in zip(dims, scales, strict=True)]
        if self.keep_aspect_ratio_policy == "stretch":
            return [(size, None) for size in sizes]
        pairs = zip(map(int, dims), map(int, sizes), strict=True)
        ratios = [size / dim for dim, size in pairs if dim] or [1]
        ratio = min(ratios) if self.keep_aspect_ratio_policy == "not_larger" else max(ratios)
        return [(math.floor(ratio * int(dim) + 0.5), ratio) for dim in dims]

    def repeats(self, axis: Stretch) -> Size | None:
        """If it does nothing but repeat each element, how often."""
        if axis.changes_nothing:
            return 1
        if self.mode != "nearest" or self.crops:
            return None
        if same(axis.size, 1):
            return axis.output
        times = estimate(axis.output) // max(estimate(axis.size), 1)
        if not (times and same(axis.output, times * axis.size) and axis.scale in (None, times)):
            return None
        if self.coordinate_transformation_mode == "align_corners":
            return None
        if axis.output > _LONGEST_EVEN_AXIS:
            return None
        # The other modes treat all elements alike but for the ends, so three stand for any number.
        (indices,) = self.samples(Stretch(3, 3 * times), 1).indices
        return times if np.array_equal(indices, np.arange(3).repeat(times)) else None

    def tap_count(self, axis: Stretch) -> int:
        if self.mode == "nearest" or same(axis.output, 0):
            return 1
        return 2 * math.ceil(_RADII[self.mode] / self._narrowing(axis))

    def _narrowing(self, axis: Stretch) -> float:
        return min(float(axis.factor), 1) if self.antialias else 1

    def samples(self, axis: Stretch, count: int) -> Samples:
        """With `count` taps, for an axis whose sizes are numbers."""
        size, output = int(axis.size), int(axis.output)
        x = self._coordinates(axis) if output else np.zeros(0, F32)
        inside = (x >= 0) & (x <= size - 1)
        if self.mode == "nearest":
            simple = "ceil" if axis.factor < 1 else "floor"
            rounding = _ROUNDINGS[simple if self.nearest_mode == "simple" else self.nearest_mode]
            indices = rounding(x).astype(int).clip(0, size - 1)
            return Samples(indices[None], np.ones((1, output), F32), inside)

        indices = np.floor(x).astype(int) + (np.arange(count) + 1 - count // 2)[:, None]
        weights = self._filter(np.abs(indices - x) * self._narrowing(axis))
        if self.exclude_outside:
            weights *= (indices >= 0) & (indices < size)
        weights /= sum(weights)  # In order, unlike np.sum.
        return Samples(indices.clip(0, size - 1), weights.astype(F32), inside)

    def _coordinates(self, axis: Stretch) -> Any:
        """Where each output lies in the input."""
        size, output, scale = int(axis.size), int(axis.output), axis.factor
        start, end = np.float32(axis.start), np.float32(axis.end)
        y, how = np.arange(output, dtype=F32), self.coordinate_transformation_mode
        if how == "asymmetric":
            return y / scale
        if how == "tf_half_pixel_for_nn":
            return (y + 0.5) / scale
        if how == "tf_crop_and_resize" and output == 1:
            return y + 0.5 * (start + end) * (size - 1)
        if how in ("align_corners", "tf_crop_and_resize"):
            return start * (size - 1) + y * (end - start) * (size - 1) / max(output - 1, 1)
        if how == "pytorch_half_pixel" and output == 1:
            return y
        shift = size / 2 * (1 - output / (scale * size)) if how == "half_pixel_symmetric" else 0
        return shift + (y + 0.5) / scale - 0.5

    def _filter(self, d: Array) -> Any:
        """A sample's weight at the distance `d`."""
        if self.mode == "linear":
            return np.maximum(1 - d, 0)
        a = self.cubic_coeff_a
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
        return np.where(d <= 1, near, np.where(d < 2, far, 0))
