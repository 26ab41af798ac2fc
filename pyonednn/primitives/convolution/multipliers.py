"""The two GEMM kernels, as direct convolution calls them: on vectors, or on AMX tiles."""

from typing import NamedTuple

from pyonednn._native import GEMM_UNROLL, AmxGemmConf, EpilogueConf, GemmConf
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div
from pyonednn.execution.schedule import Conf, Word
from pyonednn.planning.blocking import CALL_CYCLES, Block
from pyonednn.planning.gemm import GemmTile, choose_tile
from pyonednn.planning.tiling import even_size
from pyonednn.planning.view import Words
from pyonednn.primitives.convolution.panels import Panels
from pyonednn.values.engine import Engine

TILE_ROWS = 16
_LONGEST_SLICE = 8


class GemmShape(NamedTuple):
    """What either kernel needs to know of a call, besides its words."""

    block: Block
    channels: int
    """In all, which decides the last tile's."""
    tap_levels: int
    steps: int
    a_pixel: int
    skipped: Word
    """The bytes of B before the first tap."""
    row: Word
    """The call's first row in the block."""
    epilogue: EpilogueConf


class VectorGemm:
    """Sums in vector registers."""

    call_cycles = CALL_CYCLES
    granule_rows = 1

    def __init__(self, engine: Engine, panels: Panels, pixels: int) -> None:
        self._engine, self._panels, self._pixels = engine, panels, pixels
        self.tile = choose_tile(engine.required_isa, panels.dot, pixels, panels.outputs)

    def conf(self, shape: GemmShape, words: Words) -> Conf:
        tile, panels, block = self.tile, self._panels, shape.block
        # The tiles of a block share out the fetching of the next tile's weights.
        tile_bytes = panels.bytes_of(tile.channels)
        sweeps = panels.runs * panels.steps // shape.steps
        passes = block.rows * ceil_div(block.pixels, tile.pixels)
        fetches = passes * sweeps * ceil_div(shape.steps, GEMM_UNROLL)
        words["prefetch"] = tile_bytes - shape.skipped + shape.row * (tile_bytes // block.rows)
        words["prefetch_step"] = min(ceil_div(tile_bytes, fetches), CACHE_LINE)
        return GemmConf(
            isa=self._engine.required_isa.features,
            dot=panels.dot,
            tiling=tile.tiling(self._pixels, shape.channels),
            tap_levels=shape.tap_levels,
            steps=shape.steps,
            a_pixel=shape.a_pixel,
            b_step=panels.step_bytes,
            b_vector=panels.panel_bytes,
            prefetches=panels.size > self._engine.cpu.l2 // 2,
            epilogue=shape.epilogue,
        )


class AmxGemm:
    """Sums in AMX tiles: two strips of pixels, from one row or, where rows are short, from two."""

    call_cycles = CALL_CYCLES + 400  # Configuring the tiles, and the last block's epilogue.

    def __init__(self, engine: Engine, panels: Panels, pixels: int, a_type: str) -> None:
        self._engine, self._panels, self._pixels, self._a_type = engine, panels, pixels, a_type
        self.granule_rows = 2 if pixels <= TILE_ROWS else 1
        # A multiplication takes a cycle for each pixel, however many steps the tiles hold.
        width = even_size(pixels, 2 * TILE_ROWS)
        self.tile = GemmTile(width, 2 * panels.lanes, 1 / panels.tile_steps)

    def conf(self, shape: GemmShape, words: Words) -> Conf:
        panels = self._panels
        multiplications = panels.runs * panels.steps // panels.tile_steps
        return AmxGemmConf(
            isa=self._engine.required_isa.features,
            a_type=self._a_type,
            tiling=self.tile.tiling(self._pixels, shape.channels),
            pairs_rows=self.granule_rows == 2,
            tap_levels=shape.tap_levels,
            steps=shape.steps,
            tile_steps=panels.tile_steps,
            slice=min(1 << (2 * TILE_ROWS // multiplications).bit_length(), _LONGEST_SLICE),
            a_pixel=shape.a_pixel,
            b_vector=panels.panel_bytes,
            epilogue=shape.epilogue,
        )
