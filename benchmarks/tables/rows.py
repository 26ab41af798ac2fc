"""The softmaxes, layer normalizations and reductions of well-known networks, in f32."""

from benchmarks.ratio_table import RatioTable, Row
from benchmarks.workload import Workload
from benchmarks.workloads.rows import LayerNormalization, Reduction, Softmax

_IMAGES = [(1, 32, 112, 112), (1, 240, 28, 28), (1, 2048, 7, 7)]
SUITES: dict[str, list[Workload]] = {
    "Softmax, BERT's attention": [Softmax((1, 12, n, n), 3) for n in (32, 128, 384)],
    "Softmax, ViT's attention": [Softmax((1, 12, 197, 197), 3)],
    "Softmax, Whisper's attention": [Softmax((1, 6, 1500, 1500), 3)],
    "Log softmax, a vocabulary": [Softmax((16, 30522), 1, "log")],
    "Softmax, NCHW's channels": [Softmax((1, 21, 128, 128), 1)],
    "Layer norm, MiniLM": [LayerNormalization((1, n, 384)) for n in (32, 128)],
    "Layer norm, BERT and ViT": [LayerNormalization((1, n, 768)) for n in (128, 197)],
    "Layer norm, Whisper": [LayerNormalization((1, 1500, 384))],
    "Mean of each token": [Reduction((1, 128, n), (2,), "mean") for n in (384, 768)],
    "Mean over tokens": [Reduction((4, 128, 384), (1,), "mean")],
    "Mean over H and W, NCHW": [Reduction(dims, (2, 3), "mean") for dims in _IMAGES],
    "Mean over H and W, NHWC": [Reduction(dims, (2, 3), "mean", True) for dims in _IMAGES],
    "Max of a tensor": [Reduction((1, 128, 3072), (0, 1, 2), "max")],
}

TABLE = RatioTable(
    "Softmax, layer norm and reductions",
    [Row(title, dict.fromkeys(workloads, 1)) for title, workloads in SUITES.items()],
)
