"""PReLU backward: the gradients of the source and of the weights."""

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
from pyonednn.planning.view import View
from pyonednn.primitives.prelu import broadcast, checks, gradients
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc


@dataclass(frozen=True)
class BackwardProblem:
    """Each gradient has the dims of its tensor."""

    src: MemoryDesc
    weights: MemoryDesc
    diff_dst: MemoryDesc
    diff_src: MemoryDesc
    diff_weights: MemoryDesc

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterator[Argument]:
        yield Tensor("src", self.src)
        yield Tensor("weights", self.weights)
        yield Tensor("diff_dst", self.diff_dst)
        yield Tensor("diff_src", self.diff_src, output=True, in_place=("diff_dst",))
        yield Tensor("diff_weights", self.diff_weights, output=True)

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        return dict(vars(self))

    def run_reference(
        self, attr: PrimitiveAttr, *, src: Any, weights: Any, diff_dst: Any, **_: Any
    ) -> Any:
        return reference.prelu_backward(
            src, weights, diff_dst, dtype=self.diff_src.dtype, weights_dtype=self.diff_weights.dtype
        )


def init_conf(problem: BackwardProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s = ScheduleBuilder(engine)
    s.note(broadcast.check_isa(problem.src, problem.weights, s.isa))
    descs = problem.reference_descs()
    views = gradients.Views(**{name: View.of(s.buffer(name), desc) for name, desc in descs.items()})
    gradients.plan(s, problem.src, problem.weights.dims, views)
    return Plan(descs, s.finish())


IMPLEMENTATIONS = (Implementation("prelu_backward", init_conf),)


@public
class PReLUBackward(primitive.Primitive):
    """Returns `(diff_src, diff_weights)`, computed in f32.

    diff_src is `diff_dst if src > 0 else diff_dst * weights`, with the same bits on every CPU,
    and may be diff_dst itself. diff_weights sums `diff_dst * min(src, 0)` over the dims that share
    a slope. Its rounding may differ between ISAs, but not between runs or thread counts.
    """

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """src and weights are as in `PReLUForward`. Types and layouts mix freely.

        With layout "any", diff_dst follows src. diff_src and diff_weights may be just data types,
        and then follow diff_dst and the weights.
        """

        src_desc = primitive.TensorDesc()
        weights_desc = primitive.TensorDesc()
        diff_dst_desc = primitive.TensorDesc()
        diff_src_desc = primitive.TensorDesc()
        diff_weights_desc = primitive.TensorDesc()

        def __init__(
            self,
            *,
            src: MemoryDesc,
            weights: MemoryDesc,
            diff_dst: MemoryDesc,
            diff_src: Any,
            diff_weights: Any,
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            checks.check_attr(primitive.checked_attr(attr))
            src, weights = checks.check_inputs(src, weights)
            diff_dst = checks.check_diff_dst(diff_dst, src)
            diff_src = output_desc("diff_src", diff_src, src.dims, like=diff_dst)
            diff_weights = output_desc("diff_weights", diff_weights, weights.dims, like=weights)
            problem = BackwardProblem(src, weights, diff_dst, diff_src, diff_weights)
            super().__init__(problem, IMPLEMENTATIONS, attr, engine)
