"""Functions of float64 from the four operations alone. NumPy's own differ between CPUs."""

import math

import numpy as np

from pyonednn.onnx.graph import Array

_TERMS = 12
_LN2 = 0.6931471805599453
_MOST_BINADES = 2000


def sine(x: Array) -> Array:
    """For `abs(x) <= pi / 2`."""
    ratio = np.ones_like(x)
    for n in range(2 * _TERMS, 0, -2):
        ratio = 1 - ratio * x * x / (n * (n + 1))
    result: Array = x * ratio
    return result


def power(x: Array, y: Array) -> Array:
    """The C standard fixes the sign, and every result that comes of a 0, an infinity or a NaN."""
    usual = np.power(x, y + np.zeros_like(x))  # An array keeps NumPy from its shortcuts.
    is_plain = np.isfinite(x) & (x != 0) & np.isfinite(y) & ~np.isnan(usual)
    binades = np.where(is_plain, y * _log2(np.abs(x)), 0).clip(-_MOST_BINADES, _MOST_BINADES)
    result: Array = np.where(is_plain, np.copysign(_exp2(binades), usual), usual)
    return result


def _log2(x: Array) -> Array:
    mantissa, exponent = np.frexp(x)
    is_low = mantissa < math.sqrt(0.5)
    mantissa = np.where(is_low, 2 * mantissa, mantissa)
    s, ratio = (mantissa - 1) / (mantissa + 1), np.zeros_like(x)
    for n in range(2 * _TERMS - 1, 0, -2):
        ratio = ratio * s * s + 2 / n
    result: Array = (exponent - is_low) + s * ratio / _LN2
    return result


def _exp2(x: Array) -> Array:
    whole = np.rint(x)
    rest, total = (x - whole) * _LN2, np.ones_like(x)
    for n in range(_TERMS, 0, -1):
        total = 1 + total * rest / n
    result: Array = np.ldexp(total, whole.astype(np.int32))
    return result
