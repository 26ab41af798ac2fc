"""Plans PReLU's gradients in one pass over memory.

Tasks that share slopes each add into a partial sum of their own, and a last step adds those in
order. The cut into tasks does not depend on the threads, so neither does the result.
"""

import math
from contextlib import ExitStack
from typing import NamedTuple

from pyonednn._native import PreluBackwardConf, StoreConf
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div, round_up
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise, walk
from pyonednn.planning.boxes import Box, boxes, nestable
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.staging import staged
from pyonednn.planning.tiling import piece_length
from pyonednn.planning.view import View
from pyonednn.planning.walk import CHANNEL, PIXEL, ROW, TASK_ELEMENTS, Tile
from pyonednn.values.engine import Engine
from pyonednn.values.layouts import Format
from pyonednn.values.memory import MemoryDesc

_MOST_TASKS = 256
_ENOUGH_TASKS = 16
_PARTIAL_BYTES = 1 << 18  # for all partial sums, unless a single one is larger
# Sixteen registers hold the gradients of a tile, its sums, and six more values.
_TILE_VECTORS = 8
_UNSHARED_TILE_VECTORS = 4


class Views(NamedTuple):
    """In the order of a box's."""

    src: View
    diff_src: View
    diff_dst: View
    weights: View
    diff_weights: View


class _Cut(NamedTuple):
    """A box in kernel order, as tasks of `size` indices along one axis."""

    box: Box
    tile: Tile
    axis: int
    size: int

    @property
    def tasks(self) -> int:
        return ceil_div(self.box.extents[self.axis], self.size)

    @property
    def partials(self) -> int:
        return 1 if Views(*self.box.views).diff_weights.strides[self.axis] else self.tasks


def plan(
    s: ScheduleBuilder, engine: Engine, src: MemoryDesc, weights_dims: tuple[int, ...], views: Views
) -> None:
    isa, nested = engine.required_isa, nestable(views)

    def usable(view: View) -> bool:
        return nested or not view.blocks

    # Only src keeps blocks that do not nest: alone, it has none to clash with.
    data, slopes = Epilogue(views.diff_src), Epilogue(views.diff_weights)
    with (
        staged(s, isa, views.diff_dst, src.dims, data, src.dims, usable) as (diff_dst, data),
        staged(s, isa, views.weights, weights_dims, slopes, weights_dims, usable) as (w, slopes),
    ):
        views = Views(views.src, data.dst, diff_dst, w, slopes.dst)
        if weights_dims != src.dims:
            _plan_sums(s, engine, src, weights_dims, views)
            return
        for box in boxes(src.dims, views):
            _run(s, engine, _cut(box, isa.lanes, 1), partial_bytes=0)


def _plan_sums(
    s: ScheduleBuilder, engine: Engine, src: MemoryDesc, weights_dims: tuple[int, ...], views: Views
) -> None:
    isa = engine.required_isa
    # In src's order, the sums are adjacent wherever its elements are.
    order = sorted(src.format.order, key=lambda axis: weights_dims[axis] != 1)
    one = MemoryDesc(weights_dims, "f32", Format(tuple(order)).tag)
    stride = round_up(one.size, CACHE_LINE)
    most = max(1, _PARTIAL_BYTES // max(stride, 1))
    unplaced = views._replace(diff_weights=View.of(0, one))
    cuts = [_cut(box, isa.lanes, most) for box in boxes(src.dims, unplaced)]
    partials = max((cut.partials for cut in cuts), default=1)
    s.note(f"diff_weights is the ordered sum of {partials} partial sums")

    address = s.scratch("partial_sums", partials * stride)
    elementwise.clear(s, isa, View(address, "f32", ()), partials * stride // 4)
    for cut in cuts:
        *others, sums = cut.box.views
        box = Box(cut.box.extents, [*others, sums._replace(address=address + sums.address)])
        _run(s, engine, cut._replace(box=box), stride)

    total, later = View(address, "f32", (0, 4)), View(address + stride, "f32", (stride, 4))
    add = Epilogue(total, (Combine("add", later),))
    elementwise.apply(s, isa, (partials - 1, one.size // 4), total, add, parallel=False)
    elementwise.copy(s, isa, weights_dims, View.of(address, one), views.diff_weights)


def _tile(box: Box, lanes: int) -> Tile:
    strides = Views(*box.views).diff_weights.strides
    if not strides[CHANNEL]:
        tile = Tile.of(box, lanes, _TILE_VECTORS, widest=_TILE_VECTORS)
        return tile._replace(pixels=min(tile.pixels, 2)) if strides[PIXEL] else tile
    if not strides[PIXEL] and box.extents[PIXEL] > 1 and box.extents[CHANNEL] <= 2 * lanes:
        return Tile.of(box, lanes, _TILE_VECTORS, widest=2)
    return Tile.of(box, lanes, _UNSHARED_TILE_VECTORS, widest=_UNSHARED_TILE_VECTORS)


def _cut(box: Box, lanes: int, most_partials: int) -> _Cut:
    """Along the outermost axis that gives enough tasks, else along the one that gives most."""
    box = box.in_kernel_order(lanes)
    tile = _tile(box, lanes)
    wanted = min(ceil_div(math.prod(box.extents), TASK_ELEMENTS), _MOST_TASKS)
    granules = [*[1] * (len(box.extents) - len(tile)), *tile]

    def along(axis: int) -> _Cut:
        is_shared = Views(*box.views).diff_weights.strides[axis] == 0
        tasks = min(wanted, most_partials) if is_shared else wanted
        extent = box.extents[axis]
        return _Cut(box, tile, axis, min(extent, round_up(ceil_div(extent, tasks), granules[axis])))

    enough = min(wanted // 2, _ENOUGH_TASKS)
    return max(map(along, range(len(box.extents))), key=lambda cut: min(cut.tasks, enough))


def _run(s: ScheduleBuilder, engine: Engine, cut: _Cut, partial_bytes: int) -> None:
    """Adds to partial sums that lie `partial_bytes` apart. With 0, stores diff_weights itself."""
    isa, (box, tile, axis, size) = engine.required_isa, cut
    block = [size if a == axis else extent for a, extent in enumerate(box.extents)]
    access = walk.access(box, 3, block, tile, isa.lanes, engine.cpu.l3)
    with s.loop(cut.tasks, parallel=True) as task:
        start: list[Word] = [task * size if a == axis else 0 for a in range(len(box.extents))]
        counts: list[Word] = list(block)
        counts[axis] = piece_length(s, start[axis], size, box.extents[axis])
        with ExitStack() as nest:
            outer = [nest.enter_context(s.loop(count)) for count in counts[:ROW]]
            views = Views(*[view.at(start).at((*outer, 0, 0, 0)) for view in box.views])
            src, diff_src, diff_dst = (walk.flowing(view, access) for view in views[:3])
            sums = views.diff_weights
            if cut.partials > 1:
                sums = sums._replace(address=sums.address + task * partial_bytes)
            epilogue = Epilogue(sums, (Combine("add", sums),) if partial_bytes else ())
            frame, words = walk.frame(box, counts[ROW:])
            conf = PreluBackwardConf(
                isa=isa.features,
                tiling=tile.tiling(box),
                src=src.bind("src", frame, words),
                weights=views.weights.bind("weights", frame, words),
                diff_dst=diff_dst.bind("diff_dst", frame, words),
                diff_src=StoreConf(diff_src.bind("diff_src", frame, words)),
                diff_weights=epilogue.bind(frame, words),
                access=access,
            )
            s.call(conf, **words)
