"""What a product makes of its source's zero points: a conversion, and a compensation."""

from pyonednn.base.sizes import Size
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise, parameters
from pyonednn.planning.band import Conversion
from pyonednn.planning.epilogue import Accumulate, Epilogue
from pyonednn.planning.view import View
from pyonednn.values.attributes import PrimitiveAttr


def given(s: ScheduleBuilder, attr: PrimitiveAttr, name: str, channels: Size) -> View | None:
    """Those of src or of the weights, on one axis of `channels`."""
    if name not in attr.zero_points:
        return None
    count = channels if attr.zero_points[name] else 1
    return View.dense(s.buffer(f"zero_points.{name}"), "s32", (count,))


def summed(s: ScheduleBuilder, name: str, count: Size, terms: list[Accumulate]) -> View:
    """A new region of `count` s32, each the sum of the terms."""
    with s.once():
        total = View.scratch(s, name, "s32", (count,))
        parameters.fold(s, (count,), View.constant(s, "s32", 0, 1), Epilogue(total, tuple(terms)))
    return total


def widening(s: ScheduleBuilder, attr: PrimitiveAttr, dtype: str, channels: Size) -> Conversion:
    """To s16 or a float. s16 has room to subtract the zero point, so nothing needs compensating."""
    zero_point = given(s, attr, "src", channels)
    if zero_point is None:
        return Conversion(dtype)
    narrow = zero_point._replace(dtype=dtype)  # The low bytes come first.
    if not zero_point.broadcasts(0):
        with s.once():
            narrow = View.scratch(s, "src_zero_points", dtype, (channels,))
            elementwise.copy(s, (channels,), zero_point, narrow)
    return Conversion(dtype, narrow, narrow)


def compensated(
    s: ScheduleBuilder,
    attr: PrimitiveAttr,
    src_type: str,
    dtype: str,
    negated_sums: Word,
    count: Size,
) -> tuple[Conversion, View | None]:
    """To an integer type, leaving src's one zero point to be undone by `count` sums of weights."""
    zero_point = given(s, attr, "src", 1)
    shift = View.constant(s, "s32", 128, 1) if {src_type, dtype} == {"u8", "s8"} else None
    sums = View(negated_sums, "s32", (4,))
    terms = [Accumulate(sums, level) for level in (zero_point, shift) if level]
    compensation = summed(s, "compensation", count, terms) if terms else None
    # In a byte, subtracting 128 is adding it.
    narrow = [view and view._replace(dtype=dtype) for view in (zero_point, shift)]
    return Conversion(dtype, *narrow), compensation
