"""EltwiseForward: a function of each element."""

from dataclasses import dataclass
from typing import Any

from pyonednn import reference
from pyonednn.base.exporting import public
from pyonednn.execution import primitive
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.execution.tensor_checks import check_desc, output_desc
from pyonednn.planning.attributes import output_epilogue
from pyonednn.planning.epilogue import Activate
from pyonednn.primitives.pointwise.pipeline import Source, transform
from pyonednn.primitives.pointwise.problem import PointwiseProblem
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc
from pyonednn.values.post_ops import Eltwise


@dataclass(frozen=True)
class EltwiseProblem(PointwiseProblem):
    src: MemoryDesc
    function: Eltwise

    @staticmethod
    def of(src: MemoryDesc, dst: Any, function: Eltwise, attr: PrimitiveAttr) -> "EltwiseProblem":
        src = check_desc("src", src, any_is="axb")
        problem = EltwiseProblem(output_desc("dst", dst, src.dims, like=src), src, function)
        problem.check("an eltwise primitive", attr)
        return problem

    @property
    def sources(self) -> dict[str, MemoryDesc]:
        return {"src": self.src}

    def run_reference(self, attr: PrimitiveAttr, src: Any, **arguments: Any) -> Any:
        f, dtype = self.function, self.dst.dtype
        return reference.eltwise(
            src, f.algorithm, f.alpha, f.beta, dtype=dtype, attr=attr, **arguments
        )


def init_conf(problem: EltwiseProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, f = ScheduleBuilder(engine), problem.function
    epilogue = output_epilogue(s, attr, problem.dst)
    epilogue = epilogue.after(Activate(f.algorithm, f.alpha, f.beta))
    transform(s, problem.dst.dims, Source.of(s, attr, "src", problem.src), epilogue)
    return Plan(problem.reference_descs(), s.finish())


IMPLEMENTATIONS = (Implementation("eltwise", init_conf),)


@public
class EltwiseForward(primitive.Primitive):
    """`dst = quantize(post_ops(f(dequantize(src))))`. dst may be src."""

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """Alpha and beta default to the function's usual form.

        Both tensors take scales and zero points with any mask.
        """

        src_desc = primitive.TensorDesc()
        dst_desc = primitive.TensorDesc()

        def __init__(
            self,
            *,
            src: MemoryDesc,
            dst: Any,
            algorithm: str,
            alpha: float | None = None,
            beta: float | None = None,
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            attr, function = primitive.checked_attr(attr), Eltwise(algorithm, alpha, beta)
            problem = EltwiseProblem.of(src, dst, function, attr)
            super().__init__(problem, IMPLEMENTATIONS, attr, engine, function.algorithm)
