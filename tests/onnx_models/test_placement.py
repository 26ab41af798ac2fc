"""The arena: no two living buffers meet at any shape, it stays small, and finding it is quick."""

import cProfile
import itertools
import pstats

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyonednn as dnn
from pyonednn.base.sizes import Tape
from pyonednn.onnx.graph import F32, TensorType
from pyonednn.onnx.passes import import_model, simplify, specialize
from pyonednn.onnx.run.placement import place
from pyonednn.onnx.run.stacking import Tenant, stack
from support.onnx_models import Net, images, operators

DIMS = st.tuples(st.integers(1, 40), st.integers(1, 40))


@given(st.integers(0, 2**32), st.integers(0, 120), st.sampled_from([2, 8, 100]), DIMS, DIMS)
def test_buffers_that_live_together_never_meet(seed, count, longest_life, first_shape, shape):
    rng, tape = np.random.default_rng(seed), Tape()
    a, b = (tape.leaf(dim, "dim") for dim in first_shape)
    kinds = [0, 1, 7, a, b, a * b, 3 * a + b, a * a // 4]
    starts = rng.integers(0, 60, count).tolist()
    tenants = [
        Tenant(kinds[rng.integers(len(kinds))], start, start + int(rng.integers(longest_life)))
        for start in starts
    ]
    offsets, total = stack(tenants, tape)
    slots = [
        (tape.slot(at), tape.slot(at + t.nbytes)) for at, t in zip(offsets, tenants, strict=True)
    ]
    total = tape.slot(total)
    sizes = tape.finish().evaluate(shape)
    spans = [(sizes[start], sizes[end]) for start, end in slots]
    assert all(0 <= start <= end <= sizes[total] for start, end in spans)
    for (one, here), (other, there) in itertools.combinations(zip(tenants, spans, strict=True), 2):
        if one.first <= other.last and other.first <= one.last:
            assert max(here[0], there[0]) >= min(here[1], there[1])


def test_shrinking_buffers_fill_the_gaps_of_earlier_ones():
    tenants = [Tenant(100 - time, time, time + 1) for time in range(50)]
    assert stack(tenants, Tape())[1] == 100 + 99


def wide_concat(n, count):
    return n.Concat(*(n.Relu(n.x) for _ in range(count)), axis=1)


def concat_of_copies(n, count):
    """Every part lives in a buffer of its own until the end."""
    parts = [n.Transpose(n.Relu(n.x), perm=[0, 1, 3, 2]) for _ in range(count)]
    return n.Concat(*parts, axis=1)


def residual_chain(n, count):
    y = n.x
    for _ in range(count):
        y = n.Add(n.Relu(y), y)
    return y


def calls_to_place(build, count, width):
    n, tape = Net((1, 2, 4, None)), Tape()
    graph, _ = import_model(n.model(build(n, count)))
    simplify(graph)
    size = tape.leaf(4, "width") if width == "open" else width
    graph.types[graph.inputs["x"]] = TensorType((1, 2, 4, size), F32)
    specialize(graph)
    with cProfile.Profile() as profile:
        tape.slot(place(graph, tape).arena_size)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("width", [4, "open"])
@pytest.mark.parametrize("build", [wide_concat, concat_of_copies, residual_chain])
def test_placement_is_linear(build, width):
    assert calls_to_place(build, 1200, width) < 4.5 * calls_to_place(build, 300, width)


def test_a_feed_is_read_where_it_lies_and_never_written():
    n, x = Net((1, 8, 1, 1), np.uint8), np.arange(8, dtype=np.uint8).reshape(1, 8, 1, 1)
    real = n.DequantizeLinear(n.x, 1.0, np.uint8(0))
    w = n.DequantizeLinear(np.ones((8, 8, 1, 1), np.int8), 1.0, np.int8(0))
    y = n.QuantizeLinear(n.Add(n.Conv(real, w), real), 1.0, np.uint8(0))
    session = dnn.onnx.Session(n.model(y, dtype=np.uint8))
    assert session.run(None, {"x": x})[0].ravel().tolist() == list(range(28, 36))
    assert x.ravel().tolist() == list(range(8))
    assert operators(session, x=x) == ["Copy", "Conv+Add"]
    assert session.explain().endswith("\n0 bytes of buffers")


def test_outputs_that_share_a_buffer_are_arrays_of_their_own():
    n, x = Net((2, 3)), images(2, 3)
    y = n.Relu(n.x)
    names = [y, n.Flatten(y, axis=0), n.Transpose(y), n.Identity(y), n.Flatten(n.x, axis=0)]
    results = dnn.onnx.Session(n.model(*names)).run([*names, y], {"x": x})
    relu = np.maximum(x, 0)
    np.testing.assert_equal(
        results, [relu, relu.reshape(1, 6), relu.T, relu, x.reshape(1, 6), relu]
    )
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations([x, *results], 2))
