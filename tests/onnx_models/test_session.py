"""The Session's interface: loading, feeds, plans, threads, pickles and errors."""

import gc
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

import pyonednn as dnn
from pyonednn.onnx import NodeArg, Session
from pyonednn.onnx.graph import Operator
from pyonednn.onnx.operators import OPERATORS
from support.onnx_models import Form, Net, as_written, images, quantized

X = images(2, 3, 12, 12)


def network(shape=("batch", 3, "height", None)):
    n = Net(shape)
    features = n.Relu(n.normalize(n.conv(n.conv(n.x, 3, 32, 3), 32, 32, 3), 32))
    pooled = n.GlobalAveragePool(n.conv(features, 32, 32, 3, group=32))
    return n.model(n.dense(n.Flatten(pooled), 32, 5), features)


MODEL = network()


@pytest.fixture(scope="module")
def int8_model():
    return quantized(MODEL, X, Form(weights="QUInt8"))


def test_a_model_may_be_a_path_bytes_or_a_proto(tmp_path):
    data, path = MODEL.SerializeToString(), tmp_path / "model.json"  # The suffix means nothing.
    path.write_bytes(data)
    expected = as_written(MODEL, x=X)
    for source in (path, str(path), data, bytearray(data), MODEL):
        for ours, theirs in zip(Session(source).run(None, {"x": X}), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4, strict=True)
    assert MODEL.SerializeToString() == data


def test_external_data_comes_from_the_models_folder_only(tmp_path):
    (tmp_path / "inner").mkdir()
    path, data = tmp_path / "inner/model.onnx", tmp_path / "inner/data"
    onnx.save(network(), path, save_as_external_data=True, location="data", size_threshold=0)
    twin = pickle.dumps(Session(path))
    with pytest.raises(dnn.InvalidArguments, match="pass the model's path"):
        Session(path.read_bytes())

    whole = data.read_bytes()
    data.write_bytes(whole[:-1])
    with pytest.raises(dnn.InvalidArguments, match=f"has {len(whole) - 1} bytes"):
        Session(path)
    data.unlink()
    (tmp_path / "data").write_bytes(whole)
    model = onnx.load(path, load_external_data=False)
    for location in ("data", "../data", str(tmp_path / "data")):
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(dnn.InvalidArguments, match="expected a file inside"):
            Session(path)
    np.testing.assert_equal(
        pickle.loads(twin).run(None, {"x": X}), Session(MODEL).run(None, {"x": X})
    )


def test_a_model_and_its_data_may_be_links_into_one_folder(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    onnx.save(network(), blobs / "model.onnx", save_as_external_data=True, location="data")
    for name, blob in (("model.onnx", "1"), ("data", "2")):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / blob))
    linked = Session(snapshot / "model.onnx")
    np.testing.assert_equal(linked.run(None, {"x": X}), Session(MODEL).run(None, {"x": X}))

    (snapshot / "data").unlink()
    (snapshot / "data").symlink_to((blobs / "2").rename(tmp_path / "elsewhere"))
    with pytest.raises(dnn.InvalidArguments, match="expected a file inside"):
        Session(snapshot / "model.onnx")


def test_inputs_and_outputs_are_described_as_in_onnx_runtime():
    model = network()
    first = model.graph.initializer[0]
    model.graph.input.append(helper.make_tensor_value_info(first.name, 1, first.dims))
    model.opset_import.append(helper.make_opsetid("org.unused", 3))
    assert Session(model).get_inputs() == [
        NodeArg("x", "tensor(float)", ["batch", 3, "height", None])
    ]
    outputs = Session(network(X.shape)).get_outputs()
    assert [port.name for port in outputs] == [port.name for port in model.graph.output]
    assert [port.shape for port in outputs] == [[2, 5], [2, 32, 12, 12]]


@pytest.mark.parametrize(("batch", "shape"), [(2, [2, 32, 12, 12]), ("batch", [])])
def test_an_output_may_be_only_a_name(batch, shape):
    model = network((batch, *X.shape[1:]))
    model.graph.output.append(onnx.ValueInfoProto(name="conv1"))
    session = Session(model)
    assert session.get_outputs()[2].name == "conv1"
    for ours, theirs in zip(session.run(None, {"x": X}), as_written(model, x=X), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, strict=True)
    assert session.get_outputs()[2] == NodeArg("conv1", "tensor(float)", shape)


def test_run_returns_new_row_major_arrays_in_the_order_asked():
    session = Session(MODEL)
    names = [port.name for port in session.get_outputs()]
    logits, features = session.run([], {"x": X})
    kept = features.copy()
    np.testing.assert_equal(session.run(names[::-1], {"x": X}), [features, logits])
    session.run(None, {"x": -X})
    np.testing.assert_array_equal(features, kept)
    assert features.flags.c_contiguous and features.flags.owndata and features.flags.writeable


def test_outputs_may_be_inputs_or_constants():
    n = Net((2,))
    session = Session(n.model(n.x, n.Add([1.0], [2.0])))
    for _ in range(2):
        x, three = session.run(None, {"x": [4, 5]})
        assert (x.tolist(), three.tolist()) == ([4, 5], [3])
        three[0] = 0


