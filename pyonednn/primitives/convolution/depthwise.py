"""Depthwise convolution: each task pads a band of some channels and runs the depthwise kernel."""

import dataclasses
import math

from pyonednn._native import EPILOGUE_REGISTERS, DepthwiseConf, TilingConf
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import round_up
from pyonednn.base.isa import Isa
from pyonednn.execution.dispatch import Implementation, Plan, Refusal
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import attributes, elementwise, planar
from pyonednn.planning.band import SLACK, Band, Conversion, Taps
from pyonednn.planning.blocking import CALL_CYCLES, Block, Estimate, Task, choose_blocking
from pyonednn.planning.epilogue import Accumulate, Epilogue
from pyonednn.planning.layer import Layer, flattened
from pyonednn.planning.packing import unpacked
from pyonednn.planning.tiling import even_size, runs
from pyonednn.planning.view import ELEMENT_SIZES, View, Words
from pyonednn.primitives.convolution import setup
from pyonednn.primitives.convolution.depthwise_weights import DepthwiseWeights
from pyonednn.primitives.convolution.problem import ConvolutionAlgorithm, ConvolutionProblem
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc

_TILE_VECTORS = 2
_FEWEST_BYTE_ROWS = 3  # With fewer, pairs of words take no more instructions.
_LARGEST_BAND = 1 << 30  # Its taps are reached through 32-bit displacements.


