"""Turns one task's product of a band and weights into GEMM calls.

Usually that is one call. It is cut into rows where skipping the taps in padding repays the calls,
and along the reduction where one tile's weights would crowd the source out of L2.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from pyonednn.base.integers import ceil_div
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.band import Taps, is_padded, taps_inside
from pyonednn.planning.blocking import Block
from pyonednn.planning.epilogue import Accumulate, Combine, Epilogue
from pyonednn.planning.tiling import even_size
from pyonednn.planning.view import Frame, View, Words
from pyonednn.primitives.convolution.multipliers import AmxGemm, GemmShape, VectorGemm
from pyonednn.primitives.convolution.panels import Panels
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import Axis


class Product(NamedTuple):
    """A times B, for the outputs from `frame` on."""

    a: Taps
    b: Word
    frame: Frame
    rows: Word
    pixels: Word
    channels: Word

    def moved(self, a: Word = 0, b: Word = 0, row: Word = 0, channel: Word = 0) -> "Product":
        *outer, first_row, first_pixel, first_channel = self.frame.origin
        origin = (*outer, first_row + row, first_pixel, first_channel + channel)
        return self._replace(
            a=self.a._replace(address=self.a.address + a),
            b=self.b + b,
            frame=self.frame._replace(origin=origin),
        )


class _TapLevel(NamedTuple):
    axis: int
    a_stride: int
    b_stride: int


@dataclass(frozen=True)
class Products:
    """For the tasks of one layer."""

    s: ScheduleBuilder
    engine: Engine
    axes: Sequence[Axis]
    panels: Panels
    gemm: VectorGemm | AmxGemm
    block: Block
    skips_padding: bool
    """Whether a tap in padding adds nothing, with no compensation to undo."""

    def multiply(self, product: Product, all_channels: int, epilogue: Epilogue) -> None:
        """`all_channels` is what the products of all tasks come to."""
        if self._skipping_rows_pays():
            with self._tile_by_tile(product) as tile, self.s.loop(product.rows) as row:
                one_row = tile.moved(a=row * tile.a.row, row=row)._replace(rows=1)
                self._call(one_row, all_channels, epilogue, row=row)
        elif (steps := self._steps_at_a_time()) < self.panels.steps:
            with self._tile_by_tile(product) as tile:
                self._in_parts(tile, all_channels, epilogue, steps)
        else:
            self._call(product, all_channels, epilogue)

    def _skipping_rows_pays(self) -> bool:
        panels, tile = self.panels, self.gemm.tile
        row_steps = self.block.pixels * panels.runs * panels.steps * tile.channels // panels.lanes
        saved_cycles = _share_in_padding(self.axes[-2]) * row_steps * tile.cycles
        is_possible = self.skips_padding and self.gemm.granule_rows == 1
        return is_possible and saved_cycles >= 2 * self.gemm.call_cycles

    def _steps_at_a_time(self) -> int:
        """Of a reduction that is one run with its steps in order; any other stays whole."""
        panels, tile = self.panels, self.gemm.tile
        if panels.runs > 1 or panels.dot == "safe_u8s8":
            return panels.steps
        most = self.engine.cpu.l2 // 4 // (4 * tile.channels)
        return even_size(panels.steps, most, panels.tile_steps or 1)

    @contextmanager
    def _tile_by_tile(self, product: Product) -> Iterator[Product]:
        s, channels = self.s, self.gemm.tile.channels
        with s.loop(s.clamp(product.channels + channels - 1, divisor=channels)) as index:
            tile = product.moved(b=index * self.panels.bytes_of(channels), channel=index * channels)
            yield tile._replace(channels=s.min(channels, product.channels - index * channels))

    def _in_parts(self, tile: Product, all_channels: int, epilogue: Epilogue, steps: int) -> None:
        """Partial sums stay in scratch, and only the last part runs the epilogue."""
        s, panels = self.s, self.panels
        is_integer = panels.dtype in ("s8", "s16")
        dims = (*[1] * (len(self.axes) - 2), *self.block[:2], self.gemm.tile.channels)
        sums = View.scratch(s, "partial_sums", "s32" if is_integer else "f32", dims, True)
        sums = sums.at([-index for index in tile.frame.origin])
        resume = Accumulate(sums) if is_integer else Combine("add", sums)
        last = ceil_div(panels.steps, steps) - 1
        s.note(f"the reduction runs in {last + 1} parts")

        def part(index: Word, then: Epilogue, count: int) -> None:
            start = index * steps
            moved = tile.moved(a=4 * start, b=start * panels.step_bytes)
            self._call(moved, all_channels, then, steps=count)

        part(0, Epilogue(sums), steps)
        with s.loop(last - 1) as index:
            part(index + 1, Epilogue(sums, (resume,)), steps)
        part(last, epilogue.after(resume), panels.steps - last * steps)

    def _call(
        self,
        product: Product,
        all_channels: int,
        epilogue: Epilogue,
        row: Word | None = None,
        steps: int | None = None,
    ) -> None:
        """`row` is the place in the block of a product of one row. `steps` shortens the run."""
        a, b, frame = product.a.address, product.b, product.frame
        levels, run_steps = self._tap_levels(product.a)
        axes_of_one_output = len(self.axes) - (2 if row is None else 1)
        words: Words = {}
        for level, (axis, a_tap, b_tap) in enumerate(levels):
            first: Word = 0
            end: Word = self.axes[axis].kernel
            if self.skips_padding and axis < axes_of_one_output and is_padded(self.axes[axis]):
                first, end = taps_inside(self.s, self.axes[axis], frame.origin[axis])
            a, b = a + first * a_tap, b + first * b_tap
            words |= {f"taps{level}": end - first, f"a_tap{level}": a_tap, f"b_tap{level}": b_tap}
        words |= {"a": a, "a_row": product.a.row, "b": b}
        words |= {"rows": product.rows, "pixels": product.pixels, "channels": product.channels}
        shape = GemmShape(
            self.block,
            all_channels,
            len(levels),
            steps or run_steps,
            product.a.pixel,
            skipped=b - product.b,
            row=0 if row is None else row,
            epilogue=epilogue.bind(frame, words),
        )
        conf = self.gemm.conf(shape, words)
        self.s.call(conf, **words)

    def _tap_levels(self, a: Taps) -> tuple[list[_TapLevel], int]:
        """The kernel's loops over taps, and the steps inside them."""
        kernel = [axis.kernel for axis in self.axes]
        steps, run_bytes = self.panels.steps, self.panels.run_bytes
        if self.panels.joined_taps > 1:
            kernel[-1] = 1
        elif a.strides[-1] == 4 * steps and run_bytes == steps * self.panels.step_bytes:
            # A row of taps is one run in A, as it is in B.
            steps, run_bytes, kernel[-1] = steps * kernel[-1], run_bytes * kernel[-1], 1
        levels = [
            _TapLevel(axis, a.strides[axis], run_bytes * math.prod(kernel[axis + 1 :]))
            for axis, taps in enumerate(kernel)
            if taps > 1
        ]
        return levels, steps


def _share_in_padding(axis: Axis) -> float:
    """Of all the taps of all outputs, roughly."""
    if axis.kernel == 1:
        return 0
    sides = (min(max(pad, 0), axis.extent) for pad in (axis.pad_left, axis.pad_right))
    skipped = sum(pad * (pad + axis.dilation) for pad in sides) / (2 * axis.dilation * axis.stride)
    return min(skipped / (axis.output * axis.kernel), 1)
