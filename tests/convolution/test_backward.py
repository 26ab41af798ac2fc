"""The gradients of convolutions, against the reference and against finite differences."""

import functools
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
FLOATS = st.sampled_from(("f32", "f32", "f32", "bf16", "f16"))
KERNELS = st.sampled_from(((1,), (3, 1, 2, 5), (3, 1, 2, 5)))


@st.composite
def layers(draw, channels, image):
    """The dims of src, the weights and dst, and the geometry."""
    groups = draw(st.sampled_from((1, 1, 2, 3)))
    counts = st.integers(1, channels // groups) | st.sampled_from((8, 16, 1))
    inputs, outputs, rank = draw(counts), draw(counts), draw(st.sampled_from((2, 2, 1, 3)))
    axis = convolutions.axes({1: image * image, 2: image, 3: 3}[rank], draw(KERNELS))
    spatial = draw(st.lists(axis, min_size=rank, max_size=rank))
    sizes, results, kernel, strides, dilates, left, right = zip(*spatial, strict=True)
    batch = draw(st.sampled_from((1, 2, 1, 3, 1, 2, 1, 0)))
    return (
        (batch, groups * inputs, *sizes),
        (groups, outputs, inputs, *kernel)[groups == 1 and draw(st.booleans()) :],
        (batch, groups * outputs, *results),
        {"strides": strides, "dilates": dilates, "padding_l": left, "padding_r": right},
    )


def execute(primitive, name, descs, geometry, engine, arrays):
    """Outputs and scratch start as NaN, so whatever is left unwritten shows."""
    attr = dnn.PrimitiveAttr(scratchpad_mode="user")
    pd = primitive.PrimitiveDesc(**descs, **geometry, attr=attr, engine=engine)
    assert pd.impl_info == f"{name}:{vector_isa(engine)}"
    tensors = {}
    for tensor in descs:
        desc = getattr(pd, f"{tensor}_desc")
        values = arrays.get(tensor, np.full(desc.dims, np.nan, desc.dtype.numpy))
        tensors[tensor] = dnn.reorder(values, desc) if desc.packed else place(values, desc)
    scratchpad = np.full(pd.scratchpad_desc.size, 0xFF, np.uint8)
    results = primitive(pd).execute(**tensors, scratchpad=scratchpad)
    for tensor, values in arrays.items():
        assert_same_bits(tensors[tensor], values)
    return results


def random_inputs(seed, descs, *names):
    rng = np.random.default_rng(seed)
    return {name: random_values(rng, descs[name].dims, descs[name].dtype) for name in names}


def named(gradient, layer):
    src, weights, *_ = layer
    return f"{gradient}_1x1" if set(weights[2 - len(src) :]) == {1} else gradient


def check_data(draw, layer, engine):
    src, weights, dst, geometry = layer
    dtype = draw(FLOATS)
    packed = st.just(dnn.MemoryDesc(weights, dtype, "any"))
    descs = {
        "diff_dst": draw(strategies.descs(dst, dtype)),
        "weights": draw(packed | strategies.descs(weights, dtype)),
        "diff_src": draw(strategies.descs(src, draw(FLOATS))),
    }
    arrays = random_inputs(draw(strategies.seeds), descs, "diff_dst", "weights")
    name = named("backward_data", layer)
    if name == "backward_data" and dst[1] > 1 and weights[-len(src)] == 1 and weights[0] == dst[1]:
        name += "_depthwise"
    got = execute(dnn.ConvolutionBackwardData, name, descs, geometry, engine, arrays)
    reference = functools.partial(dnn.reference.convolution_backward_data, src_dims=src, **geometry)
    if dtype != "bf16":
        assert_same_bits(got, reference(*arrays.values(), dtype=got.desc.dtype))
    expected, magnitude = (
        reference(*map(change, arrays.values()), in_float64=True) for change in (np.asarray, abs)
    )
    assert_close_sum(got, expected, magnitude, terms=math.prod(weights) // src[1])
    assert_gaps_untouched(got)


def check_weights(draw, layer, engine):
    src, weights, dst, geometry = layer
    dtype = draw(FLOATS)
    descs = {
        "src": draw(strategies.descs(src, dtype)),
        "diff_dst": draw(strategies.descs(dst, dtype)),
        "diff_weights": draw(strategies.descs(weights, draw(FLOATS))),
    }
    if draw(st.booleans()):
        descs["diff_bias"] = draw(strategies.descs(dst[1:2], draw(FLOATS)))
    arrays = random_inputs(draw(strategies.seeds), descs, "src", "diff_dst")
    results = execute(
        dnn.ConvolutionBackwardWeights,
        named("backward_weights", layer),
        descs,
        geometry,
        engine,
        arrays,
    )
    sums = (
        dnn.reference.convolution_backward_weights(
            *map(change, arrays.values()), weights, **geometry
        )
        for change in (np.asarray, abs)
    )
    results = results if "diff_bias" in descs else (results,)
    for got, expected, magnitude in zip(results, *sums, strict=False):
        assert_close_sum(got, expected, magnitude, terms=math.prod(dst) // dst[1])
        assert_gaps_untouched(got)


@pytest.mark.parametrize("check", [check_data, check_weights])
class TestAgainstTheReference:
    @settings(max_examples=2 * EXAMPLES)
    @given(st.data(), layers(120, 14) | layers(12, 20), strategies.engines(NATIVE_ISAS))
    def test_on_hardware(self, check, data, layer, engine):
        check(data.draw, layer, engine)

    @settings(max_examples=EXAMPLES // 2)
    @given(st.data(), layers(20, 4), strategies.engines(tuple(dnn.Isa), emulate=True))
    def test_in_the_emulator(self, check, data, layer, engine):
        check(data.draw, layer, engine)

    @given(st.data(), st.sampled_from((8, 32)), st.sampled_from((32, 28, 64)))
    def test_whole_vectors_on_sse(self, check, data, inputs, outputs):
        """Such tensors are read in place, and SSE alone minds where they lie."""
        layer = (1, inputs, 3), (outputs, inputs, 1), (1, outputs, 3), {}
        check(data.draw, layer, engine_for("sse41", emulate=True))


@pytest.mark.parametrize("isa", NATIVE_ISAS)
def test_the_bias_gradient_of_a_slice_of_channels(isa):
    """diff_dst is read in place, with its pixels at odd multiples of four bytes."""
    src = np.ones((1, 4, 4, 8), np.float32).transpose(0, 3, 1, 2)
    whole = np.arange(16 * 35, dtype=np.float32).reshape(1, 4, 4, 35)
    diff_dst = whole[..., :32].transpose(0, 3, 1, 2)
    pd = dnn.ConvolutionBackwardWeights.PrimitiveDesc(
        src=dnn.MemoryDesc.of(src),
        diff_dst=dnn.MemoryDesc.of(diff_dst),
        diff_weights=dnn.MemoryDesc((32, 8, 1, 1), "f32"),
        diff_bias=dnn.MemoryDesc((32,), "f32"),
        engine=engine_for(isa),
    )
    assert "diff_dst is read in place" in pd.explain()
    _, diff_bias = dnn.ConvolutionBackwardWeights(pd).execute(src=src, diff_dst=diff_dst)
    assert_same_bits(diff_bias, diff_dst.sum((0, 2, 3)))


@pytest.mark.parametrize("isa", dnn.Isa)
@pytest.mark.parametrize(("kernel", "outputs"), [((1, 1), (3, 2)), ((3, 2), (2, 1))])
def test_gradients_match_finite_differences(isa, kernel, outputs):
    """The loss is linear in each input, and small whole numbers make its differences exact."""
    rng = np.random.default_rng(0)
    dims = {
        "src": (2, 4, 4, 3),
        "weights": (2, 3, 2, *kernel),
        "bias": (6,),
        "dst": (2, 6, *outputs),
    }
    inputs = {name: rng.integers(-9, 10, d).astype(np.float32) for name, d in dims.items()}
    diff_dst = inputs.pop("dst")
    src, weights, bias, dst = (dnn.MemoryDesc(d, "f32") for d in dims.values())
    geometry = {"strides": 2, "padding_l": (1, 0)}
    forward = dnn.ConvolutionForward(
        dnn.ConvolutionForward.PrimitiveDesc(
            src=src, weights=weights, bias=bias, dst=dst, **geometry
        )
    )

    def differences(values):
        result = np.empty_like(values)
        before = np.vdot(forward.execute(**inputs), diff_dst)
        for index in np.ndindex(values.shape):
            values[index] += 1
            result[index] = np.vdot(forward.execute(**inputs), diff_dst) - before
            values[index] -= 1
        return result

    shared = {"diff_dst": dst, "engine": engine_for(isa), **geometry}
    of_data = dnn.ConvolutionBackwardData.PrimitiveDesc(weights=weights, diff_src=src, **shared)
    of_weights = dnn.ConvolutionBackwardWeights.PrimitiveDesc(
        src=src, diff_weights=weights, diff_bias=bias, **shared
    )
    gradients = (
        dnn.ConvolutionBackwardData(of_data).execute(diff_dst=diff_dst, weights=inputs["weights"]),
        *dnn.ConvolutionBackwardWeights(of_weights).execute(src=inputs["src"], diff_dst=diff_dst),
    )
    for gradient, values in zip(gradients, inputs.values(), strict=True):
        np.testing.assert_array_equal(gradient, differences(values))


def weights_descriptor(dims, threads):
    tensor, channels = dnn.MemoryDesc(dims, "f32", "nhwc"), dims[1]
    return dnn.ConvolutionBackwardWeights.PrimitiveDesc(
        src=tensor,
        diff_dst=tensor,
        diff_weights=dnn.MemoryDesc((channels, channels, 1, 1), "f32", "any"),
        diff_bias=dnn.MemoryDesc((channels,), "f32"),
        engine=engine_for(NATIVE_ISAS[-1], threads),
    )


@pytest.mark.parametrize("threads", [2, 17])
def test_a_sum_that_threads_share_is_the_same_at_every_run(threads):
    pd = weights_descriptor((8, 16, 40, 40), threads)
    assert f"{threads} of {threads} threads" in pd.explain()
    arrays = random_inputs(0, {"src": pd.src_desc, "diff_dst": pd.src_desc}, "src", "diff_dst")
    tensors = {name: place(values, pd.src_desc) for name, values in arrays.items()}
    primitive = dnn.ConvolutionBackwardWeights(pd)
    first = primitive.execute(**tensors)
    sums = (
        dnn.reference.convolution_backward_weights(*map(change, arrays.values()), first[0].shape)
        for change in (np.asarray, abs)
    )
    for results in zip(first, *sums, strict=True):
        assert_close_sum(*results, terms=8 * 40 * 40)
    for _ in range(20):
        for again, once in zip(primitive.execute(**tensors), first, strict=True):
            assert_same_bits(again, once)


@pytest.mark.parametrize(("kernel", "threads"), [(1, 1), (3, 1), (3, 2)])
@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_a_long_sum_keeps_its_digits(kernel, threads, dtype):
    """One chain of all the chunks would be off by 1e-4."""
    pixels, tenth = 25_000_000, np.float32(0.1)
    src = np.broadcast_to(np.float32(1), (1, 1, pixels + kernel - 1))
    diff_dst = np.broadcast_to(tenth, (1, 1, pixels))
    pd = dnn.ConvolutionBackwardWeights.PrimitiveDesc(
        src=dnn.MemoryDesc.of(src),
        diff_dst=dnn.MemoryDesc.of(diff_dst),
        diff_weights=dnn.MemoryDesc((1, 1, kernel), dtype),
        diff_bias="f32",
        engine=engine_for(NATIVE_ISAS[-1], threads),
    )
    weights, bias = dnn.ConvolutionBackwardWeights(pd).execute(src=src, diff_dst=diff_dst)
    np.testing.assert_allclose(bias, pixels * float(tenth), rtol=1e-5)
    assert_same_bits(weights, np.broadcast_to(bias, weights.shape).astype(weights.dtype))


def test_scratch_does_not_grow_with_the_batch_or_the_image():
    def scratch(dims):
        return weights_descriptor(dims, threads=2)._selection.plan.schedule.scratchpad.size

    assert scratch((4096, 256, 512, 512)) == scratch((64, 256, 64, 64)) < 2**22


def f32(*dims):
    return dnn.MemoryDesc(dims, "f32")


REQUESTS = {
    dnn.ConvolutionBackwardData: ("diff_src", "weights"),
    dnn.ConvolutionBackwardWeights: ("src", "diff_weights"),
}


def describe(primitive, src=None, weights=None, **others):
    tensors = (src or f32(1, 4, 5, 5), weights or f32(6, 4, 1, 1))
    request = dict(zip(REQUESTS[primitive], tensors, strict=True)) | {"diff_dst": f32(1, 6, 5, 5)}
    return primitive.PrimitiveDesc(**request | others)


@pytest.mark.parametrize("primitive", REQUESTS)
class TestRefusals:
    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ({"strides": 2}, r"diff_dst's dims.*\(1, 6, 3, 3\)"),
            ({"weights": f32(6, 3, 1, 1)}, "weights' dims"),
            ({"src": "f32"}, "src.*a MemoryDesc"),
            ({"src": dnn.MemoryDesc((1, 4, 5, 5), "u8")}, "src's type"),
            ({"diff_dst": dnn.MemoryDesc((1, 6, 5, 5), "bf16")}, "the same type"),
            ({"attr": dnn.PrimitiveAttr(scales={"src": 0})}, "attr.scales.*none for a gradient"),
            ({"attr": dnn.PrimitiveAttr(round_mode="down")}, "round_mode"),
            ({"attr": dnn.PrimitiveAttr(post_ops=dnn.PostOps().sum())}, "post_ops"),
        ],
    )
    def test_a_bad_request_is_named(self, primitive, change, message):
        with pytest.raises(dnn.InvalidArguments, match=message):
            describe(primitive, **change)


def test_the_bias_has_one_value_for_each_output_channel():
    with pytest.raises(dnn.InvalidArguments, match=r"diff_bias's dims.*\(6,\)"):
        describe(dnn.ConvolutionBackwardWeights, diff_bias=f32(4))


def test_the_bias_may_be_just_a_data_type():
    pd = describe(dnn.ConvolutionBackwardWeights, diff_bias="bf16")
    assert pd.diff_bias_desc == dnn.MemoryDesc((6,), "bf16")
