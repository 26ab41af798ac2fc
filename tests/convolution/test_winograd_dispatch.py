"""Which problems Winograd refuses, when `auto` takes it, and how much memory it needs."""

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn.base.cpu import Cpu
from support import convolutions
from support.engines import NATIVE_ISAS, engine_for
from support.winograd import describe

ALGORITHMS = ("winograd", "winograd_8bit")


def server(isa, threads=1):
    """An engine to plan for, with the caches of a real processor."""
    cpu = Cpu(dnn.Isa(isa).features, "a test CPU", l1=32 << 10, l2=1 << 20, l3=32 << 20)
    return dnn.Engine._with(cpu, None, threads=threads)


def weights(*dims, dtype="s8"):
    return {"weights": dnn.MemoryDesc(dims, dtype, "any")}


MISFITS = [
    (weights(64, 64, 3, 3, dtype="u8"), "s8 weights, not u8"),
    (
        weights(64, 64, 3, 3, dtype="f32") | {"src": dnn.MemoryDesc((1, 64, 9, 9), "f32")},
        "s8 weights, not f32",
    ),
    (weights(64, 64, 3, 1), "3x3 kernel"),
    (weights(64, 64, 3) | {"src": dnn.MemoryDesc((1, 64, 9), "u8")}, "3x3 kernel"),
    (weights(64, 64, 3, 3, 3) | {"src": dnn.MemoryDesc((1, 64, 9, 9, 9), "u8")}, "3x3 kernel"),
    (weights(2, 32, 32, 3, 3), "one group"),
    ({"strides": (1, 2)}, "stride of 1"),
    ({"dilates": (1, 0)}, "no dilation"),
    ({"attr": dnn.PrimitiveAttr(zero_points={"weights": 0})}, "zero point for the weights"),
]


@pytest.mark.parametrize(("changes", "reason"), MISFITS)
def test_a_misfit_is_refused_with_the_reason(changes, reason):
    for algorithm in ALGORITHMS:
        with pytest.raises(dnn.Unimplemented, match=reason):
            describe(algorithm, **changes)
    assert describe("auto", **changes).algorithm == "direct"


def test_8bit_refuses_a_zero_point_for_src():
    with pytest.raises(dnn.Unimplemented, match="zero point for src"):
        describe("winograd_8bit", attr=dnn.PrimitiveAttr(zero_points={"src": 0}))


def machine(vendor, family, model, isa, l2, threads=1):
    cpu = Cpu(dnn.Isa(isa).features, "", 32 << 10, l2, 32 << 20, vendor, family, model)
    return dnn.Engine._with(cpu, None, threads=threads)


ZEN_3 = ("AMD", 0x19, 0x01, "avx2", 1 << 19)
ZEN_4 = ("AMD", 0x19, 0x11, "avx512_core_bf16", 1 << 20)
ZEN_5 = ("AMD", 0x1A, 0x02, "avx512_core_bf16", 1 << 20)


# In each of these, a race on that CPU has put one algorithm well ahead.
@pytest.mark.parametrize(
    ("cpu", "inputs", "outputs", "side", "algorithm"),
    [
        (ZEN_3, 64, 64, 224, "winograd"),
        (ZEN_3, 512, 512, 14, "winograd"),
        (ZEN_3, 3, 64, 224, "direct"),
        (ZEN_4, 512, 512, 16, "winograd"),
    ],
)
def test_auto_takes_what_was_measured_to_be_faster(cpu, inputs, outputs, side, algorithm):
    pd = describe("auto", inputs, outputs, (1, side, side), engine=machine(*cpu))
    assert pd.algorithm == algorithm


