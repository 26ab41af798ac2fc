"""Direct int8 convolution. Without VNNI the targets are lower: we are exact, and oneDNN is not."""

from benchmarks.networks import RESNET50, VGG16
from benchmarks.ratio_table import RatioTable, Row
from benchmarks.target import Target
from benchmarks.workloads.convolution import Variant

TABLE = RatioTable(
    "int8 convolution, `direct`",
    [
        Row("ResNet-50", Variant().on(RESNET50), Target(vnni=0.95, avx2=0.75)),
        Row("VGG-16", Variant().on(VGG16), Target(vnni=0.95, avx2=0.72)),
    ],
)
