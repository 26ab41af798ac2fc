"""Reorder: a copy between any two layouts and types, which may quantize or dequantize."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyonednn import reference
from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.exporting import public
from pyonednn.execution import primitive
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.execution.tensor_checks import check_desc, output_desc
from pyonednn.planning.attributes import masked_dims, output_epilogue
from pyonednn.planning.packing import Packing, unpacked
from pyonednn.planning.view import View
from pyonednn.primitives.pointwise.pipeline import Source, transform
from pyonednn.primitives.pointwise.problem import PointwiseProblem
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import Memory, MemoryDesc


@dataclass(frozen=True)
class ReorderProblem(PointwiseProblem):
    """Either side may be packed weights."""

    src: MemoryDesc

    @staticmethod
    def of(src: MemoryDesc, dst: Any, attr: PrimitiveAttr) -> "ReorderProblem":
        for name, desc in (("src", src), ("dst", dst)):
            if isinstance(desc, MemoryDesc) and desc.is_any:
                raise invalid(name, desc, "a definite layout, such as a primitive descriptor chose")
        src = check_desc("src", src, packed=True)
        if isinstance(dst, MemoryDesc) and dst.packed is not None and dst.dims == src.dims:
            if attr.post_ops:
                raise invalid("attr.post_ops", attr.post_ops, "none, since dst is packed")
        else:
            dst = output_desc("dst", dst, src.dims, like=_plain(src))
        problem = ReorderProblem(dst=dst, src=src)
        problem.check("a reorder", attr)
        return problem

    @property
    def sources(self) -> dict[str, MemoryDesc]:
        return {"src": self.src}

    def run_reference(self, attr: PrimitiveAttr, **arguments: Any) -> Any:
        return reference.reorder(dtype=self.dst.dtype, attr=attr, **arguments)


def _plain(desc: MemoryDesc) -> MemoryDesc:
    return desc if desc.packed is None else MemoryDesc(desc.dims, desc.dtype)


def init_conf(problem: ReorderProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, dims = ScheduleBuilder(engine), problem.src.dims
    source = Source.of(s, attr, "src", _plain(problem.src))
    source = source._replace(values=unpacked(s, "src", problem.src))

    epilogue = output_epilogue(s, attr, _plain(problem.dst))
    if not isinstance(problem.dst.packed, Packing):
        transform(s, dims, source, epilogue)
    elif attr.scales or attr.zero_points or problem.src.dtype is not problem.dst.dtype:
        converted = View.scratch(s, "converted", problem.dst.dtype, dims)
        transform(s, dims, source, epilogue._replace(dst=converted))
        problem.dst.packed.pack(s, converted, s.buffer("dst"))
    else:
        problem.dst.packed.pack(s, source.values, s.buffer("dst"))
    return Plan(problem.reference_descs(), s.finish())


IMPLEMENTATIONS = (Implementation("reorder", init_conf),)


@public
class Reorder(primitive.Primitive):
    """`dst = quantize(post_ops(dequantize(src)))`. With none of those, the copy is exact."""

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """Both tensors take scales and zero points with any mask."""

        src_desc = primitive.TensorDesc()
        dst_desc = primitive.TensorDesc()

        def __init__(
            self,
            *,
            src: MemoryDesc,
            dst: Any,
            attr: PrimitiveAttr | None = None,
            engine: Engine | None = None,
        ) -> None:
            attr = primitive.checked_attr(attr)
            super().__init__(ReorderProblem.of(src, dst, attr), IMPLEMENTATIONS, attr, engine)


def reorder(
    tensor: object,
    desc: MemoryDesc,
    *,
    scales: Mapping[str, Any] | None = None,
    zero_points: Mapping[str, Any] | None = None,
    engine: Engine | None = None,
) -> Memory:
    """A new `Memory` of `desc` with the tensor's values, such as weights packed for a primitive.

    `scales` and `zero_points` have the keys "src" and "dst". Several values go along the dim of
    that size; to or from packed weights, along the output channels.
    """
    src, desc = MemoryDesc.of(tensor), check_desc("desc", desc, packed=True)
    given = {"scales": scales, "zero_points": zero_points}
    values = {kind: named for kind, named in given.items() if named is not None}
    shaped = desc if src.packed is None else src
    masks = {kind: _masks(kind, named, shaped) for kind, named in values.items()}
    attr = PrimitiveAttr(masks.get("scales"), masks.get("zero_points"))
    pd = Reorder.PrimitiveDesc(src=src, dst=desc, attr=attr, engine=engine)
    result = Memory(desc)
    Reorder(pd).execute(src=tensor, dst=result, **values)
    return result


def _masks(kind: str, named: object, desc: MemoryDesc) -> dict[str, int]:
    if not isinstance(named, Mapping):
        raise invalid(kind, named, "a dict with the keys 'src' or 'dst'")
    for name in named:
        if name not in ("src", "dst"):
            raise invalid(f"a key of {kind}", name, "'src' or 'dst'")
    return {name: _mask(f"{kind}[{name!r}]", values, desc) for name, values in named.items()}


def _mask(label: str, values: Any, desc: MemoryDesc) -> int:
    try:
        count = int(np.prod(np.shape(values)))
    except (TypeError, ValueError):
        raise invalid(label, values, "a number or a 1-D array") from None
    if count == 1:
        return 0
    dims = desc.dims
    for mask in desc.packed.output_masks(desc.ndim) if isinstance(desc.packed, Packing) else ():
        if math.prod(masked_dims(dims, mask)) == count:
            return mask
    masks = [1 << axis for axis, dim in enumerate(dims) if dim == count]
    if len(masks) != 1:
        raise InvalidArguments(
            f"{label}: got {count} values, expected one, or as many as exactly one of the dims "
            f"{dims}; the Reorder primitive takes a mask that says which dim is meant"
        )
    return masks[0]
