"""On a CPU that is not an x86-64, everything runs on the reference, after one warning."""

import json
import pickle

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn import cli
from pyonednn.execution import dispatch
from support import classifier
from support.engines import foreign_cpu
from support.onnx_models import as_written, images
from support.samples import SAMPLES
from support.tensors import assert_same_bits


@pytest.mark.parametrize("name", SAMPLES)
def test_a_primitive_runs_and_equals_generated_code(name):
    sample = SAMPLES[name]
    generated = sample.primitive()
    assert generated.pd.impl_info.startswith(f"{sample.implementation}:")
    sample.check(generated)
    pickled = pickle.dumps(generated)
    with foreign_cpu():
        for primitive in sample.primitive(), pickle.loads(pickled):
            assert (primitive.pd.impl_info, primitive.pd.engine.isa) == (dispatch.REFERENCE, None)
            sample.check(primitive)


def test_the_functions_run():
    x, w = images(1, 4, 5, 5).round(), images(6, 2, 3, 3).round()
    slopes = np.arange(6, dtype=np.float32)
    expected = dnn.prelu(dnn.conv(x, w, padding="same", groups=2), slopes)
    with foreign_cpu():
        assert_same_bits(dnn.prelu(dnn.conv(x, w, padding="same", groups=2), slopes), expected)


def test_a_session_runs():
    model, x = classifier.model(), images(3, 3, 4, 4)
    pickled = pickle.dumps(dnn.onnx.Session(model))
    with foreign_cpu():
        for session in dnn.onnx.Session(model), pickle.loads(pickled):
            assert_same_bits(*session.run(None, {"x": x}), *as_written(model, x=x))
            ran = {step.implementation for step in session.profile({"x": x})}
            assert ran == {dispatch.REFERENCE}


def test_the_command_runs(capsys):
    with foreign_cpu():
        assert cli.main(["info"]) == 0
        assert "the NumPy reference runs" in capsys.readouterr().out
        assert cli.main(["bench", "--json", "--mode=C", "--dt=u8:s8:u8", "mb1ic8ih9oc8kh3"]) == 0
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert (result["status"], result["implementation"]) == ("passed", dispatch.REFERENCE)
