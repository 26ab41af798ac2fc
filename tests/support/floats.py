"""Checks of float convolutions. Only bf16 products may round differently from the reference's."""

import math

import numpy as np

from support import convolutions
from support.sums import assert_close_sum
from support.tensors import assert_gaps_untouched, random_values


def at_the_edges(rng, dims, dtype):
    """f32 whose products underflow or cancel, among zeros of both signs."""
    if dtype != "f32":
        return random_values(rng, dims, dtype)
    sizes = rng.choice((0, 2.0**-80, 2.0 ** rng.choice((-80, -70, 0))), dims)
    return (sizes * rng.choice((-1, 1, -1 - 2.0**-23, 1.7), dims)).astype(np.float32)


def whole_numbers(rng, dims, dtype):
    """Small enough that no sum of products rounds, in whatever order it is taken."""
    if dtype.is_integer:
        return random_values(rng, dims, dtype)
    return rng.integers(-7, 8, dims).astype(dtype.numpy)


def check_whole_numbers(request, engine, implementation, seed=0):
    """With exact sums, the whole epilogue must give the reference's values."""
    pd, got, expected = convolutions.run(request, engine, seed, whole_numbers)
    assert pd.impl_info == f"{implementation}:{engine.isa}"
    np.testing.assert_array_equal(got.numpy().astype(float), expected.astype(float))
    assert_gaps_untouched(got)
    return pd


def check_rounding(request, engine, implementation, seed=0):
    """With any values, the bare sum stays as near to float64's as its length allows."""
    bare = request | {"bias": None, "dst": "f32", "attr": None}
    pd, got, expected = convolutions.run(bare, engine, seed, in_float64=True)
    assert pd.impl_info == f"{implementation}:{engine.isa}"
    *_, magnitude = convolutions.run(
        bare, engine, seed, lambda *how: abs(random_values(*how)), in_float64=True
    )
    terms = math.prod(pd.weights_desc.dims) // pd.dst_desc.dims[1]
    assert_close_sum(got, expected, magnitude, terms)
