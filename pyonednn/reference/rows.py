"""Softmax, normalizations and reductions.

All of them fold rows, whose terms are in row-major order. A float sum or product is in f32, in one
order: term i goes to lane `i % 16`, and in each block of 1024 terms each lane takes its terms in
turn. Those chains, block after block, are then joined in pairs, level by level.
"""

import math
from typing import Unpack

import numpy as np
from numpy.typing import DTypeLike

from pyonednn.base.errors import invalid
from pyonednn.base.parsing import S32_MAX, S32_MIN
from pyonednn.reference.functions import maximum
from pyonednn.reference.output import Attributes, Output
from pyonednn.reference.tensors import Array, f32, is_integer, logical, require_dims
from pyonednn.values.data_types import DataType
from pyonednn.values.rows import (
    ReductionAlgorithm,
    SoftmaxAlgorithm,
    checked_axis,
    checked_epsilon,
    checked_groups,
    reduced_axes,
)

_LANES, _CHAIN = 16, 64
_ZERO, _ONE = np.float32(0), np.float32(1)
_LOWEST_BINADE = -126
_POWER_OF_TWO = (0.00132647273, 0.00967151299, 0.0555073358, 0.240222424, 0.693147004, 1)


@np.errstate(all="ignore")
def softmax(
    src: object,
    axis: int = -1,
    algorithm: str = "softmax",
    *,
    dtype: DTypeLike | None = None,
    **attributes: Unpack[Attributes],
) -> Array:
    """With `d = x - max(x)` along the axis, in f32:

    softmax  exp(d) * (1 / sum(exp(d)))
    log      d - log(sum(exp(d)))

    exp is exactly 0 from about -87 down. A row that is wholly -inf gives 0, whose log is -inf.
    """
    given = logical(src, "src")
    axis, kind = checked_axis(axis, given.ndim), SoftmaxAlgorithm.of(algorithm)
    output = Output(("src",), given.dtype if dtype is None else dtype, **attributes)
    x = np.moveaxis(f32(output.quantization.dequantized("src", given)), axis, -1)
    d = below_maximum(x)
    powers = softmax_exp(d)
    total = maximum(_fold(powers), _ONE)
    v = d - _log(total) if kind is SoftmaxAlgorithm.log else powers * (_ONE / total)
    return output.finish(np.moveaxis(v, -1, axis))


def below_maximum(x: Array) -> Array:
    """Each term less its row's maximum. In a row that is wholly -inf, they stay so."""
    differences: Array = x - maximum(_extreme(x, np.fmax), np.finfo(np.float32).min)
    return differences


@np.errstate(all="ignore")
def layer_normalization(
    src: object,
    scale: object = None,
    shift: object = None,
    *,
    epsilon: float = 1e-5,
    rms: bool = False,
    dtype: DTypeLike | None = None,
    **attributes: Unpack[Attributes],
) -> Array:
    """`d * (1 / sqrt(sum(d * d) / n + epsilon)) * scale + shift` over the last dim, in f32.

    `d` is `x - sum(x) / n`, or with `rms` just `x`.
    """
    given = logical(src, "src")
    output = Output(("src",), given.dtype if dtype is None else dtype, **attributes)
    x, n = f32(output.quantization.dequantized("src", given)), np.float32(given.shape[-1])
    d = x if rms else x - _fold(x) / n
    v = d * (_ONE / np.sqrt(_fold(d * d) / n + np.float32(checked_epsilon(epsilon))))
    return output.finish(_scaled_and_shifted(v, scale, shift, axis=v.ndim - 1))


