"""The peer against itself. A ratio far from 1 says that the machine is too noisy to measure on."""

from benchmarks.networks import MOBILENET_V2_DEPTHWISE, RESNET50, VGG16
from benchmarks.ratio_table import RatioTable, Row
from benchmarks.workloads.convolution import Variant

TABLE = RatioTable(
    "Calibration: oneDNN against itself",
    [
        Row("ResNet-50", Variant().on(RESNET50)),
        Row("VGG-16", Variant().on(VGG16)),
        Row("MobileNetV2 depthwise", Variant().on(MOBILENET_V2_DEPTHWISE)),
    ],
    peer_against_itself=True,
)
