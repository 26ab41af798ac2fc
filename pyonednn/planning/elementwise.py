"""Plans `dst = epilogue(src)` over tensors of any rank and layout, on the elementwise kernel."""

from collections.abc import Iterator, Sequence

from pyonednn._native import ElementwiseConf, TilingConf
from pyonednn.base.sizes import Size, is_open, same
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning.boxes import Box, boxes
from pyonednn.planning.driver import drive
from pyonednn.planning.elementwise_stages import is_copy, stage_for
from pyonednn.planning.epilogue import Accumulate, Epilogue
from pyonednn.planning.spans import Region, origin_of
from pyonednn.planning.view import INTEGERS_BY_SIZE, Frame, View, Words

_LONG_STRETCH = 256  # bytes: worth a second call for an odd end


def copy(s: ScheduleBuilder, dims: Sequence[Size], src: View, dst: View) -> None:
    """Converts, with rounding and saturation."""
    apply(s, dims, src, Epilogue(dst))


def clear(s: ScheduleBuilder, dst: View, count: Size) -> None:
    """Zeroes `count` adjacent elements."""
    row = View.dense(dst.address, dst.dtype, (count,))
    copy(s, (count,), View.constant(s, "s32", 0, 1), row)


def subtract_each(s: ScheduleBuilder, dims: Sequence[Size], terms: View, totals: View) -> None:
    """Takes every integer term from its s32 total, which broadcasts along the axes summed."""
    negated = Accumulate(terms, View.constant(s, "s32", -1, len(dims)))
    apply(s, dims, totals, Epilogue(totals, (negated,)))


def apply(s: ScheduleBuilder, dims: Sequence[Size], src: View, epilogue: Epilogue) -> None:
    """Runs the epilogue on every element of `src`. The views' blocks must be `nestable`.

    dst may broadcast. One thread then visits its elements in order, which makes a reduction of an
    epilogue that reads them.
    """
    if is_copy(src, epilogue):
        for box in boxes(dims, (src, epilogue.dst)):
            for bits in _as_bits(box):
                _apply_to_box(s, bits, bits.views[0], Epilogue(bits.views[1]))
    else:
        for box in boxes(dims, [src, *epilogue.views()]):
            _apply_to_box(s, box, src, epilogue)


def apply_to_region(s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
    """Inside a task: one call, for a region with one index of each axis but its last three."""
    rank, (*_, rows, pixels, channels) = len(region), region
    frame = Frame(origin_of(region), rank - 3, rank - 2, rank - 1)
    words: Words = {"rows": rows.length, "pixels": pixels.length, "channels": channels.length}
    conf = ElementwiseConf(
        isa=s.features,
        tiling=TilingConf([1], channels.pieces(4 * s.isa.lanes), channels_innermost=True),
        src=src.bind("src", frame, words),
        epilogue=epilogue.bind(frame, words),
        access="strided",
    )
    s.call(conf, **words)


def _apply_to_box(s: ScheduleBuilder, box: Box, src: View, epilogue: Epilogue) -> None:
    """The box's views are parts of src and of the epilogue's, in that order."""
    reduces = any(map(box.views[1].broadcasts, range(len(box.extents))))
    box = box.in_kernel_order(s.isa.lanes, transposes=not reduces)
    parts = dict(zip([src, *epilogue.views()], box.views, strict=True))
    src, epilogue = parts[src], epilogue.map(parts.__getitem__)
    stage = stage_for(s.engine, box.extents, src, epilogue, reduces)
    with s.on_one_thread(reduces):
        drive(s, stage, src, epilogue)


def _as_bits(box: Box) -> Iterator[Box]:
    """A plain copy in the widest integers that fit: f32 would flush or quieten some values."""
    size = box.views[0].size
    *outer, count = box.extents or (1,)
    if same(count, 1) or not all(view.is_adjacent(-1) for view in box.views):
        yield Box(box.extents, [view._replace(dtype=INTEGERS_BY_SIZE[size]) for view in box.views])
        return

    def part(start: Size, count: Size, size: int) -> Box:
        own = () if same(count, 1) else (count, size)
        views = [
            View(v.address + start, INTEGERS_BY_SIZE[size], v.strides[:-1] + own[1:])
            for v in box.views
        ]
        return Box((*outer, *own[:1]), views)

    nbytes = count * size
    is_long = is_open(nbytes) or nbytes >= _LONG_STRETCH
    wide = 4 if is_long or nbytes % 4 == 0 else 2 if nbytes % 2 == 0 else 1
    yield part(0, nbytes // wide, wide)
    if not same(rest := nbytes % wide, 0):
        yield part(nbytes - rest, rest, 1)
