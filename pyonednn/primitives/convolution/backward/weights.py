"""The gradient of a convolution's weights and bias: the primitive and its checks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import DTypeLike

from pyonednn import reference
from pyonednn.base.exporting import public
from pyonednn.execution import primitive
from pyonednn.execution.arguments import Argument, Tensor
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.execution.tensor_checks import check_desc, check_no_arithmetic, output_desc
from pyonednn.planning import elementwise
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.layer import flattened, open_layer
from pyonednn.planning.view import View
from pyonednn.primitives.convolution.backward import checks
from pyonednn.primitives.convolution.backward.outer_products import Result, sum_outer_products
from pyonednn.primitives.convolution.problem import ConvolutionAlgorithm
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import Axis, Geometry, PerAxis, geometry_keywords
from pyonednn.values.memory import MemoryDesc


@dataclass(frozen=True)
class BackwardWeightsProblem:
    """No layout is "any"."""

    src: MemoryDesc
    diff_dst: MemoryDesc
    diff_weights: MemoryDesc
    diff_bias: MemoryDesc | None
    axes: tuple[Axis, ...]

    @staticmethod
    def of(
        src: MemoryDesc,
        diff_dst: MemoryDesc,
        diff_weights: MemoryDesc,
        diff_bias: Any,
        geometry: Geometry,
    ) -> "BackwardWeightsProblem":
        src = check_desc("src", src, any_is="axb")
        diff_dst = check_desc("diff_dst", diff_dst, any_is="axb")
        plain = check_desc("diff_weights", diff_weights, any_is="abx")
        axes = checks.forward_axes(src, plain, diff_dst, geometry)
        if diff_weights.is_any and not checks.is_1x1(axes):
            plain = MemoryDesc(plain.dims, plain.dtype, "abxc" if plain.ndim > src.ndim else "axb")
        diff_weights = plain
        if diff_bias is not None:
            row = MemoryDesc(diff_dst.dims[1:2], "f32")
            diff_bias = output_desc("diff_bias", diff_bias, row.dims, like=row)
        problem = BackwardWeightsProblem(src, diff_dst, diff_weights, diff_bias, axes)
        checks.check_types({"src": src, "diff_dst": diff_dst}, problem.results)
        return problem

    @property
    def results(self) -> dict[str, MemoryDesc]:
        bias = {} if self.diff_bias is None else {"diff_bias": self.diff_bias}
        return {"diff_weights": self.diff_weights, **bias}

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterator[Argument]:
        return (Tensor(name, desc, output=name in self.results) for name, desc in descs.items())

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        return {"src": self.src, "diff_dst": self.diff_dst, **self.results}

    def run_reference(self, attr: PrimitiveAttr, **arguments: Any) -> Any:
        both = reference.convolution_backward_weights(
            arguments["src"],
            arguments["diff_dst"],
            self.diff_weights.dims,
            dtype=self.diff_weights.dtype,
            bias_dtype=(self.diff_bias or self.diff_weights).dtype,
            **geometry_keywords(self.axes),
        )
        return both[0] if self.diff_bias is None else both


def init_conf(problem: BackwardWeightsProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, rank = ScheduleBuilder(engine), problem.diff_dst.ndim
    weights = problem.diff_weights
    outputs = weights.ndim - rank
    taps = [axis for axis in range(outputs + 2, weights.ndim) if weights.dims[axis] > 1]
    order = (0 if outputs else None, *taps, outputs, outputs + 1)
    results = [
        Result(
            View.of(s.buffer("diff_weights"), weights).with_axes(order),
            tuple([1 if axis is None else weights.dims[axis] for axis in order]),
        )
    ]
    if problem.diff_bias is not None:
        bias = View.of(s.buffer("diff_bias"), problem.diff_bias)
        results.append(Result(bias, problem.diff_bias.dims))

    if problem.diff_dst.size:
        # As a layer, src is multiplied by diff_dst, into a sum that has no spatial axes.
        diff_dst = View.of(s.buffer("diff_dst"), problem.diff_dst)
        product = Epilogue(View(0, "f32", (0,) * rank), (Combine("mul", diff_dst),))
        with open_layer(s, problem.src, problem.diff_dst, problem.axes, product) as layer:
            axes, src, product = flattened(layer)
            _, diff_dst = product.views()
            sum_outer_products(s, axes, src, diff_dst, *results)
    else:
        for view, dims in results:
            elementwise.copy(s, dims, View.constant(s, "s32", 0, len(dims)), view)
    return Plan(problem.reference_descs(), s.finish())


IMPLEMENTATIONS_1X1 = (Implementation("backward_weights_1x1", init_conf),)
IMPLEMENTATIONS = (Implementation("backward_weights", init_conf),)


@public
class ConvolutionBackwardWeights(primitive.Primitive):
    """`diff_weights`, or `(diff_weights, diff_bias)`.

    Sums are taken in f32, in an order that is the same at every run on one engine. Scratch grows
    with the weights and the threads, but not with the batch or the image.
    """

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """Dims and geometry are the forward convolution's, and the types are floats.

        `diff_weights` is never packed: layout "any" puts its input channels last, which is the
        fastest. `diff_bias` may be just a data type. Of the attributes, only the scratchpad mode
        applies.
        """

        src_desc = primitive.TensorDesc()
        diff_dst_desc = primitive.TensorDesc()
        diff_weights_desc = primitive.TensorDesc()
        diff_bias_desc = primitive.OptionalTensorDesc()

        def __init__(
            self,
            *,
            src: MemoryDesc,
            diff_dst: MemoryDesc,
            diff_weights: MemoryDesc,
            diff_bias: MemoryDesc | DTypeLike | None = None,
            strides: PerAxis = 1,
            dilates: PerAxis = 0,
            padding_l: PerAxis = 0,
            padding_r: PerAxis | None = None,
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            check_no_arithmetic(primitive.checked_attr(attr), "a gradient")
            geometry = (strides, dilates, padding_l, padding_r)
            problem = BackwardWeightsProblem.of(src, diff_dst, diff_weights, diff_bias, geometry)
            choices = IMPLEMENTATIONS_1X1 if checks.is_1x1(problem.axes) else IMPLEMENTATIONS
            super().__init__(problem, choices, attr, engine, ConvolutionAlgorithm.direct)
