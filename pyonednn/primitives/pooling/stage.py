"""Plans pooling. The kernel reads src in place, and is given only the taps that lie inside it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from pyonednn._native import PoolingConf, TilingConf
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import Size, estimate, is_several
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import attributes
from pyonednn.planning.band import taps_inside
from pyonednn.planning.driver import drive
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.layer import Layer, LayerStage, describe, flattened, frame_at, open_layer
from pyonednn.planning.spans import Region, Span, origin_of, typical
from pyonednn.planning.stage import Block, Cost
from pyonednn.planning.view import View, Words
from pyonednn.planning.walk import Tile
from pyonednn.primitives.pooling.problem import PoolingAlgorithm, PoolingProblem, may_miss_input
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.data_types import DataType
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import Axis

_TILE_VECTORS = 8  # Enough to hide the latency of an addition.
_GATHERED_TILE_VECTORS = 2
_FOLDS = {
    PoolingAlgorithm.max: "max",
    PoolingAlgorithm.avg_include_padding: "padded_mean",
    PoolingAlgorithm.avg_exclude_padding: "mean",
}

_TapLoops = Sequence[tuple[Word, Size]]
"""The count and the stride of each loop over taps."""


class PoolingStage(LayerStage):
    def __init__(
        self, engine: Engine, layer: Layer, channels: Size, fold: str, dequantizing: dict[str, View]
    ) -> None:
        """`dequantizing` has src's zero point and scale, on the one axis of channels."""
        self._engine, self._src_size, lanes = engine, layer.src.size, engine.required_isa.lanes
        keeps_bytes = fold == "max" and not dequantizing and _stores_bytes_unchanged(layer)
        self._fold = "max_of_bytes" if keeps_bytes else fold
        self._per_vector = lanes * (4 if keeps_bytes else 1)
        self._gathers = layer.src.is_gathered(len(layer.axes), lanes)
        most = _GATHERED_TILE_VECTORS if self._gathers else _TILE_VECTORS
        vectors = min(ceil_div(typical(channels), self._per_vector), most)
        pixels = min(most // vectors, typical(layer.axes[-1].output))
        self._tile = Tile(pixels, vectors * self._per_vector)
        super().__init__(
            layer.axes, channels, (1, pixels, math.lcm(CACHE_LINE, self._tile.channels))
        )
        self._dequantizing = {name: self.on_channels(v) for name, v in dequantizing.items()}
        self._taps = math.prod(min(estimate(a.kernel), estimate(a.input)) for a in self.axes)
        self._calls = math.prod(2 if axis.is_padded else 1 for axis in self.axes[-2:])

    @property
    def reads(self) -> Sequence[Axis]:
        return (*self.axes, Axis.pointwise(self.extents[-1]))

    def cost(self, block: Block) -> Cost:
        (rows, pixels, channels), tuning = block[-3:], self._engine.tuning
        steps_per_tap = len(self._dequantizing) if self._fold == "max" else 0
        # A load and the instruction that takes it in each cost about as much as a product.
        tap_cycles = (2 + steps_per_tap) * tuning.fused_dot
        if self._gathers:
            tap_cycles = 2 * self._per_vector * tuning.gathered_element
        vectors = rows * pixels * ceil_div(channels, self._per_vector)
        cycles = vectors * (self._taps * tap_cycles + tuning.finished_vector)
        # The calls for the borders come back to the block's source.
        inputs = min(self.axes[-2].stride * self.axes[-1].stride, self._taps)
        source = rows * pixels * channels * inputs * self._src_size
        return Cost(cycles + 2 * self._calls * tuning.call, source)

    def prepare(self, s: ScheduleBuilder, block: Block) -> None:
        s.note(
            f"{self._fold} on tiles of {self._tile.pixels} pixels x {self._tile.channels} "
            f"channels, in tasks of {describe(block)}"
        )

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        *outer, all_rows, all_pixels, channels = region
        with (
            _alike_outputs(s, self.axes[-2], all_rows) as rows,
            _alike_outputs(s, self.axes[-1], all_pixels) as pixels,
        ):
            self._pool(s, (*outer, rows, pixels, channels), src, epilogue)

    def _pool(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        """Outputs whose windows all have the same taps inside src."""
        address, steps, taps = src.address, [], []
        for axis, span, stride in zip(self.axes, region, src.strides, strict=False):
            first, end = taps_inside(s, axis, span.start) if axis.is_padded else (0, axis.kernel)
            address += (first * axis.dilation - axis.pad_left) * stride
            steps.append(axis.stride * stride)
            if is_several(axis.kernel) or axis.is_padded:
                taps.append((end - first, axis.dilation * stride))
        windows = src._replace(address=address, strides=(*steps, src.strides[-1]))
        if not (self._fold == "max" and any(map(may_miss_input, self.axes))):
            self._call(s, region, windows, taps, epilogue)
            return
        fewest: Word = 1
        for count, _ in taps:
            fewest = s.min(fewest, count)
        with s.when(fewest):
            self._call(s, region, windows, taps, epilogue)
        with s.when(1 - fewest):
            self._call(s, region, _lowest(s, src), (), epilogue)

    def _call(
        self, s: ScheduleBuilder, region: Region, windows: View, taps: _TapLoops, epilogue: Epilogue
    ) -> None:
        (*origin, channel), (*_, rows, pixels, channels) = origin_of(region), region
        frame = frame_at(origin, channel, s.isa.lanes)
        *outer, row, pixel, channel_stride = windows.strides
        words: Words = {"rows": rows.length, "pixels": pixels.length, "channels": channels.length}
        words["window_row"] = row
        if self._fold == "padded_mean":
            words["volume"] = math.prod(axis.kernel for axis in self.axes)
        for level, (count, stride) in enumerate(taps):
            words |= {f"taps{level}": count, f"window_tap{level}": stride}
        by_bytes = windows._replace(
            address=windows.address + rows.start * (row - 1),
            strides=(*outer, 1, pixel, channel_stride),
        )
        conf = PoolingConf(
            isa=s.features,
            fold=self._fold,
            tiling=TilingConf(
                sorted({self._tile.pixels, 1}, reverse=True),
                channels.pieces(self._tile.channels),
                channels_innermost=not self._gathers,
            ),
            tap_levels=len(taps),
            src=by_bytes.bind("src", frame, words),
            epilogue=epilogue.bind(frame, words),
            **{name: view.bind(name, frame, words) for name, view in self._dequantizing.items()},
        )
        s.call(conf, **words)


def _lowest(s: ScheduleBuilder, src: View) -> View:
    dtype = DataType(src.dtype)
    data = np.array(dtype.range[0], dtype.numpy).tobytes()
    return View(s.constant(data), dtype, (0,) * len(src.strides))


def _stores_bytes_unchanged(layer: Layer) -> bool:
    src, (dst, steps, zero_point, *_) = layer.src, layer.epilogue
    are_bytes = all(v.size == 1 and v.is_adjacent(-1) and not v.blocks for v in (src, dst))
    return are_bytes and src.dtype == dst.dtype and not steps and zero_point is None


@contextmanager
def _alike_outputs(s: ScheduleBuilder, axis: Axis, span: Span) -> Iterator[Span]:
    """Loops over stretches of outputs: one for the whole windows, and one for each other."""
    if not axis.is_padded:
        yield span
        return
    first_whole = ceil_div(axis.pad_left, axis.stride)
    end_of_whole = (axis.input + axis.pad_left - axis.extent) // axis.stride + 1
    before = s.clamp(first_whole - span.start, 0, span.length)
    joined = s.clamp(s.min(end_of_whole - span.start, span.length) - before - 1, 0)

    def boundary(stretch: Word) -> Word:
        return span.start + stretch + s.clamp((stretch - before) * axis.output, 0, joined)

    with s.loop(span.length - joined) as stretch:
        first = boundary(stretch)
        yield Span(first, boundary(stretch + 1) - first, span.most)


def init_conf(problem: PoolingProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s = ScheduleBuilder(engine)
    src, dst = problem.src, problem.dst
    if 0 not in dst.dims:
        fold = _FOLDS[problem.algorithm]
        epilogue = attributes.output_epilogue(s, attr, dst)
        optional = {
            "zero_point": attributes.zero_points(s, attr, "src", src.dims),
            "scale": attributes.scales(s, attr, "src", src.dims),
        }
        dequantizing = {name: view.with_axes((1,)) for name, view in optional.items() if view}
        with open_layer(s, src, dst, problem.axes, epilogue) as layer:
            flat = flattened(layer)
            stage = PoolingStage(engine, flat, src.dims[1], fold, dequantizing)
            drive(s, stage, flat.src, flat.epilogue)
    return Plan(problem.reference_descs(), s.finish())


POOLING = Implementation("pooling", init_conf)
