"""Follows the bytes of scratch that nothing wrote, through registers and memory.

No instruction has a rule of its own. One that takes undefined bytes runs several times, with a
different guess in their place, and each byte of its result that changes is undefined in turn. So an
integer times 0 is defined, and a float times 0 is not, since one guess is a NaN. A dependence that
no guess shows goes unseen, such as that of a test for equality with 5.
"""

import random
from functools import cached_property, partial

from iced_x86 import InstructionInfoFactory, OpAccess

from .faults import UndefinedResult
from .memory import UndefinedLoad
from .operands import REGISTERS, Kind

_SIZES = {Kind.VECTOR: 64, Kind.MASK: 8, Kind.TILE: 1024}
# Zero; NaN, -1 and the highest unsigned integer; near the highest and the lowest signed ones.
_UNIFORM_GUESSES = (b"\0", b"\xff", b"\x7f", b"\x80")
_ANY_BIT_TO_ALL = bytes([0] + [0xFF] * 255)


class Operation:
    """An instruction's step, and the registers, as (kind, number), that may hold undefined bits."""

    def __init__(self, instruction, step):
        self.instruction, self.step = instruction, step

    @cached_property
    def reads(self):
        return self._registers(lambda access: access != OpAccess.WRITE)

    @cached_property
    def writes(self):
        return self._registers(lambda access: access not in (OpAccess.READ, OpAccess.COND_READ))

    def _registers(self, wanted):
        uses = InstructionInfoFactory().info(self.instruction).used_registers()
        known = (
            REGISTERS[u.register] for u in uses if wanted(u.access) and u.register in REGISTERS
        )
        return tuple({(kind, number) for kind, number, _ in known if kind in _SIZES})


class Tracker:
    """One call's undefined registers. Memory keeps its own marks, which outlast the call."""

    def __init__(self, machine):
        self._machine, self._memory = machine, machine.memory
        self._undefined = {}  # The undefined bits of each register that has any.
        # Equal guesses would cancel in a difference.
        self._guesses = [*(byte.__mul__ for byte in _UNIFORM_GUESSES), random.Random(0).randbytes]

    def run(self, operations):
        undefined = self._undefined
        for operation in operations:
            if undefined and not undefined.keys().isdisjoint(operation.reads):
                self._probe(operation)
                continue
            try:
                operation.step()
            except UndefinedLoad:
                self._probe(operation)
                continue
            if undefined:
                for register in operation.writes:
                    undefined.pop(register, None)

    def _probe(self, operation):
        """Runs an operation that takes undefined bytes. It leaves what its last guess gave."""
        machine = self._machine
        changing = {*operation.writes, *self._undefined.keys() & operation.reads}
        before = {register: self._read(register) for register in changing}
        scalars = list(machine.gpr), machine.flags
        attempt = partial(self._attempt, operation, before, scalars)
        controls, results, stores = zip(*map(attempt, self._guesses), strict=True)
        if any(control != controls[0] for control in controls):
            raise UndefinedResult("scratch that nothing wrote reaches an address or a condition")
        for register, values in zip(operation.writes, zip(*results, strict=True), strict=True):
            self._mark(register, _differences(values))
        for attempts in zip(*stores, strict=True):
            address, data = attempts[-1]
            changed = _differences([int.from_bytes(each, "little") for _, each in attempts])
            self._memory.commit(address, data, _as_marks(changed, len(data)))

    def _attempt(self, operation, before, scalars, guess):
        machine = self._machine
        machine.gpr[:], machine.flags = scalars
        for register, value in before.items():
            if unknown := self._undefined.get(register):
                guessed = int.from_bytes(guess(_SIZES[register[0]]), "little")
                value = value & ~unknown | guessed & unknown
            self._write(register, value)
        stores = self._memory.rehearse(operation.step, guess)
        places = [(address, len(data)) for address, data in stores]
        control = list(machine.gpr), machine.flags, places
        return control, [self._read(register) for register in operation.writes], stores

    def _mark(self, register, changed):
        kind, _ = register
        if not changed:
            self._undefined.pop(register, None)
        elif kind is Kind.MASK:
            self._undefined[register] = changed
        else:
            self._undefined[register] = int.from_bytes(_as_marks(changed, _SIZES[kind]), "little")

    def _read(self, register):
        kind, number = register
        if kind is Kind.MASK:
            return self._machine.masks[number]
        return int.from_bytes(self._bytes_of[register], "little")

    def _write(self, register, value):
        kind, number = register
        if kind is Kind.MASK:
            self._machine.masks[number] = value
        else:
            self._bytes_of[register][:] = value.to_bytes(_SIZES[kind], "little")

    @cached_property
    def _bytes_of(self):
        files = {Kind.VECTOR: self._machine.vectors, Kind.TILE: self._machine.tiles.data}
        return {
            (kind, number): register.data.cast("B")
            for kind, file in files.items()
            for number, register in enumerate(file)
        }


def _differences(values):
    """The bits in which not all are equal."""
    changed = 0
    for value in values:
        changed |= value ^ values[0]
    return changed


def _as_marks(changed, size):
    return changed.to_bytes(size, "little").translate(_ANY_BIT_TO_ALL)
