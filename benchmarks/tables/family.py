"""The rest of the int8 convolution family: depthwise, zero points, other ranks and groups."""

from benchmarks import networks
from benchmarks.ratio_table import RatioTable, Row
from benchmarks.workloads.convolution import Variant
from benchmarks.workloads.post_ops import RELU, Sum

RESIDUAL = Variant(src="s8", zero_points=True, chain=(Sum(scale=1 / 256), RELU))

TABLE = RatioTable(
    "The int8 convolution family, `direct`",
    [
        Row("MobileNetV2 depthwise", Variant().on(networks.MOBILENET_V2_DEPTHWISE)),
        Row("ResNet-50, s8, zero points, sum, relu", RESIDUAL.on(networks.RESNET50)),
        Row("1D", Variant().on(networks.SPEECH_1D)),
        Row("3D", Variant().on(networks.VIDEO_3D)),
        Row("Dilated", Variant().on(networks.DILATED)),
        Row("ResNeXt-50, 32 groups", Variant().on(networks.RESNEXT50_GROUPED)),
    ],
)
