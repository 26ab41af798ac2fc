"""Turns a primitive's attributes into views and epilogue steps."""

from collections.abc import Iterator, Sequence

from pyonednn.base.sizes import Size
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning import parameters
from pyonednn.planning.epilogue import Accumulate, Activate, Combine, Epilogue, Step
from pyonednn.planning.view import View
from pyonednn.values.attributes import PrimitiveAttr, RoundMode
from pyonednn.values.memory import MemoryDesc
from pyonednn.values.post_ops import (
    BinaryOp,
    Depthwise,
    Eltwise,
    Lookup,
    PostOps,
    Prelu,
    Rescale,
    Sum,
)

_RELU = Activate("relu")


def masked_dims(dims: Sequence[Size], mask: int) -> list[Size]:
    """The dims of a tensor's scales or zero points."""
    return [dim if mask >> axis & 1 else 1 for axis, dim in enumerate(dims)]


def scales(s: ScheduleBuilder, attr: PrimitiveAttr, name: str, dims: Sequence[Size]) -> View | None:
    """The scales of tensor `name`, on that tensor's axes."""
    if name not in attr.scales:
        return None
    return View.dense(s.buffer(f"scales.{name}"), "f32", masked_dims(dims, attr.scales[name]))


def zero_points(
    s: ScheduleBuilder, attr: PrimitiveAttr, name: str, dims: Sequence[Size]
) -> View | None:
    """The zero points of tensor `name`, on that tensor's axes."""
    if name not in attr.zero_points:
        return None
    address = s.buffer(f"zero_points.{name}")
    return View.dense(address, "s32", masked_dims(dims, attr.zero_points[name]))


def output_epilogue(s: ScheduleBuilder, attr: PrimitiveAttr, dst: MemoryDesc) -> Epilogue:
    """The post-ops, then dst's scale and zero point, on dst's axes."""
    view = View.of(s.buffer("dst"), dst)
    steps = list(_post_op_steps(s, attr.post_ops, dst, view))
    zero_point = zero_points(s, attr, "dst", dst.dims)
    # Storing as u8 is a relu already, unless a negative scale turns the values round. Then every
    # result is 0, and a factor of 0 gives the same.
    stores_as_relu = dst.dtype == "u8" and zero_point is None and steps[-1:] == [_RELU]
    if stores_as_relu:
        steps.pop()
    if scale := scales(s, attr, "dst", dst.dims):
        dims = masked_dims(dst.dims, attr.scales["dst"])
        with s.once():
            inverse = View.scratch(s, "inverse_dst_scale", "f32", dims)
            one = View.constant(s, "f32", 1, dst.ndim)
            inverting = Epilogue(inverse, (_RELU,) if stores_as_relu else ())
            parameters.fold(s, dims, one, inverting.after(Combine("div", scale)))
        steps.append(Combine("mul", inverse))
    table = None
    if attr.post_ops and isinstance(attr.post_ops[-1], Lookup):
        table = s.buffer(f"post_ops.{len(attr.post_ops) - 1}")
    round_down = attr.round_mode is RoundMode.down
    return Epilogue(view, tuple(steps), zero_point, round_down, _is_bounded(attr), table)


def _is_bounded(attr: PrimitiveAttr) -> bool:
    """Whether nothing raises the result of a `Rescale` past s32."""
    match [entry for entry in attr.post_ops if not isinstance(entry, Lookup)]:
        case [Rescale()] | [Rescale(), Eltwise("relu", 0)]:
            return "dst" not in attr.scales
        case [Rescale(), Eltwise("clip", low)]:
            return "dst" not in attr.scales and low <= 0
    return False


def _post_op_steps(
    s: ScheduleBuilder, post_ops: PostOps, dst: MemoryDesc, old: View
) -> Iterator[Step]:
    for position, (entry, descs) in enumerate(
        zip(post_ops, post_ops.operand_descs(dst), strict=True)
    ):
        names = (f"post_ops.{position}", f"post_ops.{position}.shift")
        operands = [View.of(s.buffer(name), desc) for name, desc in zip(names, descs, strict=False)]
        match entry:
            case Eltwise(algorithm, alpha, beta):
                yield Activate(algorithm, alpha, beta)
            case Sum(scale, zero_point, dtype):
                yield Combine(
                    "add",
                    old._replace(dtype=dtype or dst.dtype),
                    View.constant(s, "f32", zero_point, dst.ndim) if zero_point else None,
                    View.constant(s, "f32", scale, dst.ndim) if scale != 1 else None,
                )
            case BinaryOp(algorithm, _):
                yield Combine(algorithm, operands[0])
            case Depthwise("scale_shift"):
                yield Combine("mul", operands[0])
                yield Combine("add", operands[1])
            case Depthwise() | Prelu():
                yield Combine("prelu", operands[0])
            case Rescale():
                yield Accumulate(operands[1])
                yield Combine("mul", operands[0])
