"""Requests for the row primitives, and their check against the reference."""

import numpy as np
from hypothesis import strategies as st

import pyonednn as dnn
from support import pointwise, strategies
from support.engines import vector_isa
from support.tensors import assert_gaps_untouched, assert_same_bits, place, random_values

KINDS = {
    "softmax": dnn.SoftmaxForward,
    "layer_normalization": dnn.LayerNormalizationForward,
    "reduction": dnn.Reduction,
}
_TYPES = st.just("f32") | st.sampled_from(strategies.TYPES)


def _descs(dims):
    return _TYPES.flatmap(lambda dtype: strategies.descs(dims, dtype))


@st.composite
def _attrs(draw, src, dst):
    masks = (0, 0, *range(1 << src.ndim))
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
    if kind == "softmax":
        request = {"axis": draw(st.integers(-len(dims), len(dims) - 1))}
        request["algorithm"] = draw(st.sampled_from(dnn.SoftmaxAlgorithm))
    elif kind == "layer_normalization":
        request = {name: draw(st.none() | _descs(dims[-1:])) for name in ("scale", "shift")}
        request |= {"rms": draw(st.booleans()), "epsilon": draw(st.sampled_from((1e-5, 0, 0.5)))}
    else:
        results = tuple(draw(st.sampled_from((1, dim))) for dim in dims)
        request = {"algorithm": draw(st.sampled_from(dnn.ReductionAlgorithm))}
    src, dst = draw(_descs(dims)), draw(_descs(results))
    return request | {
        "src": src,
        "dst": dst,
        "attr": draw(st.just(dnn.PrimitiveAttr()) | _attrs(src, dst)),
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
    options = {
        key: request[key] for key in ("axis", "algorithm", "epsilon", "rms") if key in request
    }
    if kind == "reduction":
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
