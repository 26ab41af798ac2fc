"""The reference's conversions, functions and post-ops, against known answers."""

import math
from math import inf, nan

import ml_dtypes
import numpy as np
import pytest

from pyonednn import (
    BinaryAlgorithm,
    EltwiseAlgorithm,
    InvalidArguments,
    MemoryDesc,
    PostOps,
    PrimitiveAttr,
    reference,
)

DOWN = PrimitiveAttr(round_mode="down")


@pytest.mark.parametrize(
    ("values", "dtype", "keywords", "expected"),
    [
        ([inf, 3e9, -inf, nan], "u8", {}, [255, 255, 0, 0]),
        ([inf, -inf, nan], "s32", {}, [2147483520, -(2**31), -(2**31)]),
        ([0.5, 1.5, 2.5, -0.5, -1.5], "s8", {}, [0, 2, 2, 0, -2]),
        ([0.5, 1.9, -0.1], "s8", {"attr": DOWN}, [0, 1, -1]),
        ([0.5, 1.5, 127, nan], "s8", {"zero_points": {"dst": 1}}, [1, 3, 127, -128]),
        ([inf, -inf], "s32", {"zero_points": {"dst": 200}}, [2**31 - 1, 200 - 2**31]),
        ([65519, 65520, 2**-24], "f16", {}, [65504, inf, 2**-24]),
    ],
)
def test_stores(values, dtype, keywords, expected):
    assert reference.reorder(np.float32(values), dtype=dtype, **keywords).tolist() == expected


def test_bf16_rounds_to_even_and_flushes():
    pairs = {
        0x3F808000: 0x3F80,
        0x3F818000: 0x3F82,
        0x3F808001: 0x3F81,
        0x807FFFFF: 0x8000,
        0x7F7FFFFF: 0x7F80,
        0x7F800001: 0x7FC0,
    }
    got = reference.reorder(np.uint32(list(pairs)).view(np.float32), dtype="bf16")
    assert got.dtype == ml_dtypes.bfloat16
    assert got.view(np.uint16).tolist() == list(pairs.values())


def test_s32_passes_through_f32_only_with_a_float_step():
    src = np.int32([2**24 + 1, 2**31 - 1])
    assert reference.reorder(src).tolist() == src.tolist()
    assert reference.reorder(src, zero_points={"dst": 2}).tolist() == [2**24 + 3, 2**31 - 1]
    assert reference.reorder(src, scales={"src": 1}).tolist() == [2**24, 2147483520]


def test_steps_are_not_fused_and_dst_takes_a_reciprocal():
    near_one = 1 + 2**-12  # Its square loses 2**-24 in f32.
    assert reference.eltwise(np.float32([near_one]), "linear", near_one, -1).item() == 2**-11
    assert reference.reorder(np.float32([41]), scales={"dst": 41}).item() == 1 - 2**-24


def test_a_mask_places_the_values():
    src, scales = np.ones((2, 2), np.float32), {"src": [1, 2]}
    got = reference.reorder(src, attr=PrimitiveAttr(scales={"src": 1}), scales=scales)
    assert got.tolist() == [[1, 1], [2, 2]]
    assert reference.reorder(src[:1], scales=scales).tolist() == [[1, 2]]
    with pytest.raises(InvalidArguments, match="mask"):
        reference.reorder(src, scales=scales)


# With alpha = 0.25 and beta = 2.
FORMULAS = {
    "relu": lambda x: x if x > 0 else x / 4,
    "linear": lambda x: x / 4 + 2,
    "clip": lambda x: min(max(x, 0.25), 2),
    "clip_v2": lambda x: min(max(x, 0.25), 2),
    "abs": abs,
    "square": lambda x: x * x,
    "sqrt": lambda x: math.sqrt(x) if x > 0 else nan,
    "round": round,
    "hardsigmoid": lambda x: min(max(x / 4 + 2, 0), 1),
    "hardswish": lambda x: x * min(max(x / 4 + 2, 0), 1),
    "elu": lambda x: x if x > 0 else (math.exp(x) - 1) / 4,
    "tanh": math.tanh,
    "exp": math.exp,
    "log": lambda x: math.log(x) if x > 0 else nan,
    "logistic": lambda x: 1 / (1 + math.exp(-x)),
    "pow": lambda x: x * x / 4,
    "swish": lambda x: x / (1 + math.exp(-x / 4)),
    "soft_relu": lambda x: 4 * math.log(1 + math.exp(x / 4)),
    "mish": lambda x: x * math.tanh(math.log(1 + math.exp(x))),
    "erf": math.erf,
    "sin": math.sin,
    "cos": math.cos,
    "atan": math.atan,
    "gelu_erf": lambda x: x / 2 * (1 + math.erf(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x / 2 * (1 + math.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))),
}


