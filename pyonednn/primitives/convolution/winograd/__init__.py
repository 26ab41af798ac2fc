"""int8 Winograd convolution: which problems it takes, and when `auto` prefers it."""

from pyonednn.execution.dispatch import Implementation, Plan, Refusal
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.primitives.convolution import direct, setup
from pyonednn.primitives.convolution.problem import ConvolutionAlgorithm, ConvolutionProblem
from pyonednn.primitives.convolution.winograd.approximate import ApproximateWeights
from pyonednn.primitives.convolution.winograd.blocking import Blocking, choose_blocking
from pyonednn.primitives.convolution.winograd.exact import ExactWeights
from pyonednn.primitives.convolution.winograd.planes import Planes
from pyonednn.primitives.convolution.winograd.stages import Stages
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine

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


def _plan(
    problem: ConvolutionProblem,
    attr: PrimitiveAttr,
    engine: Engine,
    planes: Planes,
    blocking: Blocking,
    algorithm: ConvolutionAlgorithm,
) -> Plan:
    s, isa = ScheduleBuilder(engine.threads), engine.required_isa
    weights_desc, weights = planes.provide(s, isa, problem.weights)
    with setup.convolution_layer(s, isa, problem, attr) as layer:
        if 0 not in problem.dst.dims:
            arithmetic = planes.arithmetic(s, isa, problem, attr, weights)
            Stages(s, engine, layer, planes, weights, arithmetic, blocking).record()
    return Plan(problem.descs(weights_desc), s.finish(), algorithm)


def _exact(problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    _check_fits(problem, attr)
    planes = ExactWeights.of(engine.required_isa, problem, attr)
    blocking = choose_blocking(engine, problem, planes)
    return _plan(problem, attr, engine, planes, blocking, ConvolutionAlgorithm.winograd)


def _exact_where_faster(problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    """Weights that are packed already have made the choice."""
    _check_fits(problem, attr)
    if isinstance(problem.weights.packed, ExactWeights):
        return _exact(problem, attr, engine)
    if problem.weights.packed is not None:
        raise Refusal(f"the weights are packed as {problem.weights.packed}")
    planes = ExactWeights.of(engine.required_isa, problem, attr)
    blocking = choose_blocking(engine, problem, planes)
    cycles = _AUTO_MARGIN * blocking.cycles
    if not problem.weights.is_any:
        cycles += planes.extra_packing_cycles / engine.threads
    if cycles >= (rival := direct.rough_cycles(problem, attr, engine)):
        raise Refusal(f"it would take about {cycles:.0f} cycles, and direct {rival:.0f}")
    return _plan(problem, attr, engine, planes, blocking, ConvolutionAlgorithm.winograd)


def _approximate(problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    _check_fits(problem, attr)
    if "src" in attr.zero_points:
        raise Refusal("it takes no zero point for src")
    planes = ApproximateWeights.of(engine.required_isa, problem)
    blocking = choose_blocking(engine, problem, planes)
    return _plan(problem, attr, engine, planes, blocking, ConvolutionAlgorithm.winograd_8bit)


EXACT = (Implementation("winograd", _exact),)
EXACT_WHERE_FASTER = (Implementation("winograd", _exact_where_faster),)
APPROXIMATE = (Implementation("winograd_8bit", _approximate),)
