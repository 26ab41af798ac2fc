"""What a resampling computes, and what it refuses. `rows/` holds it to the reference's bits."""

import numpy as np
import pytest

import pyonednn as dnn
from support.engines import NATIVE_ISAS, engine_for
from support.onnx_models import Net, as_written, images
from support.rows import run
from support.tensors import assert_same_bits

each_algorithm = pytest.mark.parametrize("algorithm", dnn.ResamplingAlgorithm)


@each_algorithm
@pytest.mark.parametrize("layout", ["abx", "axb"])
@pytest.mark.parametrize(
    ("src", "dst"), [((9,), (31,)), ((40, 33), (80, 13)), ((3, 5, 7), (6, 2, 7)), ((1, 1), (3, 2))]
)
def test_centres_lie_as_in_onnx_runtime(algorithm, layout, src, dst):
    x, dims = images(2, 19, *src), (2, 19, *dst)
    engine = engine_for(NATIVE_ISAS[-1], 2)
    got = run("resampling", x, engine, dims=dims, layout=layout, algorithm=algorithm)
    x = x.reshape(*x.shape[:2], *[1] * (len(src) == 1), *src)  # It has no 1D form.
    n, sizes = Net(x.shape), [*x.shape[: -len(dst)], *dst]
    y = n.Resize(n.x, "", "", sizes, mode=str(algorithm), nearest_mode="round_prefer_ceil")
    np.testing.assert_allclose(got, as_written(n.model(y), x=x)[0].reshape(dims), 0, 2e-5)


def test_an_output_that_lies_on_an_input_reads_no_other():
    x = np.float32([[[-0.0, np.inf, 3]]])
    y = run("resampling", x, dims=(1, 1, 9), algorithm="linear")
    assert_same_bits(y[..., 1::3], x)


def test_nearest_keeps_wide_integers():
    x = np.int32([[[[2**31 - 1, 2**24 + 1]]]])
    y = run("resampling", x, dims=(1, 1, 2, 4), dtype="s32", algorithm="nearest")
    assert_same_bits(y, x.repeat(2, 2).repeat(2, 3))


@pytest.mark.parametrize(
    ("src", "dst", "algorithm", "message"),
    [
        ((2, 3), (2, 3), "linear", "one to three sizes"),
        ((2, 3, 4), (2, 4, 4), "linear", "N and C of src"),
        ((2, 3, 0), (2, 3, 4), "nearest", "an element to fill dst"),
        ((2, 3, 4), (2, 3, 4), "cubic", "algorithm"),
    ],
)
def test_a_wrong_request_is_explained(src, dst, algorithm, message):
    src, dst = dnn.MemoryDesc(src, "f32"), dnn.MemoryDesc(dst, "f32")
    with pytest.raises(dnn.InvalidArguments, match=message):
        dnn.ResamplingForward.PrimitiveDesc(src=src, dst=dst, algorithm=algorithm)
