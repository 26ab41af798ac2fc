"""One fused multiply-add, where rounding twice would mislead, against rational arithmetic."""

import functools
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import pyonednn as dnn
from support.engines import engine_for
from support.tensors import assert_same_bits

LARGEST = float(np.finfo(np.float32).max)
EDGES = (0, 2.0**-149, 2.0**-126, 2.0**-75, 1, 1 + 2.0**-23, LARGEST, math.inf, math.nan)


def exact_fma(a, b, c):
    """As the last term of a sum, whose zero has no sign."""
    if not all(map(math.isfinite, (a, b, c))):
        return a * b + c
    value = Fraction(a) * Fraction(b) + Fraction(c)
    # The denominator is a power of two.
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    unit = Fraction(2) ** max(exponent - 23, -149)
    rounded = float(round(value / unit) * unit)
    return rounded if abs(rounded) <= LARGEST else math.copysign(math.inf, rounded)


def near_ties(rng, addends):
    """Each product is half a unit of its addend: exactly, or but for less than f64 can keep."""
    # 2**46 - 1 and 2**32 + 1 have factors that f32 holds.
    factors = [(2**23 + 1, 2**23 - 1, 46), (641, 6700417, 32), (1, 1, 0)]
    for c, (a, b, bits) in itertools.product(addends.tolist(), factors):
        half_unit = max(math.frexp(c)[1] - 24, -149) - 1
        shift = half_unit // 2
        sign = rng.choice((-1, 1))
        yield sign * math.ldexp(a, shift - 23), math.ldexp(b, half_unit - shift + 23 - bits), c


@functools.cache
def cases():
    """Rows of a, b, c and the result."""
    rng = np.random.default_rng(0)
    finite = rng.integers(1, 0x7F800000, 60), rng.integers(1, 0x800002, 60)
    addends = np.concatenate([*finite, [0x7F7FFFFF] * 6, [0x7FFFFF] * 6]).astype("u4").view("f4")
    hard = list(near_ties(rng, addends * rng.choice(np.float32([-1, 1]), addends.size)))
    edges = itertools.product((*EDGES, -1, -(2.0**-75), -math.inf), EDGES, (*EDGES, -LARGEST))
    # An easy case takes the careful path only beside a hard one.
    easy = rng.standard_normal((len(hard), 3))
    rows = np.float32(rng.permutation(np.concatenate([hard, list(edges), easy])))
    return np.float32([(*row, exact_fma(*row)) for row in rows.tolist()]).T


def as_depthwise(pixels):
    """Each channel is a case, and each of its outputs c * 1 + a * b."""
    a, b, c, result = cases()
    src = np.repeat(np.stack([c, a], axis=1), pixels, axis=1)[None]
    weights = np.stack([np.ones_like(b), b], axis=1)[:, None, None]
    return src, weights, np.repeat(result[None, :, None], pixels, axis=2)


@np.errstate(all="ignore")
def test_the_cases_catch_a_second_rounding():
    a, b, c, result = cases()
    twice = np.float32(a.astype(float) * b + c)
    missed = result[(twice != result) & ~np.isnan(result)]
    assert np.count_nonzero(abs(missed) < 2.0**-126) > 20
    assert np.count_nonzero(abs(missed) > 2.0**-126) > 20
    assert np.any(np.isinf(twice) & np.isfinite(result))


def test_the_reference_rounds_once():
    src, weights, expected = as_depthwise(1)
    assert_same_bits(dnn.reference.convolution(src, weights, dtype="f32"), expected)


# Six pixels leave too few registers free.
@pytest.mark.parametrize(("pixels", "emulate"), [(1, False), (6, False), (1, True)])
@pytest.mark.parametrize("isa", ["sse41", "avx", "avx2", "avx512_core"])
def test_each_isa_rounds_once(isa, pixels, emulate):
    src, weights, expected = as_depthwise(pixels)
    pd = dnn.ConvolutionForward.PrimitiveDesc(
        src=dnn.MemoryDesc(src.shape, "f32"),
        weights=dnn.MemoryDesc(weights.shape, "f32"),
        dst="f32",
        dilates=pixels - 1,
        engine=engine_for(isa, emulate=emulate),
    )
    assert pd.impl_info == f"depthwise:{isa}"
    assert_same_bits(dnn.ConvolutionForward(pd).execute(src=src, weights=weights), expected)
