"""One plan for many shapes: it gives the bits of a static plan, and nothing is planned again."""

import itertools
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyonednn as dnn
from pyonednn.onnx import Session
from support.engines import INT8_ISAS, NATIVE_ISAS, engine_for
from support.onnx_models import Net, images
from support.tensors import assert_same_bits

CHANNELS = (1, 3, 8, 16, 20, 32, 40)


class Drawing:
    """Random layers that take any size. Only the seed decides them, and not the input's shape."""

    def __init__(self, shape, seed, int8):
        self.n, self.int8 = Net(shape, opset=19, seed=seed), int8
        self.rng = self.n.rng

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def stored(self, x):
        if not self.int8:
            return x
        zero_point = self.pick(np.uint8(128), np.uint8(128), np.uint8(90), np.int8(0))
        return self.n.requantize(x, self.rng.uniform(0.02, 0.05), zero_point)

    def weights(self, *shape, terms):
        if not self.int8:
            return self.rng.normal(0, terms**-0.5, shape)
        w = self.rng.normal(0, 30, shape).clip(-127, 127).astype(np.int8)
        return self.n.DequantizeLinear(w, terms**-0.5 / 30, np.int8(0))

    def conv(self, x, inputs, outputs, kernel=1, group=1, stride=1, dilation=1):
        per_group = inputs // group
        w = self.weights(outputs, per_group, kernel, kernel, terms=per_group * kernel**2)
        geometry = {"strides": [stride, self.pick(1, stride)], "dilations": [dilation] * 2}
        if dilation == 1 and self.rng.random() < 0.2:
            geometry["auto_pad"] = "SAME_UPPER"
        else:
            geometry["pads"] = [kernel // 2 * dilation] * 4
        return self.n.Conv(x, w, self.rng.normal(0, 0.3, outputs), group=group, **geometry)

    def dense(self, x, inputs, outputs):
        y = self.n.MatMul(x, self.weights(inputs, outputs, terms=inputs))
        return self.stored(self.n.Add(y, self.rng.normal(0, 0.3, outputs)))

    def image_layer(self, x, c):
        n, pick, d = self.n, self.pick, self.pick(*CHANNELS)
        match self.rng.integers(12):
            case 0 | 1:
                y = self.conv(x, c, d, pick(1, 3, 3, 5), 1, pick(1, 1, 2), pick(1, 1, 2))
                return pick(n.Relu, n.HardSwish, n.Identity)(y), d
            case 2:
                return self.conv(x, c, c, pick(3, 5), c, pick(1, 2)), c
            case 3:
                return n.Relu(n.Add(self.stored(self.conv(x, c, c, pick(1, 3))), x)), c
            case 4:
                gate = self.conv(self.stored(n.GlobalAveragePool(x)), c, c)
                return n.Mul(x, self.stored(n.Sigmoid(gate))), c
            case 5:
                pool = pick(n.MaxPool, n.AveragePool)
                return pool(x, kernel_shape=[3, 3], pads=[1] * 4, strides=[pick(1, 2)] * 2), c
            case 6:
                return n.Concat(x, self.stored(self.conv(x, c, d, pick(1, 3))), axis=1), c + d
            case 7:
                return n.Concat(n.Relu(x), x, axis=pick(0, 2, 3)), c
            case 8:
                return n.Transpose(x, perm=[0, 1, 3, 2]), c
            case 9:
                return n.Slice(x, [0], [2**31], [pick(2, 3)], [2]), c
            case 10:
                return n.Resize(x, "", [1, 1, 2, 2.0], mode=pick("nearest", "linear")), c
        return self.conv(x, c, 2 * d, 3, 2 - c % 2), 2 * d

    def sequence_layer(self, x, c):
        n, d = self.n, self.pick(*CHANNELS)
        match self.rng.integers(4):
            case 0:
                return n.Tanh(self.dense(x, c, d)), d
            case 1:
                centred = n.Sub(x, n.ReduceMean(x, [-1]))
                return n.Div(
                    centred, n.Sqrt(n.Add(n.ReduceMean(n.Pow(centred, 2.0), [-1]), 0.1))
                ), c
        query, key, value = (
            n.Transpose(n.Reshape(self.dense(x, c, 2 * d), [0, 0, 2, d]), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = self.stored(n.Softmax(self.stored(n.MatMul(query, key))))
        heads = n.Transpose(self.stored(n.MatMul(scores, value)), perm=[0, 2, 1, 3])
        return n.Add(self.dense(n.Reshape(heads, [0, 0, 2 * d]), 2 * d, c), x), c

    def model(self, c):
        """Some layers on images, and then some on their columns as a sequence."""
        n, x, outputs = self.n, self.stored(self.n.x), []
        for _ in range(self.rng.integers(5)):
            x, c = self.image_layer(x, c)
            x = self.stored(x)
        outputs.append(x)
        x = n.Transpose(self.stored(n.ReduceMean(x, [2], keepdims=0)), perm=[0, 2, 1])
        for _ in range(self.rng.integers(3)):
            x, c = self.sequence_layer(x, c)
            x = self.stored(x)
        return n.model(*outputs, x)


def outcome(make_session, x):
    try:
        return make_session().run(None, {"x": x})
    except dnn.InvalidArguments:
        assert x.size == 0
        return []


@st.composite
def traffic(draw):
    """The input as declared, and some shapes that fit it."""
    length = st.one_of(st.integers(1, 40), st.integers(0, 4), st.integers(41, 100))
    sizes = (st.integers(0, 3), st.sampled_from(CHANNELS), st.integers(1, 14), length)
    open_axes = draw(st.sets(st.sampled_from([0, 2, 3]), min_size=1))
    declared = [None if axis in open_axes else max(draw(sizes[axis]), 1) for axis in range(4)]
    shape = st.tuples(*(st.just(d) if d else s for d, s in zip(declared, sizes, strict=True)))
    return declared, draw(st.lists(shape, min_size=3, max_size=5, unique=True))


@given(
    st.integers(0, 2**32), st.booleans(), traffic(), st.sampled_from(NATIVE_ISAS), st.integers(1, 2)
)
def test_any_sequence_of_shapes_has_the_bits_of_static_plans(seed, int8, traffic, isa, threads):
    (declared, shapes), engine = traffic, engine_for(isa, threads)

    def session_for(shape):
        return Session(Drawing(shape, seed, int8).model(shape[1]), engine)

    session = session_for(declared)
    for shape in shapes:
        x = images(*shape, seed=seed)
        ours, alone = outcome(lambda: session, x), outcome(lambda: session_for(shape), x)  # noqa: B023
        for got, expected in zip(ours, alone, strict=True):
            assert_same_bits(got, expected)


@pytest.mark.parametrize("isa", INT8_ISAS[-2:])
@pytest.mark.parametrize("seed", range(3))
def test_the_widest_isas_have_those_bits_too(seed, isa):
    """Where they are emulated, no kernel may leave its tensors at any shape."""
    model = Drawing((None, 20, None, None), seed, int8=True).model(20)
    session, native = Session(model, engine_for(isa, 2)), Session(model)
    for batch, height, width in ((1, 3, 7), (2, 1, 1), (1, 2, 18)):
        feeds = {"x": images(batch, 20, height, width)}
        for got, expected in zip(session.run(None, feeds), native.run(None, feeds), strict=True):
            assert_same_bits(got, expected)


SHAPES = list(itertools.product((2, 1, 3), (8, 1, 2, 13), (30, 1, 2, 7, 64, 129)))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_one_plan_serves_every_shape(seed, int8, threads):
    channels = CHANNELS[seed % len(CHANNELS)]
    model = Drawing((None, channels, None, None), seed, int8).model(channels)
    session = Session(model, dnn.Engine(threads=threads))
    for batch, height, width in SHAPES[:: -1 if seed % 2 else 1]:
        session.explain({"x": np.zeros((batch, channels, height, width), np.float32)})
    assert len(session._loaded.runner.plans()) == 1


def test_a_covered_shape_runs_no_planning():
    session = Session(Drawing((None, 8, None, None), 0, int8=True).model(8))
    session.run(None, {"x": images(1, 8, 5, 30)})
    feeds, modules = {"x": images(2, 8, 9, 17)}, set()
    sys.setprofile(lambda frame, *_: modules.add(frame.f_globals["__name__"]))
    try:
        session.run(None, feeds)
    finally:
        sys.setprofile(None)
    assert "pyonednn.onnx.run.plan" in modules
    planning = ("execution", "planning", "primitives", "base.sizes", "onnx.passes")
    assert not [m for m in modules if m.removeprefix("pyonednn.").startswith(planning)]


def test_a_broken_guard_makes_a_new_plan():
    n = Net((None, 4))
    session = Session(n.model(n.Relu(n.Add(n.x, n.input("y", (None, 4))))))
    counts = []
    for x_rows, y_rows in ((2, 2), (5, 5), (1, 1), (3, 1), (7, 1), (0, 0), (4, 4)):
        x, y = images(x_rows, 4), images(y_rows, 4, seed=1)
        assert_same_bits(*session.run(None, {"x": x, "y": y}), np.maximum(x + y, 0))
        counts.append(len(session._loaded.runner.plans()))
    assert counts == [1, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("seed", range(6))
def test_the_arena_stays_near_that_of_a_static_plan(seed):
    def arena_bytes(session, shape):
        return int(session.explain({"x": np.zeros(shape, np.float32)}).splitlines()[-1].split()[0])

    session = Session(Drawing((None, 8, None, None), seed, int8=True).model(8))
    for shape in ((1, 8, 16, 32), (3, 8, 48, 200), (2, 8, 12, 20)):
        static = Session(Drawing(shape, seed, int8=True).model(8))
        assert arena_bytes(session, shape) <= 1.25 * arena_bytes(static, shape)


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize(
    ("operator", "weights", "group"),
    [
        ("Conv", (16, 8, 3, 3), 1),
        ("Conv", (16, 4, 1, 1), 2),
        ("Conv", (8, 1, 3, 3), 8),
        ("ConvTranspose", (8, 4, 2, 2), 1),
        ("MatMul", (6, 5), None),
    ],
)
def test_a_product_may_sum_over_an_open_dim(operator, weights, group, int8):
    def result(dims):
        n = Net(dims)
        x, w = n.x, n.weights(*weights)
        if int8:
            x = n.requantize(x, 0.03, np.uint8(100))
            w = n.DequantizeLinear((30 * w).astype(np.int8), 0.01, np.int8(0))
        y = getattr(n, operator)(x, w, **({"group": group} if group else {}))
        return Session(n.model(y)).run(None, {"x": images(2, 8, 6, 6)})[0]

    assert result(("n", "c", "h", "w")).tobytes() == result((2, 8, 6, 6)).tobytes()
