"""A wide, seeded set of requests. It uses public names only, so that it suits any revision."""

import random
from collections.abc import Callable, Iterator
from typing import Any

import pyonednn as dnn

Request = tuple[str, dict[str, Any]]
"""A primitive's name, and its descriptor's keywords."""

_CHANNELS = (3, 8, 16, 24, 35, 64, 96, 128, 256, 512)
_SIDES = (1, 7, 14, 19, 28, 56, 112)
_LAYOUTS = ("nhwc", "nhwc", "nhwc", "nchw", "nChw16c")


def requests(count: int) -> Iterator[Request]:
    """`count` of each kind. A longer list starts like a shorter one."""
    for draw in _DRAWS:
        rng = random.Random(draw.__name__)
        for _ in range(count):
            yield draw(rng)


def _image(rng: random.Random, dtype: str, channels: int = 0) -> dnn.MemoryDesc:
    side = rng.choice(_SIDES)
    dims = (rng.choice((1, 1, 3)), channels or rng.choice(_CHANNELS), side, side)
    return dnn.MemoryDesc(dims, dtype, rng.choice(_LAYOUTS))


def _product(rng: random.Random, dims: tuple[int, ...], dtype: str, mask: int) -> dict[str, Any]:
    """The keywords that convolution and matmul share. `mask` is that of the output channels."""
    is_int8 = dtype in ("u8", "s8")
    layout = rng.choice(("any", "any", "any", None))
    scales = {"src": 0, "weights": mask, "dst": 0} if is_int8 else {}
    zero_points = {"src": 0} if is_int8 and rng.random() < 0.4 else {}
    relu = dnn.PostOps().eltwise("relu")
    post_ops = rng.choice((dnn.PostOps(), relu, relu.sum()))
    return {
        "weights": dnn.MemoryDesc(dims, "s8" if is_int8 else dtype, layout),
        "dst": dtype,
        "attr": dnn.PrimitiveAttr(scales, zero_points, post_ops),
    }


def _convolution(rng: random.Random, kernels: tuple[int, ...] = (1, 1, 3, 3, 5)) -> Request:
    src, kernel = _image(rng, rng.choice(("u8", "u8", "s8", "f32", "bf16"))), rng.choice(kernels)
    dims = (rng.choice(_CHANNELS), src.dims[1], kernel, kernel)
    geometry = {"strides": rng.choice((1, 1, 2)), "padding_l": kernel // 2}
    return "ConvolutionForward", {"src": src, **_product(rng, dims, src.dtype, 1), **geometry}


def _winograd(rng: random.Random) -> Request:
    src = _image(rng, "u8")
    keywords = _product(rng, (rng.choice(_CHANNELS), src.dims[1], 3, 3), "u8", 1)
    algorithm = rng.choice(("auto", "winograd", "winograd_8bit"))
    return "ConvolutionForward", {"src": src, **keywords, "padding_l": 1, "algorithm": algorithm}


def _grouped(rng: random.Random) -> Request:
    groups, each, kernel = rng.choice(_CHANNELS), rng.choice((1, 1, 1, 4)), rng.choice((3, 5))
    src = _image(rng, rng.choice(("u8", "f32")), groups * each)
    keywords = _product(rng, (groups, each, each, kernel, kernel), src.dtype, 3)
    geometry = {"strides": rng.choice((1, 2)), "padding_l": kernel // 2}
    return "ConvolutionForward", {"src": src, **keywords, **geometry}


def _matmul(rng: random.Random) -> Request:
    batch, rows = rng.choice((1, 1, 12)), rng.choice((1, 5, 40, 128, 512))
    depth, columns = (rng.choice((15, 64, 384, 768, 3072)) for _ in range(2))
    src = dnn.MemoryDesc((batch, rows, depth), rng.choice(("u8", "f32", "bf16")))
    dims = (rng.choice((1, batch)), depth, columns)
    return "Matmul", {"src": src, **_product(rng, dims, src.dtype, 4)}


def _gradient(rng: random.Random) -> Request:
    src, outputs = _image(rng, "f32"), rng.choice(_CHANNELS)
    diff_dst = src.like((src.dims[0], outputs, *src.dims[2:]))
    weights = dnn.MemoryDesc((outputs, src.dims[1], 1, 1), "f32", "any")
    if rng.random() < 0.5:
        keywords = {"diff_dst": diff_dst, "weights": weights, "diff_src": src}
        return "ConvolutionBackwardData", keywords
    keywords = {"src": src, "diff_dst": diff_dst, "diff_weights": weights}
    return "ConvolutionBackwardWeights", {**keywords, "diff_bias": rng.choice((None, "f32"))}


def _pooling(rng: random.Random) -> Request:
    src = _image(rng, rng.choice(("u8", "f32")))
    window = rng.choice(({"kernel": 3, "strides": 2, "padding_l": 1}, {"kernel": src.dims[2:]}))
    algorithm = rng.choice(list(dnn.PoolingAlgorithm))
    return "PoolingForward", {"src": src, "dst": src.dtype, "algorithm": algorithm, **window}


def _pointwise(rng: random.Random) -> Request:
    src = _image(rng, rng.choice(("u8", "f32", "bf16")))
    other = dnn.MemoryDesc(src.dims, rng.choice((src.dtype, "f32")), rng.choice(_LAYOUTS))
    slopes = dnn.MemoryDesc((1, src.dims[1], 1, 1), "f32")
    gradients = {"diff_dst": src, "diff_src": "f32", "diff_weights": "f32"}
    choices: list[Request] = [
        ("Reorder", {"src": src, "dst": other}),
        ("EltwiseForward", {"src": src, "dst": "f32", "algorithm": "tanh"}),
        ("Binary", {"src0": src, "src1": other, "dst": "f32", "algorithm": "add"}),
        ("PReLUForward", {"src": src, "weights": slopes, "dst": "f32"}),
        ("PReLUBackward", {"src": src, "weights": slopes, **gradients}),
    ]
    return rng.choice(choices)


_DRAWS: tuple[Callable[[random.Random], Request], ...] = (
    _convolution,
    _winograd,
    _grouped,
    _matmul,
    _gradient,
    _pooling,
    _pointwise,
)
