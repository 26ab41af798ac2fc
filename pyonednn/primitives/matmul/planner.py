"""Plans a matmul on the GEMM: rows are its pixels, and K and N its channels."""

import functools
from collections.abc import Callable

from pyonednn.base.isa import Isa
from pyonednn.base.sizes import Size, is_several, may_exceed
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import attributes, elementwise
from pyonednn.planning.driver import drive
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.gemm.arithmetic import Product, choose_amx_panels, choose_panels
from pyonednn.planning.gemm.stage import multiply
from pyonednn.planning.layer import Layer, flattened
from pyonednn.planning.stand_ins import with_stand_ins
from pyonednn.planning.view import View
from pyonednn.primitives.matmul import row_zero_points
from pyonednn.primitives.matmul.batches import PackedBatch, PackingBatch
from pyonednn.primitives.matmul.problem import MatmulProblem
from pyonednn.primitives.matmul.weights import Matrices
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import Axis
from pyonednn.values.memory import MemoryDesc


def _product(problem: MatmulProblem, attr: PrimitiveAttr) -> Product:
    weights = problem.weights
    *batch, depth, columns = weights.dims
    is_packed_once = weights.is_any or weights.packed is not None
    may_stagger = is_packed_once and not any(map(is_several, batch))
    types = (problem.src.dtype, weights.dtype)
    attr = row_zero_points.left_to_gemm(problem.src.dims, attr)
    return Product(*types, attr, 1, columns, depth, may_stagger=may_stagger)


def _choose_layout(problem: MatmulProblem, attr: PrimitiveAttr, engine: Engine) -> Matrices:
    isa, product, packed = engine.required_isa, _product(problem, attr), problem.weights.packed
    if isa is Isa.avx512_core_amx:
        panels = choose_amx_panels(isa, product)
    else:
        panels = choose_panels(isa, product, isinstance(packed, Matrices) and packed.panels)
    return Matrices(problem.weights.dims[:-2], panels)


def _weights_desc(problem: MatmulProblem, attr: PrimitiveAttr, engine: Engine) -> MemoryDesc:
    layout = _choose_layout(problem, attr, engine)
    is_empty = 0 in problem.weights.dims
    return problem.reference_descs()["weights"] if is_empty else layout.resolving(problem.weights)


def _epilogue(s: ScheduleBuilder, problem: MatmulProblem, attr: PrimitiveAttr) -> Epilogue:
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
    return attributes.output_epilogue(s, attr, problem.dst).after(*steps)


def _layer(dims: tuple[Size, ...], src: View, epilogue: Epilogue, own: list[int]) -> Layer:
    """The axes with weights of their `own` come first. Any other is just more rows."""
    order = [*own, *(axis for axis in range(len(dims)) if axis not in own)]
    axes = tuple([Axis.pointwise(dims[axis]) for axis in order[:-1]])
    layer = Layer(axes, src.with_axes(order), epilogue.map(lambda view: view.with_axes(order)))
    return flattened(layer, outer=len(own))


def _multiply(
    s: ScheduleBuilder,
    problem: MatmulProblem,
    matrices: Matrices,
    packed: Callable[[], Word],
    product: Product,
    dims: tuple[Size, ...],
    src: View,
    epilogue: Epilogue,
) -> None:
    own = [axis for axis, dim in enumerate(matrices.batch) if is_several(dim)]
    layer, panels = _layer(dims, src, epilogue, own), matrices.panels
    if not own:
        multiply(s, layer, product, panels, packed())
        return
    # Only large matrices get a guard: packed all at once, many small ones would each take the room.
    spare_bytes = s.engine.cpu.l2 // 2 - 4 * panels.terms * panels.outputs
    if problem.weights.strides is not None and may_exceed(spare_bytes, -1):
        plain = View.of(s.buffer("weights"), problem.weights).with_axes((*own, -1, -2))
        drive(s, PackingBatch(s.engine, layer, product, panels, plain), layer.src, layer.epilogue)
    else:
        starts = matrices.starts(packed()).with_axes(own)
        drive(s, PackedBatch(s.engine, layer, product, panels, starts), layer.src, layer.epilogue)


def init_conf(problem: MatmulProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, dims = ScheduleBuilder(engine), problem.dst.dims
    descs = problem.descs(_weights_desc(problem, attr, engine))
    src, epilogue = View.of(s.buffer("src"), problem.src), _epilogue(s, problem, attr)
    if 0 in problem.weights.dims:
        zero = View.constant(s, "s32", 0, len(dims))
        with with_stand_ins(s, zero, dims, epilogue, dims, lambda view: not view.blocks) as usable:
            elementwise.apply(s, dims, *usable)
    elif 0 not in dims:
        product, matrices = _product(problem, attr), _choose_layout(problem, attr, engine)
        packed = functools.cache(lambda: matrices.provide(s, problem.weights)[1])
        times_weights = functools.partial(_multiply, s, problem, matrices, packed)
        if row_zero_points.are_given(problem.src.dims, attr):
            step = row_zero_points.compensation(s, problem, attr, product, times_weights)
            epilogue = epilogue.after(step)
        with with_stand_ins(s, src, problem.src.dims, epilogue, dims, _is_walkable) as usable:
            times_weights(product, dims, *usable)
    return Plan(descs, s.finish())


def _is_walkable(view: View) -> bool:
    return view.is_walkable(channel=len(view.strides) - 1)


IMPLEMENTATIONS = (
    Implementation("amx", init_conf, (Isa.avx512_core_amx,), _weights_desc),
    Implementation("matmul", init_conf, weights_desc=_weights_desc),
)
