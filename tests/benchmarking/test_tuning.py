"""The command that measures a Tuning still fits the planners. Nothing here depends on a time."""

import dataclasses

import numpy as np
import pytest

import pyonednn as dnn
from benchmarks import machine
from benchmarks.tuning import costs, jobs
from benchmarks.tuning.literal import literal
from benchmarks.tuning.stopwatch import Stopwatch
from pyonednn.base.tuning import ZEN_3, Tuning

NEVER_MEASURED = {"name", "amx_call", "a_load", "b_load", "staggered_segment"}


def test_every_field_is_measured_or_known_not_to_be(monkeypatch):
    monkeypatch.setattr(costs, "_LARGEST_STREAM", 1 << 20)
    left_out = set(NEVER_MEASURED)
    if len(machine.CORES) < 2:
        left_out |= {"fork", "other_core_rate"}
    if not dnn.Engine().required_isa.includes(dnn.Isa.avx2):
        left_out |= {"fused_dot", "fused_latency"}
    measured = costs.measure(Stopwatch(seconds=0))
    assert set(measured) == {field.name for field in dataclasses.fields(Tuning)} - left_out


def test_the_literal_is_a_tuning_that_keeps_what_was_not_measured():
    text = literal('a "new" CPU', {"call": 61.234, "pipe_bytes": 64, "fork": -5.0}, ZEN_3)
    expected = dataclasses.replace(ZEN_3, name='a "new" CPU', call=61.2, pipe_bytes=64)
    assert eval(text, {"Tuning": Tuning}) == expected
    notes = {line.split("=")[0].strip(): line.partition("# ")[2] for line in text.splitlines()}
    assert notes["call"] == f"{ZEN_3.call:g}"
    assert (notes["fork"], notes["amx_call"]) == ("lost in noise", "not measured")


def test_a_muted_kernel_is_called_and_does_nothing():
    job = jobs.matmul(dnn.Engine(threads=1), (2, 5, 8))
    assert job.only().calls() == job.calls() > 0
    assert np.all(job.only().bound()().numpy() == 1)
    assert np.all(job.only("GemmConf").bound()().numpy() == 5)
    with pytest.raises(LookupError, match="does not call PoolingConf"):
        job.only("PoolingConf")
