"""What lowering, fusion and placement must do, and the traps that they must not fall into."""

import numpy as np
import pytest

import pyonednn as dnn
from support.engines import engine_for
from support.onnx_models import (
    Net,
    as_written,
    fused_nodes,
    images,
    operators,
    relative_error,
    steps,
)

X = images(2, 8, 6, 6)
MICROSOFT = {"domain": "com.microsoft"}


def check(model, x=X, atol=1e-5):
    session = dnn.onnx.Session(model)
    for ours, expected in zip(session.run(None, {"x": x}), as_written(model, x=x), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=atol, strict=True)
    return session


def int8_conv(n, x):
    w = n.rng.integers(-127, 128, (8, 8, 1, 1), np.int8)
    return n.Conv(x, n.DequantizeLinear(w, 0.004, np.int8(0)))


def test_an_int32_bias_is_in_units_of_both_scales():
    n, zero = Net((1, 1, 1, 1), np.uint8), np.uint8(0)
    w, w_scales, bias = np.ones((2, 1, 1, 1), np.int8), [0.25, 0.125], np.int32([400, 400])
    y = n.QLinearConv(n.x, 0.5, zero, w, w_scales, np.int8([0, 0]), 1.0, zero, bias)
    session = dnn.onnx.Session(n.model(y, dtype=np.uint8))
    assert session.run(None, {"x": [[[[16]]]]})[0].ravel().tolist() == [52, 26]


def test_a_fused_quantization_keeps_its_clamp():
    n = Net(X.shape)
    x = n.requantize(n.x, 0.03, np.uint8(128))
    relu1 = n.requantize(int8_conv(n, x), 1 / 255, np.uint8(0))
    session = check(n.model(n.requantize(n.Add(relu1, x), 0.04, np.uint8(120))), atol=0.041)
    assert "Conv+Add" in operators(session, x=X)


def test_a_rounding_stays_unless_another_follows():
    n = Net(X.shape)
    model = n.model(n.Relu(n.requantize(n.Mul(n.x, 3.0), 0.5, np.int8(0))))
    assert (check(model, atol=0).run(None, {"x": X})[0] % 0.5 == 0).all()


def test_quantizing_divides_as_onnx_does():
    x, scale = np.arange(255, dtype=np.float32) * 7 + 3.5, np.float32(7)
    assert (np.rint(x / scale) != np.rint(x * (1 / scale))).any()
    n = Net(x.shape)
    check(n.model(n.QuantizeLinear(n.x, scale, np.uint8(0)), dtype=np.uint8), x, atol=0)


def test_a_gate_keeps_its_rounding_unless_another_follows():
    n = Net(X.shape)
    x = n.requantize(n.x, 0.03, np.uint8(128))
    check(n.model(n.Mul(x, n.requantize(n.Sigmoid(x), 0.3, np.uint8(0)))))


def test_normalization_and_activations_join_the_convolution():
    n = Net(X.shape)
    y = n.normalize(n.conv(n.x, 8, 8, 3), 8)
    model = n.model(n.Clip(n.Add(n.Mul(y, n.Sigmoid(y)), n.x), 0.0, 6.0))
    assert operators(check(model), x=X) == ["Conv+BatchNormalization+Sigmoid+Mul+Add+Clip"]
    (node,) = fused_nodes(model, x=X)
    assert [step.algorithm for step in node.epilogue] == ["swish", "add", "clip"]


def test_a_spelled_hardswish_joins_the_convolution():
    n = Net(X.shape)
    y = n.conv(n.x, 8, 8, 3)
    model = n.model(n.Div(n.Mul(y, n.Clip(n.Add(y, 3.0), 0.0, 6.0)), 6.0))
    check(model)
    (node,) = fused_nodes(model, x=X)
    assert [step.algorithm for step in node.epilogue] == ["hardswish"]


def test_any_arithmetic_with_channel_constants_folds_into_the_convolution():
    n = Net(X.shape)
    divisors, shifts = n.rng.uniform(0.5, 2, (2, 8, 1, 1))
    y = n.normalize(n.Sub(n.Div(n.conv(n.x, 8, 8), divisors), shifts), 8)
    check(n.model(y))
    (node,) = fused_nodes(n.model(y), x=X)
    assert node.epilogue == ()
    check(n.model(n.Div(n.conv(n.x, 8, 8), 0.0)))


