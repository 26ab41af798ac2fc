"""Forward convolution in f32."""

from benchmarks import networks
from benchmarks.ratio_table import RatioTable, Row
from benchmarks.workloads.convolution import Variant
from benchmarks.workloads.post_ops import Depthwise

F32 = Variant(src="f32", dst="f32")
CHAINED = Variant(src="f32", dst="f32", chain=(Depthwise("scale_shift"), Depthwise("prelu")))

TABLE = RatioTable(
    "f32 convolution",
    [
        Row("ResNet-50 1x1, relu", F32.on(networks.RESNET50_POINTWISE)),
        Row("ResNet-50 1x1, scale_shift and prelu", CHAINED.on(networks.RESNET50_POINTWISE)),
        Row("ResNet-50, all layers", F32.on(networks.RESNET50)),
    ],
)
