"""Models whose scales and zero points are computed by each run."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

import pyonednn as dnn
from pyonednn.execution import dispatch
from pyonednn.onnx import Session
from pyonednn.reference.quantization import dynamic_quantization
from reproducibility.models import model_of, sample_dims
from support import strategies
from support.engines import INT8_ISAS, NATIVE_ISAS, engine_for
from support.onnx_models import (
    Net,
    as_written,
    dynamically_quantized,
    fused_nodes,
    images,
    relative_error,
    steps,
)

EXAMPLES = settings().max_examples
F32 = np.finfo(np.float32)
WEIGHT_FORMS = [(kind, each) for kind in ("QInt8", "QUInt8") for each in (False, True)]


def quantizer(rank):
    n = Net([None] * rank)
    return n.model(*n.DynamicQuantizeLinear(n.x, outputs=3))


def by_onnx(model, **feeds):
    """Unlike ONNX Runtime's, its integer products are exact on any CPU."""
    return ReferenceEvaluator(model).run(None, feeds)


def assert_identical(results, expected):
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def implementations(session, **feeds):
    return [implementation for _, implementation in steps(session, **feeds)]


def random_bytes(rng, dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@settings(max_examples=EXAMPLES // 2)
@given(
    st.lists(st.integers(1, 40), max_size=3) | st.just([2, 3, 5, 7]) | st.just([70_001]),
    st.sampled_from((0, 5, -5)),
    strategies.engines(NATIVE_ISAS),
    strategies.seeds,
)
def test_quantizing_follows_onnx(shape, centre, engine, seed):
    model, x = quantizer(len(shape)), np.asarray(images(*shape, seed=seed) + np.float32(centre))
    session = Session(model, engine)
    assert_identical(session.run(None, {"x": x}), by_onnx(model, x=x))
    assert implementations(session, x=x) == ["dynamic_quantization"]


@pytest.mark.parametrize("isa", INT8_ISAS)
def test_unusual_ranges_have_the_same_bits_on_every_isa(isa):
    session = Session(quantizer(1), engine_for(isa, 1))
    usual = np.linspace(-1, 3, 37, dtype=np.float32)
    cases = [usual, 0 * usual, usual[:0], usual * F32.smallest_subnormal, usual * F32.tiny]
    cases += [np.float32([-F32.max, 1, F32.max]), np.arange(511, dtype=np.float32) / 2]
    for special in (np.nan, np.inf, -np.inf):
        cases += [np.insert(usual, place, special) for place in (0, 20, 37)]
    for x in cases:
        assert_identical(session.run(None, {"x": x}), dynamic_quantization(x))


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([0, -0.0], ([0, 0], 1, 0)),
        ([], ([], 1, 0)),
        ([-127.5, 0.5, 1.5, 127.5], ([0, 128, 130, 255], 1, 128)),  # Ties go to the even side.
        ([-1, np.nan, 2], ([0, 0, 0], np.nan, 0)),
        ([-1, np.inf, 2], ([0, 0, 0], np.inf, 0)),
    ],
)
def test_the_edges_of_the_formula(x, expected):
    results = Session(quantizer(1)).run(None, {"x": np.float32(x)})
    np.testing.assert_equal(results, list(expected))


def test_a_strided_source_is_read_where_it_lies():
    n, x = Net((3, 10, 6)), images(3, 10, 6)
    view = n.Transpose(n.Slice(n.Relu(n.x), [1], [9], [1], [3]), perm=[2, 0, 1])
    model = n.model(*n.DynamicQuantizeLinear(view, outputs=3))
    assert_identical(Session(model).run(None, {"x": x}), by_onnx(model, x=x))


def test_stored_bytes_may_be_quantized_anew():
    n, x = Net((3, 10), opset=19), images(3, 10)
    model = n.model(*n.DynamicQuantizeLinear(n.requantize(n.x, 0.1, np.uint8(9)), outputs=3))
    assert_identical(Session(model).run(None, {"x": x}), by_onnx(model, x=x))


