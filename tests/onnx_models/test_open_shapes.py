"""One plan for many shapes: it gives the bits of a static plan, and nothing is planned again."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from pyonednn.onnx import Session
from support.engines import NATIVE_ISAS, engine_for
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


@settings(max_examples=settings().max_examples)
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