def test_feeds_may_have_any_strides():
    session, x = Session(MODEL), X[:, ::-1].transpose(0, 1, 3, 2)
    np.testing.assert_equal(session.run(None, {"x": x}), session.run(None, {"x": x.copy()}))


def test_an_empty_batch():
    assert [y.shape for y in Session(MODEL).run(None, {"x": X[:0]})] == [(0, 5), (0, 32, 12, 12)]


def test_a_fed_parameter_gets_a_plan_for_each_value():
    n = Net((6,))
    session = Session(n.model(n.Reshape(n.Relu(n.x), n.input("shape", (2,), np.int64))))
    for shape in ((2, 3), (3, 2)):
        assert session.run(None, {"x": [0] * 6, "shape": shape})[0].shape == shape


def test_threads_may_run_one_session(int8_model):
    feeds = [{"x": images(1 + i % 3, 3, 24, 24, seed=i)} for i in range(48)]
    alone, shared = Session(int8_model), Session(int8_model, dnn.Engine(threads=2))
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda feed: shared.run(None, feed), feeds))
    np.testing.assert_equal(results, [alone.run(None, feed) for feed in feeds])


def test_explain_and_profile_list_the_same_steps():
    session = Session(MODEL)
    assert "1x32x224x224 float32" in session.explain()
    records = session.profile({"x": X})
    lines = session.explain().splitlines()[1:-1]
    assert [line.split()[:3] for line in lines] == [list(record[:3]) for record in records]
    assert records[1].operator == "Conv+BatchNormalization+Relu" and "2x32x12x12" in lines[1]
    assert all(record.seconds > 0 for record in records)


@pytest.mark.parametrize("int8", [False, True])
def test_a_pickle_holds_the_model_and_the_engine(int8, int8_model):
    model, engine = int8_model if int8 else MODEL, dnn.Engine("sse41", 3)
    session = Session(model, engine)
    expected = session.run(None, {"x": X})  # From here on, the weights exist only packed.
    twin = pickle.loads(pickle.dumps(session))
    assert twin.engine == engine
    np.testing.assert_equal(twin.run(None, {"x": X}), expected)
    stored = onnx.load_from_string(session.__reduce__()[1][2]["model"])
    arrays = [list(map(onnx.numpy_helper.to_array, m.graph.initializer)) for m in (stored, model)]
    np.testing.assert_equal(*arrays)


@pytest.mark.parametrize("is_enabled", [True, False])
def test_the_collector_is_left_as_it_was(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        Session(MODEL).run(None, {"x": X})
        with pytest.raises(dnn.InvalidArguments):
            Session(b"no model")
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()


def test_loading_leaves_the_rest_of_onnx_unimported(tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    program = (
        "import sys, pyonednn as dnn; dnn.onnx.Session(sys.argv[1]).explain();"
        "assert 'onnx' not in sys.modules; import onnx; dnn.onnx.Session(onnx.load(sys.argv[1]))"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "model.onnx"], check=True)


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (None, {}, r"feeds' keys: got \[\], expected the model's inputs, \['x'\]"),
        (None, {"x": X, "y": X}, "feeds' keys"),
        (None, [X], "feeds: got"),
        (None, {"x": X.astype(float)}, "got dtype float64, expected float32"),
        (None, {"x": X[0]}, r"got shape \(3, 12, 12\), expected \('batch', 3, 'height', None\)"),
        (None, {"x": X[:, :2]}, "got shape"),
        (None, {"x": "image"}, r"feeds\['x'\]: got 'image'"),
        (None, {"x": [[1], [2, 3]]}, "expected an array of float32"),
        (None, {"x": X[:, :, :0]}, r"node 'conv0' \(Conv\): a window of 3 does not fit"),
        (["logits"], {"x": X}, "output_names: got"),
        ("x", {"x": X}, "output_names: got"),
    ],
)
def test_a_wrong_call_is_explained(names, feeds, message):
    with pytest.raises(dnn.InvalidArguments, match=message):
        Session(MODEL).run(names, feeds)


@pytest.mark.parametrize(
    ("dtype", "feed"),
    [(np.uint8, [[0.5]]), (np.uint8, [np.array([300])]), (np.float32, [[None]]), (bool, [[2]])],
)
def test_a_list_is_refused_where_converting_would_change_it(dtype, feed):
    n = Net((1, 1), dtype)
    session = Session(n.model(n.x, dtype=dtype))
    assert session.run(None, {"x": [np.array([1.0])]})[0] == 1
    with pytest.raises(dnn.InvalidArguments, match="expected an array of"):
        session.run(None, {"x": feed})


def test_an_index_out_of_range_names_its_node():
    n = Net((1,), np.int64)
    session = Session(n.model(n.Gather([1.0, 2.0], n.x)))
    with pytest.raises(dnn.InvalidArguments, match=r"node 'gather0' \(Gather\): index 2"):
        session.run(None, {"x": [2]})
    assert session.run(None, {"x": [1]})[0] == 2


