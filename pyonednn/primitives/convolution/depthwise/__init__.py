"""Convolutions with one input channel in each group."""

import dataclasses

from pyonednn.base.isa import Isa
from pyonednn.execution.dispatch import Implementation, Plan, Refusal
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import attributes
from pyonednn.planning.driver import drive
from pyonednn.planning.gemm.arithmetic import Product
from pyonednn.planning.layer import flattened
from pyonednn.planning.packing import unpacked
from pyonednn.primitives.convolution.depthwise.stage import DepthwiseStage
from pyonednn.primitives.convolution.depthwise.weights import DepthwiseWeights
from pyonednn.primitives.convolution.layer import convolution_layer, product_of
from pyonednn.primitives.convolution.problem import ConvolutionAlgorithm, ConvolutionProblem
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc

_FEWEST_BYTE_ROWS = 3  # With fewer, pairs of s16 take no more instructions.


def choose_layout(isa: Isa, product: Product) -> DepthwiseWeights:
    src_type, weights_type, attr, groups, outputs, inputs, kernel, *_ = product
    if groups == 1 or inputs > 1:
        raise Refusal("it takes several groups, each of one input channel")
    dtype = "s16" if src_type.is_integer else "f32"
    layout = DepthwiseWeights(dtype, isa.lanes, groups, outputs, kernel)
    takes_bytes = (
        isa.includes(Isa.avx512_core_vnni)
        and weights_type == "s8"
        and "weights" not in attr.zero_points
        and not attr.zero_points.get("src")
        and layout.patch[0] >= _FEWEST_BYTE_ROWS
    )
    return dataclasses.replace(layout, dtype="s8") if takes_bytes else layout


def _weights_desc(problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine) -> MemoryDesc:
    layout, desc = choose_layout(engine.required_isa, product_of(problem, attr)), problem.weights
    if "weights" not in attr.zero_points:
        return layout.resolving(desc)
    return MemoryDesc(desc.dims, desc.dtype) if desc.is_any else desc


def _weights(
    s: ScheduleBuilder, layout: DepthwiseWeights, desc: MemoryDesc, attr: PrimitiveAttr
) -> Word:
    """These weights are few, so the setup subtracts their zero points as it packs them."""
    zero_point = attributes.zero_points(s, attr, "weights", desc.dims)
    if zero_point is None:
        return layout.provide(s, desc)[1]
    with s.once():
        packed = s.scratch("packed_weights", layout.size)
        layout.pack(s, unpacked(s, "weights", desc), packed, zero_point)
    s.note("weights are reordered at every call, to subtract their zero points")
    return packed


def init_conf(problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, weights_desc = ScheduleBuilder(engine), _weights_desc(problem, attr, engine)
    product = product_of(problem, attr)
    layout = choose_layout(s.isa, product)
    weights = _weights(s, layout, weights_desc, attr)
    with convolution_layer(s, problem, attr) as layer:
        if 0 not in problem.dst.dims:
            _, src, epilogue = flat = flattened(layer)
            drive(s, DepthwiseStage(engine, flat, product, layout, weights), src, epilogue)
    return Plan(problem.descs(weights_desc), s.finish(), ConvolutionAlgorithm.direct)


DEPTHWISE = Implementation("depthwise", init_conf, weights_desc=_weights_desc)
