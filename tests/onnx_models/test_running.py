"""What a run meets besides its feeds: the float mode, Ctrl-C, the log, the emulator, odd names."""

import contextlib
import ctypes
import re

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn.onnx import Session
from pyonednn.onnx.run.steps import NativeSteps, NumpyStep
from support.engines import engine_for
from support.onnx_models import Form, Net, images, quantized
from support.tensors import assert_same_bits
from toy import run_in_child

X = images(2, 3, 6, 6)


def classifier(shape=X.shape):
    n = Net(shape)
    y = n.Relu(n.normalize(n.conv(n.Mul(n.x, n.Div(1.0, 3.0)), 3, 8, 3), 8))
    y = n.Sqrt(n.Resize(y, "", [1, 1, 1.5, 1.5], mode="linear"))
    return n.model(n.Softmax(n.dense(n.Flatten(n.GlobalAveragePool(y)), 8, 20)))


@pytest.fixture(scope="module")
def int8_model():
    return quantized(classifier(("batch", 3, "height", "width")), X, Form())


@contextlib.contextmanager
def float_mode(rounding=0, mxcsr_bits=0):
    """The mode must still be in force at the end."""
    libm = ctypes.CDLL("libm.so.6")
    saved, changed, after = ((ctypes.c_uint32 * 8)() for _ in range(3))  # fenv_t ends in MXCSR.
    libm.fegetenv(saved)
    try:
        libm.fesetround(rounding)
        libm.fegetenv(changed)
        changed[7] |= mxcsr_bits
        libm.fesetenv(changed)
        yield
        libm.fegetenv(after)
        assert libm.fegetround() == rounding and after[7] >> 6 == changed[7] >> 6
    finally:
        libm.fesetenv(saved)


MODES = {"down": (0x400, 0), "up": (0x800, 0), "to zero": (0xC00, 0), "flush": (0, 0x8040)}


@pytest.mark.parametrize("mode", MODES)
def test_the_callers_float_mode_changes_no_bit(mode, int8_model):
    n = Net((3,))
    subnormal = n.model(n.Sqrt(n.x), n.Mul(n.x, n.Mul(1e-20, 1e-20)), n.Cast(n.x, to=11))
    cases = [(classifier(), X), (int8_model, X), (subnormal, [1e-40, 0.1, 3.0])]
    expected = [Session(model).run(None, {"x": x}) for model, x in cases]
    with float_mode(*MODES[mode]):
        got = [Session(model).run(None, {"x": x}) for model, x in cases]
        with pytest.raises(dnn.InvalidArguments):
            Session(subnormal).run(None, {})
    for ours, theirs in zip(got, expected, strict=True):
        assert [y.tobytes() for y in ours] == [y.tobytes() for y in theirs]


def test_native_steps_in_a_row_are_one_call():
    n = Net(X.shape)
    y = n.Gather(n.conv(n.conv(n.conv(n.x, 3, 8), 8, 8), 8, 8), [2, 0, 5], axis=3)
    plan = Session(n.model(n.conv(n.conv(y, 8, 8), 8, 8)))._loaded.runner.latest.plan
    before, gather, after = plan._joined_steps
    assert (type(before), type(gather), type(after)) == (NativeSteps, NumpyStep, NativeSteps)
    assert (len(before.programs), len(after.programs)) == (3, 2)


def test_ctrl_c_stops_a_native_call_between_two_steps():
    """The run would take many minutes."""
    source = """
        import os, signal, threading
        from support.onnx_models import Net, images

        n = Net((1, 256, None, None))
        y, w = n.x, n.constant(n.weights(256, 256, 7, 7) / 1.5)
        for _ in range(2000):
            y = n.Conv(y, w, pads=[3] * 4)
        session = dnn.onnx.Session(n.model(y), dnn.Engine(threads=1))
        feeds = {"x": images(1, 256, 100, 100)}
        session.explain(feeds)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            session.run(None, feeds)
        except KeyboardInterrupt:
            plan = session._loaded.runner.latest.plan
            print(len(plan._joined_steps), len(session._host.arenas._idle))
    """
    assert run_in_child(source) == "1 1"


def test_the_log_states_each_step_with_its_sizes(int8_model, monkeypatch, capsys):
    quiet = Session(int8_model)
    expected = quiet.run(None, {"x": X})
    native = [step for step in quiet.profile({"x": X}) if step.implementation != "numpy"]
    monkeypatch.setenv("PYONEDNN_VERBOSE", "exec")
    session = Session(int8_model)
    for batch in (2, 1):
        session.explain({"x": X[:batch]})
        capsys.readouterr()
        assert_same_bits(session.run(None, {"x": X[:batch]})[0], expected[0][:batch])
        log = capsys.readouterr().err
        assert log.count("# pyonednn exec") == len(native)
        assert re.search(f"mb{batch}_?ic3.* exec ConvolutionForward", log)


@pytest.mark.parametrize("isa", ["sse41", "avx512_core_vnni"])
def test_the_emulator_can_run_a_session(isa, int8_model):
    engine = engine_for(isa, 2, emulate=True)
    emulated, native = Session(int8_model, engine), Session(int8_model)
    for x in (X, X[:1, :, :3, :5]):
        before = engine._invoker.counts.total()
        assert_same_bits(*emulated.run(None, {"x": x}), *native.run(None, {"x": x}))
        assert engine._invoker.counts.total() > before


@pytest.mark.parametrize("operator", ["QuantizeLinear", "DequantizeLinear"])
def test_scales_along_an_open_dim_are_counted_at_each_shape(operator):
    dtype = np.uint8 if operator == "DequantizeLinear" else np.float32
    n = Net((2, None), dtype)
    session = Session(n.model(getattr(n, operator)(n.x, [1.0, 2, 4], np.uint8([0, 0, 0]))))
    (y,) = session.run(None, {"x": np.full((2, 3), 8, dtype)})
    assert y[1].tolist() == ([8, 16, 32] if dtype == np.uint8 else [8, 4, 2])
    for length in (1, 4):
        with pytest.raises(dnn.InvalidArguments, match=operator):
            session.run(None, {"x": np.ones((2, length), dtype)})


@pytest.mark.parametrize("name", ["\x1b[2Jclear\n", "long" * 20_000, "not UTF-8 ~~"])
def test_names_stay_text(name):
    n = Net((name, 2))
    n.inputs[0].name = name
    y = n.Gather(n.Relu(name), n.input("index", (name,), np.int64))
    for node in n.nodes:
        node.name = name
    n.nodes[-1].output[0] = f"{y}{name}"
    session = Session(n.model(f"{y}{name}").SerializeToString().replace(b"~~", b"\xff\xfe"))
    x = session.get_inputs()[0].name
    feeds = {x: images(1, 2), "index": [0]}
    texts = [repr(session), *session.explain(feeds).splitlines()]
    assert len(texts) == 6
    for names, wrong in (
        (["nothing"], feeds),
        (None, {}),
        (None, []),
        (None, feeds | {x: "text"}),
        (None, feeds | {x: images(3)}),
        (None, feeds | {x: np.ones((1, 2))}),
        (None, feeds | {"index": [5]}),
    ):
        with pytest.raises(dnn.InvalidArguments) as caught:
            session.run(names, wrong)
        texts.append(str(caught.value))
    assert all(text.isprintable() and len(text) < 1000 for text in texts)
