"""The gathers and reductions that run as primitives, and the views of constants."""

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn.onnx import Session
from support.engines import INT8_ISAS, engine_for
from support.onnx_models import Net, images, steps

REDUCTIONS = ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2"]


@pytest.mark.parametrize("isa", INT8_ISAS)
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("axis", [0, 1, -2])
def test_rows_are_gathered_natively(axis, dtype, isa):
    x = (40 * abs(images(6, 6, 6, 19))).astype(dtype)
    n = Net(x.shape, dtype)
    y = n.Gather(n.x, n.input("indices", (None, None), np.int64), axis=axis)
    session = Session(n.model(y, dtype=dtype), engine_for(isa))
    for indices in ([[5]], [[0, -1, 3], [-6, 2, 2]]):
        (got,) = session.run(None, {"x": x, "indices": indices})
        np.testing.assert_array_equal(got, np.take(x, indices, axis), strict=True)
    assert "gather:" in session.explain()


@pytest.mark.parametrize("count", [0, 1, 1000])
def test_threads_share_a_long_list_of_indices(count):
    table, n = images(9, 100), Net((None,), np.int32)
    session = Session(n.model(n.Add(n.Gather(table, n.x), 1.0)), dnn.Engine(threads=3))
    indices = np.arange(count, dtype=np.int32) % 9
    np.testing.assert_array_equal(session.run(None, {"x": indices})[0], table[indices] + 1)


@pytest.mark.parametrize("index", [4, -5, 2**32, -(2**63)])
def test_an_index_out_of_range_is_named(index):
    message = f"Gather.*index {index} is out of range for an axis of 4"
    n = Net((1,), np.int64)
    with pytest.raises(dnn.InvalidArguments, match=message):
        Session(n.model(n.Gather(images(4, 3), n.x))).run(None, {"x": [index]})
    n = Net((4, 3))
    with pytest.raises(dnn.InvalidArguments, match=message):
        Session(n.model(n.Gather(n.x, index)))


def test_a_constant_is_sliced_by_an_open_size_without_a_copy():
    table, n = images(9, 4), Net((None, 4))
    part = n.Slice(n.Transpose(table.T.copy()), [0], n.Slice(n.Shape(n.x), [0], [1]))
    session = Session(n.model(n.Add(n.x, part), part))
    for rows in (2, 9, 1):
        x = images(rows, 4, seed=1)
        total, rows_alone = session.run(None, {"x": x})
        np.testing.assert_array_equal(total, x + table[:rows])
        np.testing.assert_array_equal(rows_alone, table[:rows])
        rows_alone[...] = 0  # It must be the caller's own.
    assert steps(session, x=x) == [("Add", "binary")]


@pytest.mark.parametrize("axes", [[0], [2], [0, 2], [1, 2], [2, 3], [1, 2, 3]])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_folded_reduction_has_the_bits_of_the_step(name, axes):
    x = 1 + images(3, 5, 37, 4) / 9
    n = Net(x.shape, opset=18)
    reduce = getattr(n, f"Reduce{name}")
    session = Session(n.model(reduce(n.x, axes, keepdims=0), reduce(x, axes, keepdims=0)))
    computed, folded = session.run(None, {"x": x})
    assert computed.tobytes() == folded.tobytes()
    assert "numpy" not in session.explain()


@pytest.mark.parametrize("name", ["Sum", "Max", "Min", "Prod", "L1"])
def test_integers_are_reduced_exactly(name):
    x = np.int64([[2**60 + 1, -1, 3], [1, -(2**55) - 1, 2]])
    n = Net(x.shape, np.int64, opset=18)
    model = n.model(getattr(n, f"Reduce{name}")(n.x, [1], keepdims=0), dtype=np.int64)
    expected = abs(x).sum(1) if name == "L1" else getattr(x, name.lower())(1)
    np.testing.assert_array_equal(Session(model).run(None, {"x": x})[0], expected, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "sign"), [("Max", 1), ("Min", -1)])
def test_an_extreme_is_nan_only_if_its_first_term_is(name, sign, dtype):
    nan = np.nan
    x = sign * np.array([[nan, nan, nan], [nan, 1, 2], [1, nan, 2], [0.0, -0.0, nan]], dtype)
    n = Net(x.shape, dtype, opset=18)
    reduce = getattr(n, f"Reduce{name}")
    constant = n.CastLike(x, n.x)
    model = n.model(*(reduce(each, [1], keepdims=0) for each in (n.x, constant)), dtype=dtype)
    computed, folded = Session(model).run(None, {"x": x})
    np.testing.assert_array_equal(computed, sign * np.array([nan, nan, 2, 0], dtype), strict=True)
    assert computed[2:].tobytes() == folded[2:].tobytes()
    assert np.isnan(folded[:2]).all()
