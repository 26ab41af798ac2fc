"""ONNX's ways to describe a sliding window, resolved into the primitives' geometry."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import Size, maximum, minimum
from pyonednn.onnx.graph import Array, Shape
from pyonednn.values.geometry import Axis, per_axis

_SAME = ("SAME_UPPER", "SAME_LOWER")


@dataclass(frozen=True, slots=True)
class Slide(Axis):
    """A window along one axis, with the right padding that the model gives it."""

    declared_right: Size

    def positions(self) -> Array:
        """The input that each (output, tap) reads."""
        starts = np.arange(self.output) * self.stride - self.pad_left
        return starts[:, None] + np.arange(self.kernel) * self.dilation


@dataclass(frozen=True, kw_only=True)
class _WindowAttributes:
    """An empty list stands for the default."""

    kernel_shape: Sequence[int] = ()
    strides: Sequence[int] = ()
    dilations: Sequence[int] = ()
    pads: Sequence[int] = ()
    auto_pad: str = "NOTSET"

    def _per_axis(self, shape: Shape, kernel: Shape) -> list[Sequence[Size]]:
        """The sizes, the kernel, the strides, the dilations, and the padding before and after."""
        sizes, count = shape[2:], len(shape) - 2
        if count < 1:
            raise invalid("the input's shape", shape, "(N, C) and the spatial dims")
        if count > 3:
            raise Unimplemented("more than 3 spatial dims are not supported")
        if self.kernel_shape:
            declared = per_axis("kernel_shape", self.kernel_shape, count, 1)
            if kernel and kernel != declared:
                raise invalid("kernel_shape", self.kernel_shape, f"that of the weights, {kernel}")
            kernel = declared
        kernel = kernel or sizes
        if any(taps < 1 for taps in kernel):
            raise invalid("the window", kernel, "at least one element")
        pads = per_axis("pads", self.pads or 0, 2 * count, 0)
        strides = per_axis("strides", self.strides or 1, count, 1)
        dilations = per_axis("dilations", self.dilations or 1, count, 1)
        if self.auto_pad not in (*_SAME, "VALID", "NOTSET", ""):
            raise invalid("auto_pad", self.auto_pad, "NOTSET, VALID, SAME_UPPER or SAME_LOWER")
        pads = (0,) * len(pads) if self.auto_pad == "VALID" else pads
        return [sizes, kernel, strides, dilations, pads[:count], pads[count:]]


@dataclass(frozen=True, kw_only=True)
class Sliding(_WindowAttributes):
    """The attributes of a convolution or a pool."""

    ceil_mode: int = 0

    def over(self, shape: Shape, kernel: Shape = ()) -> list[Slide]:
        """On an input of `shape`. With no kernel here or in the attributes, it covers it all."""
        return list(map(self._slide, *self._per_axis(shape, kernel)))

    def _slide(
        self, size: Size, kernel: Size, stride: int, dilation: int, before: Size, after: Size
    ) -> Slide:
        extent = (kernel - 1) * dilation + 1
        if self.auto_pad in _SAME:
            output = ceil_div(size, stride)
            total = maximum((output - 1) * stride + extent - size, 0) if extent > 1 else 0
            before = (total + (self.auto_pad == "SAME_LOWER")) // 2
            after = total - before
        else:
            room = before + size + after - extent
            output = (ceil_div(room, stride) if self.ceil_mode else room // stride) + 1
            if self.ceil_mode and after + stride > extent:
                # The last window goes if it would start in the padding behind the input.
                output = maximum(output - 1, minimum(output, ceil_div(before + size, stride)))
        if output < 1:
            raise InvalidArguments(f"a window of {extent} does not fit an input of {size}")
        return Slide(size, output, kernel, stride, dilation, before, after)


@dataclass(frozen=True, kw_only=True)
class Spreading(_WindowAttributes):
    """The attributes of a transposed convolution."""

    output_padding: Sequence[int] = ()
    output_shape: Sequence[int] = ()

    def over(self, shape: Shape, kernel: Shape) -> list[Axis]:
        """The axes of the convolution that it transposes, whose inputs are its result."""
        columns, count = self._per_axis(shape, kernel), len(shape) - 2
        extras = per_axis("output_padding", self.output_padding or 0, count, 0)
        wanted: Sequence[Size | None] = [None] * count
        if self.output_shape:
            wanted = per_axis("output_shape", self.output_shape, count, 1)
        return list(map(self._spread, *columns, extras, wanted))

    def _spread(
        self,
        size: Size,
        kernel: Size,
        stride: int,
        dilation: int,
        before: Size,
        after: Size,
        extra: int,
        output: Size | None,
    ) -> Axis:
        whole = (size - 1) * stride + (kernel - 1) * dilation + 1 + extra
        if output is None and self.auto_pad not in _SAME:
            output = whole - before - after
        else:
            output = size * stride if output is None else output
            total = maximum(whole - output, 0)  # An output that is longer grows at its end.
            before = (total + (self.auto_pad != "SAME_UPPER")) // 2
        if size < 1 or output < 1:
            raise InvalidArguments(f"an input of {size}, less its padding, leaves no output")
        return Axis(output, size, kernel, stride, dilation, before)
