"""Turns a task's part of a planar tensor, such as NCHW, channels-last in scratch, and back.

Kernels can gather such channels themselves, but at a cycle or more for each element, and at many
where the planes compete for the same cache sets.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from pyonednn.base.sizes import Size, is_open
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.spans import Region, Span, origin_of, typical
from pyonednn.planning.transpose import transpose
from pyonednn.planning.view import View

_FEWEST_CHANNELS = 8  # Gathering fewer is as quick.
_LONGEST_STEP = 4


def pixel_step(view: View, channels: Size) -> int:
    """The elements from one pixel to the next, if turning `channels` of the view pays. Else 0."""
    pixel, channel = view.strides[-2:]
    if is_open(pixel) or view.blocks or typical(channels) < _FEWEST_CHANNELS:
        return 0
    step, rest = divmod(int(pixel), view.size)
    return step if typical(channel) > pixel and not rest and step <= _LONGEST_STEP else 0


def _in_scratch(s: ScheduleBuilder, view: View, region: Region) -> View:
    """Channels-last, with the axes of `view`. Only the last three move."""
    rows, pixels, channels = (span.most for span in region[-3:])
    pixel = channels * view.size
    address = s.scratch("channels_last", rows * pixels * pixel)
    outer = [0] * (len(view.strides) - 3)
    return View(address, view.dtype, (*outer, pixels * pixel, pixel, view.size))


def turned_source(s: ScheduleBuilder, src: View, rows: Span, pixels: Span, channels: Span) -> View:
    """Stands in for these parts of `src`. A span's `most` bounds its end."""
    step = pixel_step(src, channels.most)
    length, most = (pixels.length - 1) * step + 1, (pixels.most - 1) * step + 1
    region = (rows, Span.of(length, most)._replace(most=most), channels)
    turned = _in_scratch(s, src, region)
    stepped = turned._replace(strides=(*turned.strides[:-2], step * turned.strides[-2], src.size))
    corner = (*[0] * (len(src.strides) - 3), rows.start, pixels.start, 0)
    planes = src.at(corner)._replace(strides=(*src.strides[:-2], src.size, src.strides[-1]))
    transpose(s, region, planes, turned._replace(address=stepped.at(corner).address))
    return stepped


def _planar_views(epilogue: Epilogue, channels: Size) -> list[View]:
    return list(dict.fromkeys([v for v in epilogue.views() if pixel_step(v, channels) == 1]))


def turned_bytes(epilogue: Epilogue, channels: Size) -> int:
    """The scratch that `turned_outputs` needs for each output."""
    return sum(view.size for view in _planar_views(epilogue, channels))


@contextmanager
def turned_outputs(s: ScheduleBuilder, epilogue: Epilogue, region: Region) -> Iterator[Epilogue]:
    """The epilogue for one task, with stand-ins for a planar dst and for planar operands."""
    turned = {v: _in_scratch(s, v, region) for v in _planar_views(epilogue, region[-1].most)}
    if not turned:
        yield epilogue
        return
    origin, (_, *operands) = origin_of(region), epilogue.views()
    for view, stand_in in turned.items():
        if view in operands:
            transpose(s, region, view.at(origin), stand_in)
    back = [-index for index in origin]
    yield epilogue.map(lambda view: turned[view].at(back) if view in turned else view)
    if epilogue.dst in turned:
        transpose(s, region, turned[epilogue.dst], epilogue.dst.at(origin))
