"""Derives, from the table, a kernel for each form of each instruction, and operands to run it on.

A kernel loops over records. It loads its registers from one, runs the instruction and stores them
back, so equal records mean equal behaviour, what the instruction must leave alone included.
"""

import re
from dataclasses import dataclass
from functools import cache

import numpy as np
from iced_x86 import Decoder, EncodingKind, FlowControl, Instruction, RflagsBits

from .assembler import ENCODINGS, OPERAND_KINDS, ROUNDINGS, aligned, assemble, encode
from .faults import UnknownInstruction
from .isa import features_of
from .machine import Machine
from .operands import operands_of
from .program import MNEMONIC_NAMES
from .table import TABLE, build_step

RECORDS = 16
RECORD = np.dtype(
    [
        ("vectors", "u1", (4, 64)),
        ("memory", "u1", 192),  # the operand is its middle third
        ("gprs", "u8", 3),
        ("masks", "u8", 4),
        ("flags", "u1", 8),
    ]
)
_OFFSETS = {name: RECORD.fields[name][1] for name in RECORD.names}
_OPERAND = _OFFSETS["memory"] + 64
_FLAGS = {"b": RflagsBits.CF, "e": RflagsBits.ZF, "s": RflagsBits.SF}
_FLAGS |= {"o": RflagsBits.OF, "p": RflagsBits.PF}
_GPRS = {
    "R8": ("al", "cl", "dl"),
    "R16": ("ax", "cx", "dx"),
    "R32": ("eax", "ecx", "edx"),
    "R64": ("rax", "rcx", "rdx"),
}
# What a record cannot hold or compare. These have tests of their own.
_APART = re.compile(r"push|pop|lea|v?(ld|st)mxcsr|(ld|st)?tile.*|tdp.*")
_machine = Machine()


@dataclass(frozen=True)
class Form:
    code: bytes
    instruction: Instruction

    def runs_on(self, isa_bits):
        return features_of(isa_bits).issuperset(self.instruction.cpuid_features())

    def kernel(self, isa_bits):
        """Moves registers at the ISA's full width, to show what becomes of the upper lanes."""
        high = self.instruction.encoding == EncodingKind.EVEX
        head, tail, loop_start = _frame(isa_bits, high, _undefined_flags(self.instruction))
        body = head + self.code + tail
        back = loop_start - len(body) - 6
        leave = assemble("vzeroupper; ret") if isa_bits & 2 else b"\xc3"
        return body + b"\x0f\x85" + back.to_bytes(4, "little", signed=True) + leave  # jne


def _undefined_flags(instruction):
    """The manual also leaves the carry undefined when a byte or a word is shifted out whole."""
    shifts = MNEMONIC_NAMES[instruction.mnemonic] in ("shl", "shr", "sar")
    narrow = shifts and operands_of(instruction)[0].size < 4
    return instruction.rflags_undefined | (RflagsBits.CF if narrow else 0)


def _vector_numbers(high):
    return (0, 17, 10, 27) if high else (0, 1, 10, 3)


@cache
def _frame(isa_bits, high, undefined_flags):
    avx512 = isa_bits & 0x20
    move, prefix = ("vmovups", "zmm" if avx512 else "ymm") if isa_bits & 2 else ("movups", "xmm")
    slots = [(move, f"{prefix}{n}", 64 * slot) for slot, n in enumerate(_vector_numbers(high))]
    slots += [("mov", name, _OFFSETS["gprs"] + 8 * n) for n, name in enumerate(_GPRS["R64"])]
    slots += [("kmovq", f"k{n + 1}", _OFFSETS["masks"] + 8 * n) for n in range(4) if avx512]
    start = assemble(f"mov rsi, [rdi]; mov r8d, {RECORDS}")
    loads = [f"{op} {name}, [rsi+{offset}]" for op, name, offset in slots]
    stores = [f"{op} [rsi+{offset}], {name}" for op, name, offset in slots]
    stores += [
        f"set{condition} [rsi+{_OFFSETS['flags'] + n}]"
        for n, (condition, bit) in enumerate(_FLAGS.items())
        if not bit & undefined_flags
    ]
    head = assemble(";".join([*loads, "cmp rax, rdx"]))
    tail = assemble(";".join([*stores, f"add rsi, {RECORD.itemsize}", "dec r8d"]))
    return start + head, tail, len(start)


def _operand(kind, position, in_memory, immediate, high):
    """Text for an operand of iced-x86's `kind`, or None if the emulator has no such register."""
    family = kind.partition("_")[0]
    if kind.startswith("MEM_VSIB"):
        return f"[rsi+{kind[-1].lower()}mm{_vector_numbers(high)[1]}*4+{_OPERAND}]"
    if kind == "MEM" or (in_memory and kind.endswith("_OR_MEM")):
        return f"[rsi+{_OPERAND}]"
    if family in ("XMM", "YMM", "ZMM"):
        return f"{family.lower()}{_vector_numbers(high)[(position + 2) % 4]}"
    if family in _GPRS:
        return _GPRS[family][position]
    if family == "K":
        return f"k{position + 2}"
    if kind in ("AL", "AX", "EAX", "RAX", "CL"):
        return kind.lower()
    if kind.startswith("IMM"):
        signed = immediate - 128 if "SEX" in kind else immediate
        return "1" if kind == "IMM8_CONST_1" else str(signed)
    return None


