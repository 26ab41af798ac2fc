"""The nodes that no record takes: ONNX's functions, `onnx.reference`, and the warning."""

import pickle

import ml_dtypes
import numpy as np
import onnx
import pytest

import pyonednn as dnn
from pyonednn.onnx import Session, backend
from support.onnx_models import Net, agreeing, images, parsed, steps


def warned(model, names):
    with pytest.warns(dnn.ReproducibilityWarning, match=names) as caught:
        session = Session(model)
    assert [warning.filename for warning in caught] == [__file__]
    return session


def test_the_warning_comes_once_at_load_and_names_only_the_inexact_nodes():
    n = Net((None, 2, 2))
    y = n.Relu(n.Acosh(n.Det(n.Hardmax(n.x))))
    n.Atanh(n.x)  # Nothing reads it.
    model = n.model(y)
    session = warned(model, r"at node 'det1' \(Det\), node 'acosh2' \(Acosh\)$")
    agreeing(session, model, x=np.eye(2, dtype=np.float32)[None])
    marked = [line.split()[0] for line in session.explain().splitlines() if "reproducible" in line]
    assert marked == ["det1", "acosh2", "not"]


def test_a_node_that_is_folded_or_in_a_body_is_named_too():
    model = parsed("""
        g (bool c, float[1] x) => (y) <float[1] two = {2}> {
            folded = Acosh(two)
            y = If(c) <then_branch = a () => (inner) { inner = Acosh(x) },
                       else_branch = b () => (sum) { sum = Add(x, folded) }>
        }
    """)
    session = warned(model, "'folded'.*'inner'")
    assert [operator for operator, _ in steps(session, c=False, x=[1])] == ["If"]


def test_a_function_of_onnx_runs_as_generated_code():
    n = Net((None, 8))
    model = n.model(n.Selu(n.Softsign(n.x), gamma=2.0))
    session = Session(model)
    agreeing(session, model, x=images(3, 8))
    ways = {way for _, way in steps(session, x=images(3, 8))}
    assert "reorder" in ways
    assert "onnx.reference" not in ways


def with_functions(functions):
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>\n'
    text = "g (float[3] x) => (float[3] y) { y = local.F0(x) }"
    model = parsed(text + "".join(header + function for function in functions))
    model.opset_import.add(domain="local", version=1)
    return model


def test_local_functions_are_inlined():
    model = with_functions(
        [
            "F0 (x) => (y) { h = local.F1<slope = 0.5>(x)  y = local.F1(h) }",
            "F1 <slope: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }",
        ]
    )
    session = pickle.loads(pickle.dumps(Session(model)))
    assert session.run(None, {"x": [-8, 0, 8]})[0].tolist() == [-1, 0, 8]


def test_functions_that_never_end_or_multiply_are_refused():
    with pytest.raises(dnn.Unimplemented, match="functions nest more than"):
        Session(with_functions(["F0 (x) => (y) { y = local.F0(x) }"]))
    twice = [
        f"F{i} (x) => (y) {{ h = local.F{i + 1}(x) y = local.F{i + 1}(h) }}" for i in range(40)
    ]
    with pytest.raises(dnn.Unimplemented, match="functions expand to more than"):
        Session(with_functions(twice))


@pytest.mark.parametrize("batch", [2, None])
def test_a_record_may_refuse_once_it_has_shapes(batch):
    n = Net((batch, 1, 2, 2, 2, 2))
    model = n.model(n.Relu(n.Conv(n.x, np.ones((1, 1, 2, 2, 2, 2)))))
    feeds = {"x": np.ones((2, 1, 2, 2, 2, 2), np.float32)}
    with pytest.warns(dnn.ReproducibilityWarning, match="conv0") as caught:
        session = Session(model)
        results = [session.run(None, feeds)[0].ravel().tolist() for _ in range(2)]
    assert (len(caught), results) == (1, [[16, 16]] * 2)


def test_slopes_that_the_model_computes():
    n = Net((None, 4))
    model = n.model(n.PRelu(n.x, n.Sigmoid(n.x)))
    agreeing(Session(model), model, x=images(3, 4))


def test_layers_of_f16_run_natively_in_f32():
    n = Net((1, 2, 5, 5), np.float16)
    y = n.Relu(n.Conv(n.x, n.weights(3, 2, 3, 3).astype(np.float16)))
    model, x = n.model(y, dtype=np.float16), images(1, 2, 5, 5).astype(np.float16)
    session = Session(model)
    agreeing(session, model, atol=2e-3, x=x)
    assert "Conv+Relu" in dict(steps(session, x=x))


