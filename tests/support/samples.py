"""A small request of every primitive, with its arguments and the reference's answer.

The floats are small integers, so every sum is exact and every implementation gives the same bits.
This module needs only what an installed package has.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import pyonednn as dnn
from pyonednn import reference
from support.tensors import assert_same_bits


@dataclass(frozen=True)
class Sample:
    implementation: str
    kind: type
    request: dict
    arguments: dict
    oracle: Callable

    def descriptor(self, engine=None):
        return self.kind.PrimitiveDesc(**self.request, engine=engine)

    def primitive(self, engine=None):
        return self.kind(self.descriptor(engine))

    def check(self, primitive, answer=None):
        """Runs it, with the weights in the layout that its descriptor chose."""
        arguments = dict(self.arguments)
        if "weights" in arguments:
            pd = primitive.pd
            arguments["weights"] = dnn.reorder(
                arguments["weights"], pd.weights_desc, engine=pd.engine
            )
        results = primitive.execute(**arguments)
        answer = self.oracle() if answer is None else answer
        for got, expected in zip(_several(results), _several(answer), strict=True):
            assert_same_bits(got, expected)


def _several(results):
    return results if isinstance(results, tuple) else (results,)


_rng = np.random.default_rng(0)
_of = dnn.MemoryDesc.of


def _floats(*dims):
    return _rng.integers(-4, 5, dims).astype(np.float32)


def _bytes(dtype, *dims):
    return _rng.integers(0, 256, dims, np.uint8).view(dtype)


def _any(weights):
    return dnn.MemoryDesc(weights.shape, weights.dtype, "any")


def _int8_convolution(implementation, algorithm, *weights_dims):
    src = _bytes(np.uint8, 1, 6, 7, 18).transpose(0, 3, 1, 2)
    weights, bias = _bytes(np.int8, *weights_dims, 3, 3), _floats(18)
    attr = dnn.PrimitiveAttr(
        scales={"src": 0, "weights": 3 if weights.ndim == 5 else 1, "dst": 0},
        zero_points={"src": 0, "dst": 0},
        post_ops=dnn.PostOps().depthwise("prelu").eltwise("clip", alpha=-100, beta=100),
    )
    values = {
        "scales": {"src": 0.02, "weights": np.linspace(0.01, 0.02, 18), "dst": 0.5},
        "zero_points": {"src": 131, "dst": 120},
        "post_ops": {0: _floats(18) / 4},
    }
    descs = {"src": _of(src), "weights": _any(weights), "bias": _of(bias), "dst": "u8"}
    return Sample(
        implementation,
        dnn.ConvolutionForward,
        descs | {"padding_l": 1, "algorithm": algorithm, "attr": attr},
        {"src": src, "weights": weights, "bias": bias, **values},
        partial(
            reference.convolution, src, weights, bias, padding_l=1, dtype="u8", attr=attr, **values
        ),
    )


def _plain(implementation, kind, inputs, oracle, **request):
    descs = {name: _of(tensor) for name, tensor in inputs.items()}
    return Sample(implementation, kind, descs | request, inputs, oracle)


_x, _dx, _dy = _floats(2, 5, 6, 7), _floats(2, 5, 6, 7), _floats(2, 3, 3, 4)
_w, _slopes = _floats(3, 5, 1, 1), _floats(1, 5, 1, 1)
_a, _b = _bytes(np.uint8, 5, 19), _bytes(np.int8, 19, 9)
_taps = np.arange(90, dtype=np.float32).reshape(3, 5, 3, 2) % 7 - 3

SAMPLES = {
    "direct": _int8_convolution("direct", "direct", 18, 18),
    "winograd": _int8_convolution("winograd", "winograd", 18, 18),
    "depthwise": _int8_convolution("depthwise", "auto", 18, 1, 1),
    "f32 convolution": _plain(
        "direct",
        dnn.ConvolutionForward,
        {"src": _x, "weights": _w},
        partial(reference.convolution, _x, _w, strides=2, dtype="f32"),
        dst=np.float32,
        strides=2,
    ),
    "deconvolution": _plain(
        "direct",
        dnn.DeconvolutionForward,
        {"src": _x, "weights": _taps},
        partial(reference.deconvolution, _x, _taps, strides=(2, 3), padding_r=-1, dtype="f32"),
        dst="f32",
        strides=(2, 3),
        padding_r=-1,
    ),
    "3x2 backward data": _plain(
        "backward_data",
        dnn.ConvolutionBackwardData,
        {"diff_dst": _dy, "weights": _taps},
        partial(reference.convolution_backward_data, _dy, _taps, _x.shape, strides=2, padding_r=1),
        diff_src=_of(_x),
        strides=2,
        padding_r=1,
    ),
    "3x2 backward weights": _plain(
        "backward_weights",
        dnn.ConvolutionBackwardWeights,
        {"src": _x, "diff_dst": _dy},
        partial(
            reference.convolution_backward_weights, _x, _dy, _taps.shape, strides=2, padding_r=1
        ),
        diff_weights=_of(_taps),
        diff_bias="f32",
        strides=2,
        padding_r=1,
    ),
    "backward data": _plain(
        "backward_data_1x1",
        dnn.ConvolutionBackwardData,
        {"diff_dst": _dy, "weights": _w},
        partial(reference.convolution_backward_data, _dy, _w, _x.shape, strides=2),
        diff_src=_of(_x),
        strides=[2, 2],
    ),
    "backward weights": _plain(
        "backward_weights_1x1",
        dnn.ConvolutionBackwardWeights,
        {"src": _x, "diff_dst": _dy},
        partial(reference.convolution_backward_weights, _x, _dy, _w.shape, strides=2),
        diff_weights=_of(_w),
        diff_bias=dnn.MemoryDesc((3,), "f32"),
        strides=(2, 2),
    ),
    "prelu": _plain(
        "prelu",
        dnn.PReLUForward,
        {"src": _x, "weights": _slopes},
        partial(reference.prelu, _x, _slopes),
        dst="f32",
    ),
    "prelu backward": _plain(
        "prelu_backward",
        dnn.PReLUBackward,
        {"src": _x, "weights": _slopes, "diff_dst": _dx},
        partial(reference.prelu_backward, _x, _slopes, _dx),
        diff_src="f32",
        diff_weights="f32",
    ),
    "reorder": _plain(
        "reorder",
        dnn.Reorder,
        {"src": _x},
        partial(reference.reorder, _x, dtype="s8"),
        dst=dnn.MemoryDesc(_x.shape, "s8", "nChw8c"),
    ),
    "eltwise": _plain(
        "eltwise",
        dnn.EltwiseForward,
        {"src": _x},
        partial(reference.eltwise, _x, "relu", 0.25),
        dst="f32",
        algorithm=dnn.EltwiseAlgorithm.relu,
        alpha=0.25,
    ),
    "binary": _plain(
        "binary",
        dnn.Binary,
        {"src0": _x, "src1": _slopes},
        partial(reference.binary, _x, _slopes, "sub", dtype="f16"),
        dst="f16",
        algorithm="sub",
    ),
    "pooling": _plain(
        "pooling",
        dnn.PoolingForward,
        {"src": _x},
        partial(reference.pooling, _x, "max", 3, strides=2, padding_l=1),
        dst="f32",
        algorithm="max",
        kernel=3,
        strides=2,
        padding_l=1,
    ),
    "attention": _plain(
        "attention",
        dnn.Attention,
        {"query": _x, "key": _dx, "value": _x},
        partial(reference.attention, _x, _dx, _x, scale=0.125, causal=True),
        dst="f32",
        scale=0.125,
        causal=True,
    ),
    "softmax": _plain(
        "softmax",
        dnn.SoftmaxForward,
        {"src": _x},
        partial(reference.softmax, _x, 1),
        dst="f32",
        axis=1,
    ),
    "layer normalization": _plain(
        "layer_normalization",
        dnn.LayerNormalizationForward,
        {"src": _x, "scale": _x[0, 0, 0], "shift": _dx[0, 0, 0]},
        partial(reference.layer_normalization, _x, _x[0, 0, 0], _dx[0, 0, 0], epsilon=0.25),
        dst="f32",
        epsilon=0.25,
    ),
    "group normalization": _plain(
        "group_normalization",
        dnn.GroupNormalizationForward,
        {"src": _x, "scale": _slopes.ravel()},
        partial(reference.group_normalization, _x, _slopes.ravel(), groups=1),
        dst="f32",
        groups=1,
    ),
    "resampling": _plain(
        "resampling",
        dnn.ResamplingForward,
        {"src": _x},
        partial(reference.resampling, _x, "linear", (2, 5, 4, 9)),
        dst=dnn.MemoryDesc((2, 5, 4, 9), "f32"),
        algorithm=dnn.ResamplingAlgorithm.linear,
    ),
    "reduction": _plain(
        "reduction",
        dnn.Reduction,
        {"src": _x},
        partial(reference.reduction, _x, "norm_l2", _slopes.shape),
        dst=_of(_slopes),
        algorithm=dnn.ReductionAlgorithm.norm_l2,
    ),
    "matmul": _plain(
        "matmul",
        dnn.Matmul,
        {"src": _a, "weights": _b},
        partial(reference.matmul, _a, _b, dtype="s32"),
        dst="s32",
    ),
}