def _decorations(info, in_memory):
    """Merging goes with the memory form and zeroing with the register form, to save time."""
    merging = "{k1}" * info.can_use_op_mask_register
    if in_memory:
        yield merging
    else:
        yield from dict.fromkeys(("", merging + "{z}" * info.can_use_zeroing_masking))
    if in_memory and info.can_broadcast:
        yield "{bcst}"
    if not in_memory and info.can_use_rounding_control:
        yield from (f"{{{mode}}}" for mode in ROUNDINGS)


def _immediates(mnemonic, kinds, plain, random):
    """Many for an instruction's plainest form, and one for each of the others."""
    if not any(kind.startswith("IMM") for kind in kinds):
        return [0]
    if not plain:
        return [int(random.integers(8 if mnemonic in ("cmpps", "cmppd") else 256))]
    if mnemonic.endswith(("cmpps", "cmppd")):
        return range(32 if mnemonic.startswith("v") else 8)
    return [*range(8), 15, 16, 32, *random.integers(256, size=2).tolist()]


def forms_of(mnemonic):
    """Every encoding that the table accepts: register and memory, masks, broadcast, rounding."""
    random = np.random.default_rng(0)
    for info in ENCODINGS[mnemonic]:
        kinds = [OPERAND_KINDS[kind] for kind in info.op_kinds()]
        high = info.encoding == EncodingKind.EVEX
        either = any(kind.endswith("_OR_MEM") for kind in kinds)
        for in_memory in (False, True) if either else (any("MEM" in kind for kind in kinds),):
            for decoration in _decorations(info, in_memory):
                plain = not decoration and not (in_memory and either)
                for immediate in _immediates(mnemonic, kinds, plain, random):
                    texts = [
                        _operand(k, n, in_memory, immediate, high) for n, k in enumerate(kinds)
                    ]
                    if None not in texts and (form := _form(info, ",".join(texts) + decoration)):
                        yield form


def _form(info, operands):
    code = encode(info, operands)
    instruction = Decoder(64, code).decode()
    assert not instruction.is_invalid, f"{info.instruction_string}: {operands}"
    if instruction.mnemonic != info.mnemonic:  # xchg ax, ax is a nop
        return None
    try:
        build_step(_machine, instruction)
    except UnknownInstruction:
        return None
    return Form(code, instruction)


def mnemonics():
    def is_branch(name):
        instruction = Instruction()
        instruction.code = ENCODINGS[name][0].code
        return instruction.flow_control != FlowControl.NEXT

    names = {MNEMONIC_NAMES[mnemonic] for mnemonic in TABLE} & ENCODINGS.keys()
    return sorted(name for name in names if not _APART.fullmatch(name) and not is_branch(name))


@cache
def _record_pool():
    """Records of random bits, edge integers, edge floats and ordinary floats, in equal parts."""
    random, rows, dwords = np.random.default_rng(0), 256, RECORD.itemsize // 4

    def edge_integers(size):
        half = 1 << (8 * size - 1)
        edges = np.array([0, 1, 2, 7, 31, 32, half - 1, half, half + 1, 2 * half - 1], f"u{size}")
        return random.choice(edges, (rows // 4, 4 * dwords // size)).view("u4")

    magnitudes = [0, 0.5, 1, 1.5, 2.5, 1 + 2**-8, 1 + 2**-11, 1 + 2**-23, 255.5, 65504, 65520]
    magnitudes += [2**-24, 2**-25, 2**-126, 2**-127, 2**-149, 2**24, 2**31, 3.4e38, np.inf]
    nans = [0x7FC00000, 0x7FC12345, 0x7F800001, 0x7FA54321]
    edge_floats = np.append(np.float32(magnitudes).view("u4"), np.uint32(nans))
    parts = [
        random.integers(1 << 32, size=(rows, dwords), dtype="u4"),
        *map(edge_integers, (1, 2, 4, 8)),
        random.choice(np.append(edge_floats, edge_floats | 1 << 31), (rows, dwords)),
        random.normal(0, 100, (rows, dwords)).astype("f4").view("u4"),
    ]
    return np.vstack(parts).reshape(4, rows, dwords)


def records_for(form, random):
    pool = _record_pool()
    picked = pool[np.arange(RECORDS) % 4, random.integers(pool.shape[1], size=RECORDS)]
    records = aligned(picked.view(RECORD).ravel(), RECORD)
    records["masks"][:, 0] = random.integers(1 << 64, size=RECORDS, dtype="u8")
    if form.instruction.is_vsib:
        records["vectors"][:, 1] = random.integers(-16, 32, (RECORDS, 16), "i4").view("u1")
    return records
