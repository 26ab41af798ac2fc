"""The emulator against this CPU, for every form in the table that the CPU has."""

from pathlib import Path

import numpy as np
import pytest

from emulator.assembler import assemble, emulate, execute
from emulator.forms import forms_of, mnemonics, records_for

_FLAGS_BY_ISA_BIT = {
    0x1: "sse4_1",
    0x2: "avx",
    0x4: "avx2 fma f16c",
    0x8: "avx_vnni",
    0x10: "avx_vnni_int8 avx_ne_convert",
    0x20: "avx512f avx512dq avx512bw avx512vl",
    0x40: "avx512_vnni",
    0x80: "avx512_bf16",
    0x1000: "avx512vbmi",
}
_CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
HOST = sum(bit for bit, flags in _FLAGS_BY_ISA_BIT.items() if _CPU_FLAGS.issuperset(flags.split()))
EVERY_ISA = sum(_FLAGS_BY_ISA_BIT)

# Which of several NaNs these pass on is not the same on every CPU.
_ANY_NAN = ("haddps", "vhaddps", "vdpbf16ps")


def _without_nan_payloads(records):
    vectors = records["vectors"].view("f4")
    vectors[np.isnan(vectors)] = np.nan


def _report(form, before, expected, actual):
    row = int(np.flatnonzero(expected != actual)[0])
    lines = [f"{form.instruction} ({form.code.hex(' ')})"]
    for name, records in (("before", before), ("hardware", expected), ("emulator", actual)):
        lines.append(name)
        for field in before.dtype.names:
            if name == "before" or not np.array_equal(expected[row][field], actual[row][field]):
                lines.append(f"  {field}: {records[row][field].tobytes().hex(' ', -4)}")
    return "\n".join(lines)


@pytest.mark.parametrize("mnemonic", mnemonics())
def test_every_form_runs_and_those_of_this_cpu_match_it(mnemonic):
    random = np.random.default_rng(0)
    forms = [form for form in forms_of(mnemonic) if form.runs_on(EVERY_ISA)]
    assert forms
    for form in forms:
        records = records_for(form, random)
        before = records.copy()
        native = form.runs_on(HOST)
        isa = HOST if native else EVERY_ISA
        kernel = form.kernel(isa)
        # The emulator goes first: it refuses what would crash the process.
        assert emulate(kernel, records, isa=isa).counts[mnemonic] >= len(records)
        if native:
            actual = records.copy()
            records[...] = before
            execute(kernel, records)
            if mnemonic in _ANY_NAN:
                _without_nan_payloads(records)
                _without_nan_payloads(actual)
            assert records.tobytes() == actual.tobytes(), _report(form, before, records, actual)


@pytest.mark.parametrize("condition", [name[3:] for name in mnemonics() if name.startswith("set")])
def test_branches_calls_and_the_stack_match_the_cpu(condition):
    kernel = assemble(f"""
        push rbx; mov rsi, [rdi]; mov ebx, 25
        again: call decide; lea rsi, [rsi+24]; dec ebx; jne again
        pop rbx; ret
        decide: mov rax, [rsi]; lea rdx, [rip+done]; push -3; cmp rax, [rsi+8]; j{condition} done
        lea ecx, [rax+rbx*8-5]; mov [rsp], rcx; jmp rdx
        done: pop qword [rsi+16]; ret
    """)
    edges = (0, 1, -1, 2**63 - 1, -(2**63))
    expected = np.array([(a, b, 0) for a in edges for b in edges])
    actual = expected.copy()
    emulate(kernel, actual)
    execute(kernel, expected)
    assert 0 < (expected[:, 2] == -3).sum() < 25
    np.testing.assert_array_equal(actual, expected)
