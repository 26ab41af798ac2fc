"""A small member of each family of networks, in f32 and in each form of `quantize_static`."""

import functools
import itertools

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import pyonednn as dnn
from support.engines import INT8_ISAS, NATIVE_ISAS, engine_for
from support.onnx_models import (
    FORMS,
    Form,
    Net,
    as_written,
    fused_nodes,
    images,
    operators,
    quantized,
    relative_error,
    steps,
)

# The quantizer sees them all. With few, a ratio of errors would move with the CPU's f32 rounding.
IMAGES = images(48, 3, 16, 16)
CLASSES = 40
HALVING = {"kernel_shape": [3, 3], "strides": [2, 2]}


def classify(n, x, channels):
    return n.dense(n.Flatten(n.GlobalAveragePool(x)), channels, CLASSES)


def resnet(n):
    x = n.MaxPool(n.Relu(n.conv(n.x, 3, 16, 7)), pads=[1] * 4, **HALVING)
    x = n.Relu(n.Add(n.conv(n.Relu(n.conv(x, 16, 16, 3)), 16, 16, 3), x))
    y = n.conv(n.Relu(n.conv(x, 16, 24, 3, 2)), 24, 24, 3)
    return classify(n, n.Relu(n.Add(y, n.conv(x, 16, 24, 1, 2))), 24)


def vgg(n):
    x = n.Relu(n.conv(n.Relu(n.normalize(n.conv(n.x, 3, 32, 3), 32)), 32, 32, 3))
    x = n.Flatten(n.AveragePool(n.MaxPool(x, **HALVING), kernel_shape=[2, 2], strides=[2, 2]))
    x = n.Dropout(n.Relu(n.dense(x, 32 * 9, 50)))
    return n.Softmax(n.Mul(n.Add(n.MatMul(x, n.weights(CLASSES, 50).T), np.ones(CLASSES)), 0.3))


def mobilenet_v2(n):
    x = n.conv(n.Clip(n.conv(n.x, 3, 16, 3, 2), 0.0, 6.0), 16, 8)
    y = n.Clip(n.conv(n.Clip(n.conv(x, 8, 48), 0.0, 6.0), 48, 48, 3, group=48), 0.0, 6.0)
    return classify(n, n.Add(x, n.conv(y, 48, 8)), 8)


def mobilenet_v3(n):
    x = n.HardSwish(n.conv(n.x, 3, 16, 3, 2))
    y = n.conv(x, 16, 16, 5, group=16)
    y = n.Mul(y, n.HardSigmoid(y, alpha=1 / 6))
    gate = n.HardSigmoid(n.conv(n.Relu(n.conv(n.GlobalAveragePool(y), 16, 8)), 8, 16), alpha=1 / 6)
    return classify(n, n.Add(n.conv(n.Mul(gate, y), 16, 16), x), 16)


def efficientnet(n):
    def swish(x):
        return n.Mul(x, n.Sigmoid(x))

    x = n.Pad(swish(n.conv(n.x, 3, 16, 3)), [0, 0, 0, 0, 0, 0, 1, 1])
    x = swish(n.Conv(x, n.weights(16, 1, 3, 3), strides=[2, 2], group=16))
    gate = n.Sigmoid(n.conv(swish(n.conv(n.ReduceMean(x, axes=[2, 3]), 16, 4)), 4, 16))
    return classify(n, n.conv(n.Mul(x, gate), 16, 24), 24)


def squeezenet(n):
    x = n.Relu(n.conv(n.MaxPool(n.Relu(n.conv(n.x, 3, 16, 3)), ceil_mode=1, **HALVING), 16, 8))
    x = n.Concat(n.Relu(n.conv(x, 8, 12)), n.Relu(n.conv(x, 8, 20, 3)), axis=1)
    return n.Flatten(n.GlobalAveragePool(n.Relu(n.conv(x, 32, CLASSES))))


def inception(n):
    planes = [n.Unsqueeze(n.Gather(n.x, i, axis=1), [1]) for i in range(3)]
    x = n.Concat(*(n.Add(n.Mul(plane, 0.5), 0.1) for plane in planes), axis=1)
    x = n.LRN(n.LeakyRelu(n.conv(x, 3, 16, 3, 2), alpha=0.1), size=5)
    row = n.Relu(n.Conv(x, n.weights(8, 16, 1, 7), pads=[0, 3, 0, 3]))
    pooled = n.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    slopes = n.rng.uniform(0, 0.5, (8, 1, 1))
    same = n.MaxPool(x, kernel_shape=[3, 3], auto_pad="SAME_UPPER")
    return classify(n, n.Concat(row, n.PRelu(n.conv(pooled, 16, 8), slopes), same, axis=1), 32)


