"""`pyonednn.ort` beside ONNX Runtime: one program gives the same answers on both."""

import queue
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import pyonednn as dnn

X = np.array([[1, 2], [3, 4], [5, 6]], np.float32)
CPU = "CPUExecutionProvider"


def model(ir_version=10, body="y = Mul(x, w)"):
    made = onnx.parser.parse_model(f"""
        <ir_version: {ir_version}, opset_import: ["" : 17], producer_name: "me",
         doc_string: "größe", domain: "here", metadata_props: ["labels": "a,b"]>
        scaling (float[n, 2] x, float[2] w) => (float[n, 2] y, float[n, 2] z)
        <float[2] w = {{2, 3}}> {{ {body}  z = Add(x, x) }}
    """)
    made.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    made.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_FEATURE"
    return made.SerializeToString()


@pytest.fixture(params=[onnxruntime, dnn.ort], ids=["onnxruntime", "pyonednn"])
def ort(request):
    return request.param


def errors(ort):
    return ort.capi.onnxruntime_pybind11_state


def described(ports):
    return [(port.name, port.type, port.shape) for port in ports]


def test_paths_and_bytes_load(ort, tmp_path):
    path = tmp_path / "größe.onnx"
    path.write_bytes(model())
    for source in (path, str(path), model()):
        session = ort.InferenceSession(source, None, [CPU], [{}], disabled_optimizers=[])
        assert np.array_equal(session.run(["z", "y"], {"x": X}), [X + X, X * [2, 3]])


def test_what_a_session_tells(ort):
    session = ort.InferenceSession(model(), providers=[(CPU, {"arena_extend_strategy": "0"})])
    assert described(session.get_inputs()) == [("x", "tensor(float)", ["n", 2])]
    assert described(session.get_outputs()) == [(n, "tensor(float)", ["n", 2]) for n in "yz"]
    assert (session.get_providers(), session.get_provider_options()) == ([CPU], {CPU: {}})
    assert ort.get_device() == "CPU" and CPU in ort.get_available_providers()
    assert session.end_profiling() == ""
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.domain) == ("me", "scaling", "here")
    assert (meta.description, meta.graph_description, meta.version) == ("größe", "", 2**63 - 1)
    assert meta.custom_metadata_map == {"labels": "a,b"}


@pytest.mark.parametrize("names", [None, [], ("y", "z")])
def test_forms_of_feeds(ort, names):
    session = ort.InferenceSession(model())
    for x in (X, X.tolist(), list(X), np.asfortranarray(X), ort.OrtValue.ortvalue_from_numpy(X)):
        results = session.run(output_names=names, input_feed={"x": x}, run_options=ort.RunOptions())
        assert np.array_equal(results, [X * [2, 3], X + X])


def test_a_feed_overrides_an_initializer_for_one_run(ort):
    session = ort.InferenceSession(model())
    assert described(session.get_overridable_initializers()) == [("w", "tensor(float)", [2])]
    for w, expected in ((X[2], X[2]), (None, [2, 3]), (X[0], X[0])):
        assert np.array_equal(session.run(["y"], {"x": X, "w": w})[0], X * expected)
    assert ort.InferenceSession(model(ir_version=3)).get_overridable_initializers() == []


def test_options_replace_an_initializer(ort):
    options, w = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(X[1])
    options.add_initializer("w", w)
    assert np.array_equal(ort.InferenceSession(model(), options).run(None, {"x": X})[0], X * X[1])


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_fields_and_defaults(kind):
    ours, theirs = getattr(dnn.ort, kind)(), getattr(onnxruntime, kind)()
    for name in dir(theirs):
        if not name.startswith("_") and not callable(value := getattr(theirs, name)):
            assert getattr(ours, name) == getattr(value, "value", value), name
    with pytest.raises(AttributeError):
        ours.intra_threads = 1


