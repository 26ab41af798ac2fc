"""The least and the greatest term of each row in one pass, as a quantization needs them."""

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn import _native, reference
from pyonednn.execution.arguments import Tensor
from pyonednn.execution.primitive import _program
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.execution.signature import Signature
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.rows import Rows, Terms
from pyonednn.planning.spans import Span
from pyonednn.planning.view import View
from support.engines import engine_for
from support.tensors import assert_same_bits


@pytest.mark.parametrize("isa", ["sse41", "avx", "avx2", "avx512_core"])
@pytest.mark.parametrize("dims", [(1, 1, 1), (2, 7, 61), (1, 1, 1500)])
def test_it_gives_what_min_and_max_give(isa, dims):
    x = np.random.default_rng(0).standard_normal(dims, np.float32) + 5
    x[..., 3::7] = np.nan
    src, dst = dnn.MemoryDesc.of(x), dnn.MemoryDesc((*dims[:2], 2), "f32")
    s = ScheduleBuilder(engine_for(isa))
    terms, ends = Terms(View.of(s.buffer("src"), src)), Epilogue(View.of(s.buffer("dst"), dst))
    Rows(*map(Span.of, dims)).fold(s, "range", terms, ends)
    signature = Signature([Tensor("src", src), Tensor("dst", dst, output=True)])
    program = _program(s.finish(), signature, s.engine._invoker)
    expected = [reference.reduction(x, end, (*dims[:2], 1)) for end in ("min", "max")]
    got = _native.Binder(signature, program).execute({"src": x})
    assert_same_bits(got, np.concatenate(expected, -1))
