"""Sums of products. A float one is a chain of fused multiply-adds, each rounded once to f32."""

import numpy as np

from pyonednn.reference.tensors import Array, Dims, f32

_CACHED_SUMS = 1 << 14
# Narrowing a float64 to a normal f32 drops these bits, and is a tie if they have this value.
_DROPPED_BITS, _TIE = (1 << 29) - 1, 1 << 28
# From this size up, a product of two f32 is a multiple of the least subnormal.
_COARSE_PRODUCT = 2.0**-101


def empty_sums(dims: Dims, in_float64: bool) -> Array:
    """Zeros to add products to. float64 sums 8-bit products exactly, and any others quickly."""
    return np.zeros(dims, np.float64 if in_float64 else np.float32)


@np.errstate(all="ignore")
def add_products(sums: Array, a: Array, b: Array) -> Array:
    """`sums + a @ b`, for f32 values held in float64. f32 sums take their terms in order."""
    if sums.dtype == np.float64:
        total: Array = sums + a @ b
        return total
    total = sums.copy()
    dims = (*sums.shape, a.shape[-1])
    rows = np.broadcast_to(a[..., None, :], dims)
    columns = np.broadcast_to(np.ascontiguousarray(b).swapaxes(-1, -2)[..., None, :, :], dims)
    _continue_chains(total, rows, columns, _least_size(a) * _least_size(b) < _COARSE_PRODUCT)
    return total


def accumulator(sums: Array, integer: bool) -> Array:
    """As s32, modulo 2**32, or as f32, where a sum that has underflowed to -0 becomes 0."""
    return sums.astype(np.int64).astype(np.int32) if integer else f32(sums) + np.float32(0)


def _continue_chains(sums: Array, a: Array, b: Array, may_underflow: bool) -> None:
    """In place. The last axis of `a` and `b` has the terms, and the others are those of `sums`."""
    if sums.size > _CACHED_SUMS:
        axis = next(axis for axis, dim in enumerate(sums.shape) if dim > 1)
        for half in zip(*(np.array_split(x, 2, axis) for x in (sums, a, b)), strict=True):
            _continue_chains(half[0], half[1], half[2], may_underflow)
        return
    product, total = np.empty(sums.shape), np.empty(sums.shape)
    for term in range(a.shape[-1]):
        np.multiply(a[..., term], b[..., term], out=product)  # Exact, in 48 bits.
        np.add(product, sums, out=total)
        # Rounding twice misleads only from a tie, and a subnormal has its ties elsewhere.
        doubtful = total.view(np.int64) & _DROPPED_BITS == _TIE
        if may_underflow:
            doubtful |= np.abs(total) < np.finfo(np.float32).smallest_normal
        if doubtful.any():
            total[doubtful] = _sum_rounded_to_odd(product[doubtful], sums[doubtful])
        sums[...] = total


def _sum_rounded_to_odd(x: Array, y: Array) -> Array:
    """Of the two float64 around an inexact sum, the odd one. It narrows as the true sum would."""
    total = x + y
    part = total - x
    error = (x - (total - part)) + (y - part)
    is_even = total.view(np.int64) & 1 == 0
    return np.where(is_even & (error != 0), np.nextafter(total, error * np.inf), total)


def _least_size(x: Array) -> float:
    """Of the values other than zero."""
    sizes = np.abs(x)
    return float(sizes.min(initial=np.inf, where=sizes > 0))
