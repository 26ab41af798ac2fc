"""Pretrained transformers, quantized and in f32."""

from benchmarks import models
from benchmarks.model_table import ModelTable
from benchmarks.table import Peer

TABLE = ModelTable(
    "Transformers", models.TRANSFORMERS, models.transformer, (Peer.runtimes, Peer.pytorch)
)
