"""Plans the sums over pixels that are the gradient of 1x1 weights, and of the bias:

    weights[group, o, i] = sum(diff_dst[pixel, group, o] * src[pixel, group, i])
    bias[group, o]       = sum(diff_dst[pixel, group, o])

The GEMM reads both factors transposed: its steps are pixels, and its pixels are output channels.
A task owns a block of the weights and one part of the pixels, which it takes chunk by chunk. Each
part has partial sums of its own, added up in order at the end, so no result depends on timing.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyonednn._native import GemmConf, TilingConf
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.band import SLACK, Band, Conversion, Taps, is_padded
from pyonednn.planning.blocking import CALL_CYCLES, FORK_CYCLES
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.gemm import GemmTile, choose_tile
from pyonednn.planning.layer import Layer, pointwise_axis
from pyonednn.planning.tiling import even_size, piece_length
from pyonednn.planning.view import Frame, View, Words
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import Axis

_LINE_FLOATS = CACHE_LINE // 4
_STORE_CYCLES = 3
_COPIED_BYTES_PER_CYCLE = 8
_PARTS_PER_PASS = 8  # A call has only so many argument words.
_LONGEST_STRIDE_IN_PLACE = 512  # Pixels further apart compete for too few cache sets.


class Result(NamedTuple):
    """The weights as (G, OC/G, IC/G), or the bias as (OC,)."""

    view: View
    dims: tuple[int, ...]


class _Split(NamedTuple):
    """A task has a block of `outputs` x `inputs` channels, and one of `parts` of the chunks."""

    outputs: int
    inputs: int
    parts: int


class _Chunk(NamedTuple):
    origin: Sequence[Word]
    rows: Word
    pixels: Word
    position: Word
    """Among those of its task."""


class _Span(NamedTuple):
    """A task's share of one group's channels."""

    first: Word
    length: Word
    lengths: frozenset[int]
    """What `length` can be."""

    @staticmethod
    def of(s: ScheduleBuilder, index: Word, block: int, extent: int) -> "_Span":
        first = index * block
        length = piece_length(s, first, block, extent)
        return _Span(first, length, frozenset({block, extent % block or block}))

    def runs(self, tile: int) -> list[int]:
        sizes = {size for n in self.lengths for size in (min(n, tile), n % tile) if size}
        return sorted(sizes, reverse=True)


class _Factor(NamedTuple):
    """A chunk as f32, with whole vectors of its channels side by side."""

    taps: Taps
    channels: _Span


class _OuterProducts:
    def __init__(
        self,
        s: ScheduleBuilder,
        engine: Engine,
        axes: tuple[Axis, ...],
        src: View,
        diff_dst: View,
        dims: Sequence[int],
    ) -> None:
        self.s, self.engine, self.isa = s, engine, engine.required_isa
        self.groups, self.outputs, self.inputs = dims
        self.src = Layer(axes, src, Epilogue(src))
        unpadded = tuple([pointwise_axis(axis.output) for axis in axes])
        self.diff_dst = Layer(unpadded, diff_dst, Epilogue(diff_dst))

        # A tile reads a cache line of each factor for every pixel of a chunk.
        most = max(engine.cpu.l1 // (2 * CACHE_LINE), 1)
        *outer, rows, pixels = (axis.output for axis in axes)
        self.pixels = even_size(pixels, most)
        self.rows = even_size(rows, most // self.pixels)
        self.chunk_counts = (*outer, ceil_div(rows, self.rows), ceil_div(pixels, self.pixels))
        self.chunks = math.prod(self.chunk_counts)

    def _tile(self, split: _Split) -> GemmTile:
        return choose_tile(self.isa, "f32", split.outputs, split.inputs)

    def _counts(self, split: _Split) -> tuple[int, ...]:
        blocks = ceil_div(self.outputs, split.outputs), ceil_div(self.inputs, split.inputs)
        return split.parts, self.groups, *blocks

    def _is_read_in_place(self, factor: Layer, channels: int) -> bool:
        view = factor.src
        return (
            view.dtype == "f32"
            and not view.blocks
            and not any(map(is_padded, factor.axes))
            and view.strides[-1] == view.size
            and channels % self.isa.lanes == 0
            and view.strides[-2] <= _LONGEST_STRIDE_IN_PLACE
        )

    def _cycles(self, split: _Split, threads: int) -> float:
        steps, lanes = self.rows * self.pixels, self.isa.lanes
        vectors = split.outputs * ceil_div(split.inputs, lanes)
        factor_bytes = 4 * steps * (split.outputs + split.inputs)
        chunk = vectors * (steps * self._tile(split).cycles + _STORE_CYCLES)
        chunk += factor_bytes / _COPIED_BYTES_PER_CYCLE + 6 * CALL_CYCLES
        working_set = factor_bytes + (4 * split.outputs * split.inputs if self.chunks > 1 else 0)
        chunk *= max(1, working_set / (self.engine.cpu.l2 // 2))
        task = chunk * ceil_div(self.chunks, split.parts)
        tasks = math.prod(self._counts(split))
        cycles = task * tasks
        if threads > 1:
            cycles = task * (ceil_div(tasks, threads) + 0.1) + FORK_CYCLES
        partial_vectors = (split.parts - 1) * self.groups * self.outputs * self.inputs / lanes
        return cycles + partial_vectors * 2 * _STORE_CYCLES

    def choose_split(self) -> tuple[_Split, bool]:
        """The cheapest, and whether it is worth several threads."""
        threads = self.engine.threads
        counts = (1, ceil_div(threads, 4), ceil_div(threads, 2), threads, 2 * threads, 4 * threads)
        parts = sorted({min(count, self.chunks) for count in counts})
        splits = itertools.product(_block_sizes(self.outputs), _block_sizes(self.inputs), parts)
        options = itertools.product(itertools.starmap(_Split, splits), sorted({1, threads}))
        split, used = min(options, key=lambda option: self._cycles(*option))
        return split, used > 1

    def plan(self, split: _Split, parallel: bool, weights: View, bias: View | None) -> None:
        """The sums have the axes (part, G, OC/G, IC/G) and (part, G, 1, OC/G)."""
        s, tile = self.s, self._tile(split)
        s.note(
            f"f32 GEMM on tiles of {tile.pixels} outputs x {tile.channels} inputs, in tasks of "
            f"{split.outputs} x {split.inputs} channels and 1/{split.parts} of the pixels, "
            f"{self.rows * self.pixels} at a time"
        )
        with s.loops(*self._counts(split), parallel=parallel) as (part, group, *block):
            outputs = _Span.of(s, block[0], split.outputs, self.outputs)
            inputs = _Span.of(s, block[1], split.inputs, self.inputs)
            first, end = (s.clamp(p * self.chunks, divisor=split.parts) for p in (part, part + 1))
            with s.loop(end - first) as position:
                chunk = self._chunk(first + position, position)
                a = self._read("diff_dst", self.diff_dst, chunk, group, self.outputs, outputs)
                b = self._read("src", self.src, chunk, group, self.inputs, inputs)
                self._multiply(chunk, split, a, b, weights.at((part, group, 0, 0)))
                if bias is not None:
                    with s.when(1 - block[1]):  # Once for each block of outputs.
                        self._multiply(chunk, split, self._ones(), a, bias.at((part, group, 0, 0)))

    def _ones(self) -> _Factor:
        """One channel of 1 in every pixel: the bias is its weight."""
        one = View.constant(self.s, "f32", 1, 0)
        return _Factor(Taps(one.address, 0, 0, ()), _Span.of(self.s, 0, 1, 1))

    def _chunk(self, index: Word, position: Word) -> _Chunk:
        s, indices = self.s, []
        for count in reversed(self.chunk_counts):
            index, digit = s.divmod(index, count) if count > 1 else (index, 0)
            indices.append(digit)
        pixel, row, *outer = indices
        rows = _Span.of(s, row, self.rows, self.src.axes[-2].output)
        pixels = _Span.of(s, pixel, self.pixels, self.src.axes[-1].output)
        return _Chunk(
            (*reversed(outer), rows.first, pixels.first), rows.length, pixels.length, position
        )

    def _read(
        self, name: str, factor: Layer, chunk: _Chunk, group: Word, channels: int, span: _Span
    ) -> _Factor:
        s, lanes, first = self.s, self.isa.lanes, group * channels + span.first
        if self._is_read_in_place(factor, channels):
            s.note(f"{name} is read in place")
            return _Factor(Taps.in_place(factor, chunk.origin, first), span)
        s.note(f"{name} is copied chunk by chunk")
        # An odd number of cache lines spreads a tile's steps over all the sets.
        lines = ceil_div(max(span.lengths), _LINE_FLOATS) | 1
        band = Band(factor.axes, self.rows, self.pixels, lines * CACHE_LINE)
        address = s.scratch(f"{name}_band", band.nbytes + SLACK, per_thread=True)
        is_aligned = self.groups == 1 or channels % lanes == 0
        frame = factor.frame(chunk.origin, first, lanes if is_aligned else 0)
        copy = (Conversion("f32"), chunk.rows, span.length, span.runs(8 * lanes))
        band.fill(s, self.isa, address, factor.src, frame, *copy)
        return _Factor(band.taps(address), span)

    def _multiply(
        self, chunk: _Chunk, split: _Split, broadcast: _Factor, vectors: _Factor, sums: View
    ) -> None:
        (a, rows), (b, columns) = broadcast, vectors
        tile = choose_tile(self.isa, "f32", max(rows.lengths), max(columns.lengths))
        frame = Frame((0, 0, rows.first, columns.first), None, 2, 3)
        for steps in self._each_length(chunk):
            for epilogue in self._each_epilogue(chunk, split, sums):
                words: Words = {"a": a.address, "a_row": 0, "b": b.address}
                words |= {"rows": 1, "pixels": rows.length, "channels": columns.length}
                words |= {"prefetch": 0, "prefetch_step": 0}
                if self.rows > 1:
                    words |= {"taps0": chunk.rows, "a_tap0": a.row, "b_tap0": b.row}
                conf = GemmConf(
                    isa=self.isa.features,
                    dot="f32",
                    tiling=TilingConf(rows.runs(tile.pixels), columns.runs(tile.channels)),
                    tap_levels=int(self.rows > 1),
                    steps=steps,
                    a_pixel=4,
                    a_step=a.pixel,
                    b_step=b.pixel,
                    b_vector=4 * self.isa.lanes,
                    epilogue=epilogue.bind(frame, words),
                )
                self.s.call(conf, **words)

    def _each_length(self, chunk: _Chunk) -> Iterator[int]:
        """A kernel knows its steps, so a row's shorter last chunk has one of its own."""
        with self.s.when(chunk.pixels - self.pixels + 1):
            yield self.pixels
        if rest := self.src.axes[-1].output % self.pixels:
            with self.s.when(self.pixels - chunk.pixels):
                yield rest

    def _each_epilogue(self, chunk: _Chunk, split: _Split, sums: View) -> Iterator[Epilogue]:
        """A task's first chunk starts the sums, and the others add to them."""
        with self.s.when(1 - chunk.position):
            yield Epilogue(sums)
        if self.chunks > split.parts:
            with self.s.when(chunk.position):
                yield Epilogue(sums, (Combine("add", sums),))


