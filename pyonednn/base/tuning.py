"""All that planners know of a microarchitecture. It affects speed alone, never a result's bits.

`python -m benchmarks.tuning` measures these values on the CPU at hand.
"""

from dataclasses import dataclass, replace
from functools import cache

from pyonednn.base.isa import Isa


@dataclass(frozen=True, slots=True)
class Tuning:
    """Costs in the core's cycles, and rates in bytes for each cycle. The defaults are Zen 3's."""

    name: str

    pipe_bytes: int = 32
    """The widest vector that a pipe takes in one cycle. The costs of vectors are for this width."""

    call: float = 120
    """To call a kernel from a schedule, with its entry and its loops' start."""
    amx_call: float = 400
    """Beyond that, to configure AMX and to finish the last sums. An estimate on every CPU."""
    fork: float = 2500
    """To start and join the other threads."""

    # One term of one of the GEMM's accumulators.
    fused_dot: float = 0.5
    """An FMA or a VNNI instruction."""
    split_dot: float = 0.7
    """An integer multiplication and an addition."""
    emulated_fma: float = 8
    """An FMA before AVX2, on its quick path."""
    staggered_dot: float = 1.15
    """The three instructions that multiply bytes without VNNI."""
    fused_latency: float = 5
    """From one fused product to the next in the same accumulator."""

    streamed_vector: float = 1.4
    """To bring one vector of B from L2, since B seldom fits L1."""
    a_load: float = 0.1
    b_load: float = 0.13
    """The issue slots that a load of A or B takes from the products."""
    staggered_segment: float = 1.5
    """For its list of offsets, and the loop over its added terms."""

    gathered_element: float = 0.5
    """To load one element of a vector on its own."""
    strided_pixel: float = 6
    """To copy a pixel that does not follow the one before."""
    finished_vector: float = 3
    """To take a vector through a usual epilogue, or from a load to a store."""
    winograd_source_vector: float = 5
    """To pad and transform the source, for each vector of V."""
    winograd_sum_vector: float = 3.5
    """To store and transform each vector of M."""
    winograd_result_vector: float = 5
    """To finish each vector of Winograd's results."""

    copy_rate: float = 12
    """Into a band, padding and converting on the way."""
    winograd_packing_rate: float = 1.25
    l2_rate: float = 32
    l3_rate: float = 12
    memory_rate: float = 3.5
    other_core_rate: float = 2.5
    """For bytes that another core has just written."""

    def passes(self, isa: Isa) -> int:
        """The cycles for which one of this ISA's vectors holds a pipe."""
        return max(1, 4 * isa.lanes // self.pipe_bytes)


PER_VECTOR = (
    *("fused_dot", "split_dot", "staggered_dot", "streamed_vector", "finished_vector"),
    *("winograd_source_vector", "winograd_sum_vector", "winograd_result_vector"),
)


@cache
def for_vectors_of(tuning: Tuning, isa: Isa) -> Tuning:
    """With the cost of each vector at that ISA's width."""
    passes = tuning.passes(isa)
    return replace(tuning, **{name: passes * getattr(tuning, name) for name in PER_VECTOR})


ZEN_3 = Tuning("Zen 3")
ZEN_5 = Tuning(
    name="Zen 5",
    pipe_bytes=64,
    call=40,
    fork=1700,
    split_dot=0.55,
    emulated_fma=5.8,
    staggered_dot=0.74,
    fused_latency=4,
    streamed_vector=1.15,
    gathered_element=0.8,
    strided_pixel=1.7,
    finished_vector=2.3,
    winograd_source_vector=5.8,
    winograd_sum_vector=2,
    winograd_result_vector=2.9,
    copy_rate=29,
    winograd_packing_rate=2.9,
    l2_rate=56,
    l3_rate=29,
    memory_rate=4,  # A long stream reaches 8.5, but a model's cold weights come at this rate.
    other_core_rate=11,
)
# These two differ from Zen 3 by what their peak rates show. The rest is not measured on them.
ZEN_4 = replace(ZEN_3, name="Zen 4")
GOLDEN_COVE = replace(ZEN_3, name="Golden Cove", pipe_bytes=64)

_AVX2 = replace(ZEN_3, name="any CPU up to AVX2")
_AVX512 = replace(GOLDEN_COVE, name="any CPU with AVX-512")

_SAPPHIRE_RAPIDS, _EMERALD_RAPIDS = 0x8F, 0xCF


def tuning_for(vendor: str, family: int, model: int, features: int) -> Tuning:
    """By CPUID's display family and model. An unknown CPU gets its instruction set's default."""
    has_avx512 = Isa.avx512_core.features & ~features == 0
    match vendor, family:
        case "AMD", 0x19:
            is_zen_4 = 0x10 <= model <= 0x1F or 0x60 <= model <= 0xAF
            return ZEN_4 if is_zen_4 else ZEN_3
        case "AMD", 0x1A:
            return ZEN_5
        case "Intel", 6 if model in (_SAPPHIRE_RAPIDS, _EMERALD_RAPIDS):
            return GOLDEN_COVE
    return _AVX512 if has_avx512 else _AVX2
