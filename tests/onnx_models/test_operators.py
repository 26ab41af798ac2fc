"""Operators in forms that ONNX's own cases leave out, and the record that describes each."""

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper
from onnx.reference import ReferenceEvaluator

import pyonednn as dnn
from pyonednn.onnx.operators import OPERATORS
from pyonednn.onnx.operators.registry import define
from support.onnx_models import Net, as_written, images, operators

MICROSOFT = {"domain": "com.microsoft"}
BYTES = np.arange(-12, 12, dtype=np.int8).reshape(2, 3, 4) * 9


def run(model, **feeds):
    return dnn.onnx.Session(model).run(None, feeds)[0]


def check(model, atol=0.0, **feeds):
    (expected,), ours = as_written(model, **feeds), run(model, **feeds)
    assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(ours.astype(float), expected.astype(float), rtol=1e-6, atol=atol)


def test_an_operator_is_one_record():
    def shape(x, *, repeats):
        return tuple(dim * times for dim, times in zip(x, repeats, strict=True))

    def evaluate(x, *, repeats):
        return np.tile(x, repeats)

    define("org.example.Tile", parameters={1: "repeats"}, shape=shape, evaluate=evaluate)
    try:
        n = Net(("rows", 2))
        tiled = n.Tile(n.Relu(n.x), n.Shape(n.x), domain="org.example")
        session = dnn.onnx.Session(n.model(tiled))
    finally:
        del OPERATORS["org.example.Tile"]
    for x in (images(3, 2), images(1, 2)):
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], np.tile(x.clip(0), x.shape))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("operator", "attributes"), [("QLinearLeakyRelu", {"alpha": 0.25}), ("QLinearSigmoid", {})]
)
def test_without_zero_points_a_result_has_its_inputs_type(operator, attributes, dtype):
    n = Net(BYTES.shape, dtype)
    y = getattr(n, operator)(n.x, 1 / 32, "", 1 / 64, "", **attributes, **MICROSOFT)
    check(n.model(y, dtype=dtype), x=BYTES.astype(dtype))


@pytest.mark.parametrize("output", [(), (0.5,), (0.5, np.uint8(100))])
@pytest.mark.parametrize("bias_shape", [(), (1,), (3, 1), (5,), (1, 5), (3, 5)])
def test_qgemm_with_any_bias_and_output(bias_shape, output):
    n, x = Net((3, 4), np.uint8), np.arange(12, dtype=np.uint8).reshape(3, 4)
    w = (n.rng.integers(0, 20, (4, 5), np.uint8), np.arange(1, 6) / 8, np.uint8([1, 2, 3, 4, 5]))
    bias = n.rng.integers(-50, 50, bias_shape, np.int32)
    y = n.QGemm(n.x, 0.5, np.uint8(3), *w, bias, *output, **MICROSOFT)
    check(n.model(y, dtype=np.uint8 if len(output) == 2 else np.float32), x=x)


@pytest.mark.parametrize("axis", [{}, {"axis": 1}])
@pytest.mark.parametrize("opset", [11, 13])
def test_qlinear_softmax_takes_the_last_axis_by_default(opset, axis):
    n, x = Net(BYTES.shape, np.uint8), BYTES.view(np.uint8)
    y = n.QLinearSoftmax(
        n.x, 0.02, np.uint8(0), 1 / 256, np.uint8(0), opset=opset, **axis, **MICROSOFT
    )
    check(n.model(y, dtype=np.uint8), atol=1, x=x)


def test_an_empty_list_of_axes_squeezes_every_dim_of_one():
    old, new, x = Net((1, 3, 1), opset=11), Net((1, 3, 1)), images(1, 3, 1)
    y = old.Squeeze(old.x)
    old.nodes[0].attribute.append(helper.make_attribute("axes", [], attr_type=AttributeProto.INTS))
    for model in (old.model(y), new.model(new.Squeeze(new.x, np.int64([])))):
        assert run(model, x=x).shape == (3,)
        check(model, x=x)


