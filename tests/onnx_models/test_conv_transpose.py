"""ConvTranspose beside ONNX Runtime, in f32 and int8, and with one plan for all sizes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from pyonednn.onnx import Session
from support.convolutions import transposed_axes
from support.onnx_models import (
    Form,
    Net,
    as_written,
    fused_nodes,
    images,
    quantized,
    relative_error,
    steps,
)
from support.tensors import assert_same_bits

LAYERS = {
    "2x2": ((2, 2), {"strides": [2, 2]}),
    "4x4": ((4, 4), {"strides": [2, 2], "pads": [1] * 4}),
    "uneven": ((3, 5), {"strides": [2, 3], "pads": [1, 0, 0, 2], "output_padding": [1, 2]}),
    "dilated": ((3, 2), {"strides": [2, 1], "dilations": [2, 3], "pads": [1] * 4}),
    "sparse": ((1, 2), {"strides": [2, 4]}),
    "grouped": ((3, 3), {"strides": [2, 2], "group": 2}),
    "depthwise": ((4, 4), {"strides": [2, 2], "pads": [1] * 4, "group": 8}),
    "upper": ((3, 4), {"strides": [2, 3], "auto_pad": "SAME_UPPER"}),
    "lower": ((3, 4), {"strides": [2, 3], "auto_pad": "SAME_LOWER"}),
    "valid": ((3, 3), {"auto_pad": "VALID"}),
}


def upsampling(shape, kernel, attributes):
    n, groups = Net(shape), attributes.get("group", 1)
    bias = images(16) if groups == 1 else ""  # ONNX Runtime cannot quantize that of groups.
    y = n.ConvTranspose(n.x, n.weights(8, 16 // groups, *kernel), bias, **attributes)
    return n.model(n.Relu(n.normalize(y, 16)))


@pytest.mark.parametrize("name", LAYERS)
def test_one_plan_has_the_bits_of_each_static_one(name):
    session = Session(upsampling(("batch", 8, "height", "width"), *LAYERS[name]))
    for shape in ((1, 8, 6, 7), (2, 8, 1, 1), (3, 8, 9, 2), (1, 8, 40, 131)):
        x, static = images(*shape), upsampling(shape, *LAYERS[name])
        (got,) = session.run(None, {"x": x})
        assert relative_error(got, *as_written(static, x=x)) < 1e-6
        assert_same_bits(got, *Session(static).run(None, {"x": x}))
    assert len(session._loaded.runner.plans()) == 1
    assert ("ConvTranspose", "depthwise" if name == "depthwise" else "direct") in [
        (operator.partition("+")[0], kernel) for operator, kernel in steps(session, x=x)
    ]


@settings(max_examples=settings().max_examples // 4)
@given(st.data(), st.lists(transposed_axes(9), min_size=1, max_size=3), st.sampled_from((1, 2, 4)))
def test_any_geometry_needs_one_plan(data, axes, groups):
    sizes, _, kernel, strides, gaps, left, right = map(np.array, zip(*axes, strict=True))
    n, weights = Net(("batch", 4, *"dhw"[: len(axes)])), images(4, 3, *kernel)
    attributes = {"strides": strides, "dilations": gaps + 1, "pads": np.r_[left, right.clip(0)]}
    attributes["output_padding"] = (-right).clip(0)
    attributes = {name: values.tolist() for name, values in attributes.items()}
    model = n.model(n.ConvTranspose(n.x, weights, group=groups, **attributes))
    session = Session(model, dnn.Engine(threads=2))
    grouped = weights.reshape(groups, -1, *weights.shape[1:]).swapaxes(1, 2)
    geometry = {"strides": strides, "dilates": gaps, "padding_l": left, "padding_r": right}
    geometry = {name: values.tolist() for name, values in geometry.items()}
    for batch in (1, 3, 2):
        x = images(batch, 4, *(size + data.draw(st.integers(0, 6)) for size in sizes))
        expected = dnn.reference.deconvolution(x, grouped, **geometry, dtype="f32")
        assert_same_bits(*session.run(None, {"x": x}), expected)
    assert len(session._loaded.runner.plans()) == 1


@pytest.mark.parametrize("name", ["2x2", "uneven", "grouped", "depthwise"])
@pytest.mark.parametrize(
    "form", [Form(), Form(weights="QUInt8"), Form(activations="QInt8", per_channel=False)], ids=str
)
def test_a_quantized_layer_multiplies_bytes(name, form):
    x, real = images(2, 8, 6, 7), upsampling(("batch", 8, "height", "width"), *LAYERS[name])
    model = quantized(real, x, form)
    (exact,), (written,) = as_written(real, x=x), as_written(model, x=x)
    assert relative_error(*Session(model).run(None, {"x": x}), exact) < 1.1 * relative_error(
        written, exact
    )
    (node,) = (node for node in fused_nodes(model, x=x) if node.op.name == "ConvTranspose")
    assert node.dequantize[0].dtype.itemsize == node.dequantize[1].dtype.itemsize == 1


@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER"])
@pytest.mark.parametrize("output_shape", [[8, 10], [9, 11], [10, 12], [7, 9]])
def test_an_output_shape_decides_the_padding(output_shape, auto_pad):
    attributes = {"strides": [2, 2], "output_shape": output_shape, "auto_pad": auto_pad}
    x, model = images(1, 8, 4, 5), upsampling((1, 8, 4, 5), (3, 3), attributes)
    assert relative_error(*Session(model).run(None, {"x": x}), *as_written(model, x=x)) < 1e-6


def test_same_padding_gives_the_stride_times_the_input_even_to_a_short_window():
    n = Net((1, 1, 2))
    model = n.model(n.ConvTranspose(n.x, [[[1.0, 2.0]]], strides=[3], auto_pad="SAME_UPPER"))
    (got,) = Session(model).run(None, {"x": np.float32([[[1, 10]]])})
    assert got.tolist() == [[[1, 2, 0, 10, 20, 0]]]


def test_weights_may_be_an_input():
    n, feeds = Net((1, 6, 5)), {"x": images(1, 6, 5), "w": images(6, 4, 3)}
    model = n.model(n.ConvTranspose(n.x, n.input("w", (6, 4, 3)), group=2, strides=[2]))
    assert relative_error(*Session(model).run(None, feeds), *as_written(model, **feeds)) < 1e-6


def test_packed_weights_can_be_read_again():
    """A second layer arranges the same weights otherwise, after the first has packed them."""
    n, x = Net((1, 6, 4, 4)), images(1, 6, 4, 4)
    w = n.constant(n.weights(6, 3, 2, 2))
    model = n.model(n.Conv(n.ConvTranspose(n.x, w, group=2), w, group=2))
    assert relative_error(*Session(model).run(None, {"x": x}), *as_written(model, x=x)) < 1e-6


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"group": 3}, "in 3 groups"),
        ({"pads": [9] * 4}, "leaves no output"),
        ({"output_padding": [1]}, "output_padding"),
        ({"output_shape": [0, 4]}, "output_shape"),
        ({"strides": [2**30] * 2}, r"2\*\*31"),
    ],
)
def test_bad_attributes_are_named(attributes, message):
    x = np.zeros((1, 8, 4, 4), np.float32)
    with pytest.raises(dnn.InvalidArguments, match=message):
        Session(upsampling(x.shape, (3, 3), attributes)).run(None, {"x": x})
