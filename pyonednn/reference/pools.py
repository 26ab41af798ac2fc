"""Pooling."""

import math
from typing import Unpack

import numpy as np
from numpy.typing import DTypeLike

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.reference.functions import maximum
from pyonednn.reference.output import Attributes, Output
from pyonednn.reference.quantization import Scaling
from pyonednn.reference.tensors import Array, Dims, f32, is_integer, logical
from pyonednn.reference.windows import taps, windows
from pyonednn.values.data_types import DataType
from pyonednn.values.geometry import Axis, PerAxis, resolve_axes
from pyonednn.values.memory import MemoryDesc

_ALGORITHMS = ("max", "avg_include_padding", "avg_exclude_padding")
_BLOCK_TAPS = 64


@np.errstate(all="ignore")
def pooling(
    src: object,
    algorithm: str,
    kernel: PerAxis,
    *,
    strides: PerAxis = 1,
    dilates: PerAxis = 0,
    padding_l: PerAxis = 0,
    padding_r: PerAxis | None = None,
    dtype: DTypeLike | None = None,
    **attributes: Unpack[Attributes],
) -> Array:
    """Folds each window's in-bounds taps, in row-major order.

    max      dequantizes src, starts at -inf and takes `w if w > v else v`, so it ignores NaN. A
             window with no tap in bounds gives the lowest finite value of src's type, dequantized.
    average  is `sum / count * scale`, where the count is the kernel's volume or the taps in bounds.
             Integers, less their zero point, are summed exactly and divided in float64; the mean
             is rounded to f32. Floats stay in f32: each 64 taps are summed in order, and those
             sums are added in pairs, level by level.
    """
    x = logical(src, "src", range(3, 6))
    if not isinstance(algorithm, str) or algorithm.removeprefix("pooling_") not in _ALGORITHMS:
        raise invalid("algorithm", algorithm, f"one of {', '.join(_ALGORITHMS)}")
    axes = resolve_axes(x.shape[2:], kernel, strides, dilates, padding_l, padding_r, pooling=True)
    dims = MemoryDesc((*x.shape[:2], *(axis.output for axis in axes)), x.dtype).dims
    output = Output(("src",), x.dtype if dtype is None else dtype, **attributes)
    if algorithm.endswith("max"):
        return output.finish(_maxima(x, axes, dims, output.quantization))
    counts_padding = algorithm.endswith("include_padding")
    return output.finish(_averages(x, axes, dims, output.quantization, counts_padding))


def _maxima(x: Array, axes: tuple[Axis, ...], dims: Dims, quantization: Scaling) -> Array:
    real = quantization.dequantized("src", x)
    best = np.full(dims, -np.inf)  # float64 holds every type's values exactly.
    has_taps = np.zeros(dims[2:], bool)
    for _, outputs, inputs in taps(axes):
        best[outputs] = maximum(best[outputs], real[inputs].astype(np.float64))
        has_taps[outputs] = True
    if not has_taps.all():
        lowest = np.full(x.shape[:2] + (1,) * len(axes), DataType.of(x.dtype).range[0], x.dtype)
        best = np.where(has_taps, best, quantization.dequantized("src", lowest))
    return best.astype(real.dtype if is_integer(real) else np.float32)


def _averages(
    x: Array, axes: tuple[Axis, ...], dims: Dims, quantization: Scaling, counts_padding: bool
) -> Array:
    zero_point = quantization.zero_point("src", x.shape, DataType.of(x.dtype))
    scale = quantization.scale("src", x.shape)
    totals = np.zeros(dims, np.int64 if is_integer(x) else np.float32)
    counts = np.zeros(dims[2:], np.int64)
    for outputs, values in windows(x, axes):
        tap_axes = tuple(range(x.ndim, values.ndim))
        counts[outputs] = math.prod(values.shape[x.ndim :])
        totals[outputs] = (
            values.sum(tap_axes, np.int64) if is_integer(x) else _sum_in_blocks(values, x.ndim)
        )
    if zero_point is not None:
        totals -= zero_point * counts
    if counts_padding:
        counts[...] = math.prod(axis.kernel for axis in axes)
    elif not counts.all():
        raise InvalidArguments("avg_exclude_padding: a window lies wholly in the padding")
    means = f32(totals / counts) if is_integer(x) else totals / f32(counts)
    return means if scale is None else means * scale


def _sum_in_blocks(values: Array, rank: int) -> Array:
    """The f32 sum over all axes after the first `rank`."""
    every_output, window = (slice(None),) * rank, values.shape[rank:]
    count = math.prod(window)
    sums = np.zeros((*values.shape[:rank], math.ceil(count / _BLOCK_TAPS)), np.float32)
    for place in range(min(count, _BLOCK_TAPS)):
        one_of_each_block = np.unravel_index(np.arange(place, count, _BLOCK_TAPS), window)
        terms = f32(values[every_output + one_of_each_block])
        sums[..., : terms.shape[-1]] += terms
    while sums.shape[-1] > 1:
        right = sums[..., 1::2]
        sums = sums[..., ::2].copy()
        sums[..., : right.shape[-1]] += right
    return sums[..., 0]
