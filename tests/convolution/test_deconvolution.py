"""A deconvolution has the reference's bits, and the reference is a convolution's transpose."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from support import convolutions, strategies
from support.convolutions import dense, depthwise, grouped, transposed_axes
from support.engines import INT8_ISAS, NATIVE_ISAS, engine_for, on_hardware, vector_isa
from support.sums import assert_close_sum
from support.tensors import assert_gaps_untouched, assert_same_bits, bell_shaped, random_values

EXAMPLES = settings().max_examples
KIND = dnn.DeconvolutionForward
FLOATS = st.sampled_from((("f32", "f32"), ("f32", "f32"), ("f16", "f16")))


def requests(channels, **options):
    return convolutions.requests(channels, axes=transposed_axes, **options)


def check(request, engine, seed):
    is_int8 = request["src"].dtype.is_integer
    values = bell_shaped if is_int8 and seed % 2 else random_values
    pd, got, expected = convolutions.run(request, engine, seed, values, kind=KIND)
    *groups, _, inputs = request["weights"].dims[: 2 - request["src"].ndim]
    is_depthwise = max(groups, default=1) > 1 == inputs and "weights" not in pd.attr.zero_points
    assert pd.impl_info == f"{'depthwise' if is_depthwise else 'direct'}:{vector_isa(engine)}"
    assert_same_bits(got, expected)
    assert_gaps_untouched(got)


@pytest.mark.parametrize(
    ("large", "small"),
    [(dense(60), dense(12)), (grouped(24), grouped(5)), (depthwise(100), depthwise(20))],
    ids=["dense", "grouped", "depthwise"],
)
class TestSameBits:
    @given(st.data(), strategies.engines(tuple(filter(on_hardware, INT8_ISAS))), strategies.seeds)
    def test_int8(self, large, small, data, engine, seed):
        check(data.draw(requests(large | small, image=12, chain=4)), engine, seed)

    @settings(max_examples=EXAMPLES // 2)
    @given(st.data(), strategies.engines(NATIVE_ISAS), strategies.seeds)
    def test_floats(self, large, small, data, engine, seed):
        check(data.draw(requests(large | small, types=data.draw(FLOATS), chain=0)), engine, seed)

    @settings(max_examples=EXAMPLES // 3)
    @given(st.data(), strategies.engines(INT8_ISAS, emulate=True), strategies.seeds)
    def test_in_the_emulator(self, large, small, data, engine, seed):
        spatial = st.lists(transposed_axes(3), min_size=1, max_size=2)
        check(data.draw(requests(small, spatial=spatial)), engine, seed)


def request_for(src, weights, types=("u8", "s8"), **geometry):
    return geometry | {
        "src": dnn.MemoryDesc(src, types[0], "axb"),
        "weights": dnn.MemoryDesc(weights, types[1], "any"),
        "bias": dnn.MemoryDesc(weights[:1], "f32"),
        "dst": "f32",
    }


def test_amx_takes_int8():
    request = request_for((1, 64, 3, 5), (20, 64, 4, 3), strides=2, padding_l=1)
    request["attr"] = dnn.PrimitiveAttr(zero_points={"src": 0})
    convolutions.check_exact(request, engine_for("avx512_core_amx"), "amx", kind=KIND)


@pytest.mark.parametrize(
    ("isa", "name"),
    [("avx2", "direct"), ("avx512_core_bf16", "direct"), ("avx512_core_amx", "amx")],
)
def test_bf16_is_within_its_rounding(isa, name):
    rng, geometry = np.random.default_rng(0), {"strides": 2, "padding_l": 1}
    dims = {"src": (1, 34, 3, 4), "weights": (17, 34, 3, 4)}
    arrays = {key: random_values(rng, dims[key], dnn.DataType.bf16) for key in dims}
    request = request_for(*dims.values(), ("bf16", "bf16"), **geometry) | {"bias": None}
    pd, got, expected = convolutions.run(
        request, engine_for(isa), in_float64=True, kind=KIND, **arrays
    )
    assert pd.impl_info == f"{name}:{isa}"
    magnitude = dnn.reference.deconvolution(*map(abs, arrays.values()), **geometry, dtype="f32")
    assert_close_sum(got, expected, magnitude, terms=34 * 4)


@pytest.mark.parametrize(
    ("src", "kernel", "geometry"),
    [
        ((2, 3, 3, 2), (64, 64), {"strides": 32, "padding_l": 16}),
        ((1, 3, 3, 3), (3, 2), {"strides": (301, 100), "dilates": (6, 24)}),
        ((1, 4, 2, 2, 3), (7, 9, 8), {"strides": (5, 7, 6), "padding_r": -9}),
        ((1, 3, 1), (3,), {"strides": 2**31 - 1}),
        ((1, 3, 2, 2), (3, 3), {"strides": 2**30, "padding_l": 2**30 - 2, "padding_r": 0}),
        ((1, 3, 5), (3,), {"strides": 2, "dilates": 2**29, "padding_l": 2**29}),
    ],
)
def test_a_large_stride_takes_no_more_code(src, kernel, geometry):
    request = request_for(src, (5, src[1], *kernel), **geometry)
    request["attr"] = dnn.PrimitiveAttr(zero_points={"src": 0}, post_ops=dnn.PostOps().sum())
    engine = engine_for(NATIVE_ISAS[-1], threads=2)
    pd, got, expected = convolutions.run(request, engine, kind=KIND)
    assert pd.impl_info.startswith("direct")
    assert_same_bits(got, expected)


@settings(max_examples=EXAMPLES // 2)
@given(st.data(), strategies.engines(tuple(dnn.Isa), emulate=True), strategies.seeds)
def test_packed_weights_come_back(data, engine, seed):
    request = data.draw(requests(dense(20) | grouped(6) | depthwise(20)))
    plain = request["weights"]
    request["weights"] = dnn.MemoryDesc(plain.dims, plain.dtype, "any")
    desc = KIND.PrimitiveDesc(**request, engine=engine).weights_desc
    assert desc == KIND.PrimitiveDesc._weights_desc_for(**request, engine=engine)
    weights = (random_values, bell_shaped)[seed % 2](
        np.random.default_rng(seed), desc.dims, desc.dtype
    )
    assert_same_bits(dnn.reorder(weights, desc).numpy(), weights)


@given(st.lists(transposed_axes(5), min_size=1, max_size=3), strategies.seeds)
def test_the_reference_scatters_each_input(axes, seed):
    sizes, results, kernel, strides, dilates, left, right = map(np.array, zip(*axes, strict=True))
    rng = np.random.default_rng(seed)
    src, weights = (rng.integers(-9, 9, d, np.int8) for d in ((2, *sizes), (3, 2, *kernel)))
    expected = np.zeros((3, *results), np.int32)
    for pixel in np.ndindex(*sizes):
        for tap in np.ndindex(*kernel):
            place = pixel * strides - left + tap * (dilates + 1)
            if (place >= 0).all() and (place < results).all():
                expected[:, *place] += weights[..., *tap].astype(np.int32) @ src[:, *pixel]
    geometry = {"strides": strides, "dilates": dilates, "padding_l": left, "padding_r": right}
    geometry = {name: values.tolist() for name, values in geometry.items()}
    got = dnn.reference.deconvolution(src[None], weights, **geometry, dtype="s32")
    assert_same_bits(got[0], expected)


def test_a_float_chain_is_that_of_a_convolution_with_mirrored_taps():
    rng = np.random.default_rng(0)
    src, weights = (rng.standard_normal(d, np.float32) for d in ((1, 9, 4, 5), (6, 9, 5, 4)))
    spread = np.zeros((1, 9, 7, 9), np.float32)
    spread[..., ::2, ::2] = src
    mirrored = weights[..., ::-1, ::-1]
    assert_same_bits(
        dnn.reference.deconvolution(src, weights, strides=2, dtype="f32"),
        dnn.reference.convolution(spread, mirrored, padding_l=(4, 3), dtype="f32"),
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"padding_l": 3}, "spatial axis 0.*leaves no output"),
        ({"padding_l": -1}, "padding_l"),
        ({"strides": 2**30}, "past the limit"),
        ({"padding_r": -(2**31) + 1}, "past the limit"),
        ({"dst": dnn.MemoryDesc((1, 5, 2, 2), "f32")}, r"dst's dims.*\(1, 5, 6, 6\)"),
        ({"weights": dnn.MemoryDesc((3, 5, 3, 3), "s8")}, "3 input channels"),
        ({"src": dnn.MemoryDesc((1, 3, 0, 4), "u8")}, "from an empty input"),
        ({"attr": dnn.PrimitiveAttr(scales={"src": 2})}, "a deconvolution"),
    ],
)
def test_a_bad_request_is_named(change, message):
    with pytest.raises(dnn.InvalidArguments, match=message):
        KIND.PrimitiveDesc(**request_for((1, 3, 4, 4), (5, 3, 3, 3)) | change)
