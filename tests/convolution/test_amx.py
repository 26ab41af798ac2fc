"""The AMX kernel: on the hardware where there is some, else in the emulator."""

import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from emulator.tiles import tile_config
from support import convolutions, floats, strategies
from support.engines import engine_for, shared_emulator

AMX = "avx512_core_amx"
EXAMPLES = settings().max_examples
ENGINES = strategies.engines([AMX])
POINTWISE = st.tuples(st.integers(1, 40), st.sampled_from((1, 1, 2))).map(
    lambda axis: (axis[0], (axis[0] - 1) // axis[1] + 1, 1, axis[1], 0, 0, 0)
)
SPATIAL = st.one_of(
    st.tuples(POINTWISE),
    st.tuples(convolutions.axes(3), POINTWISE),
    st.tuples(convolutions.axes(4), convolutions.axes(6)),
    st.tuples(convolutions.axes(2), convolutions.axes(1), convolutions.axes(2)),
)


def channels(fewest_inputs):
    inputs = st.sampled_from((1, 2)).map(lambda n: n * fewest_inputs)
    inputs |= st.integers(fewest_inputs, 3 * fewest_inputs)
    return st.tuples(st.sampled_from((1, 1, 2)), inputs, st.integers(16, 70))


def layer(inputs=128, outputs=64, size=(8, 8), kernel=1, src="u8", **others):
    return {
        "src": dnn.MemoryDesc((1, inputs, *size), src, "nhwc"),
        "weights": dnn.MemoryDesc(
            (outputs, inputs, kernel, kernel), "s8" if src in ("u8", "s8") else src, "any"
        ),
        "dst": "f32",
        "padding_l": kernel // 2,
    } | others


@settings(max_examples=EXAMPLES // 2)
@given(convolutions.requests(channels(64), spatial=SPATIAL), ENGINES, strategies.seeds)
def test_int8_has_the_references_bits(request_, engine, seed):
    attr = request_["attr"]
    one_for_src = {name: 0 if name == "src" else mask for name, mask in attr.zero_points.items()}
    request_["attr"] = attr.replace(zero_points=one_for_src)
    convolutions.check_exact(request_, engine, "amx", seed)


@settings(max_examples=EXAMPLES // 3)
@given(
    convolutions.requests(channels(32), spatial=SPATIAL, types=("bf16", "bf16")),
    ENGINES,
    strategies.seeds,
)
def test_bf16(request_, engine, seed):
    floats.check_whole_numbers(request_, engine, "amx", seed)


@pytest.mark.parametrize("inputs", [32, 67, 512])
def test_bf16_rounds_as_its_length_allows(inputs):
    floats.check_rounding(layer(inputs, 40, (5, 7), src="bf16"), engine_for(AMX), "amx")


def executed(request):
    counts = shared_emulator().counts
    before = Counter(counts)
    convolutions.check_exact(request, engine_for(AMX, emulate=True), "amx")
    return counts - before


@pytest.mark.parametrize(
    "shape",
    [
        layer(256, 64, (7, 7)),
        layer(64, 64, (14, 14), src="s8"),
        layer(128, 32, (28, 28), strides=2),
        layer(64, 32, (14, 14), kernel=3),
    ],
)
def test_one_tile_load_for_each_multiplication(shape):
    counts = executed(shape)
    assert 0 < counts["tileloadd"] <= counts["tdpbusd"] + counts["tdpbssd"]


def test_one_configuration_serves_many_multiplications():
    counts = executed(layer(256, 128, (14, 14)))
    assert counts["ldtilecfg"] == counts["tilerelease"]
    assert counts["tdpbusd"] >= 100 * counts["ldtilecfg"]


def test_another_users_configuration_between_two_calls():
    engine = engine_for(AMX, emulate=True)
    for _ in range(2):
        convolutions.check_exact(layer(), engine, "amx")
        shared_emulator().tiles.configure(tile_config([(3, 8)] * 8))
    shared_emulator().tiles.release()


def test_it_is_preferred_to_winograd():
    shape = layer(256, 256, (56, 56), kernel=3)
    pd = dnn.ConvolutionForward.PrimitiveDesc(**shape, engine=engine_for(AMX))
    assert (pd.impl_info, pd.algorithm) == (f"amx:{AMX}", "direct")


@pytest.mark.parametrize(
    ("shape", "reason"),
    [
        (layer(inputs=63), "a tile takes 64 input and 16 output channels"),
        (layer(outputs=15), "a tile takes 64 input and 16 output channels"),
        (layer(src="f32"), "not f32"),
        (layer(attr=dnn.PrimitiveAttr(zero_points={"src": 2})), "zero point for each channel"),
    ],
)
def test_what_it_leaves_to_vectors(shape, reason):
    pd = dnn.ConvolutionForward.PrimitiveDesc(**shape, engine=engine_for(AMX))
    assert pd.impl_info == "direct:avx512_core_fp16"
    assert reason in pd.explain()


def test_permission_is_asked_only_for_a_plan_that_could_use_it(monkeypatch):
    asked = []
    monkeypatch.setattr(dnn._native, "why_amx_is_denied", lambda: asked.append(True))
    engine = dnn.Engine._with(engine_for(AMX, cache=3 << 19).cpu, None)
    dnn.ConvolutionForward.PrimitiveDesc(**layer(inputs=8), engine=engine)
    dnn.ConvolutionForward.PrimitiveDesc(**layer(), engine=engine.capped("avx512_core_fp16"))
    assert not asked
    assert dnn.ConvolutionForward.PrimitiveDesc(**layer(), engine=engine).impl_info == f"amx:{AMX}"
    assert asked


REFUSED = """
import ctypes, pyonednn as dnn
from pyonednn.base.cpu import Cpu

stack = ctypes.create_string_buffer(8192)  # Too small for a signal frame with tiles.
described = (ctypes.c_size_t * 3)(ctypes.addressof(stack), 0, len(stack))
assert ctypes.CDLL(None).sigaltstack(described, None) == 0
pd = dnn.ConvolutionForward.PrimitiveDesc(
    src=dnn.MemoryDesc((1, 64, 8, 8), "u8", "nhwc"),
    weights=dnn.MemoryDesc((64, 64, 1, 1), "s8", "any"),
    dst="s32",
    engine=dnn.Engine._with(Cpu(dnn.Isa.avx512_core_amx.features), None),
)
print(pd.explain())
"""


def test_a_refusal_by_linux_falls_back_to_avx512():
    result = subprocess.run([sys.executable, "-c", REFUSED], capture_output=True, text=True)
    assert result.stdout.startswith("direct:avx512_core_fp16"), result.stderr
    assert "Linux refused permission to use AMX" in result.stdout