def test_every_unsupported_operator_is_named_at_once():
    n = Net((4,))
    with pytest.raises(dnn.Unimplemented, match=r": Conv3, org\.example\.Relu$"):
        Session(n.model(n.Relu(n.Conv3(n.Acos(n.Conv3(n.x))), domain="org.example")))


def test_nodes_may_come_in_any_order():
    model = network()
    model.graph.node.reverse()
    np.testing.assert_equal(Session(model).run(None, {"x": X}), Session(MODEL).run(None, {"x": X}))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda n: n.Relu("nowhere"), dnn.InvalidArguments, r"nothing defines \['nowhere'\]"),
        (lambda n: n.Relu(n.Relu("relu1")), dnn.InvalidArguments, "cycle"),
        (lambda n: "y", dnn.InvalidArguments, r"nothing defines its outputs \['y'\]"),
        (lambda n: n.conv(n.x, 4, 4), dnn.InvalidArguments, r"'conv0' \(Conv\): weights \(4, 4"),
        (lambda n: n.Conv(n.x), dnn.InvalidArguments, r"\(Conv\): its input 'w' is missing"),
        (lambda n: n.Conv(n.x, ""), dnn.InvalidArguments, r"'conv0' \(Conv\)"),
        (
            lambda n: n.QLinearConv(n.x, *[""] * 7),
            dnn.InvalidArguments,
            "input 'x_scale' is missing",
        ),
        (lambda n: n.Relu(n.x, slope=2), dnn.InvalidArguments, "slope"),
        (lambda n: n.Relu(n.x, n.x), dnn.InvalidArguments, "more inputs than"),
        (lambda n: n.Flatten(n.x, axis=[1]), dnn.InvalidArguments, "'axis' has the wrong type"),
        (lambda n: n.MaxPool(n.x), dnn.InvalidArguments, "kernel_shape"),
        (lambda n: n.AveragePool(n.x), dnn.InvalidArguments, "kernel_shape"),
        (lambda n: n.Add(n.x, [1]), dnn.InvalidArguments, "expected one type"),
        (lambda n: n.Sub([True], [True]), dnn.InvalidArguments, "expected numbers"),
        (lambda n: n.Gather(n.x, [0.0]), dnn.InvalidArguments, "expected integers"),
        (lambda n: n.Reshape(n.x, [5, -1]), dnn.InvalidArguments, "cannot reshape"),
        (lambda n: n.Acos([1]), dnn.InvalidArguments, r"\(Acos\): ONNX's schema.*int64"),
    ],
)
def test_a_wrong_graph_is_explained(build, error, message):
    n = Net(X.shape)
    with pytest.raises(error, match=message):
        Session(n.model(build(n)))


def test_a_fault_of_our_own_is_not_blamed_on_the_model(monkeypatch):
    monkeypatch.setitem(OPERATORS, "Floor", Operator("Floor", shape=lambda x: x.misspelt))
    n = Net((4,))
    with pytest.raises(AttributeError, match="misspelt"):
        Session(n.model(n.Floor(n.x)))


def test_what_is_no_model_is_refused(tmp_path):
    for data in (b"", b"not a model", MODEL.SerializeToString()[:1000]):
        with pytest.raises(dnn.InvalidArguments, match="damaged"):
            Session(data)
    with pytest.raises(dnn.InvalidArguments, match="expected a path, bytes or"):
        Session(3)
    with pytest.raises(dnn.InvalidArguments, match="expected an Engine"):
        Session(MODEL, ["CPUExecutionProvider"])
    with pytest.raises(FileNotFoundError):
        Session(tmp_path / "absent.onnx")
    n = Net((4,), opset=6)
    with pytest.raises(dnn.Unimplemented, match="opset 6"):
        Session(n.model(n.Add(n.x, n.x)))
    n = Net((1,), opset=6)  # Opset 7 left Relu as it was.
    assert Session(n.model(n.Relu(n.x))).run(None, {"x": [-1]})[0] == 0


@pytest.fixture(scope="module")
def tiny_files():
    n, x = Net((1, 2, 4, 4)), images(1, 2, 4, 4)
    y = n.Relu(n.normalize(n.conv(n.x, 2, 2), 2))
    y = n.MaxPool(n.Concat(n.Add(n.conv(y, 2, 2), y), y, axis=1), kernel_shape=[2, 2])
    model = n.model(n.Softmax(n.dense(n.Reshape(n.GlobalAveragePool(y), [1, 4]), 4, 2)))
    models = [model, *(quantized(model, x, Form(format)) for format in ("QDQ", "QOperator"))]
    return [model.SerializeToString() for model in models]


@settings(max_examples=15 * settings().max_examples)
@given(st.integers(0, 2**32))
def test_a_damaged_file_runs_or_raises_our_errors(tiny_files, seed):
    rng = np.random.default_rng(seed)
    data = bytearray(tiny_files[rng.integers(3)])
    data[rng.integers(len(data))] ^= rng.choice([1, 2, 4, 8, 16, 32, 64, 128, 255])
    try:
        session = Session(data)
        results = session.run(None, {"x": images(1, 2, 4, 4)})
    except dnn.Error as error:
        assert len(str(error)) > 10
    else:
        assert len(results) == len(session.get_outputs())
