"""PYONEDNN_VERBOSE, and the way back from its lines to the same problem."""

import contextlib
import io
import os
import re
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyonednn as dnn
from pyonednn import _native
from pyonednn.benchdnn.batch import read_jobs
from pyonednn.cli import main, trial
from support import convolutions
from support.samples import SAMPLES

X = np.ones((1, 4, 5, 5), np.uint8)
W = np.ones((6, 4, 3, 3), np.int8)
CHANNELS = st.tuples(st.integers(1, 3), st.integers(1, 5), st.integers(1, 5))


def convolution():
    src, weights = dnn.MemoryDesc.of(X), dnn.MemoryDesc(W.shape, "s8", "any")
    pd = dnn.ConvolutionForward.PrimitiveDesc(src=src, weights=weights, dst="s32", padding_l=1)
    return dnn.ConvolutionForward(pd)


def round_trip(kind, pd):
    """The descriptor that `bench` makes of the line that `pd`'s primitive logs."""
    with (
        mock.patch.dict(os.environ, PYONEDNN_VERBOSE="create"),
        contextlib.redirect_stderr(io.StringIO()) as log,
    ):
        kind(pd)
    (job,) = read_jobs(log.getvalue().partition("#")[0].split())
    return trial.create(job.case, pd.engine).pd


@pytest.mark.parametrize(
    ("level", "events"),
    [("1", ["create", "exec", "exec"]), ("create", ["create"]), ("exec", ["exec"] * 2), ("0", [])],
)
def test_the_level_picks_the_events(monkeypatch, capsys, level, events):
    weights = dnn.reorder(W, convolution().pd.weights_desc)
    monkeypatch.setenv("PYONEDNN_VERBOSE", level)
    primitive = convolution()
    assert primitive.execute(src=X, weights=weights)[0, 0, 1, 1] == 36
    assert primitive.bind(src=X, weights=weights)()[0, 0, 0, 0] == 16
    problem = (
        "--dir=FWD_I --dt=u8:s8:s32 --stag=abcd --dtag=abcd --alg=auto mb1_ic4oc6_ih5oh5kh3ph1"
    )
    line = rf"--reset {problem} # pyonednn (\w+) ConvolutionForward {primitive.pd.impl_info} .* ms"
    assert [re.fullmatch(line, text)[1] for text in capsys.readouterr().err.splitlines()] == events
    assert isinstance(primitive._binder, _native.Binder) == ("exec" not in events)


def test_a_wrong_level_is_refused(monkeypatch):
    monkeypatch.setenv("PYONEDNN_VERBOSE", "loud")
    with pytest.raises(dnn.InvalidArguments, match="PYONEDNN_VERBOSE: got 'loud'"):
        convolution()


def test_a_whole_log_is_a_batch_file(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("PYONEDNN_VERBOSE", "create")
    dnn.reorder(W, convolution().pd.weights_desc)
    monkeypatch.delenv("PYONEDNN_VERBOSE")
    log = capsys.readouterr().err
    assert "\n# pyonednn create Reorder" in log
    (tmp_path / "log").write_text(log)
    assert main(["bench", "--mode=C", f"--batch={tmp_path / 'log'}"]) == 0
    assert "\n1 passed;" in capsys.readouterr().out


@given(convolutions.requests(CHANNELS))
def test_a_forward_line_gives_the_same_problem(request):
    if request["bias"] is not None:  # benchdnn has no word for its layout.
        request["bias"] = dnn.MemoryDesc(request["bias"].dims, request["bias"].dtype)
    pd = dnn.ConvolutionForward.PrimitiveDesc(**request)
    again = round_trip(dnn.ConvolutionForward, pd)
    assert (again._problem, again.attr, again.impl_info) == (pd._problem, pd.attr, pd.impl_info)


@given(convolutions.requests(CHANNELS, axes=convolutions.transposed_axes))
def test_a_deconvolution_line_gives_the_same_problem(request):
    pd = dnn.DeconvolutionForward.PrimitiveDesc(**request | {"bias": None})
    again = round_trip(dnn.DeconvolutionForward, pd)
    assert (again._problem, again.attr, again.impl_info) == (pd._problem, pd.attr, pd.impl_info)


def test_a_deconvolution_leaves_the_next_line_its_driver(monkeypatch, capsys):
    monkeypatch.setenv("PYONEDNN_VERBOSE", "create")
    SAMPLES["deconvolution"].primitive()
    convolution()
    lines = capsys.readouterr().err.splitlines()
    jobs = read_jobs(word for line in lines for word in line.partition("#")[0].split())
    assert [job.case.shape.driver for job in jobs] == ["--deconv", "--conv"]


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("ConvolutionBackwardData", ["diff_src", "weights", "diff_dst"]),
        ("ConvolutionBackwardWeights", ["src", "diff_weights", "diff_dst"]),
        ("ConvolutionBackwardWeights", ["src", "diff_weights", "diff_dst", "diff_bias"]),
    ],
)
def test_a_backward_line_gives_the_same_problem(kind, names):
    kind, dims = getattr(dnn, kind), [(2, 4, 9, 5), (2, 3, 2, 1, 1), (2, 6, 6, 5), (6,)]
    tensors = {name: dnn.MemoryDesc(d, "f32") for name, d in zip(names, dims, strict=False)}
    pd = kind.PrimitiveDesc(**tensors, strides=(2, 1), padding_l=(1, 0))
    assert round_trip(kind, pd)._problem == pd._problem
