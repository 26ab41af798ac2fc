"""The deconvolution primitive: a convolution's arguments and epilogue, on its transpose."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from pyonednn import reference
from pyonednn.base.exporting import public
from pyonednn.base.isa import VECTOR_ISAS, Isa
from pyonednn.base.sizes import Size
from pyonednn.execution import primitive
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.primitives.convolution import direct
from pyonednn.primitives.convolution.layer import convolution_layer, product_of
from pyonednn.primitives.convolution.problem import ConvolutionAlgorithm, ConvolutionProblem
from pyonednn.primitives.convolution.transposed import planner
from pyonednn.primitives.convolution.transposed.weights import PhasedWeights
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import (
    Axis,
    Geometry,
    PerAxis,
    resolve_transposed_axes,
    transposed_geometry_keywords,
)
from pyonednn.values.memory import MemoryDesc


class DeconvolutionProblem(ConvolutionProblem):
    """Its axes are those of the convolution that it transposes, whose input is dst."""

    _noun = "a deconvolution"

    @staticmethod
    def _resolve(
        sizes: Sequence[Size], kernel: Sequence[Size], geometry: Geometry
    ) -> tuple[tuple[Axis, ...], list[Size]]:
        axes = resolve_transposed_axes(sizes, kernel, *geometry)
        return axes, [axis.input for axis in axes]

    def run_reference(self, attr: PrimitiveAttr, **arguments: Any) -> Any:
        geometry = transposed_geometry_keywords(self.axes)
        return reference.deconvolution(dtype=self.dst.dtype, attr=attr, **geometry, **arguments)


def _implementation(
    name: str, choose: planner.ChooseLayout, isas: Sequence[str] = VECTOR_ISAS
) -> Implementation:
    def layout_for(problem: DeconvolutionProblem, attr: PrimitiveAttr, isa: Isa) -> PhasedWeights:
        product, given = product_of(problem, attr), problem.weights.packed
        return planner.phased_weights(choose, isa, product, problem.axes, given)

    def weights_desc(
        problem: DeconvolutionProblem, attr: PrimitiveAttr, engine: Engine
    ) -> MemoryDesc:
        return layout_for(problem, attr, engine.required_isa).resolving(problem.weights)

    def init_conf(problem: DeconvolutionProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
        s, layout = ScheduleBuilder(engine), layout_for(problem, attr, engine.required_isa)
        desc, weights = layout.provide(s, problem.weights)
        with convolution_layer(s, problem, attr) as layer:
            if 0 not in problem.dst.dims:
                planner.multiply_transposed(s, layer, product_of(problem, attr), layout, weights)
        return Plan(problem.descs(desc), s.finish())

    return Implementation(name, init_conf, isas, weights_desc)


IMPLEMENTATIONS = (
    _implementation("depthwise", planner.depthwise_layout),
    _implementation("amx", direct.choose_layout, (Isa.avx512_core_amx,)),
    _implementation("direct", direct.choose_layout),
)


@public
class DeconvolutionForward(primitive.Primitive):
    """The transposed convolution, with a bias and post-ops, in 1 to 3 spatial dims."""

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """Weights are (OC, IC, ...), or (G, OC/G, IC/G, ...) with groups.

        Each output size is `(input - 1) * stride + window - padding_l - padding_r`, and a negative
        `padding_r` adds outputs. `dst` may be just a data type. `dilates` counts the gaps between
        taps, so 0 is dense.
        """

        src_desc = primitive.TensorDesc()
        weights_desc = primitive.TensorDesc()
        bias_desc = primitive.OptionalTensorDesc()
        dst_desc = primitive.TensorDesc()

        def __init__(
            self,
            *,
            src: MemoryDesc,
            weights: MemoryDesc,
            bias: MemoryDesc | None = None,
            dst: MemoryDesc | DTypeLike,
            strides: PerAxis = 1,
            dilates: PerAxis = 0,
            padding_l: PerAxis = 0,
            padding_r: PerAxis | None = None,
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            attr, algorithm = primitive.checked_attr(attr), ConvolutionAlgorithm.direct
            geometry = (strides, dilates, padding_l, padding_r)
            problem = DeconvolutionProblem.of(src, weights, bias, dst, geometry, algorithm, attr)
            super().__init__(problem, IMPLEMENTATIONS, attr, engine, algorithm)