def densenet(n):
    x = n.conv(n.x, 3, 16, 3, 2)
    for channels in (16, 24, 32):
        x = n.Concat(x, n.conv(n.Relu(n.normalize(x, channels)), channels, 8, 3), axis=1)
    return classify(n, n.Relu(n.normalize(x, 40)), 40)


def shufflenet(n):
    x = n.Relu(n.conv(n.x, 3, 24, 3, 2))
    shape = n.Shape(x)
    half = n.Div(n.Add(n.Gather(shape, [1]), [1]), [2])
    left, right = n.Slice(x, [0], half, [1]), n.Slice(x, half, n.Mul(half, [2]), [1])
    x = n.Concat(left, n.Relu(n.conv(right, 12, 12, 3, group=3)), axis=1)
    groups = n.Concat(n.Gather(shape, [0]), [2], half, n.Slice(shape, [2], [4]), axis=0)
    x = n.Reshape(n.Transpose(n.Reshape(x, groups), perm=[0, 2, 1, 3, 4]), shape)
    left, right = n.Split(x, [12, 12], axis=1, outputs=2)
    x = n.Concat(left, n.conv(right, 12, 12), axis=1)
    return n.dense(n.ReduceMean(x, axes=[2, 3], keepdims=0), 24, CLASSES)


def yolo(n):
    def conv(x, *shape):
        x = n.conv(x, *shape)
        return n.Mul(x, n.Sigmoid(x))

    near = conv(n.x, 3, 16, 3, 2)
    left, right = n.Split(conv(near, 16, 16, 3, 2), [8, 8], axis=1, outputs=2)
    far = n.Concat(left, right, n.Add(right, conv(right, 8, 8, 3)), axis=1)
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    x = n.Concat(n.Resize(far, "", [1.0, 1, 2, 2], **nearest), near, axis=1)
    x = n.Softmax(n.Reshape(n.conv(x, 40, 12), [0, 4, 3, -1]), axis=1)
    columns = n.Range(0, n.Gather(n.Shape(x), 3), 1)
    return n.Add(n.Pow(x, 2.0), n.Div(n.Cast(columns, to=TensorProto.FLOAT), 640.0))


def unet(n):
    skip = n.Relu(n.conv(n.x, 3, 8, 3))
    x = n.Relu(n.conv(n.MaxPool(skip, kernel_shape=[2, 2], strides=[2, 2]), 8, 8, 3))
    bilinear = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    x = n.Resize(x, "", "", n.Shape(skip), **bilinear)
    x = n.Pad(x, n.Concat(*[n.Sub(n.Shape(skip), n.Shape(x))] * 2, axis=0))
    return n.conv(n.Concat(skip, x, axis=1), 16, 2, 3)


CLASSIFIERS = (
    *(resnet, vgg, mobilenet_v2, mobilenet_v3, efficientnet),
    *(squeezenet, inception, densenet, shufflenet),
)
FAMILIES = (*CLASSIFIERS, yolo, unet)


@functools.cache
def model_of(family, form=None):
    if form:
        return quantized(model_of(family), IMAGES, form)
    n = Net(("batch", 3, 16, 16))
    return n.model(family(n))


