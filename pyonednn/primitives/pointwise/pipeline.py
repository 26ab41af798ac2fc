"""Plans `dst = quantize(post_ops(steps(dequantize(source))))`, for any layouts."""

from typing import NamedTuple, Self

from pyonednn.base.sizes import Size
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning import attributes, elementwise
from pyonednn.planning.boxes import nestable
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.stand_ins import with_stand_ins
from pyonednn.planning.view import View
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.memory import MemoryDesc


class Source(NamedTuple):
    """A tensor that stands for `(f32(values) - zero_point) * scale`."""

    values: View
    zero_point: View | None = None
    scale: View | None = None

    @classmethod
    def of(cls, s: ScheduleBuilder, attr: PrimitiveAttr, name: str, desc: MemoryDesc) -> Self:
        return cls(
            View.of(s.buffer(name), desc),
            attributes.zero_points(s, attr, name, desc.dims),
            attributes.scales(s, attr, name, desc.dims),
        )


def transform(
    s: ScheduleBuilder, dims: tuple[Size, ...], source: Source, epilogue: Epilogue
) -> None:
    """Dequantizes each element of `source` and runs the epilogue on it."""
    dequantizing = (("sub", source.zero_point), ("mul", source.scale))
    epilogue = epilogue.after(*(Combine(how, view) for how, view in dequantizing if view))
    nested = nestable([source.values, *epilogue.views()])

    def is_usable(view: View) -> bool:
        return nested or not view.blocks

    with with_stand_ins(s, source.values, dims, epilogue, dims, is_usable) as usable:
        elementwise.apply(s, dims, *usable)