@pytest.mark.parametrize(("size", "divisors"), [(1e-20, [1e-6] * 7), (1e36, [1e30] * 2)])
def test_folding_takes_no_scale_out_of_range(size, divisors):
    n = Net((1, 1, 1, 1))
    y = n.Conv(n.x, np.ones((1, 1, 1, 1)))
    for divisor in divisors:
        y = n.Div(y, divisor)
    check(n.model(y), np.full((1, 1, 1, 1), size, np.float32), atol=0)


def test_a_range_of_integers_is_counted_exactly():
    n = Net((1,), np.int64)
    y = n.Add(n.Range(*np.int64([0, 2**60 + 1, 2**59])), n.x)
    (got,) = dnn.onnx.Session(n.model(y, dtype=np.int64)).run(None, {"x": [0]})
    assert got.tolist() == [0, 2**59, 2**60]


def test_a_chain_longer_than_a_primitive_takes_is_split():
    n = Net(X.shape)
    y = n.x
    for _ in range(40):
        y = n.Add(y, 1.0)
    assert len(operators(check(n.model(y)), x=X)) == 2


def test_fusion_is_the_same_on_every_engine():
    n = Net(X.shape)
    x = n.requantize(n.x, 0.03, np.int8(0))
    model = n.model(
        n.requantize(n.Add(n.requantize(int8_conv(n, x), 0.1, np.int8(0)), x), 0.1, np.int8(3))
    )
    engines = (engine_for("sse41"), engine_for("avx512_core_vnni"), dnn.Engine(threads=3))
    assert len({tuple(operators(dnn.onnx.Session(model, e), x=X)) for e in engines}) == 1


def test_a_residual_that_lives_on_is_copied():
    n = Net(X.shape)
    x = n.requantize(n.x, 0.03, np.uint8(128))
    y = n.requantize(
        n.Add(int8_conv(n, n.requantize(n.Relu(x), 0.03, np.uint8(0))), x), 0.05, np.uint8(128)
    )
    assert "Copy" not in operators(check(n.model(y), atol=0.051), x=X)
    assert "Copy" in operators(check(n.model(n.Sub(y, x)), atol=0.051), x=X)


def test_nested_concats_are_written_in_place():
    n = Net(X.shape)
    x = n.conv(n.x, 8, 8)
    for channels in (8, 12, 16):
        x = n.Concat(x, n.conv(x, channels, 4, 3), axis=1)
    assert operators(check(n.model(x)), x=X) == ["Conv"] * 4


def test_a_view_of_one_part_may_be_another_part():
    n, x = Net((3, 64, 56, 56)), images(3, 64, 56, 56)
    y = n.Relu(n.x)
    check(n.model(n.Concat(y, n.Transpose(y, perm=[0, 1, 3, 2]), n.conv(y, 64, 7), y, axis=1)), x)


def test_an_upsampled_part_is_requantized_small_and_repeated_into_its_concat():
    n, x = Net(("N", 8, "H", "W")), images(2, 8, 8, 12)
    fine = n.requantize(n.conv(n.x, 8, 8), 0.05, np.uint8(128))
    parts = [fine]
    for scale in (2, 4):
        pooled = n.MaxPool(fine, kernel_shape=[scale] * 2, strides=[scale] * 2)
        parts.append(n.Resize(pooled, "", [1.0, 1.0, scale, scale]))
    joined = n.requantize(n.Concat(*parts, axis=1), 0.07, np.uint8(100))
    model = n.model(n.MaxPool(joined, kernel_shape=[3, 3]))
    session = check(model, x, atol=0.071)
    assert "numpy" not in {way for _, way in steps(session, x=x)}
    assert operators(session, x=x).count("Copy") == 2
    assert session.explain().count(" 2x8x8x12 ") == 2  # Only the fine part is mapped at this size.


