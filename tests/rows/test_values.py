"""What the row primitives compute, against float64 and Python's integers, and what they refuse."""

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn.reference.rows import softmax_exp
from support.rows import run
from support.tensors import assert_same_bits

rng = np.random.default_rng(0)
each_direction = pytest.mark.parametrize("layout", ["ab", "ba"])


def normal(*dims):
    return rng.standard_normal(dims, np.float32)


def test_the_error_of_exp_is_little_more_than_that_of_rounding_its_argument():
    d = -np.concatenate([np.linspace(0, 86.9, 10**6), np.geomspace(1e-9, 1, 10**5)]).astype("f")
    exact = np.exp(d.astype(float))
    assert (np.abs(softmax_exp(d) / exact - 1) < 2.5e-7 + 8e-8 * -d).all()


def test_exp_is_one_at_zero_and_never_subnormal():
    powers = softmax_exp(np.float32([0, *np.linspace(-86, -110, 10**4), -3e38, -np.inf]))
    assert (powers[0], powers[-3:].tolist()) == (1, [0, 0, 0])
    assert powers[powers > 0].min() >= np.finfo(np.float32).tiny


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax(axis):
    src = 5 * normal(7, 1500, 33) + 100
    d = src.astype(float) - src.max(axis, keepdims=True)
    logarithm = d - np.log(np.exp(d).sum(axis, keepdims=True))
    np.testing.assert_allclose(run("softmax", src, axis=axis), np.exp(logarithm), 5e-6)
    np.testing.assert_allclose(
        run("softmax", src, axis=axis, algorithm="log"), logarithm, 2e-7, 1e-6
    )


@each_direction
def test_masked_terms_and_rows(layout):
    src = np.float32([[-np.inf] * 3, [2, -np.inf, 2], [-3e38, 0, -1e4]])
    assert run("softmax", src, layout=layout).tolist() == [[0, 0, 0], [0.5, 0, 0.5], [0, 1, 0]]
    logarithm = run("softmax", src, layout=layout, algorithm="log")
    assert_same_bits(logarithm[::2], src[::2])


@pytest.mark.parametrize("rms", [False, True])
def test_layer_normalization(rms):
    src, scale, shift = normal(9, 768) + 2, normal(768), normal(768)
    d = src.astype(float) - (0 if rms else src.mean(-1, float, keepdims=True))
    expected = d / np.sqrt((d * d).mean(-1, keepdims=True) + 0.25) * scale + shift
    tensors = {"src": src, "scale": scale, "shift": shift}
    descs = {name: dnn.MemoryDesc.of(tensor) for name, tensor in tensors.items()}
    pd = dnn.LayerNormalizationForward.PrimitiveDesc(**descs, dst="f32", epsilon=0.25, rms=rms)
    got = dnn.LayerNormalizationForward(pd).execute(**tensors)
    np.testing.assert_allclose(got, expected, 1e-6, 1e-6)


@pytest.mark.parametrize("groups", [1, 4, 20])
@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c"])
def test_group_normalization(groups, layout):
    src = normal(2, 20, 97, 101) + 30 + normal(20, 1, 1)
    d = src.astype(float).reshape(2, groups, -1)
    d -= d.mean(-1, keepdims=True)
    expected = d / np.sqrt((d * d).mean(-1, keepdims=True) + 0.25)
    got = run("group_normalization", src, layout=layout, groups=groups, epsilon=0.25)
    np.testing.assert_allclose(got, expected.reshape(src.shape), 0, 1e-5)


@pytest.mark.parametrize(
    ("dims", "groups", "message"),
    [((6,), 1, r"\(N, C\)"), ((1, 6, 2), 4, "a divisor of"), ((1, 6, 2), 0, "groups")],
)
def test_groups_must_divide_the_channels(dims, groups, message):
    with pytest.raises(dnn.InvalidArguments, match=message):
        run("group_normalization", normal(*dims), groups=groups)


def test_a_large_mean_does_not_cancel_the_variance():
    src = np.float32([[10000, 10002] * 192])
    assert run("layer_normalization", src, epsilon=0).tolist() == [[-1, 1] * 192]


