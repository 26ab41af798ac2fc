"""Pooling against the reference, on every ISA, thread count and layout."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from support import convolutions, strategies
from support.engines import NATIVE_ISAS, engine_for, vector_isa
from support.sums import assert_close_sum
from support.tensors import assert_gaps_untouched, assert_same_bits, place, random_values

EXAMPLES = settings().max_examples
GEOMETRY = ("algorithm", "kernel", "strides", "dilates", "padding_l", "padding_r")


def has_empty_windows(size, output, kernel, stride, dilates, left, right):
    extent = (kernel - 1) * (dilates + 1) + 1
    return max(left, right) >= extent or dilates >= size


@st.composite
def requests(draw, channels, image):
    rank = draw(st.sampled_from((2, 2, 1, 3)))
    axis = convolutions.axes({1: 3 * image, 2: image, 3: 3}[rank])
    axes = draw(st.lists(axis, min_size=rank, max_size=rank))
    sizes, results, kernel, strides, dilates, left, right = zip(*axes, strict=True)
    algorithms = ["max", "avg_include_padding"]
    if not any(has_empty_windows(*axis) for axis in axes):
        algorithms += ["avg_exclude_padding"] * 2
    leading = (draw(st.sampled_from((1, 1, 2, 1, 2, 1, 0))), draw(st.integers(1, channels)))
    src_type = draw(st.sampled_from(strategies.TYPES))
    request = {"kernel": kernel, "strides": strides, "dilates": dilates}
    request |= {"padding_l": left, "padding_r": right}
    if draw(st.integers(0, 3)) == 0:
        src = dnn.MemoryDesc((*leading, *sizes), draw(st.sampled_from(strategies.BYTES)), "axb")
        return request | {"src": src, "dst": src.dtype, "algorithm": "max"}
    src = draw(strategies.descs((*leading, *sizes), src_type))
    dst = draw(strategies.descs((*leading, *results), draw(st.sampled_from(strategies.TYPES))))
    integers = {name: (0, 2) for name, d in (("src", src), ("dst", dst)) if d.dtype.is_integer}
    algorithm = draw(st.sampled_from(algorithms))
    scaled = ("src", "dst") if algorithm == "max" or src.dtype.is_integer else ("dst",)
    attr = dnn.PrimitiveAttr(
        scales=draw(strategies.masks(**dict.fromkeys(scaled, (0, 2)))),
        zero_points=draw(strategies.masks(**integers)),
        post_ops=draw(strategies.post_op_chains(dst, 2)),
        round_mode=draw(st.sampled_from(dnn.RoundMode)),
    )
    return request | {"src": src, "dst": dst, "algorithm": algorithm, "attr": attr}


def check_exact(request, engine, seed=0):
    rng = np.random.default_rng(seed)
    pd = dnn.PoolingForward.PrimitiveDesc(**request, engine=engine)
    assert pd.impl_info == f"pooling:{vector_isa(engine)}"
    descs = {"src": pd.src_desc, "dst": pd.dst_desc}
    arrays = {name: random_values(rng, desc.dims, desc.dtype) for name, desc in descs.items()}
    attributes = strategies.attribute_values(rng, pd.attr, descs)
    if pd.algorithm != "max":  # Floats that are whole add up exactly, in any precision.
        arrays["src"] = np.rint(arrays["src"].astype(float)).astype(arrays["src"].dtype)
    for scales in attributes["scales"].values():
        scales *= rng.choice((-1, 1), scales.size)
    tensors = {name: place(arrays[name], desc) for name, desc in descs.items()}
    got = dnn.PoolingForward(pd).execute(**tensors, **attributes)
    geometry = {name: request[name] for name in GEOMETRY if name in request}
    expected = dnn.reference.pooling(
        **arrays, **geometry, **attributes, dtype=pd.dst_desc.dtype, attr=pd.attr
    )
    assert_same_bits(got, expected)
    assert_gaps_untouched(got)
    return pd


@settings(max_examples=3 * EXAMPLES)
@given(requests(300, 12) | requests(20, 30), strategies.engines(NATIVE_ISAS), strategies.seeds)
def test_same_bits_on_hardware(request_, engine, seed):
    check_exact(request_, engine, seed)


@given(requests(70, 4), strategies.engines(tuple(dnn.Isa), emulate=True), strategies.seeds)
def test_same_bits_in_the_emulator(request_, engine, seed):
    check_exact(request_, engine, seed)


@pytest.mark.parametrize("dtype", strategies.BYTES)
@pytest.mark.parametrize(("kernel", "padding"), [(3, 1), (2, 0)])
def test_a_plain_max_of_bytes_takes_whole_vectors_on_both_threads(dtype, kernel, padding):
    src = dnn.MemoryDesc((1, 64, 112, 112), dtype, "nhwc")
    request = {"src": src, "dst": dtype, "algorithm": "max", "kernel": kernel, "strides": 2}
    plan = check_exact(request | {"padding_l": padding}, engine_for(NATIVE_ISAS[-1], 2)).explain()
    assert "max_of_bytes" in plan
    assert "2 of 2 threads" in plan


@pytest.mark.parametrize("isa", dnn.Isa)
@pytest.mark.parametrize("algorithm", ["avg_include_padding", "avg_exclude_padding"])
def test_a_float_average_is_within_its_sums_rounding(isa, algorithm):
    x = random_values(np.random.default_rng(0), (1, 19, 7, 7), "f32")
    geometry = {"algorithm": algorithm, "kernel": (7, 5), "strides": 2, "padding_l": (0, 2)}
    attr, scales = dnn.PrimitiveAttr(scales={"src": 0}), {"src": 0.3}
    pd = dnn.PoolingForward.PrimitiveDesc(
        src=dnn.MemoryDesc.of(x), dst="f32", **geometry, attr=attr, engine=engine_for(isa)
    )
    expected, magnitude = (dnn.reference.pooling(v, **geometry, scales=scales) for v in (x, abs(x)))
    got = dnn.PoolingForward(pd).execute(src=x, scales=scales)
    assert_close_sum(got, expected, magnitude, terms=7 * 5 + 1)


@pytest.mark.parametrize("isa", dnn.Isa)
def test_max_ignores_nan_and_keeps_infinity(isa):
    x = np.array([[[math.nan, 1, 2, math.nan, -math.inf, -math.inf]]], np.float32)
    pd = dnn.PoolingForward.PrimitiveDesc(
        src=dnn.MemoryDesc.of(x),
        dst="f32",
        algorithm="max",
        kernel=2,
        strides=2,
        engine=engine_for(isa),
    )
    assert dnn.PoolingForward(pd).execute(src=x).tolist() == [[[1, 2, -math.inf]]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"src": dnn.MemoryDesc((4, 4), "u8")}, "src's dims"),
        ({"algorithm": "median"}, "algorithm"),
        ({"kernel": 0}, "kernel"),
        ({"kernel": 9}, "leaves no output"),
        ({"kernel": 2**20, "padding_l": 2**19}, "2\\*\\*31 taps"),
        ({"dst": dnn.MemoryDesc((1, 4, 6, 6), "u8")}, "dst's dims"),
        ({"algorithm": "avg_exclude_padding", "padding_l": 2}, "wholly in the padding"),
        ({"attr": dnn.PrimitiveAttr(scales={"src": 1})}, "expected 0 or 2"),
        ({"dst": "f32", "attr": dnn.PrimitiveAttr(zero_points={"dst": 0})}, "only an integer"),
    ],
)
def test_a_bad_request_is_named(change, message):
    request = {"src": dnn.MemoryDesc((1, 4, 6, 6), "u8"), "dst": "u8", "algorithm": "max"}
    with pytest.raises(dnn.InvalidArguments, match=message):
        dnn.PoolingForward.PrimitiveDesc(**request | {"kernel": 2} | change)