def test_a_channel_shuffle_is_one_copy():
    n = Net(X.shape)
    y = n.Transpose(n.Reshape(n.Relu(n.x), [2, 2, 4, 6, 6]), perm=[0, 2, 1, 3, 4])
    session = check(n.model(n.Reshape(y, X.shape)))
    assert steps(session, x=X) == [("Relu", "reorder"), ("Copy", "reorder")]


def test_zero_padding_joins_the_convolution():
    n = Net(X.shape)
    y = n.Conv(n.Pad(n.x, [0, 0, 0, 1, 0, 0, 2, 1]), n.weights(4, 8, 3, 3), pads=[1, 0, 0, 0])
    assert operators(check(n.model(y)), x=X) == ["Conv"]
    for padded in (n.Pad(n.x, [0, 0, 1, 1] * 2, 1.0), n.Pad(n.x, [0, 0, 1, 1] * 2, mode="edge")):
        assert "Pad" in operators(check(n.model(n.conv(padded, 8, 4, 3))), x=X)


def test_nodes_that_change_nothing_do_not_stop_a_fusion():
    n = Net(X.shape)
    y = n.Cast(n.Reshape(n.Pad(n.conv(n.x, 8, 8), [0] * 8), n.Shape(n.x)), to=1)
    assert operators(check(n.model(n.Relu(y))), x=X) == ["Conv+Relu"]


def test_a_result_is_written_where_the_caller_gets_it():
    n = Net(X.shape)
    y = n.conv(n.conv(n.x, 8, 8), 8, 8)
    assert check(n.model(y))._loaded.runner.latest.plan.results == [y]


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("axes", [[2, 3], [1, 2]])
def test_a_mean_over_an_image_is_a_pool_wherever_its_channels_are(axes, keepdims):
    n = Net(X.shape)
    session = check(n.model(n.ReduceMean(n.x, axes=axes, keepdims=keepdims)))
    assert steps(session, x=X) == [("ReduceMean", "pooling")]


def test_a_deep_network_reuses_two_buffers():
    n = Net(X.shape)
    y = n.x
    for _ in range(12):
        y = n.conv(y, 8, 8)
    assert check(n.model(y), atol=1e-4).explain().endswith(f"\n{2 * X.nbytes} bytes of buffers")


def test_prelu_broadcasts_from_the_last_axis():
    n, x = Net((1, 3, 2, 3)), -np.ones((1, 3, 2, 3), np.float32)
    (y,) = check(n.model(n.PRelu(n.x, [1.0, 2.0, 3.0])), x).run(None, {"x": x})
    assert (y == [-1, -2, -3]).all()


@pytest.mark.parametrize("count_include_pad", [0, 1])
def test_an_average_leaves_out_what_ceil_mode_adds(count_include_pad):
    n = Net(X.shape, opset=19)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
    check(n.model(n.AveragePool(n.x, count_include_pad=count_include_pad, **window)))


def test_opset_9_takes_attributes_and_flattens_for_softmax():
    n = Net(X.shape, opset=9)
    y = n.Pad(n.Clip(n.x, min=-1.0, max=1.0), pads=[0, 1] * 4, value=0.5)
    y = n.Unsqueeze(n.Slice(y, starts=[1], ends=[-1], axes=[2]), axes=[0])
    a, b = n.Split(n.Squeeze(y, axes=[0]), split=[3, 7], axis=1, outputs=2)
    check(
        n.model(n.Softmax(a), n.ReduceMean(n.Dropout(b, ratio=0.5), axes=[1]), n.Softmax(b, axis=2))
    )


def test_integer_products_are_exact_beyond_f32():
    n, x = Net((1, 1031, 1, 1), np.uint8), np.full((1, 1031, 1, 1), 255, np.uint8)
    w = np.full((2, 1031, 1, 1), 255, np.uint8)
    conv = n.ConvInteger(n.x, w, np.uint8(0), np.uint8([0, 128]))
    product = n.MatMulInteger(n.Flatten(n.x), w[:, :, 0, 0].T, np.uint8(0), np.uint8([0, 128]))
    for y in dnn.onnx.Session(n.model(conv, product, dtype=np.int32)).run(None, {"x": x}):
        assert y.ravel().tolist() == [1031 * 255 * 255, 1031 * 255 * 127]