class _Depthwise:
    def __init__(
        self,
        s: ScheduleBuilder,
        engine: Engine,
        layer: Layer,
        layout: DepthwiseWeights,
        conversion: Conversion,
    ) -> None:
        self.s, self.engine, self.isa = s, engine, engine.required_isa
        self.layer, self.layout, self.conversion = layer, layout, conversion
        self.channels = layout.channels
        self.turned_bytes = planar.turned_bytes(layer.epilogue, self.channels)
        self.tile_channels = _TILE_VECTORS * layout.lanes
        most = (self.isa.registers - EPILOGUE_REGISTERS) // _TILE_VECTORS
        self.tile_pixels = even_size(layer.axes[-1].output, most)

    def _band(self, block: Block) -> Band:
        loaded = self.layout.lanes * self.layout.vectors
        pixel_bytes = round_up(block.channels, loaded) * ELEMENT_SIZES[self.conversion.dtype]
        return Band(self.layer.axes, block.rows, block.pixels, pixel_bytes)

    def _estimate(self, rows: int, pixels: int, channels: int) -> Estimate:
        block = Block(rows, pixels, channels)
        band = self._band(block)
        vectors = math.prod(block) / self.layout.lanes
        cycles = vectors * (math.prod(self.layout.kernel) / 2 + 3) + 3 * CALL_CYCLES
        cycles += band.nbytes / (32 if band.nbytes < self.engine.cpu.l1 * 3 // 4 else 16)
        if channels < self.channels:  # The copy goes pixel by pixel, and skips through src.
            cycles += 6 * band.pixels
        return cycles, band.nbytes + math.prod(block) * self.turned_bytes

    def plan(self, weights: Word) -> None:
        multiple = math.lcm(CACHE_LINE, self.tile_channels * self.layout.multiplier)
        granule = Block(1, self.tile_pixels, multiple)
        blocking = choose_blocking(
            self.engine, self.layer.axes, self.channels, granule, self._estimate
        )
        if self._band(blocking.block).nbytes > _LARGEST_BAND:
            raise Refusal("one task's source would pass 1 GiB")
        self.s.note(
            f"{self.layout.dtype} tiles of {self.tile_pixels} pixels x {self.tile_channels} "
            f"channels, in tasks of {blocking.block}"
        )
        s, block = self.s, blocking.block
        with (
            blocking.tasks(s) as task,
            planar.turned_outputs(s, self.isa, self.layer.epilogue, block, task) as epilogue,
        ):
            self._multiply(task, self._source(task, block), weights, epilogue)

    def _source(self, task: Task, block: Block) -> Taps:
        s, layer, layout = self.s, self.layer, self.layout
        band = self._band(block)
        # The tap of zero weight that fills up a pair may lie past the band.
        overhang = self._patch_strides(band.taps(0))[1] * (layout.vectors - 1)
        address = s.scratch("band", band.nbytes + overhang + SLACK, per_thread=True)

        multiplier = layout.multiplier
        inputs = block._replace(channels=block.channels // multiplier)
        narrow, narrow_address = band, address
        if multiplier > 1:
            narrow = self._band(inputs)
            narrow_address = s.scratch("narrow_band", narrow.nbytes + SLACK, per_thread=True)
        first, count = (s.clamp(n, divisor=multiplier) for n in (task.channel, task.channels))
        frame = layer.frame(task.origin, first, layout.lanes)
        channel_runs = runs(layout.groups, self.tile_channels)
        narrow.fill(
            s,
            self.isa,
            narrow_address,
            layer.src,
            frame,
            self.conversion,
            task.rows,
            count,
            [4 * self.tile_channels, *channel_runs],
        )
        if multiplier > 1:
            dtype = self.conversion.dtype
            size = ELEMENT_SIZES[dtype]
            once = View(narrow_address, dtype, (narrow.pixel_bytes, size, 0))
            repeated = View(address, dtype, (band.pixel_bytes, multiplier * size, size))
            dims = (band.pixels, inputs.channels, multiplier)
            elementwise.copy(s, self.isa, dims, once, repeated, parallel=False)
        return band.taps(address)

    def _tap_axes(self, a: Taps) -> list[tuple[int, int]]:
        """The (count, stride) of each axis with several taps, behind two of one tap."""
        axes = zip(self.layer.axes, a.strides, strict=True)
        return [(1, 0), (1, 0), *((axis.kernel, step) for axis, step in axes if axis.kernel > 1)]

    def _patch_strides(self, a: Taps) -> tuple[int, int]:
        *_, (_, row), (_, column) = self._tap_axes(a)
        return row, column

    def _multiply(self, task: Task, a: Taps, weights: Word, epilogue: Epilogue) -> None:
        layout, layer = self.layout, self.layer
        *loops, (rows, row_stride), (columns, column_stride) = self._tap_axes(a)
        patch_rows, patch_columns = layout.patch
        loops += [(rows // patch_rows, row_stride)]
        loops += [(columns // patch_columns, patch_columns * column_stride)]
        loops = [loop for loop in loops if loop[0] > 1]

        b_channel = layout.vector_bytes // (layout.lanes * layout.vectors)
        words: Words = {"a": a.address, "a_row": a.row, "b": weights + task.channel * b_channel}
        words |= {"rows": task.rows, "pixels": task.pixels, "channels": task.channels}
        for level, (count, a_tap) in enumerate(loops):
            b_tap = layout.patch_bytes * math.prod(inner for inner, _ in loops[level + 1 :])
            words |= {f"taps{level}": count, f"a_tap{level}": a_tap, f"b_tap{level}": b_tap}
        conf = DepthwiseConf(
            isa=self.isa.features,
            dot="u8s8" if layout.dtype == "s8" else layout.dtype,
            tiling=TilingConf(
                runs(layer.axes[-1].output, self.tile_pixels),
                runs(self.channels, self.tile_channels),
                channels_innermost=True,
            ),
            tap_levels=len(loops),
            products=[
                [row * row_stride + column * column_stride for row, column in taps]
                for taps in layout.products()
            ],
            a_pixel=a.pixel,
            b_channel=b_channel,
            epilogue=epilogue.bind(layer.frame(task.origin, task.channel, layout.lanes), words),
        )
        self.s.call(conf, **words)


def _weights(
    s: ScheduleBuilder, isa: Isa, layout: DepthwiseWeights, desc: MemoryDesc, attr: PrimitiveAttr
) -> tuple[MemoryDesc, Word]:
    """These weights are few, so each call subtracts their zero points as it packs them."""
    zero_point = attributes.zero_points(s, attr, "weights", desc.dims)
    if zero_point is None:
        return layout.provide(s, isa, desc)
    plain = MemoryDesc(desc.dims, desc.dtype) if desc.is_any else desc
    packed = s.scratch("packed_weights", layout.size)
    layout.pack(s, isa, unpacked(s, isa, "weights", plain), packed, zero_point)
    s.note("weights are reordered at every call, to subtract their zero points")
    return plain, packed


def _choose_layout(isa: Isa, problem: ConvolutionProblem, attr: PrimitiveAttr) -> DepthwiseWeights:
    dtype = "s16" if problem.is_int8 else "f32"
    layout = DepthwiseWeights(dtype, isa.lanes, problem.groups, problem.outputs, problem.kernel)
    takes_bytes = (
        isa.includes(Isa.avx512_core_vnni)
        and problem.weights.dtype == "s8"
        and "weights" not in attr.zero_points
        and not attr.zero_points.get("src")
        and layout.patch[0] >= _FEWEST_BYTE_ROWS
    )
    return dataclasses.replace(layout, dtype="s8") if takes_bytes else layout


def init_conf(problem: ConvolutionProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    if problem.groups == 1 or problem.inputs > 1:
        raise Refusal("it takes several groups, each of one input channel")
    s, isa = ScheduleBuilder(engine.threads), engine.required_isa
    layout = _choose_layout(isa, problem, attr)
    weights_desc, weights = _weights(s, isa, layout, problem.weights, attr)
    if layout.dtype == "s8":
        sums = weights + layout.sums_offset
        conversion, compensation = setup.as_bytes(
            s, isa, problem, attr, "u8", sums, layout.channels
        )
    else:
        conversion, compensation = setup.widening(s, isa, problem, attr), None
    with setup.convolution_layer(s, isa, problem, attr) as layer:
        if compensation:
            step = Accumulate(compensation.with_axes((*[None] * len(layer.axes), 0)))
            layer = layer._replace(epilogue=layer.epilogue.after(step))
        if problem.dst.size:
            _Depthwise(s, engine, flattened(layer), layout, conversion).plan(weights)
    return Plan(problem.descs(weights_desc), s.finish(), ConvolutionAlgorithm.direct)


DEPTHWISE = Implementation("depthwise", init_conf)
