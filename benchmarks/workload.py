"""What a race needs of a piece of work, whatever the primitive."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

import pyonednn as dnn
from benchmarks.layer import Layer
from benchmarks.onednn import OneDnn

Array = NDArray[Any]
Arithmetic = Literal["int8", "f32"]

PAGE_BYTES = 4096


class Prepared(NamedTuple):
    """A workload on one side, with its weights packed and its arguments bound."""

    run: Callable[[], object]
    outputs: Callable[[], list[Array]]
    implementation: str


class Workload(ABC):
    """A frozen dataclass that is sent to each side, and makes the same seeded data there."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def arithmetic(self) -> Arithmetic | None:
        """Whose peak limits the speed, or None if memory does."""

    @property
    @abstractmethod
    def work(self) -> int:
        """Operations (a multiply-add is two), or bytes read and written if memory is the limit."""

    @property
    def exact(self) -> bool:
        """Whether pyonednn promises the reference's result, to within `tolerance`."""
        return True

    def tolerance(self, expected: Array) -> float | Array:
        """How far an output may lie from the reference's and still count as equal."""
        return 0

    @abstractmethod
    def on_pyonednn(self, engine: dnn.Engine) -> Prepared: ...

    @abstractmethod
    def on_onednn(self, peer: OneDnn) -> Prepared: ...

    @abstractmethod
    def expected(self) -> list[Array]:
        """The reference's outputs for the first run."""


@dataclass(frozen=True)
class LayerWorkload(Workload):
    """A convolution layer, in any direction."""

    layer: Layer

    @property
    def name(self) -> str:
        return self.layer.name

    @property
    def work(self) -> int:
        return self.layer.operations


def aligned(array: Array, *, channels_last: bool = False) -> Array:
    """A dense copy that starts on a page, so that both sides' buffers meet the caches alike."""
    source = np.moveaxis(array, 1, -1) if channels_last else array
    raw = np.empty(source.nbytes + PAGE_BYTES, np.uint8)
    start = -raw.ctypes.data % PAGE_BYTES
    copy = raw[start : start + source.nbytes].view(source.dtype).reshape(source.shape)
    copy[...] = source
    return np.moveaxis(copy, -1, 1) if channels_last else copy


def uniform(rng: np.random.Generator, shape: tuple[int, ...], dtype: str) -> Array:
    """Uniform over the whole range of an integer type, or over [-1, 1) for a float."""
    numpy_type = dnn.DataType(dtype).numpy
    if numpy_type.kind in "iu":
        limits = np.iinfo(numpy_type)
        return rng.integers(limits.min, limits.max, shape, numpy_type, endpoint=True)
    return (2 * rng.random(shape, np.float32) - 1).astype(numpy_type)