def test_a_scale_along_the_sum_makes_a_float_product():
    n = Net(X.shape)
    w = n.rng.integers(-127, 128, (8, 8, 1, 1), np.int8)
    w = n.DequantizeLinear(w, n.rng.uniform(0.001, 0.01, 8), np.zeros(8, np.int8), axis=1)
    check(n.model(n.Conv(n.requantize(n.x, 0.03, np.uint8(128)), w)))


def test_a_matmul_that_int8_cannot_express_runs_in_f32():
    n = Net(X.shape)
    scales, zero_points = np.arange(1, 7) / 64, np.arange(6, dtype=np.int8)
    w = n.rng.integers(-9, 9, (6, 6), np.int8)
    q = n.QuantizeLinear(n.x, 0.03, np.int8(0))
    by_rows = n.DequantizeLinear(q, scales, zero_points, axis=-2)
    vector = n.DequantizeLinear(w[0], scales, zero_points, axis=-1)
    by_tensor, matrix = (n.DequantizeLinear(x, 0.03, np.int8(0)) for x in (q, w))
    check(n.model(n.MatMul(by_rows, matrix), n.MatMul(by_tensor, vector)))


def test_constants_may_be_requantized_like_activations():
    n = Net(X.shape)
    w = n.DequantizeLinear(n.rng.integers(-127, 128, (8, 8, 1, 1), np.int8), 0.004, np.int8(0))
    y = n.Conv(n.requantize(n.x, 0.03, np.uint8(128)), n.requantize(w, 0.007, np.int8(0)))
    ones = n.requantize(n.requantize(np.ones(8), 0.01, np.int8(0)), 0.02, np.uint8(0))
    model = n.model(n.BatchNormalization(y, ones, ones, ones, ones))
    assert operators(check(model), x=X) == ["QuantizeLinear", "Conv+BatchNormalization"]
    assert 0 in fused_nodes(model, x=X)[1].dequantize


def test_activations_may_be_quantized_per_channel():
    n = Net(X.shape)
    scales, zero_points = n.rng.uniform(0.01, 0.05, 8), n.rng.integers(-9, 9, 8, np.int8)
    check(n.model(int8_conv(n, n.requantize(n.x, scales, zero_points))))


@pytest.mark.parametrize("transposed", [0, 1])
def test_qgemm_scales_its_bias_by_alpha(transposed):
    n, x = Net((4, 4), np.uint8), np.arange(16, dtype=np.uint8).reshape(4, 4)
    w = (n.rng.integers(0, 255, (4, 4), np.uint8), [0.1, 0.2, 0.3, 0.4], np.uint8([1, 2, 3, 4]))
    attributes = {"alpha": 0.5, "transA": transposed, "transB": transposed, **MICROSOFT}
    y = n.QGemm(n.x, 0.5, np.uint8(3), *w, np.int32([100, -200, 300, 0]), **attributes)
    check(n.model(y), x, atol=1e-4)


def test_qlinear_where_and_absent_zero_points():
    n, x = Net((4, 4), np.int8), np.arange(-8, 8, dtype=np.int8).reshape(4, 4)
    zero = np.int8(0)
    y = n.QLinearAdd(n.x, 1.0, zero, n.x, 2.0, "", 1.0, **MICROSOFT)
    y = n.QLinearWhere(x % 2 == 0, y, 1.0, zero, n.x, 4.0, zero, 1.0, np.int8(1), **MICROSOFT)
    (ours,) = dnn.onnx.Session(n.model(y, dtype=np.int8)).run(None, {"x": x})
    np.testing.assert_array_equal(ours, np.where(x % 2, 4 * x, 3 * x) + 1, strict=True)


def test_softmax_has_the_same_bits_for_any_isa_and_batch():
    n, x = Net(("batch", 1000)), 5 * images(7, 1000)
    model = n.model(n.Softmax(n.x))
    (all_rows,) = dnn.onnx.Session(model).run(None, {"x": x})
    (one_row,) = dnn.onnx.Session(model, engine_for("sse41")).run(None, {"x": x[3:4]})
    np.testing.assert_array_equal(one_row[0], all_rows[3])
    assert relative_error(all_rows, as_written(model, x=x)[0]) < 1e-6
