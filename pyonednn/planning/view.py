"""Tensors as a schedule sees them, and how one becomes a kernel's operand."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

from pyonednn._native import OperandConf
from pyonednn.base.sizes import Size, is_several, same
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.values.memory import MemoryDesc

ELEMENT_SIZES = {"f32": 4, "s32": 4, "bf16": 2, "f16": 2, "s16": 2, "s8": 1, "u8": 1}
INTEGERS_BY_SIZE = {1: "u8", 2: "s16", 4: "s32"}
"""For moving bits as they are."""

Words = dict[str, Word]
Blocks = tuple[tuple[int, int], ...]
"""The (extent, stride) of a blocked axis's inner factors, outermost first."""


class Frame(NamedTuple):
    """Where a kernel call starts in a tensor, and which axes it walks. None is no axis."""

    origin: Sequence[Word]
    row: int | None
    pixel: int | None
    channel: int | None
    lanes: int = 0
    """The vector's lanes if the origin's channel is a multiple of them, else 0."""


class View(NamedTuple):
    """An address and strides in bytes. It has no dims of its own: a stride of 0 broadcasts."""

    address: Word
    dtype: str
    strides: tuple[Size, ...]
    """For a blocked axis, from one whole block to the next."""
    blocks: tuple[Blocks, ...] = ()
    """Empty if no axis is blocked."""

    @staticmethod
    def of(address: Word, desc: MemoryDesc) -> View:
        size = desc.dtype.size
        strides, blocks = [], []
        for dim, ((_, stride), *inner) in zip(desc.dims, desc.factors, strict=True):
            strides.append(stride * size if is_several(dim) else 0)
            blocks.append(tuple([(n, step * size) for n, step in inner if dim > 1]))
        return View(address, desc.dtype, tuple(strides), tuple(blocks) if any(blocks) else ())

    @staticmethod
    def dense(address: Word, dtype: str, dims: Sequence[Size]) -> View:
        """Row-major."""
        strides: list[Size] = []
        stride: Size = ELEMENT_SIZES[dtype]
        for dim in reversed(dims):
            strides.append(stride if is_several(dim) else 0)
            stride *= dim
        return View(address, dtype, tuple(reversed(strides)))

    @staticmethod
    def scratch(s: ScheduleBuilder, name: str, dtype: str, dims: Sequence[Size]) -> View:
        """Books a row-major region."""
        nbytes = math.prod(dims) * ELEMENT_SIZES[dtype]
        return View.dense(s.scratch(name, nbytes), dtype, dims)

    @staticmethod
    def constant(s: ScheduleBuilder, dtype: str, value: float, rank: int) -> View:
        """An f32 or s32 that is the same everywhere."""
        data = struct.pack("<f", value) if dtype == "f32" else struct.pack("<i", value)
        return View(s.constant(data), dtype, (0,) * rank)

    @property
    def size(self) -> int:
        """Of an element, in bytes."""
        return ELEMENT_SIZES[self.dtype]

    def broadcasts(self, axis: int) -> bool:
        return same(self.strides[axis], 0)

    def is_adjacent(self, axis: int) -> bool:
        """Whether its elements touch along an axis."""
        return same(self.strides[axis], ELEMENT_SIZES[self.dtype])

    def blocks_of(self, axis: int) -> Blocks:
        return self.blocks[axis] if self.blocks else ()

    def with_axes(self, axes: Sequence[int | None]) -> View:
        """Picks and orders the axes. None adds one that broadcasts."""
        strides = tuple([0 if axis is None else self.strides[axis] for axis in axes])
        blocks = self.blocks and tuple([() if axis is None else self.blocks[axis] for axis in axes])
        return View(self.address, self.dtype, strides, blocks if any(blocks) else ())

    def at(self, origin: Sequence[Word]) -> View:
        """Moves the origin, along axes that are not blocked."""
        address = self.address
        for index, stride in zip(origin, self.strides, strict=True):
            if not (same(index, 0) or same(stride, 0)):
                address += index * stride
        return self if address is self.address else View(address, *self[1:])

    def is_walkable(self, channel: int) -> bool:
        """Whether a kernel can address it: only channels are blocked, once, by a power of two."""
        blocked = [(axis, block) for axis, inner in enumerate(self.blocks) for block in inner]
        return len(blocked) <= 1 and all(
            axis == channel and extent.bit_count() == 1 and stride == self.size
            for axis, (extent, stride) in blocked
        )

    def is_gathered(self, channel: int, lanes: int) -> bool:
        """Whether a kernel moves it element by element. `lanes` is as in `Frame`."""
        if self.blocks and (blocks := self.blocks[channel]):
            return lanes == 0 or blocks[0][0] < lanes
        stride = self.strides[channel]
        return not isinstance(stride, int) or stride not in (0, ELEMENT_SIZES[self.dtype])

    def bind(self, name: str, frame: Frame, words: Words, prefetch: int = 0) -> OperandConf:
        """Describes the view to a kernel, and adds its argument words."""
        origin, row, pixel, channel, lanes = frame
        block = 0
        gathered = channel is not None and self.is_gathered(channel, lanes)
        if channel is not None and (blocks := self.blocks_of(channel)):
            block = blocks[0][0]
            words[f"{name}_first"] = origin[channel]
            origin = [0 if axis == channel else index for axis, index in enumerate(origin)]
        elif gathered:
            block = 1
        row_stride, pixel_stride, channel_stride = [
            0 if axis is None else self.strides[axis] for axis in (row, pixel, channel)
        ]
        words[name] = self.at(origin).address
        per_row, per_pixel = not same(row_stride, 0), not same(pixel_stride, 0)
        if per_row:
            words[f"{name}_row"] = row_stride
        if per_pixel:
            words[f"{name}_pixel"] = pixel_stride
        if block:
            words[f"{name}_block"] = channel_stride
        return OperandConf(
            name=name,
            type=self.dtype,
            per_row=per_row,
            per_pixel=per_pixel,
            per_channel=not same(channel_stride, 0),
            block=block,
            gathered=gathered,
            prefetch=prefetch,
        )
