"""What is recognised as a norm, a GELU or an attention, and what only looks like one."""

import math

import numpy as np
import pytest

from pyonednn.onnx import Session
from support.onnx_models import Net, as_written, images, relative_error, steps

X = images(2, 3, 5, 8)
RATE = math.sqrt(2 / math.pi)


def kinds_of(build, x=X):
    """The implementations that run it, once its result has been checked."""
    n = Net(x.shape, opset=17)
    outputs = build(n, n.x)
    model = n.model(*([outputs] if isinstance(outputs, str) else outputs))
    session = Session(model)
    for got, expected in zip(session.run(None, {"x": x}), as_written(model, x=x), strict=True):
        assert relative_error(got, expected) < 1e-5
    return [kind for _, kind in steps(session, x=x)]


def erf_gate(n, x, factor=0.5**0.5):
    return n.Erf(n.Mul(factor, x))


def tanh_gate(n, x, cubic=0.044715):
    return n.Tanh(n.Mul(n.Add(x, n.Mul(n.Pow(x, 3.0), cubic)), RATE))


def factored_gate(n, x):
    return n.Tanh(n.Mul(n.Mul(x, 0.7978845608), n.Add(1.0, n.Mul(n.Mul(0.044715, x), x))))


GROUPINGS = [
    lambda n, x, gate: n.Mul(n.Mul(x, n.Add(gate, 1.0)), 0.5),
    lambda n, x, gate: n.Mul(n.Mul(0.5, x), n.Add(1.0, gate)),
    lambda n, x, gate: n.Mul(x, n.Div(n.Add(1.0, gate), 2.0)),
    lambda n, x, gate: n.Mul(n.Add(n.Mul(gate, 0.5), 0.5), x),
]


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("gate", [erf_gate, tanh_gate, factored_gate])
def test_gelus(gate, grouping):
    assert kinds_of(lambda n, x: grouping(n, x, gate(n, x))) == ["reorder"]


@pytest.mark.parametrize(
    "build",
    [
        lambda n, x: GROUPINGS[0](n, x, erf_gate(n, x, 0.707)),
        lambda n, x: GROUPINGS[0](n, x, tanh_gate(n, x, 0.05)),
        lambda n, x: GROUPINGS[0](n, n.Relu(x), erf_gate(n, x)),
        lambda n, x: n.Mul(n.Mul(x, n.Add(erf_gate(n, x), 1.0)), np.full([1] * 5, 0.5)),
        lambda n, x: n.Mul(n.Mul(x, n.Sub(erf_gate(n, x), 1.0)), 0.5),
    ],
)
def test_other_gates_keep_their_results(build):
    assert kinds_of(build)


def centred(n, x, axes=(-1,)):
    return n.Sub(x, n.ReduceMean(x, axes=axes))


def radicand(n, x, axes=(-1,)):
    return n.Add(1e-3, n.ReduceMean(n.Mul(x, x), axes=axes))


@pytest.mark.parametrize("axes", [[-1], [3], [1, 2, 3]])
@pytest.mark.parametrize("is_centred", [False, True])
@pytest.mark.parametrize(
    "divided",
    [
        lambda n, x, y: n.Div(x, n.Sqrt(y)),
        lambda n, x, y: n.Mul(n.Reciprocal(n.Sqrt(y)), x),
        lambda n, x, y: n.Mul(x, n.Div(1.0, n.Sqrt(y))),
        lambda n, x, y: n.Mul(x, n.Pow(y, -0.5)),
    ],
)
def test_norms(divided, is_centred, axes):
    def build(n, x):
        first, second = (centred(n, x, axes) if is_centred else x for _ in range(2))
        return divided(n, first, radicand(n, second, axes))

    assert kinds_of(build) == ["layer_normalization"]


@pytest.mark.parametrize(
    "build",
    [
        lambda n, x: n.Div(x, n.Sqrt(radicand(n, x, [1]))),
        lambda n, x: n.Div(x, n.Sqrt(radicand(n, centred(n, x)))),
        lambda n, x: n.Div(centred(n, x), n.Sqrt(radicand(n, x))),
        lambda n, x: n.Mul(x, n.Div(2.0, n.Sqrt(radicand(n, x)))),
        lambda n, x: n.Div(x, n.Sqrt(n.Add(n.ReduceMean(n.Mul(x, x), axes=[3]), -1e-3))),
    ],
)
def test_what_is_no_norm(build):
    assert "layer_normalization" not in kinds_of(build)


