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
from pyonednn.base.sizes import MAX_DIM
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


class Taps(NamedTuple):
    """Along one axis, `y[i] = sum(weights[t, i] * x[indices[t, i]])` where `inside[i]`."""

    indices: Array
    weights: Array
    inside: Array
    repeats: int = 0
    """If it does nothing but repeat each element, how often."""


class _Stretch(NamedTuple):
    """One axis. `start` and `end` are the region of interest, as shares of the input."""

    size: int
    output: int
    scale: np.float32
    start: np.float32
    end: np.float32


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """Resize's attributes. The "simple" `nearest_mode` is that of opset 10."""

    mode: str = "nearest"
    coordinate_transformation_mode: str = "half_pixel"
    nearest_mode: str = "round_prefer_floor"
    keep_aspect_ratio_policy: str = "stretch"
    axes: Sequence[int] | None = None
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

    @property
    def selects(self) -> bool:
        """Whether each output is one of the inputs."""
        return self.mode == "nearest" and not self.crops

    def over(
        self, shape: Shape, roi: Array | None, scales: Array | None, sizes: Array | None
    ) -> list[Taps]:
        """For each axis of an input of `shape`. An empty array counts as absent."""
        rank = len(shape)
        axes = list(normalize_axis_tuple(range(rank) if self.axes is None else self.axes, rank))
        region = np.repeat(np.array([[0], [1]], F32), rank, axis=1)
        if self.crops and roi is not None and roi.size:
            region[:, axes] = roi.reshape(2, len(axes))
        factors, outputs = np.ones(rank, F32), np.array(shape, float)
        factors[axes], outputs[axes] = self._targets(outputs[axes], scales, sizes)
        most = np.where(shape, MAX_DIM, 0)
        if not ((outputs >= 0) & (outputs <= most)).all():
            raise InvalidArguments(f"cannot resize {shape} to {outputs.tolist()}")
        return list(map(self._taps, map(_Stretch, shape, map(int, outputs), factors, *region)))

    def _targets(self, dims: Array, scales: Array | None, sizes: Array | None) -> tuple[Any, Any]:
        """The scales and the output's dims."""
        given = [array for array in (scales, sizes) if array is not None and array.size]
        if len(given) != 1 or given[0].shape != dims.shape:
            raise InvalidArguments(f"expected either {len(dims)} scales or {len(dims)} sizes")
        (values,) = given
        if values is scales:
            if not (values > 0).all():
                raise invalid("scales", values.tolist(), "positive numbers")
            return values, np.floor(values.astype(F32) * dims.astype(F32))
        ratios = np.where(dims == values, 1, values / dims)
        if self.keep_aspect_ratio_policy == "stretch":
            return ratios, values
        ratio = ratios.min() if self.keep_aspect_ratio_policy == "not_larger" else ratios.max()
        return ratio, np.floor(ratio * dims + 0.5)

    def _taps(self, axis: _Stretch) -> Taps:
        size, output, scale, start, end = axis
        if output == 0 or (output == size and scale == end == 1 and start == 0):
            whole = np.arange(output)[None]
            return Taps(whole, np.ones(whole.shape, F32), np.ones(1, bool), int(output == size))
        x = self._coordinates(axis)
        inside = (x >= 0) & (x <= size - 1) if self.crops else np.ones(1, bool)
        if self.mode == "nearest":
            simple = "ceil" if scale < 1 else "floor"
            rounding = _ROUNDINGS[simple if self.nearest_mode == "simple" else self.nearest_mode]
            indices = rounding(x).astype(int).clip(0, size - 1)
            repeats = output // size
            is_even = inside.all() and np.array_equal(indices, np.arange(size).repeat(repeats))
            return Taps(indices[None], np.ones((1, output), F32), inside, repeats * bool(is_even))

        narrowing = min(float(scale), 1) if self.antialias else 1
        reach = math.ceil(_RADII[self.mode] / narrowing)
        indices = np.floor(x).astype(int) + np.arange(1 - reach, 1 + reach)[:, None]
        weights = self._filter(np.abs(indices - x) * narrowing)
        if self.exclude_outside:
            weights *= (indices >= 0) & (indices < size)
        weights /= sum(weights)  # In order, unlike np.sum.
        return Taps(indices.clip(0, size - 1), weights.astype(F32), inside)

    def _coordinates(self, axis: _Stretch) -> Any:
        """Where each output lies in the input."""
        size, output, scale, start, end = axis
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
