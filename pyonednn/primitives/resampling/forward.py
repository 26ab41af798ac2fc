"""ResamplingForward."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyonednn import reference
from pyonednn.base.errors import invalid
from pyonednn.base.exporting import public
from pyonednn.base.sizes import Size, estimate, same
from pyonednn.execution import primitive
from pyonednn.execution.arguments import Argument, Tensor, attr_arguments
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.execution.tensor_checks import check_desc, check_zero_points, output_desc
from pyonednn.planning import elementwise
from pyonednn.planning.attributes import output_epilogue
from pyonednn.planning.boxes import nestable
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.stand_ins import with_stand_ins
from pyonednn.planning.view import View
from pyonednn.primitives.resampling.centres import Centres
from pyonednn.primitives.resampling.stage import resample
from pyonednn.primitives.rows.problem import dequantized
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc
from pyonednn.values.resampling import ResamplingAlgorithm, check_resampled_dims


@dataclass(frozen=True)
class ResamplingProblem:
    """No layout is "any"."""

    src: MemoryDesc
    dst: MemoryDesc
    algorithm: ResamplingAlgorithm

    @staticmethod
    def of(src: object, dst: object, algorithm: str, attr: PrimitiveAttr) -> "ResamplingProblem":
        src = check_desc("src", src, any_is="axb")
        if not isinstance(dst, MemoryDesc):
            raise invalid("dst", dst, "a MemoryDesc, whose dims give the new sizes")
        check_resampled_dims(src.dims, dst.dims)
        dst = output_desc("dst", dst, dst.dims, like=src)
        problem = ResamplingProblem(src, dst, ResamplingAlgorithm.of(algorithm))
        masks = dict.fromkeys(("src", "dst"), (0, 0b10))
        attr.check_masks("a resampling", scales=masks, zero_points=masks)
        check_zero_points(attr, problem.reference_descs())
        attr.post_ops.check(dst)
        return problem

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterator[Argument]:
        yield Tensor("src", self.src)
        yield Tensor("dst", self.dst, output=True, accumulates=attr.post_ops.has_sum)
        yield from attr_arguments(attr, descs)

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        return {"src": self.src, "dst": self.dst}

    def run_reference(self, attr: PrimitiveAttr, src: Any, **arguments: Any) -> Any:
        dims, dtype = self.dst.dims, self.dst.dtype
        return reference.resampling(src, self.algorithm, dims, dtype=dtype, attr=attr, **arguments)


def _halfway(s: ScheduleBuilder, dtype: str, dims: Sequence[Size], src: View) -> View:
    """Scratch for the result of an axis. It is channels-last, unless src's rows are adjacent."""
    rank = len(dims)
    is_planar = estimate(src.strides[-1]) == src.size
    order = list(range(rank)) if is_planar else [0, *range(2, rank), 1]
    dense = View.scratch(s, "halfway", dtype, [dims[axis] for axis in order])
    return dense.with_axes([order.index(axis) for axis in range(rank)])


def _each_axis(
    s: ScheduleBuilder, problem: ResamplingProblem, src: View, epilogue: Epilogue
) -> None:
    """From the last to the first, so that the most is computed in the longest stretches."""
    dims, sizes = list(problem.src.dims), problem.dst.dims
    is_linear = problem.algorithm is ResamplingAlgorithm.linear
    axes = [axis for axis in range(2, len(dims)) if not same(dims[axis], sizes[axis])]
    if not axes:
        as_floats = [Combine("mul", View.constant(s, "f32", 1, len(dims)))] if is_linear else []
        elementwise.apply(s, dims, src, epilogue.after(*as_floats))
    for axis in reversed(axes):
        centres, dims[axis] = Centres(dims[axis], sizes[axis]), sizes[axis]
        output = epilogue
        if axis != axes[0]:
            output = Epilogue(_halfway(s, "f32" if is_linear else src.dtype, dims, src))
        resample(s, dims, axis, centres.linear(s) if is_linear else centres.nearest, src, output)
        src = output.dst


def init_conf(problem: ResamplingProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, src, dst = ScheduleBuilder(engine), problem.src, problem.dst
    if not any(same(dim, 0) for dim in dst.dims):
        stored, dequantizing, _ = dequantized(s, attr, src)
        epilogue = output_epilogue(s, attr, dst).after(*dequantizing)
        nested = nestable([stored, *epilogue.views()])

        def is_usable(view: View) -> bool:
            return not view.blocks or (nested and not any(view.blocks[2:]))

        with with_stand_ins(s, stored, src.dims, epilogue, dst.dims, is_usable) as usable:
            _each_axis(s, problem, *usable)
    return Plan(problem.reference_descs(), s.finish())


IMPLEMENTATIONS = (Implementation("resampling", init_conf),)


@public
class ResamplingForward(primitive.Primitive):
    """`dst = quantize(post_ops(dequantize(resample(src))))`, with half-pixel centres.

    The bits are the same on every ISA and in every layout.
    """

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """Both tensors are (N, C) and one to three sizes. `algorithm` is "nearest" or "linear".

        Each takes one scale and zero point, or with mask 2 one for each channel.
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
            problem = ResamplingProblem.of(src, dst, algorithm, attr)
            super().__init__(problem, IMPLEMENTATIONS, attr, engine, problem.algorithm)
