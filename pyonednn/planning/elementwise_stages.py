"""The stages that take one box through an epilogue: directly, or by transposing its blocks."""

import math
import sys
from collections.abc import Iterable, Sequence

from pyonednn._native import EPILOGUE_REGISTERS, ElementwiseConf
from pyonednn.base.sizes import Size, estimate
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning import walk
from pyonednn.planning.boxes import Box
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.spans import Region, even_size, origin_of
from pyonednn.planning.stage import Block, Cost, Stage
from pyonednn.planning.transpose import GRANULE, transpose
from pyonednn.planning.view import View
from pyonednn.planning.walk import CHANNEL, PIXEL, ROW, TASK_ELEMENTS, Tile
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import Axis

_TASKS_PER_THREAD = 4
_TILE_VECTORS = 8
_LIGHT_TILE_VECTORS = 16 - EPILOGUE_REGISTERS
_GATHERED_TILE_VECTORS = 4  # Each takes an instruction per lane.
_GATHERED_LINES = 256  # These stay in L1 until the next pixels have used them up.
_L1_BYTES = 1 << 14  # This much stays there until it is needed again.
_STREAMS = 16  # as many as a CPU prefetches at once
_FEW_LINES = 256  # bytes


def stage_for(
    engine: Engine, extents: tuple[Size, ...], src: View, epilogue: Epilogue, reduces: bool = False
) -> Stage:
    """The views are a box's, in kernel order."""
    box = Box(extents, [src, *epilogue.views()])
    pixel = len(extents) + PIXEL
    across = [view for view in box.gathered(CHANNEL) if box.transposable(view, CHANNEL) == pixel]
    if reduces or not across:
        vectors = _LIGHT_TILE_VECTORS if is_light(epilogue) else _TILE_VECTORS
        return _InPlace(engine, box, vectors)
    if is_copy(src, epilogue) and any(view.is_adjacent(CHANNEL) for view in box.views):
        return _Transposing(engine, box, TASK_ELEMENTS)
    return _ThroughScratch(engine, box, across)


def is_copy(src: View, epilogue: Epilogue) -> bool:
    is_bare = not epilogue.steps and epilogue.zero_point is None and epilogue.table is None
    return is_bare and src.dtype == epilogue.dst.dtype


