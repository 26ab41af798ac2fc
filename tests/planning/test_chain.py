"""Two stages chained through per-thread scratch give the bits of the two run apart."""

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn.planning.chain import Chain
from pyonednn.planning.driver import drive
from pyonednn.planning.epilogue import Activate, Epilogue
from pyonednn.planning.gemm.arithmetic import Product
from pyonednn.planning.gemm.panels import Panels
from pyonednn.planning.gemm.stage import GemmStage
from pyonednn.planning.layer import Layer
from pyonednn.planning.view import View
from pyonednn.primitives.convolution.depthwise.stage import DepthwiseStage
from pyonednn.primitives.convolution.depthwise.weights import DepthwiseWeights
from pyonednn.primitives.pooling.stage import PoolingStage
from pyonednn.values.geometry import Axis, resolve_axes
from support.engines import NATIVE_ISAS, engine_for
from toy import toy

F32, RELU = dnn.DataType.f32, (Activate("relu"),)


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def packed(s, layout, weights):
    address = s.scratch("packed", layout.size)
    layout.pack(s, View.dense(s.constant(weights.tobytes()), "f32", weights.shape), address)
    return address


def direct(s, layer, channels):
    weights = normal(channels, channels, 3, 3)
    product = Product(F32, F32, dnn.PrimitiveAttr(), 1, channels, channels, (3, 3))
    panels = Panels("f32", s.isa.lanes, 1, channels, channels, (3, 3))
    return GemmStage(s.engine, layer, product, panels, packed(s, panels, weights))


def depthwise(s, layer, channels):
    layout = DepthwiseWeights("f32", s.isa.lanes, channels, 1, (3, 3))
    weights = packed(s, layout, normal(channels, 1, 1, 3, 3))
    product = Product(F32, F32, dnn.PrimitiveAttr(), channels, 1, 1, (3, 3))
    return DepthwiseStage(s.engine, layer, product, layout, weights)


def pooling(s, layer, channels):
    return PoolingStage(s.engine, layer, channels, "mean", {})


def run(kinds, x, stride, engine, chained):
    """The result of two 3x3 stages on an NHWC image, the second of them strided, and the plan."""
    batch, *spatial, channels = x.shape
    axes = [(Axis.pointwise(batch), *resolve_axes(spatial, 3, step, 0, 1)) for step in (1, stride)]
    dims = (*(axis.output for axis in axes[1]), channels)

    def build(s, _):
        src, dst = (
            View.dense(s.buffer("src"), "f32", x.shape),
            View.dense(s.buffer("dst"), "f32", dims),
        )
        between = (
            View.dense(0, "f32", x.shape) if chained else View.scratch(s, "whole", "f32", x.shape)
        )
        layers = [
            Layer(axes[0], src, Epilogue(between, RELU)),
            Layer(axes[1], between, Epilogue(dst)),
        ]
        stages = [kind(s, layer, channels) for kind, layer in zip(kinds, layers, strict=True)]
        if chained:
            drive(s, Chain(stages[0], layers[0].epilogue, stages[1]), src, Epilogue(dst))
        else:
            for stage, layer in zip(stages, layers, strict=True):
                drive(s, stage, layer.src, layer.epilogue)

    descs = {"src": dnn.MemoryDesc.of(x), "dst": dnn.MemoryDesc(dims, "f32")}
    primitive = toy(**descs, build=build, engine=engine)
    return primitive.execute(src=x), primitive.pd._selection.plan.schedule


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(
    "kinds", [(direct, depthwise), (depthwise, direct), (direct, pooling), (pooling, depthwise)]
)
@pytest.mark.parametrize(
    ("shape", "isa", "emulate", "cache"),
    [((2, 45, 38, 70), NATIVE_ISAS[-1], False, 1 << 17), ((1, 7, 9, 5), "avx512_core", True, 2048)],
)
def test_a_chain_has_the_bits_of_its_stages(kinds, stride, shape, isa, emulate, cache):
    x, engine = normal(*shape), engine_for(isa, threads=2, emulate=emulate, cache=cache)
    (together, schedule), (apart, _) = (run(kinds, x, stride, engine, c) for c in (True, False))
    assert together.tobytes() == apart.tobytes()
    assert np.ptp(apart) > 0
    (held,) = [region for region in schedule.scratchpad.regions if region.name == "chained"]
    assert held.copies == schedule.threads
    assert emulate or (schedule.threads == 2 and held.nbytes < x.nbytes / 4)
