"""The gradients of 1x1 convolutions."""

from benchmarks.networks import RESNET50_POINTWISE
from benchmarks.ratio_table import RatioTable, Row
from benchmarks.workloads.gradients import BackwardData, BackwardWeights

TABLE = RatioTable(
    "Gradients of f32 convolutions",
    [
        Row(
            f"ResNet-50's 1x1 layers, backward {name}",
            {gradient(layer): n for layer, n in RESNET50_POINTWISE.items()},
        )
        for name, gradient in (("data", BackwardData), ("weights", BackwardWeights))
    ],
)
