"""The instruction sets that kernels are generated for."""

from __future__ import annotations

from functools import cached_property

from pyonednn._native import Feature
from pyonednn.base.exporting import public
from pyonednn.base.parsing import Choice, parse_choice

_AVX2 = Feature.sse41 | Feature.avx | Feature.avx2
_AVX512_BF16 = _AVX2 | Feature.avx512 | Feature.avx512_vnni | Feature.avx512_bf16
_AVX512_FP16 = _AVX512_BF16 | Feature.avx_vnni | Feature.avx512_fp16
_FEATURES = {
    "sse41": int(Feature.sse41),
    "avx": Feature.sse41 | Feature.avx,
    "avx2": _AVX2,
    "avx2_vnni": _AVX2 | Feature.avx_vnni,
    "avx2_vnni_2": _AVX2 | Feature.avx_vnni | Feature.avx_ne_convert,
    "avx512_core": _AVX2 | Feature.avx512,
    "avx512_core_vnni": _AVX2 | Feature.avx512 | Feature.avx512_vnni,
    "avx512_core_bf16": _AVX512_BF16,
    "avx512_core_fp16": _AVX512_FP16,
    "avx512_core_amx": _AVX512_FP16 | Feature.amx,
}
_ALIASES = {"avx10_1_512": "avx512_core_fp16", "avx10_1_512_amx": "avx512_core_amx"}


@public
class Isa(Choice):
    """An instruction set, named in any letter case. Later members are preferred.

    Inclusion is only a partial order: avx512_core_vnni does not include avx2_vnni.
    """

    sse41 = "sse41"
    avx = "avx"
    avx2 = "avx2"
    avx2_vnni = "avx2_vnni"
    avx2_vnni_2 = "avx2_vnni_2"
    avx512_core = "avx512_core"
    avx512_core_vnni = "avx512_core_vnni"
    avx512_core_bf16 = "avx512_core_bf16"
    avx512_core_fp16 = "avx512_core_fp16"
    avx512_core_amx = "avx512_core_amx"

    @classmethod
    def _respell(cls, text: str) -> str:
        return _ALIASES.get(text.lower(), text.lower())

    @cached_property
    def features(self) -> int:
        return _FEATURES[self]

    def includes(self, other: str) -> bool:
        """Whether code for `other` runs wherever code for this one does."""
        return parse_choice("isa", other, Isa).features & ~self.features == 0

    @cached_property
    def lanes(self) -> int:
        """32-bit lanes per vector. AVX has no 256-bit integer instructions, so it counts 4."""
        return 16 if self.includes(Isa.avx512_core) else 8 if self.includes(Isa.avx2) else 4

    @cached_property
    def registers(self) -> int:
        """Vector registers."""
        return 32 if self.includes(Isa.avx512_core) else 16

    @cached_property
    def has_vnni(self) -> bool:
        return self.includes(Isa.avx2_vnni) or self.includes(Isa.avx512_core_vnni)


VECTOR_ISAS = tuple(isa for isa in Isa if isa is not Isa.avx512_core_amx)
"""All but the one that adds only tiles."""


def best_isa(features: int) -> Isa | None:
    """The preferred instruction set among those that `features` covers."""
    for name, needed in reversed(_FEATURES.items()):
        if needed & ~features == 0:
            return Isa(name)
    return None
