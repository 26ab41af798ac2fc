"""Matmul against the reference, on every ISA, thread count and layout."""

import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from pyonednn.base.sizes import Tape
from support import strategies
from support.engines import INT8_ISAS, NATIVE_ISAS, engine_for, vector_isa
from support.sums import assert_close_sum
from support.tensors import assert_gaps_untouched, assert_same_bits, place, random_values

EXAMPLES = settings().max_examples
FLOATS = ("f32", "bf16", "f16")


def matrices(dims, dtype):
    return st.just(dnn.MemoryDesc(dims, dtype)) | strategies.descs(dims, dtype)


@st.composite
def tensors(draw, most, src_type, weights_type, other_types):
    def broadcast(dims):
        return [draw(st.sampled_from((dim, 1))) for dim in dims]

    batch = draw(st.lists(st.sampled_from((2, 1, 3)), max_size=2))
    sizes = [draw(st.integers(1, most)) for _ in "MKN"]
    if (empty := draw(st.integers(0, 40))) in (20, 21, 22):
        sizes[empty - 20] = 0
    rows, depth, columns = sizes
    src, weights = (*broadcast(batch), rows, depth), (*broadcast(batch), depth, columns)
    dst = (*np.broadcast_shapes(src[:-2], weights[:-2]), rows, columns)
    types = st.sampled_from(other_types)
    packed = st.just(dnn.MemoryDesc(weights, weights_type, "any"))
    return {
        "src": draw(matrices(src, src_type)),
        "weights": draw(packed | matrices(weights, weights_type)),
        "bias": draw(st.none() | matrices(broadcast(dst), draw(types))),
        "dst": draw(matrices(dst, draw(types))),
    }


@st.composite
def int8_requests(draw, most):
    types = [draw(st.sampled_from(strategies.BYTES)) for _ in range(2)]
    request = draw(tensors(most, *types, strategies.TYPES))
    dst = request["dst"]
    masks, columns = range(1 << dst.ndim), 1 << (dst.ndim - 1)
    without_rows = [mask for mask in masks if not mask & columns >> 1]
    zero_points = {"src": range(columns + 1), "weights": (0, columns)}
    if dst.dtype.is_integer:
        zero_points["dst"] = masks
    attr = dnn.PrimitiveAttr(
        scales=draw(strategies.masks(src=range(columns), weights=without_rows, dst=masks)),
        zero_points=draw(strategies.masks(**zero_points)),
        post_ops=draw(strategies.post_op_chains(dst, 3)),
        round_mode=draw(st.sampled_from(dnn.RoundMode)),
    )
    return request | {"attr": attr}


def implementation(pd):
    """AMX takes what fills one of its tiles."""
    (*_, depth), dtype = pd.src_desc.dims, pd.src_desc.dtype
    takes_type = dtype == "bf16" or (dtype.is_integer and not pd.attr.zero_points.get("src"))
    fills_a_tile = depth * dtype.size >= 64 and pd.dst_desc.dims[-1] >= 16
    if pd.engine.isa == "avx512_core_amx" and takes_type and fills_a_tile:
        return "amx:avx512_core_amx"
    return f"matmul:{vector_isa(pd.engine)}"


def run(request, engine, seed):
    """The descriptor, its result, and the reference's arguments."""
    rng = np.random.default_rng(seed)
    pd = dnn.Matmul.PrimitiveDesc(**request, engine=engine)
    assert pd.impl_info == implementation(pd)
    descs = {"src": pd.src_desc, "weights": pd.weights_desc, "dst": pd.dst_desc}
    descs |= {"bias": pd.bias_desc} if pd.bias_desc else {}
    arrays = {name: random_values(rng, desc.dims, desc.dtype) for name, desc in descs.items()}
    typical = {"src": 0.1, "weights": 0.03 / math.sqrt(pd.src_desc.dims[-1] + 1)}
    attributes = strategies.attribute_values(rng, pd.attr, descs, typical)
    placed = {
        name: dnn.reorder(arrays[name], desc) if desc.packed else place(arrays[name], desc)
        for name, desc in descs.items()
    }
    got = dnn.Matmul(pd).execute(**placed, **attributes)
    assert_same_bits(placed["weights"], arrays["weights"])
    assert_gaps_untouched(got)
    return pd, got, arrays | attributes


