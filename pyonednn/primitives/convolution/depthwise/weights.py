"""The depthwise kernel's weight layout, and the patch of taps that it unrolls.

For each vector of source channels it is [patch][product][channel]. A product takes two taps of s16
or up to four of s8: rows of one column, or, in a last row that is left alone, columns. With
integers, minus the sum of each channel's weights follows at the end, as s32.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from pyonednn.base.integers import ceil_div, round_up
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.epilogue import Accumulate, Epilogue
from pyonednn.planning.packing import TYPES_HELD_BY, Packing
from pyonednn.planning.view import ELEMENT_SIZES, Blocks, View

_MOST_UNROLLED_TAPS = 49


@dataclass(frozen=True)
class DepthwiseWeights(Packing):
    """`dtype` is s8, s16 or f32."""

    dtype: str
    lanes: int
    groups: int
    multiplier: int
    kernel: tuple[int, ...]

    @property
    def depth(self) -> int:
        """Taps in a product."""
        return 4 // ELEMENT_SIZES[self.dtype]

    @property
    def vectors(self) -> int:
        """Of sums, that one load of the source feeds."""
        return 2 if self.dtype == "s16" else 1

    @property
    def patch(self) -> tuple[int, int]:
        """Its rows and columns: the kernel's last two dims above 1, or a part of the last."""
        *_, rows, columns = (1, 1, *(taps for taps in self.kernel if taps > 1))
        if rows * columns <= _MOST_UNROLLED_TAPS:
            return rows, columns
        return 1, max(n for n in range(1, _MOST_UNROLLED_TAPS + 1) if columns % n == 0)

    def products(self) -> list[list[tuple[int, int]]]:
        """The (row, column) of each product's taps. One past the patch has a weight of zero."""
        rows, columns = self.patch
        stacked = self._stacked_rows
        stacks = [
            range(top, min(top + self.depth, stacked)) for top in range(0, stacked, self.depth)
        ]
        products = [
            [(row, column) for row in stack] for stack in stacks for column in range(columns)
        ]
        if stacked < rows:
            end = round_up(columns, 2) if self.dtype == "s16" else columns
            for left in range(0, columns, self.depth):
                products.append([(stacked, i) for i in range(left, min(left + self.depth, end))])
        return products

    @property
    def _stacked_rows(self) -> int:
        rows, _ = self.patch
        return rows - (rows % self.depth == 1)

    @property
    def product_bytes(self) -> int:
        return 4 * self.lanes * self.vectors

    @property
    def patch_bytes(self) -> int:
        return len(self.products()) * self.product_bytes

    @property
    def vector_bytes(self) -> int:
        """All the weights for one vector of the source."""
        return math.prod(self.kernel) // math.prod(self.patch) * self.patch_bytes

    @property
    def channels(self) -> int:
        return self.groups * self.multiplier

    @property
    def sums_offset(self) -> int:
        return ceil_div(self.channels, self.lanes * self.vectors) * self.vector_bytes

    @property
    def size(self) -> int:
        return self.sums_offset + (4 * self.channels if self.dtype != "f32" else 0)

    def __str__(self) -> str:
        return f"depthwise vectors of {self.lanes}x{self.depth} {self.dtype}"

    def pack(
        self,
        s: ScheduleBuilder,
        plain: View,
        packed: Word,
        zero_point: View | None = None,
    ) -> None:
        """Subtracts `zero_point`, which has the weights' axes."""
        dense = View.scratch(s, "dense_weights", self.dtype, self.plain_dims)
        minus_one = View.constant(s, "s32", -1, len(self.plain_dims))
        steps = () if zero_point is None else (Accumulate(zero_point, minus_one),)
        elementwise.apply(s, self.plain_dims, plain, Epilogue(dense, steps))
        elementwise.clear(s, View(packed, "s32", ()), self.size // 4)
        for dims, source, target in self._parts(dense.address, packed):
            elementwise.copy(s, dims, source, target)
        if self.dtype != "f32":
            dims = (self.channels, math.prod(self.kernel))
            sums = View(packed + self.sums_offset, "s32", (4, 0))
            elementwise.subtract_each(s, dims, View.dense(dense.address, self.dtype, dims), sums)

    def unpack(self, s: ScheduleBuilder, packed: Word, plain: View) -> None:
        dense = View.scratch(s, "dense_weights", self.dtype, self.plain_dims)
        for dims, target, source in self._parts(dense.address, packed):
            elementwise.copy(s, dims, source, target)
        elementwise.copy(s, self.plain_dims, dense, plain)

    @property
    def plain_types(self) -> tuple[str, ...]:
        return ("s8",) if self.dtype == "s8" else TYPES_HELD_BY[self.dtype]

    @property
    def plain_dims(self) -> tuple[int, ...]:
        return (self.groups, self.multiplier, 1, *self.kernel)

    def _parts(self, dense: Word, packed: Word) -> Iterator[tuple[tuple[int, ...], View, View]]:
        """The dims (channel, patch, row, column) of each way of pairing, dense and packed."""
        rows, columns = self.patch
        outer = (self.channels, math.prod(self.kernel) // (rows * columns))
        source = View.dense(dense, self.dtype, (*outer, rows, columns))
        product = self.product_bytes
        strides = (self.vector_bytes, self.patch_bytes, columns * product, product)
        lane: Blocks = ((self.depth, 4 // self.depth),)
        # Interleaving words sends four channels to one vector, and the next four to the other.
        channels = ((self.lanes // 4, 16), (self.vectors, 4 * self.lanes), (4, 4))
        stacked = self._stacked_rows
        target = View(packed, self.dtype, strides, (channels, (), lane, ()))
        yield (*outer, stacked, columns), source, target
        if stacked < rows:
            last_row = packed + stacked // self.depth * columns * product
            target = View(last_row, self.dtype, strides, (channels, (), (), lane))
            yield (*outer, 1, columns), source.at((0, 0, stacked, 0)), target
