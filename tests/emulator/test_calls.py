"""What a kernel finds at entry, and what the emulator keeps between calls."""

import numpy as np
import pytest

from emulator import ISA_BITS, Emulator
from emulator.assembler import aligned, assemble, emulate, run


@pytest.mark.parametrize(
    "leak",
    [
        "mov [rax], r11",
        "kmovq [rax], k7",
        "vmovq [rax], xmm31",
        "mov rcx, [rsp-8]; mov [rax], rcx",
    ],
)
def test_uninitialized_state_is_junk_at_every_call(leak):
    emulator, seen = Emulator(), np.zeros(1, "i8")
    run(
        "xor r11d, r11d; kmovq k7, r11; vmovq xmm31, r11; mov [rsp-8], r11",
        emulator=emulator,
    )
    run(leak, seen, emulator=emulator)
    assert abs(seen[0]) > 2**32


def test_counts_add_up_over_calls():
    emulator = Emulator()
    for _ in range(2):
        run("mov ecx, 5; again: paddd xmm0, xmm1; dec ecx; jne again", emulator=emulator)
    assert emulator.counts == {
        "mov": 2,
        "paddd": 10,
        "dec": 10,
        "jne": 10,
        "vzeroupper": 2,
        "ret": 2,
    }


def test_an_address_may_hold_another_kernel_and_words_may_be_negative():
    emulator, out, code = Emulator(), np.zeros(1, "i8"), aligned(np.zeros(64))
    for operation, expected in (("inc", -4), ("neg", 5)):
        kernel = assemble(f"mov rax, [rdi]; mov rcx, [rdi+8]; {operation} rcx; mov [rax], rcx; ret")
        code[: len(kernel)] = list(kernel)
        words, regions = [out.ctypes.data, -5], [(out.ctypes.data, 8, True, None)]
        emulator(code.ctypes.data, code.size, ISA_BITS["sse41"], words, regions)
        assert out[0] == expected


def test_equal_instructions_at_other_offsets_read_their_own_constants():
    out = np.zeros(1, "u1")
    for padding, constant in (("", 7), ("nop;", 9)):
        source = f"{padding} mov rax, [rdi]; mov cl, [rip+c]; mov [rax], cl; ret; c: db {constant}"
        emulate(assemble(source), out)
        assert out[0] == constant
