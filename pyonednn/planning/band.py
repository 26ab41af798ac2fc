"""The band: the source that one block of outputs reads, padded and converted, in scratch."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pyonednn._native import PadConf
from pyonednn.base.sizes import Size, is_several, same
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import planar
from pyonednn.planning.spans import Span
from pyonednn.planning.view import ELEMENT_SIZES, Frame, View, Words
from pyonednn.values.geometry import Axis

# The pad kernel stores whole vectors, and a dot product may read a lane past its last channel.
SLACK = 64


class _BandAxis(NamedTuple):
    """How one axis lies in a band.

    Either one copy of the stretch of source that the outputs span, or, where strides or dilation
    make that longer, one copy for each tap of just the entries that it reads.
    """

    copies: int
    length: int
    source_step: int
    """Between entries."""
    output_step: int
    """Entries from one output to the next."""

    @staticmethod
    def of(axis: Axis, outputs: int) -> "_BandAxis":
        span = (outputs - 1) * axis.stride + axis.extent
        if span <= outputs * axis.kernel:
            return _BandAxis(1, span, 1, axis.stride if outputs > 1 else 0)
        return _BandAxis(axis.kernel, outputs, axis.stride, 1)


class Taps(NamedTuple):
    """Where a kernel reads a block's source. Strides are in bytes."""

    address: Word
    row: Size
    pixel: int
    strides: tuple[Size, ...]
    """From tap to tap, on each axis."""

    @staticmethod
    def in_place(axes: Sequence[Axis], src: View, origin: Sequence[Word], channel: Word) -> "Taps":
        """For a layer without padding."""
        corner = [index * axis.stride for index, axis in zip(origin, axes, strict=True)]
        strides = list(zip(axes, src.strides, strict=False))
        *_, row, pixel = (
            axis.stride * stride * is_several(axis.output) for axis, stride in strides
        )
        taps = tuple([axis.dilation * stride for axis, stride in strides])
        return Taps(src.at((*corner, channel)).address, row, int(pixel), taps)


class Conversion(NamedTuple):
    """A band holds `src - offset` as `dtype`, and padding stands for `zero_point`.

    Those two have one axis, the channels. None is zero.
    """

    dtype: str
    zero_point: View | None = None
    offset: View | None = None

    @property
    def pads_with_zero(self) -> bool:
        return self.zero_point == self.offset


def band_pixels(axes: Sequence[Axis], rows: int, pixels: int) -> int:
    """Of a block's band. On each axis, it has the shorter of the two forms."""
    count = 1
    for axis in axes[:-2]:
        count *= axis.kernel
    for axis, outputs in (axes[-2], rows), (axes[-1], pixels):
        count *= min((outputs - 1) * axis.stride + axis.extent, outputs * axis.kernel)
    return count


