"""Gather: picks slices of a tensor along one axis. It serves models, and is not public."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyonednn import reference
from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import estimate
from pyonednn.execution import primitive
from pyonednn.execution.arguments import Argument, Tensor, attr_arguments
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning import attributes
from pyonednn.planning.view import View
from pyonednn.planning.walk import TASK_ELEMENTS
from pyonednn.primitives.pointwise.pipeline import Source, transform
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc


@dataclass(frozen=True)
class GatherProblem:
    src: MemoryDesc
    indices: MemoryDesc
    dst: MemoryDesc
    axis: int

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterator[Argument]:
        yield from (Tensor("src", self.src), Tensor("indices", self.indices))
        yield Tensor("dst", self.dst, output=True, accumulates=attr.post_ops.has_sum)
        yield from attr_arguments(attr, descs)

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        return {"src": self.src, "indices": self.indices, "dst": self.dst}

    def run_reference(self, attr: PrimitiveAttr, src: Any, indices: Any, **arguments: Any) -> Any:
        picked = np.take(src, indices, self.axis, mode="clip")
        return reference.reorder(picked, dtype=self.dst.dtype, attr=attr, **arguments)


def init_conf(problem: GatherProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, axis, src, dst = ScheduleBuilder(engine), problem.axis, problem.src, problem.dst
    *lists, length = problem.indices.dims
    dims = (*src.dims[:axis], *src.dims[axis + 1 :])
    src_axes = [other for other in range(src.ndim) if other != axis]
    dst_axes = [*range(axis), *range(axis + problem.indices.ndim, dst.ndim)]

    source, indices = Source.of(s, attr, "src", src), View.of(s.buffer("indices"), problem.indices)
    epilogue = attributes.output_epilogue(s, attr, dst)
    per_task = ceil_div(TASK_ELEMENTS, max(estimate(math.prod(dims)), 1))
    with (
        s.loops(*lists, ceil_div(length, per_task), parallel=True) as (*outer, task),
        s.on_one_thread(),
        s.loop(s.min(per_task, length - task * per_task)) as within,
    ):
        place = (*outer, task * per_task + within)
        index = s.read(indices.at(place).address, 0, src.dims[axis] - 1)
        src_origin = (*[0] * axis, index, *[0] * len(dims[axis:]))
        dst_origin = (*[0] * axis, *place, *[0] * len(dims[axis:]))
        picked = Source(*(view and view.at(src_origin).with_axes(src_axes) for view in source))  # type: ignore[arg-type]
        transform(s, dims, picked, epilogue.map(lambda v: v.at(dst_origin).with_axes(dst_axes)))
    return Plan(problem.reference_descs(), s.finish())


IMPLEMENTATIONS = (Implementation("gather", init_conf),)


class Gather(primitive.Primitive):
    """`dst = quantize(post_ops(dequantize(take(src, indices, axis))))`. Indices are clamped."""

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """Layouts are strided, `indices` is s32, and src has one scale and zero point at most."""

        def __init__(
            self,
            *,
            src: MemoryDesc,
            indices: MemoryDesc,
            dst: MemoryDesc,
            axis: int,
            attr: PrimitiveAttr,
            engine: Engine,
        ) -> None:
            super().__init__(GatherProblem(src, indices, dst, axis), IMPLEMENTATIONS, attr, engine)