@pytest.mark.parametrize("algorithm", EltwiseAlgorithm)
def test_eltwise_formulas(algorithm):
    points = [-9, -4.5, -0.5, 0.125, 1, 2.5, 7]
    got = reference.eltwise(np.float32([*points, nan]), algorithm, 0.25, 2)
    expected = [*map(FORMULAS[algorithm], points), nan]
    np.testing.assert_allclose(got, expected, rtol=2**-24, atol=1e-15)


def test_relu_keeps_negative_zero_and_clears_infinity():
    got = reference.eltwise(np.float32([-0.0, -1, -inf]), "relu")
    assert got.tobytes() == np.float32([-0.0, 0, 0]).tobytes()


@pytest.mark.parametrize("algorithm", BinaryAlgorithm)
def test_binary(algorithm):
    expected = {
        "add": [3, 4, 6, nan, nan],
        "sub": [-1, 0, 2, nan, nan],
        "mul": [2, 4, 8, nan, nan],
        "div": [0.5, 1, 2, nan, nan],
        "max": [2, 2, 4, nan, 1],
        "min": [1, 2, 2, nan, 1],
        "ge": [0, 1, 1, 0, 0],
        "gt": [0, 0, 1, 0, 0],
        "le": [1, 1, 0, 0, 0],
        "lt": [1, 0, 0, 0, 0],
        "eq": [0, 1, 0, 0, 0],
        "ne": [1, 0, 1, 1, 1],
    }
    got = reference.binary(np.float32([1, 2, 4, nan, 1]), np.float32([2, 2, 2, 2, nan]), algorithm)
    np.testing.assert_array_equal(got, expected[algorithm])


def test_binary_dequantizes_and_broadcasts_both():
    quantized = {"scales": {"src0": 2, "src1": 10}, "zero_points": {"src0": 1}}
    got = reference.binary(np.uint8([[2], [3]]), np.int8([[1, 2]]), "add", **quantized)
    assert got.tolist() == [[12, 22], [14, 24]]


def test_each_sum_reads_the_old_dst():
    chain = PostOps().sum(dtype="s8").eltwise("relu").sum(2, zero_point=-4, dtype="s8")
    old = np.uint8([255, 3])
    got = reference.reorder(
        np.float32([-5, 1]), dtype="u8", attr=PrimitiveAttr(post_ops=chain), dst=old
    )
    assert (got.tolist(), old.tolist()) == ([0 + 2 * 3, 4 + 2 * 7], [255, 3])


def test_post_ops_with_operands():
    chain = PostOps().depthwise("scale_shift").depthwise("prelu").prelu(0b100)
    chain = chain.binary("sub", MemoryDesc((1, 1, 2), "s8"))
    operands = {0: ([2, 3], [1, 0]), 1: [0.5, 2], 2: [10, 100], 3: np.int8([[[1, 2]]])}
    src = np.float32([[[-1, 1], [1, -1]]])
    got = reference.reorder(src, attr=PrimitiveAttr(post_ops=chain), post_ops=operands)
    assert got.tolist() == [[[-6, 1], [2, -602]]]


def test_prelu_and_its_gradients():
    src, slopes = np.float32([[-2, 0], [3, -4], [-1, 5]]), np.float32([[0.5, 2]])
    assert reference.prelu(src, slopes).tolist() == [[-1, 0], [3, -8], [-0.5, 5]]
    diff_src, diff_weights = reference.prelu_backward(
        src, slopes, np.float32([[1, 2], [3, 4], [5, 6]])
    )
    assert diff_src.tolist() == [[0.5, 4], [3, 8], [2.5, 6]]
    assert diff_weights.tolist() == [[-7, -16]]
