"""Post-op chains and attributes."""

import math

import numpy as np
import pytest

from pyonednn import InvalidArguments, MemoryDesc, PostOps, PrimitiveAttr
from pyonednn.values.post_ops import BinaryOp, Depthwise, Eltwise, Prelu, Sum

DST = MemoryDesc((2, 8, 3, 5), "u8", "nhwc")


def test_each_call_gives_a_longer_chain():
    start = PostOps().sum(0.5)
    chain = start.eltwise("eltwise_relu").binary("binary_add", DST).prelu(2).depthwise("prelu")
    entries = [Sum(0.5), Eltwise("relu"), BinaryOp("add", DST), Prelu(2), Depthwise("prelu")]
    assert list(chain) == entries
    assert (len(start), chain[:1], chain[-2]) == (1, start, Prelu(2))


def test_a_chain_holds_32_entries():
    with pytest.raises(InvalidArguments, match=r"post_ops\[32\].*at most 32"):
        PostOps([Sum()] * 32).sum()


def test_floats_are_f32_and_compare_by_bits():
    assert Sum(0.1) == Sum(np.float32(0.1))
    assert Eltwise("linear", 1, 0.0) != Eltwise("linear", 1, -0.0)
    assert Eltwise("tanh", 3, 4) == Eltwise("tanh")


@pytest.mark.parametrize(
    ("algorithm", "alpha", "beta"),
    [
        ("relu", 0, 0),
        ("swish", 1, 0),
        ("hardswish", float(np.float32(1 / 6)), 0.5),
        ("clip", -math.inf, math.inf),
    ],
)
def test_usual_forms(algorithm, alpha, beta):
    assert (Eltwise(algorithm).alpha, Eltwise(algorithm).beta) == (alpha, beta)


@pytest.mark.parametrize(
    "arguments",
    [("clip", 2, 1), ("soft_relu", 0), ("relu", math.nan), ("relu", 1e39), ("elu", "1")],
)
def test_wrong_parameters(arguments):
    with pytest.raises(InvalidArguments, match=arguments[0]):
        Eltwise(*arguments)


@pytest.mark.parametrize(
    ("entry", "dst", "int8", "rule"),
    [
        (Sum(dtype="f32"), DST, True, "size of u8"),
        (Sum(dtype="s8"), DST, True, "one type"),
        (Sum(zero_point=1), DST.like(dtype="f32"), True, "integer type"),
        (Sum(zero_point=1), DST, False, "int8 primitive"),
        (BinaryOp("add", MemoryDesc((8,), "f32")), DST, True, "rank"),
        (BinaryOp("add", MemoryDesc((1, 4, 1, 1), "f32")), DST, True, "1 or that of dst"),
        (Prelu(16), DST, True, "lacks"),
        (Depthwise("prelu"), MemoryDesc((8,), "u8"), True, "no channel dim"),
    ],
)
def test_a_broken_rule_names_its_entry(entry, dst, int8, rule):
    PostOps([Sum()]).check(dst, int8=int8)
    with pytest.raises(InvalidArguments, match=rf"post_ops\[1\].*{rule}"):
        PostOps([Sum(), entry]).check(dst, int8=int8)


def test_operand_descs():
    free = MemoryDesc((1, 8, 3, 5), "s8", "any")
    chain = PostOps().sum().binary("add", free).prelu(0b1010).depthwise("scale_shift")
    channels = MemoryDesc((1, 8, 1, 1), "f32")
    assert chain.operand_descs(DST) == (
        (),
        (MemoryDesc(free.dims, "s8", "nhwc"),),
        (MemoryDesc((1, 8, 1, 5), "f32", "nhwc"),),
        (channels, channels),
    )


def test_a_broadcast_dim_is_never_blocked():
    scalar = MemoryDesc((1, 1, 1, 1), "f32", "any")
    chain = PostOps().binary("add", scalar).binary("add", MemoryDesc(DST.dims, "u8", "any"))
    blocked = MemoryDesc(DST.dims, "u8", "nChw16c")
    assert chain.operand_descs(blocked) == ((MemoryDesc(scalar.dims, "f32"),), (blocked,))


def test_attributes_own_their_masks():
    masks = {"src": 0, "weights": np.int64(1)}
    attr = PrimitiveAttr(scales=masks)
    masks["src"] = 2
    assert attr == PrimitiveAttr(scales={"weights": 1, "src": 0})
    assert attr != attr.replace(round_mode="down")
    assert attr != PrimitiveAttr(zero_points=attr.scales)
    with pytest.raises(TypeError):
        attr.scales["src"] = 2


def test_a_value_in_place_of_a_mask():
    with pytest.raises(InvalidArguments, match=r"scales\['src'\].*values go to execute"):
        PrimitiveAttr(scales={"src": 0.02})


def test_check_masks():
    attr = PrimitiveAttr(scales={"weights": 1}, zero_points={"src": 0})
    attr.check_masks("Matmul", scales={"weights": (0, 1)}, zero_points={"src": (0,)})
    with pytest.raises(InvalidArguments, match="got mask 1, expected 0 or 3 for Matmul; use 3"):
        attr.check_masks("Matmul", scales={"weights": (0, 3)}, hints={"weights": "use 3"})
    with pytest.raises(InvalidArguments, match="Matmul takes no zero_points"):
        attr.check_masks("Matmul", scales={"weights": (1,)})
