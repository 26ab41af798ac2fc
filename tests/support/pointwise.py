"""Draws reorders, eltwise and binary primitives, and runs one beside the reference."""

import numpy as np
from hypothesis import strategies as st

import pyonednn as dnn
from support import strategies
from support.engines import vector_isa
from support.tensors import assert_gaps_untouched, assert_same_bits, place, random_values

PRIMITIVES = {"reorder": dnn.Reorder, "eltwise": dnn.EltwiseForward, "binary": dnn.Binary}
SPECIAL_VALUES = np.float32(
    [0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 1e-39, 3e38, -3e38, 0.5, -1.5, 2.5, 2**31]
)


@st.composite
def shapes(draw, elements):
    """1 to 5 dims with at most that many elements, now and then none."""
    dims = []
    for _ in range(draw(st.integers(1, 5))):
        dims.append(draw(st.integers(1, elements) | st.integers(1, min(elements, 20))))
        elements //= dims[-1]
    if draw(st.integers(0, 29)) == 29:
        dims[0] = 0
    return tuple(draw(st.permutations(dims)))


@st.composite
def requests(draw, name, elements, chain=3):
    """A descriptor's keywords, for one of `PRIMITIVES`."""

    def desc(dims):
        return draw(strategies.descs(dims, draw(st.sampled_from(strategies.TYPES))))

    dims = draw(shapes(elements))
    descs, function = {"dst": desc(dims)}, {}
    if name == "binary":
        pairs = [draw(st.sampled_from(((d, d), (d, d), (d, 1), (1, d)))) for d in dims]
        descs["src0"], descs["src1"] = map(desc, zip(*pairs, strict=True))
        function["algorithm"] = draw(st.sampled_from(dnn.BinaryAlgorithm))
    else:
        descs["src"] = desc(dims)
    if name == "eltwise":
        parts = draw(strategies.exact_functions())
        function = dict(zip(("algorithm", "alpha", "beta"), parts, strict=True))
    any_mask = range(1 << len(dims))
    integers = [tensor for tensor in descs if descs[tensor].dtype.is_integer]
    attr = dnn.PrimitiveAttr(
        scales=draw(strategies.masks(**dict.fromkeys(descs, any_mask))),
        zero_points=draw(strategies.masks(**dict.fromkeys(integers, any_mask))),
        post_ops=draw(strategies.post_op_chains(descs["dst"], chain)),
        round_mode=draw(st.sampled_from(dnn.RoundMode)),
    )
    return descs | function | {"attr": attr}


def awkward_values(rng, dims, dtype):
    """Random values, a tenth of them NaN, infinite, subnormal, ties or any s32."""
    values = random_values(rng, dims, dtype)
    if dtype in strategies.BYTES:
        return values
    if dtype == "s32":
        awkward = rng.integers(-(2**31), 2**31, dims)
    else:
        awkward = rng.choice(SPECIAL_VALUES, dims)
    with np.errstate(over="ignore"):
        return np.where(rng.random(dims) < 0.1, awkward.astype(values.dtype), values)


def check_exact(name, request, engine, seed=0, in_place=None):
    """`in_place` names the source that is also dst."""
    rng = np.random.default_rng(seed)
    pd = PRIMITIVES[name].PrimitiveDesc(**request, engine=engine)
    assert pd.impl_info == f"{name}:{vector_isa(engine)}"
    descs = {key: desc for key, desc in request.items() if isinstance(desc, dnn.MemoryDesc)}
    arrays = {key: awkward_values(rng, desc.dims, desc.dtype) for key, desc in descs.items()}
    tensors = {key: place(arrays[key], desc) for key, desc in descs.items()}
    if in_place:
        arrays["dst"], tensors["dst"] = arrays[in_place], tensors[in_place]
    attributes = strategies.attribute_values(rng, pd.attr, descs)

    got = PRIMITIVES[name](pd).execute(**tensors, **attributes)
    reference = getattr(dnn.reference, name)
    options = {"attr": pd.attr, **request, **arrays, **attributes}
    assert_same_bits(got, reference(**options, dtype=pd.dst_desc.dtype))
    assert_gaps_untouched(got)


def apply_eltwise(x, algorithm, alpha=None, beta=None, engine=None):
    """An f32 array through generated code."""
    function = {"algorithm": algorithm, "alpha": alpha, "beta": beta}
    pd = dnn.EltwiseForward.PrimitiveDesc(
        src=dnn.MemoryDesc.of(x), dst="f32", **function, engine=engine
    )
    assert pd.impl_info.startswith("eltwise:")
    return dnn.EltwiseForward(pd).execute(src=x)
