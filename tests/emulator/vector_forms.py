"""Turns one NumPy function into every form of a vector instruction.

    vector("paddd", "i4 <- i4 i4", np.add)

covers legacy SSE, VEX and EVEX at each width, with memory operands, opmasks, zeroing and embedded
broadcast. The function gets the instruction's last operands, as many as the signature has sources
(so a destination that is also read comes first), and then the immediate. An opmask's bit governs
one element of the result's type. The type ? is a comparison's: a mask bit or a lane of ones.
"""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from iced_x86 import MemorySizeExt, Register, RoundingControl

from .faults import UnknownInstruction
from .machine import STAGED_RESULT, STAGED_SOURCE
from .operands import REGISTERS, Kind, Operand, addresser, reader, writer
from .table import define, is_legacy


@dataclass(frozen=True)
class Prepared:
    """A hot instruction's function: `make(out, *sources)` sets up its views and returns a step."""

    make: object


@dataclass(frozen=True)
class Meaning:
    result: np.dtype
    sources: tuple
    function: object
    whole: bool = False  # an opmask does not suppress faults (the manual's classes E4NF, E6NF)
    converts: bool = False  # has the lanes of its shorter operand, and clears the rest
    lanes: int = 0  # has this many lanes, and clears the rest
    scalar: bool = False  # an opmask governs the first lane only
    blends: bool = False  # masked-off lanes come from the first source
    rounds: bool = False  # the function takes embedded rounding as `mode`
    implicit_xmm0: bool = False  # the legacy form's last source
    aligned: bool | None = None  # by default, only a legacy form's 16-byte operands


def vector(names, signature, function, when=None, **options):
    result, _, *sources = signature.split()
    meaning = Meaning(np.dtype(result), tuple(map(np.dtype, sources)), function, **options)
    define(names, lambda *decoded: _Form(meaning, *decoded).step(), when)


def sequence(steps):
    match steps:
        case [only]:
            return only
        case [first, second]:

            def two():
                first()
                second()

            return two
        case [first, second, third]:

            def three():
                first()
                second()
                third()

            return three
    return sequence([sequence(steps[:3]), *steps[3:]])


def clearer(machine, register, start, stop=64):
    """A step that zeroes part of a vector register."""
    return partial(machine.raw(register, start, stop).__setitem__, slice(None), bytes(stop - start))


def mask_of(selected):
    return int.from_bytes(np.packbits(selected, bitorder="little").tobytes(), "little")


@lru_cache(maxsize=4096)
def selection(mask, lanes):
    return np.array([mask >> lane & 1 for lane in range(lanes)], bool)


@lru_cache(maxsize=4096)
def _elements_used(mask, elements):
    """Which of a repeated operand's elements some selected lane uses."""
    used = 0
    while mask:
        used |= mask & ((1 << elements) - 1)
        mask >>= elements
    return used


