"""Plans the sums over pixels that are the gradient of the weights, and of the bias:

    weights[group, tap, o, i] = sum(diff_dst[pixel, group, o] * src[pixel + tap, group, i])
    bias[group, o]            = sum(diff_dst[pixel, group, o])

The GEMM reads both factors transposed: its terms are pixels, and its pixels are output channels.
A task owns every tap of a block of the weights, and one part of the pixels. It adds up chunks of
those into rounds, and rounds into its part's sums, so that no chain of additions is long. The parts
are added up in order at the end, so no result depends on timing.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.band import SLACK, Band, Conversion, Taps, band_pixels
from pyonednn.planning.driver import drive, slices
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.gemm.kernels import Operands, Outputs, TapLoop, VectorGemm
from pyonednn.planning.gemm.tiles import Dot, choose_tile
from pyonednn.planning.layer import frame_at
from pyonednn.planning.spans import Region, Span, even_size, spread
from pyonednn.planning.splitting import choose_split
from pyonednn.planning.stage import Block, Cost, Stage
from pyonednn.planning.view import Frame, View
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import Axis

_LINE_FLOATS = CACHE_LINE // 4
_PARTS_PER_PASS = 8  # A call has only so many argument words.
_SHORTEST_ROUND = 64  # chunks
_LONGEST_STRIDE_IN_PLACE = 512  # Pixels further apart compete for too few cache sets.


class Result(NamedTuple):
    """The weights as (G, ..., OC/G, IC/G) with each axis of several taps, or the bias as (OC,)."""

    view: View
    dims: tuple[int, ...]


class _Chunk(NamedTuple):
    origin: Sequence[Word]
    rows: Word
    pixels: Word


class _Turn(NamedTuple):
    """A chunk's place in its round, or a round's in its task."""

    position: Word
    may_follow: bool


class _Source(NamedTuple):
    """src or diff_dst."""

    name: str
    axes: Sequence[Axis]
    view: View
    channels: int
    """In each group."""


class _FloatChunk(NamedTuple):
    """A chunk as f32, with whole vectors of its channels side by side."""

    taps: Taps
    channels: Span


class _OuterProducts(Stage):
    """Its axes are the chunks, the groups, and a group's output and input channels."""

    bias_sums: View | None = None
    """With the axes (part, G, 1, OC/G). Those of the weights have the part before a result's."""

    def __init__(
        self, engine: Engine, axes: Sequence[Axis], diff_dst: View, dims: Sequence[int]
    ) -> None:
        self._engine, self._axes = engine, axes
        self._groups, *self._taps, outputs, self._inputs = dims
        unpadded = [Axis.pointwise(axis.output) for axis in axes]
        self._diff_dst = _Source("diff_dst", unpadded, diff_dst, outputs)
        # A tile reads a cache line of each factor for every pixel of a chunk.
        most = max(engine.cpu.l1 // (2 * CACHE_LINE), 1)
        *outer, rows, pixels = (axis.output for axis in axes)
        self._pixels = even_size(pixels, most)
        self._rows = even_size(rows, most // self._pixels)
        self._src_pixels = band_pixels(axes, self._rows, self._pixels)
        self._chunk_counts = (*outer, ceil_div(rows, self._rows), ceil_div(pixels, self._pixels))
        self.chunks = math.prod(self._chunk_counts)
        self.extents = (self.chunks, self._groups, outputs, self._inputs)
        self.granule = (1, None, _LINE_FLOATS, _LINE_FLOATS)

    def blocks(self, extents: Block, threads: int) -> Iterable[Block]:
        # More parts than threads even out their work, but each has a copy of all the weights.
        fitting = self._engine.cpu.l2 // 4 // (4 * math.prod((*extents[1:], *self._taps)))
        parts = [1, ceil_div(threads, 4), ceil_div(threads, 2), threads]
        parts += [each * threads for each in (2, 4) if each <= fitting]
        chunks = sorted({ceil_div(self.chunks, count) for count in parts}, reverse=True)
        return itertools.product(chunks, [1], *map(_block_sizes, extents[2:]))

    def cost(self, block: Block) -> Cost:
        (chunks, _, outputs, inputs), engine = block, self._engine
        terms, taps, tuning = self._rows * self._pixels, math.prod(self._taps), engine.tuning
        vectors = taps * outputs * ceil_div(inputs, engine.required_isa.lanes)
        term_cycles = choose_tile(engine, Dot.f32, outputs, inputs).cycles
        factor_bytes = 4 * (terms * outputs + self._src_pixels * inputs)
        chunk = vectors * (terms * term_cycles + tuning.finished_vector)
        chunk += factor_bytes / tuning.copy_rate + (5 + taps) * tuning.call
        # The parts are added up at the end, by all threads but at the speed of memory.
        adding = 2 * vectors * tuning.finished_vector * engine.threads * (1 - chunks / self.chunks)
        sum_bytes = 4 * taps * outputs * inputs if self.chunks > 1 else 0
        return Cost(chunks * chunk + adding, factor_bytes + sum_bytes)

    def prepare(self, s: ScheduleBuilder, block: Block) -> None:
        chunks, _, outputs, inputs = block
        tile = choose_tile(s.engine, Dot.f32, outputs, inputs)
        s.note(
            f"f32 GEMM on tiles of {tile.pixels} outputs x {tile.channels} inputs, in tasks of "
            f"{outputs} x {inputs} channels and 1/{ceil_div(self.chunks, chunks)} of the pixels, "
            f"{self._rows * self._pixels} at a time"
        )

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        chunks, (group, *_), outputs, inputs = region
        part = s.clamp(chunks.start, divisor=chunks.most)
        weights = _within(epilogue.dst, (part, group))
        bias = self.bias_sums and _within(self.bias_sums, (part, group))
        if chunks.most == 1:
            self._round(s, region, src, weights, bias)
            return
        recent = _in_scratch(s, "recent_weights", self._taps, outputs, inputs)
        recent_bias = bias and _in_scratch(s, "recent_bias", (), Span.of(1), outputs)
        length = max(_SHORTEST_ROUND, math.isqrt(chunks.most))
        with slices(s, chunks, min(length, chunks.most)) as own:
            self._round(s, (own, *region[1:]), src, recent, recent_bias)
            turn = _Turn(own.start - chunks.start, chunks.most > length)
            with s.loops(*self._taps) as tap:
                _fold(s, turn, outputs, inputs, _within(recent, tap), _within(weights, tap))
            if bias and recent_bias:
                with s.when(1 - inputs.start):
                    _fold(s, turn, Span.of(1), outputs, recent_bias, bias)

    def _round(
        self, s: ScheduleBuilder, region: Region, src: View, weights: View, bias: View | None
    ) -> None:
        """Sums the region's chunks. The views have the axes that follow the group."""
        chunks, (group, *_), outputs, inputs = region
        with s.loop(chunks.length) as position:
            chunk, turn = self._chunk(s, chunks.start + position), _Turn(position, chunks.most > 1)
            a = self._read(s, self._diff_dst, chunk, group, outputs)
            b = self._read(s, _Source("src", self._axes, src, self._inputs), chunk, group, inputs)
            strides = [n for n, x in zip(b.taps.strides, self._axes, strict=True) if x.kernel > 1]
            with s.loops(*self._taps) as tap:
                address = View(b.taps.address, "f32", tuple(strides)).at(tap).address
                shifted = b._replace(taps=b.taps._replace(address=address))
                self._multiply(s, chunk, turn, a, shifted, _within(weights, tap))
            if bias is not None:
                # The bias is the weight of one channel that is 1 in every pixel.
                ones = _FloatChunk(
                    Taps(View.constant(s, "f32", 1, 0).address, 0, 0, ()), Span.of(1)
                )
                with s.when(1 - inputs.start):  # Once for each block of outputs.
                    self._multiply(s, chunk, turn, ones, a, bias)

    def _chunk(self, s: ScheduleBuilder, index: Word) -> _Chunk:
        digits = []
        for count in reversed(self._chunk_counts):
            index, digit = s.divmod(index, count) if count > 1 else (index, 0)
            digits.append(digit)
        pixel, row, *outer = digits
        origin = (*reversed(outer), row * self._rows, pixel * self._pixels)
        sizes = zip((self._rows, self._pixels), self._axes[-2:], origin[-2:], strict=True)
        rows, pixels = (
            s.min(size, axis.output - start) if axis.output % size else size
            for size, axis, start in sizes
        )
        return _Chunk(origin, rows, pixels)

    def _read(
        self, s: ScheduleBuilder, source: _Source, chunk: _Chunk, group: Word, span: Span
    ) -> _FloatChunk:
        (name, axes, view, channels), lanes = source, s.isa.lanes
        first = group * channels + span.start
        if _can_read_in_place(axes, view) and channels % lanes == 0:
            s.note(f"{name} is read in place")
            return _FloatChunk(Taps.in_place(axes, view, chunk.origin, first), span)
        s.note(f"{name} is copied chunk by chunk")
        band = Band(axes, self._rows, self._pixels, spread(4 * span.most))
        address = s.scratch(f"{name}_band", band.nbytes + SLACK)
        is_aligned = self._groups == 1 or channels % lanes == 0
        frame = frame_at(chunk.origin, first, lanes if is_aligned else 0)
        outputs, pieces = (chunk.rows, chunk.pixels), span.pieces(8 * lanes)
        band.fill(s, address, view, frame, Conversion("f32"), outputs, span.length, pieces)
        return _FloatChunk(band.taps(address), span)

    def _multiply(
        self,
        s: ScheduleBuilder,
        chunk: _Chunk,
        turn: _Turn,
        broadcast: _FloatChunk,
        vectors: _FloatChunk,
        sums: View,
    ) -> None:
        (a, rows), (b, columns) = broadcast, vectors
        gemm = VectorGemm(s.engine, Dot.f32, rows.most, columns.most)
        frame = Frame((rows.start, columns.start), None, 0, 1)
        for terms in self._each_length(s, chunk):
            operands = Operands(
                a=a.address,
                a_row=0,
                a_pixel=4,
                a_term=a.pixel,
                b=b.address,
                b_term=b.pixel,
                b_vector=4 * s.isa.lanes,
                terms=terms,
                loops=[TapLoop(chunk.rows, a.row, b.row)] if self._rows > 1 else [],
            )
            for epilogue in _each_epilogue(s, turn, sums):
                gemm.call(s, operands, Outputs(frame, 1, rows, columns, epilogue))

    def _each_length(self, s: ScheduleBuilder, chunk: _Chunk) -> Iterator[int]:
        """A kernel knows its terms, so a row's shorter last chunk has one of its own."""
        with s.when(chunk.pixels - self._pixels + 1):
            yield self._pixels
        if rest := self._axes[-1].output % self._pixels:
            with s.when(self._pixels - chunk.pixels):
                yield rest


def _each_epilogue(s: ScheduleBuilder, turn: _Turn, sums: View) -> Iterator[Epilogue]:
    """The first turn starts the sums, and the others add theirs."""
    with s.when(1 - turn.position):
        yield Epilogue(sums)
    if turn.may_follow:
        with s.when(turn.position):
            yield Epilogue(sums, (Combine("add", sums),))


def _fold(
    s: ScheduleBuilder, turn: _Turn, rows: Span, columns: Span, recent: View, sums: View
) -> None:
    """Takes a round's matrix into its task's."""
    recent, sums = (view.with_axes((None, 0, 1)) for view in (recent, sums))
    for epilogue in _each_epilogue(s, turn, sums):
        elementwise.apply_to_region(s, (Span.of(1), rows, columns), recent, epilogue)


def _in_scratch(
    s: ScheduleBuilder, name: str, taps: Sequence[int], rows: Span, columns: Span
) -> View:
    """A task's own matrices, with the origin of the whole ones."""
    block = View.scratch(s, name, "f32", (*taps, rows.most, columns.most))
    return block.at((*[0] * len(taps), -rows.start, -columns.start))


def _within(view: View, outer: Sequence[Word]) -> View:
    """At one index of each outer axis, and without those."""
    inner = range(len(outer), len(view.strides))
    return view.at((*outer, *[0] * len(inner))).with_axes(inner)


def _can_read_in_place(axes: Sequence[Axis], view: View) -> bool:
    return (
        view.dtype == "f32"
        and not view.blocks
        and not any(axis.is_padded for axis in axes)
        and view.is_adjacent(-1)
        and view.strides[-2] * axes[-1].stride <= _LONGEST_STRIDE_IN_PLACE
    )


def _block_sizes(channels: int) -> list[int]:
    """Whole cache lines, but for the last block. The largest comes first."""
    sizes = (_LINE_FLOATS * lines << n for n in range(8) for lines in (2, 3))
    return sorted({even_size(channels, most, _LINE_FLOATS) for most in sizes}, reverse=True)


def _add_parts(s: ScheduleBuilder, partial: View, parts: int, result: Result) -> None:
    """`partial` is dense, with the result's dims behind the parts."""
    total, *others = (
        View.dense(partial.address + part * partial.strides[0], "f32", result.dims)
        for part in range(parts)
    )
    for start in range(0, len(others) or 1, _PARTS_PER_PASS):
        end = start + _PARTS_PER_PASS
        steps = tuple([Combine("add", other) for other in others[start:end]])
        epilogue = Epilogue(total if end < len(others) else result.view, steps)
        elementwise.apply(s, result.dims, total, epilogue)


def sum_outer_products(
    s: ScheduleBuilder,
    axes: tuple[Axis, ...],
    src: View,
    diff_dst: View,
    weights: Result,
    bias: Result | None = None,
) -> None:
    """The factors lie as a flattened layer's views do."""
    stage = _OuterProducts(s.engine, axes, diff_dst, weights.dims)
    split = choose_split(s.engine, stage)
    parts, (groups, *_, outputs, _) = ceil_div(stage.chunks, split.block[0]), weights.dims
    holds_sums = weights.view.dtype == "f32" or stage.chunks <= _SHORTEST_ROUND
    is_final = parts == 1 and holds_sums and not weights.view.blocks
    if is_final:
        sums = weights.view.with_axes((None, *range(len(weights.dims))))
    else:
        sums = View.scratch(s, "partial_weights", "f32", (parts, *weights.dims))
    stage.bias_sums = bias and View.scratch(s, "partial_bias", "f32", (parts, groups, 1, outputs))
    drive(s, stage, src, Epilogue(sums), split)
    if not is_final:
        _add_parts(s, sums, parts, weights)
    if bias and stage.bias_sums:
        _add_parts(s, stage.bias_sums, parts, bias)
