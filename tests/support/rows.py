"""Requests for the row primitives and for resampling, and their check against the reference."""

import numpy as np
from hypothesis import strategies as st

import pyonednn as dnn
from support import pointwise, strategies
from support.engines import vector_isa
from support.tensors import assert_gaps_untouched, assert_same_bits, place, random_values

KINDS = {
    "softmax": dnn.SoftmaxForward,
    "layer_normalization": dnn.LayerNormalizationForward,
    "group_normalization": dnn.GroupNormalizationForward,
    "reduction": dnn.Reduction,
    "resampling": dnn.ResamplingForward,
}
_OPTIONS = ("axis", "algorithm", "epsilon", "rms", "groups")
_TYPES = st.just("f32") | st.sampled_from(strategies.TYPES)


def _descs(dims):
    return _TYPES.flatmap(lambda dtype: strategies.descs(dims, dtype))


@st.composite
def _attrs(draw, src, dst, masks):
    integers = {name: masks for name, d in (("src", src), ("dst", dst)) if d.dtype.is_integer}
    return dnn.PrimitiveAttr(
        scales=draw(strategies.masks(src=masks, dst=masks)),
        zero_points=draw(strategies.masks(**integers)),
        post_ops=draw(strategies.post_op_chains(dst, 2)),
        round_mode=draw(st.sampled_from(dnn.RoundMode)),
    )


@st.composite
def requests(draw, kind, elements):
    dims = results = draw(pointwise.shapes(elements))
    if kind in ("group_normalization", "resampling"):
        least = 3 if kind == "resampling" else 2
        dims = results = (*[2] * (least - len(dims)), *dims[-5:])
    masks = (0, 2) if kind == "resampling" else (0, 0, *range(1 << len(dims)))
    if kind == "softmax":
        request = {"axis": draw(st.integers(-len(dims), len(dims) - 1))}
        request["algorithm"] = draw(st.sampled_from(dnn.SoftmaxAlgorithm))
    elif kind == "layer_normalization":
        request = {name: draw(st.none() | _descs(dims[-1:])) for name in ("scale", "shift")}
        request |= {"rms": draw(st.booleans()), "epsilon": draw(st.sampled_from((1e-5, 0, 0.5)))}
    elif kind == "group_normalization":
        request = {name: draw(st.none() | _descs(dims[1:2])) for name in ("scale", "shift")}
        divisors = [n for n in range(1, dims[1] + 2) if dims[1] % n == 0]
        request["groups"] = draw(st.sampled_from(divisors))
        request["epsilon"] = draw(st.sampled_from((1e-5, 0.5)))
    elif kind == "resampling":
        sizes = (st.just(dim) | st.integers(min(dim, 1), 3 * dim) for dim in dims[2:])
        results = (*dims[:2], *map(draw, sizes))
        request = {"algorithm": draw(st.sampled_from(dnn.ResamplingAlgorithm))}
    else:
        results = tuple(draw(st.sampled_from((1, dim))) for dim in dims)
        request = {"algorithm": draw(st.sampled_from(dnn.ReductionAlgorithm))}
    src, dst = draw(_descs(dims)), draw(_descs(results))
    return request | {
        "src": src,
        "dst": dst,
        "attr": draw(st.just(dnn.PrimitiveAttr()) | _attrs(src, dst, masks)),
    }


def check_exact(kind, request, engine, seed=0, src=None):
    """Gives the descriptor and the result."""
    rng = np.random.default_rng(seed)
    pd = KINDS[kind].PrimitiveDesc(**request, engine=engine)
    assert pd.impl_info == f"{kind}:{vector_isa(engine)}"
    descs = {name: getattr(pd, f"{name}_desc", None) for name in ("src", "scale", "shift", "dst")}
    descs = {name: desc for name, desc in descs.items() if desc is not None}
    arrays = {name: random_values(rng, desc.dims, desc.dtype) for name, desc in descs.items()}
    if src is not None:
        arrays["src"] = src
    attributes = strategies.attribute_values(rng, pd.attr, descs)
    for scales in attributes["scales"].values():
        scales *= rng.choice((-1, 1), scales.size)
    tensors = {name: place(arrays[name], desc) for name, desc in descs.items()}
    got = KINDS[kind](pd).execute(**tensors, **attributes)
    options = {key: request[key] for key in _OPTIONS if key in request}
    if kind in ("reduction", "resampling"):
        options["dims"] = pd.dst_desc.dims
    expected = getattr(dnn.reference, kind)(
        **arrays, **options, **attributes, dtype=pd.dst_desc.dtype, attr=pd.attr
    )
    assert_same_bits(got, expected)
    assert_gaps_untouched(got)
    return pd, got.numpy()


def run(kind, src, engine=None, *, dims=None, dtype="f32", layout="abx", **request):
    """The checked result for an array."""
    request["src"] = dnn.MemoryDesc(src.shape, src.dtype, layout)
    request["dst"] = dnn.MemoryDesc(dims or src.shape, dtype, "any")
    return check_exact(kind, request, engine or dnn.Engine(), src=src)[1]
