"""`dnn.conv` and `dnn.prelu`: PyTorch's conventions, on arrays and a stand-in for its tensors."""

import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyonednn as dnn
from pyonednn.functional.conv_primitive import convolution_for
from support.tensors import assert_same_bits, random_values

RNG = np.random.default_rng(0)
X = random_values(RNG, (2, 4, 5, 6), "u8")
W = random_values(RNG, (6, 4, 3, 3), "s8")
ROW = np.array([[1, 2, 3, 4, 5]], np.float32)
TAPS = np.array([[[1, 10]]], np.float32)


def unaligned(a):
    moved = np.ndarray(a.shape, a.dtype, np.zeros(a.nbytes + 1, np.uint8), offset=1)
    moved[...] = a
    return moved


# Each gives the same values in other memory.
LAYOUTS = (
    np.copy,
    np.asfortranarray,
    unaligned,
    lambda a: np.flip(np.flip(a).copy()),
    lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    lambda a: np.moveaxis(np.moveaxis(a, min(1, a.ndim - 1), -1).copy(), -1, min(1, a.ndim - 1)),
)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [21, 32, 43, 54]),
        ({"padding": "valid"}, [21, 32, 43, 54]),
        ({"padding": "same"}, [21, 32, 43, 54, 5]),  # The odd one goes to the right.
        ({"padding": "same", "dilation": 3}, [30, 41, 52, 3, 4]),
        ({"dilation": 2}, [31, 42, 53]),
        ({"stride": (2,), "padding": [1]}, [10, 32, 54]),
    ],
)
def test_the_window_moves_as_in_pytorch(options, expected):
    assert dnn.conv(ROW, TAPS, **options).tolist() == [expected]


