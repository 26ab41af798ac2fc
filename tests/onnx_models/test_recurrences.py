"""RNN, GRU and LSTM against ONNX Runtime."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyonednn as dnn
from pyonednn.execution import dispatch
from support.engines import NATIVE_ISAS, engine_for
from support.onnx_models import Net, as_written, images, plans, steps
from support.tensors import assert_same_bits

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
each_operator = pytest.mark.parametrize("operator", GATES)


def recurrent(operator, shape, hidden, bias=True, later=(), **attributes):
    """`later` are the inputs that follow the bias."""
    n, width = Net(shape), GATES[operator] * hidden
    count = 2 if attributes.get("direction") == "bidirectional" else 1
    w, r, b = (n.rng.normal(0, 0.3, (count, *dims)) for dims in (
        (width, shape[-1]), (width, hidden), (2 * width,)
    ))  # fmt: skip
    inputs, outputs = (n.x, w, r, b if bias else "", *later), 3 if operator == "LSTM" else 2
    node = getattr(n, operator)(*inputs, outputs=outputs, hidden_size=hidden, **attributes)
    return n.model(*node)


def assert_close(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-5, strict=True)


@each_operator
@given(data=st.data())
def test_any_form_matches_onnx_runtime(operator, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    length, batch, hidden = pick(1, 2, 5), pick(1, 3, 9), pick(1, 4, 19)
    attributes = {"direction": pick("forward", "reverse", "bidirectional")}
    count = 2 if attributes["direction"] == "bidirectional" else 1
    lengths = np.int32([pick(length, 1, length // 2 + 1) for _ in range(batch)])
    later = [pick("", lengths), pick("", images(count, batch, hidden, seed=1))]
    if operator == "LSTM":
        later += [
            pick("", images(count, batch, hidden, seed=2)),
            pick("", images(count, 3 * hidden)),
        ]
        attributes["input_forget"] = pick(0, 1)
    if operator == "GRU":
        attributes["linear_before_reset"] = pick(0, 1)
    attributes |= pick({}, {"clip": 0.7})
    if pick(False, True):
        names = ["HardSigmoid", "Tanh", "Sigmoid"][: FUNCTIONS[operator]] * count
        attributes |= {"activations": names, "activation_alpha": [0.3] * len(names)}
        attributes["activation_beta"] = [0.4] * len(names)
    x = images(length, batch, pick(1, 7))
    model = recurrent(operator, x.shape, hidden, pick(True, False), later, **attributes)
    assert_close(dnn.onnx.Session(model).run(None, {"x": x}), as_written(model, x=x))


@each_operator
def test_the_batch_may_come_first(operator):
    x, first, how = images(5, 3, 7), images(2, 3, 4), {"direction": "bidirectional"}
    y, *states = as_written(recurrent(operator, x.shape, 4, later=("", first), **how), x=x)
    x, first = x.swapaxes(0, 1), first.swapaxes(0, 1)
    session = dnn.onnx.Session(recurrent(operator, x.shape, 4, later=("", first), layout=1, **how))
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    assert_close(session.run(None, {"x": x}), expected)


@each_operator
def test_one_native_plan_serves_every_length_and_batch_with_the_same_bits(operator):
    model = recurrent(operator, ("T", "N", 7), 40, direction="bidirectional")
    sessions = [dnn.onnx.Session(model, engine_for(isa, 2)) for isa in NATIVE_ISAS]
    for shape in ((6, 2, 7), (1, 1, 7), (2, 70, 7), (33, 1, 7)):
        x, static = images(*shape), recurrent(operator, shape, 40, direction="bidirectional")
        expected = dnn.onnx.Session(static).run(None, {"x": x})
        for session in sessions:
            for got, wanted in zip(session.run(None, {"x": x}), expected, strict=True):
                assert_same_bits(got, wanted)
    assert len(plans(sessions[0])) == 1
    assert {name for _, name in steps(sessions[0], x=x)} == {"matmul", "recurrence", "reorder"}


@each_operator
def test_without_generated_code(operator, monkeypatch):
    x, first = images(4, 3, 5), images(2, 3, 6)
    model = recurrent(operator, x.shape, 6, later=("", first), direction="bidirectional")
    monkeypatch.setattr(dispatch, "why_no_code", lambda engine: "a test says so")
    monkeypatch.setattr(dispatch, "_warned", True)
    session = dnn.onnx.Session(model)
    assert_close(session.run(None, {"x": x}), as_written(model, x=x))
    assert "recurrence" not in {name for _, name in steps(session, x=x)}


def test_padding_changes_nothing_whatever_it_holds():
    x, later = images(4, 2, 3), [np.int32([2, 0])]
    session = dnn.onnx.Session(
        recurrent("LSTM", x.shape, 5, later=later, direction="bidirectional")
    )
    expected = session.run(None, {"x": x})
    x[2:], x[:, 1] = np.nan, np.nan
    for got, wanted in zip(session.run(None, {"x": x}), expected, strict=True):
        assert_same_bits(got, wanted)


def test_an_empty_sequence_leaves_the_state_as_it_was():
    first = images(1, 2, 5)
    session = dnn.onnx.Session(recurrent("GRU", ("T", 2, 3), 5, later=("", first)))
    y, last = session.run(None, {"x": images(0, 2, 3)})
    assert y.shape == (0, 1, 2, 5)
    assert_same_bits(last, first)


@pytest.mark.parametrize(
    ("later", "attributes", "message"),
    [
        ([np.int32([5, 1])], {}, "from 0 to 4"),
        ([np.int32([1])], {}, "one length for each sequence"),
        (["", images(1, 3, 5)], {}, "3 initial states for 2 sequences"),
        ([], {"direction": "up"}, "forward, reverse or bidirectional"),
        ([], {"activations": ["Tanh"]}, "3 for each direction"),
    ],
)
def test_a_wrong_node_is_explained(later, attributes, message):
    model = recurrent("LSTM", (4, 2, 3), 5, later=later, **attributes)
    with pytest.raises(dnn.InvalidArguments, match=message):
        dnn.onnx.Session(model).run(None, {"x": images(4, 2, 3)})