def test_a_norm_of_what_is_centred_along_another_axis():
    def build(n, x):
        x = centred(n, x, [2])
        return n.Div(x, n.Sqrt(radicand(n, x)))

    assert kinds_of(build) == ["reduction", "binary", "layer_normalization"]


def scores(n, x):
    return n.MatMul(x, n.Transpose(n.Relu(x), perm=[0, 1, 3, 2]))


def weighted(n, x, scores, axis=-1):
    return n.MatMul(n.Softmax(scores, axis=axis), x)


BIAS, SEEN = images(3, 5, 5, seed=1), np.tri(5, dtype=bool)


@pytest.mark.parametrize(
    "build",
    [
        lambda n, x: weighted(n, x, n.Mul(-0.3, scores(n, x))),
        lambda n, x: weighted(n, x, n.Add(BIAS, n.Add(scores(n, x), BIAS[0, 0]))),
        lambda n, x: weighted(n, x, n.Where(SEEN, n.Add(scores(n, x), BIAS), -np.inf)),
        lambda n, x: weighted(n, x, n.Add(scores(n, x), images(4, 1, 1, 5, 5))),
        lambda n, x: weighted(n, x, n.MatMul(images(6, 5), n.Slice(x, [0], [5], [3]))),
    ],
)
def test_attentions(build):
    kinds = kinds_of(build)
    assert (kinds.count("attention"), kinds.count("matmul")) == (1, 0)


@pytest.mark.parametrize(
    "build",
    [
        lambda n, x: weighted(n, x, scores(n, x), axis=2),
        lambda n, x: weighted(n, x, n.Mul(n.Add(scores(n, x), BIAS), 0.5)),
        lambda n, x: weighted(n, x, n.Where(SEEN, scores(n, x), -2.0)),
        lambda n, x: weighted(n, x, n.Div(3.0, scores(n, n.Add(n.Abs(x), 1.0)))),
        lambda n, x: weighted(n, x, n.Add(n.MatMul(x, images(8, 1)), BIAS)),
        lambda n, x: n.MatMul(n.LogSoftmax(scores(n, x)), x),
        lambda n, x: weighted(n, images(7, 4), n.MatMul(x, images(8, 7))),
    ],
)
def test_what_is_no_attention(build):
    assert "attention" not in kinds_of(build)


@pytest.mark.parametrize(
    "masked",
    [
        lambda n, seen, y: n.Where(seen, y, -np.inf),
        lambda n, seen, y: n.Add(y, n.Where(seen, 0.0, -np.inf)),
    ],
)
def test_the_step_that_builds_a_mask_is_not_named_for_the_product(masked):
    n = Net(X.shape, opset=17)
    y = masked(n, n.input("seen", SEEN.shape, np.bool_), scores(n, n.x))
    session = Session(n.model(weighted(n, n.x, y)))
    assert [name for name, kind in steps(session, x=X, seen=SEEN) if kind == "numpy"] == ["Where"]


def test_weights_that_are_an_output_are_still_computed():
    def build(n, x):
        weights = n.Softmax(scores(n, x))
        return n.MatMul(weights, x), weights

    assert {"attention", "softmax"} <= set(kinds_of(build))


@pytest.mark.parametrize(
    ("zero_point", "ends_rounded", "is_fused"),
    [(128, True, True), (0, True, False), (128, False, False)],
)
def test_quantized_scores(zero_point, ends_rounded, is_fused):
    """A clamp at 0 may be a ReLU, and only a new rounding makes up for a lost one."""
    n = Net(X.shape)
    y = weighted(n, n.x, n.requantize(scores(n, n.x), 0.2, np.uint8(zero_point)))
    model = n.model(n.requantize(y, 0.03, np.uint8(128)) if ends_rounded else y)
    session = Session(model)
    assert ("attention" in session.explain()) == is_fused
    assert relative_error(session.run(None, {"x": X})[0], as_written(model, x=X)[0]) < 0.05
