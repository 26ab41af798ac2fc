"""Whole transformers: their results, their steps, their plans and their bits."""

import functools
from collections import Counter

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn.onnx import Session
from support.engines import NATIVE_ISAS, engine_for
from support.onnx_models import Form, as_written, images, quantized, relative_error, steps
from support.transformers import (
    EXPORTED,
    POSITIONS,
    SPELLINGS,
    WIDTH,
    WORDS,
    Dynamo,
    Encoder,
    Optimized,
    texts,
)

FEEDS = {
    "bert": texts([11, 5, 8, 1, 9, 11, 7]),
    "vit": {"x": images(30, 3, 16, 16)},
    "whisper": {"x": images(5, 8, 30)},
}


@functools.cache
def model_of(spelling, family):
    return getattr(spelling, family)()


def check_steps(session, feeds):
    """Attention and norms are fused, and NumPy sees only indices and masks."""
    kinds = Counter(kind for _, kind in steps(session, **feeds))
    assert (kinds["attention"], kinds["layer_normalization"], kinds["softmax"]) == (2, 5, 0)
    for line in session.explain(feeds).splitlines():
        if " numpy " in line:
            dims = line.split()[-2].split("x")
            assert str(WIDTH) not in dims, line
            assert len(dims) < 4 or dims[1] == "1", line


@pytest.mark.parametrize("family", FEEDS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_runs_fused(spelling, family):
    feeds, session = FEEDS[family], Session(model_of(spelling, family))
    results = session.run(None, feeds)
    for model in (model_of(spelling, family), model_of(Encoder, family)):
        for got, expected in zip(results, as_written(model, **feeds), strict=True):
            assert relative_error(got, expected) < 1e-5
    check_steps(session, feeds)
    # In the layers, no copy transposes, and each bias, GELU and residual is in an epilogue.
    kinds = [kind for _, kind in steps(session, **feeds)]
    norms = [index for index, kind in enumerate(kinds) if kind == "layer_normalization"]
    assert not {"reorder", "binary"} & set(kinds[kinds.index("attention") : norms[-1]])


@pytest.mark.parametrize("mask_dims", [("batch", "tokens"), (None, None)])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_one_plan_serves_all_texts_with_the_bits_of_each_alone(spelling, mask_dims):
    session = Session(spelling.bert(mask_dims))
    for lengths in ([1], [7, 3, 1], [33, POSITIONS, 16, 17]):
        feeds = texts(lengths)
        tokens, means = session.run(None, feeds)
        for row, length in enumerate(lengths):
            alone = session.run(None, {name: x[row, None, :length] for name, x in feeds.items()})
            assert alone[0].tobytes() == tokens[row, :length].tobytes()
            assert alone[1].tobytes() == means[row].tobytes()
    assert len(session._loaded.runner.plans()) == 1
    assert "Copy" not in session.explain()


@pytest.mark.parametrize("family", FEEDS)
def test_the_same_bits_on_every_isa_and_without_open_sizes(family, monkeypatch):
    model, feeds = model_of(Dynamo, family), FEEDS[family]
    sessions = [Session(model, engine_for(isa)) for isa in NATIVE_ISAS]
    sessions.append(Session(model, dnn.Engine(threads=3)))
    results = {session.run(None, feeds)[0].tobytes() for session in sessions}
    monkeypatch.setenv("PYONEDNN_VERBOSE", "exec")
    assert results == {Session(model).run(None, feeds)[0].tobytes()}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # The quantizer meets masks of -inf.
@pytest.mark.parametrize("family", FEEDS)
@pytest.mark.parametrize(
    ("spelling", "form"),
    [
        *((spelling, Form()) for spelling in EXPORTED),
        (Encoder, Form("QOperator")),
        (Dynamo, Form(activations="QInt8", per_channel=False)),
    ],
)
def test_static_quantization(spelling, form, family):
    plain, feeds = model_of(spelling, family), FEEDS[family]
    model = quantized(plain, feeds, form)
    session = Session(model)
    expected, written = (as_written(each, **feeds)[0] for each in (plain, model))
    error = relative_error(session.run(None, feeds)[0], expected)
    assert error < min(1.1 * relative_error(written, expected), 0.15)
    check_steps(session, feeds)


@pytest.mark.parametrize("spelling", [Encoder, Optimized])
def test_bad_texts_are_refused(spelling):
    session, feeds = Session(model_of(spelling, "bert")), texts([4, 2])
    expected = session.run(None, feeds)[0]
    for wrong in (WORDS, -WORDS - 1):
        with pytest.raises(dnn.InvalidArguments, match=f"index {wrong} is out of range.* {WORDS} "):
            session.run(None, feeds | {"x": np.full((2, 4), wrong)})
    with pytest.raises(dnn.InvalidArguments, match=r"broadcast|out of range"):
        session.run(None, texts([POSITIONS + 1]))
    assert session.run(None, feeds)[0].tobytes() == expected.tobytes()
