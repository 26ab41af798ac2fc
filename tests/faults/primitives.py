"""Draws a request for any primitive, and makes the arguments of a call to it."""

import numpy as np
from hypothesis import strategies as st

import pyonednn as dnn
import test_attention
import test_matmul
import test_pooling
from convolution import test_backward, test_int8
from prelu import test_prelu
from support import convolutions, pointwise, rows, strategies, winograd
from support.tensors import place, random_values

_FLOATS = st.sampled_from(test_matmul.FLOATS)


def _direct(channels, size):
    types = st.none() | _FLOATS.map(lambda dtype: (dtype, dtype))
    requests = types.flatmap(lambda t: convolutions.requests(channels, image=size // 4, types=t))
    return requests.map(lambda request: request | {"algorithm": "direct"})


def _deconvolutions(size):
    channels = test_int8.dense(size) | test_int8.grouped(size // 3) | test_int8.depthwise(size)
    types, axes = st.none() | _FLOATS.map(lambda t: (t, t)), convolutions.transposed_axes
    return types.flatmap(
        lambda t: convolutions.requests(channels, image=size // 6, types=t, axes=axes)
    )


def _without_src_zero_point(request):
    attr = request["attr"]._arguments()
    attr["zero_points"] = {k: v for k, v in request["attr"].zero_points.items() if k != "src"}
    return request | {"attr": dnn.PrimitiveAttr(**attr)}


def _matmuls(size):
    floats = _FLOATS.flatmap(lambda t: test_matmul.tensors(size, t, t, test_matmul.FLOATS))
    return test_matmul.int8_requests(size) | floats


@st.composite
def _gradients(draw, size, *names):
    src, weights, dst, geometry = draw(test_backward.layers(size, size // 6))
    dims, dtype = {"src": src, "weights": weights, "dst": dst, "bias": dst[1:2]}, draw(_FLOATS)
    return geometry | {
        name: draw(strategies.descs(dims[name.removeprefix("diff_")], dtype)) for name in names
    }


def _kinds(size):
    """`size` bounds the channels, and through them the other dims."""
    forward, elements = dnn.ConvolutionForward, size * size
    channels = st.integers(1, size)
    approximate = winograd.requests("winograd_8bit", channels, size, size // 4)
    return {
        "dense": (forward, _direct(test_int8.dense(size), size)),
        "grouped": (forward, _direct(test_int8.grouped(size // 3), size)),
        "depthwise": (forward, _direct(test_int8.depthwise(2 * size), size)),
        "winograd": (forward, winograd.requests("winograd", channels, size, size // 4)),
        "winograd_8bit": (forward, approximate.map(_without_src_zero_point)),
        "deconvolution": (dnn.DeconvolutionForward, _deconvolutions(size)),
        "backward_data": (
            dnn.ConvolutionBackwardData,
            _gradients(size, "diff_dst", "weights", "diff_src"),
        ),
        "backward_weights": (
            dnn.ConvolutionBackwardWeights,
            _gradients(size, "src", "diff_dst", "diff_weights", "diff_bias"),
        ),
        "prelu": (dnn.PReLUForward, test_prelu.requests(elements, "dst")),
        "prelu_backward": (
            dnn.PReLUBackward,
            test_prelu.requests(elements, "diff_dst", "diff_src", "diff_weights"),
        ),
        "reorder": (dnn.Reorder, pointwise.requests("reorder", elements) | _copies(elements)),
        "eltwise": (dnn.EltwiseForward, pointwise.requests("eltwise", elements)),
        "binary": (dnn.Binary, pointwise.requests("binary", elements)),
        "pooling": (dnn.PoolingForward, test_pooling.requests(2 * size, size // 5)),
        "attention": (dnn.Attention, test_attention.requests(size)),
        "matmul": (dnn.Matmul, _matmuls(size)),
        **{kind: (make, rows.requests(kind, elements)) for kind, make in rows.KINDS.items()},
    }


@st.composite
def _copies(draw, elements):
    """Reorders that change only the layout, which have kernels of their own."""
    dims, dtype = draw(pointwise.shapes(elements)), draw(st.sampled_from(strategies.TYPES))
    return {name: draw(strategies.descs(dims, dtype)) for name in ("src", "dst")}


SMALL, LARGE = _kinds(18), _kinds(66)
KINDS = tuple(SMALL)


def tensor_descs(pd):
    names = [name for name in dir(pd) if name.endswith("_desc") and name != "scratchpad_desc"]
    descs = {name.removesuffix("_desc"): getattr(pd, name) for name in names}
    return {name: desc for name, desc in descs.items() if desc is not None}


def output_names(pd):
    names = tensor_descs(pd).keys()
    return sorted(names & {"dst", "diff_src", "diff_weights", "diff_bias"})


def whole_values(rng, dims, dtype):
    """Their sums are exact in f32, in any order."""
    return np.rint(random_values(rng, dims, dtype).astype(float)).astype(dtype.numpy)


def arguments_for(pd, seed=0, place=place):
    """All of `execute`'s keywords. The values depend on the seed and the dims, not on layouts."""
    rng, descs = np.random.default_rng(seed), tensor_descs(pd)
    arguments = {}
    for name, desc in descs.items():
        values = whole_values(rng, desc.dims, desc.dtype)
        arguments[name] = dnn.reorder(values, desc) if desc.packed else place(values, desc)
    if "dst" in descs:
        arguments |= strategies.attribute_values(rng, pd.attr, descs, {"weights": 0.001})
    if pd.attr.scratchpad_mode == "user":
        arguments["scratchpad"] = np.full(pd.scratchpad_desc.size, 0xFF, np.uint8)
    return arguments


def map_buffers(change, value):
    """`value` with each tensor or array in its dicts and pairs changed."""
    if isinstance(value, dict):
        return {key: map_buffers(change, item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map_buffers(change, item) for item in value)
    return change(value)
