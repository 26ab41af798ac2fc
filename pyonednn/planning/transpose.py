"""Calls the transpose kernel on a block of rows, pixels and channels."""

from collections.abc import Sequence

from pyonednn._native import TilingConf, TransposeConf
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.isa import Isa
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.tiling import CLASHING_STRIDE, runs
from pyonednn.planning.view import INTEGERS_BY_SIZE, View

GRANULE = 64
"""Blocks are cut at multiples of this many elements, which every tile's sides divide."""

_SIDE = 16  # a cache line of f32, and a shuffle's worth of bytes
_WAYS = 8  # Where lines clash, a tile takes no more than one set holds.
_MOST_PLANES = 4  # Interleaving takes a shuffle for each pair of planes.


def transpose(
    s: ScheduleBuilder,
    isa: Isa,
    extents: Sequence[int],
    counts: Sequence[Word],
    src: View,
    dst: View,
    ragged: bool = False,
) -> None:
    """Copies a block of `counts`, cut from `extents`, along the views' last three axes.

    One view's pixels are adjacent, and the other's channels. Counts that are known only
    as the schedule runs are whole granules or the extent's rest, unless they are `ragged`.
    """
    pixel, channel = (-2, -1) if dst.strides[-1] == dst.size else (-1, -2)
    pixels, channels, size = extents[pixel], extents[channel], src.size

    def is_interleaved(planes: int, stride: int) -> bool:
        is_few = planes <= _MOST_PLANES and planes * size < _SIDE
        return is_few and stride == planes * size and not ragged

    def runs_of(axis: int, tile: int) -> list[int]:
        count = counts[axis]
        if not ragged:
            return runs(extents[axis], tile)
        return runs(count, tile) if isinstance(count, int) and count > 0 else [tile, 4, 1]

    to_planes = is_interleaved(pixels, src.strides[channel])
    from_planes = is_interleaved(channels, dst.strides[pixel])
    line = CACHE_LINE // size
    clashes = src.strides[channel] % CLASHING_STRIDE == 0
    if from_planes or to_planes:
        tile = (GRANULE, GRANULE)
    elif clashes:
        tile = (line, _WAYS)
    else:
        tile = (_SIDE, line)
    # Along the longer axis, the fewest distant lines are open at once.
    channels_innermost = channels > pixels and not clashes
    tiling = TilingConf(runs_of(pixel, tile[0]), runs_of(channel, tile[1]), channels_innermost)
    s.call(
        TransposeConf(isa.features, tiling, INTEGERS_BY_SIZE[size], to_planes, from_planes),
        rows=counts[-3],
        pixels=counts[pixel],
        channels=counts[channel],
        src=src.address,
        src_row=src.strides[-3],
        src_channel=src.strides[channel],
        dst=dst.address,
        dst_row=dst.strides[-3],
        dst_pixel=dst.strides[pixel],
    )
