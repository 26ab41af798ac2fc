"""The rest of the int8 convolution family: depthwise, zero points, other ranks and groups."""

from benchmarks import networks
from benchmarks.ratio_table import RatioTable, Row
from benchmarks.target import Target
from benchmarks.workloads.convolution import Variant
from benchmarks.workloads.post_ops import RELU, Sum

RESIDUAL = Variant(src="s8", zero_points=True, chain=(Sum(scale=1 / 256), RELU))
GENERAL = Target(vnni=0.9, avx2=0.7)

TABLE = RatioTable(
    "The int8 convolution family, `direct`",
    [
        Row(
            "MobileNetV2 depthwise",
            Variant().on(networks.MOBILENET_V2_DEPTHWISE),
            Target(vnni=1.8, avx2=1.6),
        ),
        Row(
            "ResNet-50, s8, zero points, sum, relu",
            RESIDUAL.on(networks.RESNET50),
            Target(vnni=0.95, avx2=0.75),
        ),
        Row("1D", Variant().on(networks.SPEECH_1D), GENERAL),
        Row("3D", Variant().on(networks.VIDEO_3D), GENERAL),
        Row("Dilated", Variant().on(networks.DILATED), GENERAL),
        Row("ResNeXt-50, 32 groups", Variant().on(networks.RESNEXT50_GROUPED), GENERAL),
    ],
)
