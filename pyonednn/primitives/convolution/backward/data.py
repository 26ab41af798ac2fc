"""The gradient of a 1x1 convolution's source: the GEMM, with the weights transposed.

Its results go to the pixels of diff_src that the forward pass read, and the others are zeroed.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyonednn import reference
from pyonednn.base.errors import invalid
from pyonednn.base.exporting import public
from pyonednn.base.integers import ceil_div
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
from pyonednn.planning import elementwise
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.gemm.arithmetic import Product, choose_panels
from pyonednn.planning.gemm.panels import Panels
from pyonednn.planning.gemm.stage import multiply
from pyonednn.planning.layer import Layer, flattened
from pyonednn.planning.packing import Packing
from pyonednn.planning.stand_ins import with_stand_ins
from pyonednn.planning.view import View
from pyonednn.primitives.convolution.backward import checks
from pyonednn.primitives.convolution.problem import (
    ConvolutionAlgorithm,
)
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
        if weights.dims[-diff_dst.ndim] > MAX_REDUCTION:
            raise invalid("weights' dims", weights.dims, "at most 2**21 outputs in each group")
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
class TransposedPanels(Packing):
    """Panels whose lanes are the weights' input channels."""

    panels: Panels

    @property
    def size(self) -> Size:
        return self.panels.size

    @property
    def plain_types(self) -> tuple[str, ...]:
        return self.panels.plain_types

    @property
    def plain_dims(self) -> tuple[Size, ...]:
        groups, outputs, inputs, *kernel = self.panels.plain_dims
        return (groups, inputs, outputs, *kernel)

    def __str__(self) -> str:
        return f"transposed {self.panels}"

    def pack(self, s: ScheduleBuilder, plain: View, packed: Word) -> None:
        self.panels.pack(s, self._transposed(plain), packed)

    def unpack(self, s: ScheduleBuilder, packed: Word, plain: View) -> None:
        self.panels.unpack(s, packed, self._transposed(plain))

    def _transposed(self, plain: View) -> View:
        *groups, outputs, inputs = range(len(plain.strides) - len(self.panels.kernel))
        return plain.with_axes((*groups, inputs, outputs, *range(inputs + 1, len(plain.strides))))


class _Reads(NamedTuple):
    """The outputs of one axis that are not in the padding, and the inputs that they read."""

    first_output: int
    first_input: int
    outputs: int
    stride: int

    @staticmethod
    def of(axis: Axis) -> "_Reads":
        pad_left = axis.pad_left
        first = ceil_div(pad_left, axis.stride)
        end = min(ceil_div(axis.input + pad_left, axis.stride), axis.output)
        if end <= first:
            return _Reads(0, 0, 0, 1)
        return _Reads(first, first * axis.stride - pad_left, end - first, axis.stride)

    def gaps(self, inputs: int) -> Iterator[tuple[int, int, int]]:
        """The inputs left unread, as (first, count, length), with the gaps a stride apart."""
        whole_strides = min(self.outputs, (inputs - self.first_input) // self.stride)
        rest = self.first_input + whole_strides * self.stride + (whole_strides < self.outputs)
        yield 0, 1, self.first_input
        yield self.first_input + 1, whole_strides, self.stride - 1
        yield rest, 1, inputs - rest


def _zero_unread(
    s: ScheduleBuilder, view: View, dims: Sequence[Size], reads: Sequence[_Reads]
) -> View:
    """Returns the view of the pixels that remain."""
    zero = View.constant(s, "s32", 0, len(dims) + 1)
    extents = list(dims)
    for axis, read in enumerate(reads, start=2):
        step = view.strides[axis]
        strided = view._replace(
            strides=(*view.strides[:axis], step * read.stride, *view.strides[axis + 1 :])
        )
        in_gaps = strided.with_axes((*range(len(dims)), None))
        for first, count, length in read.gaps(dims[axis]):
            extents[axis] = count
            gaps = in_gaps._replace(
                address=view.address + first * step, strides=(*strided.strides, step)
            )
            elementwise.copy(s, (*extents, length), zero, gaps)
        extents[axis] = read.outputs
        view = strided._replace(address=view.address + read.first_input * step)
    return view


def _product(problem: BackwardDataProblem, attr: PrimitiveAttr) -> Product:
    """The forward convolution's, with its channels swapped."""
    weights, spatial = problem.weights, len(problem.axes)
    *groups, outputs, inputs = weights.dims[:-spatial]
    channels = (math.prod(groups), inputs, outputs)
    return Product(problem.diff_dst.dtype, weights.dtype, attr, *channels, (1,) * spatial)


def init_conf(problem: BackwardDataProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    checks.require_pointwise(problem.axes)
    s = ScheduleBuilder(engine)
    reads = [_Reads.of(axis) for axis in problem.axes]
    product = _product(problem, attr)
    panels = choose_panels(s.isa, product)
    weights_desc, weights = TransposedPanels(panels).provide(s, problem.weights)

    dims = problem.diff_src.dims
    with with_stand_ins(
        s,
        View.of(s.buffer("diff_dst"), problem.diff_dst),
        problem.diff_dst.dims,
        Epilogue(View.of(s.buffer("diff_src"), problem.diff_src)),
        dims,
        lambda view: view.is_walkable(channel=1),
    ) as (diff_dst, output):
        src = diff_dst.at((0, 0, *(read.first_output for read in reads)))
        dst = _zero_unread(s, output.dst, dims, reads)
        order = (0, *range(2, len(dims)), 1)
        axes = tuple(map(Axis.pointwise, (dims[0], *(read.outputs for read in reads))))
        layer = Layer(axes, src.with_axes(order), Epilogue(dst.with_axes(order)))
        if all(axis.output for axis in axes):
            multiply(s, flattened(layer), product, panels, weights)
    return Plan(problem.descs(weights_desc), s.finish())


IMPLEMENTATIONS = (Implementation("backward_data_1x1", init_conf),)


@public
class ConvolutionBackwardData(primitive.Primitive):
    """`diff_src` from `diff_dst` and the weights. Kernels other than 1x1 raise `Unimplemented`."""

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
            super().__init__(problem, IMPLEMENTATIONS, attr, engine, ConvolutionAlgorithm.direct)
