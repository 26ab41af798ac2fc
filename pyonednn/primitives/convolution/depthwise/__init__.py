"""Convolutions with one input channel in each group."""

import dataclasses

from pyonednn.base.isa import Isa
from pyonednn.execution.dispatch import Implementation, Plan, Refusal
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import attributes, zero_points
from pyonednn.planning.driver import drive
from pyonednn.planning.epilogue import Accumulate
from pyonednn.planning.layer import flattened
from pyonednn.planning.packing import unpacked
from pyonednn.primitives.convolution.depthwise.stage import DepthwiseStage
from pyonednn.primitives.convolution.depthwise.weights import DepthwiseWeights
from pyonednn.primitives.convolution.layer import convolution_layer
from pyonednn.primitives.convolution.problem import ConvolutionAlgorithm, ConvolutionProblem
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc

_FEWEST_BYTE_ROWS = 3  # With fewer, pairs of s16 take no more instructions.


def _choose_layout(isa: Isa, problem: ConvolutionProblem, attr: PrimitiveAttr) -> DepthwiseWeights:
    if problem.groups == 1 or problem.inputs > 1:
        raise Refusal("it takes several groups, each of one input channel")
    dtype = "s16" if problem.is_int8 else "f32"
    layout = DepthwiseWeights(dtype, isa.lanes, problem.groups, problem.outputs, problem.kernel)
    takes_bytes = (
        isa.includes(Isa.avx512_core_vnni)
        and problem.weights.dtype == "s8"
        and "weights" not in attr.zero_points
        and not attr.zero_points.get("src")
        and layout.patch[0] >= _FEWEST_BYTE_ROWS
    )
    return dataclasses.replace(layout, dtype="s8") if takes_bytes else layout


def _weights_desc(problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine) -> MemoryDesc:
    layout, desc = _choose_layout(engine.required_isa, problem, attr), problem.weights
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
    layout = _choose_layout(s.isa, problem, attr)
    weights = _weights(s, layout, weights_desc, attr)
    if layout.dtype == "s8":
        sums, src_type = weights + layout.sums_offset, problem.src.dtype
        conversion, compensation = zero_points.as_bytes(
            s, attr, src_type, "u8", sums, layout.channels
        )
    else:
        conversion, compensation = zero_points.widening(s, attr, layout.dtype, layout.groups), None
    with convolution_layer(s, problem, attr) as layer:
        if 0 not in problem.dst.dims:
            _, src, epilogue = flat = flattened(layer)
            stage = DepthwiseStage(engine, flat, layout, weights, conversion)
            if compensation:
                epilogue = epilogue.after(Accumulate(stage.on_channels(compensation)))
            drive(s, stage, src, epilogue)
    return Plan(problem.descs(weights_desc), s.finish(), ConvolutionAlgorithm.direct)


DEPTHWISE = Implementation("depthwise", init_conf, weights_desc=_weights_desc)
