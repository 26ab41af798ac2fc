"""Reorders between NCHW and channels-last, of a feature map and of an RGB image."""

from benchmarks.ratio_table import RatioTable, Row
from benchmarks.workloads.reorder import Reorder

SHAPES = ((1, 64, 56, 56), (1, 3, 224, 224))
QUANTIZING = [Reorder(dims, "f32", "u8") for dims in SHAPES]
DEQUANTIZING = [Reorder(dims, "u8", "f32", to_channels_last=False) for dims in SHAPES]
COPIES = [
    Reorder(dims, dtype, dtype, to_channels_last)
    for dims in SHAPES
    for dtype in ("f32", "u8")
    for to_channels_last in (True, False)
]

TABLE = RatioTable(
    "Reorder",
    [
        *(Row(w.name, {w: 1}) for w in QUANTIZING),
        *(Row(w.name, {w: 1}) for w in DEQUANTIZING),
        Row("Plain copies of both, f32 and u8, there and back", dict.fromkeys(COPIES, 1)),
    ],
)
