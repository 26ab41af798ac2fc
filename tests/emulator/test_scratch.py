"""A kernel may not leave its region of scratch, nor let what nothing wrote reach an output."""

import numpy as np
import pytest

import emulator as emu
from emulator.assembler import aligned, run
from emulator.memory import UNDEFINED
from emulator.tiles import tile_config
from toy import ADD, engine_with, f32, toy


def run_on_scratch(body, written=4, **options):
    """rax is an output, rcx is scratch whose first bytes are `written`, and rdx is all zeros."""
    marks = bytearray(written) + bytes([UNDEFINED]) * (64 - written)
    arrays = (aligned(np.full(64, value)) for value in (0, 1, 0))
    run(body, *arrays, marks={1: marks}, **options)
    return marks


LOAD = "vmovups xmm0, [rcx];"
FIRST_LANE, SECOND_LANE = "vmovd [rax], xmm0", "vpextrd [rax], xmm0, 1"


@pytest.mark.parametrize(
    "steps",
    [
        "",
        "vaddps xmm0, xmm0, xmm0;",
        "vmulps xmm0, xmm0, [rdx];",
        "vpmaxsd xmm0, xmm0, [rdx];",
        "vpminsd xmm0, xmm0, [rdx];",
        "vpsubd xmm0, xmm0, [rcx];",
        "vmovups [rsp-32], xmm0; vpxor xmm0, xmm0, xmm0; vmovups xmm0, [rsp-32];",
        "vmovups [rcx+16], xmm0; vpxor xmm0, xmm0, xmm0; vmovups xmm0, [rcx+16];",
        "vpcmpgtd k1, xmm0, [rdx]; vpcmpeqd xmm1, xmm1, xmm1; vmovdqa32 xmm0{k1}{z}, xmm1;",
        "vzeroupper;",
    ],
)
def test_only_the_lanes_that_were_written_may_reach_an_output(steps):
    run_on_scratch(LOAD + steps + FIRST_LANE)
    with pytest.raises(emu.UndefinedResult, match=r"write of 4 bytes at offset 0 .*vpextrd"):
        run_on_scratch(LOAD + steps + SECOND_LANE)


def test_a_shuffle_moves_what_is_undefined():
    swap = LOAD + "vpshufd xmm0, xmm0, 1;"
    run_on_scratch(swap + SECOND_LANE)
    with pytest.raises(emu.UndefinedResult):
        run_on_scratch(swap + FIRST_LANE)


@pytest.mark.parametrize("product", ["vpmaddwd", "vpmaddubsw", "{evex} vpdpbusd"])
def test_an_integer_weight_of_zero_hides_what_is_undefined(product):
    def multiply(weights):
        prepare = f"{LOAD} mov esi, {weights}; vmovd xmm1, esi;"
        run_on_scratch(f"{prepare} {product} xmm2, xmm0, xmm1; vmovups [rax], xmm2", written=2)

    multiply(0x0000_0101)
    for weights in (0x0001_0101, 0x01FF_0101):
        with pytest.raises(emu.UndefinedResult):
            multiply(weights)


@pytest.mark.parametrize("clearing", ["vpxor xmm0, xmm0, xmm0", "vpand xmm0, xmm0, [rdx]"])
def test_a_cleared_register_is_defined(clearing):
    run_on_scratch(f"{LOAD}{clearing}; vmovups [rax], xmm0")


@pytest.mark.parametrize(
    "use", ["mov esi, [rcx]", "cmp dword [rcx], 0", "vmovd xmm0, [rcx]; vptest xmm0, xmm0"]
)
def test_what_is_undefined_cannot_steer_a_kernel(use):
    run_on_scratch(use)
    with pytest.raises(emu.UndefinedResult, match="an address or a condition"):
        run_on_scratch(use, written=0)


def test_stores_to_scratch_leave_their_marks():
    marks = run_on_scratch("mov [rcx+8], rax; vmovq xmm0, [rcx+2]; vmovq [rcx+10], xmm0")
    assert [i for i, mark in enumerate(marks) if not mark] == [0, 1, 2, 3, 8, 9, 10, 11, 16, 17]


@pytest.mark.parametrize(("weight", "is_refused"), [(0, False), (1, True)])
def test_tiles_carry_what_is_undefined(weight, is_refused):
    config = aligned(list(tile_config([(1, 4)] * 3)))
    out, a, b = aligned([0] * 4), aligned([2] * 4), aligned([3, 3, 3, weight])
    body = """ldtilecfg [rsi]; xor r8d, r8d; tileloadd tmm1, [rcx+r8]; tileloadd tmm2, [rdx+r8]
        tdpbusd tmm0, tmm1, tmm2; tilestored [rax+r8], tmm0; tilerelease"""
    marks = {1: bytearray([0, 0, 0, UNDEFINED])}
    if is_refused:
        with pytest.raises(emu.UndefinedResult, match="tilestored"):
            run(body, out, a, b, config, marks=marks)
    else:
        run(body, out, a, b, config, marks=marks)
        assert out.view("i4") == 18


def emulated(build, threads=1):
    """A primitive from 16 floats to 16. `build(s, double)` gets a call that doubles floats."""

    def schedule(s, _):
        build(
            s, lambda dst, src, count=16: s.call(ADD, dst=dst, a=src, b=src, b_step=4, count=count)
        )

    primitive = toy(
        src=f32(16), dst=f32(16), build=schedule, engine=engine_with(emu.Emulator(), threads)
    )
    return lambda: primitive.execute(src=np.ones(16, np.float32))


@pytest.mark.parametrize("offset", [4, 64, 128, -4, -64])
def test_an_overrun_does_not_reach_the_next_region(offset):
    def build(s, double, offset):
        regions = [s.scratch(name, 64) for name in "abcd"]
        double(regions[1] + offset, s.buffer("src"))

    emulated(lambda *tools: build(*tools, 0))()
    with pytest.raises(emu.OutOfBounds):
        emulated(lambda *tools: build(*tools, offset))()


def test_scratch_is_undefined_again_at_each_execution():
    def through_scratch(count):
        def build(s, double):
            kept = s.scratch("kept", 64)
            double(kept, s.buffer("src"), count)
            double(s.buffer("dst"), kept)

        return emulated(build)()

    assert (through_scratch(16) == 4).all()
    with pytest.raises(emu.UndefinedResult, match="offset 60"):
        through_scratch(15)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_threads_scratch_is_undefined_again_at_each_task(threads):
    def filled_by_the_first_tasks(per_thread):
        def build(s, double):
            with s.on_one_thread(per_thread):
                kept = s.scratch("kept", 64)
            with s.loop(4, parallel=True) as task:
                with s.when(threads - task):
                    double(kept, s.buffer("src"))
                double(s.buffer("dst"), kept)

        return emulated(build, threads)()

    assert (filled_by_the_first_tasks(per_thread=False) == 4).all()
    with pytest.raises(emu.UndefinedResult):
        filled_by_the_first_tasks(per_thread=True)