@pytest.mark.parametrize("kind", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enums_are_the_same(kind):
    theirs = getattr(onnxruntime, kind).__members__
    assert getattr(dnn.ort, kind).__members__ == {name: int(v) for name, v in theirs.items()}


def test_tuning_options_are_kept(ort, tmp_path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode, options.enable_mem_pattern = ort.ExecutionMode.ORT_PARALLEL, False
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    kept = ort.InferenceSession(model(), sess_options=options).get_session_options()
    assert kept.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    with pytest.raises(RuntimeError):
        kept.get_session_config_entry("absent")
    saved = ort.InferenceSession(tmp_path / "saved.onnx")
    assert np.array_equal(saved.run(None, {"x": X})[0], X * [2, 3])


@pytest.mark.parametrize(("asked", "threads"), [(3, 3), (1, 1), (0, 5), (-1, 5)])
def test_the_thread_count_is_honoured(monkeypatch, asked, threads):
    monkeypatch.setenv("PYONEDNN_NUM_THREADS", "5")
    options = dnn.ort.SessionOptions()
    options.intra_op_num_threads = asked
    assert dnn.ort.InferenceSession(model(), options)._session.engine.threads == threads


@pytest.mark.parametrize(("by", "key"), [("name", "n"), ("denotation", "Data_Batch")])
def test_free_dimension_overrides(ort, by, key):
    options = ort.SessionOptions()
    getattr(options, f"add_free_dimension_override_by_{by}")(key, 3)
    session = ort.InferenceSession(model(), options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [3, 2]
    assert np.array_equal(session.run(["z"], {"x": X})[0], X + X)
    with pytest.raises(errors(ort).InvalidArgument):
        session.run(None, {"x": X[:1]})
    options.add_free_dimension_override_by_denotation("DATA_FEATURE", 7)
    with pytest.raises(errors(ort).InvalidArgument):
        ort.InferenceSession(model(), options)


def test_another_provider_is_warned_of(ort):
    with pytest.warns(UserWarning, match="provider 'CUDAExecutionProvider' is not in available"):
        session = ort.InferenceSession(model(), providers=["CUDAExecutionProvider"])
    assert session.get_providers() == [CPU]
    with warnings.catch_warnings(action="error"):
        session.set_providers([CPU])
    for wrong in ({"providers": [3]}, {"providers": [CPU], "provider_options": [{}, {}]}):
        with pytest.raises(ValueError, match="provider"):
            ort.InferenceSession(model(), **wrong, enable_fallback=0)


def test_errors_of_loading(ort, tmp_path):
    for source, error in (
        (tmp_path / "absent.onnx", errors(ort).NoSuchFile),
        (b"no model", errors(ort).InvalidProtobuf),
        (model(body="y = Mul(x, w, w)"), errors(ort).InvalidGraph),
        (3, TypeError),
    ):
        with pytest.raises(error):
            ort.InferenceSession(source)


def test_errors_of_running(ort):
    session = ort.InferenceSession(model())
    with pytest.raises(ValueError, match="'x'"):
        session.run(None, {})
    for names, feeds in (
        (None, {"x": X, "other": X}),
        (None, {"x": X.astype(np.float64)}),
        (None, {"x": X[0]}),
        (["other"], {"x": X}),
    ):
        with pytest.raises(errors(ort).InvalidArgument):
            session.run(names, feeds)


def test_terminate_refuses_runs_until_it_is_unset(ort):
    session, options = ort.InferenceSession(model()), ort.RunOptions()
    options.terminate = True
    with pytest.raises(errors(ort).Fail, match="terminate flag"):
        session.run(None, {"x": X}, options)
    options.terminate = False
    assert np.array_equal(session.run(["z"], {"x": X}, options)[0], X + X)


def test_terminate_stops_an_endless_loop(ort):
    endless = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 17]>
        g (bool c, float[1] x) => (float[1] y) {
            y = Loop("", c, x) <body = b (int64 i, bool on, float[1] h) => (bool go, float[1] next)
                { go = Identity(on)  next = Relu(h) }>
        }
    """)
    session, options = ort.InferenceSession(endless.SerializeToString()), ort.RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(errors(ort).Fail, match="terminate flag"):
        session.run(None, {"c": np.array(True), "x": X[0, :1]}, options)
    assert session.run(None, {"c": np.array(False), "x": X[0, :1]}) == [1]


def test_run_async(ort):
    options, answers = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(model(), options)
    session.run_async(["z"], {"x": X}, lambda *answer: answers.put(answer), "mine")
    results, data, message = answers.get(timeout=60)
    assert np.array_equal(results, [X + X]) and (data, message) == ("mine", "")
    session.run_async(["z"], {"x": X[0]}, lambda *answer: answers.put(answer), None)
    results, _, message = answers.get(timeout=60)
    assert not results and "x" in message


def test_values_and_bindings(ort):
    session, x = ort.InferenceSession(model()), ort.OrtValue.ortvalue_from_numpy(X.copy())
    assert (x.shape(), x.data_type(), x.device_name()) == ([3, 2], "tensor(float)", "cpu")
    assert np.array_equal(session.run_with_ort_values(["z"], {"x": x})[0].numpy(), X + X)
    binding, y = session.io_binding(), ort.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32)
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("z")
    binding.bind_ortvalue_output("y", y)
    x.update_inplace(-X)
    session.run_with_iobinding(binding)
    assert np.array_equal(binding.copy_outputs_to_cpu(), [-X - X, -X * [2, 3]])
    assert np.array_equal(y.numpy(), -X * [2, 3])


def test_what_cannot_be_done_is_said():
    ort = dnn.ort
    session, options = ort.InferenceSession(model()), ort.SessionOptions()
    binding = session.io_binding()
    for refused in (
        lambda: options.register_custom_ops_library("ops.so"),
        lambda: ort.OrtValue.ortvalue_from_numpy(X, "cuda"),
        lambda: binding.bind_input("x", "cpu", 0, np.float32, X.shape, X.ctypes.data),
        lambda: binding.bind_output("y", "cpu", 0, np.float32, X.shape, X.ctypes.data),
        lambda: ort.InferenceSession(model(body="y = elsewhere.Unknown(x)")),
    ):
        with pytest.raises(errors(ort).NotImplemented):
            refused()
    binding.bind_cpu_input("x", X[:1])
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(X.copy()))
    with pytest.raises(errors(ort).InvalidArgument, match=r"cannot hold float32 \(1, 2\)"):
        session.run_with_iobinding(binding)
    options.enable_profiling = True
    with pytest.warns(UserWarning, match="no profile"):
        ort.InferenceSession(model(), options)


def test_it_stands_in_as_a_module():
    program = """if True:
        import importlib.util, sys
        import pyonednn.ort
        sys.modules["onnxruntime"] = pyonednn.ort

        import onnxruntime as rt
        import onnxruntime.capi._pybind_state as C
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidProtobuf

        rt.set_default_logger_severity(3)
        assert "onnx" not in sys.modules
        assert importlib.util.find_spec("onnxruntime")
        assert tuple(map(int, rt.__version__.split("."))) > (1, 17)
        assert InferenceSession is rt.InferenceSession and C.RunOptions is rt.RunOptions
        assert C.Fail is Fail is rt.capi.onnxruntime_pybind11_state.Fail
        try:
            InferenceSession(b"no model")
        except InvalidProtobuf:
            print(C.get_available_providers())
    """
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", program], cwd=root, capture_output=True, text=True)
    assert done.stdout == f"['{CPU}']\n", done.stderr
