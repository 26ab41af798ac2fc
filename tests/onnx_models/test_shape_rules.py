"""The passes on open dims: how few shapes they rule out, and that no dim decides a rounding."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto

import pyonednn as dnn
from pyonednn.base.sizes import Tape
from pyonednn.onnx.graph import F32, Layout, TensorType
from pyonednn.onnx.passes import import_model, simplify, specialize
from support.onnx_models import Net, as_written, fuse_on_host, images, operators

SHAPES = [(n, 4, h, w) for n, h, w in itertools.product((1, 3), (3, 4, 9), (3, 5, 8, 9, 30))]
HALVING = {"kernel_shape": [3, 3], "strides": [2, 2]}


def dim(n, axis):
    return n.Gather(n.Shape(n.x), axis)


def joined(n, *dims):
    return n.Concat(*(n.Unsqueeze(each, [0]) for each in dims), axis=0)


def as_float(n, x):
    return n.Cast(x, to=TensorProto.FLOAT)


def doubled_in_floats(n):
    image = n.Floor(n.Mul(as_float(n, n.Slice(n.Shape(n.x), [2], [4])), 2.0))
    sizes = n.Concat(n.Slice(n.Shape(n.x), [0], [2]), n.Cast(image, to=TensorProto.INT64), axis=0)
    return n.Resize(n.x, "", "", sizes)


def expanded_as_by_pytorch(n):
    shape = joined(n, dim(n, 0), -1, -1, dim(n, 3))
    return n.Expand(np.ones((4, 2, 1)), n.Where(n.Equal(shape, -1), [1] * 4, shape))


def padded_to_a_multiple(n):
    missing = n.Mod(n.Sub(0, dim(n, 3)), 4)
    return n.Pad(n.x, joined(n, *[0] * 7, missing), mode="edge")


OPEN_GRAPHS = {
    "reshape": lambda n: n.Reshape(n.x, joined(n, dim(n, 0), -1, n.Mul(dim(n, 3), 2))),
    "reshape by 0": lambda n: n.Transpose(n.Reshape(n.x, [0, 2, 2, -1]), perm=[3, 0, 2, 1]),
    "through int32": lambda n: n.Reshape(n.Flatten(n.x), n.Cast(n.Cast(n.Shape(n.x), to=6), to=7)),
    "slice": lambda n: n.Slice(n.x, [1, 0], joined(n, 2**63 - 1, n.Div(dim(n, 3), 2)), [2, 3]),
    "slice backwards": lambda n: n.Slice(n.x, [-2], [-(2**63)], [3], [-2]),
    "table": lambda n: n.Add(n.x, n.Slice(np.arange(64.0), [0], joined(n, dim(n, 3)))),
    "split": lambda n: n.Split(n.x, joined(n, 1, n.Sub(dim(n, 2), 1)), axis=2, outputs=2)[1],
    "concat": lambda n: n.Concat(n.x, n.MaxPool(n.x, kernel_shape=[1, 2]), axis=3),
    "expand": expanded_as_by_pytorch,
    "pad": padded_to_a_multiple,
    "range": lambda n: n.Mul(n.x, as_float(n, n.Range(0, dim(n, 3), 1))),
    "range of floats": lambda n: n.Mul(n.x, n.Range(1.0, n.Add(as_float(n, dim(n, 3)), 1.0), 1.0)),
    "a size as data": lambda n: n.Div(n.x, n.Sqrt(as_float(n, n.Max(dim(n, 2), 4)))),
    "fill": lambda n: n.Add(n.ConstantOfShape(n.Shape(n.x)), n.x),
    "gate": lambda n: n.Mul(n.Sigmoid(n.conv(n.GlobalAveragePool(n.x), 4, 4)), n.x),
    "softmax": lambda n: n.Softmax(n.MatMul(n.x, n.Transpose(n.x, perm=[0, 1, 3, 2]))),
    "same padding": lambda n: n.Conv(n.x, n.weights(4, 4, 3, 3), auto_pad="SAME_LOWER", **HALVING),
    "overhang": lambda n: n.AveragePool(
        n.x, pads=[1] * 4, ceil_mode=1, count_include_pad=1, **HALVING
    ),
    "repeat": lambda n: n.Resize(n.x, "", [1, 1, 2, 3.0]),
    "repeat by floats": doubled_in_floats,
    "interpolate": lambda n: n.Resize(n.x, "", [1, 1, 1.5, 0.7], mode="linear"),
    "interpolate back": lambda n: n.Resize(
        n.MaxPool(n.x, **HALVING), "", "", n.Shape(n.x), mode="cubic"
    ),
}


def open_model(name):
    n = Net(("batch", 4, "height", "width"), opset=19)
    return n.model(OPEN_GRAPHS[name](n))


@pytest.mark.parametrize("first", [SHAPES[0], SHAPES[-1]])
@pytest.mark.parametrize("name", OPEN_GRAPHS)
def test_one_specialization_serves_every_shape(name, first):
    model, tape = open_model(name), Tape()
    graph, _ = import_model(model)
    simplify(graph)
    batch, height, width = (tape.leaf(first[axis], f"dim{axis}") for axis in (0, 2, 3))
    graph.types[graph.inputs["x"]] = TensorType((batch, 4, height, width), F32)
    specialize(graph)
    fuse_on_host(graph)
    slots = [tape.slot(size) for size in graph.shape(*graph.outputs.values())]
    recorded = tape.finish()
    for shape in SHAPES:
        sizes = recorded.evaluate([shape[0], *shape[2:]])
        assert sizes is not None, (shape, tape.guards)
        (expected,) = as_written(model, x=np.zeros(shape, F32))
        assert tuple(sizes[slot] for slot in slots) == expected.shape


@pytest.mark.parametrize("name", OPEN_GRAPHS)
def test_what_depends_on_open_dims_is_right_at_each_shape(name):
    model = open_model(name)
    session = dnn.onnx.Session(model)
    for shape in SHAPES[::4]:
        x = images(*shape)
        (ours,), (expected,) = session.run(None, {"x": x}), as_written(model, x=x)
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=2e-5, strict=True)


def test_a_shape_that_is_no_integer_arithmetic_gets_a_plan_for_each_size():
    n = Net(("length",))
    count = n.Cast(n.Sqrt(as_float(n, n.Shape(n.x))), to=TensorProto.INT64)
    session = dnn.onnx.Session(n.model(n.Slice(n.x, [0], count)))
    for length, expected in ((9, 3), (30, 5), (3, 1)):
        assert session.run(None, {"x": images(length)})[0].shape == (expected,)


@given(st.floats(2**-6, 40, width=32), st.integers(1, 5000))
def test_a_scaled_dim_rounds_as_f32_does(scale, length):
    for factor in (scale, float(np.float32(round(scale, 1) + 0.1))):
        n, tape = Net(("length",)), Tape()
        graph, _ = import_model(n.model(n.Resize(n.x, "", [factor])))
        graph.types[graph.inputs["x"]] = TensorType((tape.leaf(length, "length"),), F32)
        specialize(graph)
        slot = tape.slot(*graph.shape(*graph.outputs.values()))
        recorded = tape.finish()
        assert recorded.evaluate([length]) is not None
        for other in (length, *range(10, 2000, 10)):
            if (sizes := recorded.evaluate([other])) is not None:
                assert sizes[slot] == int(np.float32(factor) * np.float32(other))


def test_dims_that_contradict_each_other_are_told_in_numbers():
    n = Net(("rows", 2))
    session = dnn.onnx.Session(n.model(n.Add(n.x, n.input("y", ("rows", 2)))))
    session.run(None, {"x": images(3, 2), "y": images(3, 2)})
    with pytest.raises(dnn.InvalidArguments, match=r"\(Add\): .* shapes \(3, 2\) and \(4, 2\)"):
        session.run(None, {"x": images(3, 2), "y": images(4, 2)})


def quantized_layer(x_shape, y_shape, between, operator, quantizes_operand):
    n = Net(x_shape)
    w = n.DequantizeLinear(n.rng.integers(-127, 128, (4, 4, 1, 1), np.int8), 0.004, np.int8(0))
    x = n.Mul(n.Conv(n.requantize(n.x, 0.03, np.uint8(128)), w), [[[0.7]], [[1.1]], [[1]], [[2]]])
    x = n.requantize(x, 0.05, np.uint8(120))
    x = {
        "nothing": lambda: x,
        "reshape": lambda: n.Reshape(x, n.Shape(n.x)),
        "resize": lambda: n.Resize(x, "", "", n.Shape(n.x), mode="linear"),
    }[between]()
    y = n.input("y", y_shape)
    y = n.requantize(y, 0.02, np.uint8(130)) if quantizes_operand else y
    return n.model(n.requantize(n.Relu(getattr(n, operator)(x, y)), 0.03, np.uint8(9)))


@pytest.mark.parametrize("quantizes_operand", [False, True])
@pytest.mark.parametrize("operator", ["Add", "Mul"])
@pytest.mark.parametrize("between", ["nothing", "reshape", "resize"])
def test_no_dim_decides_a_rounding(between, operator, quantizes_operand):
    how, x, y = (
        (between, operator, quantizes_operand),
        images(2, 4, 6, 6),
        images(2, 4, 6, 6, seed=1),
    )
    session = dnn.onnx.Session(quantized_layer(("n", 4, 6, 6), ("m", 4, 6, 6), *how))
    (alone,) = session.run(None, {"x": x[:1], "y": y[:1]})
    for x_batch, y_batch in ((2, 1), (1, 2), (2, 2), (1, 1)):
        feeds = {"x": x[:x_batch], "y": y[:y_batch]}
        static = dnn.onnx.Session(quantized_layer(feeds["x"].shape, feeds["y"].shape, *how))
        (results,) = session.run(None, feeds)
        np.testing.assert_array_equal(results[:1], alone)
        np.testing.assert_array_equal(results, static.run(None, feeds)[0])


def rounding_graph(seed, shapes):
    """Quantized layers and arithmetic on inputs that may be broadcast against each other."""
    n = Net(shapes[0], seed=seed)
    pick = n.rng.choice

    def stored(x, chance=0.8):
        scale, zero_point = n.rng.uniform(0.02, 0.06), np.uint8(n.rng.integers(60, 190))
        return n.requantize(x, scale, zero_point) if n.rng.random() < chance else x

    def conv(x):
        w = n.rng.integers(-127, 128, (4, 4, 1, 1), np.int8)
        return n.Conv(stored(x, 1), n.DequantizeLinear(w, 0.005, np.int8(0)))

    others = [
        stored(n.input(name, shape), 0.6) for name, shape in zip("yz", shapes[1:], strict=True)
    ]
    layers = [
        conv,
        lambda x: pick([n.Add, n.Add, n.Mul, n.Sub])(
            *n.rng.permutation([x, pick(others)]).tolist()
        ),
        lambda x: n.Add(stored(conv(x)), pick(others)),
        lambda x: pick([n.Mul, n.Add])(x, n.rng.uniform(0.5, 1.5, (4, 1, 1))),
        lambda x: pick([n.Relu, n.HardSwish, n.GlobalAveragePool])(x),
        lambda x: pick([n.Reshape, n.Expand])(x, n.Shape(x)),
    ]
    x = n.x
    for _ in range(n.rng.integers(2, 8)):
        x = stored(pick(layers)(x))
    return n.model(x)


@given(st.integers(0, 2**32), st.lists(st.booleans(), min_size=6, max_size=6))
def test_a_broadcast_input_gives_the_bits_of_its_copies(seed, is_spread):
    """An average of two equal values is exact, so the pools agree too."""
    shapes = [
        (1 if batch else 2, 4, 1, 1 if width else 2)
        for batch, width in zip(is_spread[:3], is_spread[3:], strict=True)
    ]
    feeds = {
        name: images(*shape, seed=i)
        for i, (name, shape) in enumerate(zip("xyz", shapes, strict=True))
    }
    session = dnn.onnx.Session(rounding_graph(seed, [(None, 4, 1, None)] * 3))
    (spread,) = session.run(None, feeds)
    (copied,) = session.run(None, {k: np.broadcast_to(x, (2, 4, 1, 2)) for k, x in feeds.items()})
    (static,) = dnn.onnx.Session(rounding_graph(seed, shapes)).run(None, feeds)
    np.testing.assert_array_equal(spread, static, strict=True)
    np.testing.assert_array_equal(np.broadcast_to(spread, copied.shape), copied)


def test_a_residual_that_is_broadcast_still_joins_the_convolution():
    model = quantized_layer(("n", 4, 6, 6), (1, 4, 6, 6), "nothing", "Add", True)
    feeds = {"x": images(2, 4, 6, 6), "y": images(1, 4, 6, 6)}
    assert "Conv+Mul+Add+Relu" in operators(dnn.onnx.Session(model), **feeds)


@given(st.data())
def test_a_layout_is_reshaped_exactly_where_numpy_needs_no_copy(data):
    dims = data.draw(st.lists(st.sampled_from([1, 2, 3, 4]), min_size=1, max_size=5))
    order = data.draw(st.permutations(range(len(dims))))
    step = data.draw(st.sampled_from([1, 2]))
    buffer = np.arange(np.prod(dims))
    array = buffer.reshape(dims).transpose(order)[::step]
    layout = Layout.dense(tuple(dims)).transposed(order).sliced(0, 0, len(array), step)
    factors = data.draw(st.permutations(array.shape))
    cut = data.draw(st.integers(0, len(factors)))
    shape = (*factors[:cut], int(np.prod(factors[cut:])))
    found, expected = layout.reshaped(shape), array.reshape(shape)
    assert (found is not None) == np.shares_memory(expected, buffer)
    if found:
        strides = [stride * buffer.itemsize for stride in found.strides]
        np.testing.assert_array_equal(np.ndarray(shape, buffer.dtype, buffer, 0, strides), expected)
