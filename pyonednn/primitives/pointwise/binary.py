"""Binary: a function of two tensors' elements, with broadcasting."""

import math
from dataclasses import dataclass
from typing import Any

from pyonednn import reference
from pyonednn.base.errors import invalid
from pyonednn.base.exporting import public
from pyonednn.base.parsing import parse_choice
from pyonednn.base.sizes import Size, estimate
from pyonednn.execution import primitive
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.execution.tensor_checks import broadcast_dim, check_desc, output_desc
from pyonednn.planning.attributes import output_epilogue
from pyonednn.planning.epilogue import Combine
from pyonednn.primitives.pointwise.pipeline import Source, transform
from pyonednn.primitives.pointwise.problem import PointwiseProblem
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc
from pyonednn.values.post_ops import BinaryAlgorithm


@dataclass(frozen=True)
class BinaryProblem(PointwiseProblem):
    src0: MemoryDesc
    src1: MemoryDesc
    algorithm: BinaryAlgorithm

    @staticmethod
    def of(
        src0: MemoryDesc, src1: MemoryDesc, dst: Any, algorithm: str, attr: PrimitiveAttr
    ) -> "BinaryProblem":
        algorithm = parse_choice("algorithm", algorithm, BinaryAlgorithm)
        src0, src1 = check_desc("src0", src0, any_is="axb"), check_desc("src1", src1, any_is="axb")
        dims = _broadcast_dims(src0.dims, src1.dims)
        larger = max(src0, src1, key=lambda desc: estimate(math.prod(desc.dims)))
        problem = BinaryProblem(output_desc("dst", dst, dims, like=larger), src0, src1, algorithm)
        problem.check("a binary primitive", attr)
        return problem

    @property
    def sources(self) -> dict[str, MemoryDesc]:
        return {"src0": self.src0, "src1": self.src1}

    def run_reference(self, attr: PrimitiveAttr, **arguments: Any) -> Any:
        dtype = self.dst.dtype
        return reference.binary(algorithm=self.algorithm, dtype=dtype, attr=attr, **arguments)


def _broadcast_dims(left: tuple[Size, ...], right: tuple[Size, ...]) -> tuple[Size, ...]:
    if len(left) != len(right):
        expected = f"the rank of src0 {left}; give the shorter one dims of 1 to broadcast"
        raise invalid("src1's dims", right, expected)
    dims = tuple([dim for dim in map(broadcast_dim, left, right) if dim is not None])
    if len(dims) < len(left):
        raise invalid("src1's dims", right, f"those of src0 {left}, except where either has 1")
    return dims


def init_conf(problem: BinaryProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s = ScheduleBuilder(engine)
    left, right = (Source.of(s, attr, name, desc) for name, desc in problem.sources.items())
    step = Combine(problem.algorithm, right.values, right.zero_point, right.scale)
    epilogue = output_epilogue(s, attr, problem.dst).after(step)
    transform(s, problem.dst.dims, left, epilogue)
    return Plan(problem.reference_descs(), s.finish())


IMPLEMENTATIONS = (Implementation("binary", init_conf),)


@public
class Binary(primitive.Primitive):
    """`dst = quantize(post_ops(dequantize(src0) op dequantize(src1)))`. dst may be a source."""

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """The sources have one rank, and each broadcasts along its dims of 1.

        A dst without a layout follows the larger source. Every tensor takes scales and zero points
        with any mask, over its own dims.
        """

        src0_desc = primitive.TensorDesc()
        src1_desc = primitive.TensorDesc()
        dst_desc = primitive.TensorDesc()

        def __init__(
            self,
            *,
            src0: MemoryDesc,
            src1: MemoryDesc,
            dst: Any,
            algorithm: str,
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            attr = primitive.checked_attr(attr)
            problem = BinaryProblem.of(src0, src1, dst, algorithm, attr)
            super().__init__(problem, IMPLEMENTATIONS, attr, engine, problem.algorithm)
