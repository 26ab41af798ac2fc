"""Within the limits of docs/limits.md, a request is planned, its code is small and it is right."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, reject, settings
from hypothesis import strategies as st

import pyonednn as dnn
from faults import pages, primitives
from faults.layers import code_bytes, layer
from pyonednn.values.geometry import resolve_axes, transposed_geometry_keywords
from support import strategies
from support.engines import NATIVE_ISAS, engine_for
from support.tensors import assert_same_bits

EXAMPLES = settings().max_examples
MOST_CODE = 2 << 20
MOST_NODES = 2000

extremes = st.sampled_from((1, 1, 2, 3, 17, 1000, 2**16 + 1, 2**20, 2**24 + 3, 2**29, 2**31 - 1))
layouts = st.sampled_from(("axb", "axb", "abx", "aBx16b"))
type_pairs = st.sampled_from((("u8", "s8"), ("s8", "u8"), ("f32", "f32"), ("bf16", "bf16")))
float_pairs = st.sampled_from((("f32", "f32"), ("bf16", "bf16")))
any_engine = st.builds(engine_for, st.sampled_from(dnn.Isa), st.sampled_from((1, 2, 1024)))


@st.composite
def factors(draw, count, product):
    """Extreme numbers that multiply to `product` at most."""
    numbers = []
    for _ in range(count):
        numbers.append(min(draw(extremes), product))
        product //= numbers[-1]
    return draw(st.permutations(numbers))


@st.composite
def windows(draw, sizes, kernel, dense=False):
    """A geometry whose padded input is within the limit, and its outputs."""
    per_axis = []
    for size, taps in zip(sizes, kernel, strict=True):
        stride = 1 if dense else draw(extremes)
        gaps = 0 if dense or taps == 1 else min(draw(extremes) - 1, 2**29 // taps)
        left = min(draw(extremes) - 1, 2**29, 2**31 - 1 - size)
        per_axis.append((stride, gaps, left, max((taps - 1) * (gaps + 1) + 1 - size - left, 0)))
    geometry = dict(
        zip(
            ("strides", "dilates", "padding_l", "padding_r"),
            zip(*per_axis, strict=True),
            strict=True,
        )
    )
    return geometry, [axis.output for axis in resolve_axes(sizes, kernel, **geometry)]


def desc(dims, dtype, layout):
    try:
        return dnn.MemoryDesc(dims, dtype, layout if len(dims) > 1 else "a")
    except dnn.InvalidArguments:
        reject()


@st.composite
def convolutions(draw, algorithm="auto", kernel=None, depthwise=False, types=type_pairs):
    rank = 2 if algorithm != "auto" else draw(st.integers(1, 3))
    inputs, *taps = draw(factors(rank + 1, 2**21))
    batch, groups, outputs, *sizes = draw(factors(rank + 3, 2**31 - 1))
    kernel = [kernel] * rank if kernel else taps
    if algorithm != "auto":
        groups, inputs, types = 1, min(inputs, 2**17), st.just(("u8", "s8"))
    inputs = 1 if depthwise else inputs
    geometry, results = draw(windows(sizes, kernel, dense=algorithm != "auto"))
    src_type, weights_type = draw(types)
    weights_layout = draw(st.sampled_from(("any", "abx")))
    return geometry | {
        "src": desc((batch, groups * inputs, *sizes), src_type, draw(layouts)),
        "weights": desc((groups, outputs, inputs, *kernel), weights_type, weights_layout),
        "dst": desc((batch, groups * outputs, *results), "f32", draw(layouts)),
        "algorithm": algorithm,
    }


@st.composite
def gradients(draw, *names):
    request = draw(convolutions(kernel=draw(st.sampled_from((1, 3, None))), types=float_pairs))
    tensors = {name: request[name.removeprefix("diff_")] for name in names}
    geometry = {name: request[name] for name in ("strides", "dilates", "padding_l", "padding_r")}
    dtype = request["src"].dtype
    return geometry | {
        name: desc(d.dims, dtype, "abx" if d.is_any else d.layout) for name, d in tensors.items()
    }


@st.composite
def deconvolutions(draw):
    """The transpose of a convolution, with the right padding that leads back to its source."""
    request = draw(convolutions(kernel=draw(st.sampled_from((3, None)))))
    del request["algorithm"]
    src, weights, dst = (request.pop(name) for name in ("src", "weights", "dst"))
    groups, outputs, inputs, *kernel = weights.dims
    return transposed_geometry_keywords(resolve_axes(src.dims[2:], kernel, **request)) | {
        "src": desc(dst.dims, src.dtype, draw(layouts)),
        "weights": desc((groups, inputs, outputs, *kernel), weights.dtype, weights.layout),
        "dst": desc(src.dims, "f32", draw(layouts)),
    }


@st.composite
def poolings(draw):
    rank = draw(st.integers(1, 3))
    dims, kernel = draw(factors(rank + 2, 2**40)), draw(factors(rank, 2**30))
    geometry, results = draw(windows(dims[2:], kernel))
    dtype = draw(st.sampled_from(("u8", "f32")))
    return geometry | {
        "src": desc(dims, dtype, draw(layouts)),
        "dst": desc((*dims[:2], *results), dtype, draw(layouts)),
        "kernel": kernel,
        "algorithm": draw(st.sampled_from(("max", "avg_include_padding"))),
    }


@st.composite
def tensors(draw, *names):
    """Of any rank and in unrelated layouts. Weights and src1 are broadcast."""
    rank = draw(st.integers(1, 12))
    dims = draw(factors(rank, 2**40) | st.just([3] * rank))
    shared = [draw(st.sampled_from((1, dim))) for dim in dims]
    tags = st.permutations("abcdefghijkl"[:rank]).map("".join) | layouts
    tags |= st.sampled_from(("ABx3a2b", "aBx1000b", "ABx4b16a4b"))
    return {
        name: desc(
            shared if name.endswith(("weights", "src1")) else dims,
            draw(st.sampled_from(("f32", "f32", "u8", "bf16"))),
            draw(tags),
        )
        for name in names
    }


@st.composite
def matmuls(draw):
    *batch, rows, columns = draw(factors(draw(st.integers(2, 12)), 2**31 - 1))
    depth, (src_type, weights_type) = min(draw(extremes), 2**21), draw(type_pairs)
    own = [draw(st.sampled_from((1, dim))) for dim in batch]
    return {
        "src": desc((*batch, rows, depth), src_type, draw(layouts)),
        "weights": desc((*own, depth, columns), weights_type, draw(st.just("any") | layouts)),
        "dst": desc((*batch, rows, columns), "f32", draw(layouts)),
    }


@st.composite
def reductions(draw):
    src, dst = draw(tensors("src", "weights")).values()
    return {"src": src, "dst": dst, "algorithm": draw(st.sampled_from(dnn.ReductionAlgorithm))}


@st.composite
def resamplings(draw):
    dims = draw(factors(draw(st.integers(3, 5)), 2**30))
    results = (*dims[:2], *draw(factors(len(dims) - 2, 2**20)))
    return {
        "src": desc(dims, "u8", draw(layouts)),
        "dst": desc(results, "f32", draw(layouts)),
        "algorithm": draw(st.sampled_from(dnn.ResamplingAlgorithm)),
    }


HUGE = {
    "convolution": (dnn.ConvolutionForward, convolutions()),
    "3x3": (dnn.ConvolutionForward, convolutions(kernel=3)),
    "depthwise": (dnn.ConvolutionForward, convolutions(depthwise=True)),
    "winograd": (dnn.ConvolutionForward, convolutions("winograd", kernel=3)),
    "winograd_8bit": (dnn.ConvolutionForward, convolutions("winograd_8bit", kernel=3)),
    "deconvolution": (dnn.DeconvolutionForward, deconvolutions()),
    "backward_data": (dnn.ConvolutionBackwardData, gradients("diff_dst", "weights", "diff_src")),
    "backward_weights": (
        dnn.ConvolutionBackwardWeights,
        gradients("src", "diff_dst", "diff_weights"),
    ),
    "pooling": (dnn.PoolingForward, poolings()),
    "matmul": (dnn.Matmul, matmuls()),
    "reorder": (dnn.Reorder, tensors("src", "dst")),
    "binary": (dnn.Binary, tensors("src0", "src1", "dst").map(lambda r: r | {"algorithm": "add"})),
    "softmax": (dnn.SoftmaxForward, tensors("src", "dst").map(lambda r: r | {"axis": 0})),
    "layer_normalization": (dnn.LayerNormalizationForward, tensors("src", "dst")),
    "group_normalization": (
        dnn.GroupNormalizationForward,
        tensors("src", "dst").map(lambda r: r | {"groups": 1}),
    ),
    "resampling": (dnn.ResamplingForward, resamplings()),
    "reduction": (dnn.Reduction, reductions()),
    "prelu": (dnn.PReLUForward, tensors("src", "weights", "dst")),
    "prelu_backward": (
        dnn.PReLUBackward,
        tensors("src", "weights", "diff_dst", "diff_src", "diff_weights"),
    ),
}


def assert_is_small(pd):
    assert len(pd.explain(schedule=True).splitlines()) < MOST_NODES
    assert code_bytes(pd) < MOST_CODE


@pytest.mark.parametrize("kind", HUGE)
@settings(max_examples=EXAMPLES // 5)
@given(data=st.data(), engine=any_engine)
def test_a_huge_request_has_a_small_plan_or_is_refused(kind, data, engine):
    make, requests = HUGE[kind]
    try:
        pd = make.PrimitiveDesc(**data.draw(requests), engine=engine)
    except dnn.Error:
        reject()
    assert_is_small(pd)


@pytest.mark.parametrize(
    "shape", ["g2ic2oc67108864ih20kh3", "g64ic64oc64iw40000000kw2097152sw2097152"]
)
def test_a_depthwise_band_past_32_bits_goes_to_the_gemm(shape):
    pd = dnn.ConvolutionForward.PrimitiveDesc(**layer(shape, "f32:f32:f32"))
    assert pd.impl_info.startswith("direct:")
    assert_is_small(pd)


@st.composite
def far_reaching_axes(draw):
    """(input, kernel, stride, dilates, padding_l, padding_r) of a few outputs, far apart."""
    size, taps, outputs = draw(st.integers(1, 7)), draw(st.integers(1, 3)), draw(st.integers(1, 7))
    stride, dilation = (min(draw(extremes), 2**27 + 1) for _ in range(2))
    reach = (outputs - 1) * stride + (taps - 1) * dilation + 1
    on_the_input = draw(st.integers(0, outputs - 1)) * stride
    left = on_the_input + draw(st.integers(0, taps - 1)) * dilation
    return size, taps, stride, dilation - 1, left, max(reach - size - left, 0)


@pytest.mark.parametrize("kind", ["dense", "depthwise", "max", "avg_include_padding"])
@settings(max_examples=EXAMPLES // 6)
@given(
    axes=st.lists(far_reaching_axes(), min_size=1, max_size=3),
    channels=st.sampled_from((1, 3, 20, 64)),
    layout=layouts,
    types=type_pairs,
    engine=strategies.engines(NATIVE_ISAS),
)
def test_huge_strides_dilations_and_paddings(kind, axes, channels, layout, types, engine):
    sizes, kernel, *rest = zip(*axes, strict=True)
    request = dict(zip(("strides", "dilates", "padding_l", "padding_r"), rest, strict=True))
    descs = {"src": dnn.MemoryDesc((1, channels, *sizes), types[0], layout), "dst": "f32"}
    if kind in ("dense", "depthwise"):
        make, reference = dnn.ConvolutionForward, dnn.reference.convolution
        dims = (9, channels) if kind == "dense" else (channels, 1, 1)
        descs["weights"] = dnn.MemoryDesc((*dims, *kernel), types[1], "any")
    else:
        make, reference = dnn.PoolingForward, dnn.reference.pooling
        request |= {"algorithm": kind, "kernel": kernel}
    pd = make.PrimitiveDesc(**descs, **request, engine=engine)
    assert pd._selection.plan.schedule.scratchpad.size < 4 << 20
    arguments = primitives.arguments_for(pd)
    inputs = {name: arguments[name].numpy() for name in descs if name != "dst"}
    expected, call = reference(**inputs, **request, dtype="f32"), make(pd).bind(**arguments)
    assert pages.outcome_in_child(lambda: np.testing.assert_array_equal(call(), expected)) == "done"


def longest_chains(dst):
    """The 32 post-ops that take the most argument words, variables, registers and code."""
    chains = [dnn.PostOps()] * 5
    for _ in range(32):
        chains = [
            chains[0].binary("add", dnn.MemoryDesc(dst.dims, "bf16", "aBx4b")),
            chains[1].binary("max", dnn.MemoryDesc(dst.dims, "u8", "ABx3a2b")),
            chains[2].depthwise("scale_shift"),
            chains[3].prelu(2**dst.ndim - 1),
            chains[4].eltwise("gelu_erf"),
        ]
    return chains


@pytest.mark.parametrize(
    "kind",
    [
        "dense",
        "depthwise",
        "winograd",
        "deconvolution",
        "binary",
        "pooling",
        "matmul",
        "softmax",
        "reduction",
    ],
)
@settings(max_examples=EXAMPLES // 20)
@given(data=st.data(), engine=any_engine)
def test_the_longest_chains_fit_the_executor(kind, data, engine):
    make, requests = primitives.LARGE[kind]
    request = data.draw(requests)
    assume(isinstance(request["dst"], dnn.MemoryDesc) and request["dst"].ndim > 1)
    attr = request.get("attr", dnn.PrimitiveAttr())
    chain = longest_chains(request["dst"])[data.draw(st.integers(0, 4))]
    request["attr"] = dnn.PrimitiveAttr(attr.scales, attr.zero_points, chain)
    assert_is_small(make.PrimitiveDesc(**request, engine=engine))


@pytest.mark.parametrize("position", range(5))
@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
def test_the_longest_chains_on_a_large_layer(position, layout):
    request = layer("mb10ic64oc67ih561kh3ph1", "u8:s8:u8", layout)
    attr = dnn.PrimitiveAttr(post_ops=longest_chains(request["dst"])[position])
    assert_is_small(dnn.ConvolutionForward.PrimitiveDesc(**request, attr=attr))
    src = request["dst"]
    assert_is_small(dnn.Reorder.PrimitiveDesc(src=src, dst=src.like(dtype="f32"), attr=attr))


@pytest.mark.parametrize("dim", [3, 7])
def test_blocks_on_every_axis_are_refused(dim):
    tag = "ABCDEFGHIJKL" + "".join(f"2{axis}" for axis in "abcdefghijkl")
    src, dst = (dnn.MemoryDesc((dim,) * 12, "u8", layout) for layout in (None, tag))
    with pytest.raises(dnn.Unimplemented, match=r"past the limit of (512 kernel calls|1024 var)"):
        dnn.Reorder.PrimitiveDesc(src=src, dst=dst)


def test_terms_of_an_address_may_pass_64_bits():
    src = pages.sparse(dnn.MemoryDesc((1, 1, 2), "f32", (1, 1, 2**34)))
    src[...] = [5, 7]
    geometry = {"kernel": 2, "strides": 2**30, "padding_l": 2**30, "padding_r": 0}
    pd = dnn.PoolingForward.PrimitiveDesc(
        src=dnn.MemoryDesc.of(src), dst="f32", algorithm="avg_include_padding", **geometry
    )
    assert dnn.PoolingForward(pd).execute(src=src).tolist() == [[[0, 6]]]


@pytest.mark.parametrize("kind", primitives.KINDS)
@settings(max_examples=EXAMPLES // 20)
@given(data=st.data())
def test_an_empty_batch_is_taken(kind, data):
    """Only a sum over nothing leaves anything to write, and it is 0. No kernel may stray."""
    make, requests = primitives.SMALL[kind]
    request = data.draw(requests) | {"engine": engine_for("avx2", emulate=True), "attr": None}
    descs = {name: d for name, d in request.items() if isinstance(d, dnn.MemoryDesc)}
    if "convolution" in make.__name__.lower():
        descs = {name: d for name, d in descs.items() if name.endswith(("src", "dst"))}
    elif kind == "matmul" and descs["weights"].ndim == 2:
        del descs["weights"]
    elif kind == "attention" and descs["key"].ndim == 2:
        del descs["key"], descs["value"]
    elif kind.endswith("_normalization") and descs["src"].ndim > 1:
        descs = {name: descs[name] for name in ("src", "dst")}
    elif kind == "reduction":  # Over the batch it would give its results for no terms.
        descs["dst"] = descs["dst"].like((descs["src"].dims[0], *descs["dst"].dims[1:]))
    batch = max(d.dims[0] for d in descs.values())  # The others broadcast.
    empty = {name: d.like([0, *d.dims[1:]]) for name, d in descs.items() if d.dims[0] == batch}
    pd = make.PrimitiveDesc(**request | empty)
    arguments = primitives.arguments_for(pd)
    make(pd).execute(**arguments)
    for name in primitives.output_names(pd):
        values = arguments[name].numpy()
        assert not values.any() if name in ("diff_weights", "diff_bias") else values.size == 0


@pytest.mark.parametrize("kind", primitives.KINDS)
@settings(max_examples=EXAMPLES // 20)
@given(data=st.data())
def test_any_other_empty_dim_is_refused_or_no_kernel_strays(kind, data):
    """The emulator raises if one does."""
    make, requests = primitives.SMALL[kind]
    request = data.draw(requests) | {"engine": engine_for("avx2", emulate=True)}
    if data.draw(st.booleans()):  # Most post-ops' operands no longer fit.
        request["attr"] = None
    descs = {name: d for name, d in request.items() if isinstance(d, dnn.MemoryDesc)}
    for emptied in {dim for d in descs.values() for dim in d.dims}:
        empty = {
            name: d.like([dim * (dim != emptied) for dim in d.dims]) for name, d in descs.items()
        }
        try:
            pd = make.PrimitiveDesc(**request | empty)
        except dnn.Error:
            continue
        arguments = primitives.arguments_for(pd)
        make(pd).execute(**arguments)
        if all(0 in d.dims for name, d in empty.items() if name in ("src", "diff_dst")):
            for name in {"diff_weights"} & arguments.keys():
                assert not arguments[name].numpy().any()


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: dnn.MemoryDesc((1,) * 13, "u8"), "1 to 12"),
        (lambda: dnn.MemoryDesc((2**31,), "u8"), "2147483647"),
        (lambda: dnn.MemoryDesc((2**24, 2**23), "u8"), r"2\*\*47"),
        (lambda: dnn.Engine(threads=1025), "1024"),
        (lambda: longest_chains(dnn.MemoryDesc((2, 2), "f32"))[0].sum(), "32"),
        (lambda: dnn.ConvolutionForward.PrimitiveDesc(**layer("ic2097153oc1iw1kw1")), r"2\*\*21"),
        (
            lambda: dnn.ConvolutionForward.PrimitiveDesc(
                **layer("ic1oc1iw9kw1", padding_l=2**31 - 9)
            ),
            r"2\*\*31",
        ),
    ],
)
def test_past_a_limit_the_error_states_it(create, message):
    with pytest.raises(dnn.InvalidArguments, match=message):
        create()


@pytest.mark.parametrize("shape", ["mb1ic2097152oc2iw1kw1", "mb1ic1oc2iw2097152kw2097152"])
def test_the_longest_sum_wraps_as_s32_does(shape):
    pd = dnn.ConvolutionForward.PrimitiveDesc(**layer(shape))
    src = np.full(pd.src_desc.dims, 255, np.uint8)
    weights = dnn.reorder(np.full(pd.weights_desc.dims, -127, np.int8), pd.weights_desc)
    expected = np.full((1, 2, 1), 255 * -127 * math.prod(src.shape)).astype(np.int32)
    assert_same_bits(dnn.ConvolutionForward(pd).execute(src=src, weights=weights), expected)
