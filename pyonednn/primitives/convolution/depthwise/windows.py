"""Where the depthwise kernel reads its windows: in a band, or in the source itself."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pyonednn._native import MOST_WINDOW_ROWS, Tap, WindowsConf
from pyonednn.base.sizes import estimate, is_open, may_exceed, same
from pyonednn.execution.schedule import Word
from pyonednn.planning.band import Taps
from pyonednn.planning.spans import CLASHING_STRIDE
from pyonednn.planning.view import View, Words
from pyonednn.primitives.convolution.depthwise.weights import DepthwiseWeights
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.geometry import Axis

_LONGEST_STEP = 1 << 14  # from window to window, or across one: it bounds the row of padding


class Windows(NamedTuple):
    conf: WindowsConf
    words: Words
    tap: Callable[[int, int], Tap]
    """For a row and a column of the weights' patch."""
    loops: Sequence[tuple[int, int]] = ()
    """The count and the stride of each loop over patches."""


def tap_axes(axes: Sequence[Axis], a: Taps) -> list[tuple[int, int]]:
    """The (count, stride) of each axis with several taps, behind two of one tap."""
    pairs = [(axis.kernel, stride) for axis, stride in zip(axes, a.strides, strict=True)]
    return [(1, 0), (1, 0), *((taps, stride) for taps, stride in pairs if taps > 1)]


def in_band(axes: Sequence[Axis], layout: DepthwiseWeights, a: Taps) -> Windows:
    *loops, (rows, row_stride), (columns, column_stride) = tap_axes(axes, a)
    patch_rows, patch_columns = layout.patch
    loops += [(rows // patch_rows, row_stride)]
    loops += [(columns // patch_columns, patch_columns * column_stride)]
    return Windows(
        WindowsConf(pixel=a.pixel),
        {"a": a.address, "a_row": a.row},
        lambda row, column: Tap(0, row * row_stride + column * column_stride),
        [loop for loop in loops if loop[0] > 1],
    )


def can_read_in_place(
    axes: Sequence[Axis], layout: DepthwiseWeights, src: View, attr: PrimitiveAttr
) -> bool:
    *outer, rows, columns = axes
    stride = src.strides[-2]
    return (
        src.dtype == ("f32" if layout.dtype == "f32" else "u8")
        and not attr.zero_points.get("src")  # One row of padding serves all channels.
        and not src.blocks
        and src.is_adjacent(-1)
        and layout.multiplier == 1
        and all(axis.is_pointwise for axis in outer)
        and math.prod(layout.patch) == math.prod(layout.kernel)
        and rows.kernel <= MOST_WINDOW_ROWS
        and not (is_open(stride) or is_open(columns.pad_left))
        and 0 < stride * max(columns.stride, columns.extent) <= _LONGEST_STEP
        # Pixels that clash in L1 are gone when the next row of windows wants them.
        and (stride % CLASHING_STRIDE != 0 or columns.stride > 1)
        and max(abs(columns.pad_left), estimate(columns.pad_right)) <= columns.extent
        and not may_exceed(columns.pad_right, _overhang(columns))
    )


def _overhang(axis: Axis) -> int:
    """How far the last window may reach past the input. An open one leaves it within a stride."""
    return max(0, estimate(axis.pad_right) + (axis.stride - 1) * is_open(axis.pad_right))


def _overreach(columns: Axis, layout: DepthwiseWeights) -> int:
    """How far past a window the tap of zero weight lies that fills up a pair."""
    is_past = any(column == columns.kernel for taps in layout.products() for _, column in taps)
    return columns.dilation if is_past and columns.kernel > 1 else 0


def padding_length(
    axes: Sequence[Axis], layout: DepthwiseWeights, src: View, pixels: int, channels: int
) -> int:
    """In elements, for a tile of `pixels` x `channels`."""
    columns = axes[-1]
    reach = (pixels - 1) * columns.stride + columns.extent - 1 + _overreach(columns, layout)
    return int(reach * src.strides[-2] // src.size + channels)


def in_place(
    axes: Sequence[Axis], layout: DepthwiseWeights, src: View, origin: Sequence[Word], padding: Word
) -> Windows:
    """`origin` is that of a task's outputs, with its channel."""
    (*outer, first_row, first_pixel, channel), (*_, rows, columns) = origin, axes
    column_bytes, overreach = int(src.strides[-2]), _overreach(columns, layout)
    row_bytes = 1 if same(src.strides[-3], 0) else src.strides[-3]  # One row has no stride.
    conf = WindowsConf(
        pixel=columns.stride * column_bytes,
        rows=int(rows.kernel),
        width=int(columns.extent - 1 + overreach) * column_bytes,
        left=int(columns.pad_left) * column_bytes,
        right=(_overhang(columns) + overreach) * column_bytes,
    )
    words: Words = {
        "a": src.at((*outer, 0, 0, channel)).address,
        "a_row": rows.stride * row_bytes,
        "height": rows.input * row_bytes,
        "width": columns.input * column_bytes,
        "y": (first_row * rows.stride - rows.pad_left) * row_bytes,
        "x": (first_pixel * columns.stride - columns.pad_left) * column_bytes,
        "tap_row": rows.dilation * row_bytes,
        "padding": padding,
    }

    def tap(row: int, column: int) -> Tap:
        if columns.kernel == 1:  # The patch's one row runs down the image.
            return Tap(min(column, int(rows.kernel) - 1), 0)
        return Tap(row, column * columns.dilation * column_bytes)

    return Windows(conf, words, tap)
