"""Brings an attention's tensors into forms that its stage can read, and drives that."""

import math

from pyonednn.base.sizes import Size
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning import attributes, elementwise
from pyonednn.planning.driver import drive
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.stand_ins import with_stand_ins
from pyonednn.planning.view import View
from pyonednn.primitives.attention.problem import FACTORS, AttentionProblem
from pyonednn.primitives.attention.stage import AttentionStage
from pyonednn.primitives.pointwise.pipeline import Source, transform
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc


def _floats(s: ScheduleBuilder, attr: PrimitiveAttr, name: str, desc: MemoryDesc) -> View:
    """Floats with plain strides are read in place."""
    source = Source.of(s, attr, name, desc)
    if not (desc.dtype.is_integer or source.scale or source.values.blocks):
        return source.values
    s.note(f"{name} is converted whole, through scratch of its own size")
    converted = View.scratch(s, name, "f32", desc.dims)
    transform(s, desc.dims, source, Epilogue(converted))
    return converted


def _future(s: ScheduleBuilder, queries: Size, keys: Size, rank: int) -> View:
    """-inf where a key follows its query, and else inf. Each row is a window of one table."""
    with s.once():
        table = View.scratch(s, "causal_mask", "f32", (queries + keys,))
        for start, count, bound in (0, queries, math.inf), (queries, keys, -math.inf):
            elementwise.copy(s, (count,), View.constant(s, "f32", bound, 1), table.at((start,)))
    return View(table.at((queries - 1,)).address, "f32", (*[0] * (rank - 2), -4, 4))


def _score_steps(
    s: ScheduleBuilder, problem: AttentionProblem, attr: PrimitiveAttr
) -> list[Combine]:
    rank = problem.dst.ndim
    steps = (
        [] if problem.scale == 1 else [Combine("mul", View.constant(s, "f32", problem.scale, rank))]
    )
    if problem.mask is not None:
        steps.append(Combine("add", _floats(s, attr, "mask", problem.mask)))
    if problem.causal:
        steps.append(Combine("min", _future(s, problem.query.dims[-2], problem.key.dims[-2], rank)))
    return steps


def init_conf(problem: AttentionProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, descs, dims = ScheduleBuilder(engine), problem.reference_descs(), problem.dst.dims
    epilogue, zero = (
        attributes.output_epilogue(s, attr, problem.dst),
        View.constant(s, "f32", 0, len(dims)),
    )
    with with_stand_ins(s, zero, dims, epilogue, dims, lambda view: not view.blocks) as (
        _,
        epilogue,
    ):
        if 0 in dims or problem.key.dims[-2] == 0:
            elementwise.apply(s, dims, zero, epilogue)
        else:
            query, key, value = (_floats(s, attr, name, descs[name]) for name in FACTORS)
            steps = _score_steps(s, problem, attr)
            stage = AttentionStage(engine, problem, query, key, value, steps, epilogue)
            drive(s, stage, query, epilogue)
    return Plan(descs, s.finish())


IMPLEMENTATIONS = (Implementation("attention", init_conf),)