def test_an_explicit_output_dtype_leaves_a_product_int8():
    n, x = Net((1, 1031, 1, 1), np.uint8, opset=23), np.full((1, 1031, 1, 1), 255, np.uint8)
    w = np.full((2, 1031, 1, 1), 127, np.int8)
    factors = (n.DequantizeLinear(f, 1.0, output_dtype=TensorProto.FLOAT) for f in (n.x, w))
    session = dnn.onnx.Session(n.model(n.Conv(*factors)))
    assert operators(session, x=x) == ["Conv"]
    assert (session.run(None, {"x": x})[0] == np.float32(1031 * 255 * 127)).all()


@pytest.mark.parametrize("reader", ["Identity", "MaxPool", "AveragePool", "Add", "Conv", "Pad"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32])
def test_any_integers_are_dequantized_without_a_zero_point(dtype, reader):
    n, x = Net(BYTES.shape, dtype, opset=21), (BYTES.astype(int) * 301).astype(dtype)
    real = n.DequantizeLinear(n.x, 0.25)
    operands = {
        "Add": [real],
        "Conv": [n.DequantizeLinear(np.ones((2, 3, 1), np.int8), 0.5)],
        "Pad": [[0, 0, 1, 0, 0, 1]],
    }
    window = {"kernel_shape": [2]} if "Pool" in reader else {}
    check(n.model(getattr(n, reader)(real, *operands.get(reader, []), **window)), x=x)


def test_a_fed_vector_of_weights_may_have_a_scale_for_each_element():
    n = Net(BYTES.shape, np.int8)
    w = n.DequantizeLinear(
        n.input("w", (4,), np.int8), [1, 2, 3, 4.0], np.int8([1, 0, 2, 0]), axis=-1
    )
    check(n.model(n.MatMul(n.DequantizeLinear(n.x, 0.5), w)), x=BYTES, w=np.int8([5, -6, 7, 8]))


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_attributes_in_f32_suit_any_floats(dtype):
    n, x = Net(BYTES.shape, dtype, opset=10), BYTES.astype(dtype)
    y = n.Pad(n.Clip(n.x, min=-7.5, max=3.4e38), pads=[0, 0, 0, 0, 0, 1], value=0.5)
    expected = np.concatenate([x.clip(-7.5), np.full((2, 3, 1), 0.5, dtype)], 2)
    np.testing.assert_array_equal(run(n.model(y, dtype=dtype), x=x), expected, strict=True)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64, np.float16, np.float64])
def test_relu_takes_any_signed_type(dtype):
    n, x = Net(BYTES.shape, dtype), BYTES.astype(dtype)
    y = run(n.model(n.Relu(n.x), dtype=dtype), x=x)
    np.testing.assert_array_equal(y, x.clip(0), strict=True)


def test_a_vector_is_normalized_as_one_channel():
    n = Net((5,))
    check(n.model(n.normalize(n.x, 1)), atol=1e-6, x=images(5))


@pytest.mark.parametrize(
    ("shape", "dtype", "build"),
    [
        ((2, 2), np.float16, lambda n: n.Softmax(n.x)),
        ((2, 2), np.float64, lambda n: n.Gemm(n.x, n.x, alpha=2.0)),
        ((2, 2), np.int32, lambda n: n.PRelu(n.x, np.int32([2]))),
        ((2, 2, 2, 2), np.float16, lambda n: n.LRN(n.x, size=3)),
        ((1,) * 6, np.float32, lambda n: n.Conv(n.x, n.x)),
        ((1,) * 6, np.float32, lambda n: n.GlobalMaxPool(n.x)),
    ],
)
@pytest.mark.filterwarnings("ignore::pyonednn.ReproducibilityWarning")
def test_what_a_record_refuses_runs_another_way(shape, dtype, build):
    n, x = Net(shape, dtype), (3 * images(*shape)).astype(dtype)
    model = n.model(build(n), dtype=dtype)
    (got,) = dnn.onnx.Session(model).run(None, {"x": x})
    (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
    np.testing.assert_allclose(got, expected, 2e-3, strict=True)