@pytest.mark.parametrize("name", ["int4", "uint4", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_weights_are_dequantized_at_load(name):
    n = Net((2, 8), opset=21)
    w = n.rng.integers(0, 7, (8, 3)).astype(getattr(ml_dtypes, name))
    stored = n.constant(np.zeros(1))
    n.constants[0] = onnx.numpy_helper.from_array(w, stored)
    session, x = Session(n.model(n.MatMul(n.x, n.DequantizeLinear(stored, 0.5)))), images(2, 8)
    np.testing.assert_allclose(session.run(None, {"x": x})[0], x @ w.astype(float) / 2, atol=1e-5)
    assert [operator for operator, _ in steps(session, x=x)] == ["MatMul"]


def test_strings_are_fed_moved_and_returned_as_text():
    model = parsed(
        """
        g (string[N] x) => (string[] y, float[N] z) <string[1] end = {"é"}, int64[1] i = {-1}> {
            last = Gather(x, i)
            y = StringConcat(last, end)
            same = Equal(x, last)
            z = Cast<to = 1>(same)
        }
        """,
        opset=20,
    )
    session = Session(model)
    for feed in ["a", "猫"], np.array(["a", "猫"]):
        y, z = session.run(None, {"x": feed})
        assert (y.dtype, y.tolist(), z.tolist()) == (object, ["猫é"], [0, 1])
    with pytest.raises(dnn.InvalidArguments, match="expected strings"):
        session.run(None, {"x": [1, 2]})


RANDOM = {
    "RandomNormal": lambda n, **seed: n.RandomNormal(shape=[1, 64], **seed),
    "RandomNormalLike": lambda n, **seed: n.RandomNormalLike(n.x, **seed),
    "RandomUniform": lambda n, **seed: n.RandomUniform(shape=[1, 64], **seed),
    "RandomUniformLike": lambda n, **seed: n.RandomUniformLike(n.x, **seed),
    "Bernoulli": lambda n, **seed: n.Bernoulli(n.x, **seed),
    "Multinomial": lambda n, **seed: n.Multinomial(n.x, sample_size=64, **seed),
}


@pytest.mark.parametrize("operator", RANDOM)
def test_a_random_operator_takes_its_seed(operator):
    def draws(**seed):
        n = Net((1, 64))
        session = warned(n.model(RANDOM[operator](n, **seed)), operator)
        return [session.run(None, {"x": [[0.5] * 64]})[0].tolist() for _ in range(2)]

    assert draws(seed=1.0) == draws(seed=1.0) != draws(seed=2.0)
    first, second = draws()
    assert first != second


def test_multinomial_follows_its_probabilities():
    n = Net((1, 3))
    session = warned(n.model(n.Multinomial(n.x, sample_size=10_000, seed=0.0)), "Multinomial")
    (classes,) = session.run(None, {"x": [[np.log(1), -np.inf, np.log(3)]]})
    np.testing.assert_allclose(np.bincount(classes[0]), [2500, 0, 7500], rtol=0.05)


def test_the_backend_runs_a_node_and_a_model():
    node = onnx.helper.make_node("Add", ["a", "b"], ["sum"])
    assert backend.run_node(node, [np.float32([1]), np.float32([2])])["sum"] == 3
    n = Net((1,))
    assert backend.run_model(n.model(n.Relu(n.x)), np.float32([-1]))[0] == 0
    assert (backend.supports_device("CPU"), backend.supports_device("CUDA:0")) == (True, False)
    with pytest.raises(dnn.InvalidArguments, match="device"):
        backend.prepare(n.model(n.x), "CUDA")


def normalized(n, *shape, **attributes):
    scale, shift, mean, variance = n.rng.uniform(0.5, 2, (4, *shape))
    return n.BatchNormalization(n.x, scale, shift, mean, variance, **attributes)


def in_f64(n, operator, **attributes):
    return n.Cast(getattr(n, operator)(n.Cast(n.x, to=11), **attributes), to=1)


@pytest.mark.filterwarnings("ignore::pyonednn.ReproducibilityWarning")
@pytest.mark.parametrize(
    ("opset", "build"),
    [
        (7, lambda n: normalized(n, 3, spatial=1)),
        (7, lambda n: normalized(n, 3, 4, 5, spatial=0)),
        (
            9,
            lambda n: n.BatchNormalization(
                n.x, *[n.Exp(n.ReduceMax(n.x, axes=[0, 2, 3], keepdims=0))] * 4
            ),
        ),
        (11, lambda n: n.Hardmax(n.x)),
        (11, lambda n: in_f64(n, "Softmax")),
        (11, lambda n: in_f64(n, "LogSoftmax", axis=2)),
        (
            10,
            lambda n: n.Cast(
                n.RoiAlign(n.Cast(n.x, to=11), n.Cast([[0.5, 0, 3, 2]], to=11), [1]), to=1
            ),
        ),
        (16, lambda n: n.GridSample(n.x, images(2, 2, 2, 2), mode="bicubic")),
    ],
)
def test_an_old_opset_keeps_its_own_definition(opset, build):
    n = Net((2, 3, 4, 5), opset=opset)
    model = n.model(build(n))
    agreeing(Session(model), model, x=images(2, 3, 4, 5))


@pytest.mark.parametrize(
    ("length", "attributes"), [(2, {}), (3, {"clip": 0.5}), (3, {"activations": ["Relu", "Tanh"]})]
)
def test_what_the_reference_would_ignore_is_refused(length, attributes):
    n = Net((3, 1, 1), np.float64)
    w = n.Cast(np.ones((1, 3, 1)), to=11)
    y = n.GRU(n.x, w, w, "", np.int32([length]), hidden_size=1, **attributes)
    session = warned(n.model(y, dtype=np.float64), "GRU")
    with pytest.raises(dnn.Unimplemented, match=r"\(GRU\): onnx.reference takes no"):
        session.run(None, {"x": np.ones((3, 1, 1))})
