"""The gradients of convolutions."""

from benchmarks.networks import RESNET50, RESNET50_POINTWISE
from benchmarks.ratio_table import RatioTable, Row
from benchmarks.workloads.gradients import BackwardData, BackwardWeights

KERNELS = {
    "1x1": RESNET50_POINTWISE,
    "3x3": {layer: n for layer, n in RESNET50.items() if layer.kernel == (3, 3)},
}

TABLE = RatioTable(
    "Gradients of f32 convolutions",
    [
        Row(
            f"ResNet-50's {kernel} layers, backward {name}",
            {gradient(layer): n for layer, n in layers.items()},
        )
        for kernel, layers in KERNELS.items()
        for name, gradient in (("data", BackwardData), ("weights", BackwardWeights))
    ],
)
