"""This process's memory: which bytes a kernel may touch, and which of them are defined."""

import ctypes
from bisect import bisect_right
from functools import lru_cache
from operator import itemgetter

import numpy as np

from .faults import OutOfBounds, ReadOnlyWrite, StackFault, UndefinedResult

# Indexed by address. Nothing is dereferenced until a slice is used, which follows a check.
RAM = memoryview((ctypes.c_ubyte * (1 << 57)).from_address(0)).cast("B")

RED_ZONE = 128
STACK_BYTES = 256 * 1024
_CALLER_FRAME = 64
UNDEFINED = 0xFF  # The mark of a byte that nothing wrote. That of any other is 0.


class UndefinedLoad(Exception):
    """Stops a step before it has changed anything, so that it can be rehearsed instead."""


@lru_cache(maxsize=4096)
def byte_ranges(mask, lane_bytes):
    """The (start, stop) offsets of each stretch of selected lanes."""
    edges = mask ^ (mask << 1)
    offsets = [lane * lane_bytes for lane in range(edges.bit_length()) if edges >> lane & 1]
    return tuple(zip(offsets[::2], offsets[1::2], strict=True))


def _union(regions):
    """Sorted starts, ends and marks. `bisect_right(starts, address)` indexes the last two."""
    starts, ends, all_marks = [], [-1], [None]
    for address, size, _, marks in sorted(regions, key=itemgetter(0)):
        if address < ends[-1]:  # Arguments may overlap.
            ends[-1] = max(ends[-1], address + size)
        else:
            starts.append(address)
            ends.append(address + size)
            all_marks.append(None if marks is None else (address, marks))
    return starts, ends, all_marks


class Memory:
    """A region is (address, nbytes, writable, marks). Scratch has a mark for each byte."""

    def __init__(self, stack_pointer):
        self._stack_pointer = stack_pointer
        self._stack = np.empty(STACK_BYTES + _CALLER_FRAME, np.uint8)
        self._junk = np.random.default_rng(0).integers(256, size=self._stack.size, dtype=np.uint8)
        self._stack_start = self._stack.ctypes.data
        # The ABI aligns rsp + 8 to 16 and no further, and so does this.
        self.entry_rsp = (self._stack_start + STACK_BYTES) // 64 * 64 + 8
        self.reset([])

    def reset(self, regions):
        self._stack[:] = self._junk
        self._stack_marks = None  # Made when an undefined byte is first spilled.
        self._guess = self._held_stores = None
        self._regions = regions
        self._read_starts, self._read_ends, self._read_marks = _union(regions)
        self._write_starts, self._write_ends, self._write_marks = _union(r for r in regions if r[2])

    def readable(self, address, size):
        end, index = address + size, bisect_right(self._read_starts, address)
        if end <= self._read_ends[index]:
            marked = self._read_marks[index]
        else:
            self._require_stack("read", address, size)
            marked = self._stack_marks
        if marked:
            start, marks = marked
            if marks.find(UNDEFINED, address - start, end - start) >= 0:
                return self._guessed(RAM[address:end], marks[address - start : end - start])
        return RAM[address:end]

    def writable(self, address, size):
        """The caller writes all of it."""
        marked = self.require_writable(address, size)
        if self._held_stores is not None:
            self._held_stores.append((address, data := bytearray(size)))
            return memoryview(data)
        if marked:
            start, marks = marked
            marks[address - start : address - start + size] = bytes(size)
        return RAM[address : address + size]

    def require_writable(self, address, size):
        """Returns the start and the marks of the region, if it has any."""
        end, index = address + size, bisect_right(self._write_starts, address)
        if end <= self._write_ends[index]:
            return self._write_marks[index]
        if end <= self._read_ends[bisect_right(self._read_starts, address)]:
            raise ReadOnlyWrite(f"{self._describe('write', address, size)}, which is read-only")
        self._require_stack("write", address, size)
        return self._stack_marks

    def rehearse(self, step, guess):
        """Runs `step` with `guess(size)` for undefined bytes, and returns its stores unmade."""
        self._guess, self._held_stores = guess, []
        step()
        stores, self._guess, self._held_stores = self._held_stores, None, None
        return stores

    def commit(self, address, data, new_marks):
        """Makes a rehearsed store."""
        self.writable(address, len(data))[:] = data
        if UNDEFINED not in new_marks:
            return
        if self._is_on_stack(address) and not self._stack_marks:
            self._stack_marks = self._stack_start, bytearray(self._stack.size)
        if not (marked := self.require_writable(address, len(data))):
            write = self._describe("write", address, len(data))
            raise UndefinedResult(f"the {write} depends on scratch that nothing wrote")
        start, marks = marked
        marks[address - start : address - start + len(data)] = new_marks

    def _guessed(self, data, marks):
        if self._guess is None:
            raise UndefinedLoad
        size = len(marks)
        known, guessed, unknown = (
            int.from_bytes(each, "little") for each in (data, self._guess(size), marks)
        )
        return memoryview((known & ~unknown | guessed & unknown).to_bytes(size, "little"))

    def read_lanes(self, address, into, mask, lane_bytes):
        for start, stop in byte_ranges(mask, lane_bytes):
            into[start:stop] = self.readable(address + start, stop - start)

    def write_lanes(self, address, source, mask, lane_bytes):
        for start, stop in byte_ranges(mask, lane_bytes):
            self.writable(address + start, stop - start)[:] = source[start:stop]

    def _is_on_stack(self, address):
        return self._stack_start <= address < self._stack_start + self._stack.size

    def _require_stack(self, access, address, size):
        if not self._is_on_stack(address):
            raise OutOfBounds(f"out-of-bounds {self._describe(access, address, size)}")
        depth = self._stack_pointer() - address
        if depth > RED_ZONE:
            raise StackFault(f"{access} at rsp-{depth}, below the red zone")
        if address + size > self.entry_rsp:
            raise StackFault(f"{access} of the return address or the caller's frame")

    def _describe(self, access, address, size):
        def distance(region):
            return max(region[0] - address, address - (region[0] + region[1] - 1), 0)

        start, length, *_ = min(self._regions, key=distance)
        return (
            f"{access} of {size} bytes at offset {address - start} "
            f"of the {length}-byte region at {start:#x}"
        )
