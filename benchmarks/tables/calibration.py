"""The peer against itself. A ratio far from 1 says that the machine is too noisy to measure on."""

from benchmarks.networks import MOBILENET_V2_DEPTHWISE, RESNET50, VGG16
from benchmarks.ratio_table import RatioTable, Row
from benchmarks.target import Target
from benchmarks.workloads.convolution import Variant

EVEN = Target.everywhere(0.97, at_most=1.03)

TABLE = RatioTable(
    "Calibration: oneDNN against itself",
    [
        Row("ResNet-50", Variant().on(RESNET50), EVEN),
        Row("VGG-16", Variant().on(VGG16), EVEN),
        Row("MobileNetV2 depthwise", Variant().on(MOBILENET_V2_DEPTHWISE), EVEN),
    ],
    peer_against_itself=True,
)
