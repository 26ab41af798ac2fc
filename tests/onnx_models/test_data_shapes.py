"""Shapes that depend on the elements of tensors, against ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn.onnx import Session
from support.onnx_models import Net, agreeing, images, plans, steps


def positives(n):
    return n.Greater(n.x, 0.0)


def count(n):
    return n.ReduceSum(n.Cast(positives(n), to=7))


CUTS = {
    "NonZero": lambda n: n.Gather(n.x, n.Squeeze(n.NonZero(positives(n)), [0])),
    "Compress": lambda n: n.Compress(n.x, positives(n)),
    "Unique": lambda n: n.Unique(n.Floor(n.Mul(n.x, 9.0)), sorted=0),
    "TopK": lambda n: n.TopK(n.x, count(n), outputs=2)[0],
    "Slice": lambda n: n.Slice(n.x, n.Neg(count(n)), [2**63 - 1]),
    "Range": lambda n: n.Cast(n.Range(0, n.Squeeze(count(n)), 1), to=1),
    "Expand": lambda n: n.Expand(1.0, count(n)),
}


@pytest.mark.parametrize("cut", CUTS)
def test_new_values_make_no_new_plan(cut):
    n = Net((64,))
    model = n.model(n.Relu(n.dense(n.Reshape(CUTS[cut](n), [-1, 1]), 1, 8)))
    session = Session(model)
    lengths = {len(agreeing(session, model, x=images(64, seed=seed))[0]) for seed in range(12)}
    assert len(lengths) > 3
    assert len(plans(session)) == 2
    assert steps(session, x=images(64))[-1][0] == "Gemm+Relu"


def test_a_shape_that_is_fed_makes_no_new_plan():
    n = Net((None,))
    model = n.model(n.Relu(n.Reshape(n.x, n.input("shape", (2,), np.int64))))
    session = Session(model)
    for rows in 2, 3, 4, 6:
        agreeing(session, model, x=images(24), shape=np.array([rows, 24 // rows]))
    assert len(plans(session)) == 1
    with pytest.raises(dnn.InvalidArguments, match=r"cannot reshape \(24,\) to \(5, 5\)"):
        session.run(None, {"x": images(24), "shape": [5, 5]})


def test_products_stay_int8_after_a_cut_and_take_what_it_leaves():
    n = Net((6, 8, 5, 5))
    chosen = n.Compress(n.x, n.input("mask", (6,), bool), axis=0)
    y = n.requantize(chosen, 0.03, np.uint8(128))
    for shape, group in ((8, 1, 3, 3), 8), ((4, 8, 3, 3), 1):
        w = n.DequantizeLinear(n.rng.integers(-9, 9, shape, np.int8), 0.0625)
        y = n.requantize(n.Conv(y, w, group=group), 0.25, np.uint8(128))
    model = n.model(y)
    session = Session(model)
    for kept in 3, 5, 0:
        agreeing(session, model, atol=0.25, x=images(6, 8, 5, 5), mask=np.arange(6) < kept)
    assert len(plans(session)) == 2  # One is for the empty batch.
    weights = session._loaded.runner.weights.values()
    assert [w.type.dtype for w in weights] == [np.int8] * 2


@pytest.mark.parametrize("center_point_box", [0, 1])
@pytest.mark.parametrize("limits", [(10, 0.3, 0.0), (500, 0.5), (2**62, 0.0, 9.0), (3,)], ids=str)
def test_non_max_suppression(center_point_box, limits):
    n = Net((2, 200, 4))
    scores = n.input("scores", (2, 3, 200))
    selected = n.NonMaxSuppression(n.x, scores, *limits, center_point_box=center_point_box)
    model = n.model(selected, dtype=np.int64)
    agreeing(Session(model), model, x=abs(images(2, 200, 4)), scores=images(2, 3, 200).round(1))


def test_a_computed_shape_past_the_limits_is_refused():
    n = Net((2,))
    session = Session(n.model(n.Expand(1.0, n.Cast(n.Relu(n.x), to=7))))
    assert session.run(None, {"x": [2, 3]})[0].shape == (2, 3)
    for dims in [2**31, 1], [2**30, 2**30], [2**62, 4]:
        with pytest.raises(dnn.InvalidArguments, match=r"\(Expand\).*past the limits"):
            session.run(None, {"x": dims})


def test_the_end_of_a_detector_takes_any_count_of_boxes_from_several_threads():
    n = Net((None, 8))
    boxes, scores = n.Abs(n.dense(n.x, 8, 4)), n.Squeeze(n.Sigmoid(n.dense(n.x, 8, 1)), [1])
    likely = n.Squeeze(n.NonZero(n.Greater(scores, n.input("least", ()))), [0])
    boxes, scores = n.Gather(boxes, likely), n.Gather(scores, likely)
    scores, order = n.TopK(scores, n.Min(n.Shape(scores), [10]), outputs=2)
    boxes = n.Gather(boxes, order)
    kept = n.NonMaxSuppression(n.Unsqueeze(boxes, [0]), n.Unsqueeze(scores, [0, 1]), [5], [0.2])
    kept = n.Gather(kept, 2, axis=1)
    model = n.model(
        n.Concat(n.Gather(boxes, kept), n.Unsqueeze(n.Gather(scores, kept), [1]), axis=1)
    )
    session = Session(model)

    def found(seed):
        least = np.array(seed / 19, np.float32)
        return len(agreeing(session, model, x=images(12 + seed, 8, seed=seed), least=least)[0])

    with ThreadPoolExecutor(3) as pool:
        assert {0, 5} < set(pool.map(found, range(20)))
    assert len(plans(session)) <= 8
