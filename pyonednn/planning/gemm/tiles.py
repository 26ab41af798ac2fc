"""The GEMM's dot products, what they cost, and the tile of registers that suits a shape."""

import functools
from enum import StrEnum
from typing import NamedTuple

from pyonednn._native import EMULATED_FMA_REGISTERS, EPILOGUE_REGISTERS, STAGGERED_PANELS
from pyonednn.base.integers import ceil_div
from pyonednn.base.isa import Isa
from pyonednn.base.sizes import Size
from pyonednn.base.tuning import Tuning
from pyonednn.planning.spans import even_size
from pyonednn.values.engine import Engine

_MOST_PIXELS = 14
_MOST_VECTORS = 8
_MANY_VECTORS = 48
_LONG_EXTENT = 1680 * 48  # An open extent stands as this, which every tile divides or nearly.
# Shares of a term's cost. They come from its mix of instructions, so no Tuning holds them.
_HALF_IN_PLACE_SAVES = 0.057
_COUPLES_SAVE = 0.08  # With half of the terms in couples, as in a trained convolution.


class Dot(StrEnum):
    """How one term is multiplied and added. src/jit/emitter.hpp defines each."""

    f32 = "f32"
    bf16 = "bf16"
    s16 = "s16"
    u8s8 = "u8s8"
    safe_u8s8 = "safe_u8s8"
    coupled_u8s8 = "coupled_u8s8"
    """The kernel's `safe_u8s8` on segments that are long enough to have couples."""

    @staticmethod
    def of(weights_type: str) -> "Dot":
        return Dot.u8s8 if weights_type == "s8" else Dot(weights_type)

    @property
    def sum_type(self) -> str:
        return "f32" if self in (Dot.f32, Dot.bf16) else "s32"

    @property
    def is_staggered(self) -> bool:
        return self in (Dot.safe_u8s8, Dot.coupled_u8s8)

    def is_fused(self, isa: Isa) -> bool:
        """Whether one instruction both multiplies and accumulates."""
        if self is Dot.f32:
            return isa.includes(Isa.avx2)
        return isa.has_vnni or not (self is Dot.s16 or self.is_staggered)

    def temporaries(self, isa: Isa) -> int:
        """The registers that it works in: a product, and the ones that add up bytes' products."""
        if self is Dot.f32 and not self.is_fused(isa):
            return EMULATED_FMA_REGISTERS
        return (not self.is_fused(isa)) + self.is_staggered


class GemmTile(NamedTuple):
    """The accumulators of one pass over the reduction."""

    pixels: int
    channels: int
    cycles: float
    """For one term of one accumulator, on average over the shape."""


def choose_tile(engine: Engine, dot: Dot, pixels: Size, channels: Size) -> GemmTile:
    """The cheapest tile for rows of `pixels` x `channels`, counting the smaller last ones."""
    pixels, channels = (n if isinstance(n, int) else _LONG_EXTENT for n in (pixels, channels))
    return _cheapest(engine.required_isa, engine.tuning, dot, max(pixels, 1), max(channels, 1))


@functools.lru_cache(maxsize=256)
def _cheapest(isa: Isa, tuning: Tuning, dot: Dot, pixels: int, channels: int) -> GemmTile:
    vectors = ceil_div(channels, isa.lanes)

    def tile(width: int, depth: int) -> GemmTile:
        cycles = 0.0
        for p, across in _pieces(pixels, width):
            for v, down in _pieces(vectors, depth):
                cycles += _term_cycles(isa, tuning, dot, p, v) * across * down
        return GemmTile(width, depth * isa.lanes, cycles / (pixels * vectors))

    deepest = min(vectors, STAGGERED_PANELS if dot.is_staggered else _MOST_VECTORS)
    tiles = [tile(1, deepest)]  # One pixel reads B straight from memory.
    for depth in range(1, min(deepest, 4) + 1):
        if depth == 3 and _MOST_VECTORS < vectors < _MANY_VECTORS and vectors % 3:
            continue  # Threads could not share such tiles evenly.
        # B's vectors, A's lane, and what the dot product works in.
        held = depth // 2 if _reads_half_in_place(isa, dot, depth) else depth
        if dot is Dot.coupled_u8s8:  # Its second term has a lane, a product and half of its B.
            held += 1 + depth
        reserved = max(EPILOGUE_REGISTERS, held + 1 + dot.temporaries(isa))
        most = min((isa.registers - reserved) // depth, _MOST_PIXELS, pixels)
        tiles += [tile(width, depth) for width in {most, even_size(pixels, most)}]
    return min(tiles, key=lambda candidate: (candidate.cycles, -candidate.pixels))


def _reads_half_in_place(isa: Isa, dot: Dot, vectors: int) -> bool:
    """With two instructions to a product, loads are to spare: the best use of 16 registers."""
    return dot is Dot.s16 and vectors == 4 and isa.registers == 16 and not isa.has_vnni


def _term_cycles(isa: Isa, tuning: Tuning, dot: Dot, pixels: int, vectors: int) -> float:
    if dot.is_fused(isa):
        each, latency = tuning.fused_dot, tuning.fused_latency
    elif dot is Dot.f32:
        each, latency = tuning.emulated_fma, tuning.emulated_fma + 3 * tuning.fused_latency
    else:
        each, latency = tuning.staggered_dot if dot.is_staggered else tuning.split_dot, 1
    if _reads_half_in_place(isa, dot, vectors):
        each *= 1 - _HALF_IN_PLACE_SAVES
    if dot is Dot.coupled_u8s8:
        each *= 1 - _COUPLES_SAVE
    multiplying, loading = pixels * vectors * each, (pixels + vectors) / 2
    bound = max(multiplying, loading, latency, vectors * tuning.streamed_vector)
    return bound + pixels * tuning.a_load + vectors * tuning.b_load


def _pieces(extent: int, size: int) -> list[tuple[int, int]]:
    """The size and the count of each kind."""
    whole, rest = divmod(extent, size)
    return [(size, whole), (rest, 1)] if rest else [(size, whole)]
