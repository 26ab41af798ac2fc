"""Decodes a kernel into basic blocks of closures, each when it is first reached."""

from collections import Counter

from iced_x86 import (
    Decoder,
    DecoderOptions,
    EncodingKind,
    FlowControl,
    MemorySizeExt,
    Mnemonic,
    OpKind,
)

from .faults import Fault, OutOfBounds, TileFault, UnknownInstruction
from .instructions import build_step
from .isa import check_isa, names_by_value
from .operands import REGISTERS, Kind
from .undefined import Operation

MNEMONIC_NAMES = {value: name.lower() for value, name in names_by_value(Mnemonic).items()}

# Registers 16 to 31 are invisible to SSE code, so they need no vzeroupper.
_DIRTYING = {
    register
    for register, (kind, number, size) in REGISTERS.items()
    if kind is Kind.VECTOR and size > 16 and number < 16
}
_UNALIGNED_LOADS = (Mnemonic.MOVUPS, Mnemonic.MOVUPD, Mnemonic.MOVDQU, Mnemonic.LDDQU)
_MOST_SHARED = 100_000


def _assumes_alignment(instruction):
    """Stores are left out: the one aligned store, which streams, follows a test of its address."""
    return (
        instruction.encoding == EncodingKind.LEGACY
        and instruction.op1_kind == OpKind.MEMORY
        and MemorySizeExt.size(instruction.memory_size) == 16
        and instruction.mnemonic not in _UNALIGNED_LOADS
        and not instruction.is_ip_rel_memory_operand
    )


class Block:
    """Instructions that run in a row, then a branch."""

    def __init__(self, instructions, operations):
        self.instructions, self.size = instructions, len(instructions)
        self.operations, self.branch = operations[:-1], operations[-1].step
        self.counts = Counter(MNEMONIC_NAMES[each.mnemonic] for each in instructions)
        self.assumes_alignment = next(filter(_assumes_alignment, instructions), None)
        self.leaves_dirty = None  # as the block found them
        for instruction in instructions:
            if instruction.op0_register in _DIRTYING:
                self.leaves_dirty = True
            elif instruction.mnemonic in (Mnemonic.VZEROUPPER, Mnemonic.VZEROALL):
                self.leaves_dirty = False


class Program(dict):
    """A kernel's blocks by offset. `shared` lets kernels share equal instructions."""

    def __init__(self, machine, shared, code, isa_bits):
        self._machine, self._shared = machine, shared
        self._code, self._isa_bits = code, isa_bits

    def __missing__(self, offset):
        instructions, operations = [], []
        # AMD honours a 16-bit prefix on a branch. Decoding its way gets such a branch refused.
        for instruction in Decoder(64, self._code[offset:], DecoderOptions.AMD, offset):
            if instruction.is_invalid:
                self._refuse_invalid(instruction.ip)
            try:
                operations.append(self._operation(instruction))
            except Fault as fault:
                fault.locate(instruction)
                raise
            instructions.append(instruction)
            if instruction.flow_control != FlowControl.NEXT:
                self[offset] = Block(instructions, operations)
                return self[offset]
        raise OutOfBounds(f"execution leaves the {len(self._code)} bytes of code from {offset:#x}")

    def _operation(self, instruction):
        start, end = instruction.ip, instruction.next_ip
        relative = instruction.is_ip_rel_memory_operand or instruction.flow_control
        key = self._code[start:end], self._isa_bits, start if relative else None
        if key not in self._shared:
            check_isa(instruction, self._isa_bits)
            if len(self._shared) >= _MOST_SHARED:
                self._shared.clear()
            self._shared[key] = Operation(instruction, build_step(self._machine, instruction))
        return self._shared[key]

    def _refuse_invalid(self, offset):
        code = self._code[offset : offset + 15]
        instruction = Decoder(64, code, DecoderOptions.NO_INVALID_CHECK, offset).decode()
        if MNEMONIC_NAMES[instruction.mnemonic].startswith("tdp"):
            fault = TileFault("#UD: the operands must be three different tiles of the eight")
        else:
            fault = UnknownInstruction(f"#UD: no valid encoding starts {code.hex(' ')}")
        fault.locate(instruction)
        raise fault
