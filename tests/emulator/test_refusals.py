"""Each refusal fires on a small faulty kernel, and stays quiet on its nearest correct twin."""

import numpy as np
import pytest

import emulator as emu
from emulator.assembler import aligned, assemble, emulate, run


def buffer(size, writable=True):
    array = aligned(np.zeros(size))
    array.flags.writeable = writable
    return array


@pytest.mark.parametrize(
    "body",
    [
        "rcpps xmm0, xmm1",
        "int3",
        "db 0x06",
        "mov ah, 1",
        "mov eax, [ecx]",
        "db 0x66, 0xC3",
        "vaddps zmm0, zmm1, zmm2{rd}",
    ],
)
def test_unknown_instruction(body):
    with pytest.raises(emu.UnknownInstruction):
        run(body)


@pytest.mark.parametrize(
    ("body", "lacking", "having"),
    [
        ("vaddps xmm0, xmm1, xmm2", "sse41", "avx"),
        ("pcmpgtq xmm0, xmm1", "sse41", "avx"),
        ("vpaddd ymm0, ymm1, ymm2", "avx", "avx2"),
        ("vbroadcastss ymm0, xmm1", "avx", "avx2"),
        ("vfmadd231ps xmm0, xmm1, xmm2", "avx", "avx2"),
        ("vcvtph2ps xmm0, xmm1", "avx", "avx2"),
        ("{evex} vpaddd ymm0, ymm1, ymm2", "avx2", "avx512_core"),
        ("kmovw k1, eax", "avx2_vnni_2", "avx512_core"),
        ("{evex} vpdpbusd ymm0, ymm1, ymm2", "avx2_vnni", "avx512_core_vnni"),
        ("vpdpbusd ymm0, ymm1, ymm2", "avx512_core_vnni", "avx2_vnni"),
        ("vpdpbusd zmm0, zmm1, zmm2", "avx512_core", "avx512_core_vnni"),
        ("vpdpbssd ymm0, ymm1, ymm2", "avx512_core_amx", "avx2_vnni_2"),
        ("vcvtneps2bf16 xmm0, ymm1", "avx512_core_bf16", "avx2_vnni_2"),
        ("vdpbf16ps zmm0, zmm1, zmm2", "avx512_core_vnni", "avx512_core_bf16"),
        ("tilerelease", "avx512_core_fp16", "avx512_core_amx"),
    ],
)
def test_instruction_outside_the_isa(body, lacking, having):
    run(body, isa=having)
    with pytest.raises(emu.OutsideIsa, match=f"{lacking} lacks .* at 0x0: "):
        run(body, isa=lacking)


def test_no_isa_has_bmi():
    with pytest.raises(emu.OutsideIsa, match=r"BMI2.*bzhi"):
        run("bzhi eax, ecx, edx")


@pytest.mark.parametrize(
    ("access", "size"),
    [
        ("movzx ecx, byte [rax]", 1),
        ("add [rax], ecx", 4),
        ("cmp eax, eax; cmovne rcx, [rax]", 8),
        ("movups xmm0, [rax]", 16),
        ("vmovups [rax], zmm0", 64),
        ("vpmovzxbd ymm0, [rax]", 8),
        ("vpmovdb [rax], ymm0", 8),
        ("vpextrw [rax], xmm0, 1", 2),
        ("vptest ymm0, [rax]", 32),
        ("vpaddd zmm0, zmm0, [rax]{bcst}", 4),
        ("vpcmpeqd xmm1, xmm1, xmm1; vmaskmovps ymm0, ymm1, [rax]", 16),
        ("vpcmpeqd xmm1, xmm1, xmm1; vpmaskmovd [rax], ymm1, ymm0", 16),
        (
            "vzeroall; pcmpeqd xmm1, xmm1; vpgatherdd ymm0, [rax+ymm2*4], ymm1",
            4,
        ),
        ("vmovdqu8 zmm0{k1}{z}, [rax]", 3),
        ("vmovups [rax]{k1}, zmm0", 12),
        ("vpmovsxbd zmm0{k1}, [rax]", 3),
        ("vpmovusdb [rax]{k1}, zmm0", 3),
        ("vcvtps2ph [rax]{k1}, zmm0, 0", 6),
        ("vpdpbusd zmm0{k1}, zmm1, [rax]", 12),
        ("vcmpps k2{k1}, zmm1, [rax], 1", 12),
        ("vbroadcasti32x4 zmm0{k1}, [rax]", 12),
        ("vaddss xmm0{k1}, xmm1, [rax]", 4),
        # The opmask of these does not suppress faults.
        ("vpermd zmm0{k1}, zmm1, [rax]", 64),
        ("vpmaddwd zmm0{k1}, zmm1, [rax]", 64),
        ("vextractf32x4 [rax]{k1}, zmm0, 1", 16),
    ],
)
def test_access_one_byte_outside(access, size):
    def at(offset):
        run(f"mov ecx, 7; kmovq k1, rcx; add rax, {offset}; {access}", buffer(64))

    at(0)
    at(64 - size)
    for offset in (-1, 65 - size):
        with pytest.raises(emu.OutOfBounds, match="of the 64-byte region"):
            at(offset)


