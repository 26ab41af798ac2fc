"""How a kernel that visits each element once walks a box in kernel order: its tiles and access."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pyonednn._native import TilingConf
from pyonednn.base.integers import ceil_div
from pyonednn.execution.schedule import Word
from pyonednn.planning.boxes import Box
from pyonednn.planning.tiling import runs
from pyonednn.planning.view import Frame, View, Words

ROW, PIXEL, CHANNEL = -3, -2, -1

TASK_ELEMENTS = 1 << 14
"""Some microseconds of work: enough to pay for a call, and to be worth another thread."""


class Tile(NamedTuple):
    """What a kernel holds in registers."""

    pixels: int
    channels: int

    @staticmethod
    def of(box: Box, lanes: int, vectors: int, widest: int) -> "Tile":
        """Of at most `vectors`, of which at most `widest` are one pixel's."""
        wide = min(ceil_div(box.extents[CHANNEL], lanes), widest)
        return Tile(vectors // wide, wide * lanes)

    def tiling(self, box: Box, gathers: bool = False) -> TilingConf:
        """Memory is walked in order, but a gather first uses up the lines that it has touched."""
        *_, pixels, channels = box.extents
        return TilingConf(
            runs(pixels, self.pixels),
            runs(channels, self.channels),
            channels_innermost=channels > self.channels and not gathers,
        )


def access(box: Box, flows: int, block: Sequence[int], tile: Tile, lanes: int, cache: int) -> str:
    """How calls on a `block` can address the box's first `flows` views: src/kernels/traffic.hpp."""
    *_, pixels, channels = box.extents
    in_order = min(tile.pixels, pixels) == 1 or (channels <= tile.channels and not channels % lanes)
    if not (in_order and all(_is_dense(box, view, block) for view in box.views[:flows])):
        return "strided"
    return "streamed" if sum(_bytes(box, view) for view in box.views) > cache else "dense"


def _is_dense(box: Box, view: View, block: Sequence[int]) -> bool:
    """An axis that is cut into blocks has no other outside it, since its last block is shorter."""
    stride, is_cut = view.size, False
    for axis in (CHANNEL, PIXEL, ROW):
        if (block[axis] > 1 or axis == CHANNEL) and (is_cut or view.strides[axis] != stride):
            return False
        stride *= block[axis]
        is_cut |= block[axis] < box.extents[axis]
    return True


def _bytes(box: Box, view: View) -> int:
    return view.size * math.prod([n for n, s in zip(box.extents, view.strides, strict=True) if s])


def flowing(view: View, access: str) -> View:
    """One of the views that `access` is about, as the kernel takes it."""
    if access == "strided":
        return view
    return view._replace(strides=(0,) * (len(view.strides) - 1) + (view.size,))


def frame(box: Box, counts: Sequence[Word]) -> tuple[Frame, Words]:
    """For a call on `counts` rows, pixels and channels. An axis of one costs its tiles nothing."""
    rows, pixels, channels = counts
    row, pixel = None if rows == 1 else ROW, None if pixels == 1 else PIXEL
    words: Words = {"rows": rows, "pixels": pixels, "channels": channels}
    return Frame((0,) * len(box.extents), row, pixel, CHANNEL), words
