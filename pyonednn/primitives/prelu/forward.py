"""PReLU forward: a load, and the epilogue's prelu step."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pyonednn import reference
from pyonednn.base.exporting import public
from pyonednn.execution import primitive
from pyonednn.execution.arguments import Argument, Tensor
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.execution.tensor_checks import output_desc
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.view import View
from pyonednn.primitives.pointwise.pipeline import Source, transform
from pyonednn.primitives.prelu import broadcast, checks
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc


@dataclass(frozen=True)
class ForwardProblem:
    """The weights have src's rank."""

    src: MemoryDesc
    weights: MemoryDesc
    dst: MemoryDesc

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterator[Argument]:
        yield Tensor("src", self.src)
        yield Tensor("weights", self.weights)
        yield Tensor("dst", self.dst, output=True, in_place=("src",))

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        return {"src": self.src, "weights": self.weights, "dst": self.dst}

    def run_reference(self, attr: PrimitiveAttr, *, src: Any, weights: Any, **_: Any) -> Any:
        return reference.prelu(src, weights, dtype=self.dst.dtype)


def init_conf(problem: ForwardProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s = ScheduleBuilder(engine)
    s.note(broadcast.check_isa(problem.src, problem.weights, s.isa))
    descs = problem.reference_descs()
    src, weights, dst = (View.of(s.buffer(name), desc) for name, desc in descs.items())
    epilogue = Epilogue(dst, (Combine("prelu_from_zero", weights),))
    transform(s, problem.src.dims, Source(src), epilogue)
    return Plan(descs, s.finish())


IMPLEMENTATIONS = (Implementation("prelu", init_conf),)


@public
class PReLUForward(primitive.Primitive):
    """`dst = src if src > 0 else src * weights`, in f32, with the same bits on every CPU.

    An integer dst is rounded to even and saturated. dst may be src itself. The padding of a
    blocked layout is never written. When the tensors overflow the last-level cache, an aligned f32
    dst is stored past it.
    """

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """Types and layouts mix freely. `explain()` names the class of the broadcast.

        The weights have src's rank, and each of their dims is src's or 1: (1, C, 1, 1) gives
        each channel a slope. Of the attributes, only `scratchpad_mode` applies.
        """

        src_desc = primitive.TensorDesc()
        weights_desc = primitive.TensorDesc()
        dst_desc = primitive.TensorDesc()

        def __init__(
            self,
            *,
            src: MemoryDesc,
            weights: MemoryDesc,
            dst: Any,
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            checks.check_attr(primitive.checked_attr(attr))
            src, weights = checks.check_inputs(src, weights)
            problem = ForwardProblem(src, weights, output_desc("dst", dst, src.dims, like=src))
            super().__init__(problem, IMPLEMENTATIONS, attr, engine)