@pytest.mark.parametrize(
    "access",
    [
        "prefetcht0 [rax]",
        "prefetchw [rax]",
        "nop dword [rax]",
        "vmovups zmm0{k1}, [rax]",
        "vmovups [rax]{k1}, zmm0",
        "vaddps zmm0{k1}, zmm1, [rax]{bcst}",
        "vpgatherdd zmm0{k1}, [rax+zmm1*4]",
    ],
)
def test_what_touches_no_memory(access):
    emulator = run(f"xor eax, eax; kxorq k1, k1, k1; {access}")
    assert emulator.counts[access.split()[0]] == 1


def test_a_fault_names_its_instruction_and_comes_before_the_write():
    storage = buffer(32)
    with pytest.raises(
        emu.OutOfBounds, match=r"write of 16 bytes at offset 1 .*movups \[rax\],xmm3"
    ):
        run("inc rax; movups [rax], xmm3; inc rax", storage[:16])
    assert not storage.any()


def test_regions_may_overlap():
    storage = buffer(32)
    run("vmovups [rax], ymm0", storage[:24], storage[4:8], storage[16:])
    assert storage.any()
    with pytest.raises(emu.OutOfBounds):
        run("vmovups [rax], ymm0", storage[:15], storage[16:])


@pytest.mark.parametrize("place", ["rax", "rdi", "rip+here"])
def test_write_to_an_input_the_arguments_or_the_code(place):
    run(f"here: mov ecx, [{place}]", buffer(4, writable=False))
    with pytest.raises(emu.ReadOnlyWrite):
        run(f"here: mov [{place}], ecx", buffer(4, writable=False))


@pytest.mark.parametrize(
    "source",
    [
        "mov rax, [rdi+8]; ret",
        "mov eax, [rip+last]; ret; last: db 1, 2, 3",
        "nop",
        "jmp 4096",
    ],
)
def test_past_the_arguments_or_the_code(source):
    with pytest.raises(emu.OutOfBounds):
        emulate(assemble(source), buffer(1))


@pytest.mark.parametrize(
    ("faulty", "correct"),
    [
        ("paddd xmm0, [rax+4]", "vpaddd xmm0, xmm0, [rax+4]"),
        ("pshufb xmm0, [rax+8]", "pmovzxbw xmm0, [rax+1]"),
        ("ptest xmm0, [rax+8]", "ptest xmm0, [rax+16]"),
        ("movaps [rax+8], xmm0", "movups [rax+8], xmm0"),
        ("vmovdqa ymm0, [rax+16]", "vmovdqa ymm0, [rax+32]"),
        ("vmovaps [rax+32], zmm0", "vmovaps [rax+64], zmm0"),
        ("movaps [rsp-16], xmm0", "movaps [rsp-24], xmm0"),
        ("vmovaps [rsp-56], ymm0", "mov rdx, rsp; and rdx, -32; vmovaps [rdx-32], ymm0"),
    ],
)
def test_misaligned_operand(faulty, correct):
    run(correct, buffer(128))
    with pytest.raises(emu.Misaligned):
        run(faulty, buffer(128))


@pytest.mark.parametrize("faulty", ["mulps xmm0, [rax]", "ptest xmm0, [rax]", "movaps xmm0, [rax]"])
def test_assumed_alignment(faulty):
    emulator = emu.Emulator(trusts_alignment=False)
    correct = "movups xmm1, [rax]; pmovzxbd xmm0, [rax]; vmulps xmm0, xmm0, [rax]"
    run(correct, buffer(16), emulator=emulator)
    with pytest.raises(emu.AssumedAlignment, match=faulty.split()[0]):
        run(faulty, buffer(16), emulator=emulator)


@pytest.mark.parametrize("register", ["rbx", "rbp", "r12", "r13", "r14", "r15"])
def test_clobbered_register(register):
    run(f"push {register}; mov {register}, 0; pop {register}")
    with pytest.raises(emu.ClobberedRegister, match=register):
        run(f"mov {register}, 0")


@pytest.mark.parametrize(
    ("faulty", "correct"),
    [
        ("push rax", "push rax; pop rax"),
        ("add rsp, 8", "add rsp, 0"),
        ("mov [rsp-129], al", "mov [rsp-128], al"),
        (
            "sub rsp, 64; mov al, [rsp-129]; add rsp, 64",
            "sub rsp, 64; mov al, [rsp-128]; add rsp, 64",
        ),
        ("mov [rsp-7], rax", "mov [rsp-8], rax"),
    ],
)
def test_stack_misuse(faulty, correct):
    run(correct)
    with pytest.raises(emu.StackFault):
        run(faulty)


def test_changed_mxcsr():
    run("stmxcsr [rsp-4]; ldmxcsr [rsp-4]")
    with pytest.raises(emu.ChangedMxcsr, match="0x3f80"):
        run("stmxcsr [rsp-4]; or dword [rsp-4], 0x2000; ldmxcsr [rsp-4]")


@pytest.mark.parametrize("register", ["ymm0", "zmm15"])
def test_dirty_upper_halves(register):
    emulate(assemble("vmovups xmm0, xmm1; vmovups zmm16, zmm1; ret"))
    with pytest.raises(emu.DirtyUpperHalves):
        emulate(assemble(f"vzeroupper; vmovups {register}, {register}; jmp out; out: ret"))


def test_runaway_loop():
    loop = "mov ecx, {}; again: dec ecx; jne again"
    run(loop.format(400), emulator=emu.Emulator(limit=1000))
    with pytest.raises(emu.RunawayLoop, match="jne"):
        run(loop.format(0), emulator=emu.Emulator(limit=1000))
