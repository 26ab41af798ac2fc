"""With `as_written`, every quantization rounds, so results can be held against ONNX Runtime's."""

import pickle

import numpy as np
import onnx
import pytest
from onnx import helper

import pyonednn as dnn
from pyonednn.cli import main
from pyonednn.onnx import Session
from support.onnx_models import Form, Net, as_written, images, quantized, relative_error
from support.transformers import Encoder

X = 2 * images(3, 8, 6, 6)


def rounded(n, x, scale):
    return n.requantize(x, scale, np.uint8(128))


def exact_conv(n, x):
    """With scales that are powers of two, f32 sums it without error."""
    weights = n.rng.integers(-20, 20, (8, 8, 3, 3)).astype(np.int8)
    return n.Conv(x, n.DequantizeLinear(weights, 2.0**-6, np.int8(0)), pads=[1] * 4)


def activation(n, x):
    return rounded(n, n.LeakyRelu(rounded(n, exact_conv(n, x), 1 / 4), alpha=0.25), 1 / 16)


def residual(n, x):
    return rounded(n, n.Add(rounded(n, exact_conv(n, x), 1 / 4), x), 1 / 8)


def ties(n, x):
    """A product with the inverse of this scale is not the quotient."""
    return rounded(n, n.Mul(x, 16 * 0.15), 0.3)


def in_a_branch(n, x):
    first = len(n.nodes)
    result = helper.make_tensor_value_info(activation(n, x), onnx.TensorProto.FLOAT, None)
    body = helper.make_graph(n.nodes[first:], "body", [], [result])
    del n.nodes[first:]
    is_positive = n.Greater(n.ReduceMax(x, keepdims=0), 0.0)
    return n.If(is_positive, then_branch=body, else_branch=body)


def model_of(body):
    n = Net(("batch", 8, 6, 6))
    return n.model(body(n, rounded(n, n.x, 1 / 16)))


def run(session):
    return session.run(None, {"x": X})[0]


@pytest.mark.parametrize("body", [activation, residual, ties, in_a_branch])
def test_it_gives_the_bytes_that_fusion_changes(body):
    model = model_of(body)
    (expected,) = as_written(model, x=X)
    assert np.array_equal(run(Session(model, as_written=True)), expected)
    assert not np.array_equal(run(Session(model)), expected)


def test_no_pattern_is_recognised_across_a_rounding():
    feeds = {"x": images(4, 3, 16, 16)}
    model = quantized(Encoder.vit(), feeds, Form())
    (expected,) = as_written(model, **feeds)
    errors = [
        relative_error(Session(model, as_written=flag).run(None, feeds)[0], expected)
        for flag in (True, False)
    ]
    assert errors[0] < errors[1] / 10


def test_a_pickle_keeps_it():
    model = model_of(residual)
    for flag in (True, False):
        session = Session(model, as_written=flag)
        twin = pickle.loads(pickle.dumps(session))
        assert np.array_equal(run(twin), run(session))
        assert repr(twin).endswith(", as written>") == flag


def test_it_takes_only_a_bool():
    with pytest.raises(dnn.InvalidArguments, match="as_written: got 'no'"):
        Session(model_of(ties), as_written="no")


def test_the_command_line_and_ort_pass_it_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = model_of(residual)
    (expected,) = as_written(model, x=X)
    onnx.save(model, "model.onnx")
    np.save("x.npy", X)
    assert main(["run", "model.onnx", "x.npy", "--as-written", "--seconds=0", "-o", "y.npy"]) == 0
    assert np.array_equal(np.load("y.npy"), expected)
    options = dnn.ort.SessionOptions()
    options.add_session_config_entry("pyonednn.as_written", "1")
    assert np.array_equal(run(dnn.ort.InferenceSession("model.onnx", options)), expected)
