"""Instruction sets, CPUs and engines."""

import os
import pickle

import pytest

from pyonednn import Engine, InvalidArguments, Isa
from pyonednn.base import cores
from pyonednn.base.cpu import Cpu


@pytest.fixture(autouse=True)
def no_overrides(monkeypatch):
    monkeypatch.delenv("PYONEDNN_MAX_CPU_ISA", raising=False)
    monkeypatch.delenv("PYONEDNN_NUM_THREADS", raising=False)


def test_isa_properties():
    assert [isa.lanes for isa in Isa] == [4, 4, 8, 8, 8, 16, 16, 16, 16, 16]
    assert [isa.registers for isa in Isa] == [16] * 5 + [32] * 5
    assert [isa for isa in Isa if not isa.has_vnni] == ["sse41", "avx", "avx2", "avx512_core"]
    assert Isa("AVX10_1_512").includes("avx2_vnni")
    assert not Isa.avx512_core_vnni.includes("avx2_vnni")
    assert not Isa.avx512_core_amx.includes("avx2_vnni_2")


@pytest.mark.parametrize("isa", Isa)
def test_a_cap_only_lowers(isa):
    assert Engine._with(Cpu(0xFFF), None, isa).isa is isa
    assert Engine._with(Cpu(isa.features), None).isa is isa
    assert Engine._with(Cpu(0x1), None, isa).isa is Isa.sse41
    assert Engine._with(Cpu(0), None, isa).isa is None


def test_refusals_say_why():
    engine = Engine._with(Cpu(Isa.avx512_core_fp16.features), None, "avx512_core_vnni")
    assert engine.why_not("avx2") is None
    assert engine.why_not("avx2_vnni") == "max_isa=avx512_core_vnni excludes avx2_vnni"
    assert engine.why_not("avx512_core_amx") == "the CPU lacks avx512_core_amx"


def test_caps_combine():
    invoker = object()
    capped = Engine._with(Cpu(0xFFF), invoker, "avx512_core", 3).capped("avx2_vnni")
    assert capped == Engine._with(Cpu(0xFFF), invoker, "avx2", 3)
    assert capped != Engine._with(Cpu(0xFFF), None, "avx2", 3)


def test_a_cpu_that_reports_no_caches():
    assert 0 < Cpu(7).l1 < Cpu(7).l2 < Cpu(7).l3
    assert Cpu(7, l2=1 << 20).l2 == 1 << 20


def test_an_unknown_isa_lists_the_known():
    with pytest.raises(InvalidArguments, match=r"max_isa.*sse41, avx, avx2,"):
        Engine(max_isa="avx3")


def test_the_environment_gives_defaults_that_a_pickle_leaves_behind(monkeypatch):
    stored = pickle.dumps(Engine(threads=2))
    monkeypatch.setenv("PYONEDNN_MAX_CPU_ISA", "SSE41")
    monkeypatch.setenv("PYONEDNN_NUM_THREADS", "5")
    assert Engine() == Engine("sse41", 5)
    assert (Engine("avx", 1).max_isa, Engine("avx", 1).threads) == ("avx", 1)
    assert pickle.loads(stored) == Engine("sse41", 2)
    monkeypatch.setenv("PYONEDNN_MAX_CPU_ISA", "DEFAULT")
    assert Engine().max_isa is None


@pytest.mark.parametrize("variable", ["PYONEDNN_MAX_CPU_ISA", "PYONEDNN_NUM_THREADS"])
@pytest.mark.parametrize("text", ["0", "-1", "two", "9" * 5000], ids=lambda text: text[:4])
def test_a_bad_variable_is_named(monkeypatch, variable, text):
    monkeypatch.setenv(variable, text)
    with pytest.raises(InvalidArguments, match=variable):
        Engine()


@pytest.mark.parametrize(("quota", "threads"), [(None, 6), (4, 4), (8, 6)])
def test_default_threads(monkeypatch, quota, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(6)))
    monkeypatch.setattr(cores, "cgroup_quota", lambda: quota)
    assert Engine().threads == threads


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("", {}, None),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "350000 100000"}, 3),
        ("3:cpu,cpuacct:/pod", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, None),
    ],
)
def test_cgroup_quota(tmp_path, membership, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cores.cgroup_quota(str(tmp_path)) == quota
