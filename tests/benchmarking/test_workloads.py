"""The benchmarks of all primitives but convolution do the work that they are checked against."""

from types import SimpleNamespace

import pytest

import pyonednn as dnn
from benchmarks.layer import TransposedLayer, conv
from benchmarks.race import Entry, count_differing
from benchmarks.workloads.convolution import Convolution, Variant
from benchmarks.workloads.gradients import BackwardData, BackwardWeights
from benchmarks.workloads.matmul import Matmul
from benchmarks.workloads.pooling import Pooling
from benchmarks.workloads.prelu import CLASSES, Prelu
from benchmarks.workloads.reorder import Reorder
from benchmarks.workloads.rows import LayerNormalization, Reduction, Softmax

DIMS = (2, 16, 9, 9)
WORKLOADS = [
    Convolution(TransposedLayer.of(conv(8, 5, 6, 4, 2)), Variant()),
    *(gradient(conv(8, 5, 6, 3, 2)) for gradient in (BackwardData, BackwardWeights)),
    *(Prelu(DIMS, name, backward) for name in CLASSES for backward in (False, True)),
    Reorder(DIMS, "f32", "u8"),
    Reorder(DIMS, "u8", "f32", to_channels_last=False),
    *(Matmul(5, 40, 24, quantized) for quantized in (True, False)),
    *(Matmul(5, 16, 7, q, w, (1, 3)) for q in (True, False) for w in ("plain", "transposed")),
    *(Pooling(a, t, 16, 9, 3, 2, 1) for a in ("max", "avg_exclude_padding") for t in ("u8", "f32")),
    *(Softmax(DIMS, 1, algorithm) for algorithm in ("softmax", "log")),
    LayerNormalization(DIMS),
    *(Reduction(DIMS, (2, 3), "mean", channels_last) for channels_last in (False, True)),
]


@pytest.mark.parametrize("workload", WORKLOADS, ids=repr)
def test_each_passes_its_check(workload):
    prepared = workload.on_pyonednn(dnn.Engine(threads=1))
    prepared.run()
    ours = Entry(SimpleNamespace(name="pyonednn"), workload)
    assert count_differing(ours, prepared.outputs()) == 0
