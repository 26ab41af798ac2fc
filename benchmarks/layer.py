"""The shape of a convolution layer, apart from its types and attributes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import TypedDict

Axes = tuple[int, ...]


class Geometry(TypedDict):
    """As the descriptors of both libraries take it."""

    strides: Axes
    dilates: Axes
    padding_l: Axes
    padding_r: Axes


@dataclass(frozen=True)
class Layer:
    """Dilation counts as in PyTorch: 1 is dense."""

    in_channels: int
    out_channels: int
    size: Axes
    kernel: Axes
    stride: Axes
    padding: Axes
    dilation: Axes
    groups: int
    batch: int = 1

    @property
    def name(self) -> str:
        """Such as "k3x3 s2 128>128 56x56": kernel, stride, channels and the source's size."""

        def joined(values: Iterable[int]) -> str:
            return "x".join(map(str, values))

        def unless_one(letter: str, *values: int) -> str:
            same = len(set(values)) == 1
            return "" if set(values) == {1} else f" {letter}{values[0] if same else joined(values)}"

        return (
            f"k{joined(self.kernel)}{unless_one('s', *self.stride)}"
            f"{unless_one('d', *self.dilation)}{unless_one('g', self.groups)} "
            f"{self.in_channels}>{self.out_channels} {joined(self.size)}"
            f"{unless_one('n', self.batch)}"
        )

    @property
    def src_dims(self) -> Axes:
        return self.batch, self.in_channels, *self.size

    @property
    def weights_dims(self) -> Axes:
        dims = self.out_channels // self.groups, self.in_channels // self.groups, *self.kernel
        return (self.groups, *dims) if self.groups > 1 else dims

    @property
    def dst_dims(self) -> Axes:
        axes = zip(self.size, self.kernel, self.stride, self.padding, self.dilation, strict=True)
        size = ((i + 2 * p - (k - 1) * d - 1) // s + 1 for i, k, s, p, d in axes)
        return self.batch, self.out_channels, *size

    @property
    def geometry(self) -> Geometry:
        dilates = tuple(dilation - 1 for dilation in self.dilation)
        return Geometry(
            strides=self.stride, dilates=dilates, padding_l=self.padding, padding_r=self.padding
        )

    @property
    def geometry_in_order(self) -> tuple[Axes, ...]:
        """As oneDNN's C functions take it."""
        return self.stride, self.geometry["dilates"], self.padding, self.padding

    @property
    def products_per_output(self) -> int:
        return self.in_channels // self.groups * math.prod(self.kernel)

    @property
    def operations(self) -> int:
        """As a direct convolution counts them, with the taps that fall in the padding."""
        return 2 * self.products_per_output * math.prod(self.dst_dims)


class TransposedLayer(Layer):
    """A deconvolution. Its kernel is a multiple of its stride."""

    @staticmethod
    def of(layer: Layer) -> TransposedLayer:
        return TransposedLayer(*astuple(layer))

    @property
    def dst_dims(self) -> Axes:
        axes = zip(self.size, self.kernel, self.stride, self.padding, self.dilation, strict=True)
        size = ((i - 1) * s + (k - 1) * d + 1 - 2 * p for i, k, s, p, d in axes)
        return self.batch, self.out_channels, *size

    @property
    def products_per_output(self) -> int:
        return super().products_per_output // math.prod(self.stride)


def conv(
    in_channels: int,
    out_channels: int,
    size: int | Axes,
    kernel: int | Axes,
    stride: int | Axes = 1,
    *,
    padding: int | Axes | None = None,
    dilation: int = 1,
    groups: int = 1,
) -> Layer:
    """A single size means a square image. The default padding keeps the size at stride 1."""
    size = (size, size) if isinstance(size, int) else size

    def per_axis(value: int | Axes) -> Axes:
        return (value,) * len(size) if isinstance(value, int) else value

    if padding is None:
        padding = tuple((extent - 1) * dilation // 2 for extent in per_axis(kernel))
    return Layer(
        in_channels,
        out_channels,
        size,
        per_axis(kernel),
        per_axis(stride),
        per_axis(padding),
        per_axis(dilation),
        groups,
    )
