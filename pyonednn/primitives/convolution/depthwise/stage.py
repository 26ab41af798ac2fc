"""The depthwise stage: each task runs the kernel on the source, or on a band that it has padded."""

import functools
import math
from collections.abc import Sequence

from pyonednn._native import EPILOGUE_REGISTERS, DepthwiseConf, TilingConf
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import round_up
from pyonednn.base.sizes import Size, same
from pyonednn.execution.dispatch import Refusal
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise, planar, zero_points
from pyonednn.planning.band import SLACK, Band, band_pixels
from pyonednn.planning.epilogue import Accumulate, Epilogue
from pyonednn.planning.gemm.arithmetic import Product
from pyonednn.planning.gemm.tiles import Dot
from pyonednn.planning.layer import Layer, LayerStage, describe, frame_at
from pyonednn.planning.spans import Region, Span, origin_of, tile_size
from pyonednn.planning.stage import Block, Cost
from pyonednn.planning.view import ELEMENT_SIZES, View, Words
from pyonednn.primitives.convolution.depthwise import windows
from pyonednn.primitives.convolution.depthwise.weights import DepthwiseWeights
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import Axis

_MOST_PIXELS = 14
_MOST_BYTE_PIXELS = 10  # That leaves registers to interleave in, and for a 3x3 kernel's weights.
_FLOAT_REGISTERS = 6  # for a load, and a row of weights
_LARGEST_BAND = 1 << 30  # Its taps are reached through 32-bit displacements.


def _tile(dtype: str, registers: int) -> tuple[int, int]:
    """Its vectors, which one load of the source feeds, and its most pixels."""
    if dtype == "f32":
        return 1, min(registers - _FLOAT_REGISTERS, _MOST_PIXELS)
    return 2, _MOST_BYTE_PIXELS if dtype == "s8" else (registers - EPILOGUE_REGISTERS) // 2


