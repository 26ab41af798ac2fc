"""Winograd against oneDNN. Rates count a direct kernel's operations, so they can pass the peak."""

from benchmarks.networks import RESNET50, VGG16
from benchmarks.ratio_table import RatioTable, Row
from benchmarks.workloads.convolution import Variant

AUTO = Variant(algorithm="auto")

TABLE = RatioTable(
    "int8 convolution with Winograd",
    [
        Row("VGG-16, auto", AUTO.on(VGG16)),
        Row("ResNet-50, auto, batch 1", AUTO.on(RESNET50)),
        Row("ResNet-50, auto, batch 8", AUTO.on(RESNET50, batch=8)),
        Row("VGG-16, winograd_8bit", Variant(algorithm="winograd_8bit").on(VGG16)),
    ],
)
