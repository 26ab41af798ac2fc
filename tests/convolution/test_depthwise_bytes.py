"""Depthwise reads bytes in place, and with AVX-512 and VNNI it multiplies columns of them."""

import numpy as np
import pytest

import pyonednn as dnn
from support import convolutions
from support.engines import INT8_ISAS, engine_for
from support.tensors import random_values

WITHOUT_AND_WITH_VBMI = ("avx512_core_vnni", "avx512_core_bf16")
ZERO_POINT = dnn.PrimitiveAttr(zero_points={"src": 0})


def request(channels=32, kernel=(3, 3), src="u8", multiplier=1, layout="axb", **others):
    return {
        "src": dnn.MemoryDesc((1, channels, *[4] * (len(kernel) - 1), 17), src, layout),
        "weights": dnn.MemoryDesc((channels, multiplier, 1, *kernel), "s8", "any"),
        "dst": "s32",
        "padding_l": [taps // 2 for taps in kernel],
    } | others


@pytest.mark.parametrize(
    "given",
    [
        request(),
        request(37, src="s8", strides=2, attr=ZERO_POINT),
        request(5, (5, 4), multiplier=3, dilates=(0, 1), attr=ZERO_POINT),
        request(18, (2, 3, 3), src="s8", layout="abx"),
        request(18, (7, 2), layout="aBx8b"),
    ],
)
@pytest.mark.parametrize("isa", WITHOUT_AND_WITH_VBMI)
def test_bytes_are_exact_and_unpack(given, isa):
    engine = engine_for(isa)
    weights = random_values(np.random.default_rng(0), given["weights"].dims, "s8")
    pd = convolutions.check_exact(given, engine, "depthwise", weights=weights)
    assert "16x4 s8" in str(pd.weights_desc)
    np.testing.assert_array_equal(dnn.reorder(weights, pd.weights_desc).numpy(), weights)


@pytest.mark.parametrize(
    "given",
    [
        request(attr=ZERO_POINT),
        request(3, (5, 5), attr=ZERO_POINT),
        request(49, (5, 5), strides=2, padding_l=(1, 4), padding_r=(3, 2), attr=ZERO_POINT),
        request(16, (7, 7), dilates=(0, 1), padding_l=(3, 6)),
        request(24, (3, 2), strides=(1, 3), padding_l=(4, 2)),
        request(19, (1, 3), padding_l=0, dilates=(0, 2)),
        request(19, (3, 1), attr=ZERO_POINT),
        request(64, (2, 7)),  # Words with AVX-512 too, whose weights fill the registers.
    ],
)
@pytest.mark.parametrize("isa", [*INT8_ISAS, "avx512_core_bf16"])
def test_windows_are_read_in_place_and_never_beyond_the_source(given, isa):
    pd = convolutions.check_exact(given, engine_for(isa, emulate=True), "depthwise")
    assert "src is read in place" in pd.explain()


@pytest.mark.parametrize(
    "given",
    [
        request(kernel=(1, 9)),
        request(attr=dnn.PrimitiveAttr(zero_points={"src": 2})),
        request(weights=dnn.MemoryDesc((32, 1, 1, 3, 3), "u8", "any")),
    ],
)
def test_the_rest_takes_words(given):
    pd = convolutions.check_exact(given, engine_for("avx512_core_vnni"), "depthwise")
    assert "16x2 s16" in str(pd.weights_desc)
