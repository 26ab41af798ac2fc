"""Direct convolution: each task pads a band of the source and runs the GEMM over its taps."""

import functools
import math
from collections.abc import Callable

from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.cpu import Cpu
from pyonednn.base.integers import ceil_div, round_up
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise, planar
from pyonednn.planning.band import SLACK, Band, Taps, band_pixels, is_padded
from pyonednn.planning.blocking import (
    CALL_CYCLES,
    FORK_CYCLES,
    Block,
    Estimate,
    Task,
    choose_blocking,
)
from pyonednn.planning.epilogue import Accumulate, Epilogue
from pyonednn.planning.gemm import GemmTile, choose_tile
from pyonednn.planning.layer import Layer, flattened
from pyonednn.planning.tiling import runs, unclashing
from pyonednn.planning.view import ELEMENT_SIZES, View
from pyonednn.primitives.convolution import arithmetic, setup
from pyonednn.primitives.convolution.multipliers import AmxGemm, VectorGemm
from pyonednn.primitives.convolution.panels import Panels
from pyonednn.primitives.convolution.problem import ConvolutionAlgorithm, ConvolutionProblem
from pyonednn.primitives.convolution.products import Product, Products
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine

_LONGEST_PIXEL_STRIDE = 1 << 24  # A tile's pixels are reached through 32-bit displacements.
_EPILOGUE_CYCLES = 3
_STAGGERED_RUN_CYCLES = 1.5  # For its list, and for the loop over its added steps.
_COPIED_BYTES = 12  # In a cycle, into a band.


def _vector_cycles(panels: Panels, tile: GemmTile) -> float:
    """For one vector of outputs."""
    setup_cycles = _STAGGERED_RUN_CYCLES if panels.dot == "safe_u8s8" else 0
    return panels.runs * (panels.steps * tile.cycles + setup_cycles) + _EPILOGUE_CYCLES


