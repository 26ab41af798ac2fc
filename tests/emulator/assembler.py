"""A small assembler on iced-x86, and ways to run its output, for the emulator's own tests.

Statements end at a newline or a semicolon:

    again: {evex} vaddps zmm0{k1}{z}, zmm1, dword [rax+rcx*4+8]{bcst}; jne again; db 1, 2
"""

import ctypes
import mmap
import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache

import numpy as np
from iced_x86 import (
    Code,
    Encoder,
    EncodingKind,
    Instruction,
    MemorySizeExt,
    OpCodeInfo,
    OpCodeOperandKind,
    OpKind,
    Register,
    RoundingControl,
)

from .isa import ISA_BITS, names_by_value
from .program import MNEMONIC_NAMES
from .runner import Emulator

OPERAND_KINDS = names_by_value(OpCodeOperandKind)
ROUNDINGS = ("rn", "rd", "ru", "rz")
_SIZES = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "xmmword": 16, "ymmword": 32}
_IMMEDIATE_KINDS = {
    "IMM8": OpKind.IMMEDIATE8,
    "IMM8_CONST_1": OpKind.IMMEDIATE8,
    "IMM8SEX16": OpKind.IMMEDIATE8TO16,
    "IMM8SEX32": OpKind.IMMEDIATE8TO32,
    "IMM8SEX64": OpKind.IMMEDIATE8TO64,
    "IMM16": OpKind.IMMEDIATE16,
    "IMM32": OpKind.IMMEDIATE32,
    "IMM32SEX64": OpKind.IMMEDIATE32TO64,
    "IMM64": OpKind.IMMEDIATE64,
}

ENCODINGS = defaultdict(list)
for _code in names_by_value(Code):
    _info = OpCodeInfo(_code)
    if _info.is_instruction and _info.mode64 and not _info.decoder_option:
        ENCODINGS[MNEMONIC_NAMES[_info.mnemonic]].append(_info)


def _register(name):
    return getattr(Register, name.upper())


def _set_memory(instruction, text):
    size, terms = re.fullmatch(r"(\w*) ?\[(.*)\]", text).groups()
    if size and _SIZES[size] != MemorySizeExt.size(instruction.memory_size):
        raise ValueError("another size")
    displacement = 0
    for term in re.findall(r"-?[\w*]+", terms):
        name, _, scale = term.partition("*")
        if not name[0].isalpha():
            displacement += int(name, 0)
        elif scale or instruction.memory_base != Register.NONE:
            instruction.memory_index = _register(name)
            instruction.memory_index_scale = int(scale or 1)
        else:
            instruction.memory_base = _register(name)
    instruction.memory_displacement = displacement % 2**64
    instruction.memory_displ_size = 8 if "rip" in terms else 1


def _set_operand(instruction, position, kind, text):
    if "[" in text:
        instruction.set_op_kind(position, OpKind.MEMORY)
        _set_memory(instruction, text)
    elif text[0].isalpha():
        instruction.set_op_register(position, _register(text))
    elif kind == "BR64_4":
        instruction.set_op_kind(position, OpKind.NEAR_BRANCH64)
        instruction.near_branch64 = int(text, 0)
    elif kind in _IMMEDIATE_KINDS:
        instruction.set_op_kind(position, _IMMEDIATE_KINDS[kind])
        instruction.set_immediate_i64(position, int(text, 0))
        if instruction.immediate(position) != int(text, 0) % 2**64:
            raise ValueError("the immediate does not fit")
    else:
        raise ValueError("takes no immediate")


def encode(info, operands, offset=0):
    """One instruction in the encoding `info`. Raises ValueError if the operands do not fit it."""
    instruction = Instruction()
    instruction.code = info.code
    for decoration in re.findall(r"{(\w+)}", operands):
        if info.encoding != EncodingKind.EVEX:
            raise ValueError("needs EVEX")
        if decoration == "z":
            instruction.zeroing_masking = True
        elif decoration == "bcst":
            instruction.is_broadcast = True
        elif decoration in ROUNDINGS:
            instruction.rounding_control = RoundingControl.ROUND_TO_NEAREST + ROUNDINGS.index(
                decoration
            )
        elif decoration != "evex":
            instruction.op_mask = _register(decoration)
    texts = [text.strip() for text in re.sub(r"{\w+}", "", operands).split(",") if text.strip()]
    for position, (kind, text) in enumerate(zip(info.op_kinds(), texts, strict=True)):
        _set_operand(instruction, position, OPERAND_KINDS[kind], text)
    encoder = Encoder(64)
    encoder.encode(instruction, offset)
    return encoder.take_buffer()


@lru_cache(maxsize=4096)
def _statement(text, offset):
    prefix, mnemonic, operands = re.fullmatch(r"({evex} )?(\w+)(.*)", text).groups("")
    if mnemonic == "db":
        return bytes(int(byte, 0) for byte in operands.split(","))
    for info in sorted(ENCODINGS[mnemonic], key=lambda i: (i.encoding, i.operand_size == 16)):
        with suppress(ValueError):
            return encode(info, prefix + operands, offset)
    raise ValueError(f"cannot assemble {text!r}")


def assemble(source):
    """Legacy or VEX where the operands allow. `[rip+label]` addresses a label."""
    labels = dict.fromkeys(re.findall(r"(\w+):", source), 0)
    for _ in range(2):  # branches are always near, so the first pass settles the labels
        code = b""
        for line in re.split(r"[;\n]", source):
            label, _, text = line.rpartition(":")
            if label:
                labels[label.strip()] = len(code)
            resolved = re.sub(r"\w+", lambda word: str(labels.get(word[0], word[0])), text)
            if text.strip():
                code += _statement(resolved.strip(), len(code) if resolved != text else 0)
    return code


def aligned(values, dtype=np.uint8):
    """A copy that starts a cache line."""
    values = np.asarray(values, dtype)
    storage = np.empty(values.nbytes + 64, np.uint8)
    copy = storage[-storage.ctypes.data % 64 :][: values.nbytes].view(dtype).reshape(values.shape)
    copy[...] = values
    return copy


def emulate(code, *arrays, isa="avx512_core_amx", emulator=None, marks=None):
    """Runs a kernel whose argument words are the addresses of `arrays`, which are its regions.

    `marks` has those of each array that is scratch, by its position.
    """
    marks = marks or {}
    code = aligned(np.frombuffer(code, np.uint8))
    regions = [
        (array.ctypes.data, array.nbytes, array.flags.writeable, marks.get(i))
        for i, array in enumerate(arrays)
    ]
    words = [address for address, *_ in regions]
    emulator = emulator or Emulator()
    emulator(code.ctypes.data, code.size, ISA_BITS.get(isa, isa), words, regions)
    return emulator


def run(body, *arrays, **options):
    """Emulates `body` with the arrays' addresses in rax, rcx, rdx and rsi, then returns cleanly."""
    registers = ("rax", "rcx", "rdx", "rsi")[: len(arrays)]
    loads = "".join(f"mov {name}, [rdi+{8 * word}];" for word, name in enumerate(registers))
    leave = "ret" if options.get("isa") == "sse41" else "vzeroupper; ret"
    return emulate(assemble(f"{loads}{body};{leave}"), *arrays, **options)


def execute(code, *arrays):
    """`emulate` on the hardware."""
    protection = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    with mmap.mmap(-1, len(code), mmap.MAP_PRIVATE, protection) as pages:
        pages.write(code)
        address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        words = np.array([array.ctypes.data for array in arrays], np.uint64)
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)(words.ctypes.data)