@np.errstate(all="ignore")
def group_normalization(
    src: object,
    scale: object = None,
    shift: object = None,
    *,
    groups: int,
    epsilon: float = 1e-5,
    dtype: DTypeLike | None = None,
    **attributes: Unpack[Attributes],
) -> Array:
    """`d * (1 / sqrt(mean(d * d) + epsilon)) * scale + shift` in f32, with `d = x - mean(x)`.

    Each channel of an image has the mean `sum(x) / n`, and a group has the mean of those.
    """
    given = logical(src, "src")
    groups = checked_groups(groups, given.shape)
    output = Output(("src",), given.dtype if dtype is None else dtype, **attributes)
    batch, channels, *image = given.shape
    x = f32(output.quantization.dequantized("src", given))
    x = x.reshape(batch, groups, channels // groups, math.prod(image))

    def mean(terms: Array) -> Array:
        means = _reduced(terms, ReductionAlgorithm.mean).swapaxes(-1, -2)
        return means if channels == groups else _reduced(means, ReductionAlgorithm.mean)

    d = x - mean(x)
    v = d * (_ONE / np.sqrt(mean(d * d) + np.float32(checked_epsilon(epsilon))))
    return output.finish(_scaled_and_shifted(v.reshape(given.shape), scale, shift, axis=1))


def _scaled_and_shifted(v: Array, scale: object, shift: object, axis: int) -> Array:
    for name, tensor, apply in (("scale", scale, np.multiply), ("shift", shift, np.add)):
        if tensor is not None:
            values = logical(tensor, name)
            require_dims(name, values, (v.shape[axis],))
            v = apply(v, f32(values).reshape(v.shape[axis], *[1] * (v.ndim - 1 - axis)))
    return v


@np.errstate(all="ignore")
def reduction(
    src: object,
    algorithm: str,
    dims: tuple[int, ...],
    *,
    dtype: DTypeLike | None = None,
    **attributes: Unpack[Attributes],
) -> Array:
    """Folds the dims that are 1 in `dims`, which are dst's.

    max, min  ignore NaN and never give -0. Integers without a scale or zero point stay exact.
    sum       of integers is exact: of `x - zero_point`, and rounded once, through float64, to f32
              before the scale. Straight to an integer dst, it is saturated to s32 instead.
    mean      is the sum over the count. An exact one is divided in float64.
    norms     are `sum(|x|)` and `sqrt(sum(x * x))`. Those of bytes have exact sums too.

    A scale or zero point that changes within a row is applied first, and makes the terms floats.
    """
    x, kind = logical(src, "src"), ReductionAlgorithm.of(algorithm)
    if not isinstance(dims, (tuple, list)):
        raise invalid("dims", dims, "dst's dims")
    axes = reduced_axes(x.shape, tuple(dims))
    output = Output(("src",), x.dtype if dtype is None else dtype, **attributes)
    zero_point = output.quantization.zero_point("src", x.shape, DataType.of(x.dtype))
    scale = output.quantization.scale("src", x.shape)
    length = math.prod(x.shape[axis] for axis in axes)

    def rows_of(tensor: Array) -> Array:
        return np.moveaxis(tensor, axes, range(-len(axes), 0)).reshape(*dims, length)

    varies = any(v.shape[a] != 1 for v in (zero_point, scale) if v is not None for a in axes)
    if varies or not kind._sums_exactly(DataType.of(x.dtype)):
        terms = rows_of(output.quantization.dequantized("src", x))
        return output.finish(_reduced(terms, kind)[..., 0])
    whole = rows_of(x.astype(np.int64) - (0 if zero_point is None else zero_point))
    if kind.is_norm:
        whole = np.abs(whole) if kind is ReductionAlgorithm.norm_l1 else whole * whole
    totals = whole.sum(-1)
    if kind in ("sum", "norm_l1") and scale is None and output.keeps_integers:
        return output.finish(totals.clip(S32_MIN, S32_MAX).astype(np.int32))
    v = f32(totals.astype(np.float64) / (length if kind is ReductionAlgorithm.mean else 1))
    v = np.sqrt(v) if kind is ReductionAlgorithm.norm_l2 else v
    v = v if scale is None else v * scale
    return output.finish(np.abs(v) if kind.is_norm else v)


def _reduced(terms: Array, kind: ReductionAlgorithm) -> Array:
    match kind:
        case ReductionAlgorithm.max:
            return _extreme(terms, np.fmax)
        case ReductionAlgorithm.min:
            return _extreme(terms, np.fmin)
        case ReductionAlgorithm.mul:
            return _fold(f32(terms), np.multiply)
        case ReductionAlgorithm.mean:
            return _fold(f32(terms)) / np.float32(terms.shape[-1])
        case ReductionAlgorithm.norm_l1:
            return _fold(np.abs(f32(terms)))
        case ReductionAlgorithm.norm_l2:
            root: Array = np.sqrt(_fold(np.square(f32(terms))))
            return root
    return _fold(f32(terms))


def _extreme(terms: Array, pick: np.ufunc) -> Array:
    if is_integer(terms):
        start = S32_MIN if pick is np.fmax else S32_MAX
        found: Array = pick.reduce(terms.astype(np.int32), -1, keepdims=True, initial=start)
        return found
    worst = np.float32(-np.inf if pick is np.fmax else np.inf)
    numbers = np.where(np.isnan(f32(terms)), worst, f32(terms))  # fmax keeps a signalling NaN.
    extreme: Array = pick.reduce(numbers, -1, keepdims=True, initial=worst) + _ZERO
    return extreme


def _fold(terms: Array, join: np.ufunc = np.add) -> Array:
    """Along the last axis, which stays as a dim of 1."""
    *outer, length = terms.shape
    chain = min(_CHAIN, max(1, math.ceil(length / _LANES)))
    blocks = max(1, math.ceil(length / (_LANES * chain)))
    padded = np.full((*outer, blocks * chain * _LANES), join.identity, np.float32)
    padded[..., :length] = terms
    lanes = np.full((*outer, blocks, _LANES), join.identity, np.float32)
    for turn in np.moveaxis(padded.reshape(*outer, blocks, chain, _LANES), -2, 0):
        join(lanes, turn, out=lanes)
    partials = lanes.reshape(*outer, blocks * _LANES)
    while partials.shape[-1] > 1:
        right, partials = partials[..., 1::2], partials[..., ::2].copy()
        left = partials[..., : right.shape[-1]]
        join(left, right, out=left)
    return partials


@np.errstate(all="ignore")
def softmax_exp(d: Array) -> Array:
    """For f32 up to 0: 2**n times a polynomial for 2**f, where `n + f` is `d * log2(e)`."""
    t = maximum(d * np.float32(math.log2(math.e)), np.float32(_LOWEST_BINADE))
    n = np.rint(t)
    f, power = t - n, np.zeros_like(t)
    for coefficient in _POWER_OF_TWO:
        power = power * f + np.float32(coefficient)
    return np.where(n == _LOWEST_BINADE, _ZERO, np.ldexp(power, n.astype(np.int32)))


def _log(x: Array) -> Array:
    """For `x >= 1`: with `x = 2**n * m`, the series of `log(m)` in `s = (m - 1) / (m + 1)`."""
    m, n = np.frexp(x)
    is_low = m < np.float32(math.sqrt(0.5))
    m, n = np.where(is_low, m + m, m), n - is_low
    s = (m - _ONE) / (m + _ONE)
    rest = np.zeros_like(s)
    for power in (9, 7, 5, 3):
        rest = (rest + np.float32(2 / power)) * (s * s)
    result: Array = f32(n) * np.float32(math.log(2)) + (rest * s + (s + s))
    return result