def _fetch_cycles(cpu: Cpu, weights: int, band: int) -> float:
    """For so many bytes of weights, which stay in L2 if they fit beside the band."""
    return weights / (128 if weights + band < cpu.l2 * 3 // 4 else 24)


class _Direct:
    def __init__(
        self,
        s: ScheduleBuilder,
        engine: Engine,
        problem: ConvolutionProblem,
        attr: PrimitiveAttr,
        layer: Layer,
        panels: Panels,
        weights: Word,
    ) -> None:
        self.s, self.engine, self.layer, self.isa = s, engine, layer, engine.required_isa
        self.panels, self.weights = panels, weights
        self.corrections = arithmetic.fold_corrections(
            s, self.isa, problem, attr, panels, self.weights
        )
        pixels, a_type = layer.axes[-1].output, self.corrections.conversion.dtype
        self.gemm = (
            AmxGemm(engine, panels, pixels, a_type)
            if panels.tile_steps
            else VectorGemm(engine, panels, pixels)
        )
        self.tile = self.gemm.tile
        self.pixel_bytes = self._band_pixel_bytes()
        self.turned_bytes = planar.turned_bytes(layer.epilogue, panels.groups * panels.outputs)
        self.in_place = self._can_read_in_place()

    def _band_pixel_bytes(self) -> int:
        if self.panels.joined_taps > 1:
            return self.panels.inputs * ELEMENT_SIZES[self.panels.dtype]
        return unclashing(4 * self.panels.steps)

    def _can_read_in_place(self) -> bool:
        src, axes, conversion = self.layer.src, self.layer.axes, self.corrections.conversion
        return (
            src.dtype == conversion.dtype
            and not any(map(is_padded, axes))
            and not src.blocks
            and src.strides[-1] == src.size
            and self.panels.inputs * src.size == 4 * self.panels.steps
            and src.strides[-2] * axes[-1].stride < _LONGEST_PIXEL_STRIDE
        )

    def _granule(self) -> Block:
        """A task takes whole groups, and at least a cache line of each pixel of dst."""
        line = CACHE_LINE // self.layer.epilogue.dst.size
        outputs = self.panels.outputs
        if self.panels.groups > 1:
            return Block(
                self.gemm.granule_rows, self.tile.pixels, ceil_div(line, outputs) * outputs
            )
        return Block(self.gemm.granule_rows, self.tile.pixels, round_up(line, self.tile.channels))

    def _estimator(self) -> Callable[[int, int, int], Estimate]:
        panels, cpu, axes = self.panels, self.engine.cpu, self.layer.axes
        tile_weights = panels.bytes_of(self.tile.channels)
        vector_cycles = _vector_cycles(panels, self.tile)
        call_cycles = CALL_CYCLES + self.gemm.call_cycles
        copy_cycles = self.pixel_bytes / (32 if self.in_place else _COPIED_BYTES)  # For each pixel.
        if self.layer.src.is_gathered(len(axes), panels.lanes):
            copy_cycles = panels.inputs / 2
        held_weights = min(2 * tile_weights, cpu.l2 // 4)

        copied_pixels = functools.cache(functools.partial(band_pixels, axes))

        def estimate(rows: int, pixels: int, channels: int) -> Estimate:
            groups = ceil_div(channels, panels.outputs)
            vectors = groups * ceil_div(channels // groups, panels.lanes)
            copied = copied_pixels(rows, pixels)
            band, weights = copied * self.pixel_bytes, vectors * panels.panel_bytes
            cycles = rows * pixels * vectors * vector_cycles + (groups + 1) * call_cycles
            cycles += groups * copied * copy_cycles + _fetch_cycles(cpu, weights, band)
            if band + tile_weights > cpu.l1:
                cycles += band * weights / tile_weights / 256
            dst_lines = rows * pixels * (CACHE_LINE + channels * self.turned_bytes)
            return cycles, band + dst_lines + held_weights

        return estimate

    def plan(self) -> None:
        s, panels = self.s, self.panels
        channels = panels.groups * panels.outputs
        blocking = choose_blocking(
            self.engine, self.layer.axes, channels, self._granule(), self._estimator()
        )
        self.block = blocking.block
        skips_padding = self.corrections.conversion.pads_with_zero
        self.products = Products(
            s, self.engine, self.layer.axes, panels, self.gemm, self.block, skips_padding
        )
        s.note(
            f"{panels.dot} GEMM on tiles of {self.tile.pixels} pixels x {self.tile.channels} "
            f"channels, in tasks of {self.block}; "
            f"src is {'read in place' if self.in_place else 'copied band by band'}"
        )
        with (
            blocking.tasks(s) as task,
            planar.turned_outputs(s, self.isa, self.layer.epilogue, self.block, task) as epilogue,
        ):
            if panels.groups == 1:
                self._group(task, epilogue, 0, task.channel, task.channels)
            else:
                first = s.clamp(task.channel, divisor=panels.outputs)
                with s.loop(s.clamp(task.channels, divisor=panels.outputs)) as group:
                    self._group(task, epilogue, first + group, 0, panels.outputs)

    def _lanes_if_aligned(self, group_channels: int) -> int:
        lanes = self.panels.lanes
        return lanes if self.panels.groups == 1 or group_channels % lanes == 0 else 0

    def _source(self, task: Task, group: Word) -> Taps:
        s, layer, inputs = self.s, self.layer, self.panels.inputs
        if self.in_place:
            return Taps.in_place(layer, task.origin, group * inputs)
        band = Band(layer.axes, self.block.rows, self.block.pixels, self.pixel_bytes)
        address = s.scratch("band", band.nbytes + SLACK, per_thread=True)
        if self.panels.dtype == "bf16" and 4 * self.panels.steps > round_up(2 * inputs, 4):
            # Lanes that only pad a tile meet weights of zero, but must not hold NaN.
            elementwise.clear(s, self.isa, View(address, "s32", ()), band.nbytes // 4, False)
        frame = layer.frame(task.origin, group * inputs, self._lanes_if_aligned(inputs))
        conversion, channel_runs = self.corrections.conversion, runs(inputs, 8 * self.isa.lanes)
        band.fill(
            s, self.isa, address, layer.src, frame, conversion, task.rows, inputs, channel_runs
        )
        return band.taps(address)

    def _group(
        self, task: Task, epilogue: Epilogue, group: Word, first: Word, channels: Word
    ) -> None:
        """Channels `first` and on of one group."""
        s, panels, layer = self.s, self.panels, self.layer
        _, compensation, weights_zero_point = self.corrections
        on_channels = (*[None] * len(layer.axes), 0)
        group_lanes = panels.panels * panels.lanes
        lane_bytes = panels.panel_bytes // panels.lanes

        def compensating(lane: Word, channel: Word) -> list[Accumulate]:
            """For a GEMM that calls the packed lane `lane` its channel `channel`."""
            if compensation is None:
                return []
            return [Accumulate(compensation.at((lane - channel,)).with_axes(on_channels))]

        a = self._source(task, group)
        lane, channel = group * group_lanes + first, group * panels.outputs + first
        steps = compensating(lane, channel)
        if weights_zero_point is not None:
            dims = (*[1] * (len(layer.axes) - 2), self.block.rows, self.block.pixels, 1)
            sums = View.scratch(s, "source_sums", "s32", dims, per_thread=True)
            sums = sums.at((*(-index for index in task.origin), 0))
            last = (group + 1) * group_lanes - panels.lanes
            frame = layer.frame(task.origin, 0, 0)
            product = Product(a, self.weights + last * lane_bytes, frame, task.rows, task.pixels, 1)
            self.products.multiply(product, 1, Epilogue(sums, tuple(compensating(last, 0))))
            steps.append(Accumulate(sums, weights_zero_point.with_axes(on_channels)))
        frame = layer.frame(task.origin, channel, self._lanes_if_aligned(panels.outputs))
        b = self.weights + lane * lane_bytes
        product = Product(a, b, frame, task.rows, task.pixels, channels)
        self.products.multiply(product, panels.outputs, epilogue.after(*steps))


def convolve(
    s: ScheduleBuilder,
    engine: Engine,
    problem: ConvolutionProblem,
    attr: PrimitiveAttr,
    layer: Layer,
    panels: Panels,
    weights: Word,
) -> None:
    """Records the convolution of `layer` with the packed `weights`."""
    if 0 in problem.dst.dims:
        return
    flat = flattened(layer)
    for form in panels.forms(s, weights):
        _Direct(s, engine, problem, attr, flat, form, weights).plan()


def plan_on(
    panels: Panels, problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine
) -> Plan:
    """For weights in this layout."""
    s, isa = ScheduleBuilder(engine.threads), engine.required_isa
    weights_desc, weights = panels.provide(s, isa, problem.weights)
    with setup.convolution_layer(s, isa, problem, attr) as layer:
        convolve(s, engine, problem, attr, layer, panels, weights)
    return Plan(problem.descs(weights_desc), s.finish(), ConvolutionAlgorithm.direct)


def rough_cycles(problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine) -> float:
    """For `auto` to weigh another algorithm against, without the cost of a plan."""
    panels = arithmetic.choose_panels(engine.required_isa, problem, attr).usual_form
    width = max(problem.axes[-1].output, 1)
    tile = choose_tile(engine.required_isa, panels.dot, width, panels.outputs)
    pixels = math.prod(problem.dst.dims) // problem.dst.dims[1]
    pixel = panels.panels * _vector_cycles(panels, tile) + 4 * panels.steps / _COPIED_BYTES
    fetching = _fetch_cycles(engine.cpu, panels.bytes_of(panels.outputs), 0)
    alone = panels.groups * (pixels * pixel + fetching) + 3 * CALL_CYCLES
    return min(alone, alone / engine.threads + FORK_CYCLES)


def init_conf(problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    panels = arithmetic.choose_panels(engine.required_isa, problem, attr)
    return plan_on(panels, problem, attr, engine)


DIRECT = Implementation("direct", init_conf)
