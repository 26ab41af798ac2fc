"""Plans pooling. The kernel reads src in place, and is given only the taps that lie inside it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from pyonednn._native import PoolingConf, TilingConf
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import attributes
from pyonednn.planning.band import is_padded, taps_inside
from pyonednn.planning.blocking import CALL_CYCLES, Block, Estimate, choose_blocking
from pyonednn.planning.layer import Layer, flattened, open_layer
from pyonednn.planning.tiling import runs
from pyonednn.planning.view import View, Words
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

_Taps = Sequence[tuple[Word, int]]
"""The count and the stride of each loop over taps."""


class _Pooling:
    def __init__(
        self,
        s: ScheduleBuilder,
        engine: Engine,
        layer: Layer,
        fold: str,
        dequantizing: dict[str, View],
    ) -> None:
        """`dequantizing` has src's zero point and scale, on the one axis of channels."""
        self.s, self.engine, self.isa, self.layer = s, engine, engine.required_isa, layer
        on_channels = (*[None] * len(layer.axes), 0)
        self.dequantizing = {name: v.with_axes(on_channels) for name, v in dequantizing.items()}
        keeps_bytes = fold == "max" and not dequantizing and _stores_bytes_unchanged(layer)
        self.fold = "max_of_bytes" if keeps_bytes else fold
        self.per_vector = self.isa.lanes * (4 if keeps_bytes else 1)
        self.gathers = layer.src.is_gathered(len(layer.axes), self.isa.lanes)

    def _estimate(self, rows: int, pixels: int, channels: int) -> Estimate:
        axes = self.layer.axes
        taps = math.prod(min(axis.kernel, axis.input) for axis in axes)
        steps_per_tap = len(self.dequantizing) if self.fold == "max" else 0
        load_cycles = self.per_vector if self.gathers else 1 + steps_per_tap / 2
        vectors = rows * pixels * ceil_div(channels, self.per_vector)
        calls = math.prod(2 if is_padded(axis) else 1 for axis in axes[-2:])
        cycles = vectors * (taps * load_cycles + 3) + 2 * calls * CALL_CYCLES
        # The calls for the borders come back to the block's source.
        inputs = min(axes[-2].stride * axes[-1].stride, taps)
        return cycles, rows * pixels * channels * inputs * self.layer.src.size

    def plan(self, channels: int) -> None:
        s, axes = self.s, self.layer.axes
        most = _GATHERED_TILE_VECTORS if self.gathers else _TILE_VECTORS
        vectors = min(ceil_div(channels, self.per_vector), most)
        tile = Block(1, min(most // vectors, axes[-1].output), vectors * self.per_vector)
        self.tiling = TilingConf(
            sorted({tile.pixels, 1}, reverse=True),
            runs(channels, tile.channels),
            channels_innermost=not self.gathers,
        )
        granule = tile._replace(channels=math.lcm(CACHE_LINE, tile.channels))
        blocking = choose_blocking(self.engine, axes, channels, granule, self._estimate)
        s.note(
            f"{self.fold} on tiles of {tile.pixels} pixels x {tile.channels} channels, "
            f"in tasks of {blocking.block}"
        )
        with (
            blocking.tasks(s) as task,
            _alike_outputs(s, axes[-2], task.origin[-2], task.rows) as (row, rows),
            _alike_outputs(s, axes[-1], task.origin[-1], task.pixels) as (pixel, pixels),
        ):
            sizes = {"rows": rows, "pixels": pixels, "channels": task.channels}
            self._pool((*task.origin[:-2], row, pixel), task.channel, sizes)

    def _pool(self, origin: Sequence[Word], channel: Word, sizes: Words) -> None:
        """Outputs whose windows all have the same taps inside src."""
        s, src = self.s, self.layer.src
        address, steps, taps = src.address, [], []
        for axis, index, stride in zip(self.layer.axes, origin, src.strides, strict=False):
            first, end = taps_inside(s, axis, index) if is_padded(axis) else (0, axis.kernel)
            address += (first * axis.dilation - axis.pad_left) * stride
            steps.append(axis.stride * stride)
            if axis.kernel > 1 or is_padded(axis):
                taps.append((end - first, axis.dilation * stride))
        windows = src._replace(address=address, strides=(*steps, src.strides[-1]))
        if not (self.fold == "max" and any(map(may_miss_input, self.layer.axes))):
            self._call(windows, taps, origin, channel, sizes)
            return
        fewest: Word = 1
        for count, _ in taps:
            fewest = s.min(fewest, count)
        with s.when(fewest):
            self._call(windows, taps, origin, channel, sizes)
        with s.when(1 - fewest):
            self._call(self._lowest(), (), origin, channel, sizes)

    def _lowest(self) -> View:
        dtype, rank = DataType(self.layer.src.dtype), len(self.layer.src.strides)
        data = np.array(dtype.range[0], dtype.numpy).tobytes()
        return View(self.s.constant(data), dtype, (0,) * rank)

    def _call(
        self, windows: View, taps: _Taps, origin: Sequence[Word], channel: Word, sizes: Words
    ) -> None:
        frame = self.layer.frame(origin, channel, self.isa.lanes)
        *outer, row, pixel, channel_stride = windows.strides
        words = sizes | {"window_row": row}
        if self.fold == "padded_mean":
            words["volume"] = math.prod(axis.kernel for axis in self.layer.axes)
        for level, (count, stride) in enumerate(taps):
            words |= {f"taps{level}": count, f"window_tap{level}": stride}
        by_bytes = windows._replace(
            address=windows.address + origin[-2] * (row - 1),
            strides=(*outer, 1, pixel, channel_stride),
        )
        conf = PoolingConf(
            isa=self.isa.features,
            fold=self.fold,
            tiling=self.tiling,
            tap_levels=len(taps),
            src=by_bytes.bind("src", frame, words),
            epilogue=self.layer.epilogue.bind(frame, words),
            **{name: view.bind(name, frame, words) for name, view in self.dequantizing.items()},
        )
        self.s.call(conf, **words)


def _stores_bytes_unchanged(layer: Layer) -> bool:
    src, (dst, steps, zero_point, _) = layer.src, layer.epilogue
    are_bytes = all(v.size == 1 and v.strides[-1] == 1 and not v.blocks for v in (src, dst))
    return are_bytes and src.dtype == dst.dtype and not steps and zero_point is None


@contextmanager
def _alike_outputs(
    s: ScheduleBuilder, axis: Axis, start: Word, count: Word
) -> Iterator[tuple[Word, Word]]:
    """Loops over runs of outputs, as (first, count): one for whole windows, one for each other."""
    if not is_padded(axis):
        yield start, count
        return
    first_whole = ceil_div(axis.pad_left, axis.stride)
    end_of_whole = (axis.input + axis.pad_left - axis.extent) // axis.stride + 1
    before = s.clamp(first_whole - start, 0, count)
    joined = s.clamp(s.min(end_of_whole - start, count) - before - 1, 0)

    def boundary(run: Word) -> Word:
        return start + run + s.clamp((run - before) * axis.output, 0, joined)

    with s.loop(count - joined) as run:
        first = boundary(run)
        yield first, boundary(run + 1) - first


def init_conf(problem: PoolingProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s, isa = ScheduleBuilder(engine.threads), engine.required_isa
    src, dst = problem.src, problem.dst
    if dst.size:
        fold = _FOLDS[problem.algorithm]
        epilogue = attributes.output_epilogue(s, isa, attr, dst)
        optional = {
            "zero_point": attributes.zero_points(s, attr, "src", src.dims),
            "scale": attributes.scales(s, attr, "src", src.dims),
        }
        dequantizing = {name: view.with_axes((1,)) for name, view in optional.items() if view}
        with open_layer(s, isa, src, dst, problem.axes, epilogue) as layer:
            _Pooling(s, engine, flattened(layer), fold, dequantizing).plan(src.dims[1])
    return Plan(problem.reference_descs(), s.finish())


POOLING = Implementation("pooling", init_conf)
