"""The GEMM as a stage: each task pads a band of the source, and multiplies it tap by tap."""

import functools
import math
from collections.abc import Sequence

from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div, round_up
from pyonednn.base.sizes import Size, estimate, is_open, same
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise, planar
from pyonednn.planning.band import SLACK, Band, Taps, band_pixels
from pyonednn.planning.driver import drive
from pyonednn.planning.epilogue import Accumulate, Epilogue
from pyonednn.planning.gemm.arithmetic import Product, a_type, fold_corrections
from pyonednn.planning.gemm.calls import Calls
from pyonednn.planning.gemm.kernels import AmxGemm, Outputs, VectorGemm
from pyonednn.planning.gemm.panels import Panels
from pyonednn.planning.gemm.tiles import GemmTile, choose_tile
from pyonednn.planning.layer import Layer, LayerStage, describe, frame_at
from pyonednn.planning.spans import Region, Span, origin_of, room_for, unclashing
from pyonednn.planning.stage import Block, Cost
from pyonednn.planning.view import ELEMENT_SIZES, View
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import Axis

_LONGEST_PIXEL_STRIDE = 1 << 24  # A tile's pixels are reached through 32-bit displacements.
# The share of a fetch that multiplying does not hide.
_EXPOSED_WEIGHTS_IN_L2, _EXPOSED_WEIGHTS_IN_L3, _EXPOSED_BAND = 1 / 4, 1 / 2, 1 / 8


def multiply(
    s: ScheduleBuilder, layer: Layer, product: Product, panels: Panels, weights: Word
) -> None:
    """Records the product of a flattened layer with the packed `weights`."""
    for form in panels.each_form(s, weights):
        drive(s, GemmStage(s.engine, layer, product, form, weights), layer.src, layer.epilogue)


def rough_cycles(engine: Engine, panels: Panels, outputs: Sequence[Size]) -> float:
    """To weigh another algorithm against, without the cost of a plan. `outputs` has each axis."""
    tuning, tile = engine.tuning, choose_tile(engine, panels.dot, outputs[-1], panels.outputs)
    pixel = estimate(panels.panels) * _vector_cycles(engine, panels, tile)
    pixel += 4 * estimate(panels.terms) / tuning.copy_rate
    fetching = _fetch_cycles(engine, panels.bytes_of(estimate(panels.outputs)), 0)
    alone = panels.groups * (estimate(math.prod(outputs)) * pixel + fetching) + 3 * tuning.call
    return min(alone, alone / engine.threads + tuning.fork)


def _vector_cycles(engine: Engine, panels: Panels, tile: GemmTile) -> float:
    """For one vector of outputs."""
    segment = estimate(panels.terms) * tile.cycles
    if panels.dot.is_staggered:
        segment += engine.tuning.staggered_segment
    return panels.segments * segment + engine.tuning.finished_vector


def _fetch_cycles(engine: Engine, weights: int, band: int) -> float:
    """For so many bytes of weights, which stay in L2 if they fit beside the band."""
    if weights + band < engine.cpu.l2 * 3 // 4:
        return weights * _EXPOSED_WEIGHTS_IN_L2 / engine.tuning.l2_rate
    return weights * _EXPOSED_WEIGHTS_IN_L3 / engine.tuning.l3_rate


