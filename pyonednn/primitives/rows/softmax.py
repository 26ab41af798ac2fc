"""SoftmaxForward."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import DTypeLike

from pyonednn import reference
from pyonednn.base.exporting import public
from pyonednn.base.sizes import same
from pyonednn.execution import primitive
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.execution.tensor_checks import check_desc, output_desc
from pyonednn.planning.attributes import output_epilogue
from pyonednn.planning.epilogue import Activate, Combine, Epilogue, Step
from pyonednn.planning.row_stage import RowWork
from pyonednn.planning.rows import EXP, RECIPROCAL, Rows, Terms
from pyonednn.planning.view import View
from pyonednn.primitives.rows.problem import RowProblem, along_axis
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc
from pyonednn.values.rows import SoftmaxAlgorithm, checked_axis


@dataclass(frozen=True)
class SoftmaxProblem(RowProblem):
    axis: int
    algorithm: SoftmaxAlgorithm

    def run_reference(self, attr: PrimitiveAttr, src: Any, **arguments: Any) -> Any:
        dtype = self.dst.dtype
        return reference.softmax(
            src, self.axis, self.algorithm, dtype=dtype, attr=attr, **arguments
        )


def _softmax(
    s: ScheduleBuilder, rows: Rows, terms: Terms, epilogue: Epilogue, reads_dst: bool
) -> None:
    dst = epilogue.dst
    holds_powers = dst.dtype == "f32" and dst.is_adjacent(rows.axes[-1]) and not reads_dst
    powers = dst if holds_powers else rows.scratch(s, "powers")
    rows.map(s, rows.below_maximum(s, terms).then(EXP), Epilogue(powers), prefetches=True)
    share = _of_total(s, rows, Terms(powers), RECIPROCAL)
    rows.map(s, Terms(powers, (Combine("mul", share),)), epilogue)


def _log_softmax(s: ScheduleBuilder, rows: Rows, terms: Terms, epilogue: Epilogue) -> None:
    powers, differences = rows.scratch(s, "powers"), rows.below_maximum(s, terms)
    rows.map(s, differences.then(EXP), Epilogue(powers), prefetches=True)
    logarithm = _of_total(s, rows, Terms(powers), Activate("log"))
    rows.map(s, differences.then(Combine("sub", logarithm)), epilogue)


def _of_total(s: ScheduleBuilder, rows: Rows, powers: Terms, function: Step) -> View:
    """The greatest power is 1, so a total is less only in a row that is wholly -inf."""
    result, one = rows.statistic(s, "total"), View.constant(s, "f32", 1, 3)
    rows.fold(s, "sum", powers, Epilogue(result, (Combine("max", one), function)))
    return result


def init_conf(problem: SoftmaxProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s = ScheduleBuilder(engine)
    if not any(same(dim, 0) for dim in problem.src.dims):
        is_log = problem.algorithm is SoftmaxAlgorithm.log
        emit = partial(_softmax, reads_dst=attr.post_ops.has_sum)
        work = RowWork(_log_softmax if is_log else emit, passes=4)
        along_axis(s, attr, problem.src, problem.axis, output_epilogue(s, attr, problem.dst), work)
    return Plan(problem.reference_descs(), s.finish())


IMPLEMENTATIONS = (Implementation("softmax", init_conf),)


@public
class SoftmaxForward(primitive.Primitive):
    """`dst = quantize(post_ops(softmax(dequantize(src))))` along one axis. dst may be src.

    The bits are the same on every ISA and in every layout. A row that is wholly -inf gives zeros.
    """

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """`algorithm` is "softmax" or "log", and `dst` may be just a data type.

        Both tensors take scales and zero points with any mask.
        """

        src_desc = primitive.TensorDesc()
        dst_desc = primitive.TensorDesc()

        def __init__(
            self,
            *,
            src: MemoryDesc,
            dst: MemoryDesc | DTypeLike,
            axis: int = -1,
            algorithm: str = "softmax",
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            attr, src = primitive.checked_attr(attr), check_desc("src", src, any_is="abx")
            problem = SoftmaxProblem(
                src,
                output_desc("dst", dst, src.dims, like=src),
                checked_axis(axis, src.ndim),
                SoftmaxAlgorithm.of(algorithm),
            )
            problem.check("a softmax", attr)
            super().__init__(problem, IMPLEMENTATIONS, attr, engine, problem.algorithm)
