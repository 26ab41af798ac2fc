"""The `onnx` package's own test data: its node cases, and its light versions of real networks."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import pyonednn as dnn
from pyonednn.onnx import backend
from support.node_cases import PAGE, TABLE, array, each_feed, node_cases, operator_table
from support.onnx_models import as_written

LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))


def is_close(got, expected, case):
    if isinstance(expected, (list, tuple)):
        pairs = zip(got, expected, strict=True)
        return len(got) == len(expected) and all(is_close(*pair, case) for pair in pairs)
    if expected is None:
        return got is None
    expected = np.asarray(array(expected))
    if expected.dtype.kind in "OU":
        return got.dtype == object and np.array_equal(got, expected)
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return False
    if expected.dtype.kind in "biu":
        return np.array_equal(got, expected)
    # ONNX's own runner allows this much.
    rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
    return np.allclose(got.astype(complex), expected.astype(complex), rtol, case.atol, True)


def is_right(case, run):
    return all(is_close(run(feeds), outputs, case) for feeds, outputs in each_feed(case))


def is_right_in_onnx_runtime(case):
    try:
        return is_right(case, lambda feeds: as_written(case.model, **feeds))
    except Exception:  # It has a class for each way to refuse.
        return False


def is_beyond_any_runtime(case):
    """Its outputs are one draw, or it expects log(1 + x) to be x where that sum rounds to 1."""
    is_lost = "small_log_probability" in case.name or "small_loss" in case.name
    return "bernoulli" in case.name or (is_lost and not is_right_in_onnx_runtime(case))


@pytest.mark.filterwarnings("ignore::pyonednn.ReproducibilityWarning")
def test_node_cases():
    """None is wrong, and none that ONNX Runtime gets right is refused."""
    cases = node_cases()
    engine, right, wrong, refused = dnn.Engine(threads=1), [], [], []
    for case in cases:
        try:
            passes = is_right(case, backend.prepare(case.model, engine=engine).run)
            (right if passes else wrong).append(case)
        except dnn.Unimplemented:
            refused.append(case)
    assert [case.name for case in wrong if not is_beyond_any_runtime(case)] == []
    assert [case.name for case in refused if is_right_in_onnx_runtime(case)] == []
    assert len(right) >= 0.95 * len(cases)


def test_the_manual_says_which_way_each_operator_takes():
    """In `tests/`, `python -m support.node_cases` mends it."""
    assert TABLE.search(PAGE.read_text())[0] == operator_table()


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_light_networks(path):
    session = dnn.onnx.Session(path)
    (port,) = session.get_inputs()
    size = np.prod(port.shape)
    image = (np.arange(size).reshape(port.shape) / size).astype(np.float32)
    expected = array(onnx.load_tensor(str(path.with_name(f"{path.stem}_output_0.pb"))))
    np.testing.assert_allclose(session.run(None, {port.name: image})[0], expected, rtol=2e-3)
    assert "reference" not in session.explain()
