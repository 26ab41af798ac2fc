"""The least and the greatest value of a tensor in one pass, as a quantization needs them."""

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn import _native
from pyonednn.execution.arguments import Tensor
from pyonednn.execution.primitive import _program
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.execution.signature import Signature
from pyonednn.planning.reducing import find_range
from pyonednn.planning.view import View
from support.engines import engine_for


def range_finder(x, engine):
    src, dst, s = dnn.MemoryDesc.of(x), dnn.MemoryDesc((2,), "f32"), ScheduleBuilder(engine)
    find_range(s, x.shape, View.of(s.buffer("src"), src), View.of(s.buffer("dst"), dst))
    signature = Signature([Tensor("src", src), Tensor("dst", dst, output=True)])
    program = _program(s.finish(), signature, engine._invoker)
    return _native.Binder(signature, program).bind({"src": x})


@pytest.mark.parametrize("isa", ["sse41", "avx", "avx2", "avx512_core"])
@pytest.mark.parametrize("dims", [(1, 1, 1), (2, 7, 61), (1, 2, 4096), (3, 1, 4100)])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[:, ::2, ::3]])
def test_it_gives_min_and_max_or_nan(isa, dims, view):
    rng = np.random.default_rng(0)
    x = view(rng.standard_normal(dims, np.float32) + 5)
    find = range_finder(x, engine_for(isa, 2))
    assert find().tolist() == [x.min(), x.max()]
    for place in (0, rng.integers(x.size), -1):
        x.flat[place] = np.nan
        assert np.isnan(find()[0])
        x.flat[place] = 5
