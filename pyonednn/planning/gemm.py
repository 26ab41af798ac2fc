"""What the GEMM kernel costs on an ISA, and the tile of registers that suits a shape."""

import functools
from typing import NamedTuple

from pyonednn._native import EPILOGUE_REGISTERS, STAGGERED_PANELS, TilingConf
from pyonednn.base.integers import ceil_div
from pyonednn.base.isa import Isa
from pyonednn.planning.tiling import even_size, runs

_MOST_PIXELS = 14
_MOST_VECTORS = 8
_MANY_VECTORS = 48
_L2_CYCLES_PER_VECTOR = 1.4  # B seldom fits L1.


class GemmTile(NamedTuple):
    """The accumulators of one pass over the reduction."""

    pixels: int
    channels: int
    cycles: float
    """For one step of one accumulator, on average over the shape."""

    def tiling(self, pixels: int, channels: int, channels_innermost: bool = False) -> TilingConf:
        return TilingConf(
            runs(pixels, self.pixels), runs(channels, self.channels), channels_innermost
        )


def _is_fused(isa: Isa, dot: str) -> bool:
    """Whether one instruction both multiplies and accumulates."""
    if dot == "f32":
        return isa.includes(Isa.avx2)
    return isa.has_vnni or dot not in ("s16", "safe_u8s8")


def _reads_half_in_place(isa: Isa, dot: str, vectors: int) -> bool:
    """With two instructions to a product, loads are to spare: the best use of 16 registers."""
    return dot == "s16" and vectors == 4 and isa.registers == 16 and not isa.has_vnni


@functools.cache
def _step_cycles(isa: Isa, dot: str, pixels: int, vectors: int) -> float:
    fused = _is_fused(isa, dot)
    loads = pixels + vectors
    each = 0.5 if fused else 1.15 if dot == "safe_u8s8" else 0.7
    if _reads_half_in_place(isa, dot, vectors):
        each = 0.66
    multiplying = pixels * vectors * each
    latency = 5 if fused else 1
    fetching = vectors * _L2_CYCLES_PER_VECTOR
    # Loads take issue slots, and B comes from further away than A.
    return max(multiplying, loads / 2, latency, fetching) + 0.1 * pixels + 0.13 * vectors


def _pieces(extent: int, size: int) -> list[tuple[int, int]]:
    """The size and the count of each kind."""
    whole, rest = divmod(extent, size)
    return [(size, whole), (rest, 1)] if rest else [(size, whole)]


@functools.lru_cache(maxsize=256)
def choose_tile(isa: Isa, dot: str, pixels: int, channels: int) -> GemmTile:
    """The cheapest tile for rows of `pixels` x `channels`, counting the smaller last ones."""
    fused = _is_fused(isa, dot)
    vectors = ceil_div(channels, isa.lanes)

    def tile(width: int, depth: int) -> GemmTile:
        cycles = 0.0
        for p, across in _pieces(pixels, width):
            for v, down in _pieces(vectors, depth):
                cycles += _step_cycles(isa, dot, p, v) * across * down
        return GemmTile(width, depth * isa.lanes, cycles / (pixels * vectors))

    deepest = min(vectors, STAGGERED_PANELS if dot == "safe_u8s8" else _MOST_VECTORS)
    tiles = [tile(1, deepest)]  # One pixel reads B straight from memory.
    for depth in range(1, min(deepest, 4) + 1):
        if depth == 3 and _MOST_VECTORS < vectors < _MANY_VECTORS and vectors % 3:
            continue  # Threads could not share such tiles evenly.
        # B's vectors, A's lane, a product, and the ones that add up bytes' products.
        held = depth // 2 if _reads_half_in_place(isa, dot, depth) else depth
        reserved = max(EPILOGUE_REGISTERS, held + 1 + (not fused) + (dot == "safe_u8s8"))
        most = min((isa.registers - reserved) // depth, _MOST_PIXELS, pixels)
        tiles += [tile(width, depth) for width in {most, even_size(pixels, most)}]
    return min(tiles, key=lambda candidate: (candidate.cycles, -candidate.pixels))
