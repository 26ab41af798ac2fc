"""PReLU in each broadcast class: one image, which the caches hold, and a batch of them."""

from benchmarks.ratio_table import RatioTable, Row
from benchmarks.workloads.prelu import CLASSES, Prelu

TABLE = RatioTable(
    "PReLU, f32",
    [
        Row(
            f"{'Backward' if backward else 'Forward'}, {broadcast}",
            {Prelu(dims, broadcast, backward): 1},
            column="x".join(map(str, dims)),
        )
        for backward in (False, True)
        for broadcast in CLASSES
        for dims in ((1, 64, 56, 56), (32, 64, 56, 56))
    ],
)