def check_exact(request, engine, seed=0):
    pd, got, arguments = run(request, engine, seed)
    assert_same_bits(got, dnn.reference.matmul(**arguments, dtype=got.desc.dtype, attr=pd.attr))
    return pd


@settings(max_examples=2 * EXAMPLES)
@given(int8_requests(100) | int8_requests(9), strategies.engines(NATIVE_ISAS), strategies.seeds)
def test_int8_has_the_same_bits_on_hardware(request_, engine, seed):
    check_exact(request_, engine, seed)


@settings(max_examples=EXAMPLES // 2)
@given(int8_requests(20), strategies.engines(INT8_ISAS, emulate=True), strategies.seeds)
def test_int8_has_the_same_bits_in_the_emulator(request_, engine, seed):
    check_exact(request_, engine, seed)


@given(st.data(), st.sampled_from(("f32", "f32", "f16")), st.booleans(), strategies.seeds)
def test_f32_and_f16_have_the_same_bits(data, dtype, emulate, seed):
    engine = data.draw(
        strategies.engines(tuple(dnn.Isa) if emulate else NATIVE_ISAS, emulate=emulate)
    )
    request = data.draw(tensors(14 if emulate else 100, dtype, dtype, FLOATS))
    attr = dnn.PrimitiveAttr(
        post_ops=data.draw(strategies.post_op_chains(request["dst"], 2, False))
    )
    check_exact(request | {"attr": attr}, engine, seed)


@given(st.data(), st.sampled_from(FLOATS), strategies.engines(tuple(dnn.Isa)), strategies.seeds)
def test_floats_are_within_their_sums_rounding(data, dtype, engine, seed):
    request = data.draw(tensors(70 if engine.isa in NATIVE_ISAS else 18, dtype, dtype, FLOATS))
    _, got, arguments = run(request, engine, seed)
    inputs = [arguments[name] for name in ("src", "weights", "bias") if name in arguments]
    expected = dnn.reference.matmul(*inputs, dtype="f32", in_float64=True)
    magnitude = dnn.reference.matmul(*map(abs, inputs), dtype="f32", in_float64=True)
    assert_close_sum(got, expected, magnitude, terms=request["src"].dims[-1] + 2)


@pytest.mark.parametrize(("batch", "layout"), [(1, "any"), (1, None), (2, "any"), (2, None)])
def test_amx_multiplies_matrices(batch, layout):
    src, weights = (2, 19, 70), (batch, 70, 35)
    request = {
        "src": dnn.MemoryDesc(src, "s8"),
        "weights": dnn.MemoryDesc(weights, "s8", layout),
        "dst": dnn.MemoryDesc((2, 19, 35), "s32"),
        "attr": dnn.PrimitiveAttr(zero_points={"src": 0, "weights": 4}),
    }
    assert check_exact(request, engine_for("avx512_core_amx", 2)).impl_info.startswith("amx:")


@pytest.mark.parametrize("layout", ["any", "abc", "acb"])
def test_small_matrices_are_shared_out_over_the_batch(layout):
    src, weights = dnn.MemoryDesc((12, 5, 32), "u8"), dnn.MemoryDesc((12, 32, 16), "s8", layout)
    request = {"src": src, "weights": weights, "dst": dnn.MemoryDesc((12, 5, 16), "s32")}
    plan = check_exact(request, engine_for(NATIVE_ISAS[-1], 2)).explain(schedule=True)
    assert re.findall(r"parallel for \w+ in range\((\d+)\)", plan) == ["12"]


@pytest.mark.parametrize("isa", INT8_ISAS)
@pytest.mark.parametrize("layout", ["any", "abc"])
@pytest.mark.parametrize(("matrices", "weights_type"), [(1, "s8"), (1, "u8"), (2, "s8")])
def test_each_row_may_have_its_zero_point(isa, layout, matrices, weights_type):
    zero_points = {"src": 0b011} | ({"weights": 0b100} if weights_type == "u8" else {})
    request = {
        "src": dnn.MemoryDesc((2, 3, 64), "u8"),
        "weights": dnn.MemoryDesc((matrices, 64, 17), weights_type, layout),
        "dst": "s32",
        "attr": dnn.PrimitiveAttr(zero_points=zero_points),
    }
    pd = check_exact(request, engine_for(isa, 1))
    assert "one more row" in pd.explain()
    if (matrices, layout) == (1, "any"):  # A model multiplies that row only once.
        assert "zero_points.src" not in pd._selection.plan.schedule.setup_reads


def test_one_row_shares_its_columns_between_threads():
    src, weights = dnn.MemoryDesc((1, 2048), "u8"), dnn.MemoryDesc((2048, 1000), "s8", "any")
    request = {"src": src, "weights": weights, "dst": "s32"}
    assert "2 of 2 threads" in check_exact(request, engine_for(NATIVE_ISAS[-1], 2)).explain()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"src": dnn.MemoryDesc((4,), "u8")}, "src's dims"),
        ({"src": dnn.MemoryDesc((2, 3, 2**21 + 1), "u8")}, "at most 2\\*\\*21"),
        ({"weights": dnn.MemoryDesc((4, 5), "s8")}, "at the rank of src"),
        ({"weights": dnn.MemoryDesc((2, 5, 4), "s8")}, r"\(..., 4, N\)"),
        ({"weights": dnn.MemoryDesc((3, 4, 5), "s8")}, "broadcast"),
        ({"weights": dnn.MemoryDesc((2, 4, 5), "f32")}, "u8 and f32"),
        ({"bias": dnn.MemoryDesc((5,), "f32")}, "bias's dims"),
        ({"bias": dnn.MemoryDesc((1, 1, 4), "f32")}, "bias's dims"),
        ({"dst": dnn.MemoryDesc((2, 5, 3), "f32")}, "dst's dims"),
        ({"attr": dnn.PrimitiveAttr(scales={"weights": 2})}, "each column is mask 4"),
        ({"attr": dnn.PrimitiveAttr(zero_points={"src": 6})}, "expected 0 or 1 or 2 or 3 or 4"),
    ],
)
def test_a_bad_request_is_named(change, message):
    src, weights = dnn.MemoryDesc((2, 3, 4), "u8"), dnn.MemoryDesc((2, 4, 5), "s8")
    with pytest.raises(dnn.InvalidArguments, match=message):
        dnn.Matmul.PrimitiveDesc(**{"src": src, "weights": weights, "dst": "f32"} | change)


