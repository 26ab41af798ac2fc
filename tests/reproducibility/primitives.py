"""One seeded problem for each kind of arithmetic. A case takes a generator and an engine."""

import numpy as np

import pyonednn as dnn

CASES = {}
SCALES = {"src": 0.02, "weights": 0.001, "dst": 0.03}


def case(*variants):
    def register(function):
        for variant in variants:
            name = f"{function.__name__} {variant}"
            CASES[name] = lambda rng, engine, variant=variant: function(rng, engine, variant)
        return function

    return register


def run(kind, engine, tensors, values=None, **keywords):
    descs = {name: dnn.MemoryDesc.of(array) for name, array in tensors.items()}
    pd = kind.PrimitiveDesc(**descs, **keywords, engine=engine)
    assert not pd.impl_info.startswith("reference")
    return kind(pd).execute(**tensors, **values or {})


def quantized(*names):
    """The keywords of `run` that give these tensors a scale, and src a zero point."""
    scales = {name: SCALES[name] for name in names}
    attr = dnn.PrimitiveAttr(scales=dict.fromkeys(scales, 0), zero_points={"src": 0})
    return {"attr": attr, "values": {"scales": scales, "zero_points": {"src": 120}}}


def factors(rng, dtype, src, weights):
    if dtype == "int8":
        return {"src": rng.bytes(np.uint8, *src), "weights": rng.bytes(np.int8, *weights)}
    src, weights = (rng.floats(*dims).astype(dnn.DataType(dtype).numpy) for dims in (src, weights))
    return {"src": src, "weights": weights}


def product(kind, engine, tensors, **keywords):
    if tensors["src"].dtype == np.uint8:
        keywords |= quantized("src", "weights", "dst")
    return run(kind, engine, tensors, dst="f32", **keywords)


@case("f32", "f16", "int8")
def convolution(rng, engine, dtype):
    tensors = factors(rng, dtype, (2, 19, 9, 8), (21, 19, 3, 3)) | {"bias": rng.floats(21)}
    return product(dnn.ConvolutionForward, engine, tensors, padding_l=1)


@case("f32", "int8")
def depthwise(rng, engine, dtype):
    tensors = factors(rng, dtype, (1, 19, 12, 11), (19, 1, 1, 5, 3))
    return product(dnn.ConvolutionForward, engine, tensors, padding_l=2, strides=(1, 2))


@case("winograd", "winograd_8bit")
def convolution_by(rng, engine, algorithm):
    tensors = factors(rng, "int8", (1, 32, 9, 9), (32, 32, 3, 3))
    return run(dnn.ConvolutionForward, engine, tensors, dst="f32", algorithm=algorithm)


@case("f32", "int8")
def deconvolution(rng, engine, dtype):
    tensors = factors(rng, dtype, (1, 19, 5, 6), (21, 19, 4, 3))
    return product(dnn.DeconvolutionForward, engine, tensors, strides=2, padding_l=1)


@case("f32")
def backward_data(rng, engine, dtype):
    tensors = {"diff_dst": rng.floats(2, 37, 4, 4), "weights": rng.floats(37, 11, 1, 1)}
    diff_src = dnn.MemoryDesc((2, 11, 7, 7), dtype)
    return run(dnn.ConvolutionBackwardData, engine, tensors, diff_src=diff_src, strides=2)


@case("f32", "int8")
def matmul(rng, engine, dtype):
    return product(dnn.Matmul, engine, factors(rng, dtype, (2, 7, 300), (2, 300, 33)))


def on_source(kind, rng, engine, variant, dims, **keywords):
    """The variant is a type and an algorithm."""
    dtype, algorithm = variant.split()
    src = rng.floats(*dims) / 8 + 1 if dtype == "f32" else rng.bytes(np.uint8, *dims)
    keywords |= quantized("src") if dtype == "u8" else {}
    return run(kind, engine, {"src": src}, algorithm=algorithm, **keywords)


@case(*(f"{dtype} {name}" for dtype in ("f32", "u8") for name in dnn.PoolingAlgorithm))
def pooling(rng, engine, variant):
    geometry = {"kernel": 13, "padding_l": 2, "dst": "f32"}
    return on_source(dnn.PoolingForward, rng, engine, variant, (1, 5, 14, 14), **geometry)


@case("u8 sum", *(f"f32 {name}" for name in dnn.ReductionAlgorithm))
def reduction(rng, engine, variant):
    dst = dnn.MemoryDesc((9, 1), "f32")
    return on_source(dnn.Reduction, rng, engine, variant, (9, 2100), dst=dst)


@case("f32 softmax", "f32 log", "u8 softmax")
def softmax(rng, engine, variant):
    return on_source(dnn.SoftmaxForward, rng, engine, variant, (3, 1100), dst="f32")


@case("centred", "rms")
def layer_normalization(rng, engine, kind):
    tensors = {"src": rng.floats(3, 1100), "scale": rng.floats(1100), "shift": rng.floats(1100)}
    return run(dnn.LayerNormalizationForward, engine, tensors, dst="f32", rms=kind == "rms")


@case(2, 6)
def group_normalization(rng, engine, groups):
    tensors = {"src": rng.floats(2, 6, 1100), "scale": rng.floats(6), "shift": rng.floats(6)}
    return run(dnn.GroupNormalizationForward, engine, tensors, dst="f32", groups=groups)


@case("f32 linear", "u8 linear", "f32 nearest")
def resampling(rng, engine, variant):
    dst = dnn.MemoryDesc((2, 5, 4, 23), "f32")
    return on_source(dnn.ResamplingForward, rng, engine, variant, (2, 5, 7, 9), dst=dst)


@case("masked", "causal")
def attention(rng, engine, kind):
    tensors = {name: rng.floats(2, 37, 24) for name in ("query", "key", "value")}
    if kind == "masked":
        tensors["mask"] = np.where(rng.floats(2, 1, 37) > 0.5, -np.inf, 0).astype(np.float32)
    return run(dnn.Attention, engine, tensors, dst="f32", causal=kind == "causal")


@case(*dnn.EltwiseAlgorithm)
def eltwise(rng, engine, algorithm):
    x = 4 * rng.floats(500)
    tensors = {"src": abs(x) if algorithm in ("log", "sqrt", "pow") else x}
    parameters = {"algorithm": algorithm, "alpha": 0.3, "beta": 0.7}
    return run(dnn.EltwiseForward, engine, tensors, dst="f32", **parameters)


@case("add", "mul", "div")
def binary(rng, engine, algorithm):
    tensors = {"src0": rng.floats(7, 33), "src1": rng.floats(1, 33)}
    return run(dnn.Binary, engine, tensors, dst="f32", algorithm=algorithm)


@case("f32")
def prelu(rng, engine, dtype):
    tensors = {"src": rng.floats(2, 9, 5), "weights": rng.floats(1, 9, 1)}
    return run(dnn.PReLUForward, engine, tensors, dst=dtype)


@case("s8", "f16", "bf16")
def reorder(rng, engine, dtype):
    dst = dnn.MemoryDesc((500,), dtype)
    return run(dnn.Reorder, engine, {"src": 60 * rng.floats(500)}, dst=dst)
