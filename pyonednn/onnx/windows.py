"""ONNX's ways to describe a sliding window, resolved into the primitives' geometry."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.integers import ceil_div
from pyonednn.onnx.graph import F32, Array, Shape
from pyonednn.values.geometry import Axis, per_axis


@dataclass(frozen=True, slots=True)
class Slide(Axis):
    """A window along one axis, with the right padding that the model gives it."""

    declared_right: int

    @property
    def overhangs(self) -> bool:
        """Whether `ceil_mode` takes the last window past the padding."""
        return self.pad_right > self.declared_right

    def positions(self) -> Array:
        """The input that each (output, tap) reads."""
        starts = np.arange(self.output) * self.stride - self.pad_left
        return starts[:, None] + np.arange(self.kernel) * self.dilation


@dataclass(frozen=True, kw_only=True)
class Window:
    """The attributes of a convolution or a pool."""

    kernel_shape: Sequence[int] | None = None
    strides: Sequence[int] | int = 1
    dilations: Sequence[int] | int = 1
    pads: Sequence[int] | int = 0
    auto_pad: str = "NOTSET"
    ceil_mode: int = 0

    def over(self, shape: Shape, kernel: Shape | None = None) -> list[Slide]:
        """On an input of `shape`. With no kernel here or in the attributes, it covers it all."""
        if not 3 <= len(shape) <= 5:
            raise invalid("the input's shape", shape, "(N, C) and 1 to 3 spatial dims")
        if kernel and self.kernel_shape and tuple(self.kernel_shape) != kernel:
            raise invalid("kernel_shape", self.kernel_shape, f"that of the weights, {kernel}")
        sizes, count = shape[2:], len(shape) - 2
        pads = per_axis("pads", self.pads, 2 * count, 0)
        kernel = per_axis("kernel_shape", kernel or self.kernel_shape or sizes, count, 1)
        strides = per_axis("strides", self.strides, count, 1)
        dilations = per_axis("dilations", self.dilations, count, 1)
        return list(map(self._slide, sizes, kernel, strides, dilations, pads, pads[count:]))

    def _slide(
        self, size: int, kernel: int, stride: int, dilation: int, before: int, after: int
    ) -> Slide:
        extent = (kernel - 1) * dilation + 1
        if self.auto_pad in ("SAME_UPPER", "SAME_LOWER"):
            total = max((ceil_div(size, stride) - 1) * stride + extent - size, 0)
            before = (total + (self.auto_pad == "SAME_LOWER")) // 2
            after = total - before
        elif self.auto_pad == "VALID":
            before = after = 0
        elif self.auto_pad not in ("NOTSET", ""):
            raise invalid("auto_pad", self.auto_pad, "NOTSET, VALID, SAME_UPPER or SAME_LOWER")
        room = before + size + after - extent
        output = (ceil_div(room, stride) if self.ceil_mode else room // stride) + 1
        if self.ceil_mode and (output - 1) * stride >= before + size:
            output -= 1  # No window may start in the padding behind the input.
        if output < 1:
            raise InvalidArguments(f"a window of {extent} does not fit an input of {size}")
        return Slide(size, output, kernel, stride, dilation, before, after)


def overhang_correction(slides: Sequence[Slide]) -> Array:
    """The factors that take the overhang out of an average that counts padding."""
    counts = [(s.positions() < s.input + s.declared_right).sum(axis=1) for s in slides]
    volume = math.prod(s.kernel for s in slides)
    return np.asarray(volume / functools.reduce(np.multiply.outer, counts), F32)


def max_pool_indices(x: Array, *, window: Window, column_major: int) -> Array:
    """MaxPool's second output: where each window's first maximum is in the flattened input."""
    slides, image = window.over(x.shape), math.prod(x.shape[2:])
    places = np.arange(image).reshape(x.shape[2:], order="F" if column_major else "C")
    shape = (*x.shape[:2], *(s.output for s in slides))
    best, where = np.zeros(shape, x.dtype), np.full(shape, -1, np.int64)
    for tap in itertools.product(*(s.positions().T for s in slides)):
        inside = [(at >= 0) & (at < s.input) for at, s in zip(tap, slides, strict=True)]
        at = np.ix_(*map(np.multiply, tap, inside))
        values = x[..., *at]
        wins = functools.reduce(np.logical_and.outer, inside) & ((where < 0) | (values > best))
        best, where = np.where(wins, values, best), np.where(wins, places[at], where)
    return where + image * np.arange(math.prod(shape[:2])).reshape(*shape[:2], *[1] * len(slides))
