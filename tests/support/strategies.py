"""Hypothesis strategies for engines, layouts and post-op chains."""

import functools
import math

import numpy as np
from hypothesis import strategies as st

import pyonednn as dnn
from support.engines import engine_for
from support.tensors import anywhere, place, random_values

BYTES = ("u8", "s8")
TYPES = (*BYTES, "f32", "s32", "bf16", "f16")
EXACT_ELTWISE = ("relu", "linear", "clip", "clip_v2", "abs", "square", "sqrt", "round")
EXACT_ELTWISE += ("hardsigmoid", "hardswish")

seeds = st.integers(0, 2**32 - 1)
numbers = st.sampled_from((1.0, 0.5, -2.25, 0.1, 6.0, 0.0))


def engines(isas, emulate=False):
    return st.builds(
        functools.partial(engine_for, emulate=emulate),
        st.sampled_from(isas),
        st.integers(1, 4),
        cache=st.sampled_from((0, 2048, 16384)),
    )


@st.composite
def descs(draw, dims, dtype):
    """Channels-last, row-major, blocked in usual and odd ways, or a view with gaps.

    A "slice" of a channels-last or row-major array can often be read in place, at odd strides.
    """
    rank = len(dims)
    tags = ["axb", "axb", "axb", "abx", "aBx8b", "aBx16b", "ABx3a2b"] if rank > 1 else ["a"]
    layout = draw(st.sampled_from([*tags, "slice", "slice", "view"]))
    if layout == "slice":
        channels_last = [0, *range(2, rank), 1][:rank]
        order = draw(st.sampled_from((channels_last, channels_last, range(rank))))
        spans = [dims[axis] for axis in order]
        spans[-1] += draw(st.integers(1, 3))
        layout = [math.prod(spans[order.index(axis) + 1 :]) for axis in range(rank)]
    elif layout == "view":
        order = draw(st.permutations(range(rank)))
        spans = [dims[axis] + draw(st.integers(0, 2)) for axis in order]
        step = draw(st.integers(1, 2))
        layout = [step * math.prod(spans[order.index(axis) + 1 :]) for axis in range(rank)]
    return dnn.MemoryDesc(dims, dtype, layout)


@st.composite
def exact_functions(draw):
    """(algorithm, alpha, beta) of an eltwise function that has the reference's bits."""
    algorithm = draw(st.sampled_from(EXACT_ELTWISE))
    parameters = draw(numbers), draw(numbers)
    return algorithm, *(sorted(parameters) if "clip" in algorithm else parameters)


@st.composite
def post_op_chains(draw, dst, max_size=4, int8=True):
    """Chains whose every step has the reference's bits."""
    sum_type = draw(st.sampled_from((None, *BYTES))) if dst.dtype in BYTES else None
    chain = dnn.PostOps()
    kinds = st.sampled_from(("relu", "sum", "eltwise", "binary", "prelu", "depthwise"))
    for kind in draw(st.lists(kinds, max_size=max_size)):
        if kind == "relu":
            chain = chain.eltwise("relu")
        elif kind == "sum":
            zero_point = draw(st.sampled_from((0, 7, -3))) if int8 and dst.dtype.is_integer else 0
            chain = chain.sum(draw(numbers), zero_point, sum_type)
        elif kind == "eltwise":
            chain = chain.eltwise(*draw(exact_functions()))
        elif kind == "binary":
            dims = [draw(st.sampled_from((1, dim))) for dim in dst.dims]
            desc = draw(descs(dims, draw(st.sampled_from(TYPES))))
            chain = chain.binary(draw(st.sampled_from(dnn.BinaryAlgorithm)), desc)
        elif kind == "prelu" or dst.ndim < 2:
            chain = chain.prelu(draw(st.integers(0, 2**dst.ndim - 1)))
        else:
            chain = chain.depthwise(draw(st.sampled_from(dnn.DepthwiseAlgorithm)))
    return chain


def attribute_values(rng, attr, descs, typical_scales=None):
    """Random `scales`, `zero_points` and `post_ops` arguments for `attr`."""

    def count(name, mask):
        return math.prod(dim for axis, dim in enumerate(descs[name].dims) if mask >> axis & 1)

    def scales(name, mask):
        typical = (typical_scales or {}).get(name, 0.5)
        return anywhere((typical * rng.uniform(0.5, 2, count(name, mask))).astype(np.float32))

    def zero_points(name, mask):
        return anywhere(random_values(rng, count(name, mask), descs[name].dtype).astype(np.int32))

    def operand(desc):
        return place(random_values(rng, desc.dims, desc.dtype), desc)

    operands = attr.post_ops.operand_descs(descs["dst"])
    return {
        "scales": {name: scales(name, mask) for name, mask in attr.scales.items()},
        "zero_points": {name: zero_points(name, mask) for name, mask in attr.zero_points.items()},
        "post_ops": {
            position: tuple(map(operand, parts)) if len(parts) > 1 else operand(parts[0])
            for position, parts in enumerate(operands)
            if parts
        },
    }


def masks(**choices):
    """A dict with some of the names, each with one of its masks."""
    return st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in choices.items()})
