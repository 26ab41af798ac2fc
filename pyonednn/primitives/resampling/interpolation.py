"""Interpolation: resamples one axis by tables of taps. It serves models, and is not public."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyonednn import reference
from pyonednn.execution import primitive
from pyonednn.execution.arguments import Argument, Tensor, attr_arguments
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.attributes import output_epilogue
from pyonednn.planning.view import View
from pyonednn.primitives.resampling.stage import Tap, resample
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc


@dataclass(frozen=True)
class InterpolationProblem:
    src: MemoryDesc
    indices: MemoryDesc
    shares: MemoryDesc | None
    dst: MemoryDesc
    axis: int

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterator[Argument]:
        yield from (Tensor(name, desc) for name, desc in descs.items() if name != "dst")
        yield Tensor("dst", self.dst, output=True, accumulates=attr.post_ops.has_sum)
        yield from attr_arguments(attr, descs)

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        shares = {} if self.shares is None else {"shares": self.shares}
        return {"src": self.src, "indices": self.indices, **shares, "dst": self.dst}

    @np.errstate(all="ignore")
    def run_reference(
        self, attr: PrimitiveAttr, src: Any, indices: Any, shares: Any = None, **arguments: Any
    ) -> Any:
        terms = [np.take(src, tap, self.axis, mode="clip") for tap in indices]
        if shares is not None:
            along = shares.reshape(*shares.shape, *[1] * (src.ndim - 1 - self.axis))
            terms = list(map(np.multiply, terms, along))
        total = sum(terms[1:], terms[0])
        return reference.reorder(total, dtype=self.dst.dtype, attr=attr, **arguments)


def init_conf(problem: InterpolationProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, src, dst, axis = ScheduleBuilder(engine), problem.src, problem.dst, problem.axis
    indices = View.of(s.buffer("indices"), problem.indices)
    shares = None if problem.shares is None else View.of(s.buffer("shares"), problem.shares)

    def taps(s: ScheduleBuilder, output: Word) -> Iterator[list[Tap]]:
        yield [
            Tap(
                s.read(indices.at((tap, output)).address, 0, src.dims[axis] - 1),
                shares.at((tap, output)).address if shares else None,
            )
            for tap in range(problem.indices.dims[0])
        ]

    resample(s, dst.dims, axis, taps, View.of(s.buffer("src"), src), output_epilogue(s, attr, dst))
    return Plan(problem.reference_descs(), s.finish())


IMPLEMENTATIONS = (Implementation("interpolation", init_conf),)


class Interpolation(primitive.Primitive):
    """Along `axis`, `dst[i] = quantize(post_ops(sum(shares[t, i] * src[indices[t, i]])))`."""

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """Layouts are strided. `indices` is s32, and clamped. One tap needs no `shares`."""

        def __init__(
            self,
            *,
            src: MemoryDesc,
            indices: MemoryDesc,
            shares: MemoryDesc | None = None,
            dst: MemoryDesc,
            axis: int,
            attr: PrimitiveAttr,
            engine: Engine,
        ) -> None:
            problem = InterpolationProblem(src, indices, shares, dst, axis)
            super().__init__(problem, IMPLEMENTATIONS, attr, engine)
