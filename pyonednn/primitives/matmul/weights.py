"""A matmul's packed weights: each matrix of the batch as a pointwise convolution's panels."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pyonednn.base.isa import Isa
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.packing import Packing
from pyonednn.planning.view import View
from pyonednn.primitives.convolution.panels import Panels


@dataclass(frozen=True)
class Matrices(Packing):
    """They follow each other in row-major order."""

    batch: tuple[int, ...]
    panels: Panels

    @property
    def size(self) -> int:
        return math.prod(self.batch) * self.panels.size

    def __str__(self) -> str:
        return f"matrices in {self.panels}"

    @property
    def plain_types(self) -> tuple[str, ...]:
        return self.panels.plain_types

    @property
    def plain_dims(self) -> tuple[int, ...]:
        return (*self.batch, self.panels.inputs, self.panels.outputs)

    def holds(self, dims: tuple[int, ...], dtype: str) -> bool:
        return dims == self.plain_dims and dtype in self.plain_types

    def output_masks(self, rank: int) -> tuple[int, ...]:
        return (1 << (rank - 1),)

    @contextmanager
    def each(self, s: ScheduleBuilder, packed: Word) -> Iterator[tuple[tuple[Word, ...], Word]]:
        """Loops over the matrices, giving each one's first index and the address of its panels."""
        with s.loops(*self.batch) as indices:
            flat: Word = 0
            for index, dim in zip(indices, self.batch, strict=True):
                flat = flat * dim + index
            yield (*indices, 0, 0), packed + flat * self.panels.size

    def pack(self, s: ScheduleBuilder, isa: Isa, plain: View, packed: Word) -> None:
        if any(plain.blocks[:-2]):
            dims = self.plain_dims
            blocked, plain = plain, View.scratch(s, "unblocked_weights", plain.dtype, dims)
            elementwise.copy(s, isa, dims, blocked, plain)
        with self.each(s, packed) as (origin, panels):
            self.panels.pack(s, isa, self._as_filters(plain.at(origin)), panels)

    def unpack(self, s: ScheduleBuilder, isa: Isa, packed: Word, plain: View) -> None:
        with self.each(s, packed) as (origin, panels):
            self.panels.unpack(s, isa, panels, self._as_filters(plain.at(origin)))

    def _as_filters(self, matrix: View) -> View:
        """(K, N) as (OC, IC, 1)."""
        return matrix.with_axes((len(self.batch) + 1, len(self.batch), None))
