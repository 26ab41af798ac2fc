"""An engine for any ISA: the hardware where it has that ISA, else the emulator."""

import contextlib
import dataclasses
import functools

import pytest

import pyonednn as dnn
from emulator import Emulator
from pyonednn import _native
from pyonednn.base.cpu import Cpu
from pyonednn.execution import dispatch

HOST = Cpu.host()
VBMI = int(_native.Feature.avx512_vbmi)
# The ISAs above these differ from them only for 16-bit floats, tiles and VBMI.
INT8_ISAS = tuple(isa for isa in dnn.Isa if isa.features <= dnn.Isa.avx512_core_vnni.features)

used = {"hardware": set(), "emulated": set()}


def on_hardware(isa):
    if dnn.Isa(isa).features & ~HOST.features:
        return False
    return isa != dnn.Isa.avx512_core_amx or _native.why_amx_is_denied() is None


NATIVE_ISAS = tuple(filter(on_hardware, dnn.Isa))


@functools.cache
def shared_emulator():
    return Emulator(trusts_alignment=False)


def engine_for(isa, threads=1, *, emulate=False, cache=0):
    """`emulate` checks a kernel that the hardware could run. A small `cache` forces many blocks.

    Its CPU has VBMI from avx512_core_bf16 on, as nearly all real ones do.
    """
    isa = dnn.Isa(isa)
    features = isa.features | (VBMI if isa.includes("avx512_core_bf16") else 0)
    emulate = emulate or not on_hardware(isa) or bool(features & ~HOST.features)
    used["emulated" if emulate else "hardware"].add(str(isa))
    cpu = Cpu(features, "a test CPU", l1=cache // 4, l2=cache)
    return dnn.Engine._with(cpu, shared_emulator() if emulate else None, threads=threads)


def vector_isa(engine):
    """What a kernel without tiles reports: AMX adds nothing else."""
    return engine.capped("avx512_core_fp16").isa if engine.isa == "avx512_core_amx" else engine.isa


def with_tiny_cache(engine):
    """On which every dense tensor is streamed."""
    cpu = dataclasses.replace(engine.cpu, l3=1)
    return dnn.Engine._with(cpu, engine._invoker, threads=engine.threads)


@contextlib.contextmanager
def foreign_cpu():
    """The host has no features, and generating a kernel fails. Exactly one warning must come."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cpu, "host", staticmethod(lambda: Cpu(0)))
        patch.setattr(dispatch, "_warned", False)
        patch.delattr(_native, "Program")
        with pytest.warns(RuntimeWarning, match="NumPy reference.*not an x86-64") as caught:
            yield
    assert len(caught) == 1