@pytest.mark.parametrize("axes", [(), (0,), (1, 2), (0, 2), (0, 1, 2)])
@pytest.mark.parametrize("dtype", ["f32", "u8"])
@pytest.mark.parametrize(
    ("algorithm", "function"),
    [
        *((name, getattr(np, name)) for name in ("sum", "mean", "max", "min")),
        ("mul", np.prod),
        ("norm_l1", lambda x, **where: np.abs(x).sum(**where)),
        ("norm_l2", lambda x, **where: np.sqrt((x * x).sum(**where))),
    ],
)
def test_reductions(algorithm, function, dtype, axes):
    src = normal(3, 5, 4) if dtype == "f32" else rng.integers(1, 4, (3, 5, 4), np.uint8)
    expected = function(src.astype(float), axis=axes, keepdims=True)
    got = run("reduction", src, dims=expected.shape, algorithm=algorithm)
    np.testing.assert_allclose(got, expected, 2e-6, 2e-6 * (algorithm in ("sum", "mean")))


def test_the_error_of_a_long_sum_stays_small():
    src = np.full((1, 5_000_000), 0.1, np.float32)
    mean = run("reduction", src, dims=(1, 1), algorithm="mean").item()
    assert mean == pytest.approx(0.1, rel=1e-6)


@each_direction
def test_integers_are_exact_and_saturate(layout):
    top = 2**31 - 1
    src = np.int32([[top, top, -top, -1], [top] * 4, [-top] * 4, [2**24 + 1, 0, 0, 0]])
    request = {"dims": (4, 1), "dtype": "s32", "layout": layout}
    sums = run("reduction", src, algorithm="sum", **request)
    assert sums.ravel().tolist() == [top - 1, top, -top - 1, 2**24 + 1]
    assert_same_bits(run("reduction", src, algorithm="max", **request), src[:, :1])


@each_direction
def test_sums_of_bytes_do_not_wrap(layout):
    src = np.full((2, 9_000_000), 255, np.uint8)
    request = {"dims": (2, 1), "layout": layout}
    assert (run("reduction", src, algorithm="mean", **request) == 255).all()
    norms = run("reduction", src, algorithm="norm_l2", **request)
    np.testing.assert_allclose(norms, 255 * 3000, 1e-7)


SRC = dnn.MemoryDesc((2, 3, 4), "f32")


@pytest.mark.parametrize(
    ("kind", "request_", "message"),
    [
        (dnn.SoftmaxForward, {"axis": 3}, "axis: .* from -3 to 2"),
        (dnn.SoftmaxForward, {"algorithm": "hard"}, "one of softmax, log"),
        (dnn.SoftmaxForward, {"dst": SRC.like((2, 3, 1))}, "dst's dims"),
        (dnn.SoftmaxForward, {"attr": dnn.PrimitiveAttr(zero_points={"src": 0})}, "integer tensor"),
        (dnn.LayerNormalizationForward, {"scale": dnn.MemoryDesc((3,), "f32")}, "last dim of src"),
        (dnn.LayerNormalizationForward, {"epsilon": -1}, "epsilon: .* 0 or more"),
        (dnn.LayerNormalizationForward, {"epsilon": np.nan}, "epsilon: .* finite"),
        (dnn.LayerNormalizationForward, {"rms": "no"}, "True or False"),
        (dnn.Reduction, {"algorithm": "sum"}, "dst: .* a MemoryDesc"),
        (dnn.Reduction, {"algorithm": "any", "dst": SRC}, "one of sum, mean"),
        (dnn.Reduction, {"algorithm": "sum", "dst": SRC.like((2, 2, 4))}, "1 in place of each"),
        (dnn.Reduction, {"algorithm": "sum", "dst": dnn.MemoryDesc((2, 3), "f32")}, "dst's dims"),
        (
            dnn.Reduction,
            {"algorithm": "sum", "src": SRC.like((2**16, 2**15, 1)), "dst": SRC.like((1, 1, 1))},
            r"fewer than 2\*\*31 terms",
        ),
    ],
)
def test_a_malformed_request_is_refused(kind, request_, message):
    with pytest.raises(dnn.InvalidArguments, match=message):
        kind.PrimitiveDesc(**{"src": SRC, "dst": "f32"} | request_)
