"""The gradient of a convolution's source: its transpose, with the weights' channels swapped."""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pyonednn import reference
from pyonednn.base.errors import invalid
from pyonednn.base.exporting import public
from pyonednn.base.sizes import Size
from pyonednn.execution import primitive
from pyonednn.execution.arguments import Argument, Tensor
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.execution.tensor_checks import (
    MAX_REDUCTION,
    check_desc,
    check_no_arithmetic,
    output_desc,
)
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.gemm.arithmetic import Product, choose_panels
from pyonednn.planning.layer import open_layer
from pyonednn.planning.packing import Packing
from pyonednn.planning.view import View
from pyonednn.primitives.convolution.backward import checks
from pyonednn.primitives.convolution.problem import (
    ConvolutionAlgorithm,
)
from pyonednn.primitives.convolution.transposed import planner
from pyonednn.primitives.convolution.transposed.weights import PhasedWeights
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import Axis, Geometry, PerAxis, geometry_keywords
from pyonednn.values.memory import MemoryDesc


@dataclass(frozen=True)
class BackwardDataProblem:
    """Only the weights' layout may still be "any"."""

    diff_dst: MemoryDesc
    weights: MemoryDesc
    diff_src: MemoryDesc
    axes: tuple[Axis, ...]

    @staticmethod
    def of(
        diff_dst: MemoryDesc,
        weights: MemoryDesc,
        diff_src: MemoryDesc,
        geometry: Geometry,
    ) -> "BackwardDataProblem":
        diff_dst = check_desc("diff_dst", diff_dst, any_is="axb")
        weights = check_desc("weights", weights, packed=True)
        diff_src = check_desc("diff_src", diff_src, packed=True)
        axes = checks.forward_axes(diff_src, weights, diff_dst, geometry)
        if weights.dims[-diff_dst.ndim] * math.prod(axis.kernel for axis in axes) > MAX_REDUCTION:
            expected = "at most 2**21 weights for each input channel"
            raise invalid("weights' dims", weights.dims, expected)
        checks.check_types({"diff_dst": diff_dst, "weights": weights}, {"diff_src": diff_src})
        diff_src = output_desc("diff_src", diff_src, diff_src.dims, like=diff_dst)
        return BackwardDataProblem(diff_dst, weights, diff_src, axes)

    def descs(self, weights: MemoryDesc) -> dict[str, MemoryDesc]:
        return {"diff_dst": self.diff_dst, "weights": weights, "diff_src": self.diff_src}

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterator[Argument]:
        return (Tensor(name, desc, output=name == "diff_src") for name, desc in descs.items())

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        return self.descs(check_desc("weights", self.weights, any_is="abx"))

    def run_reference(self, attr: PrimitiveAttr, in_float64: bool = False, **arguments: Any) -> Any:
        return reference.convolution_backward_data(
            arguments["diff_dst"],
            arguments["weights"],
            self.diff_src.dims,
            dtype=self.diff_src.dtype,
            in_float64=in_float64,
            **geometry_keywords(self.axes),
        )


@dataclass(frozen=True)
class SwappedChannels(Packing):
    """A layout whose output channels are the weights' input channels."""

    layout: PhasedWeights

    @property
    def size(self) -> Size:
        return self.layout.size

    @property
    def plain_types(self) -> tuple[str, ...]:
        return self.layout.plain_types

    @property
    def plain_dims(self) -> tuple[Size, ...]:
        groups, outputs, inputs, *kernel = self.layout.plain_dims
        return (groups, inputs, outputs, *kernel)

    def __str__(self) -> str:
        return f"transposed {self.layout}"

    def pack(self, s: ScheduleBuilder, plain: View, packed: Word) -> None:
        self.layout.pack(s, self._transposed(plain), packed)

    def unpack(self, s: ScheduleBuilder, packed: Word, plain: View) -> None:
        self.layout.unpack(s, packed, self._transposed(plain))

    def _transposed(self, plain: View) -> View:
        *groups, outputs, inputs = range(len(plain.strides) - len(self.layout.kernel))
        return plain.with_axes((*groups, inputs, outputs, *range(inputs + 1, len(plain.strides))))


def _product(problem: BackwardDataProblem, attr: PrimitiveAttr) -> Product:
    """The forward convolution's, with its channels swapped."""
    weights, spatial = problem.weights, len(problem.axes)
    *groups, outputs, inputs = weights.dims[:-spatial]
    channels = (math.prod(groups), inputs, outputs)
    return Product(problem.diff_dst.dtype, weights.dtype, attr, *channels, weights.dims[-spatial:])


def _init_conf(
    choose: planner.ChooseLayout, problem: BackwardDataProblem, attr: PrimitiveAttr, engine: Engine
) -> Plan:
    s, product = ScheduleBuilder(engine), _product(problem, attr)
    layout = planner.phased_weights(choose, s.isa, product, problem.axes)
    weights_desc, weights = SwappedChannels(layout).provide(s, problem.weights)
    diff_dst, diff_src = problem.diff_dst, problem.diff_src
    store = Epilogue(View.of(s.buffer("diff_src"), diff_src))
    with open_layer(s, diff_dst, diff_src, problem.axes, store, ("diff_dst", "diff_src")) as layer:
        if 0 not in diff_src.dims:
            planner.multiply_transposed(s, layer, product, layout, weights)
    return Plan(problem.descs(weights_desc), s.finish())


_ON_THE_GEMM = functools.partial(_init_conf, choose_panels)
IMPLEMENTATIONS_1X1 = (Implementation("backward_data_1x1", _ON_THE_GEMM),)
IMPLEMENTATIONS = (
    Implementation(
        "backward_data_depthwise", functools.partial(_init_conf, planner.depthwise_layout)
    ),
    Implementation("backward_data", _ON_THE_GEMM),
)


@public
class ConvolutionBackwardData(primitive.Primitive):
    """`diff_src` from `diff_dst` and the weights."""

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """Dims and geometry are the forward convolution's, and the types are floats.

        Weights in layout "any" are packed otherwise than for the forward pass. `diff_src` in
        layout "any" follows `diff_dst`. Of the attributes, only the scratchpad mode applies.
        """

        diff_dst_desc = primitive.TensorDesc()
        weights_desc = primitive.TensorDesc()
        diff_src_desc = primitive.TensorDesc()

        def __init__(
            self,
            *,
            diff_dst: MemoryDesc,
            weights: MemoryDesc,
            diff_src: MemoryDesc,
            strides: PerAxis = 1,
            dilates: PerAxis = 0,
            padding_l: PerAxis = 0,
            padding_r: PerAxis | None = None,
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            check_no_arithmetic(primitive.checked_attr(attr), "a gradient")
            geometry = (strides, dilates, padding_l, padding_r)
            problem = BackwardDataProblem.of(diff_dst, weights, diff_src, geometry)
            choices = IMPLEMENTATIONS_1X1 if checks.is_1x1(problem.axes) else IMPLEMENTATIONS
            super().__init__(problem, choices, attr, engine, ConvolutionAlgorithm.direct)
