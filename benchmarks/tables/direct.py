"""Direct int8 convolution. Without VNNI we are exact, and oneDNN is not."""

from benchmarks.networks import RESNET50, VGG16
from benchmarks.ratio_table import RatioTable, Row
from benchmarks.workloads.convolution import Variant

TABLE = RatioTable(
    "int8 convolution, `direct`",
    [
        Row("ResNet-50", Variant().on(RESNET50)),
        Row("VGG-16", Variant().on(VGG16)),
    ],
)