def test_scales_for_packed_square_weights_go_along_the_columns():
    pd = dnn.Matmul.PrimitiveDesc(
        src=dnn.MemoryDesc((2, 3), "u8"), weights=dnn.MemoryDesc((3, 3), "s8", "any"), dst="s32"
    )
    weights = np.full((3, 3), 12, np.float32)
    packed = dnn.reorder(weights, pd.weights_desc, scales={"dst": [1, 2, 4]})
    np.testing.assert_array_equal(packed.numpy(), [[12, 6, 3]] * 3)


def open_scratch_bytes(first, later):
    """What a plan for (B, K, N) = `first` books for `later`, or None if a guard turns that away."""
    tape = Tape()
    batch, depth, columns = map(tape.leaf, first, "BKN")
    pd = dnn.Matmul.PrimitiveDesc(
        src=dnn.MemoryDesc((batch, 2, depth), "f32"),
        weights=dnn.MemoryDesc((batch, depth, columns), "f32"),
        dst="f32",
        engine=dnn.Engine(threads=1),
    )
    slot = tape.slot(pd._selection.plan.schedule.scratchpad.size)
    sizes = tape.finish().evaluate(list(later))
    return None if sizes is None else sizes[slot]


@pytest.mark.parametrize("shape", [(1, 3, 3_000_000), (200_000, 3, 3), (4, 100, 100_000)])
def test_the_room_for_an_open_k_stays_in_proportion_to_the_weights(shape):
    most = 9 * 4 * math.prod(shape)
    assert open_scratch_bytes(shape, shape) < most
    for first in (2, 2, 2), (2, 2000, 2000), (2, 1000, 2000):
        assert (open_scratch_bytes(first, shape) or 0) < most


def test_an_open_k_past_the_limit_is_shown_as_a_number():
    with pytest.raises(dnn.InvalidArguments, match=r"got \(3, 2, 5000000\)"):
        open_scratch_bytes((3, 5_000_000, 3), (3, 1, 3))
