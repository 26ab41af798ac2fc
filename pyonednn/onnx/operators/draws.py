"""Multinomial, the one random operator that `onnx.reference` lacks."""

import numpy as np

from pyonednn.base.errors import invalid
from pyonednn.onnx.graph import Array
from pyonednn.onnx.load.messages import element_type, pb
from pyonednn.onnx.operators.registry import define


def _multinomial(
    x: Array, *, dtype: int = pb.TensorProto.INT32, sample_size: int = 1, seed: float | None = None
) -> Array:
    if x.ndim != 2:
        raise invalid("the input's shape", x.shape, "(batch, classes)")
    generator = np.random.default_rng(None if seed is None else int(seed) % 2**32)
    ends = np.exp(x - x.max(1, keepdims=True), dtype=float).cumsum(1)
    draws = generator.random((len(x), sample_size)) * ends[:, -1:]
    classes = [np.searchsorted(*row, "right") for row in zip(ends[:, :-1], draws, strict=True)]
    return np.array(classes, element_type(dtype)).reshape(draws.shape)


define(
    "Multinomial",
    dtype=lambda x, *, dtype=pb.TensorProto.INT32, **_: element_type(dtype),
    interpret=_multinomial,
    is_reproducible=False,
    is_foldable=False,
)
