"""int8 Winograd convolution: which problems it takes, and when `auto` prefers it."""

import functools

from pyonednn.base.sizes import estimate
from pyonednn.execution.dispatch import Implementation, Plan, Refusal
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning.driver import drive
from pyonednn.planning.gemm.stage import rough_cycles
from pyonednn.primitives.convolution import direct
from pyonednn.primitives.convolution.layer import convolution_layer
from pyonednn.primitives.convolution.problem import ConvolutionAlgorithm, ConvolutionProblem
from pyonednn.primitives.convolution.winograd.approximate import ApproximateWeights
from pyonednn.primitives.convolution.winograd.blocks import choose_blocks, overlapped
from pyonednn.primitives.convolution.winograd.exact import ExactWeights
from pyonednn.primitives.convolution.winograd.planes import Planes
from pyonednn.primitives.convolution.winograd.stage import WinogradStage
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc

# Where the estimates are close, direct tends to beat its own, and its weights are far smaller.
_AUTO_MARGIN = 1.05


def _check_fits(problem: ConvolutionProblem, attr: PrimitiveAttr) -> None:
    if not problem.is_int8 or problem.weights.dtype != "s8":
        raise Refusal(f"it needs s8 weights, not {problem.weights.dtype}")
    if problem.kernel != (3, 3):
        raise Refusal(f"it needs a 3x3 kernel, not {problem.kernel}")
    if any(axis.stride != 1 or axis.dilation != 1 for axis in problem.axes):
        raise Refusal("it needs a stride of 1 and no dilation")
    if problem.groups != 1:
        raise Refusal(f"it needs one group, not {problem.groups}")
    if "weights" in attr.zero_points:
        raise Refusal("it takes no zero point for the weights")


def _check_is_faster(
    problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine, planes: Planes, is_cold: bool
) -> None:
    """The one choice between Winograd and direct. Cold weights come from memory at each run."""
    tuning, weights = engine.tuning, problem.weights
    cycles = _AUTO_MARGIN * choose_blocks(engine, problem, planes)[1].cycles
    if not weights.is_any:
        cycles += planes.size / tuning.winograd_packing_rate / engine.threads
    panels = direct.panels_for(problem, attr, engine).forms[0]
    batch, _, *spatial = problem.dst.dims
    rival = rough_cycles(engine, panels, (batch, *spatial))
    if is_cold:
        rate = tuning.memory_rate * engine.threads
        cycles = overlapped(cycles, planes.size / rate)
        rival = overlapped(rival, 9 * estimate(problem.inputs * problem.outputs) / rate)
    if cycles >= rival:
        raise Refusal(f"it would take about {cycles:.0f} cycles, and direct {rival:.0f}")


def _choose_layout(
    problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine, is_cold: bool = False
) -> Planes:
    _check_fits(problem, attr)
    if problem.algorithm is ConvolutionAlgorithm.winograd_8bit:
        if "src" in attr.zero_points:
            raise Refusal("it takes no zero point for src")
        return ApproximateWeights.of(engine.required_isa, problem)
    planes, packed = ExactWeights.of(engine.required_isa, problem, attr), problem.weights.packed
    # Weights that are packed already have made the choice.
    if problem.algorithm is ConvolutionAlgorithm.auto and not isinstance(packed, ExactWeights):
        if packed is not None:
            raise Refusal(f"the weights are packed as {packed}")
        _check_is_faster(problem, attr, engine, planes, is_cold)
    return planes


def _weights_desc(problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine) -> MemoryDesc:
    return _choose_layout(problem, attr, engine, is_cold=True).resolving(problem.weights)


def _init_conf(
    algorithm: str, problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine
) -> Plan:
    s, planes = ScheduleBuilder(engine), _choose_layout(problem, attr, engine)
    weights_desc, weights = planes.provide(s, problem.weights)
    with convolution_layer(s, problem, attr) as (axes, src, epilogue):
        if 0 not in problem.dst.dims:
            blocks, split = choose_blocks(engine, problem, planes)
            arithmetic = planes.arithmetic(s, problem, attr, weights)
            drive(s, WinogradStage(blocks, split, axes, weights, arithmetic), src, epilogue, split)
    return Plan(problem.descs(weights_desc), s.finish(), algorithm)


EXACT, APPROXIMATE = (
    Implementation(name, functools.partial(_init_conf, name), weights_desc=_weights_desc)
    for name in (ConvolutionAlgorithm.winograd, ConvolutionAlgorithm.winograd_8bit)
)
