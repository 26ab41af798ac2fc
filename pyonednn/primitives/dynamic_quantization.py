"""Quantization to u8 by a tensor's own range, as ONNX defines it. Only models use it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pyonednn.execution import primitive
from pyonednn.execution.arguments import Argument, Tensor
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning import elementwise
from pyonednn.planning.epilogue import Activate, Combine, Epilogue, Step
from pyonednn.planning.reducing import find_range
from pyonednn.planning.view import View
from pyonednn.reference.quantization import dynamic_quantization
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc

OUTPUTS = ("dst", "scale", "zero_point", "wide_zero_point")
"""The last three have one element each: an f32, a u8, and that u8 as the s32 that products take."""


@dataclass(frozen=True)
class DynamicQuantizationProblem:
    src: MemoryDesc
    outputs: tuple[MemoryDesc, ...]

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        return {"src": self.src, **dict(zip(OUTPUTS, self.outputs, strict=True))}

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterator[Argument]:
        return (Tensor(name, desc, output=name in OUTPUTS) for name, desc in descs.items())

    def run_reference(self, attr: PrimitiveAttr, src: Any, **_none_given: Any) -> Any:
        dst, scale, zero_point = dynamic_quantization(src)
        return dst, scale, zero_point, zero_point


def _choose_parameters(s: ScheduleBuilder, ends: View, scale: View, zero_point: View) -> None:
    """From the least and the greatest value. A NaN in either reaches the scale."""

    def number(value: float) -> View:
        return View.constant(s, "f32", value, 1)

    def computed(first: View, *steps: Step, into: View | None = None) -> View:
        into = into or View.scratch(s, "number", "f32", (1,))
        elementwise.apply(s, (1,), first, Epilogue(into, steps))
        return into

    least, greatest = (ends.at((index,)).with_axes((None,)) for index in (0, 1))
    low = computed(least, Combine("min", number(0)))
    span = computed(greatest, Combine("max", number(0)), Combine("sub", low))
    is_flat = computed(span, Combine("eq", number(0)))
    computed(span, Combine("div", number(255)), Combine("add", is_flat), into=scale)
    computed(low, Combine("div", scale), Activate("abs"), into=zero_point)


def init_conf(problem: DynamicQuantizationProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, descs, dims = ScheduleBuilder(engine), problem.reference_descs(), problem.src.dims
    src, dst, *numbers = (View.of(s.buffer(name), desc) for name, desc in descs.items())
    scale, zero_point, wide_zero_point = (view.with_axes((None,)) for view in numbers)
    if 0 in dims:
        _choose_parameters(s, View.constant(s, "f32", 0, 1), scale, zero_point)
    else:
        ends = View.scratch(s, "range", "f32", (2,))
        find_range(s, dims, src, ends)
        _choose_parameters(s, ends, scale, zero_point)
    elementwise.copy(s, (1,), zero_point, wide_zero_point)
    if 0 not in dims:
        divisor, _, shift = numbers
        elementwise.apply(s, dims, src, Epilogue(dst, (Combine("div", divisor),), shift))
    return Plan(descs, s.finish())


IMPLEMENTATIONS = (Implementation("dynamic_quantization", init_conf),)


class DynamicQuantization(primitive.Primitive):
    """`pyonednn.reference.quantization.dynamic_quantization` defines it."""

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """src is f32, and all tensors have its rank."""

        def __init__(
            self, *, src: MemoryDesc, attr: PrimitiveAttr, engine: Engine, **outputs: MemoryDesc
        ) -> None:
            problem = DynamicQuantizationProblem(src, tuple(outputs[name] for name in OUTPUTS))
            super().__init__(problem, IMPLEMENTATIONS, attr, engine)
