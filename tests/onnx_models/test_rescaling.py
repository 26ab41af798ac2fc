"""A convolution from bytes to bytes starts from an integer bias, and multiplies once."""

import numpy as np
import pytest

from pyonednn.onnx import Session
from support.engines import INT8_ISAS, engine_for
from support.onnx_models import Net, as_written, fused_nodes
from support.tensors import assert_same_bits

CHANNELS = 19
X = np.random.default_rng(0).integers(0, 256, (2, 8, 5, 7), np.uint8)
X_SCALE, X_ZERO, Y_SCALE, Y_ZERO = np.float32(0.031), 101, np.float32(0.17), 77


def layer(n, w, w_scales, bias, operator="Conv", finish=lambda n, y: y, **attributes):
    x = n.DequantizeLinear(n.x, X_SCALE, np.uint8(X_ZERO))
    axis, zeros = int(operator != "Conv"), np.zeros(len(w_scales), np.int8)
    y = getattr(n, operator)(
        x, n.DequantizeLinear(w, w_scales, zeros, axis=axis), bias, **attributes
    )
    return n.model(n.QuantizeLinear(finish(n, y), Y_SCALE, np.uint8(Y_ZERO)), dtype=np.uint8)


def parameters(n, *shape):
    scales = n.rng.uniform(0.002, 0.01, CHANNELS).astype(np.float32)
    return n.rng.integers(-127, 128, shape, np.int8), scales


def is_rescaled(model):
    return any(node.rescaling for node in fused_nodes(model, x=X))


def steps_off(model):
    (got,), (expected,) = Session(model).run(None, {"x": X}), as_written(model, x=X)
    return np.abs(got.astype(int) - expected)


@pytest.mark.parametrize("isa", INT8_ISAS)
def test_the_arithmetic(isa):
    n = Net(X.shape, np.uint8)
    w, scales = parameters(n, CHANNELS, 8, 1, 1)
    offsets, units = n.rng.integers(-9000, 9000, CHANNELS), scales.astype(float) * X_SCALE
    model = layer(n, w, scales, offsets * units)
    sums = np.einsum("nihw,oi->nhwo", X.astype(int) - X_ZERO, w[:, :, 0, 0]) + offsets
    real = sums.astype(np.float32) * (units / Y_SCALE).astype(np.float32)
    expected = np.clip(np.rint(real) + Y_ZERO, 0, 255).astype(np.uint8).transpose(0, 3, 1, 2)
    assert is_rescaled(model)
    assert_same_bits(*Session(model, engine_for(isa)).run(None, {"x": X}), expected)


@pytest.mark.parametrize(
    "finish",
    [lambda n, y: y, lambda n, y: n.Relu(y), lambda n, y: n.Clip(y, -3.0, 6.0)],
    ids=["alone", "relu", "clip"],
)
@pytest.mark.parametrize(
    ("operator", "shape", "attributes"),
    [
        ("Conv", (CHANNELS, 8, 3, 3), {"pads": [1] * 4}),
        ("ConvTranspose", (8, CHANNELS, 2, 2), {"strides": [3, 2]}),
    ],
)
def test_it_differs_from_the_model_only_by_rare_ties(operator, shape, attributes, finish):
    n = Net(X.shape, np.uint8)
    w, scales = parameters(n, *shape)
    model = layer(n, w, scales, n.rng.normal(0, 2, CHANNELS), operator, finish, **attributes)
    assert is_rescaled(model)
    off = steps_off(model)
    assert off.max() <= 1
    assert off.mean() < 0.01


@pytest.mark.parametrize(
    ("w_scale", "bias"),
    [(1e-9, 5.0), (0.0, 5.0), (1.0, 0.0155), (1e30, 0.0)],
    ids=["a sum that would wrap", "a dead channel", "a bias between units", "a product past s32"],
)
def test_a_layer_that_it_would_harm_keeps_the_long_epilogue(w_scale, bias):
    n = Net(X.shape, np.uint8)
    w, scales = parameters(n, CHANNELS, 8, 1, 1)
    biases = np.zeros(CHANNELS)
    scales[3], biases[3] = w_scale, bias
    model = layer(n, w, scales, biases)
    assert not is_rescaled(model)
    assert steps_off(model).max() <= 1


def test_a_clamp_far_above_s32_saturates():
    n = Net(X.shape, np.uint8)
    w, scales = parameters(n, CHANNELS, 8, 1, 1)
    model = layer(n, w, scales, np.zeros(CHANNELS), finish=lambda n, y: n.Clip(y, 1e30, 3e38))
    assert (Session(model).run(None, {"x": X})[0] == 255).all()
