"""f32, bf16 and f16 forward convolution, on every ISA with vector kernels."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from pyonednn.base.isa import VECTOR_ISAS
from support import convolutions, floats, strategies
from support.engines import engine_for, on_hardware, shared_emulator
from support.tensors import random_values

EXAMPLES = settings().max_examples
TYPES = st.sampled_from([(dtype, dtype) for dtype in ("f32", "f32", "bf16", "f16")])
VALUES = st.sampled_from((random_values, random_values, floats.at_the_edges))


def draw_request(data, most, **options):
    implementation, channels = data.draw(
        st.sampled_from(
            [
                ("direct", convolutions.dense(most)),
                ("direct", convolutions.grouped(most // 3)),
                ("depthwise", convolutions.depthwise(2 * most)),
            ]
        )
    )
    request = data.draw(convolutions.requests(channels, types=data.draw(TYPES), **options))
    return request, implementation


def check(data, request, engine, implementation, seed):
    if request["src"].dtype == "bf16" and engine.isa.includes(dnn.Isa.avx512_core_bf16):
        floats.check_whole_numbers(request, engine, implementation, seed)
    else:
        convolutions.check_exact(request, engine, implementation, seed, values=data.draw(VALUES))


@settings(max_examples=EXAMPLES // 4)
@given(st.data(), strategies.engines(tuple(filter(on_hardware, VECTOR_ISAS))), strategies.seeds)
def test_inf_and_nan_in_the_source_reach_only_their_outputs(data, engine, seed):
    request, implementation = draw_request(data, 20, chain=0)
    assume(request["src"].dtype != "bf16")
    rng = np.random.default_rng(seed)
    src = random_values(rng, request["src"].dims, request["src"].dtype)
    src.flat[rng.permutation(src.size)[:3]] = (np.inf, -np.inf, np.nan)
    convolutions.check_exact(request, engine, implementation, seed, src=src)


@settings(max_examples=2 * EXAMPLES)
@given(st.data(), strategies.engines(tuple(filter(on_hardware, VECTOR_ISAS))), strategies.seeds)
def test_on_hardware(data, engine, seed):
    request, implementation = draw_request(data, 60, image=14)
    check(data, request, engine, implementation, seed)


@settings(max_examples=EXAMPLES // 2)
@given(st.data(), strategies.engines(tuple(filter(on_hardware, VECTOR_ISAS))), strategies.seeds)
def test_sums_are_near_to_float64s(data, engine, seed):
    request, implementation = draw_request(data, 60, image=14)
    floats.check_rounding(request, engine, implementation, seed)


@given(st.data(), strategies.engines(VECTOR_ISAS, emulate=True), strategies.seeds)
def test_in_the_emulator(data, engine, seed):
    request, implementation = draw_request(data, 12, image=5)
    check(data, request, engine, implementation, seed)


@pytest.mark.parametrize("isa", ["sse41", "avx2", "avx512_core"])
@pytest.mark.parametrize("groups", [1, 2])
def test_padding_leaves_no_trace_in_the_sign_of_a_zero(isa, groups):
    """Each sum underflows to -0. The GEMM then skips a tap of padding, and depthwise does not."""
    src = np.full((1, 2, 1, 2, 2), 2.0**-80, np.float32)
    weights = np.full((groups, 1, 2 // groups, 3, 1, 1), -(2.0**-80), np.float32)
    weights[:, :, :, 2] = 1
    request = {
        "src": dnn.MemoryDesc(src.shape, "f32"),
        "weights": dnn.MemoryDesc(weights.shape, "f32"),
        "dst": "f32",
        "padding_l": (1, 0, 0),
    }
    _, got, expected = convolutions.run(request, engine_for(isa), src=src, weights=weights)
    assert got.numpy().tobytes() == expected.tobytes() == bytes(expected.nbytes)


@pytest.mark.parametrize("isa", ["sse41", "avx2", "avx512_core"])
@pytest.mark.parametrize("layout", ["nhwc", "nChw8c", "nChw16c"])
def test_a_chain_runs_once_after_the_last_part_of_the_reduction(isa, layout):
    chain = dnn.PostOps().depthwise("scale_shift").sum(0.5).depthwise("prelu").eltwise("square")
    request = {
        "src": dnn.MemoryDesc((1, 83, 4, 5), "f32", layout),
        "weights": dnn.MemoryDesc((21, 83, 1, 1), "f32", "any"),
        "bias": dnn.MemoryDesc((21,), "f32"),
        "dst": "f32",
        "attr": dnn.PrimitiveAttr(post_ops=chain),
    }
    cache = 768 * dnn.Isa(isa).lanes
    pd = convolutions.check_exact(request, engine_for(isa, cache=cache), "direct")
    assert "the reduction runs in" in pd.explain()


@pytest.mark.parametrize(
    ("isa", "instruction"), [("avx512_core_bf16", "vdpbf16ps"), ("avx512_core", "vfmadd231ps")]
)
def test_bf16_uses_the_cpus_dot_product_where_it_has_one(isa, instruction):
    request = {
        "src": dnn.MemoryDesc((1, 9, 3, 3), "bf16", "nhwc"),
        "weights": dnn.MemoryDesc((5, 9, 1, 1), "bf16", "any"),
        "dst": "bf16",
    }
    counts = shared_emulator().counts
    before = counts[instruction]
    floats.check_rounding(request, engine_for(isa, emulate=True), "direct")
    assert counts[instruction] > before
