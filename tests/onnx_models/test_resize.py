"""Resize against ONNX Runtime, and the steps that it becomes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyonednn as dnn
from support.onnx_models import Net, as_written, images, steps

X = images(2, 3, 5, 10)
TRANSFORMS = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
ROUNDINGS = ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")


def check(model, x=X):
    session = dnn.onnx.Session(model)
    (ours,), (expected,) = session.run(None, {"x": x}), as_written(model, x=x)
    np.testing.assert_allclose(ours, expected, rtol=0, atol=2e-5, strict=True)
    return session


@given(st.data())
def test_any_sampling_matches_onnx_runtime(data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    n = Net(X.shape)
    scales = [1.0, 1.0, pick(0.3, 0.6, 1.2, 2, 3), pick(0.7, 1, 1.5, 2)]
    sizes = [2, 3, pick(1, 3, 10, 13), pick(1, 7, 10, 30)]
    y = n.Resize(
        n.Relu(n.x) if pick(True, False) else n.x,  # Channels-last, or row-major.
        "",
        *pick([scales], ["", sizes]),
        mode=pick("nearest", "linear", "cubic"),
        coordinate_transformation_mode=pick(*TRANSFORMS),
        nearest_mode=pick(*ROUNDINGS),
    )
    check(n.model(y))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("operator", "opset", "scale"), [("Upsample", 9, 2.5), ("Resize", 10, 0.6)]
)
def test_the_older_forms(operator, opset, scale, mode):
    n = Net(X.shape, opset=opset)
    check(n.model(getattr(n, operator)(n.x, [1, 1, scale, scale], mode=mode)))


@pytest.mark.parametrize(
    ("size", "output", "rounding", "middle"),
    [(7, 2, "round_prefer_ceil", 4), (11, 26, "round_prefer_floor", 5)],
)
def test_a_tie_survives_an_inexact_scale(size, output, rounding, middle):
    n = Net((size,))
    how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
    session = dnn.onnx.Session(n.model(n.Resize(n.x, "", "", [output], **how)))
    assert session.run(None, {"x": list(range(size))})[0][output // 2] == middle


def test_repeating_pixels_is_one_copy_after_the_maps():
    n = Net(X.shape)
    y = n.Resize(n.requantize(n.x, 0.03, np.int8(0)), "", [1.0, 1, 2, 3])
    session = check(n.model(n.requantize(y, 0.03, np.int8(0))))
    assert steps(session, x=X) == [
        (operator, "reorder") for operator in ("QuantizeLinear", "DequantizeLinear", "Copy")
    ]


@pytest.mark.parametrize(
    ("mode", "x", "at", "expected"),
    [("cubic", [1e9, 1, 2, 3], 2, 1), ("linear", [-np.inf, -np.inf, 1, 2], 1, -np.inf)],
)
def test_each_tap_counts_only_by_its_weight(mode, x, at, expected):
    n = Net((4,))
    y = n.Resize(n.x, "", [2.0], mode=mode, coordinate_transformation_mode="asymmetric")
    assert dnn.onnx.Session(n.model(y)).run(None, {"x": x})[0][at] == expected


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_each_axis_is_one_native_step(mode):
    n = Net(X.shape)
    session = check(n.model(n.Relu(n.Resize(n.x, "", [1, 1, 1.4, 2.5], mode=mode))))
    assert [name for _, name in steps(session, x=X)] == ["interpolation"] * 2


def test_many_taps_are_summed_in_several_steps():
    n, x = Net((1, 1, 3, 90), opset=18), images(1, 1, 3, 90)
    model = n.model(
        n.Resize(n.x, "", "", [1, 1, 3, 9], mode="linear", antialias=1, exclude_outside=1)
    )
    assert steps(check(model, x), x=x) == [("Resize", "interpolation")] * 3


def test_interpolated_bytes_are_rounded():
    n = Net((1, 1, 1, 2), np.uint8)
    how = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    model = n.model(n.Resize(n.x, "", "", [1, 1, 1, 4], **how), dtype=np.uint8)
    (y,) = dnn.onnx.Session(model).run(None, {"x": [[[[253, 255]]]]})
    assert y.ravel().tolist() == [253, 254, 254, 255]


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ([], {}, "either 4 scales or 4 sizes"),
        (["", [2.0, 2.0]], {}, "either 4 scales or 4 sizes"),
        (["", [1, 1, 0, 2.0]], {}, "positive numbers"),
        (["", [1, 1, 1e30, 2]], {}, "cannot resize"),
        (["", "", [2, 3, -1, 4]], {}, "cannot resize"),
        (["", [1, 1, 2, 2.0]], {"mode": "area"}, "one of nearest, linear, cubic"),
    ],
)
def test_a_wrong_resize_is_explained(inputs, attributes, message):
    n = Net(X.shape)
    with pytest.raises(dnn.InvalidArguments, match=message):
        dnn.onnx.Session(n.model(n.Resize(n.x, *inputs, **attributes)))
