"""The instruction sets that kernels are generated for."""

from __future__ import annotations

from functools import cached_property

from pyonednn.parsing import Choice, parse_choice

# oneDNN's values: each holds the bits of all that it builds on.
_FEATURES = {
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
_ALIASES = {"avx10_1_512": "avx512_core_fp16", "avx10_1_512_amx": "avx512_core_amx"}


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
