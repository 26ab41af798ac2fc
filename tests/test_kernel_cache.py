"""The kernel cache, its code pages, and CPU detection."""

import mmap
import re
from pathlib import Path

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn import _native
from pyonednn.execution.schedule import ScheduleBuilder
from toy import Kernel, engine_with, f32, toy

EMPTY = ScheduleBuilder(dnn.Engine(threads=1)).finish().native


def load(*specs):
    return _native.Program(EMPTY, specs, [], None)


def numbered(number, padding=0):
    return _native.KernelSpec("numbered", 1, [], b"\xc3" + number.to_bytes(4) + bytes(padding))


def mappings():
    """Each mapping's addresses and permissions."""
    rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    return [(range(*(int(end, 16) for end in row[0].split("-"))), row[1]) for row in rows]


def executable_bytes():
    return sum(len(span) for span, permissions in mappings() if "x" in permissions)


@pytest.fixture
def capacity():
    """Empties the cache, and lets the test set its bound."""
    usual = _native.kernel_cache_usage().capacity
    _native.set_kernel_cache_capacity(0)
    _native.set_kernel_cache_capacity(usual)
    yield _native.set_kernel_cache_capacity
    _native.set_kernel_cache_capacity(usual)


def test_specs_compare_by_key():
    assert len({numbered(1), numbered(1), numbered(2)}) == 2
    assert numbered(1) != "numbered"


def test_the_least_recently_used_kernel_goes_first(capacity):
    page = mmap.PAGESIZE
    capacity(7 * page)
    one, two, four, other = numbered(0), numbered(0, page), numbered(0, 3 * page), numbered(1)
    load(one, two, four, one)
    usage = _native.kernel_cache_usage()
    assert (usage.kernels, usage.bytes) == (3, 7 * page)
    load(other)
    assert _native.kernel_cache_usage().bytes == 6 * page


def test_a_primitive_keeps_its_evicted_kernels(capacity):
    add = toy(src=f32(1, 3), dst=f32(1, 3))
    capacity(0)
    assert _native.kernel_cache_usage().kernels == 0
    assert add.execute(src=np.ones((1, 3), np.float32)).tolist() == [[2, 2, 2]]


def test_70000_kernels_made_and_dropped(capacity):
    before = executable_bytes()
    for number in range(70_000):
        load(numbered(number))
    usage = _native.kernel_cache_usage()
    assert usage.bytes == usage.capacity >= executable_bytes() - before


def test_code_is_page_aligned_and_not_writable():
    seen = []

    def invoker(address, *_):
        seen.extend((address % mmap.PAGESIZE, p) for span, p in mappings() if address in span)

    toy(build=lambda s, _: s.call(Kernel("ret", "")), engine=engine_with(invoker)).execute()
    assert seen == [(0, "r-xp")]


def test_a_failed_kernel_reaches_python_and_is_not_cached(capacity):
    with pytest.raises(ValueError, match="no code"):
        load(_native.KernelSpec("empty", 1, [], b""))
    assert _native.kernel_cache_usage().kernels == 0


def test_the_cpu_is_never_given_instructions_that_it_lacks():
    with pytest.raises(dnn.Unimplemented, match="kernel future needs instructions"):
        toy(build=lambda s, _: s.call(Kernel("future", "", isa=1 << 30)))


def test_detection_agrees_with_linux():
    cpu, info = _native.detect_cpu(), Path("/proc/cpuinfo").read_text()
    flags = set(next(line for line in info.splitlines() if line.startswith("flags")).split())
    for isa, needs in {
        "sse41": "sse4_1",
        "avx2": "avx2 fma f16c",
        "avx2_vnni": "avx2 avx_vnni",
        "avx512_core": "avx512f avx512dq avx512bw avx512vl",
        "avx512_core_vnni": "avx512bw avx512_vnni",
        "avx512_core_bf16": "avx512_vnni avx512_bf16",
    }.items():
        assert (dnn.Isa(isa).features & ~cpu.features == 0) == (set(needs.split()) <= flags), isa
    assert f": {cpu.name}" in info
    fields = dict(re.findall(r"^(.+?)\t*: (.*)$", info, re.MULTILINE))
    vendor = {"AuthenticAMD": "AMD", "GenuineIntel": "Intel"}.get(fields["vendor_id"], "")
    assert cpu.vendor == vendor
    assert (cpu.family, cpu.model) == (int(fields["cpu family"]), int(fields["model"]))
    for cache in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        kind, level, size = ((cache / n).read_text().strip() for n in ("type", "level", "size"))
        if kind != "Instruction" and level in "123":
            assert f"{getattr(cpu, f'l{level}') // 1024}K" == size
