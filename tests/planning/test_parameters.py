"""A remembered call on scales or zero points is the one that planning afresh would record."""

import pytest

import pyonednn as dnn
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning import elementwise, parameters
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.view import View


def recorded(plan, engine, dims, offset):
    s = ScheduleBuilder(engine)
    scales = View.dense(s.buffer("scales") + offset, "f32", dims)
    with s.once():
        result, one = View.scratch(s, "result", "f32", dims), View.constant(s, "f32", 1, len(dims))
        plan(s, dims, one, Epilogue(result, (Combine("div", scales), Combine("mul", scales))))
    schedule = s.finish()
    return schedule.listing(), schedule.kernels, schedule.setup_reads


@pytest.mark.parametrize("threads", [1, 64])
@pytest.mark.parametrize(
    "dims", [(0,), (1,), (7,), (1, 96, 1, 1), (3, 1, 50), (8191,), (8192,), (8193,), (10**6,)]
)
def test_it_records_what_apply_does(dims, threads):
    for engine in (dnn.Engine("sse41", threads), dnn.Engine(threads=threads)):
        for offset in (0, 64):  # The second is remembered.
            expected = recorded(elementwise.apply, engine, dims, offset)
            assert recorded(parameters.fold, engine, dims, offset) == expected