def run(model, engine=None, x=IMAGES):
    return dnn.onnx.Session(model, engine).run(None, {"x": x})[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_f32_matches_onnx_runtime(family):
    assert relative_error(run(model_of(family)), as_written(model_of(family), x=IMAGES)[0]) < 1e-5


@pytest.mark.parametrize(
    ("family", "form"),
    [
        *itertools.product(CLASSIFIERS, FORMS),
        *itertools.product((yolo, unet), (Form("QDQ", "QInt8"), Form("QOperator"))),
    ],
    ids=lambda value: getattr(value, "__name__", None) or str(value),
)
def test_int8_is_as_accurate_as_the_graph_as_written(family, form):
    (exact,), model = as_written(model_of(family), x=IMAGES), model_of(family, form)
    # ONNX Runtime runs QDQ in f32, and u8 weights without saturating.
    is_sound = form.format == "QDQ" or form.weights == "QUInt8"
    (written,) = as_written(model if is_sound else unsigned_weights(model), x=IMAGES)
    session = dnn.onnx.Session(model)
    (ours,) = session.run(None, {"x": IMAGES})
    assert relative_error(ours, exact) <= 1.1 * relative_error(written, exact)
    products = [n for n in fused_nodes(model, x=IMAGES) if n.op.is_product]
    assert all(len(node.dequantize) == 2 for node in products)
    assert "reference" not in session.explain()


def unsigned_weights(model):
    """The same QOperator model with every s8 tensor as u8, which ONNX Runtime sums exactly."""
    twin = type(model)()
    twin.CopyFrom(model)
    del twin.graph.value_info[:]
    for tensor in twin.graph.initializer:
        if tensor.data_type == TensorProto.INT8:
            shifted = (numpy_helper.to_array(tensor).astype(int) + 128).astype(np.uint8)
            tensor.CopyFrom(numpy_helper.from_array(shifted, tensor.name))
    return twin


@pytest.mark.parametrize("family", FAMILIES)
def test_int8_has_the_same_bits_on_any_isa_thread_count_and_batch(family):
    model = model_of(family, Form(activations="QInt8"))
    expected = run(model, engine_for("sse41"))
    for threads, isa in enumerate(NATIVE_ISAS, 2):
        np.testing.assert_array_equal(run(model, engine_for(isa, threads)), expected)
    np.testing.assert_array_equal(run(model, x=IMAGES[:1]), expected[:1])


@pytest.mark.parametrize("isa", INT8_ISAS)
def test_int8_has_the_same_bits_in_the_emulator(isa):
    n, x = Net((1, 3, 4, 4)), images(1, 3, 4, 4)
    y = n.Relu(n.conv(n.x, 3, 4, 3))
    y = n.MaxPool(n.Add(n.conv(n.conv(y, 4, 4, 3, group=4), 4, 4), y), kernel_shape=[2, 2])
    model = quantized(n.model(n.dense(n.Flatten(n.GlobalAveragePool(y)), 4, 8), y), x, Form())
    ours = dnn.onnx.Session(model, engine_for(isa, emulate=True))
    assert f":{isa}" in ours.explain()
    np.testing.assert_equal(ours.run(None, {"x": x}), dnn.onnx.Session(model).run(None, {"x": x}))


@pytest.mark.parametrize("family", [resnet, mobilenet_v2, squeezenet])
def test_qdq_and_qoperator_give_the_same_plan_and_bits(family):
    qdq, qoperator = (dnn.onnx.Session(model_of(family, Form(f))) for f in ("QDQ", "QOperator"))
    plans = [[kind for _, kind in steps(session, x=IMAGES)] for session in (qdq, qoperator)]
    assert plans[0] == plans[1]
    np.testing.assert_equal(qdq.run(None, {"x": IMAGES}), qoperator.run(None, {"x": IMAGES}))


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        (resnet, "Conv MaxPool Conv Conv+Add Conv Conv Conv+Add GlobalAveragePool Gemm"),
        (mobilenet_v2, "Conv Conv Conv Conv Conv+Add GlobalAveragePool Gemm"),
        (squeezenet, "Conv MaxPool Conv Conv Conv Conv GlobalAveragePool"),
    ],
)
def test_only_the_layers_are_left(family, expected):
    session = dnn.onnx.Session(model_of(family, Form()))
    assert operators(session, x=IMAGES) == ["QuantizeLinear", *expected.split(), "DequantizeLinear"]


@pytest.mark.parametrize(
    "option",
    [
        *("ActivationSymmetric", "AddQDQPairToWeight", "DedicatedQDQPair"),
        *("QDQKeepRemovableActivations", "UseQDQContribOps", "ForceQuantizeNoInputCheck"),
    ],
)
def test_the_quantizers_options(option):
    model = quantized(model_of(resnet), IMAGES, Form(activations="QInt8"), **{option: True})
    (exact,), (written,) = as_written(model_of(resnet), x=IMAGES), as_written(model, x=IMAGES)
    assert relative_error(run(model), exact) <= 1.1 * relative_error(written, exact)