class Band:
    """For a block of at most `rows` x `pixels` outputs, and one index of each outer axis."""

    def __init__(self, axes: Sequence[Axis], rows: int, pixels: int, pixel_bytes: int) -> None:
        *outer, row_axis, pixel_axis = axes
        self._axes = axes
        self._block = (rows, pixels)
        self._windows = [_BandAxis(axis.kernel, 1, 1, 0) for axis in outer]
        self._windows += [_BandAxis.of(row_axis, rows), _BandAxis.of(pixel_axis, pixels)]
        self.pixel_bytes = pixel_bytes
        self._row_bytes = self._windows[-1].length * pixel_bytes
        self._copy_bytes = self._windows[-2].length * self._row_bytes
        self.pixels = band_pixels(axes, rows, pixels)
        self.nbytes = self.pixels * pixel_bytes

    def taps(self, address: Word) -> Taps:
        *_, rows, columns = self._windows
        entries = [*[0] * (len(self._axes) - 2), self._row_bytes, self.pixel_bytes]
        strides = [
            copy if window.copies > 1 else axis.dilation * entry
            for axis, window, copy, entry in zip(
                self._axes, self._windows, self._copy_strides(), entries, strict=True
            )
        ]
        row, pixel = rows.output_step * self._row_bytes, columns.output_step * self.pixel_bytes
        return Taps(address, row, pixel, tuple(strides))

    def _copy_strides(self) -> list[int]:
        copies = [window.copies for window in self._windows]
        return [self._copy_bytes * math.prod(copies[i + 1 :]) for i in range(len(copies))]

    def fill(
        self,
        s: ScheduleBuilder,
        address: Word,
        src: View,
        frame: Frame,
        conversion: Conversion,
        outputs: tuple[Word, Word],
        channels: Word,
        channel_pieces: list[int],
    ) -> None:
        """Pads `channels` channels for so many rows and pixels of outputs at `frame`."""
        *origin, channel = frame.origin
        *_, row_window, column_window = self._windows
        steps = [*(window.source_step for window in self._windows), 1]
        with s.loops(*(window.copies for window in self._windows)) as taps:
            corner = [
                index * axis.stride - axis.pad_left + tap * axis.dilation
                for index, tap, axis in zip(origin, taps, self._axes, strict=True)
            ]
            length, width = (
                window.length + (count - most) * window.output_step
                for window, count, most in zip(
                    self._windows[-2:], outputs, self._block, strict=True
                )
            )
            top, bottom = _inside(s, self._axes[-2], corner[-2], row_window.source_step, length)
            left, right = _inside(s, self._axes[-1], corner[-1], column_window.source_step, width)
            for axis, index in zip(self._axes[:-2], corner, strict=False):
                first, end = _inside(s, axis, index, 1, 1)
                if axis.is_padded:
                    bottom = s.min(bottom, (end - first) * row_window.length)
            copy = sum(tap * stride for tap, stride in zip(taps, self._copy_strides(), strict=True))
            words: Words = {"band": address + copy, "band_row": self._row_bytes}
            words |= {"rows": length, "columns": width, "channels": channels}
            words |= {"top": top, "bottom": bottom, "left": left, "right": right}

            source = src.at((*corner, 0))._replace(
                strides=tuple([a * b for a, b in zip(src.strides, steps, strict=True)])
            )
            size = ELEMENT_SIZES[conversion.dtype]
            first_channel = channel
            most_channels = channels if isinstance(channels, int) else self.pixel_bytes // size
            if planar.pixel_step(source, most_channels):
                source = planar.turned_source(
                    s,
                    source.at((*[0] * len(origin), channel)),
                    Span(top, bottom - top, row_window.length),
                    Span(left, right - left, column_window.length),
                    Span.of(channels, most_channels),
                )
                first_channel = 0
            shifts = {"zero_point": conversion.zero_point, "offset": conversion.offset}
            present = {name: view for name, view in shifts.items() if view is not None}
            dense = (
                isinstance(channels, int)
                and not source.blocks
                and all(map(same, source.strides[-2:], (channels * source.size, source.size)))
                and self.pixel_bytes == channels * size
                and all(view.broadcasts(0) for view in present.values())
            )
            per_channel = Frame((channel,), None, None, 0)
            conf = PadConf(
                isa=s.features,
                src=source.bind(
                    "src", frame._replace(origin=(*[0] * len(origin), first_channel)), words
                ),
                element_size=size,
                band_pixel=self.pixel_bytes,
                channel_pieces=channel_pieces,
                dense=dense,
                **{name: view.bind(name, per_channel, words) for name, view in present.items()},
            )
            s.call(conf, **words)


def _inside(
    s: ScheduleBuilder, axis: Axis, start: Word, step: int, length: Word
) -> tuple[Word, Word]:
    """Which of `length` entries, `step` apart from `start` on, lie in the source."""
    first = 0 if same(axis.pad_left, 0) else s.clamp(step - 1 - start, 0, length, step)
    return first, s.clamp(axis.input + step - 1 - start, first, length, step)


def taps_inside(s: ScheduleBuilder, axis: Axis, output: Word) -> tuple[Word, Word]:
    """The range of one output's taps that are not in padding."""
    return _inside(s, axis, output * axis.stride - axis.pad_left, axis.dilation, axis.kernel)
