"""Draws convolutions, and runs one beside the reference."""

import math

import numpy as np
from hypothesis import strategies as st

import pyonednn as dnn
from support import strategies
from support.tensors import anywhere, assert_gaps_untouched, assert_same_bits, place, random_values


def dense(most):
    return st.tuples(st.just(1), st.integers(1, most), st.integers(1, 2 * most))


def grouped(most):
    return st.tuples(st.integers(2, 5), st.integers(2, most), st.integers(1, most))


def depthwise(most):
    return st.tuples(st.integers(2, most), st.just(1), st.sampled_from((1, 1, 1, 2, 3)))


@st.composite
def axes(draw, longest, kernels=(1, 3, 1, 3, 2, 5)):
    """(input, output, kernel, stride, dilates, padding_l, padding_r) of one axis."""
    kernel = draw(st.sampled_from(kernels))
    stride = draw(st.sampled_from((1, 1, 2, 3)))
    dilates = draw(st.sampled_from((0, 0, 1, 4)))
    extent = (kernel - 1) * (dilates + 1) + 1
    size = draw(st.integers(1, longest))
    left = draw(st.sampled_from((0, extent // 2, extent // 2, extent + 1)))
    right = max(draw(st.sampled_from((left, 0, 1 - stride, extent))), extent - size - left)
    return size, (size + left + right - extent) // stride + 1, kernel, stride, dilates, left, right


@st.composite
def transposed_axes(draw, longest):
    """Likewise for a deconvolution. Some outputs get no tap, and some inputs reach no output."""
    kernel = draw(st.sampled_from((2, 3, 4, 1, 5)))
    stride = draw(st.sampled_from((2, 1, 2, 3, 4, 6)))
    dilates = draw(st.sampled_from((0, 0, 0, 1, 2, 3)))
    size = draw(st.integers(1, longest))
    reach = (size - 1) * stride + (kernel - 1) * (dilates + 1) + 1
    left = draw(st.sampled_from((0, 1, kernel // 2, 7)))
    right = min(draw(st.sampled_from((left, 0, -1, -stride - 2, 5))), reach - left - 1)
    return size, reach - left - right, kernel, stride, dilates, left, right


@st.composite
def requests(
    draw,
    channels,
    *,
    image=9,
    chain=3,
    types=None,
    spatial=None,
    weights_zero_points=True,
    axes=axes,
):
    """A descriptor's keywords. `channels` draws the groups, and each one's inputs and outputs."""
    groups, inputs, outputs = draw(channels)
    if spatial is None:
        rank = draw(st.sampled_from((2, 2, 1, 3)))
        spatial = st.lists(axes({1: 3 * image, 2: image, 3: 3}[rank]), min_size=rank, max_size=rank)
    sizes, results, kernel, strides, dilates, left, right = zip(*draw(spatial), strict=True)
    batch = draw(st.sampled_from((1, 1, 1, 2, 1, 2, 1, 0)))
    src_type, weights_type = types or (draw(st.sampled_from(strategies.BYTES)), "s8")
    if types is None and weights_zero_points:
        weights_type = draw(st.sampled_from(("s8", "s8", "u8")))
    int8 = src_type in strategies.BYTES

    dims = (groups, outputs, inputs, *kernel)[groups == 1 and draw(st.booleans()) :]
    weights = dnn.MemoryDesc(dims, weights_type, "any")
    dst_type = draw(st.sampled_from(strategies.TYPES))
    dst = draw(strategies.descs((batch, groups * outputs, *results), dst_type))
    bias_type = draw(st.sampled_from((None, *strategies.TYPES)))
    per_output = 3 if len(dims) > len(sizes) + 2 else 1
    zero_points = {"dst": (0, 2)} if dst.dtype.is_integer else {}
    if int8:
        zero_points["src"] = (0, 2)
    if int8 and weights_zero_points:
        zero_points["weights"] = (0, per_output)
    return {
        "src": draw(strategies.descs((batch, groups * inputs, *sizes), src_type)),
        "weights": draw(st.just(weights) | strategies.descs(dims, weights_type)),
        "bias": bias_type and draw(strategies.descs((groups * outputs,), bias_type)),
        "dst": dst,
        "strides": strides,
        "dilates": dilates,
        "padding_l": left,
        "padding_r": right,
        "attr": dnn.PrimitiveAttr(
            scales=draw(strategies.masks(src=(0,), weights=(0, per_output), dst=(0,))),
            zero_points=draw(strategies.masks(**zero_points)),
            post_ops=draw(strategies.post_op_chains(dst, chain, int8)),
            round_mode=draw(st.sampled_from(dnn.RoundMode)),
            scratchpad_mode=draw(st.sampled_from(dnn.ScratchpadMode)),
        ),
    }


def run(
    request,
    engine,
    seed=0,
    values=random_values,
    in_float64=False,
    kind=dnn.ConvolutionForward,
    **given,
):
    """Returns the descriptor, its result and the reference's. `given` fixes some tensors."""
    rng = np.random.default_rng(seed)
    pd = kind.PrimitiveDesc(**request, engine=engine)
    descs = {"src": pd.src_desc, "weights": pd.weights_desc, "dst": pd.dst_desc}
    if pd.bias_desc is not None:
        descs["bias"] = pd.bias_desc
    arrays = {name: values(rng, desc.dims, desc.dtype) for name, desc in descs.items()} | given
    # Scales that spread the results over a byte's range, so that few saturate.
    reduction = math.prod(pd.weights_desc.dims) // pd.dst_desc.dims[1]
    typical = {"src": 0.1, "weights": 0.03 / math.sqrt(reduction)}
    attributes = strategies.attribute_values(rng, pd.attr, descs, typical)

    tensors = {
        name: dnn.reorder(arrays[name], desc) if desc.packed else place(arrays[name], desc)
        for name, desc in descs.items()
    }
    if pd.attr.scratchpad_mode == "user":
        tensors["scratchpad"] = anywhere(np.full(pd.scratchpad_desc.size, 0xFF, np.uint8))
    got = kind(pd).execute(**tensors, **attributes)
    geometry = {
        k: request[k] for k in ("strides", "dilates", "padding_l", "padding_r") if k in request
    }
    is_forward = kind is dnn.ConvolutionForward
    expected = (dnn.reference.convolution if is_forward else dnn.reference.deconvolution)(
        **arrays,
        **geometry,
        **attributes,
        dtype=pd.dst_desc.dtype,
        attr=pd.attr,
        in_float64=in_float64,
    )
    return pd, got, expected


def check_exact(request, engine, implementation, seed=0, **options):
    pd, got, expected = run(request, engine, seed, **options)
    assert pd.impl_info == f"{implementation}:{engine.isa}"
    assert_same_bits(got, expected)
    assert_gaps_untouched(got)
    return pd