def feed_forward():
    n = Net(("batch", "length", 48))
    y = n.x
    for _ in range(2):
        hidden = n.Add(n.MatMul(y, n.weights(96, 48).T), n.rng.normal(0, 0.3, 96))
        hidden = n.Add(n.rng.normal(0, 0.3, 48), n.MatMul(n.Relu(hidden), n.weights(48, 96).T))
        y = n.Add(hidden, y)
    return n.model(y), (2, 19, 48), ["matmul"] * 4


def convolutional():
    n = Net(("batch", 8, "height", "width"))
    y = n.Relu(n.conv(n.x, 8, 16, 3))
    y = n.Add(n.conv(n.Relu(n.conv(y, 16, 16, 3, group=16)), 16, 16, group=2), y)
    return n.model(y), (2, 8, 9, 11), ["direct", "depthwise", "direct"]


@pytest.mark.parametrize(("weights", "per_channel"), WEIGHT_FORMS)
@pytest.mark.parametrize("network", [feed_forward, convolutional])
def test_each_layer_is_one_product_with_the_bits_as_written(network, weights, per_channel):
    plain, shape, products = network()
    model = dynamically_quantized(plain, weights, per_channel)
    for isa, threads in zip(NATIVE_ISAS, (1, 2) * len(NATIVE_ISAS), strict=False):
        session = Session(model, engine_for(isa, threads))
        for x in images(*shape), images(*shape)[:1, :], images(3, *shape[1:]):
            assert_identical(session.run(None, {"x": x}), by_onnx(model, x=x))
        assert len(session._loaded.runner.plans()) == 1
    assert_identical(pickle.loads(pickle.dumps(session)).run(None, {"x": x}), by_onnx(model, x=x))
    # Between the two, a step multiplies the scales of source and weights.
    found = [name.replace("winograd", "direct") for name in implementations(session, x=x)]
    assert found == [name for p in products for name in ("dynamic_quantization", "binary", p)]
    assert relative_error(session.run(None, {"x": x})[0], as_written(plain, x=x)[0]) < 0.03


@pytest.mark.parametrize(("weights", "per_channel"), WEIGHT_FORMS)
def test_an_encoder_is_as_accurate_as_written_and_wholly_native(weights, per_channel):
    plain, x = model_of("encoder f32"), images(40, *sample_dims("encoder f32"))
    model, (expected,) = dynamically_quantized(plain, weights, per_channel), as_written(plain, x=x)
    session = Session(model)
    ours, theirs = session.run(None, {"x": x})[0], by_onnx(model, x=x)[0]
    assert relative_error(ours, expected) < 1.1 * relative_error(theirs, expected) < 0.05
    found = steps(session, x=x)
    assert "numpy" not in {implementation for _, implementation in found}
    products = [operator for operator, _ in found if operator.startswith("MatMulInteger+Mul+Add")]
    assert len(products) == 6 and "Erf" in products[4]
    assert products[3] == products[5] == "MatMulInteger+Mul+Add+Add"


def test_the_reference_runs_it_where_no_code_can(monkeypatch):
    plain, shape, _ = feed_forward()
    model, x = dynamically_quantized(plain), images(*shape)
    monkeypatch.setattr(dispatch, "why_no_code", lambda engine: "of a test")
    monkeypatch.setattr(dispatch, "_warned", True)
    session = Session(model)
    assert_identical(session.run(None, {"x": x}), by_onnx(model, x=x))
    assert set(implementations(session, x=x)) == {"reference"}


