"""Pooling against the reference, on every ISA, thread count and layout."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from support import convolutions, strategies
from support.engines import NATIVE_ISAS, engine_for, vector_isa
from support.tensors import assert_gaps_untouched, assert_same_bits, place, random_values

EXAMPLES = settings().max_examples
GEOMETRY = ("algorithm", "kernel", "strides", "dilates", "padding_l", "padding_r")
AVERAGES = ("avg_include_padding", "avg_exclude_padding")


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
    attr = dnn.PrimitiveAttr(
        scales=draw(strategies.masks(src=(0, 2), dst=(0, 2))),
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


def long_average(size, dtype, algorithm, channels, layout="axb"):
    """Windows of several lengths near the image's size, some of them cut by padding."""
    src = dnn.MemoryDesc((1, channels, *size), dtype, layout)
    zero_points = {"src": 2} if src.dtype.is_integer else {}
    attr = dnn.PrimitiveAttr(scales={"src": 2}, zero_points=zero_points)
    request = {"src": src, "dst": "f32", "algorithm": algorithm, "attr": attr}
    return request | {"kernel": size, "padding_l": (1, 0), "padding_r": (0, 1)}


@pytest.mark.parametrize("isa", NATIVE_ISAS)
@pytest.mark.parametrize("dtype", strategies.TYPES)
@pytest.mark.parametrize("size", [(8, 8), (5, 13), (21, 23), (255, 257), (256, 256), (401, 503)])
def test_an_average_over_many_blocks_has_the_same_bits(isa, dtype, size):
    check_exact(long_average(size, dtype, AVERAGES[0], 9), engine_for(isa, 2))
    check_exact(long_average(size, dtype, AVERAGES[1], 2, "abx"), engine_for(isa))


@pytest.mark.parametrize("isa", ["sse41", "avx2", "avx512_core"])
@pytest.mark.parametrize("dtype", ["f32", "s32"])
def test_an_average_over_many_blocks_in_the_emulator(isa, dtype):
    check_exact(long_average((17, 27), dtype, AVERAGES[1], 19), engine_for(isa, emulate=True))


def test_a_long_average_of_bytes_in_the_emulator():
    request = long_average((2, 32771), "s8", AVERAGES[1], 3) | {"padding_l": 0, "padding_r": 0}
    check_exact(request, engine_for("avx512_core", emulate=True))


def global_average(x, **values):
    attr = dnn.PrimitiveAttr(**{kind: dict.fromkeys(names, 0) for kind, names in values.items()})
    geometry = {"algorithm": "avg_exclude_padding", "kernel": x.shape[2:], "attr": attr}
    pd = dnn.PoolingForward.PrimitiveDesc(src=dnn.MemoryDesc.of(x), dst="f32", **geometry)
    assert pd.impl_info.startswith("pooling:")
    got = dnn.PoolingForward(pd).execute(src=x, **values)
    assert_same_bits(got, dnn.reference.pooling(x, **geometry, **values, dtype="f32"))
    return got.item()


@pytest.mark.parametrize(
    ("value", "size", "zero_point", "mean"),
    [
        (np.uint8(238), (1080, 1920), 0, 238),
        (np.uint8(255), (4999, 5001), 0, 255),  # The sum is beyond 32 bits.
        (np.int8(-128), (4999, 5001), 127, -255),
        (np.int32(2**31 - 1), (2999, 3001), -(2**31), 2**32),  # The sum is beyond 53 bits.
        (np.int32(2**31 - 1), (2999, 3001), 2**31 - 4, 3),
    ],
)
def test_a_flat_image_of_integers_averages_to_its_value(value, size, zero_point, mean):
    assert global_average(np.full((1, 1, *size), value), zero_points={"src": zero_point}) == mean


def test_s32_taps_cancel_exactly():
    assert global_average(np.int32([[[2**31 - 1, 1 - 2**31, 2**30 + 3, -(2**30)]]])) == 0.75


def test_the_error_of_a_float_average_does_not_grow_with_its_window():
    assert global_average(np.ones((1, 1, 5000, 5000), np.float32)) == 1
    x = np.random.default_rng(0).random((1, 1, 2999, 3001), np.float32) + np.float32(100)
    assert global_average(x) == pytest.approx(x.mean(dtype=np.float64), rel=2**-22)


def test_one_kernel_averages_windows_of_every_size():
    def confs(side):
        src = dnn.MemoryDesc((1, 32, side, side), "u8", "nhwc")
        pd = dnn.PoolingForward.PrimitiveDesc(src=src, dst="u8", algorithm=AVERAGES[0], kernel=side)
        return pd._selection.plan.schedule.kernels

    assert confs(7) == confs(5000)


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
