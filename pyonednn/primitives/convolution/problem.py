"""A checked forward convolution."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pyonednn import reference
from pyonednn.base.errors import invalid
from pyonednn.base.exporting import public
from pyonednn.base.parsing import Choice, parse_choice
from pyonednn.base.sizes import Size
from pyonednn.execution.arguments import Argument, Tensor, attr_arguments
from pyonednn.execution.tensor_checks import (
    MAX_REDUCTION,
    check_desc,
    check_factor_types,
    check_zero_points,
    output_desc,
)
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.geometry import Axis, Geometry, geometry_keywords, resolve_axes
from pyonednn.values.memory import MemoryDesc

_GROUPED = "grouped weights are (G, OC/G, IC/G, ...)"


@public
class ConvolutionAlgorithm(Choice):
    """All but `winograd_8bit` give the same bits, and `auto` takes the fastest of those."""

    auto = "auto"
    direct = "direct"
    winograd = "winograd"
    winograd_8bit = "winograd_8bit"

    @classmethod
    def _respell(cls, text: str) -> str:
        return text.removeprefix("convolution_")


@dataclass(frozen=True)
class ConvolutionProblem:
    """Only the weights' layout may still be "any"."""

    src: MemoryDesc
    weights: MemoryDesc
    bias: MemoryDesc | None
    dst: MemoryDesc
    axes: tuple[Axis, ...]
    algorithm: ConvolutionAlgorithm
    _noun: ClassVar[str] = "a convolution"

    @classmethod
    def of(
        cls,
        src: MemoryDesc,
        weights: MemoryDesc,
        bias: MemoryDesc | None,
        dst: object,
        geometry: Geometry,
        algorithm: str,
        attr: PrimitiveAttr,
    ) -> Self:
        src = check_desc("src", src, any_is="axb")
        weights = check_desc("weights", weights, packed=True)
        outputs = check_weights_shape(src.dims, weights.dims)
        check_factor_types(src.dtype, weights.dtype)
        axes, sizes = cls._resolve(src.dims[2:], weights.dims[2 - src.ndim :], geometry)
        if bias is not None:
            bias = check_desc("bias", bias, any_is="a")
            if bias.dims != (outputs,):
                raise invalid(
                    "bias's dims", bias.dims, f"({outputs},), one for each output channel"
                )
        dims = (src.dims[0], outputs, *sizes)
        problem = cls(
            src,
            weights,
            bias,
            output_desc("dst", dst, dims, like=src),
            axes,
            parse_choice("algorithm", algorithm, ConvolutionAlgorithm),
        )
        problem._check_attr(attr)
        return problem

    @staticmethod
    def _resolve(
        sizes: Sequence[Size], kernel: Sequence[Size], geometry: Geometry
    ) -> tuple[tuple[Axis, ...], list[Size]]:
        """The axes, and dst's spatial dims."""
        axes = resolve_axes(sizes, kernel, *geometry)
        return axes, [axis.output for axis in axes]

    @property
    def is_grouped(self) -> bool:
        """Whether the weights have a dim for groups, though it may be 1."""
        return self.weights.ndim > self.src.ndim

    @property
    def groups(self) -> int:
        return self.weights.dims[0] if self.is_grouped else 1

    @property
    def inputs(self) -> int:
        """Input channels in each group."""
        return self.src.dims[1] // self.groups

    @property
    def outputs(self) -> int:
        """Output channels in each group."""
        return self.dst.dims[1] // self.groups

    @property
    def kernel(self) -> tuple[int, ...]:
        return tuple([axis.kernel for axis in self.axes])

    @property
    def is_int8(self) -> bool:
        return self.src.dtype.is_integer

    def _check_attr(self, attr: PrimitiveAttr) -> None:
        per_output = 0b11 if self.is_grouped else 0b1
        hint = f"one value for each output channel is mask {per_output} here"
        attr.check_masks(
            self._noun,
            scales={"src": (0,), "weights": (0, per_output), "dst": (0,)},
            zero_points={"src": (0, 2), "weights": (0, per_output), "dst": (0, 2)},
            hints={"weights": f"{_GROUPED}, so {hint}" if self.is_grouped else hint},
        )
        check_zero_points(attr, self.descs(self.weights))
        attr.post_ops.check(self.dst, int8=self.is_int8)

    def descs(self, weights: MemoryDesc) -> dict[str, MemoryDesc]:
        """Its tensors, with the weights in the layout that a plan chose."""
        bias = {} if self.bias is None else {"bias": self.bias}
        return {"src": self.src, "weights": weights, **bias, "dst": self.dst}

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterator[Argument]:
        yield Tensor("src", descs["src"])
        yield Tensor("weights", descs["weights"], hint=_GROUPED if self.is_grouped else "")
        if "bias" in descs:
            yield Tensor("bias", descs["bias"])
        yield Tensor("dst", descs["dst"], output=True, accumulates=attr.post_ops.has_sum)
        yield from attr_arguments(attr, descs)

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        return self.descs(check_desc("weights", self.weights, any_is="abx"))

    def run_reference(self, attr: PrimitiveAttr, **arguments: Any) -> Any:
        return reference.convolution(
            dtype=self.dst.dtype, attr=attr, **geometry_keywords(self.axes), **arguments
        )


def check_weights_shape(src: tuple[Size, ...], weights: tuple[Size, ...]) -> Size:
    """Raises unless the weights' dims suit the source's. Returns the number of output channels."""
    if not 3 <= len(src) <= 5:
        raise invalid("src's dims", src, "(N, C) and 1 to 3 spatial dims")
    if len(weights) - len(src) not in (0, 1) or 0 in weights:
        expected = f"(OC, IC) or (G, OC/G, IC/G), then {len(src) - 2} kernel dims, and none of 0"
        raise invalid("weights' dims", weights, expected)
    is_grouped = len(weights) > len(src)
    groups, outputs, inputs, *kernel = weights if is_grouped else (1, *weights)
    if groups * inputs != src[1]:
        expected = f"{src[1]} input channels in all, as src {src} has"
        implied, rest = divmod(src[1], inputs)
        if not is_grouped and implied and not rest and outputs % implied == 0:
            regrouped = (implied, outputs // implied, inputs, *kernel)
            expected += f"; {_GROUPED}, so for {implied} groups reshape them to {regrouped}"
        raise invalid("weights' dims", weights, expected)
    if inputs * math.prod(kernel) > MAX_REDUCTION:
        raise invalid("weights' dims", weights, "at most 2**21 weights for each output channel")
    return groups * outputs
