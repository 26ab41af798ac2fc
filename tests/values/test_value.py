"""What holds for every value: it is immutable, it pickles, and only our errors leave it."""

import contextlib
import math
import pickle

import numpy as np
import pytest

from pyonednn import (
    DataType,
    Engine,
    InvalidArguments,
    Isa,
    Memory,
    MemoryDesc,
    PostOps,
    PrimitiveAttr,
)
from pyonednn.values import post_ops, value
from pyonednn.values.geometry import resolve_axes

DESC = MemoryDesc((2, 1, 3), "f32", "nwc")
CHAIN = PostOps().sum(0.1, 3, "s8").eltwise("elu").binary("ge", DESC).prelu(2).depthwise("prelu")
VALUES = {
    "tag": lambda: DESC,
    "strides": lambda: MemoryDesc((2, 3), "bf16", (0, 2)),
    "chain": lambda: CHAIN,
    "default attr": PrimitiveAttr,
    "attr": lambda: PrimitiveAttr({"src": 0}, {"dst": 2}, CHAIN, "down", "user"),
    "engine": lambda: Engine("avx", 3),
}


@pytest.mark.parametrize("make", VALUES.values(), ids=VALUES)
def test_values_are_immutable_and_can_be_rebuilt(make):
    original = make()
    for rebuilt in (
        pickle.loads(pickle.dumps(original)),
        eval(repr(original), globals() | vars(post_ops)),
    ):
        assert (rebuilt, hash(rebuilt), repr(rebuilt)) == (original, hash(original), repr(original))
    with pytest.raises(AttributeError, match="immutable"):
        original.dims = ()


def test_a_pickle_of_another_version_is_refused(monkeypatch):
    stored = pickle.dumps(DESC)
    monkeypatch.setattr(value, "PICKLE_VERSION", value.PICKLE_VERSION + 1)
    with pytest.raises(InvalidArguments, match="pickle version"):
        pickle.loads(stored)


ATOMS = [
    *(None, True, -1, 0, 2**31, 2**64, 10**5000, -(10**5000), 1.5, math.nan, math.inf, 1j),
    *("", "x" * 10**5, "\N{SUPERSCRIPT TWO}", b"f32", object(), int, np.floating, np.ndarray),
    *(np.int8(-128), np.uint64(2**63), np.float64(1e300), np.True_, np.dtype("O"), range(10**12)),
    *(np.array(1), np.array("a"), np.zeros(3), np.zeros((2, 2), int), np.zeros((1,) * 13, "f")),
    *(set(), DESC, CHAIN),
]
JUNK = [wrapped for x in ATOMS for wrapped in (x, [x], (x, x, x), {"src": x}, {1: x})]
CALLS = {
    "DataType.of": (DataType.of, "f32"),
    "Isa.includes": (Isa.avx.includes, "avx"),
    "Engine": (Engine, "avx", 1),
    "MemoryDesc": (MemoryDesc, (2, 1, 3), "f32", "nwc"),
    "MemoryDesc.of": (MemoryDesc.of, np.zeros(1, "f")),
    "like": (DESC.like, (1, 2, 3), "u8"),
    "Memory": (Memory, DESC),
    "PostOps": (PostOps, ()),
    "sum": (CHAIN.sum, 1, 0, "u8"),
    "eltwise": (CHAIN.eltwise, "clip", 0, 6),
    "binary": (CHAIN.binary, "add", DESC),
    "prelu": (CHAIN.prelu, 0),
    "depthwise": (CHAIN.depthwise, "prelu"),
    "PrimitiveAttr": (PrimitiveAttr, {}, {}, CHAIN, "down", "user"),
    "geometry": (lambda *geometry: resolve_axes((9, 9, 9), *geometry), 3, 1, 0, 0, 0),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_junk_meets_only_our_errors(call):
    function, *good = call
    function(*good)
    for position in range(len(good)):
        accepted = 0
        for junk in JUNK:
            with contextlib.suppress(InvalidArguments):
                hash(function(*good[:position], junk, *good[position + 1 :]))
                accepted += 1
        assert accepted < len(JUNK) // 10


def test_an_error_shows_an_array_on_one_line():
    with pytest.raises(InvalidArguments, match=r"got \[an array of shape \(4, 4\)\], expected"):
        Engine(threads=[np.ones((4, 4))])
    with pytest.raises(InvalidArguments, match=r"^threads: got array\(.*\), expected"):
        Engine(threads=np.ones(30))
