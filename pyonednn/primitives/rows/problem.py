"""What the row primitives ask of their tensors and attributes, and how they reach their rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pyonednn.base.errors import invalid
from pyonednn.base.sizes import Size
from pyonednn.execution.arguments import Argument, Tensor, attr_arguments
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.execution.tensor_checks import check_desc, check_zero_points
from pyonednn.planning import attributes
from pyonednn.planning.boxes import nestable
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.row_stage import RowWork, over_rows
from pyonednn.planning.rows import Terms
from pyonednn.planning.stand_ins import with_stand_ins
from pyonednn.planning.view import View
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.memory import MemoryDesc


@dataclass(frozen=True)
class RowProblem:
    """No layout is "any"."""

    src: MemoryDesc
    dst: MemoryDesc

    def check(self, primitive: str, attr: PrimitiveAttr) -> None:
        """src and dst take scales and zero points, with any mask."""
        masks = dict.fromkeys(("src", "dst"), range(1 << self.dst.ndim))
        attr.check_masks(primitive, scales=masks, zero_points=masks)
        check_zero_points(attr, self.reference_descs())
        attr.post_ops.check(self.dst)

    @property
    def in_place(self) -> tuple[str, ...]:
        return ("src",)

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterator[Argument]:
        yield from (Tensor(name, desc) for name, desc in descs.items() if name != "dst")
        has_sum = attr.post_ops.has_sum
        yield Tensor("dst", self.dst, output=True, in_place=self.in_place, accumulates=has_sum)
        yield from attr_arguments(attr, descs)

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        return {"src": self.src, "dst": self.dst}


@dataclass(frozen=True)
class NormalizationProblem(RowProblem):
    scale: MemoryDesc | None
    shift: MemoryDesc | None
    epsilon: float

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        descs = {"src": self.src, "scale": self.scale, "shift": self.shift, "dst": self.dst}
        return {name: desc for name, desc in descs.items() if desc is not None}

    def affine(self, s: ScheduleBuilder, axis: int) -> list[Combine]:
        """The scale and the shift, which lie along `axis`."""
        axes = [0 if other == axis else None for other in range(self.src.ndim)]
        return [
            Combine(how, View.of(s.buffer(name), desc).with_axes(axes))
            for how, name, desc in (("mul", "scale", self.scale), ("add", "shift", self.shift))
            if desc is not None
        ]


def affine_desc(name: str, given: object, length: Size, meaning: str) -> MemoryDesc | None:
    if given is None:
        return None
    desc = check_desc(name, given, any_is="a")
    if desc.dims != (length,):
        raise invalid(f"{name}'s dims", desc.dims, f"{(length,)}, {meaning}")
    return desc


def dequantized(s: ScheduleBuilder, attr: PrimitiveAttr, src: MemoryDesc) -> Terms:
    """On src's axes."""
    zero_point = attributes.zero_points(s, attr, "src", src.dims)
    scale = attributes.scales(s, attr, "src", src.dims)
    steps = [Combine(how, view) for how, view in (("sub", zero_point), ("mul", scale)) if view]
    return Terms(View.of(s.buffer("src"), src), tuple(steps))


def along_axis(
    s: ScheduleBuilder,
    attr: PrimitiveAttr,
    src: MemoryDesc,
    axis: int,
    epilogue: Epilogue,
    work: RowWork,
) -> None:
    """For a dst that has src's dims."""
    terms = dequantized(s, attr, src)
    order = sorted(range(src.ndim), key=lambda other: other == axis)
    nested = nestable([terms.view, *epilogue.views()])

    def is_usable(view: View) -> bool:
        return not view.blocks or (nested and not view.blocks_of(axis))

    def turned(view: View) -> View:
        return view.with_axes(order)

    with with_stand_ins(s, terms.view, src.dims, epilogue, src.dims, is_usable) as (view, usable):
        dims = [src.dims[other] for other in order]
        over_rows(s, dims, terms._replace(view=view).map(turned), usable.map(turned), work)
