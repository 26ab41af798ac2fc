"""Each CPU gets its microarchitecture's costs."""

import pytest

from pyonednn import Isa
from pyonednn.base.cpu import Cpu


@pytest.mark.parametrize(
    ("vendor", "family", "model", "isa", "name", "passes"),
    [
        ("AMD", 0x19, 0x01, "avx2", "Zen 3", 1),
        ("AMD", 0x19, 0x11, "avx512_core_bf16", "Zen 4", 2),
        ("AMD", 0x19, 0x61, "avx2", "Zen 4", 1),
        ("AMD", 0x1A, 0x02, "avx512_core_bf16", "Zen 5", 1),
        ("Intel", 6, 0xCF, "avx512_core_amx", "Golden Cove", 1),
        ("Intel", 6, 0x55, "avx512_core", "any CPU with AVX-512", 1),
        ("", 0, 0, "sse41", "any CPU up to AVX2", 1),
    ],
)
def test_a_cpu_has_its_tuning(vendor, family, model, isa, name, passes):
    tuning = Cpu(Isa(isa).features, vendor=vendor, family=family, model=model).tuning
    assert (tuning.name, tuning.passes(Isa(isa))) == (name, passes)