class GemmStage(LayerStage):
    """For weights in one form."""

    def __init__(
        self, engine: Engine, layer: Layer, product: Product, panels: Panels, weights: Word
    ) -> None:
        self.engine, self.product, self.panels, self.weights = engine, product, panels, weights
        self._a_type, pixels = a_type(product, panels), layer.axes[-1].output
        self._gemm = (
            AmxGemm(engine, panels, pixels, self._a_type)
            if panels.amx_terms
            else VectorGemm(engine, panels.dot, pixels, panels.outputs)
        )
        channels = panels.groups * panels.outputs
        super().__init__(layer.axes, channels, self._granule(layer.epilogue.dst))

        self._pixel_bytes = unclashing(4 * room_for(panels.terms))
        if panels.joined_taps > 1:
            self._pixel_bytes = panels.inputs * ELEMENT_SIZES[panels.dtype]
        self._in_place = self._can_read_in_place(layer.src)
        self._measure(layer)

    @property
    def reads(self) -> Sequence[Axis | Size]:
        return (*self.axes, self.panels.groups * self.panels.inputs)

    def _granule(self, dst: View) -> Block:
        """A task takes whole groups, and at least a cache line of each pixel of dst."""
        line, tile = CACHE_LINE // dst.size, self._gemm.tile
        unit = self.panels.outputs if self.panels.groups > 1 else tile.channels
        return self._gemm.granule_rows, tile.pixels, round_up(line, unit)

    def _can_read_in_place(self, src: View) -> bool:
        return (
            src.dtype == self._a_type
            and not src.blocks
            and src.is_adjacent(-1)
            and same(self.panels.inputs * src.size, 4 * self.panels.terms)
            and not is_open(src.strides[-2])
            and src.strides[-2] * self.axes[-1].stride < _LONGEST_PIXEL_STRIDE
            and not any(axis.is_padded for axis in self.axes)
        )

    def _measure(self, layer: Layer) -> None:
        """What the cost of every block has in common."""
        panels, tuning, tile = self.panels, self.engine.tuning, self._gemm.tile
        self._read_bytes, self._panel_bytes = self._pixel_bytes, panels.panel_bytes
        if is_open(panels.terms):  # The room behind the terms costs nothing.
            self._read_bytes = 4 * estimate(panels.terms)
            self._panel_bytes = self._read_bytes * panels.lanes
        self._tile_weights = tile.channels // panels.lanes * self._panel_bytes
        self._vector_cycles = _vector_cycles(self.engine, panels, tile)
        self._copy_cycles = self._read_bytes / (
            tuning.l2_rate if self._in_place else tuning.copy_rate
        )
        if layer.src.is_gathered(len(self.axes), panels.lanes):
            self._copy_cycles = estimate(panels.inputs) * tuning.gathered_element
        self._turned_bytes = planar.turned_bytes(layer.epilogue, self.extents[-1])
        self._band_pixels = functools.cache(functools.partial(band_pixels, self.axes))

    def cost(self, block: Block) -> Cost:
        (rows, pixels, channels), engine = block[-3:], self.engine
        groups = 1 if self.panels.groups == 1 else ceil_div(channels, self.panels.outputs)
        vectors = groups * ceil_div(channels // groups, self.panels.lanes)
        copied = self._band_pixels(rows, pixels)
        band, weights = copied * self._read_bytes, vectors * self._panel_bytes
        cycles = rows * pixels * vectors * self._vector_cycles + groups * copied * self._copy_cycles
        cycles += (groups + 1) * (engine.tuning.call + self._gemm.call_cycles)
        cycles += _fetch_cycles(engine, weights, band)
        if band + self._tile_weights > engine.cpu.l1:
            cycles += band * weights / self._tile_weights * _EXPOSED_BAND / engine.tuning.l2_rate
        dst_lines = rows * pixels * (CACHE_LINE + channels * self._turned_bytes)
        return Cost(cycles, band + dst_lines + min(2 * self._tile_weights, engine.cpu.l2 // 4))

    def prepare(self, s: ScheduleBuilder, block: Block) -> None:
        self.note(s, block)
        self.use(s, self.weights)

    def note(self, s: ScheduleBuilder, block: Block) -> None:
        tile = self._gemm.tile
        s.note(
            f"{self.panels.dot} GEMM on tiles of {tile.pixels} pixels x {tile.channels} "
            f"channels, in tasks of {describe(block)}; "
            f"src is {'read in place' if self._in_place else 'copied band by band'}"
        )

    def use(self, s: ScheduleBuilder, weights: Word) -> None:
        """Folds the corrections of these weights, for the tasks that are recorded next."""
        self.weights = weights
        self._corrections = fold_corrections(s, self.product, self.panels, weights)

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        *outer, channels = region
        outputs = self.panels.outputs
        with planar.turned_outputs(s, epilogue, region) as turned:
            if self.panels.groups == 1:
                self._group(s, region, src, turned, 0)
                return
            first = s.clamp(channels.start, divisor=outputs)
            with s.loop(s.clamp(channels.length, divisor=outputs)) as group:
                self._group(s, (*outer, Span.whole(outputs)), src, turned, first + group)

    def _lanes_if_aligned(self, group_channels: Size) -> int:
        lanes = self.panels.lanes
        return lanes if self.panels.groups == 1 or group_channels % lanes == 0 else 0

    def _source(self, s: ScheduleBuilder, region: Region, src: View, group: Word) -> Taps:
        (*origin, _), (*_, rows, pixels, _) = origin_of(region), region
        inputs, panels = self.panels.inputs, self.panels
        if self._can_read_in_place(src):
            return Taps.in_place(self.axes, src, origin, group * inputs)
        band = Band(self.axes, rows.most, pixels.most, self._pixel_bytes)
        address = s.scratch("band", band.nbytes + SLACK)
        if panels.dtype == "bf16" and not same(panels.terms, ceil_div(inputs, 2)):
            # Lanes that only pad an AMX tile meet weights of zero, but must not hold NaN.
            elementwise.clear(s, View(address, "s32", ()), band.nbytes // 4)
        frame = frame_at(origin, group * inputs, self._lanes_if_aligned(inputs))
        pieces = Span.whole(inputs).pieces(8 * panels.lanes)
        conversion, outputs = self._corrections.conversion, (rows.length, pixels.length)
        band.fill(s, address, src, frame, conversion, outputs, inputs, pieces)
        return band.taps(address)

    def _group(
        self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue, group: Word
    ) -> None:
        """The region's channels count from the start of the group."""
        panels, (conversion, compensation, weights_zero_point) = self.panels, self._corrections
        (*origin, first), (*_, rows, pixels, channels) = origin_of(region), region
        group_lanes, lane_bytes = panels.panels * panels.lanes, panels.panel_bytes // panels.lanes
        skips = conversion.pads_with_zero
        calls = Calls(s, self.axes, panels, self._gemm, rows.most, pixels.most, skips)

        def compensating(lane: Word, channel: Word) -> list[Accumulate]:
            """For a GEMM that calls the packed lane `lane` its channel `channel`."""
            if compensation is None:
                return []
            return [Accumulate(self.on_channels(compensation.at((lane - channel,))))]

        a = self._source(s, region, src, group)
        lane, channel = group * group_lanes + first, group * panels.outputs + first
        steps = compensating(lane, channel)
        if weights_zero_point is not None:
            dims = (*[1] * (len(origin) - 2), rows.most, pixels.most, 1)
            sums = View.scratch(s, "source_sums", "s32", dims).at((*(-i for i in origin), 0))
            last = (group + 1) * group_lanes - panels.lanes
            summing = Epilogue(sums, tuple(compensating(last, 0)))
            outputs = Outputs(frame_at(origin, 0, 0), rows.length, pixels, Span.of(1), summing)
            calls.multiply(a, self.weights + last * lane_bytes, outputs)
            steps.append(Accumulate(sums, self.on_channels(weights_zero_point)))
        frame = frame_at(origin, channel, self._lanes_if_aligned(panels.outputs))
        outputs = Outputs(frame, rows.length, pixels, channels, epilogue.after(*steps))
        calls.multiply(a, self.weights + lane * lane_bytes, outputs)
