"""What `explain` and `profile` say of a step."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pyonednn import _native
from pyonednn.onnx.graph import BYTES, DType, Operator


class OpenType(NamedTuple):
    """A tensor's type, with a slot of a run's sizes for each dim."""

    slots: tuple[int, ...]
    dtype: DType

    def shape(self, sizes: _native.Sizes) -> tuple[int, ...]:
        return tuple(map(sizes.__getitem__, self.slots))


class StepWork(NamedTuple):
    """The least that a step must do. Winograd's algorithm does with fewer multiplications."""

    multiplications: int
    is_int8: bool
    nbytes: int
    """Of all that it reads and writes."""


class _StepTime(NamedTuple):
    name: str
    operator: str
    implementation: str
    seconds: float


class StepTime(_StepTime):
    """One step of a run. `operator` lists the model's operators that it joins."""

    work: StepWork | None = None
    """Of a primitive. It is no field of the tuple."""


class StepLabel(NamedTuple):
    name: str
    operator: str
    implementation: str
    result: OpenType
    op: Operator | None
    """Of a primitive."""
    reads: Sequence[OpenType]

    def timed(self, sizes: _native.Sizes, seconds: float) -> StepTime:
        time = StepTime(self.name, self.operator, self.implementation, seconds)
        if self.op:
            tensors = [self.result, *self.reads]
            shapes = [tensor.shape(sizes) for tensor in tensors]
            counts = list(map(math.prod, shapes))
            if self.op.gathers:
                counts[1] = counts[0]
            terms = self.op.terms(*shapes) if self.op.terms and counts[0] else 0
            nbytes = sum(n * t.dtype.itemsize for n, t in zip(counts, tensors, strict=True))
            time.work = StepWork(round(counts[0] * terms), self.reads[0].dtype in BYTES, nbytes)
        return time