class DepthwiseStage(LayerStage):
    def __init__(
        self,
        engine: Engine,
        layer: Layer,
        product: Product,
        layout: DepthwiseWeights,
        weights: Word,
    ) -> None:
        self._engine, self._product, self._layout, self._weights = engine, product, layout, weights
        vectors, pixels = _tile(layout.dtype, engine.required_isa.registers)
        self._tile_channels = vectors * layout.lanes
        self._tile_pixels = tile_size(layer.axes[-1].output, pixels)
        self._src = layer.src
        self._in_place = windows.can_read_in_place(layer.axes, layout, layer.src, product.attr)
        multiple = math.lcm(CACHE_LINE, self._tile_channels * layout.multiplier)
        super().__init__(layer.axes, layout.channels, (1, self._tile_pixels, multiple))

        tuning = engine.tuning
        is_emulated = layout.dtype == "f32" and not Dot.f32.is_fused(engine.required_isa)
        tap_cycles = tuning.emulated_fma if is_emulated else tuning.fused_dot
        self._vector_cycles = math.prod(layout.kernel) * tap_cycles + tuning.finished_vector
        self._turned_bytes = planar.turned_bytes(layer.epilogue, layout.channels)
        self._band_pixels = functools.cache(functools.partial(band_pixels, layer.axes))

    @property
    def reads(self) -> Sequence[Axis | Size]:
        groups = self._layout.groups
        return (*self.axes, Axis.pointwise(groups) if self._layout.multiplier == 1 else groups)

    def _pixel_bytes(self, channels: int) -> int:
        loaded = self._layout.lanes * self._layout.vectors
        return round_up(channels, loaded) * ELEMENT_SIZES[self._layout.dtype]

    def cost(self, block: Block) -> Cost:
        (rows, pixels, channels), tuning = block[-3:], self._engine.tuning
        copied, outputs = self._band_pixels(rows, pixels), rows * pixels * channels
        band = copied * self._pixel_bytes(channels)
        cycles = outputs / self._layout.lanes * self._vector_cycles + 3 * tuning.call
        # A band that leaves L1 goes to L2 and comes back.
        stays = self._in_place or band < self._engine.cpu.l1 * 3 // 4
        cycles += band / tuning.l2_rate * (1 if stays else 2)
        if channels < self._layout.channels:
            cycles += copied * tuning.strided_pixel
        return Cost(cycles, band + outputs * self._turned_bytes)

    def prepare(self, s: ScheduleBuilder, block: Block) -> None:
        if self._band_pixels(*block[-3:-1]) * self._pixel_bytes(block[-1]) > _LARGEST_BAND:
            raise Refusal("one task's source would pass 1 GiB")
        s.note(
            f"{self._layout.dtype} tiles of {self._tile_pixels} pixels x {self._tile_channels} "
            f"channels, in tasks of {describe(block)}; "
            f"src is {'read in place' if self._in_place else 'copied band by band'}"
        )
        self.use(s, self._weights)

    def use(self, s: ScheduleBuilder, weights: Word) -> None:
        """Folds the corrections of these weights, for the tasks that are recorded next."""
        layout, attr = self._layout, self._product.attr
        self._weights, self._compensation = weights, None
        if layout.dtype == "s8" or (layout.dtype == "s16" and self._in_place):
            sums, src_type = weights + layout.sums_offset, self._product.src_type
            dtype = "u8" if layout.dtype == "s8" else "s16"
            self._conversion, self._compensation = zero_points.compensated(
                s, attr, src_type, dtype, sums, layout.channels
            )
        else:
            self._conversion = zero_points.widening(s, attr, layout.dtype, layout.groups)
        if self._in_place:
            self._padding = self._row_of_padding(s)

    def _row_of_padding(self, s: ScheduleBuilder) -> Word:
        length = windows.padding_length(
            self.axes, self._layout, self._src, self._tile_pixels, self._tile_channels
        )
        with s.once():
            row = View.scratch(s, "padding", self._src.dtype, (length,))
            zero = self._conversion.zero_point or View.constant(s, "s32", 0, 1)
            elementwise.copy(s, (length,), zero, row)
        return row.address

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        if self._compensation:
            epilogue = epilogue.after(Accumulate(self.on_channels(self._compensation)))
        with planar.turned_outputs(s, epilogue, region) as turned:
            if self._in_place and all(map(same, src.strides, self._src.strides)):
                a = windows.in_place(self.axes, self._layout, src, origin_of(region), self._padding)
            else:
                a = self._fill_band(s, region, src)
            self._multiply(s, region, a, turned)

    def _fill_band(self, s: ScheduleBuilder, region: Region, src: View) -> windows.Windows:
        (*origin, _), (*_, rows, pixels, channels) = origin_of(region), region
        layout, multiplier = self._layout, self._layout.multiplier
        band = Band(self.axes, rows.most, pixels.most, self._pixel_bytes(channels.most))
        # The tap of zero weight that fills up a pair may lie past the band.
        *_, (_, column_stride) = windows.tap_axes(self.axes, band.taps(0))
        address = s.scratch("band", band.nbytes + column_stride * (layout.vectors - 1) + SLACK)

        narrow, narrow_address, inputs = band, address, channels.most // multiplier
        if multiplier > 1:
            narrow = Band(self.axes, rows.most, pixels.most, self._pixel_bytes(inputs))
            narrow_address = s.scratch("narrow_band", narrow.nbytes + SLACK)
        first, count = (s.clamp(n, divisor=multiplier) for n in (channels.start, channels.length))
        frame, outputs = frame_at(origin, first, layout.lanes), (rows.length, pixels.length)
        pieces = [4 * self._tile_channels, *Span.of(layout.groups).pieces(self._tile_channels)]
        narrow.fill(s, narrow_address, src, frame, self._conversion, outputs, count, pieces)
        if multiplier > 1:
            dtype = self._conversion.dtype
            size = ELEMENT_SIZES[dtype]
            once = View(narrow_address, dtype, (narrow.pixel_bytes, size, 0))
            repeated = View(address, dtype, (band.pixel_bytes, multiplier * size, size))
            elementwise.copy(s, (band.pixels, inputs, multiplier), once, repeated)
        return windows.in_band(self.axes, layout, band.taps(address))

    def _multiply(
        self, s: ScheduleBuilder, region: Region, a: windows.Windows, epilogue: Epilogue
    ) -> None:
        (*origin, first), layout, loops = origin_of(region), self._layout, a.loops
        b_channel = layout.vector_bytes // (layout.lanes * layout.vectors)
        words: Words = {**a.words, "b": self._weights + first * b_channel}
        *_, height, pixels, channels = region
        words |= {"rows": height.length, "pixels": pixels.length, "channels": channels.length}
        for level, (count, a_tap) in enumerate(loops):
            b_tap = layout.patch_bytes * math.prod(inner for inner, _ in loops[level + 1 :])
            words |= {f"taps{level}": count, f"a_tap{level}": a_tap, f"b_tap{level}": b_tap}
        conf = DepthwiseConf(
            isa=s.features,
            dot=Dot.of(layout.dtype),
            tiling=TilingConf(
                pixels.every_piece(self._tile_pixels),
                channels.pieces(self._tile_channels),
                channels_innermost=True,
            ),
            tap_levels=len(loops),
            products=[[a.tap(*place) for place in taps] for taps in layout.products()],
            windows=a.conf,
            b_channel=b_channel,
            epilogue=epilogue.bind(frame_at(origin, first, layout.lanes), words),
        )
        s.call(conf, **words)
