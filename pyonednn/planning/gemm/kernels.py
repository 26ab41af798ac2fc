"""The one call of the GEMM, on vector registers or on AMX."""

from collections.abc import Sequence
from typing import NamedTuple

from pyonednn._native import GEMM_UNROLL, AmxGemmConf, GemmConf, TilingConf
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import Size, estimate
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.epilogue import Accumulate, Combine, Epilogue
from pyonednn.planning.gemm.panels import Panels
from pyonednn.planning.gemm.tiles import Dot, GemmTile, choose_tile
from pyonednn.planning.spans import Span, tile_size
from pyonednn.planning.view import Frame, View, Words
from pyonednn.values.engine import Engine

AMX_ROWS = 16
_LONGEST_SLICE = 8
_MOST_PREFETCHES = 8  # lines, for each group of terms
FEWEST_PREFETCHED_BYTES = 32 << 10
"""Of weights. Even those that fit L2 have left it when a model comes back to them."""
_AMX_TAILS = (16, 8, 4, 2, 1)  # Each has its own configuration.


class TapLoop(NamedTuple):
    """Each turn moves A and B by so many bytes."""

    taps: Word
    a: Size
    b: Size


class Operands(NamedTuple):
    """What a call multiplies. Strides are in bytes, as src/kernels/gemm.hpp names them."""

    a: Word
    a_row: Size
    a_pixel: int
    b: Word
    b_term: int
    b_vector: int
    terms: Size
    """In each tap."""
    loops: Sequence[TapLoop] = ()
    a_term: int = 4
    prefetch: tuple[Word, int] | None = None
    """From `b` to the weights that a later tile needs, and how far each fetch moves on."""


class Outputs(NamedTuple):
    """What a call computes, from `frame` on."""

    frame: Frame
    rows: Word
    pixels: Span
    channels: Span
    epilogue: Epilogue
    start: View | None = None
    """Partial sums to go on from."""


class VectorGemm:
    """Sums in vector registers."""

    granule_rows = 1

    def __init__(self, engine: Engine, dot: Dot, pixels: Size, channels: Size) -> None:
        self.dot, self.tile = dot, choose_tile(engine, dot, pixels, channels)
        self.call_cycles = engine.tuning.call

    def call(self, s: ScheduleBuilder, operands: Operands, outputs: Outputs) -> None:
        words, terms = _words(operands, outputs), operands.terms
        words["prefetch"], stride = operands.prefetch or (0, 0)
        words["prefetch_stride"] = stride = min(stride, _MOST_PREFETCHES * CACHE_LINE)
        if not isinstance(terms, int):
            words["term_groups"], words["odd_terms"] = divmod(terms, GEMM_UNROLL)
        conf = GemmConf(
            isa=s.features,
            dot=Dot.safe_u8s8 if self.dot.is_staggered else self.dot,
            tiling=TilingConf(
                outputs.pixels.every_piece(self.tile.pixels),
                _channel_pieces(outputs.channels, self.tile, s.isa.lanes),
            ),
            tap_levels=len(operands.loops),
            terms=terms if isinstance(terms, int) else 0,
            a_pixel=operands.a_pixel,
            a_term=operands.a_term,
            b_term=operands.b_term,
            b_vector=operands.b_vector,
            prefetches=ceil_div(stride, CACHE_LINE),
            start=outputs.start and outputs.start.bind("start", outputs.frame, words),
            epilogue=outputs.epilogue.bind(outputs.frame, words),
        )
        s.call(conf, **words)


class AmxGemm:
    """Sums in AMX: two strips of pixels, from one row or, where rows are short, from two."""

    def __init__(self, engine: Engine, panels: Panels, pixels: Size, a_type: str) -> None:
        self.dot, self._a_type, self._amx_terms = panels.dot, a_type, panels.amx_terms
        self.call_cycles = engine.tuning.call + engine.tuning.amx_call
        self.granule_rows = 2 if isinstance(pixels, int) and pixels <= AMX_ROWS else 1
        # A multiplication takes a cycle for each pixel, however many terms it holds.
        width = tile_size(pixels, 2 * AMX_ROWS)
        self.tile = GemmTile(width, 2 * panels.lanes, 1 / panels.amx_terms)
        multiplications = panels.segments * estimate(panels.terms) // panels.amx_terms
        self._slice = min(1 << (2 * AMX_ROWS // multiplications).bit_length(), _LONGEST_SLICE)

    def call(self, s: ScheduleBuilder, operands: Operands, outputs: Outputs) -> None:
        words = _words(operands, outputs)
        conf = AmxGemmConf(
            isa=s.features,
            a_type=self._a_type,
            tiling=TilingConf(
                outputs.pixels.pieces(self.tile.pixels, _AMX_TAILS),
                outputs.channels.pieces(self.tile.channels),
            ),
            pairs_rows=self.granule_rows == 2,
            tap_levels=len(operands.loops),
            terms=int(operands.terms),
            tile_terms=self._amx_terms,
            slice=self._slice,
            a_pixel=operands.a_pixel,
            b_vector=operands.b_vector,
            epilogue=_adding_start(outputs).bind(outputs.frame, words),
        )
        s.call(conf, **words)


def _words(operands: Operands, outputs: Outputs) -> Words:
    words: Words = {"a": operands.a, "a_row": operands.a_row, "b": operands.b}
    words |= {"rows": outputs.rows, "pixels": outputs.pixels.length}
    words["channels"] = outputs.channels.length
    for level, (taps, a, b) in enumerate(operands.loops):
        words |= {f"taps{level}": taps, f"a_tap{level}": a, f"b_tap{level}": b}
    return words


def _channel_pieces(channels: Span, tile: GemmTile, lanes: int) -> list[int]:
    """B is addressed by whole vectors, so a partial one comes last, and in one piece."""
    tails = (*range(tile.channels - lanes, 0, -lanes), *range(lanes - 1, 0, -1))
    return channels.pieces(tile.channels, tails)


def _adding_start(outputs: Outputs) -> Epilogue:
    """AMX always sums from zero."""
    if (sums := outputs.start) is None:
        return outputs.epilogue
    return outputs.epilogue.after(Combine("add", sums) if sums.dtype == "f32" else Accumulate(sums))
