"""One plan with open sizes serves every shape, with the reference's bits."""

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn import _native, reference
from pyonednn.base.sizes import Tape
from pyonednn.execution.primitive import program_of
from support.engines import NATIVE_ISAS, engine_for
from support.tensors import assert_same_bits, random_values

SHAPES = [(1, 1, 1), (3, 9001, 2), (2, 3, 8192), (70, 41, 130), *((2, n, n) for n in range(2, 35))]


def reduction(algorithm, *axes):
    def results(dims):
        return tuple(1 if axis in axes else dim for axis, dim in enumerate(dims))

    return (
        lambda src: (
            dnn.Reduction,
            {"dst": src.like(results(src.dims), "f32"), "algorithm": algorithm},
        ),
        lambda x: reference.reduction(x, algorithm, results(x.shape), dtype="f32"),
    )


def softmax(axis, algorithm):
    return (
        lambda _: (dnn.SoftmaxForward, {"dst": "f32", "axis": axis, "algorithm": algorithm}),
        lambda x: reference.softmax(x, axis, algorithm, dtype="f32"),
    )


def resampling(algorithm):
    def results(dims):
        return (*dims[:2], dims[0] + 2 * dims[2] // 3)

    return (
        lambda src: (
            dnn.ResamplingForward,
            {"dst": src.like(results(src.dims), "f32"), "algorithm": algorithm},
        ),
        lambda x: reference.resampling(x, algorithm, results(x.shape), dtype="f32"),
    )


CASES = {
    "nearest": resampling("nearest"),
    "linear": resampling("linear"),
    "group normalization": (
        lambda _: (dnn.GroupNormalizationForward, {"dst": "f32", "groups": 1}),
        lambda x: reference.group_normalization(x, groups=1, dtype="f32"),
    ),
    "softmax": softmax(2, "softmax"),
    "softmax across": softmax(1, "softmax"),
    "log softmax": softmax(2, "log"),
    "layer normalization": (
        lambda _: (dnn.LayerNormalizationForward, {"dst": "f32"}),
        lambda x: reference.layer_normalization(x, dtype="f32"),
    ),
    "mean": reduction("mean", 2),
    "mean across": reduction("mean", 1),
    "min of two": reduction("min", 1, 2),
    "norm of two apart": reduction("norm_l2", 0, 2),
}


def run_with(program, tape, slots, shape, tensors):
    sizes = tape.evaluate(shape)
    assert sizes is not None
    spans = [_native.Span(i, *slots[i], writable=i > 0) for i in range(len(tensors))]
    _native.Frame(tensors, sizes).run([_native.PlacedProgram(program, spans)])


@pytest.mark.parametrize("first", [(1, 1, 1), (4, 128, 384), (1, 9000, 9000)])
@pytest.mark.parametrize("isa", [NATIVE_ISAS[0], NATIVE_ISAS[-1]])
@pytest.mark.parametrize("dtype", ["f32", "u8"])
@pytest.mark.parametrize("case", CASES)
def test_one_plan_serves_every_shape(case, dtype, isa, first):
    tape, (request_for, expected_for) = Tape(), CASES[case]
    src = dnn.MemoryDesc([tape.leaf(n, name) for n, name in zip(first, "abc", strict=True)], dtype)
    kind, request = request_for(src)
    pd = kind.PrimitiveDesc(src=src, **request, engine=engine_for(isa, 2))
    slots = [(tape.slot(0), tape.slot(desc.size)) for desc in (src, pd.dst_desc)]
    program, finished = program_of(pd), tape.finish()
    for shape in SHAPES:
        x = random_values(np.random.default_rng(shape), shape, dtype)
        expected = expected_for(x)
        got = np.full(expected.shape, np.nan, np.float32)
        run_with(program, finished, slots, shape, [x, got])
        assert_same_bits(got, expected)
