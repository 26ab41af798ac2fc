"""The schedule of both algorithms: the source transform, the GEMMs and the result transform.

V is [position][tile][input channel], for a block of tiles. M is [part][position][tile][output
channel], for a slice of the output channels, which is finished before the next one starts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pyonednn._native import GEMM_UNROLL, GemmConf, WinogradDstConf
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div, round_up
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.band import SLACK, Band
from pyonednn.planning.epilogue import Accumulate, Epilogue
from pyonednn.planning.layer import Layer
from pyonednn.planning.tiling import even_size, piece_length, runs, unclashing
from pyonednn.planning.view import Frame, View, Words
from pyonednn.primitives.convolution.winograd.blocking import RUN_VECTORS, Blocking
from pyonednn.primitives.convolution.winograd.planes import Arithmetic, Planes, grid_words, spread
from pyonednn.values.engine import Engine


class _Block(NamedTuple):
    first: Word
    tiles: Word


class _Strip(NamedTuple):
    """The tiles of a block that lie in one row."""

    origin: tuple[Word, Word, Word]
    """Its first output's image, row and pixel."""
    place: Word
    """Its first tile's index in the block."""
    tiles: Word


class Stages:
    """Records one layer, whose axes are the batch, the rows and the pixels."""

    def __init__(
        self,
        s: ScheduleBuilder,
        engine: Engine,
        layer: Layer,
        planes: Planes,
        weights: Word,
        arithmetic: Arithmetic,
        blocking: Blocking,
    ) -> None:
        self.s, self.isa, self.cpu, self.layer = s, engine.required_isa, engine.cpu, layer
        self.planes, self.weights, self.transforms = planes, weights, planes.transforms
        self.arithmetic, self.blocking = arithmetic, blocking
        images, *spatial = layer.axes
        self.rows, self.columns = (ceil_div(axis.output, self.transforms.side) for axis in spatial)
        self.tiles = images.output * self.rows * self.columns

        self.v_tile = unclashing(round_up(4 * planes.parts * planes.steps, planes.step_bytes))
        self.v_position = spread(blocking.tiles * self.v_tile)
        self.m_tile = 4 * round_up(blocking.channels, planes.lanes)
        self.m_position = spread(blocking.tiles * self.m_tile)
        self.m_part = self.transforms.positions * self.m_position
        v_bytes = self.transforms.positions * self.v_position
        self.v = s.scratch("V", v_bytes, per_thread=not blocking.shared)
        self.m = s.scratch("M", planes.parts * self.m_part, per_thread=True)
        self.parts = 1 + (planes.parts - 1) * arithmetic.in_parts

    def record(self) -> None:
        s, blocking, side = self.s, self.blocking, self.transforms.side
        s.note(
            f"Winograd F({side}x{side}, 3x3): {self.planes.dot} GEMM on {blocking.gemm.pixels} "
            f"tiles x {blocking.gemm.channels} channels, in blocks of {blocking.tiles} tiles x "
            f"{blocking.channels} channels"
        )
        s.note("the threads share each stage" if blocking.shared else "one thread takes each block")
        own_blocks = blocking.parallel and not blocking.shared
        with self._pieces(self.tiles, blocking.tiles, own_blocks) as (first, tiles):
            block = _Block(first, tiles)
            self._transform_source(block)
            outputs = self._pieces(self.planes.outputs, blocking.channels, blocking.shared)
            with outputs as (channel, channels):
                self._multiply(block, channel, channels)
                with self._strips(block) as strip:
                    self._transform_results(strip, channel, channels)

    @contextmanager
    def _pieces(self, extent: int, size: int, parallel: bool) -> Iterator[tuple[Word, Word]]:
        """The start and the length of each."""
        with self.s.loop(ceil_div(extent, size), parallel) as index:
            yield index * size, piece_length(self.s, index * size, size, extent)

    @contextmanager
    def _strips(self, block: _Block, parallel: bool = False) -> Iterator[_Strip]:
        s, side, end = self.s, self.transforms.side, block.first + block.tiles
        first_row = s.clamp(block.first, divisor=self.columns)
        with s.loop(s.clamp(end - 1, divisor=self.columns) + 1 - first_row, parallel) as index:
            row_start = (first_row + index) * self.columns
            start = s.clamp(row_start, lo=block.first)
            tiles = s.min(row_start + self.columns, end) - start
            image, row = s.divmod(first_row + index, self.rows)
            origin = (image, row * side, (start - row_start) * side)
            yield _Strip(origin, start - block.first, tiles)

    def _transform_source(self, block: _Block) -> None:
        """A strip is padded a slice of channels at a time, so that it stays in cache."""
        s, layer, planes, blocking = self.s, self.layer, self.planes, self.blocking
        side, span = self.transforms.side, self.transforms.span
        size, vector = 4 // planes.depth, planes.step_bytes
        pixels = side * min(blocking.tiles, self.columns)
        run = 2 * CACHE_LINE // size
        most = self.cpu.l2 // 4 // (span * (pixels + 2) * size)
        if blocking.shared:
            most = min(most, planes.inputs // s.threads)
        width = even_size(planes.inputs, most, run)
        # A band's rows can be cut short and its pixels cannot, so it lies on its side.
        images, rows, columns = layer.axes
        src = layer.src.with_axes((0, 2, 1, 3))
        band = Band((images, columns, rows), pixels, side, round_up(width * size, vector))
        address = s.scratch("band", band.nbytes + SLACK, per_thread=True)
        taps = band.taps(address)
        by_strip = blocking.shared and ceil_div(planes.inputs, width) < s.threads
        with (
            self._strips(block, by_strip) as strip,
            self._pieces(planes.inputs, width, blocking.shared and not by_strip) as piece,
        ):
            channel, channels = piece
            image, row, pixel = strip.origin
            frame = layer.frame((image, pixel, row), channel, planes.lanes)
            conversion, channel_runs = self.arithmetic.conversion, runs(planes.inputs, run)
            band.fill(
                s,
                self.isa,
                address,
                src,
                frame,
                conversion,
                strip.tiles * side,
                channels,
                channel_runs,
            )
            v = self.v + strip.place * self.v_tile + channel * size
            s.call(
                self.arithmetic.source,
                tiles=strip.tiles,
                vectors=s.clamp(channels * size + vector - 1, divisor=vector),
                **grid_words("in", address, side * taps.row, taps.pixel, taps.row),
                **grid_words("out", v, self.v_tile, span * self.v_position, self.v_position),
            )

    def _multiply(self, block: _Block, channel: Word, channels: Word) -> None:
        """One GEMM for each position and part. Parts that need no sum of their own are its taps."""
        s, planes = self.s, self.planes
        a_part, b_part = 4 * planes.steps, planes.steps * planes.step_bytes
        with s.loop(self.transforms.positions) as position, s.loop(self.parts) as part:
            plane = self.weights + position * planes.plane_bytes
            words = self._prefetch_words(position, part)
            words |= {"a": self.v + position * self.v_position + part * a_part, "a_row": 0}
            words |= {"b": plane + channel * planes.channel_bytes + part * b_part}
            words |= {"rows": 1, "pixels": block.tiles, "channels": channels}
            if planes.parts > 1:
                taps = planes.parts + 1 - self.parts
                words |= {"taps0": taps, "a_tap0": a_part, "b_tap0": b_part}
            m = self.m + part * self.m_part + position * self.m_position
            epilogue = Epilogue(View(m, "s32", (self.m_tile, 4)))
            if start := self.arithmetic.start:
                by_channel = start.at((position, channel)).with_axes((None, 1))
                epilogue = epilogue.after(Accumulate(by_channel))
            conf = GemmConf(
                isa=self.isa.features,
                dot=planes.dot,
                tiling=self.blocking.gemm.tiling(self.tiles, planes.outputs),
                tap_levels=int(planes.parts > 1),
                steps=planes.steps,
                a_pixel=self.v_tile,
                b_step=planes.step_bytes,
                b_vector=planes.panel_bytes,
                prefetches=planes.size > self.cpu.l2 // 2,
                epilogue=epilogue.bind(Frame((0, 0), None, 0, 1), words),
            )
            s.call(conf, **words)

    def _prefetch_words(self, position: Word, part: Word) -> Words:
        """Each GEMM fetches the next position's weights, and the last one the next slice's."""
        planes, blocking, positions = self.planes, self.blocking, self.transforms.positions
        is_last = self.s.clamp(position, divisor=positions - 1)
        to_next_slice = blocking.channels * planes.channel_bytes - positions * planes.plane_bytes
        part_bytes = blocking.gemm.channels * planes.channel_bytes // planes.parts
        to_own_share = part * (part_bytes - planes.steps * planes.step_bytes)
        passes = ceil_div(blocking.tiles, blocking.gemm.pixels)
        step = ceil_div(part_bytes, passes * ceil_div(planes.steps, GEMM_UNROLL))
        return {
            "prefetch": planes.plane_bytes + is_last * to_next_slice + to_own_share,
            "prefetch_step": min(step, 2 * CACHE_LINE),  # The hardware fills gaps of one line.
        }

    def _transform_results(self, strip: _Strip, channel: Word, channels: Word) -> None:
        s, layer, transforms = self.s, self.layer, self.transforms
        (_, row, pixel), (_, rows, pixels) = strip.origin, layer.axes
        m = self.m + strip.place * self.m_tile
        words = grid_words("m", m, self.m_tile, transforms.span * self.m_position, self.m_position)
        words |= {"parts": self.parts, "m_part": self.m_part, "channels": channels}
        words["rows"] = s.min(transforms.side, rows.output - row)
        words["pixels"] = s.min(strip.tiles * transforms.side, pixels.output - pixel)
        epilogue = layer.epilogue
        if correction := self.arithmetic.correction:
            epilogue = epilogue.after(Accumulate(correction.with_axes((None, None, None, 0))))
        conf = WinogradDstConf(
            isa=self.isa.features,
            matrix=transforms.result,
            factor=transforms.factor,
            shift=transforms.shift,
            channel_runs=runs(self.planes.outputs, RUN_VECTORS * self.planes.lanes),
            epilogue=epilogue.bind(layer.frame(strip.origin, channel, self.planes.lanes), words),
        )
        s.call(conf, **words)