@pytest.mark.parametrize(
    "shapes",
    [
        ((2, 3, 5, 8), (2, 3, 8, 5)),
        ((8,), (2, 8, 5)),
        ((2, 5, 8), (8,)),
        ((8,), (8,)),
        ((0, 8), (8, 5)),
        ((3, 0), (0, 5)),
    ],
    ids=str,
)
@pytest.mark.parametrize("is_integer", [False, True])
def test_both_factors_may_be_quantized_by_the_run(shapes, is_integer):
    n, feeds = Net([None] * len(shapes[0])), {"x": images(*shapes[0]), "w": images(*shapes[1])}
    w = n.input("w", [None] * len(shapes[1]))
    a, b = (n.DynamicQuantizeLinear(factor, outputs=3) for factor in (n.x, w))
    if is_integer:
        y = n.Mul(n.Cast(n.MatMulInteger(a[0], b[0], a[2], b[2]), to=1), n.Mul(a[1], b[1]))
    else:
        y = n.MatMul(n.DequantizeLinear(*a), n.DequantizeLinear(*b))
    (x, x_scale, x_zero), (w, w_scale, w_zero) = map(dynamic_quantization, feeds.values())
    sums = (x.astype(np.int32) - x_zero) @ (w.astype(np.int32) - w_zero)
    expected = np.asarray(np.float32(sums) * (x_scale * w_scale))
    assert_identical(Session(n.model(y)).run(None, feeds), [expected])


def test_a_nan_reaches_every_output_with_or_without_the_log(monkeypatch):
    plain, shape, _ = feed_forward()
    model, x = dynamically_quantized(plain), images(*shape)
    spoiled = x.copy()
    spoiled[0, 0, 0] = np.nan
    for verbose in "01":
        monkeypatch.setenv("PYONEDNN_VERBOSE", verbose)
        session = Session(model)
        assert_identical(session.run(None, {"x": x}), by_onnx(model, x=x))
        assert np.isnan(session.run(None, {"x": spoiled})[0]).all()


