"""What every forward implementation starts from: the layer, and the quantization of its inputs."""

from contextlib import AbstractContextManager

from pyonednn.base.isa import Isa
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import attributes, elementwise
from pyonednn.planning.band import Conversion, narrowed
from pyonednn.planning.epilogue import Accumulate, Combine, Epilogue
from pyonednn.planning.layer import Layer, open_layer
from pyonednn.planning.view import View
from pyonednn.primitives.convolution.problem import ConvolutionProblem
from pyonednn.values.attributes import PrimitiveAttr


def convolution_layer(
    s: ScheduleBuilder, isa: Isa, problem: ConvolutionProblem, attr: PrimitiveAttr
) -> AbstractContextManager[Layer]:
    """Its epilogue takes an exact accumulator through the scales, the bias and the attributes."""
    on_dst = (None, 0, *[None] * len(problem.axes))
    steps = []
    if scale := _product_scale(s, isa, attr, problem.dst.dims[1]):
        steps.append(Combine("mul", scale.with_axes(on_dst)))
    if problem.bias is not None:
        steps.append(Combine("add", View.of(s.buffer("bias"), problem.bias).with_axes(on_dst)))
    epilogue = attributes.output_epilogue(s, isa, attr, problem.dst).after(*steps)
    return open_layer(s, isa, problem.src, problem.dst, problem.axes, epilogue)


def _product_scale(s: ScheduleBuilder, isa: Isa, attr: PrimitiveAttr, outputs: int) -> View | None:
    count = outputs if attr.scales.get("weights") else 1
    factors = [
        View.dense(s.buffer(f"scales.{name}"), "f32", (length,))
        for name, length in (("weights", count), ("src", 1))
        if name in attr.scales
    ]
    if len(factors) < 2:
        return factors[0] if factors else None
    product = View.scratch(s, "scales", "f32", (count,))
    fold = Epilogue(product, (Combine("mul", factors[1]),))
    elementwise.apply(s, isa, (count,), factors[0], fold)
    return product


def zero_points(s: ScheduleBuilder, attr: PrimitiveAttr, name: str, channels: int) -> View | None:
    """Those of src or of the weights, on one axis of `channels`."""
    if name not in attr.zero_points:
        return None
    count = channels if attr.zero_points[name] else 1
    return View.dense(s.buffer(f"zero_points.{name}"), "s32", (count,))


def summed(s: ScheduleBuilder, isa: Isa, name: str, count: int, terms: list[Accumulate]) -> View:
    """A new scratch region of `count` s32, each the sum of the terms."""
    total = View.scratch(s, name, "s32", (count,))
    zero = View.constant(s, "s32", 0, 1)
    elementwise.apply(s, isa, (count,), zero, Epilogue(total, tuple(terms)))
    return total


def widening(
    s: ScheduleBuilder, isa: Isa, problem: ConvolutionProblem, attr: PrimitiveAttr
) -> Conversion:
    """To s16 or f32. s16 has room to subtract the zero point, so nothing needs compensating."""
    if not problem.is_int8:
        return Conversion("f32")
    channels = problem.src.dims[1]
    if zero_point := zero_points(s, attr, "src", channels):
        zero_point = narrowed(s, isa, zero_point, "s16", channels)
    return Conversion("s16", zero_point, zero_point)


def as_bytes(
    s: ScheduleBuilder,
    isa: Isa,
    problem: ConvolutionProblem,
    attr: PrimitiveAttr,
    dtype: str,
    negated_sums: Word,
    count: int,
) -> tuple[Conversion, View | None]:
    """To u8 or s8, with the compensation for `count` sums of weights. src has one zero point."""
    zero_point = zero_points(s, attr, "src", 1)
    shift = View.constant(s, "s32", 128, 1) if problem.src.dtype != dtype else None
    sums = View(negated_sums, "s32", (4,))
    terms = [Accumulate(sums, level) for level in (zero_point, shift) if level]
    compensation = summed(s, isa, "compensation", count, terms) if terms else None
    # In a byte, subtracting 128 is adding it.
    narrow = [view and view._replace(dtype=dtype) for view in (zero_point, shift)]
    return Conversion(dtype, *narrow), compensation
