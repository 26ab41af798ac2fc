"""Which CPUID features each ISA grants."""

from functools import cache

from iced_x86 import CpuidFeature

from .faults import OutsideIsa

ISA_BITS = {
    "sse41": 0x1,
    "avx": 0x3,
    "avx2": 0x7,
    "avx2_vnni": 0xF,
    "avx2_vnni_2": 0x1F,
    "avx512_core": 0x27,
    "avx512_core_vnni": 0x67,
    "avx512_core_bf16": 0xE7,
    "avx512_core_fp16": 0x1EF,
    "avx512_core_amx": 0xFEF,
}

_FEATURES_BY_BIT = {
    0x1: "INTEL8086 INTEL186 INTEL286 INTEL386 INTEL486 X64 CMOV MULTIBYTENOP "
    "SSE SSE2 SSE3 SSSE3 SSE4_1",
    0x2: "AVX SSE4_2",
    0x4: "AVX2 FMA F16C",
    0x8: "AVX_VNNI PREFETCHW",
    0x10: "AVX_VNNI_INT8 AVX_NE_CONVERT",
    0x20: "AVX512F AVX512DQ AVX512BW AVX512VL PREFETCHW",
    0x40: "AVX512_VNNI",
    0x80: "AVX512_BF16",
    0x100: "AVX512_FP16",
    0x200: "AMX_TILE",
    0x400: "AMX_INT8",
    0x800: "AMX_BF16",
    0x1000: "AVX512_VBMI",
}


def names_by_value(enumeration):
    """iced-x86's enumerations are modules of plain integers."""
    members = vars(enumeration).items()
    return {value: name for name, value in members if isinstance(value, int)}


FEATURE_NAMES = names_by_value(CpuidFeature)


@cache
def features_of(isa_bits):
    granted = (names.split() for bit, names in _FEATURES_BY_BIT.items() if isa_bits & bit)
    return frozenset(getattr(CpuidFeature, name) for names in granted for name in names)


def check_isa(instruction, isa_bits):
    missing = set(instruction.cpuid_features()) - features_of(isa_bits)
    if missing:
        isa = next((name for name, bits in ISA_BITS.items() if bits == isa_bits), hex(isa_bits))
        needed = ", ".join(sorted(FEATURE_NAMES[feature] for feature in missing))
        raise OutsideIsa(f"{isa} lacks {needed}")