@given(st.data())
def test_any_strides_give_the_reference(data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    axes, groups, batched = pick(1, 2, 3), pick(1, 2, 4), pick(True, False)
    stride, padding, dilation = pick(1, 2), pick(0, 1), pick(1, 2)
    x = random_values(RNG, (2 if batched else 1, 4, *[4] * axes), "u8")
    w = random_values(RNG, (8, 4 // groups, *[2] * axes), "s8")
    bias, slopes = random_values(RNG, (2, 8), "f32")
    quantization = {
        "scales": {"weights": pick(0.01, np.linspace(0.01, 0.02, 8)), "dst": 4.0},
        "zero_points": {"src": pick(3, [1, 2, 3, 4]), "dst": pick(100, np.arange(8))},
    }
    chain = dnn.PostOps().depthwise("prelu")
    expected = dnn.reference.convolution(
        x,
        w.reshape(groups, -1, *w.shape[1:]),
        bias,
        strides=stride,
        dilates=dilation - 1,
        padding_l=padding,
        dtype="u8",
        attr=dnn.PrimitiveAttr(post_ops=chain),
        post_ops={0: slopes},
        **quantization,
    )
    x, expected = (x, expected) if batched else (x[0], expected[0])
    out = pick(*LAYOUTS)(np.zeros_like(expected)) if pick(True, False) else None
    x, w, bias, slopes = (pick(*LAYOUTS)(a) for a in (x, w, bias, slopes))
    options = {"post_ops": chain, "operands": {0: slopes}, "out": out, **quantization}
    got = dnn.conv(x, w, bias, stride, padding, dilation, groups, **options)
    assert_same_bits(got, expected)
    assert out is None or got is out


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_sum_reads_out_and_operands_have_any_strides(layout):
    plain = dnn.conv(X, W)
    residual, addend = random_values(RNG, (2, *plain.shape), "f32")
    scale, shift = random_values(RNG, (2, 6), "f32")
    chain = dnn.PostOps().sum().binary("add", dnn.MemoryDesc.of(addend)).depthwise("scale_shift")
    operands = {1: layout(addend), 2: (layout(scale), layout(shift))}
    got = dnn.conv(X, W, post_ops=chain, operands=operands, out=layout(residual))
    assert_same_bits(got, (plain + residual + addend) * scale[:, None, None] + shift[:, None, None])


def test_the_result_has_the_type_and_layout_that_the_inputs_imply():
    assert dnn.conv(X, W).dtype == np.float32
    assert dnn.conv(X, W, scales={"dst": 9.0}).dtype == np.uint8
    assert dnn.conv(X, W, scales={"dst": 9.0}, dtype=np.int8).dtype == np.int8
    assert dnn.conv(X, W, out=np.empty((2, 6, 3, 4), np.int32)).dtype == np.int32
    assert dnn.conv(X, W).flags.c_contiguous
    assert dnn.conv(LAYOUTS[-1](X), W).transpose(0, 2, 3, 1).flags.c_contiguous
    assert dnn.conv(X[:0], W).shape == (0, 6, 3, 4)


def test_a_repeated_call_reuses_its_primitive_but_rereads_the_weights():
    w = W.copy()
    assert dnn.conv(X, w).any()
    misses = convolution_for.cache_info().misses
    w[...] = 0
    assert not dnn.conv(X.copy(), w).any()
    assert convolution_for.cache_info().misses == misses


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dilation": 0}, "dilation: got 0"),
        ({"stride": (1, 1, 1)}, "each of the 2 spatial axes"),
        ({"stride": 1.0}, "stride: got 1.0"),
        ({"padding": -1}, "padding: got -1"),
        ({"padding": "full"}, "'same', 'valid'"),
        ({"padding": "same", "stride": 2}, "since padding is 'same'"),
        ({"x": X[:, :, :2], "stride": 2}, r"padded size \[2, 6\] is less than w's window"),
        ({"groups": 2}, "x has C = 4 and groups is 2"),
        ({"x": X[0, 0]}, "x's shape"),
        ({"x": X.astype(float)}, "x's dtype"),
        ({"w": W.tolist()}, "w: got"),
        ({"bias": np.zeros(5, np.float32)}, "bias's shape"),
        ({"scales": 0.5}, "scales: got 0.5"),
        ({"scales": {"wei": 0.5}}, "a key of scales"),
        ({"scales": {"weights": [1, 2]}}, "each of the 6 channels"),
        ({"scales": {"src": [1, 2, 3, 4]}}, "got 4 values, expected one$"),
        ({"zero_points": {"src": 256}}, "from 0 to 255"),
        ({"post_ops": "relu"}, "a PostOps"),
        ({"post_ops": dnn.PostOps().sum()}, "out: missing"),
        ({"post_ops": dnn.PostOps().prelu(2)}, r"operands: got None, expected .* keys \[0\]"),
        ({"operands": {0: W}}, r"operands: got \[0\]"),
        ({"out": np.empty((2, 6, 3, 3), np.float32)}, "out's shape"),
        ({"out": np.empty((2, 6, 3, 4), np.float32), "dtype": "u8"}, "which out has"),
        ({"out": np.broadcast_to(np.float32(0), (2, 6, 3, 4))}, "read-only"),
        ({"w": W[:0]}, "w's shape"),
        ({"padding": 2**30}, "x's padded size"),
        ({"scales": {"dst": None}}, r"^scales\['dst'\]: got None, expected a number"),
        ({"x": X.astype(np.float32)}, "^x and w: got f32 and s8"),
        ({"w": W[:4, :, :1, :1], "out": X}, "(?s)^dst: overlaps src.*src is x, .* dst is out"),
        ({"zero_points": {"dst": 3}}, r"zero_points\['dst'\]: dst is f32"),
        ({"post_ops": dnn.PostOps().prelu(2), "operands": {0: ROW}}, r"^operands\[0\]: got shape"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(dnn.InvalidArguments, match=message):
        dnn.conv(**{"x": X, "w": W} | arguments)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(3,), (3, 3), (2, 3, 3), (1, 3, 2, 3), (0, 3, 2)])
def test_prelu_takes_its_channels_from_dim_1(shape, layout):
    x = random_values(RNG, shape, "f32")
    slopes = np.float32([0.5, 2, -1] if len(shape) > 1 else [0.5])
    expected = np.where(x < 0, x * slopes.reshape(-1, *[1] * (len(shape) - 2)), x)
    assert_same_bits(dnn.prelu(layout(x), layout(slopes)), expected)


def test_prelu_takes_scalars_and_refuses_other_slopes():
    assert_same_bits(dnn.prelu(np.float32(-2), np.float32(0.25)), np.array(-0.5, np.float32))
    with pytest.raises(dnn.InvalidArguments, match=r"expected \(1,\) or \(3,\)"):
        dnn.prelu(np.zeros((1, 3, 2), np.float32), np.ones(2, np.float32))


class TorchType:
    def __init__(self, numpy):
        self.numpy = np.dtype(numpy)

    def __str__(self):
        return f"torch.{self.numpy}"


TORCH_TYPES = {str(t.numpy): t for t in map(TorchType, ("f4", "i2", "u1", ml_dtypes.bfloat16))}


class Tensor:
    """What the library uses of `torch.Tensor`, with the same refusals."""

    def __init__(self, array, requires_grad=False, is_quantized=False):
        self.array, self.requires_grad, self.is_quantized = array, requires_grad, is_quantized
        self.dtype = TORCH_TYPES[str(array.dtype)]

    def detach(self):
        return Tensor(self.array)

    def view(self, dtype):
        return Tensor(self.array.view(dtype.numpy))

    def numpy(self):
        if self.requires_grad or self.dtype is TORCH_TYPES["bfloat16"]:
            raise RuntimeError("NumPy cannot hold this tensor")
        return self.array


@pytest.fixture
def torch(monkeypatch):
    def from_numpy(array):
        return Tensor(Tensor(array).numpy())

    module = SimpleNamespace(Tensor=Tensor, dtype=TorchType, from_numpy=from_numpy, **TORCH_TYPES)
    monkeypatch.setitem(sys.modules, "torch", module)
    return module


@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_a_tensor_gives_a_tensor(torch, name):
    dtype = getattr(torch, name)
    x, w = (Tensor(a.astype(dtype.numpy), requires_grad=True) for a in (ROW, TAPS))
    scales = {"weights": Tensor(np.float32([-1]), requires_grad=True)}
    y = dnn.conv(x, w, scales=scales, dtype=dtype)
    assert (y.dtype, y.array.tolist()) == (dtype, [[-21, -32, -43, -54]])
    z = dnn.prelu(y, Tensor(np.array([0.5], dtype.numpy), requires_grad=True))
    assert (z.dtype, z.array.tolist()) == (dtype, [[-10.5, -16, -21.5, -27]])
    assert dnn.conv(x, w, out=y) is y
    assert y.array.tolist() == [[21, 32, 43, 54]]
    assert isinstance(dnn.conv(x.array, w), np.ndarray)


@pytest.mark.usefixtures("torch")
def test_tensors_that_cannot_serve_are_refused():
    with pytest.raises(dnn.InvalidArguments, match=r"x\.int_repr\(\)"):
        dnn.conv(Tensor(X, is_quantized=True), W)
    with pytest.raises(dnn.InvalidArguments, match="out: requires grad"):
        dnn.conv(ROW, TAPS, out=Tensor(np.zeros((1, 4), np.float32), requires_grad=True))