def _block_sizes(channels: int) -> list[int]:
    """Whole cache lines, but for the last block. The largest comes first."""
    sizes = (_LINE_FLOATS * lines << n for n in range(8) for lines in (2, 3))
    return sorted({even_size(channels, most, _LINE_FLOATS) for most in sizes}, reverse=True)


def _add_parts(
    s: ScheduleBuilder, engine: Engine, partial: View, parts: int, result: Result
) -> None:
    """`partial` is dense, with the result's dims behind the parts."""
    total, *others = (
        View.dense(partial.address + part * partial.strides[0], "f32", result.dims)
        for part in range(parts)
    )
    for start in range(0, len(others) or 1, _PARTS_PER_PASS):
        end = start + _PARTS_PER_PASS
        steps = tuple([Combine("add", other) for other in others[start:end]])
        epilogue = Epilogue(total if end < len(others) else result.view, steps)
        elementwise.apply(s, engine.required_isa, result.dims, total, epilogue)


def sum_outer_products(
    s: ScheduleBuilder,
    engine: Engine,
    axes: tuple[Axis, ...],
    src: View,
    diff_dst: View,
    weights: Result,
    bias: Result | None = None,
) -> None:
    """The factors lie as a flattened layer's views do, on `axes` of one tap."""
    products = _OuterProducts(s, engine, axes, src, diff_dst, weights.dims)
    split, parallel = products.choose_split()
    groups, outputs, inputs = weights.dims
    is_final = products.chunks == 1 and not weights.view.blocks
    if is_final:
        sums = weights.view.with_axes((None, 0, 1, 2))
    else:
        sums = View.scratch(s, "partial_weights", "f32", (split.parts, groups, outputs, inputs))
    bias_sums = bias and View.scratch(s, "partial_bias", "f32", (split.parts, groups, 1, outputs))
    products.plan(split, parallel, sums, bias_sums)
    if not is_final:
        _add_parts(s, engine, sums, split.parts, weights)
    if bias and bias_sums:
        _add_parts(s, engine, bias_sums, split.parts, bias)
