"""Plans `dst = epilogue(src)` over tensors of any rank and layout, on the elementwise kernel.

A tensor that lies across the others is transposed block by block, through per-thread scratch.
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pyonednn._native import EPILOGUE_REGISTERS, ElementwiseConf
from pyonednn.base.integers import ceil_div
from pyonednn.base.isa import Isa
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import walk
from pyonednn.planning.boxes import Box, boxes
from pyonednn.planning.epilogue import Accumulate, Combine, Epilogue
from pyonednn.planning.tiling import even_size, piece_length
from pyonednn.planning.transpose import GRANULE, transpose
from pyonednn.planning.view import INTEGERS_BY_SIZE, View
from pyonednn.planning.walk import CHANNEL, PIXEL, ROW, TASK_ELEMENTS, Tile

_TASKS_PER_THREAD = 4
_USUAL_LAST_CACHE = 1 << 25
_TILE_VECTORS = 8
_LIGHT_TILE_VECTORS = 16 - EPILOGUE_REGISTERS
_GATHERED_TILE_VECTORS = 4  # Each takes an instruction per lane.
_GATHERED_LINES = 256  # These stay in L1 until the next pixels have used them up.
_L1_BYTES = 1 << 14  # This much stays there until it is needed again.
_STREAMS = 16  # as many as a CPU prefetches at once
_LONG_RUN = 256  # bytes: several cache lines, and worth a call for an odd end


def copy(
    s: ScheduleBuilder, isa: Isa, dims: Sequence[int], src: View, dst: View, parallel: bool = True
) -> None:
    """Converts, with rounding and saturation."""
    apply(s, isa, dims, src, Epilogue(dst), parallel)


def clear(s: ScheduleBuilder, isa: Isa, dst: View, count: int, parallel: bool = True) -> None:
    """Zeroes `count` adjacent elements."""
    row = View.dense(dst.address, dst.dtype, (count,))
    copy(s, isa, (count,), View.constant(s, "s32", 0, 1), row, parallel)


def subtract_each(
    s: ScheduleBuilder, isa: Isa, dims: Sequence[int], terms: View, totals: View
) -> None:
    """Takes every integer term from its s32 total, which broadcasts along the axes summed."""
    negated = Accumulate(terms, View.constant(s, "s32", -1, len(dims)))
    apply(s, isa, dims, totals, Epilogue(totals, (negated,)), parallel=False)


def apply(
    s: ScheduleBuilder,
    isa: Isa,
    dims: Sequence[int],
    src: View,
    epilogue: Epilogue,
    parallel: bool = True,
    cache: int = _USUAL_LAST_CACHE,
) -> None:
    """Runs the epilogue on every element of `src`. The views' blocks must be `nestable`.

    Without `parallel`, dst may broadcast: its elements are then visited in order, which makes a
    reduction of an epilogue that reads them. Tensors of more than `cache` bytes bypass it.
    """
    planner = _Planner(s, isa, parallel, cache)
    if _is_copy(src, epilogue):
        for box in boxes(dims, (src, epilogue.dst)):
            for bits in _as_bits(box):
                planner.run(bits, bits.views[0], Epilogue(bits.views[1]))
    else:
        for box in boxes(dims, [src, *epilogue.views()]):
            planner.run(box, src, epilogue)


def _as_bits(box: Box) -> Iterator[Box]:
    """A plain copy in the widest integers that fit: f32 would flush or quieten some values."""
    size = box.views[0].size
    *outer, count = box.extents or (1,)
    run = count * size
    if count == 1 or any(view.strides[-1] != size for view in box.views):
        yield Box(box.extents, [view._replace(dtype=INTEGERS_BY_SIZE[size]) for view in box.views])
        return

    def part(start: int, count: int, size: int) -> Box:
        own = (count, size) if count > 1 else ()
        views = [
            View(v.address + start, INTEGERS_BY_SIZE[size], v.strides[:-1] + own[1:])
            for v in box.views
        ]
        return Box((*outer, *own[:1]), views)

    wide = 4 if run % 4 == 0 or run >= _LONG_RUN else 2 if run % 2 == 0 else 1
    yield part(0, run // wide, wide)
    if rest := run % wide:
        yield part(run - rest, rest, 1)


class _Planner(NamedTuple):
    s: ScheduleBuilder
    isa: Isa
    parallel: bool
    cache: int

    def run(self, box: Box, src: View, epilogue: Epilogue) -> None:
        """The box's views are parts of src and of the epilogue's, in that order."""
        reduces = 0 in box.views[1].strides
        box = box.in_kernel_order(self.isa.lanes, transposes=not reduces)
        parts = dict(zip([src, *epilogue.views()], box.views, strict=True))
        src, epilogue = parts[src], epilogue.map(parts.__getitem__)
        box = Box(box.extents, [src, *epilogue.views()])
        pixel = len(box.extents) + PIXEL
        across = [v for v in box.gathered(CHANNEL) if box.transposable(v, CHANNEL) == pixel]
        if reduces or not across:
            self._directly(box, epilogue)
        elif _is_one_transpose(box, epilogue):
            block = _transposed_block(box, TASK_ELEMENTS)
            with _tasks(self.s, box.extents, block, self.parallel) as (origin, counts):
                src, dst = (view.at(origin) for view in box.views)
                transpose(self.s, self.isa, box.extents, counts, src, dst)
        else:
            self._through_scratch(box, epilogue, list(dict.fromkeys(across)))

    def _directly(self, box: Box, epilogue: Epilogue) -> None:
        vectors = _LIGHT_TILE_VECTORS if _is_light(epilogue) else _TILE_VECTORS
        tile = _tile(box, self.isa.lanes, bool(box.gathered(CHANNEL)), vectors)
        block = _block(box, tile, _TASKS_PER_THREAD * self.s.threads if self.parallel else 1)
        if math.prod(block) == math.prod(box.extents):  # The usual case is quick to plan.
            self._call(box, epilogue, tile, block, block)
            return
        with _tasks(self.s, box.extents, block, self.parallel) as (origin, counts):
            self._call(*_moved(box, epilogue, lambda view: view.at(origin)), tile, block, counts)

    def _through_scratch(self, box: Box, epilogue: Epilogue, across: Sequence[View]) -> None:
        s, (src, dst, *operands) = self.s, box.views
        block = _transposed_block(box, _L1_BYTES // sum(view.size for view in across))
        gathers = any(view not in across for view in box.gathered(CHANNEL))
        # Whole tiles must fill a block.
        tile = _tile(box, self.isa.lanes, gathers, min(_TILE_VECTORS, GRANULE // self.isa.lanes))
        call = self._replace(cache=sys.maxsize)._call  # Scratch must stay in the cache.
        turned = {view: _block_in_scratch(s, view, block) for view in across}
        with _tasks(s, box.extents, block, self.parallel) as (origin, counts):
            for view in across:
                if view in (src, *operands):
                    transpose(s, self.isa, box.extents, counts, view.at(origin), turned[view])
            in_task = _moved(box, epilogue, lambda view: turned.get(view) or view.at(origin))
            call(*in_task, tile, block, counts)
            if dst in turned:
                transpose(s, self.isa, box.extents, counts, turned[dst], dst.at(origin))

    def _call(
        self,
        box: Box,
        epilogue: Epilogue,
        tile: Tile,
        block: Sequence[int],
        counts: Sequence[Word],
    ) -> None:
        gathers = bool(box.gathered(CHANNEL))
        access = walk.access(box, 2, block, tile, self.isa.lanes, self.cache)
        # The store addresses its zero points as it does dst.
        if gathers or (epilogue.zero_point and any(epilogue.zero_point.strides)):
            access = "strided"
        frame, words = walk.frame(box, counts)
        epilogue = epilogue._replace(dst=walk.flowing(epilogue.dst, access))
        conf = ElementwiseConf(
            isa=self.isa.features,
            tiling=tile.tiling(box, gathers),
            src=walk.flowing(box.views[0], access).bind("src", frame, words),
            epilogue=epilogue.bind(frame, words),
            access=access,
        )
        self.s.call(conf, **words)


def _moved(box: Box, epilogue: Epilogue, move: Callable[[View], View]) -> tuple[Box, Epilogue]:
    epilogue = epilogue.map(move)
    return Box(box.extents, [move(box.views[0]), *epilogue.views()]), epilogue


def _is_one_transpose(box: Box, epilogue: Epilogue) -> bool:
    src, dst, *_ = box.views
    return _is_copy(src, epilogue) and src.size in (src.strides[CHANNEL], dst.strides[CHANNEL])


def _is_copy(src: View, epilogue: Epilogue) -> bool:
    return not epilogue.steps and epilogue.zero_point is None and src.dtype == epilogue.dst.dtype


def _is_light(epilogue: Epilogue) -> bool:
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
    return tile if box.views[1].strides[PIXEL] else tile._replace(pixels=1)


def _block(box: Box, tile: Tile, tasks: int) -> tuple[int, int, int]:
    """A task's rows, pixels and channels: whole tiles, with the inner axes as long as may be."""
    *_, rows, pixels, channels = box.extents
    # With room to spare, so that rounding to whole tiles adds no task.
    elements = max(TASK_ELEMENTS, int(math.prod(box.extents) / (tasks - 0.5)))
    longest = _GATHERED_LINES if pixels > 1 and box.gathered(CHANNEL) else elements
    channels = even_size(channels, longest, tile.channels)
    most_pixels = elements // channels
    src = box.views[0]
    if pixels > 1 and src.strides[ROW] == channels * src.size < _LONG_RUN:
        # The next row reads on where each pixel has stopped, so a few go together.
        most_pixels = max(_STREAMS, _L1_BYTES // (rows * channels * src.size))
    pixels = even_size(pixels, most_pixels, tile.pixels)
    return even_size(rows, elements // (pixels * channels)), pixels, channels


def _transposed_block(box: Box, elements: int) -> tuple[int, int, int]:
    *_, rows, pixels, channels = box.extents
    channels = even_size(channels, elements // min(pixels, GRANULE), GRANULE)
    pixels = even_size(pixels, elements // channels, GRANULE)
    return even_size(rows, elements // (pixels * channels)), pixels, channels


def _block_in_scratch(s: ScheduleBuilder, view: View, block: Sequence[int]) -> View:
    dense = View.scratch(s, "transposed", view.dtype, block, per_thread=True)
    return dense._replace(strides=(0,) * (len(view.strides) - len(block)) + dense.strides)


@contextmanager
def _tasks(
    s: ScheduleBuilder, extents: Sequence[int], block: Sequence[int], parallel: bool
) -> Iterator[tuple[list[Word], list[Word]]]:
    """Each task's origin on every axis, and its rows, pixels and channels."""
    sizes = [*[1] * (len(extents) - len(block)), *block]
    parallel &= math.prod(extents) > TASK_ELEMENTS
    with s.loops(*map(ceil_div, extents, sizes), parallel=parallel) as indices:
        origin = [index * size for index, size in zip(indices, sizes, strict=True)]
        counts = [piece_length(s, origin[a], sizes[a], extents[a]) for a in (ROW, PIXEL, CHANNEL)]
        yield origin, counts