class _Form:
    """One decoded instruction, built as: stage a source, compute, write the result back."""

    def __init__(self, meaning, machine, instruction, operands):
        self.meaning, self.machine, self.instruction = meaning, machine, instruction
        self.legacy = is_legacy(instruction, operands)
        self.immediates = [o.value for o in operands if o.kind is Kind.IMMEDIATE]
        operands = [self._widened(o) for o in operands if o.kind is not Kind.IMMEDIATE]
        if self.legacy and meaning.implicit_xmm0:
            operands.append(REGISTERS[Register.XMM0])
        self.destination, self.sources = operands[0], operands[-len(meaning.sources) :]
        self.opmask = REGISTERS[instruction.op_mask].value if instruction.has_op_mask else 0
        self.compares = meaning.result.kind == "b"
        self.lanes = self._count_lanes()
        self.all_lanes = (1 << self.lanes) - 1

    def step(self):
        steps, arrays = [], []
        for operand, dtype in zip(self.sources, self.meaning.sources, strict=True):
            register = operand.value
            if operand.kind is not Kind.VECTOR:
                register = STAGED_SOURCE
                steps.append(self._stage(operand, dtype))
            size = self.lanes * dtype.itemsize if self.meaning.converts else operand.size
            arrays.append(self.machine.view(register, size, dtype))

        kind, register, _ = self.destination
        direct = kind is Kind.VECTOR and not self.opmask and not self.compares
        size = self.lanes * self.meaning.result.itemsize
        out = self.machine.view(register if direct else STAGED_RESULT, size, self.meaning.result)
        steps.append(self._compute(out, arrays))
        if not direct:
            steps.append(self._write_back(out, arrays))
        if kind is Kind.VECTOR:
            written = self.destination.size if self.compares else size
            cleared = 16 if self.legacy else 64
            if written < cleared:
                steps.append(clearer(self.machine, register, written, cleared))
        return sequence(steps)

    def _widened(self, operand):
        if operand.kind is Kind.MEMORY and self.instruction.is_broadcast:
            size = MemorySizeExt.size(self.instruction.op_code().memory_size)
            return Operand(Kind.MEMORY, 0, size)
        return operand

    def _count_lanes(self):
        meaning = self.meaning
        source_lanes = self.sources[0].size // meaning.sources[0].itemsize
        if self.compares:
            return source_lanes
        if meaning.lanes or self.destination.kind is Kind.GPR:
            return meaning.lanes or 1
        lanes = self.destination.size // meaning.result.itemsize
        return min(lanes, source_lanes) if meaning.converts else lanes

    def _addresser(self, size):
        aligned = self.meaning.aligned
        if aligned is None:
            aligned = self.legacy and size == 16
        return addresser(self.machine, self.instruction, size if aligned else 1)

    def _stage(self, operand, dtype):
        size = operand.size
        staged = self.machine.raw(STAGED_SOURCE, 0, size)
        if operand.kind is not Kind.MEMORY:
            read = reader(self.machine, self.instruction, operand)

            def from_register():
                staged[:] = read().to_bytes(size, "little")

            return from_register

        address, memory = self._addresser(size), self.machine.memory
        readable, masks, opmask = memory.readable, self.machine.masks, self.opmask
        suppresses = opmask and not self.meaning.whole
        governed = 1 if self.meaning.scalar else self.all_lanes
        if self.instruction.is_broadcast:
            element = MemorySizeExt.size(self.instruction.memory_size)
            copies = size // element

            def broadcast():
                if not suppresses or masks[opmask] & governed:
                    staged[:] = readable(address(), element).tobytes() * copies

            return broadcast

        elements = min(self.lanes, size // dtype.itemsize)

        def load():
            staged[:] = readable(address(), size)

        def load_selected():
            used = _elements_used(masks[opmask] & governed, elements)
            memory.read_lanes(address(), staged, used, size // elements)

        return load_selected if suppresses else load

    def _compute(self, out, arrays):
        function, mode = self.meaning.function, self.instruction.rounding_control
        if mode not in (RoundingControl.NONE, RoundingControl.ROUND_TO_NEAREST):
            if not self.meaning.rounds:
                raise UnknownInstruction("the table's entry has no directed rounding")
            function = partial(function, mode=mode - RoundingControl.ROUND_TO_NEAREST)
        if isinstance(function, Prepared):
            return function.make(out, *arrays, *self.immediates)
        if isinstance(function, np.ufunc):
            return partial(function, *arrays, out=out)
        evaluate = partial(function, *arrays, *self.immediates)

        def compute():
            out[...] = evaluate()

        return compute

    def _write_back(self, out, arrays):
        machine, masks, opmask = self.machine, self.machine.masks, self.opmask
        kind, register, size = self.destination
        if kind is Kind.MEMORY:
            return self._store(out)
        if kind is Kind.GPR:
            write = writer(machine, self.instruction, self.destination)
            return lambda: write(int(out[0]))
        if kind is Kind.MASK:

            def to_mask():
                masks[register] = mask_of(out) & (masks[opmask] if opmask else -1)

            return to_mask
        if self.compares:
            lanes = machine.view(register, size, f"i{arrays[0].itemsize}")
            return partial(np.negative, out.view("i1"), out=lanes)
        return self._merge(out, arrays)

    def _merge(self, out, arrays):
        masks, opmask, lanes = self.machine.masks, self.opmask, self.lanes
        bits = f"u{out.itemsize}"
        result = out.view(bits)
        kept = target = self.machine.view(self.destination.value, out.nbytes, bits)
        if self.instruction.zeroing_masking:
            kept = np.zeros_like(target)
        elif self.meaning.blends:
            kept = arrays[0].view(bits)
        all_lanes = self.all_lanes
        ungoverned = all_lanes - 1 if self.meaning.scalar else 0

        def merge():
            selected = selection(masks[opmask] & all_lanes | ungoverned, lanes)
            target[...] = np.where(selected, result, kept)

        return merge

    def _store(self, out):
        memory, masks, opmask = self.machine.memory, self.machine.masks, self.opmask
        size, whole, all_lanes = out.nbytes, self.meaning.whole, self.all_lanes
        address, result = self._addresser(size), self.machine.raw(STAGED_RESULT, 0, size)

        def store():
            memory.writable(address(), size)[:] = result

        def store_selected():
            if whole:
                memory.require_writable(address(), size)
            memory.write_lanes(address(), result, masks[opmask] & all_lanes, out.itemsize)

        return store_selected if opmask else store
