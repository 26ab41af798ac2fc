"""A checked pooling."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pyonednn import reference
from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.exporting import public
from pyonednn.base.parsing import Choice, parse_choice
from pyonednn.base.sizes import MAX_DIM, Size, maximum
from pyonednn.execution.arguments import Argument, Tensor, attr_arguments
from pyonednn.execution.tensor_checks import check_desc, check_zero_points, output_desc
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.geometry import Axis, Geometry, PerAxis, geometry_keywords, resolve_axes
from pyonednn.values.memory import MemoryDesc


@public
class PoolingAlgorithm(Choice):
    """`max` ignores padding and NaN; a window of padding alone gives src's lowest finite value.

    An average divides by the kernel's volume, or by the number of taps that are not in padding.
    """

    max = "max"
    avg_include_padding = "avg_include_padding"
    avg_exclude_padding = "avg_exclude_padding"

    @classmethod
    def _respell(cls, text: str) -> str:
        return text.removeprefix("pooling_")


def may_miss_input(axis: Axis) -> bool:
    """Whether a window can end before the input, start after it, or step over it."""
    steps_over = axis.dilation > 1 and axis.kernel > 1 and axis.dilation > axis.input
    return axis.output > 0 and (steps_over or maximum(axis.pad_left, axis.pad_right) >= axis.extent)


@dataclass(frozen=True)
class PoolingProblem:
    """No layout is "any"."""

    src: MemoryDesc
    dst: MemoryDesc
    axes: tuple[Axis, ...]
    algorithm: PoolingAlgorithm

    @staticmethod
    def of(
        src: MemoryDesc,
        dst: object,
        kernel: PerAxis,
        geometry: Geometry,
        algorithm: str,
        attr: PrimitiveAttr,
    ) -> "PoolingProblem":
        src = check_desc("src", src, any_is="axb")
        if not 3 <= src.ndim <= 5:
            raise invalid("src's dims", src.dims, "(N, C) and 1 to 3 spatial dims")
        axes = resolve_axes(src.dims[2:], kernel, *geometry, pooling=True)
        dims = (*src.dims[:2], *(axis.output for axis in axes))
        problem = PoolingProblem(
            src,
            output_desc("dst", dst, dims, like=src),
            axes,
            parse_choice("algorithm", algorithm, PoolingAlgorithm),
        )
        if problem.volume > MAX_DIM:
            raise invalid("kernel", kernel, "fewer than 2**31 taps in all")
        excludes_padding = problem.algorithm is PoolingAlgorithm.avg_exclude_padding
        if excludes_padding and any(map(may_miss_input, axes)):
            raise InvalidArguments(
                "avg_exclude_padding: a window may lie wholly in the padding; expected padding "
                "shorter than the window, and dilates below the input's size"
            )
        masks = dict.fromkeys(("src", "dst"), (0, 2))
        attr.check_masks("pooling", scales=masks, zero_points=masks)
        check_zero_points(attr, problem.reference_descs())
        attr.post_ops.check(problem.dst)
        return problem

    @property
    def volume(self) -> Size:
        """The taps of a window, with those in padding."""
        return math.prod(axis.kernel for axis in self.axes)

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterator[Argument]:
        yield Tensor("src", self.src)
        yield Tensor("dst", self.dst, output=True, accumulates=attr.post_ops.has_sum)
        yield from attr_arguments(attr, descs)

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        return {"src": self.src, "dst": self.dst}

    def run_reference(self, attr: PrimitiveAttr, **arguments: Any) -> Any:
        return reference.pooling(
            algorithm=self.algorithm,
            kernel=[axis.kernel for axis in self.axes],
            dtype=self.dst.dtype,
            attr=attr,
            **geometry_keywords(self.axes),
            **arguments,
        )
