"""Convolution, its transpose and its gradients, as one matrix product for each tap."""

import math
from collections.abc import Iterable, Sequence
from typing import Unpack

import numpy as np
from numpy.typing import DTypeLike

from pyonednn.base.errors import invalid
from pyonednn.reference.chains import accumulator, add_products, empty_sums
from pyonednn.reference.output import Attributes, Output
from pyonednn.reference.tensors import (
    Array,
    Dims,
    f32,
    logical,
    require_dims,
    require_product_types,
    store,
)
from pyonednn.reference.windows import Region, taps
from pyonednn.values.data_types import DataType
from pyonednn.values.geometry import Geometry, PerAxis, resolve_axes, resolve_transposed_axes
from pyonednn.values.memory import MemoryDesc


class _Shape:
    """A convolution's sizes, with the groups as an axis of their own."""

    def __init__(
        self, src: Dims, weights: Dims, geometry: Geometry, transposed: bool = False
    ) -> None:
        if not 3 <= len(src) <= 5:
            raise invalid("src's dims", src, "(N, C) and 1 to 3 spatial dims")
        self.is_grouped = len(weights) > len(src)
        self.weights = weights if self.is_grouped else (1, *weights)
        if len(self.weights) != len(src) + 1 or 0 in weights:
            raise invalid("weights' dims", weights, f"([G,] OC/G, IC/G, ...) to suit src {src}")
        self.groups, outputs, inputs, *kernel = self.weights
        if self.groups * inputs != src[1]:
            raise invalid("weights' dims", weights, f"([G,] OC/G, IC/G, ...) with IC = {src[1]}")
        resolve = resolve_transposed_axes if transposed else resolve_axes
        self.axes = resolve(src[2:], kernel, *geometry)
        sizes = (axis.input if transposed else axis.output for axis in self.axes)
        dst = (src[0], self.groups * outputs, *sizes)
        self.dst = MemoryDesc(dst, DataType.f32).dims

    def split(self, x: Array) -> Array:
        """(N, C, ...) as (N, G, C/G, ...)."""
        return x.reshape(x.shape[0], self.groups, x.shape[1] // self.groups, *x.shape[2:])

    def sweep(self, transposed: bool) -> Iterable[tuple[Region, Region, Region]]:
        """Each tap in its turn, with the sums that it adds to and the factors that it reads."""
        if not transposed:
            return taps(self.axes)
        return [(tap, inputs, outputs) for tap, outputs, inputs in taps(self.axes)][::-1]


def _flat(x: Array) -> Array:
    """(N, G, C/G, ...) as (N, G, C/G, pixels)."""
    return x.reshape(*x.shape[:3], math.prod(x.shape[3:]))


def _add_tap(sums: Array, matrices: Array, x: Array) -> None:
    """Adds each pixel of `x` (N, G, I, ...) times its group's matrix (G, O, I)."""
    total = add_products(_flat(sums), np.ascontiguousarray(matrices), _flat(x))
    sums[...] = total.reshape(sums.shape)


@np.errstate(all="ignore")
def convolution(
    src: object,
    weights: object,
    bias: object = None,
    *,
    strides: PerAxis = 1,
    dilates: PerAxis = 0,
    padding_l: PerAxis = 0,
    padding_r: PerAxis | None = None,
    dtype: DTypeLike,
    in_float64: bool = False,
    **attributes: Unpack[Attributes],
) -> Array:
    """`acc = sum((src - zp_src) * (weights - zp_weights))` over the taps that are in bounds.

    Weights are (OC, IC, ...) or (G, OC/G, IC/G, ...). An integer sum is exact modulo 2**32. A float
    sum is one chain of fused multiply-adds in f32: tap by tap in row-major order, and in each tap
    by input channel. `in_float64` rounds it only once instead: far quicker, but not the same bits.
    """
    geometry = (strides, dilates, padding_l, padding_r)
    output = Output(("src", "weights"), dtype, **attributes)
    return _forward(src, weights, bias, geometry, output, in_float64, transposed=False)


@np.errstate(all="ignore")
def deconvolution(
    src: object,
    weights: object,
    bias: object = None,
    *,
    strides: PerAxis = 1,
    dilates: PerAxis = 0,
    padding_l: PerAxis = 0,
    padding_r: PerAxis | None = None,
    dtype: DTypeLike,
    in_float64: bool = False,
    **attributes: Unpack[Attributes],
) -> Array:
    """As `convolution`, but tap k of input i adds to output `i * stride - padding_l + k * step`.

    The step is `dilates + 1`. An output's chain takes its taps last to first, which is its inputs'
    own order. Where no tap arrives, `acc` is 0.
    """
    geometry = (strides, dilates, padding_l, padding_r)
    output = Output(("src", "weights"), dtype, **attributes)
    return _forward(src, weights, bias, geometry, output, in_float64, transposed=True)


def _forward(
    src: object,
    weights: object,
    bias: object,
    geometry: Geometry,
    output: Output,
    in_float64: bool,
    transposed: bool,
) -> Array:
    x, w = logical(src, "src"), logical(weights, "weights")
    integer = require_product_types(x, w)
    shape = _Shape(x.shape, w.shape, geometry, transposed)
    quantization = output.quantization
    output_channels = 0b11 if shape.is_grouped else 0b1

    def per_channel(name: str, values: Array | None, allowed: int) -> Array | None:
        if values is None:
            return None
        if any(dim != 1 and not allowed >> axis & 1 for axis, dim in enumerate(values.shape)):
            raise invalid(name, values, f"mask 0 or {allowed}" if allowed else "one value")
        if values.size != 1:
            values = np.broadcast_to(values, w.shape[: allowed.bit_length()] + (1,) * (x.ndim - 1))
        return values.reshape(1, -1, *(1 for _ in shape.axes))

    src_scale = per_channel("scales['src']", quantization.scale("src", x.shape), 0)
    weights_scale = per_channel(
        "scales['weights']",
        quantization.scale("weights", w.shape, output_channels),
        output_channels,
    )
    b = None
    if bias is not None:
        b = logical(bias, "bias")
        require_dims("bias", b, shape.dst[1:2])
        b = b.reshape(1, -1, *(1 for _ in shape.axes))

    image = shape.split(quantization.centered("src", x))
    filters = quantization.centered("weights", w, output_channels).reshape(shape.weights)
    total = empty_sums(shape.dst, integer or in_float64)
    for tap, written, read in shape.sweep(transposed):
        _add_tap(shape.split(total)[written], filters[tap], image[read])
    return output.finish_product(accumulator(total, integer), src_scale, weights_scale, b)


@np.errstate(all="ignore")
def convolution_backward_data(
    diff_dst: object,
    weights: object,
    src_dims: Sequence[int],
    *,
    strides: PerAxis = 1,
    dilates: PerAxis = 0,
    padding_l: PerAxis = 0,
    padding_r: PerAxis | None = None,
    dtype: DTypeLike = "f32",
    in_float64: bool = False,
) -> Array:
    """diff_src: summed as in `deconvolution`, but by output channel, and then stored."""
    dy, w = logical(diff_dst, "diff_dst"), logical(weights, "weights")
    diff_src = MemoryDesc(src_dims, dtype)
    shape = _Shape(diff_src.dims, w.shape, (strides, dilates, padding_l, padding_r))
    require_dims("diff_dst", dy, shape.dst)
    gradient = shape.split(dy.astype(np.float64))
    transposed = w.astype(np.float64).reshape(shape.weights).swapaxes(1, 2)
    total = empty_sums(diff_src.dims, in_float64)
    for tap, written, read in shape.sweep(transposed=True):
        _add_tap(shape.split(total)[written], transposed[tap], gradient[read])
    return store(accumulator(total, integer=False), diff_src.dtype)


@np.errstate(all="ignore")
def convolution_backward_weights(
    src: object,
    diff_dst: object,
    weights_dims: Sequence[int],
    *,
    strides: PerAxis = 1,
    dilates: PerAxis = 0,
    padding_l: PerAxis = 0,
    padding_r: PerAxis | None = None,
    dtype: DTypeLike = "f32",
    bias_dtype: DTypeLike = "f32",
) -> tuple[Array, Array]:
    """(diff_weights, diff_bias): each summed in float64, rounded to f32, then stored."""
    x, dy = logical(src, "src"), logical(diff_dst, "diff_dst")
    diff_weights = MemoryDesc(weights_dims, dtype)
    shape = _Shape(x.shape, diff_weights.dims, (strides, dilates, padding_l, padding_r))
    require_dims("diff_dst", dy, shape.dst)
    image, gradient = shape.split(x.astype(np.float64)), shape.split(dy.astype(np.float64))
    total = np.zeros(shape.weights)
    for tap, outputs, inputs in taps(shape.axes):
        per_image = _flat(gradient[outputs]) @ _flat(image[inputs]).swapaxes(2, 3)
        total[tap] = per_image.sum(axis=0)
    bias_total = _flat(gradient).sum(axis=(0, 3)).reshape(-1)
    return (
        store(f32(total.reshape(diff_weights.dims)), diff_weights.dtype),
        store(f32(bias_total), DataType.of(bias_dtype, "bias_dtype")),
    )
