"""Reduction."""

import math
from dataclasses import dataclass
from typing import Any

from pyonednn import reference
from pyonednn.base.errors import invalid
from pyonednn.base.exporting import public
from pyonednn.base.sizes import MAX_DIM, same
from pyonednn.execution import primitive
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.execution.tensor_checks import check_desc, output_desc
from pyonednn.planning import attributes
from pyonednn.planning.epilogue import Activate, Combine, Epilogue, Step
from pyonednn.planning.reducing import reduce
from pyonednn.planning.rows import Terms
from pyonednn.planning.view import View
from pyonednn.primitives.rows.problem import RowProblem, dequantized
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc
from pyonednn.values.rows import ReductionAlgorithm, reduced_axes

_FOLDS = {"max": "max", "min": "min", "mul": "product"}
_OF_TERMS = {"norm_l1": (Activate("abs"),), "norm_l2": (Activate("square"),)}
_OF_SUMS = {"norm_l2": (Activate("sqrt"),)}


@dataclass(frozen=True)
class ReductionProblem(RowProblem):
    axes: tuple[int, ...]
    algorithm: ReductionAlgorithm

    @staticmethod
    def of(src: object, dst: object, algorithm: str, attr: PrimitiveAttr) -> "ReductionProblem":
        src = check_desc("src", src, any_is="abx")
        if not isinstance(dst, MemoryDesc):
            raise invalid("dst", dst, "a MemoryDesc, whose dims of 1 are those to be reduced")
        axes = reduced_axes(src.dims, dst.dims)
        if math.prod(src.dims[axis] for axis in axes) > MAX_DIM:
            raise invalid("dst's dims", dst.dims, "fewer than 2**31 terms for each result")
        dst = output_desc("dst", dst, dst.dims, like=src)
        problem = ReductionProblem(src, dst, axes, ReductionAlgorithm.of(algorithm))
        problem.check("a reduction", attr)
        return problem

    @property
    def in_place(self) -> tuple[str, ...]:
        return ()

    def run_reference(self, attr: PrimitiveAttr, src: Any, **arguments: Any) -> Any:
        dims, dtype = self.dst.dims, self.dst.dtype
        return reference.reduction(src, self.algorithm, dims, dtype=dtype, attr=attr, **arguments)


def _is_exact(problem: ReductionProblem, attr: PrimitiveAttr) -> bool:
    """Whether whole numbers are summed, and scaled afterwards."""
    masks = attr.scales.get("src", 0) | attr.zero_points.get("src", 0)
    varies = any(masks >> axis & 1 for axis in problem.axes)
    return problem.algorithm._sums_exactly(problem.src.dtype) and not varies


def _as_whole_numbers(
    s: ScheduleBuilder, problem: ReductionProblem, attr: PrimitiveAttr, epilogue: Epilogue
) -> tuple[Terms, Epilogue]:
    src, is_norm = problem.src, problem.algorithm.is_norm
    view = View.of(s.buffer("src"), src)
    zero_point = attributes.zero_points(s, attr, "src", src.dims)
    if scale := attributes.scales(s, attr, "src", src.dims):
        magnitude: tuple[Step, ...] = (Activate("abs"),) if is_norm else ()
        epilogue = epilogue.after(Combine("mul", scale), *magnitude)
    if is_norm and zero_point:
        return Terms(view, (Combine("sub", zero_point),)), epilogue
    return Terms(view, zero_point=zero_point), epilogue


def init_conf(problem: ReductionProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, algorithm = ScheduleBuilder(engine), problem.algorithm
    if not any(same(dim, 0) for dim in problem.dst.dims):
        epilogue = attributes.output_epilogue(s, attr, problem.dst)
        if _is_exact(problem, attr):
            how, (terms, epilogue) = "exact_sum", _as_whole_numbers(s, problem, attr, epilogue)
        else:
            how, terms = _FOLDS.get(algorithm, "sum"), dequantized(s, attr, problem.src)
        terms = terms.then(*_OF_TERMS.get(algorithm, ()))
        epilogue = epilogue.after(*_OF_SUMS.get(algorithm, ()))
        is_mean = algorithm is ReductionAlgorithm.mean
        reduce(s, problem.src.dims, problem.axes, how, terms, epilogue, is_mean)
    return Plan(problem.reference_descs(), s.finish())


IMPLEMENTATIONS = (Implementation("reduction", init_conf),)


@public
class Reduction(primitive.Primitive):
    """`dst = quantize(post_ops(reduce(dequantize(src))))`, over the dims where dst has a 1.

    The bits are the same on every ISA and in every layout, and integers are summed exactly.
    """

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """`algorithm` is "sum", "mean", "max", "min", "mul", "norm_l1" or "norm_l2".

        Both tensors take scales and zero points with any mask.
        """

        src_desc = primitive.TensorDesc()
        dst_desc = primitive.TensorDesc()

        def __init__(
            self,
            *,
            src: MemoryDesc,
            dst: MemoryDesc,
            algorithm: str,
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            attr = primitive.checked_attr(attr)
            problem = ReductionProblem.of(src, dst, algorithm, attr)
            super().__init__(problem, IMPLEMENTATIONS, attr, engine, problem.algorithm)
