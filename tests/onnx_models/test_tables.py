"""Chains from bytes to bytes run as tables, which have every rounding of the model."""

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn.onnx import Session
from support.engines import INT8_ISAS, engine_for, foreign_cpu
from support.onnx_models import Net, as_written, fused_nodes, images, operators
from support.tensors import assert_same_bits

ISAS = (*INT8_ISAS, "avx512_core_bf16")  # The last one has VBMI.
X = 3 * images(2, 8, 5, 7)


def rounded(n, x, scale, zero_point=128):
    return n.requantize(x, scale, np.uint8(zero_point))


def gate(n, x):
    return rounded(n, n.Mul(x, rounded(n, n.HardSigmoid(x, alpha=0.25), 1 / 8)), 1 / 32)


def clamped_gate(n, x):
    return rounded(n, n.Mul(x, rounded(n, n.Sigmoid(x), 0.6 / 255, 0)), 0.02, 20)


def long_chain(n, x):
    x = rounded(n, n.Add(rounded(n, n.Mul(x, 1.3), 0.07), -0.4), 0.06)
    shifted = rounded(n, n.Clip(rounded(n, n.Add(x, 3.0), 0.06), 0.0, 5.0), 6 / 255, 0)
    return rounded(n, n.Div(rounded(n, n.Mul(x, shifted), 0.2, 12), 6.0), 0.03, 12)


def scrambled(n, x):
    """Neighbouring bytes get unrelated entries."""
    return rounded(n, n.Sin(n.Mul(n.Sub(0.3, x), 101.0)), 1 / 127)


def int8_conv(n, x, outputs, kernel=1, group=1):
    weights = n.rng.integers(-20, 20, (outputs, 8 // group, kernel, kernel)).astype(np.int8)
    weights = n.DequantizeLinear(weights, 2.0**-6, np.int8(0))
    return n.Conv(x, weights, pads=[kernel // 2] * 4, group=group)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("chain", [gate, clamped_gate, long_chain, scrambled])
def test_every_byte_gets_what_the_model_states(chain, isa):
    n, x = Net((259,), np.uint8), np.arange(259).astype(np.uint8)
    model = n.model(chain(n, n.DequantizeLinear(n.x, 1 / 16, np.uint8(128))))
    lookup, _ = fused_nodes(model, x=x)
    assert lookup.table is not None
    (got,) = Session(model, engine_for(isa)).run(None, {"x": x})
    assert_same_bits(got, *as_written(model, x=x))


def test_signed_bytes_are_looked_up_by_their_bits():
    n, x = Net((256,), np.int8), np.arange(-128, 128).astype(np.int8)
    y = n.QuantizeLinear(n.Tanh(n.DequantizeLinear(n.x, 0.02, np.int8(5))), 1 / 120, np.int8(-3))
    model = n.model(y, dtype=np.int8)
    assert [node.table is not None for node in fused_nodes(model, x=x)] == [True]
    assert_same_bits(*Session(model).run(None, {"x": x}), *as_written(model, x=x))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("layer", [(5, 1), (16, 3), (40, 1), (70, 1), (8, 3, 8)])
def test_a_table_joins_the_layer_before_it(layer, isa):
    """With scales that are powers of two, the model as written has no error of its own."""
    n = Net(X.shape)
    model = n.model(gate(n, rounded(n, int8_conv(n, rounded(n, n.x, 1 / 16), *layer), 1 / 8)))
    session = Session(model, engine_for(isa))
    assert operators(session, x=X)[1:] == ["Conv+HardSigmoid+Mul", "DequantizeLinear"]
    assert_same_bits(*session.run(None, {"x": X}), *as_written(model, x=X))


def test_bytes_that_something_else_reads_part_two_tables():
    n = Net(X.shape)
    first = gate(n, rounded(n, n.x, 1 / 16))
    model = n.model(first, scrambled(n, first), n.Add(first, rounded(n, n.x, 0.1)))
    assert sum(node.table is not None for node in fused_nodes(model, x=X)) == 2
    for got, expected in zip(
        Session(model).run(None, {"x": X}), as_written(model, x=X), strict=True
    ):
        assert_same_bits(got, expected)


@pytest.mark.parametrize(
    "chain",
    [
        lambda n, x: n.LeakyRelu(x),
        lambda n, x: n.Tanh(n.Mul(x, np.arange(1.0, 8))),
        lambda n, x: n.Tanh(n.Mul(x, np.ones((1,) * 5))),
        lambda n, x: n.Tanh(n.Add(x, rounded(n, n.x, 0.3))),
    ],
    ids=["cheap", "several constants", "a higher rank", "two sources"],
)
def test_the_rest_is_computed(chain):
    n = Net(X.shape)
    model = n.model(rounded(n, chain(n, rounded(n, n.x, 1 / 16)), 1 / 64))
    assert all(node.table is None for node in fused_nodes(model, x=X))


def test_the_log_and_the_reference_take_tables(monkeypatch, capsys):
    n = Net(X.shape)
    model = n.model(gate(n, rounded(n, int8_conv(n, rounded(n, n.x, 1 / 16), 8), 1 / 8)))
    (expected,) = as_written(model, x=X)
    monkeypatch.setenv("PYONEDNN_VERBOSE", "1")
    assert_same_bits(*Session(model).run(None, {"x": X}), expected)
    assert "mul:f32:per_oc" in "".join(capsys.readouterr())
    with foreign_cpu():
        assert_same_bits(*Session(model, dnn.Engine()).run(None, {"x": X}), expected)