class _Elementwise(Stage):
    """All blocks of one size cost the same, so it offers just one, with long inner axes."""

    def __init__(self, engine: Engine, box: Box, pixels: int, channels: int) -> None:
        self.engine, self.box, self.extents = engine, box, box.extents
        self.granule = (*[None] * (len(box.extents) - 3), 1, pixels, channels)

    @property
    def reads(self) -> Sequence[Axis]:
        return [Axis.pointwise(extent) for extent in self.extents]

    def cost(self, block: Block) -> Cost:
        return walk.cost(self.engine, block)

    def _block(self, extents: Block, elements: int, pixels: int, channels: int) -> Block:
        rows = even_size(extents[ROW], elements // (pixels * channels))
        return (*[1] * (len(extents) - 3), rows, pixels, channels)


class _InPlace(_Elementwise):
    """The kernel reads and writes each view where it lies."""

    def __init__(self, engine: Engine, box: Box, vectors: int) -> None:
        self._gathers = bool(box.gathered(CHANNEL))
        self._tile = _tile(box, engine.required_isa.lanes, self._gathers, vectors)
        super().__init__(engine, box, *self._tile)

    def blocks(self, extents: Block, threads: int) -> Iterable[Block]:
        *_, rows, pixels, channels = extents
        tasks = _TASKS_PER_THREAD * threads if threads > 1 else 1
        # With room to spare, so that rounding to whole tiles adds no task.
        elements = max(TASK_ELEMENTS, int(math.prod(extents) / (tasks - 0.5)))
        longest = _GATHERED_LINES if pixels > 1 and self._gathers else elements
        channels = even_size(channels, longest, self._tile.channels)
        most_pixels = elements // channels
        src = self.box.views[0]
        if pixels > 1 and estimate(src.strides[ROW]) == channels * src.size < _FEW_LINES:
            # The next row reads on where each pixel has stopped, so a few go together.
            most_pixels = max(_STREAMS, _L1_BYTES // (rows * channels * src.size))
        pixels = even_size(pixels, most_pixels, self._tile.pixels)
        return [self._block(extents, elements, pixels, channels)]

    def cost(self, block: Block) -> Cost:
        lines = block[CHANNEL] if self._gathers and block[PIXEL] > 1 else 0
        return Cost(super().cost(block).cycles * max(1, lines / _GATHERED_LINES))

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        origin = origin_of(region)
        src, epilogue = src.at(origin), epilogue.at(origin)
        _call(s, self.extents, region, src, epilogue, self._tile, s.engine.cpu.l3)


class _Transposing(_Elementwise):
    """A copy between views that lie across each other."""

    def __init__(self, engine: Engine, box: Box, elements: int) -> None:
        super().__init__(engine, box, GRANULE, GRANULE)
        self._elements = elements

    def blocks(self, extents: Block, threads: int) -> Iterable[Block]:
        *_, pixels, channels = extents
        channels = even_size(channels, self._elements // min(pixels, GRANULE), GRANULE)
        pixels = even_size(pixels, self._elements // channels, GRANULE)
        return [self._block(extents, self._elements, pixels, channels)]

    def cost(self, block: Block) -> Cost:
        return Cost(super().cost(block).cycles * max(1, math.prod(block) / self._elements))

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        origin = origin_of(region)
        transpose(s, region, src.at(origin), epilogue.dst.at(origin))


class _ThroughScratch(_Transposing):
    """The views that lie `across` the others are transposed, a block at a time, in L1."""

    def __init__(self, engine: Engine, box: Box, across: Sequence[View]) -> None:
        super().__init__(engine, box, _L1_BYTES // sum(view.size for view in set(across)))
        self._is_turned = [view in across for view in box.views]
        lanes, gathers = engine.required_isa.lanes, len(across) < len(box.gathered(CHANNEL))
        # Whole tiles must fill a block.
        self._tile = _tile(box, lanes, gathers, min(_TILE_VECTORS, GRANULE // lanes))

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        origin, (dst, *operands) = origin_of(region), epilogue.views()
        views = zip((src, dst, *operands), self._is_turned, strict=True)
        across = dict.fromkeys(view for view, is_turned in views if is_turned)
        turned = {view: _block_in_scratch(s, view, region) for view in across}
        for view, block in turned.items():
            if view in (src, *operands):
                transpose(s, region, view.at(origin), block)

        def moved(view: View) -> View:
            return turned.get(view) or view.at(origin)

        # Scratch must stay in the cache, so nothing is streamed.
        _call(s, self.extents, region, moved(src), epilogue.map(moved), self._tile, sys.maxsize)
        if dst in turned:
            transpose(s, region, turned[dst], dst.at(origin))


def _call(
    s: ScheduleBuilder,
    extents: tuple[Size, ...],
    region: Region,
    src: View,
    epilogue: Epilogue,
    tile: Tile,
    cache: int,
) -> None:
    """The views start at the region's origin. Tensors of more than `cache` bytes bypass it."""
    box = Box(extents, [src, *epilogue.views()])
    gathers = bool(box.gathered(CHANNEL))
    access = walk.access(box, 2, region, tile, s.isa.lanes, cache)
    # The store addresses its zero points as it does dst.
    if gathers or (epilogue.zero_point and any(epilogue.zero_point.strides)):
        access = "strided"
    frame, words = walk.frame(region)
    epilogue = epilogue._replace(dst=walk.flowing(epilogue.dst, access))
    conf = ElementwiseConf(
        isa=s.features,
        tiling=tile.tiling(region, gathers),
        src=walk.flowing(src, access).bind("src", frame, words),
        epilogue=epilogue.bind(frame, words),
        access=access,
    )
    s.call(conf, **words)


def is_light(epilogue: Epilogue) -> bool:
    """Whether its steps need few registers, and so few instructions that a tile's own count."""
    return all(
        isinstance(step, Combine) and step.zero_point is None and step.scale is None
        for step in epilogue.steps
    )


def _tile(box: Box, lanes: int, gathers: bool, vectors: int) -> Tile:
    if gathers:
        tile = Tile.of(box, lanes, _GATHERED_TILE_VECTORS, widest=2)
    else:
        tile = Tile.of(box, lanes, vectors, widest=vectors)
    # Pixels that share their dst must each see what the one before has stored.
    return tile._replace(pixels=1) if box.views[1].broadcasts(PIXEL) else tile


def _block_in_scratch(s: ScheduleBuilder, view: View, region: Region) -> View:
    return View.scratch(s, "transposed", view.dtype, [span.most for span in region])
