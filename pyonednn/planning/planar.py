"""Turns a task's part of a planar tensor, such as NCHW, channels-last in scratch, and back.

Kernels can gather such channels themselves, but at a cycle or more for each element, and at many
where the planes compete for the same cache sets.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pyonednn.base.isa import Isa
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.blocking import Block, Task
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.transpose import transpose
from pyonednn.planning.view import View

_FEWEST_CHANNELS = 8  # Gathering fewer is as quick.
_LONGEST_STEP = 4


def pixel_step(view: View, channels: int) -> int:
    """The elements from one pixel to the next, if turning `channels` of the view pays. Else 0."""
    pixel, channel = view.strides[-2:]
    if channel <= pixel or view.blocks or channels < _FEWEST_CHANNELS:
        return 0
    step, rest = divmod(pixel, view.size)
    return step if not rest and step <= _LONGEST_STEP else 0


def _in_scratch(s: ScheduleBuilder, view: View, extents: Sequence[int]) -> View:
    """Channels-last, with the axes of `view`. Only the last three move."""
    rows, pixels, channels = extents
    pixel = channels * view.size
    address = s.scratch("channels_last", rows * pixels * pixel, per_thread=True)
    outer = [0] * (len(view.strides) - 3)
    return View(address, view.dtype, (*outer, pixels * pixel, pixel, view.size))


def turned_source(
    s: ScheduleBuilder,
    isa: Isa,
    src: View,
    extents: Block,
    first: tuple[Word, Word],
    counts: tuple[Word, Word, Word],
) -> View:
    """Stands in for a block of `src`, of which `counts` from row and pixel `first` on are read."""
    step = pixel_step(src, extents.channels)
    spans = (extents.rows, (extents.pixels - 1) * step + 1, extents.channels)
    turned = _in_scratch(s, src, spans)
    stepped = turned._replace(strides=(*turned.strides[:-2], step * turned.strides[-2], src.size))
    corner = (*[0] * (len(src.strides) - 3), *first, 0)
    rows, pixels, channels = counts
    planes = src.at(corner)._replace(strides=(*src.strides[:-2], src.size, src.strides[-1]))
    target = turned._replace(address=stepped.at(corner).address)
    transpose(s, isa, spans, (rows, (pixels - 1) * step + 1, channels), planes, target, ragged=True)
    return stepped


def _planar_views(epilogue: Epilogue, channels: int) -> list[View]:
    return list(dict.fromkeys([v for v in epilogue.views() if pixel_step(v, channels) == 1]))


def turned_bytes(epilogue: Epilogue, channels: int) -> int:
    """The scratch that `turned_outputs` needs for each output."""
    return sum(view.size for view in _planar_views(epilogue, channels))


@contextmanager
def turned_outputs(
    s: ScheduleBuilder, isa: Isa, epilogue: Epilogue, block: Block, task: Task
) -> Iterator[Epilogue]:
    """The epilogue for one task, with stand-ins for a planar dst and for planar operands."""
    origin, counts = (*task.origin, task.channel), (task.rows, task.pixels, task.channels)
    turned = {view: _in_scratch(s, view, block) for view in _planar_views(epilogue, block.channels)}
    if not turned:
        yield epilogue
        return
    _, *operands = epilogue.views()
    for view, stand_in in turned.items():
        if view in operands:
            transpose(s, isa, block, counts, view.at(origin), stand_in, ragged=True)
    back = [-index for index in origin]
    yield epilogue.map(lambda view: turned[view].at(back) if view in turned else view)
    if epilogue.dst in turned:
        transpose(s, isa, block, counts, turned[epilogue.dst], epilogue.dst.at(origin), ragged=True)
