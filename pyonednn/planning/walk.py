"""How a kernel that visits each element once walks a box in kernel order: its tiles and access."""

import math
from typing import NamedTuple

from pyonednn._native import TilingConf
from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import estimate, same
from pyonednn.planning.boxes import Box
from pyonednn.planning.spans import Region, typical
from pyonednn.planning.stage import Block, Cost
from pyonednn.planning.view import Frame, View, Words
from pyonednn.values.engine import Engine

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
        wide = min(ceil_div(typical(box.extents[CHANNEL]), lanes), widest)
        return Tile(vectors // wide, wide * lanes)

    def tiling(self, region: Region, gathers: bool = False) -> TilingConf:
        """Memory is walked in order, but a gather first uses up the lines that it has touched."""
        *_, pixels, channels = region
        return TilingConf(
            pixels.pieces(self.pixels),
            channels.pieces(self.channels),
            channels_innermost=channels.most > self.channels and not gathers,
        )


def cost(engine: Engine, block: Block) -> Cost:
    """It takes at least so long to move a block's elements, in vectors of eight."""
    tuning = engine.cpu.tuning
    return Cost(tuning.call + math.prod(block) / 8 * tuning.finished_vector)


def access(box: Box, flows: int, region: Region, tile: Tile, lanes: int, cache: int) -> str:
    """How calls on a region can address the box's first `flows` views: src/kernels/traffic.hpp."""
    *_, pixels, channels = (span.most for span in region)
    in_order = min(tile.pixels, pixels) == 1 or (channels <= tile.channels and not channels % lanes)
    if not (in_order and all(_is_dense(box, view, region) for view in box.views[:flows])):
        return "strided"
    return "streamed" if sum(_bytes(box, view) for view in box.views) > cache else "dense"


def _is_dense(box: Box, view: View, region: Region) -> bool:
    """An axis that is cut into blocks has no other outside it, since its last block is shorter."""
    stride, is_cut = view.size, False
    for axis in (CHANNEL, PIXEL, ROW):
        is_walked = region[axis].most > 1 or axis == CHANNEL
        if is_walked and (is_cut or not same(view.strides[axis], stride)):
            return False
        stride *= region[axis].most
        is_cut |= not region[axis].covers(box.extents[axis])
    return True


def _bytes(box: Box, view: View) -> int:
    extents = [n for axis, n in enumerate(box.extents) if not view.broadcasts(axis)]
    return view.size * math.prod(map(estimate, extents))


def flowing(view: View, access: str) -> View:
    """One of the views that `access` is about, as the kernel takes it."""
    if access == "strided":
        return view
    return view._replace(strides=(0,) * (len(view.strides) - 1) + (view.size,))


def frame(region: Region) -> tuple[Frame, Words]:
    """For views that start at the region's origin. An axis of one costs the tiles nothing."""
    rows, pixels, channels = (span.length for span in region[ROW:])
    row, pixel = None if same(rows, 1) else ROW, None if same(pixels, 1) else PIXEL
    words: Words = {"rows": rows, "pixels": pixels, "channels": channels}
    return Frame((0,) * len(region), row, pixel, CHANNEL), words
