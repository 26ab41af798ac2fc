"""Plans a matmul as pointwise convolutions: rows are pixels, and K and N are the channels."""

from pyonednn.base.isa import Isa
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning import attributes, elementwise
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.layer import Layer, pointwise_axis
from pyonednn.planning.staging import staged
from pyonednn.planning.view import View
from pyonednn.primitives.convolution import arithmetic, direct
from pyonednn.primitives.convolution.problem import ConvolutionAlgorithm, ConvolutionProblem
from pyonednn.primitives.matmul.problem import MatmulProblem
from pyonednn.primitives.matmul.weights import Matrices
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc


def _convolution(
    problem: MatmulProblem, attr: PrimitiveAttr
) -> tuple[ConvolutionProblem, PrimitiveAttr]:
    """What decides the arithmetic: the types, the channels and the factors' zero points."""
    *_, rows, depth = problem.src.dims
    columns = problem.dst.dims[-1]
    convolution = ConvolutionProblem(
        src=MemoryDesc((1, depth, rows), problem.src.dtype, "axb"),
        weights=MemoryDesc((columns, depth, 1), problem.weights.dtype, "any"),
        bias=None,
        dst=MemoryDesc((1, columns, rows), problem.dst.dtype, "axb"),
        axes=(pointwise_axis(rows),),
        algorithm=ConvolutionAlgorithm.direct,
    )
    per_channel = {"src": 0b10, "weights": 0b1}
    masks = {
        name: mask and per_channel[name] for name, mask in attr.zero_points.items() if name != "dst"
    }
    return convolution, PrimitiveAttr(zero_points=masks)


def _epilogue(
    s: ScheduleBuilder, isa: Isa, problem: MatmulProblem, attr: PrimitiveAttr
) -> Epilogue:
    """No scale varies along K, so those of both factors lie on dst's axes as they are."""
    factors = (("weights", problem.weights), ("src", problem.src))
    scales = [
        view for name, desc in factors if (view := attributes.scales(s, attr, name, desc.dims))
    ]
    steps = []
    if scales:
        steps.append(Combine("mul", scales[0], scale=scales[1] if len(scales) > 1 else None))
    if problem.bias is not None:
        steps.append(Combine("add", View.of(s.buffer("bias"), problem.bias)))
    return attributes.output_epilogue(s, isa, attr, problem.dst).after(*steps)


def init_conf(problem: MatmulProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, isa, dims = ScheduleBuilder(engine.threads), engine.required_isa, problem.dst.dims
    src, epilogue = View.of(s.buffer("src"), problem.src), _epilogue(s, isa, problem, attr)
    if 0 in problem.weights.dims:
        zero = View.constant(s, "s32", 0, len(dims))
        with staged(s, isa, zero, dims, epilogue, dims, lambda view: not view.blocks) as usable:
            elementwise.apply(s, isa, dims, *usable)
        return Plan(problem.reference_descs(), s.finish())

    convolution, zero_points = _convolution(problem, attr)
    panels = arithmetic.choose_panels(isa, convolution, zero_points)
    matrices = Matrices(problem.weights.dims[:-2], panels)
    weights_desc, weights = matrices.provide(s, isa, problem.weights)
    # A batch dim that shares its weights is just more rows.
    shared = [dim if own == 1 else 1 for dim, own in zip(dims, matrices.batch, strict=False)]
    axes = tuple(map(pointwise_axis, (*shared, dims[-2])))
    if problem.dst.size:
        with (
            staged(s, isa, src, problem.src.dims, epilogue, dims, _is_walkable) as (src, epilogue),
            matrices.each(s, weights) as (origin, matrix),
        ):
            layer = Layer(axes, src.at(origin), epilogue.map(lambda view: view.at(origin)))
            direct.convolve(s, engine, convolution, zero_points, layer, panels, matrix)
    return Plan(problem.descs(weights_desc), s.finish())


def _is_walkable(view: View) -> bool:
    return view.is_walkable(channel=len(view.strides) - 1)


MATMUL = Implementation("matmul", init_conf)
