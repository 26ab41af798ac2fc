"""Calls the transpose kernel on a block of rows, pixels and channels."""

from pyonednn._native import TilingConf, TransposeConf
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.sizes import Size, estimate, same
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning.spans import CLASHING_STRIDE, Region, Span
from pyonednn.planning.view import INTEGERS_BY_SIZE, View

GRANULE = 64
"""Blocks are cut at multiples of this many elements, which every tile's sides divide."""

_SIDE = 16  # a cache line of f32, and a shuffle's worth of bytes
_WAYS = 8  # Where lines clash, a tile takes no more than one set holds.
_MOST_PLANES = 4  # Interleaving takes a shuffle for each pair of planes.


def transpose(s: ScheduleBuilder, region: Region, src: View, dst: View) -> None:
    """Copies the lengths of the region's last three axes, from the views' origins on.

    One view's pixels are adjacent, and the other's channels.
    """
    pixel, channel = (-2, -1) if dst.is_adjacent(-1) else (-1, -2)
    pixels, channels, size = region[pixel], region[channel], src.size

    def is_interleaved(planes: Span, stride: Size) -> bool:
        is_few = planes.most <= _MOST_PLANES and planes.most * size < _SIDE
        return is_few and planes.covers(planes.most) and same(stride, planes.most * size)

    to_planes = is_interleaved(pixels, src.strides[channel])
    from_planes = is_interleaved(channels, dst.strides[pixel])
    line = CACHE_LINE // size
    clashes = estimate(src.strides[channel]) % CLASHING_STRIDE == 0
    if from_planes or to_planes:
        tile = (GRANULE, GRANULE)
    elif clashes:
        tile = (line, _WAYS)
    else:
        tile = (_SIDE, line)
    # Along the longer axis, the fewest distant lines are open at once.
    channels_innermost = channels.most > pixels.most and not clashes
    tiling = TilingConf(pixels.pieces(tile[0]), channels.pieces(tile[1]), channels_innermost)
    s.call(
        TransposeConf(s.features, tiling, INTEGERS_BY_SIZE[size], to_planes, from_planes),
        rows=region[-3].length,
        pixels=pixels.length,
        channels=channels.length,
        src=src.address,
        src_row=src.strides[-3],
        src_channel=src.strides[channel],
        dst=dst.address,
        dst_row=dst.strides[-3],
        dst_pixel=dst.strides[pixel],
    )