@settings(max_examples=EXAMPLES // 2)
@given(st.data(), strategies.engines(NATIVE_ISAS), strategies.seeds)
def test_matmul_integer_takes_zero_points_of_every_shape(data, engine, seed):
    rng, size = np.random.default_rng(seed), st.integers(1, 9)
    batch = data.draw(st.lists(st.integers(1, 3), max_size=2))
    rows, depth, columns = (data.draw(size) for _ in range(3))
    x_type, w_type = (data.draw(st.sampled_from((np.uint8, np.int8))) for _ in range(2))
    x_zero_shape = data.draw(st.sampled_from(((), (1,), (rows,), (*batch, rows, 1))))
    arrays = {
        "x": random_bytes(rng, x_type, *batch, rows, depth),
        "w": random_bytes(rng, w_type, depth, columns),
        "x_zero": random_bytes(rng, x_type, *x_zero_shape),
        "w_zero": random_bytes(rng, w_type, *data.draw(st.sampled_from(((), (columns,))))),
    }
    x, w, x_zero, w_zero = (array.astype(np.int32) for array in arrays.values())
    expected = (x - (x_zero[:, None] if x_zero.ndim == 1 else x_zero)) @ (w - w_zero)

    feeds = {name: a for name, a in arrays.items() if name == "x" or data.draw(st.booleans())}
    n = Net([None] * x.ndim, x_type)
    inputs = [
        n.input(name, [None] * a.ndim, a.dtype) if name in feeds else a
        for name, a in list(arrays.items())[1:]
    ]
    session = Session(n.model(n.MatMulInteger(n.x, *inputs), dtype=np.int32), engine)
    assert_identical(session.run(None, feeds), [expected])
    assert implementations(session, **feeds)[-1] == "matmul"


@pytest.mark.parametrize("columns", [(), (20,)])
@pytest.mark.parametrize("with_extras", [False, True])
@pytest.mark.parametrize("operator", ["DynamicQuantizeMatMul", "MatMulIntegerToFloat"])
def test_the_fused_products_of_onnx_runtime(operator, with_extras, columns):
    n, x = Net((2, 5, 32)), images(2, 5, 32)
    w, w_scale = random_bytes(n.rng, np.uint8, 32, 20), n.rng.uniform(0.001, 0.01, columns)
    extras = [random_bytes(n.rng, np.uint8, *columns), n.rng.normal(0, 1, 20)] * with_extras
    inputs = [n.x, w, w_scale]
    if operator == "MatMulIntegerToFloat":
        stored, scale, zero_point = n.DynamicQuantizeLinear(n.x, outputs=3)
        inputs = [stored, w, scale, w_scale, zero_point]
    model = n.model(getattr(n, operator)(*inputs, *extras, domain="com.microsoft"))
    session = Session(model)
    assert relative_error(session.run(None, {"x": x})[0], as_written(model, x=x)[0]) < 1e-6
    assert implementations(session, x=x) == ["dynamic_quantization", "binary", "matmul"]


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize(
    "mask", ["", np.int32([7, 4]), np.int32(np.arange(7) < np.array([[7], [4]]))], ids=np.shape
)
def test_qattention_is_what_quantize_dynamic_makes_of_attention(mask, unidirectional):
    n, x = Net((2, 7, 32)), images(2, 7, 32)
    attributes = {"num_heads": 4, "unidirectional": unidirectional, "domain": "com.microsoft"}
    w, bias = n.weights(96, 32).T / 2, n.rng.normal(0, 0.3, 96)
    plain = n.model(n.Attention(n.x, w, bias, *[mask] * bool(len(mask)), **attributes))
    model = dynamically_quantized(plain, "QUInt8", per_channel=unidirectional)
    assert "QAttention" in {node.op_type for node in model.graph.node}
    session = Session(model)
    assert relative_error(session.run(None, {"x": x})[0], as_written(model, x=x)[0]) < 1e-5
    assert implementations(session, x=x)[:3] == ["dynamic_quantization", "binary", "matmul"]


@pytest.mark.parametrize("has_segments", [False, True])
def test_quantized_embeddings_and_their_norm(has_segments):
    n = Net((2, 7), np.int32)
    feeds = {"x": n.rng.integers(0, 50, (2, 7), np.int32)}
    feeds["mask"] = np.int32(np.arange(7) < np.array([[7], [4]]))
    tables = [n.rng.normal(0, 1, (rows, 32)) for rows in (50, 9, 2)]
    mask, norm = n.input("mask", (2, 7), np.int32), n.rng.uniform(0.5, 1.5, (2, 32))
    segments, tables[2] = (mask, tables[2]) if has_segments else ("", "")
    inputs = (n.x, segments, *tables, *norm, mask)
    y, _ = n.EmbedLayerNormalization(*inputs, outputs=2, domain="com.microsoft")
    model = dynamically_quantized(n.model(y))
    assert [node.op_type for node in model.graph.node] == ["QEmbedLayerNormalization"]
    assert relative_error(Session(model).run(None, feeds)[0], as_written(model, **feeds)[0]) < 1e-5


def test_zero_points_that_do_not_fit_are_named():
    def run(x_zero, w_zero):
        n = Net((2, 3, 4), np.uint8)
        y = n.MatMulInteger(n.x, np.ones((2, 4, 5), np.int8), x_zero, w_zero)
        return Session(n.model(y, dtype=np.int32))

    with pytest.raises(dnn.InvalidArguments, match="each of the 3 indices"):
        run(np.uint8([1, 2]), np.int8(0))
    with pytest.raises(dnn.InvalidArguments, match="uint8 with a zero point of int8"):
        run(np.int8(1), np.int8(0))
    session = run(np.uint8(1), np.arange(10, dtype=np.int8).reshape(2, 1, 5))
    assert "onnx.reference" in session.explain()


def test_weights_with_zero_points_of_0_take_no_sum_of_the_source():
    n = Net((3, 64), np.uint8)
    y = n.MatMulInteger(n.x, np.ones((64, 8), np.int8), "", np.zeros(8, np.int8))
    (weights,) = Session(n.model(y, dtype=np.int32))._loaded.runner.weights.values()
    ((packed, _),) = weights._packings
    assert "for zero points" not in str(packed)


def rowwise(axis, gemm=False):
    """It quantizes each row or column of its input by a scale and a zero point of its own."""
    n = Net((None, 32), opset=19)
    scale = n.Div(n.Add(n.Abs(n.Gather(n.x, 0, axis=1 - axis)), 2.0), 100.0)
    zero_point = n.Cast(n.Mul(scale, 500.0), to=3)
    x = n.QuantizeLinear(n.x, scale, zero_point, axis=axis)
    x = n.DequantizeLinear(x, scale, zero_point, axis=axis)
    w, scales = random_bytes(n.rng, np.int8, 32, 20), n.rng.uniform(0.001, 0.01, 20)
    w = n.DequantizeLinear(w.T if gemm else w, scales, np.zeros(20, np.int8), axis=int(not gemm))
    return n.model(n.Gemm(x, w, transB=1) if gemm else n.MatMul(x, w))


@pytest.mark.parametrize("gemm", [False, True])
@pytest.mark.parametrize(("axis", "is_int8"), [(0, True), (1, False)])
def test_a_product_takes_the_scales_that_an_earlier_step_computed(axis, is_int8, gemm):
    model = rowwise(axis, gemm)
    session = Session(model)
    for seed, rows in enumerate((5, 5, 17)):
        x = images(rows, 32, seed=seed)
        assert relative_error(session.run(None, {"x": x})[0], by_onnx(model, x=x)[0]) < 1e-6
    assert len(session._loaded.runner.plans()) == 1
    (product,) = (node for node in fused_nodes(model, x=x) if node.op.is_product)
    assert bool(product.dequantize) == is_int8


@pytest.mark.parametrize(("dtype", "axis"), [(np.int8, 0), (np.int32, 1)])
def test_a_dynamic_source_may_meet_weights_that_need_f32(dtype, axis):
    n, x = Net((5, 8), opset=21), images(5, 8)
    source = n.DequantizeLinear(*n.DynamicQuantizeLinear(n.x, outputs=3))
    w, scales = (20 * images(8, 8, seed=1)).astype(dtype), n.rng.uniform(0.001, 0.01, 8)
    model = n.model(n.MatMul(source, n.DequantizeLinear(w, scales, axis=axis)))
    assert relative_error(Session(model).run(None, {"x": x})[0], by_onnx(model, x=x)[0]) < 1e-6


def test_fed_scales_need_no_plan_of_their_own():
    n, rng = Net((1, 4, 6, 6), np.uint8), np.random.default_rng(0)
    x_scale, y_scale = (n.input(name, ()) for name in ("x_scale", "y_scale"))
    zero = n.input("zero", (), np.uint8)
    w, bias = random_bytes(rng, np.uint8, 5, 4, 3, 3), np.int32([9, -900, 0, 4000, 1])
    w_scales, w_zeros = 2.0 ** -np.arange(8, 13), np.uint8([128, 120, 130, 100, 128])
    y = n.QLinearConv(n.x, x_scale, zero, w, w_scales, w_zeros, y_scale, zero, bias, pads=[1] * 4)
    model = n.model(y, dtype=np.uint8)
    session, x = Session(model), random_bytes(rng, np.uint8, 1, 4, 6, 6)
    for scale, zero_point in ((0.25, 128), (0.5, 100)):
        feeds = {"x": x, "zero": np.array(zero_point, np.uint8)}
        feeds |= {"x_scale": np.array(scale, np.float32), "y_scale": np.array(1, np.float32)}
        assert_identical(session.run(None, feeds), as_written(model, **feeds))
    assert len(session._loaded.runner.plans()) == 1
    assert steps(session, **feeds)[-1][0] == "QLinearConv"


@pytest.mark.parametrize("picked", [0, 1])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_a_table_is_gathered_before_it_is_dequantized(axis, picked):
    n = Net((None, None), np.int64)
    table = random_bytes(n.rng, np.uint8, 300, 200)
    shape = () if axis is None else (table.shape[axis],)
    scales, zero_points = n.rng.uniform(0.01, 0.1, shape), random_bytes(n.rng, np.uint8, *shape)
    real = n.DequantizeLinear(table, scales, zero_points, axis=axis or 0)
    model, x = n.model(n.Gather(real, n.x, axis=picked)), n.rng.integers(-200, 200, (2, 7))
    session = Session(model)
    assert_identical(session.run(None, {"x": x}), as_written(model, x=x))
    assert (
        sum(a.nbytes for a in session._loaded.runner._model.graph.constants.values())
        < 1.1 * table.nbytes
    )
