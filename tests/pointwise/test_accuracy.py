"""The transcendental functions against float64, over all of f32 and for any parameters."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from pyonednn.reference.functions import _TRANSCENDENTAL as IN_FLOAT64
from pyonednn.values.post_ops import Eltwise
from support import strategies
from support.pointwise import SPECIAL_VALUES, apply_eltwise
from support.tensors import assert_same_bits

LARGEST = float(np.finfo(np.float32).max)
finite = st.floats(width=32, allow_nan=False, allow_infinity=False)
parameters = finite | st.floats(-8, 8, width=32)


def every_nth_f32(step, start=0):
    return np.arange(start, 2**32, step, dtype=np.uint64).astype(np.uint32).view(np.float32)


@np.errstate(all="ignore")
def share_of_the_bound(x, algorithm, alpha=None, beta=None):
    """Each result's error over the error allowed. NaN and infinities must be where they belong."""
    function = Eltwise(algorithm, alpha, beta)
    got = apply_eltwise(x, algorithm, alpha, beta).astype(np.float64)
    y = IN_FLOAT64[algorithm](x.astype(np.float64), function.alpha, function.beta)
    np.testing.assert_array_equal(x[np.isnan(got) != np.isnan(y)], [])
    # An overflow counts as the next number up, so that it is right only near the edge or past it.
    got, y = (np.nan_to_num(np.clip(values, -(2.0**128), 2.0**128)) for values in (got, y))
    bound = np.maximum(1e-6 * abs(y), 1e-7)
    if algorithm == "pow":
        bound += np.nan_to_num(2e-7 * abs(y * np.log(abs(y))))
    return abs(got - y) / bound


def assert_accurate(x, *function):
    with np.errstate(over="ignore"):
        x = np.concatenate((x.astype(np.float32), SPECIAL_VALUES))
    shares = share_of_the_bound(x, *function)
    assert shares.max() <= 1, f"at x = {x[shares.argmax()]!r}"


@pytest.mark.parametrize("algorithm", IN_FLOAT64)
def test_usual_forms(algorithm):
    assert_accurate(every_nth_f32(20011), algorithm)
    assert_accurate(np.linspace(-8, 8, 200_001), algorithm)
    assert_accurate(np.linspace(-110, 110, 100_001), algorithm)


@pytest.mark.parametrize("algorithm", ["sin", "cos"])
def test_wide_angles_near_the_zeros(algorithm):
    assert_accurate(np.arange(0, 2**22 / np.pi * 2 + 9, 7) * np.pi / 2, algorithm)


@pytest.mark.parametrize("algorithm", ["elu", "swish", "soft_relu"])
@given(alpha=parameters.filter(bool))
def test_any_alpha(algorithm, alpha):
    assert_accurate(every_nth_f32(1_000_003), algorithm, alpha)
    assert_accurate(np.linspace(-120, 120, 5001) / alpha, algorithm, alpha)


@settings(max_examples=2 * settings().max_examples)
@given(
    alpha=st.just(1.0) | parameters.filter(bool),
    beta=parameters | st.integers(-12, 12).map(lambda n: n / 2) | st.integers(-999, 999),
)
def test_any_power(alpha, beta):
    assert_accurate(every_nth_f32(1_000_003), "pow", alpha, beta)
    with np.errstate(all="ignore"):
        bases = np.exp(np.linspace(-200, 200, 4001) / beta)
    assert_accurate(np.concatenate((bases, -bases[::7])), "pow", alpha, beta)


@pytest.mark.parametrize("algorithm", IN_FLOAT64)
@pytest.mark.parametrize("alpha", [1, -2, 0.25])
def test_zeros_infinities_and_nan(algorithm, alpha):
    x = np.float32([0, -0.0, np.inf, -np.inf, np.nan, LARGEST, -LARGEST])
    x = x[:5] if algorithm == "log" else x
    got, expected = apply_eltwise(x, algorithm, alpha), dnn.reference.eltwise(x, algorithm, alpha)
    if algorithm == "soft_relu":  # Its value at 0 is irrational.
        got, expected = got[2:], expected[2:]
    assert_same_bits(got, expected)


@pytest.mark.parametrize("beta", [0, 1, 2, 3, 6, 7, 0.5, 1.5, 2.0**24 + 2, LARGEST, 1e-45])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("alpha", [1, -3, 0])
def test_special_powers(alpha, sign, beta):
    x = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan])
    function = ("pow", alpha, sign * beta)
    assert_same_bits(apply_eltwise(x, *function), dnn.reference.eltwise(x, *function))


@pytest.mark.parametrize(("algorithm", "low"), [("tanh", -1), ("logistic", 0)])
def test_sigmoids_stay_in_their_range(algorithm, low):
    y = apply_eltwise(np.linspace(-100, 100, 1_000_001, dtype=np.float32), algorithm)
    assert (y.min(), y.max()) == (low, 1)


def test_every_algorithm_is_either_exact_or_bounded():
    assert sorted([*strategies.EXACT_ELTWISE, *IN_FLOAT64]) == sorted(dnn.EltwiseAlgorithm)
