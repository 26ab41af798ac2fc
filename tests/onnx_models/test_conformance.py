"""The `onnx` package's own test data: its node cases, and its light versions of real networks."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import pyonednn as dnn
from pyonednn.onnx.operators import OPERATORS

LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))
OUR_TYPES = {getattr(TensorProto, n) for n in ("FLOAT", "INT8", "UINT8", "INT32", "INT64", "BOOL")}


def array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def is_required(case):
    """Any other case may be refused, but must not give a wrong answer."""
    graph = case.model.graph
    types = {port.type.tensor_type.elem_type for port in (*graph.input, *graph.output)}
    if case.name.startswith("test_pow") and case.name != "test_pow_bcast_scalar":
        return False  # Pow takes one exponent.
    types |= {a.i for node in graph.node for a in node.attribute if a.name == "to"}
    return types <= OUR_TYPES and "training" not in case.name


def test_node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow on purpose.
        cases = collect_testcases(None)
    passed = set()
    for case in cases:
        operators = {node.op_type for node in case.model.graph.node}
        if not operators <= OPERATORS.keys():
            continue
        if "small_log_probability_float32" in case.name:
            continue  # It expects log(1 + 3e-8) to be 3e-8, and in f32 that sum is 1.
        for entry in case.model.opset_import:  # That of the operator's last change.
            entry.version = max(entry.version, 7)
        try:
            session = dnn.onnx.Session(case.model)
            for inputs, outputs in case.data_sets:
                names = [port.name for port in session.get_inputs()]
                results = session.run(None, dict(zip(names, map(array, inputs), strict=True)))
                for got, expected in zip(results, map(array, outputs), strict=True):
                    np.testing.assert_allclose(
                        got, expected, case.rtol, case.atol, err_msg=case.name, strict=True
                    )
            passed |= operators
        except dnn.Unimplemented as error:
            assert not is_required(case), f"{case.name}: {error}"
    assert passed == {operator for operator in OPERATORS if "." not in operator}


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_light_networks(path):
    session = dnn.onnx.Session(path)
    (port,) = session.get_inputs()
    size = np.prod(port.shape)
    image = (np.arange(size).reshape(port.shape) / size).astype(np.float32)
    expected = array(onnx.load_tensor(str(path.with_name(f"{path.stem}_output_0.pb"))))
    np.testing.assert_allclose(session.run(None, {port.name: image})[0], expected, rtol=2e-3)
    assert "reference" not in session.explain()
