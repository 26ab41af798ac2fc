"""The pools of well-known networks."""

from benchmarks.ratio_table import RatioTable, Row
from benchmarks.workloads.pooling import Pooling

MAX, AVERAGE = "max", "avg_exclude_padding"
# Each pool is its channels and side, then its kernel, stride and padding.
SUITES = {
    ("Max, ResNet-50", MAX): [(64, 112, 3, 2, 1)],
    ("Max, VGG-16", MAX): [(min(64 << stage, 512), 224 >> stage, 2, 2, 0) for stage in range(5)],
    ("Max, YOLOv8n", MAX): [(128, 20, 5, 1, 2)],
    ("Average, Inception v3", AVERAGE): [
        (288, 35, 3, 1, 1),
        (768, 17, 3, 1, 1),
        (2048, 8, 3, 1, 1),
    ],
    ("Average, DenseNet-121", AVERAGE): [(128 << n, 56 >> n, 2, 2, 0) for n in range(3)],
    ("Global average, ResNet-50", AVERAGE): [(2048, 7, 7, 1, 0)],
    ("Global average, EfficientNet-B0's gates", AVERAGE): [
        (channels, side, side, 1, 0)
        for channels, side in ((32, 112), (144, 56), (240, 28), (672, 14), (1152, 7))
    ],
}

TABLE = RatioTable(
    "Pooling",
    [
        Row(title, {Pooling(algorithm, dtype, *pool): 1 for pool in pools}, column=dtype)
        for (title, algorithm), pools in SUITES.items()
        for dtype in ("u8", "f32")
    ],
)
