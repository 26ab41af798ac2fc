"""An instruction's operands in plain terms, and closures that address, read and write them."""

from enum import IntEnum, auto
from typing import NamedTuple

from iced_x86 import MemorySizeExt, OpKind, Register, RegisterExt

from .faults import Misaligned, UnknownInstruction
from .isa import names_by_value
from .machine import CODE_BASE, MASK64, ZERO


class Kind(IntEnum):
    GPR = auto()
    VECTOR = auto()
    MASK = auto()
    TILE = auto()
    MEMORY = auto()
    IMMEDIATE = auto()


class Operand(NamedTuple):
    kind: Kind
    value: int  # a register's number, an immediate, or a branch target
    size: int  # in bytes


def _known_registers():
    kinds = {
        Kind.GPR: RegisterExt.is_gpr,
        Kind.VECTOR: RegisterExt.is_vector_register,
        Kind.MASK: RegisterExt.is_k,
        Kind.TILE: RegisterExt.is_tmm,
    }
    return {
        register: Operand(
            kind,
            RegisterExt.number(RegisterExt.full_register(register)),
            RegisterExt.size(register),
        )
        for register, name in names_by_value(Register).items()
        for kind, matches in kinds.items()
        if matches(register) and name not in ("AH", "BH", "CH", "DH")
    }


REGISTERS = _known_registers()
_IMMEDIATES = {kind for kind, name in names_by_value(OpKind).items() if "IMMEDIATE" in name}


def operands_of(instruction):
    return [_operand(instruction, position) for position in range(instruction.op_count)]


def _operand(instruction, position):
    kind = instruction.op_kind(position)
    if kind == OpKind.REGISTER and instruction.op_register(position) in REGISTERS:
        return REGISTERS[instruction.op_register(position)]
    if kind == OpKind.MEMORY and not instruction.has_segment_prefix:
        return Operand(Kind.MEMORY, 0, MemorySizeExt.size(instruction.memory_size))
    if kind in _IMMEDIATES:
        return Operand(Kind.IMMEDIATE, instruction.immediate(position), 8)
    if kind == OpKind.NEAR_BRANCH64:
        return Operand(Kind.IMMEDIATE, instruction.near_branch_target, 8)
    raise UnknownInstruction(f"operand {position} is of a kind that the emulator lacks")


def address_register(register):
    if register == Register.NONE:
        return ZERO
    if register == Register.RIP:  # decoded at 0, so the displacement is an offset into the code
        return CODE_BASE
    if not RegisterExt.is_gpr64(register):
        raise UnknownInstruction("the address is not made of 64-bit registers")
    return REGISTERS[register].value


def addresser(machine, instruction, alignment=1):
    gpr, displacement = machine.gpr, instruction.memory_displacement
    base = address_register(instruction.memory_base)
    index, scale = address_register(instruction.memory_index), instruction.memory_index_scale

    def aligned():
        address = (gpr[base] + gpr[index] * scale + displacement) & MASK64
        if address % alignment:
            raise Misaligned(f"{address:#x} is not aligned to {alignment} bytes")
        return address

    if alignment > 1:
        return aligned
    if index == ZERO:
        return lambda: (gpr[base] + displacement) & MASK64
    return lambda: (gpr[base] + gpr[index] * scale + displacement) & MASK64


def ones(size):
    return (1 << 8 * size) - 1


def reader(machine, instruction, operand, size=None):
    """Reads a scalar operand's low `size` bytes as an unsigned integer."""
    kind, value, size = operand.kind, operand.value, size or operand.size
    width = ones(size)
    if kind is Kind.IMMEDIATE:
        return lambda: value & width
    if kind is Kind.MEMORY:
        address, readable = addresser(machine, instruction), machine.memory.readable
        return lambda: int.from_bytes(readable(address(), size), "little")
    registers = machine.masks if kind is Kind.MASK else machine.gpr
    return lambda: registers[value] & width


def writer(machine, instruction, operand):
    """Writes an integer, cut to the operand's size."""
    kind, number, size = operand
    width = ones(size)
    if kind is Kind.MEMORY:
        address, writable = addresser(machine, instruction), machine.memory.writable

        def store(value):
            writable(address(), size)[:] = (value & width).to_bytes(size, "little")

        return store

    registers = machine.masks if kind is Kind.MASK else machine.gpr

    def replace(value):
        registers[number] = value & width

    def merge(value):
        registers[number] = registers[number] & ~width | value & width

    return replace if size >= 4 else merge