@pytest.mark.parametrize(("cpu", "is_winograd"), [(ZEN_3, True), (ZEN_5, False)])
def test_a_model_counts_the_fetching_of_cold_weights(cpu, is_winograd):
    """A 14x14 layer of ResNet-50. Zen 5 multiplies faster than it can fetch Winograd's weights."""
    src = dnn.MemoryDesc((1, 256, 14, 14), "u8", "nhwc")
    desc = dnn.ConvolutionForward.PrimitiveDesc._weights_desc_for(
        src=src, **weights(256, 256, 3, 3), dst="u8", padding_l=1, engine=machine(*cpu)
    )
    assert ("Winograd" in str(desc)) == is_winograd


@pytest.mark.parametrize(("denial", "name"), [(None, "amx"), ("Linux refused", "winograd")])
def test_auto_prefers_tiles_only_where_they_are_granted(monkeypatch, denial, name):
    monkeypatch.setattr(dnn.Engine, "_request_amx", lambda engine: denial)
    engine = server("avx512_core_amx", threads=3 if denial else 4)  # Plans are cached by engine.
    assert describe("auto", 256, 256, (1, 56, 56), engine=engine).impl_info.startswith(name + ":")


def test_auto_counts_the_packing_of_plain_weights():
    plain = dnn.MemoryDesc((512, 512, 3, 3), "s8")
    pd = describe("auto", 512, 512, (1, 12, 12), weights=plain, engine=server("avx2"))
    assert pd.algorithm == "direct"
    assert "winograd: it would take about" in pd.explain()


@pytest.mark.parametrize(("algorithm", "side"), [("winograd", 1), ("direct", 28)])
def test_auto_follows_packed_weights(algorithm, side):
    engine = engine_for("sse41")
    request = {
        "src": dnn.MemoryDesc((1, 64, side, side), "u8", "nhwc"),
        "weights": describe(algorithm, engine=engine).weights_desc,
        "dst": "s32",
        "padding_l": 1,
    }
    convolutions.check_exact(request, engine, algorithm)


@pytest.mark.parametrize("algorithm", ["winograd_8bit", "direct"])
def test_weights_packed_for_another_plan_are_repacked_and_stay_exact(algorithm):
    request = {
        "src": dnn.MemoryDesc((1, 64, 5, 5), "u8", "nhwc"),
        "weights": describe(algorithm, engine=engine_for("avx512_core_vnni")).weights_desc,
        "dst": "s32",
    }
    pd = convolutions.check_exact(request, engine_for("sse41"), "direct")
    assert "weights are reordered" in pd.explain()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("isa", ["avx2", "avx512_core_vnni"])
def test_scratch_is_bounded_and_weights_are_the_same_for_any_image(algorithm, isa):
    attr = dnn.PrimitiveAttr(scratchpad_mode="user")
    images = [(1, 1, 1), (1, 56, 56), (5000, 7, 7), (2, 3, 10**6), (2, 10**6, 3), (9, 5000, 5000)]
    pds = [describe(algorithm, image=image, attr=attr, engine=server(isa, 2)) for image in images]
    assert max(pd.scratchpad_desc.size for pd in pds) < 3 << 20
    assert len({pd.weights_desc for pd in pds}) == 1


def test_many_input_channels_get_smaller_blocks():
    attr = dnn.PrimitiveAttr(scratchpad_mode="user")
    pd = describe("winograd", 8192, 512, (8, 56, 56), attr=attr, engine=server("avx2"))
    assert pd.scratchpad_desc.size < 9 << 20


def test_packed_weights_are_hardly_larger_than_u():
    assert describe("winograd", 512, 512).weights_desc.size < 1.001 * 36 * 512 * 512 * 2


def test_damaged_weights_stay_inside_their_buffers():
    pd = describe("winograd", 230, 2, (1, 2, 2), engine=engine_for(NATIVE_ISAS[-1], emulate=True))
    src, packed = np.ones((1, 2, 2, 230), np.uint8), dnn.Memory(pd.weights_desc)
    for magnitude in (-(2**31), 2**31 - 1):
        packed._buffer[-4:].view(np.int32)[0] = magnitude
        got = dnn.ConvolutionForward(pd).execute(src=src.transpose(0, 3, 1, 2), weights=packed)
        assert not got.any()
