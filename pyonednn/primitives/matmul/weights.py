"""A matmul's packed weights: each matrix of the batch as the GEMM's panels."""

import math
from dataclasses import dataclass
from typing import Self

from pyonednn.base.sizes import Size, estimate
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.gemm.panels import Panels
from pyonednn.planning.packing import Packing
from pyonednn.planning.view import View
from pyonednn.values.memory import Memory


@dataclass(frozen=True)
class Matrices(Packing):
    """They follow each other in row-major order."""

    batch: tuple[Size, ...]
    panels: Panels

    @property
    def size(self) -> Size:
        return math.prod(self.batch) * self.panels.size

    def __str__(self) -> str:
        return f"matrices in {self.panels}"

    @property
    def plain_types(self) -> tuple[str, ...]:
        return self.panels.plain_types

    @property
    def plain_dims(self) -> tuple[Size, ...]:
        return (*self.batch, self.panels.inputs, self.panels.outputs)

    def holds(self, dims: tuple[Size, ...], dtype: str) -> bool:
        return dims == self.plain_dims and dtype in self.plain_types

    def output_masks(self, rank: int) -> tuple[int, ...]:
        return (1 << (rank - 1),)

    @property
    def forms(self) -> tuple[Self, ...]:
        return tuple(type(self)(self.batch, form) for form in self.panels.forms)

    def pays(self, memory: Memory, start: int = 0) -> bool:
        """Only a single matrix has several forms."""
        return self.panels.pays(memory, start)

    def starts(self, packed: Word) -> View:
        """Of each matrix's panels, on the axes of the batch."""
        every_byte = View.dense(packed, "u8", (*self.batch, self.panels.size))
        return every_byte.with_axes(range(len(self.batch)))

    def pack(self, s: ScheduleBuilder, plain: View, packed: Word) -> None:
        if any(plain.blocks[:-2]):
            dims = self.plain_dims
            blocked, plain = plain, View.scratch(s, "unblocked_weights", plain.dtype, dims)
            elementwise.copy(s, dims, blocked, plain)
        are_many = estimate(math.prod(self.batch)) >= 2 * s.engine.threads
        with s.loops(*self.batch, parallel=are_many) as index:
            self.panels.pack(s, _as_filters(plain, index), self.starts(packed).at(index).address)

    def unpack(self, s: ScheduleBuilder, packed: Word, plain: View) -> None:
        with s.loops(*self.batch) as index:
            self.panels.unpack(s, self.starts(packed).at(index).address, _as_filters(plain, index))


def _as_filters(matrices: View, index: tuple[Word, ...]) -> View:
    """One (K, N) as (OC, IC)."""
    return matrices.at((*index, 0, 0)).with_axes((-1, -2))
