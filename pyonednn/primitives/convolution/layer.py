"""What every forward implementation starts from: the product, and the layer with its epilogue."""

from contextlib import AbstractContextManager

from pyonednn.base.sizes import Size
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning import attributes, parameters
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.gemm.arithmetic import Product
from pyonednn.planning.layer import Layer, open_layer
from pyonednn.planning.view import View
from pyonednn.primitives.convolution.problem import ConvolutionProblem
from pyonednn.values.attributes import PrimitiveAttr


def product_of(problem: ConvolutionProblem, attr: PrimitiveAttr) -> Product:
    weights, last = problem.weights, problem.axes[-1]
    return Product(
        problem.src.dtype,
        weights.dtype,
        attr,
        problem.groups,
        problem.outputs,
        problem.inputs,
        problem.kernel,
        taps_touch=last.dilation == 1 and last.stride <= last.kernel,
        may_stagger=weights.is_any or weights.packed is not None,
    )


def convolution_layer(
    s: ScheduleBuilder, problem: ConvolutionProblem, attr: PrimitiveAttr
) -> AbstractContextManager[Layer]:
    """Its epilogue takes an exact accumulator through the scales, the bias and the attributes."""
    on_dst = (None, 0, *[None] * len(problem.axes))
    steps = []
    if scale := _product_scale(s, attr, problem.dst.dims[1]):
        steps.append(Combine("mul", scale.with_axes(on_dst)))
    if problem.bias is not None:
        steps.append(Combine("add", View.of(s.buffer("bias"), problem.bias).with_axes(on_dst)))
    epilogue = attributes.output_epilogue(s, attr, problem.dst).after(*steps)
    return open_layer(s, problem.src, problem.dst, problem.axes, epilogue)


def _product_scale(s: ScheduleBuilder, attr: PrimitiveAttr, outputs: Size) -> View | None:
    count = outputs if attr.scales.get("weights") else 1
    factors = [
        View.dense(s.buffer(f"scales.{name}"), "f32", (length,))
        for name, length in (("weights", count), ("src", 1))
        if name in attr.scales
    ]
    if len(factors) < 2:
        return factors[0] if factors else None
    with s.once():
        product = View.scratch(s, "scales", "f32", (count,))
        parameters.fold(s, (count,), factors[0], Epilogue(product, (Combine("mul", factors[1]),)))
    return product
