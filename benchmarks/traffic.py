"""Seeded requests of changing shapes, for any ONNX file."""

import itertools
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from benchmarks.models.inputs import USUAL_SIDE, Feed

# A request's size on each axis that varies, the batch first.
Sizes = tuple[int, ...]

BATCHES = range(1, 4)
LINE_WIDTHS = range(60, 801)
SEQUENCE_LENGTHS = range(2, 129)
# Networks that join levels of several scales need sides that all their strides divide.
SIDE_STEP = 32


class Traffic:
    """The requests are cut from a sample: NAME.npz beside the model, or else seeded values."""

    def __init__(
        self, model: Path, batches: range = BATCHES, lengths: range = SEQUENCE_LENGTHS
    ) -> None:
        self.model, self._batches, self._lengths = model, batches, lengths
        inputs = _inputs(onnx.load(model, load_external_data=False))
        dims = {entry.name: _dims(entry) for entry in inputs}
        self._open = {name: [a for a, dim in enumerate(dims[name]) if not dim] for name in dims}
        if (saved := model.with_suffix(".npz")).exists():
            with np.load(saved) as arrays:
                self.sample: Feed = dict(arrays)
        else:
            self.sample = _seeded_feed(inputs)
        # The first input decides, and the others follow it on the same axes.
        first = inputs[0].name
        choices = {a: self._choices(a, self.sample[first].shape) for a in self._open[first]}
        self._sizes = {axis: sizes for axis, sizes in choices.items() if len(sizes) > 1}
        self.has_tokens = self.varies_beyond_batch and self.sample[first].dtype.kind == "i"

    def _choices(self, axis: int, shape: tuple[int, ...]) -> range:
        if axis == 0:
            return self._batches
        if len(shape) < 4:
            return self._lengths
        if self.model.name.startswith("ocr_rec") and axis == 3:
            return LINE_WIDTHS
        if shape[axis] % SIDE_STEP:  # Such as the height of a line of text.
            return range(0)
        return range(2 * SIDE_STEP, shape[axis] + 1, SIDE_STEP)

    @property
    def varies_beyond_batch(self) -> bool:
        return any(axis > 0 for axis in self._sizes)

    def draw(self, count: int) -> list[Sizes]:
        rng = random.Random(0)
        return [tuple(map(rng.choice, self._sizes.values())) for _ in range(count)]

    def distinct(self, count: int) -> list[Sizes]:
        """Up to `count` shapes of batch 1, whose short runs show a small cost best."""
        choices = [sizes if axis else [1] for axis, sizes in self._sizes.items()]
        shapes = list(itertools.product(*choices))
        return random.Random(0).sample(shapes, min(count, len(shapes)))

    def feed(self, sizes: Sizes) -> Feed:
        feed = dict(self.sample)
        for axis, size in zip(self._sizes, sizes, strict=True):
            for name in (name for name, axes in self._open.items() if axis in axes):
                feed[name] = feed[name].take(range(size), axis, mode="wrap")
        return feed

    def save_fixed(self, feed: Feed, target: Path) -> None:
        """Writes the model with the dims of its inputs fixed to the feed's."""
        model = onnx.load(self.model)
        for entry in _inputs(model):
            dims = entry.type.tensor_type.shape.dim
            for dim, size in zip(dims, feed[entry.name].shape, strict=True):
                dim.dim_value = size
        onnx.save(model, target)


def _inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    constants = {tensor.name for tensor in model.graph.initializer}
    return [entry for entry in model.graph.input if entry.name not in constants]


def _dims(entry: onnx.ValueInfoProto) -> list[int]:
    """An open dim is 0. Some exporters write it as -1."""
    return [max(dim.dim_value, 0) for dim in entry.type.tensor_type.shape.dim]


def _seeded_feed(inputs: Sequence[onnx.ValueInfoProto]) -> Feed:
    """Integers are 1, which serves as a token, a mask and a segment alike."""
    rng, feed = np.random.default_rng(0), {}
    for entry in inputs:
        dims = _dims(entry)
        usual = USUAL_SIDE if len(dims) >= 4 else SEQUENCE_LENGTHS[-1]
        shape = [dim or (usual if axis else 1) for axis, dim in enumerate(dims)]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(entry.type.tensor_type.elem_type)
        values = rng.standard_normal(shape) if dtype.kind == "f" else np.ones(shape)
        feed[entry.name] = values.astype(dtype)
    return feed
