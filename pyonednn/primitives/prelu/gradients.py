"""Plans PReLU's gradients in one pass over memory.

Tasks that share slopes each add into a partial sum of their own, and a last step adds those in
order. The cut into tasks does not depend on the threads, so neither does the result.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from pyonednn._native import PreluBackwardConf, StoreConf
from pyonednn.base.buffers import CACHE_LINE
from pyonednn.base.integers import ceil_div, round_up
from pyonednn.base.sizes import Size
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning import elementwise, walk
from pyonednn.planning.boxes import Box, boxes, nestable
from pyonednn.planning.driver import drive, each_index
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.spans import Region, origin_of
from pyonednn.planning.stage import Block, Cost, Stage
from pyonednn.planning.stand_ins import with_stand_ins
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


class _Gradients(Stage):
    """A box in kernel order, cut along one axis. That cut does not depend on the threads."""

    def __init__(self, engine: Engine, box: Box, most_partials: int) -> None:
        self._engine, lanes = engine, engine.required_isa.lanes
        self.box = box.in_kernel_order(lanes)
        self._tile = _tile(self.box, lanes)
        self.extents = self.box.extents
        self.granule = (*[1] * (len(self.extents) - 2), *self._tile)
        self._axis, self._size = self._cut(most_partials)
        self.partial_bytes = 0
        """From one task's partial sums to the next. With 0, diff_weights itself is stored."""

    def _is_shared(self, axis: int) -> bool:
        return Views(*self.box.views).diff_weights.broadcasts(axis)

    def _cut(self, most_partials: int) -> tuple[int, int]:
        """Along the outermost axis that gives enough tasks, else along the one that gives most."""
        extents = self.extents
        wanted = min(ceil_div(math.prod(extents), TASK_ELEMENTS), _MOST_TASKS)

        def along(axis: int) -> tuple[int, int]:
            tasks = min(wanted, most_partials) if self._is_shared(axis) else wanted
            size = round_up(ceil_div(extents[axis], tasks), self.granule[axis] or 1)
            return axis, min(extents[axis], size)

        enough = min(wanted // 2, _ENOUGH_TASKS)
        cuts = map(along, range(len(extents)))
        return max(cuts, key=lambda cut: min(ceil_div(extents[cut[0]], cut[1]), enough))

    @property
    def partials(self) -> int:
        tasks = ceil_div(self.extents[self._axis], self._size)
        return tasks if self._is_shared(self._axis) else 1

    def blocks(self, extents: Block, threads: int) -> Iterable[Block]:
        return [(*extents[: self._axis], self._size, *extents[self._axis + 1 :])]

    def cost(self, block: Block) -> Cost:
        return walk.cost(self._engine, block)

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        access = walk.access(self.box, 3, region, self._tile, s.isa.lanes, s.engine.cpu.l3)
        sums = epilogue.dst
        if self.partials > 1:
            task = s.clamp(region[self._axis].start, divisor=self._size)
            sums = sums._replace(address=sums.address + task * self.partial_bytes)
        with each_index(s, region[:ROW]) as outer:
            origin = origin_of(outer + region[ROW:])
            views = Views(*[view.at(origin) for view in (src, *self.box.views[1:-1], sums)])
            src, diff_src, diff_dst = (walk.flowing(view, access) for view in views[:3])
            adding = (Combine("add", views.diff_weights),) if self.partial_bytes else ()
            frame, words = walk.frame(region)
            conf = PreluBackwardConf(
                isa=s.features,
                tiling=self._tile.tiling(region),
                src=src.bind("src", frame, words),
                weights=views.weights.bind("weights", frame, words),
                diff_dst=diff_dst.bind("diff_dst", frame, words),
                diff_src=StoreConf(diff_src.bind("diff_src", frame, words)),
                diff_weights=Epilogue(views.diff_weights, adding).bind(frame, words),
                access=access,
            )
            s.call(conf, **words)


def plan(s: ScheduleBuilder, src: MemoryDesc, weights_dims: tuple[Size, ...], views: Views) -> None:
    nested = nestable(views)

    def usable(view: View) -> bool:
        return nested or not view.blocks

    # Only src keeps blocks that do not nest: alone, it has none to clash with.
    data, slopes = Epilogue(views.diff_src), Epilogue(views.diff_weights)
    with (
        with_stand_ins(s, views.diff_dst, src.dims, data, src.dims, usable) as (diff_dst, data),
        with_stand_ins(s, views.weights, weights_dims, slopes, weights_dims, usable) as (w, slopes),
    ):
        views = Views(views.src, data.dst, diff_dst, w, slopes.dst)
        if weights_dims != src.dims:
            _plan_sums(s, src, weights_dims, views)
            return
        for box in boxes(src.dims, views):
            stage = _Gradients(s.engine, box, 1)
            drive(s, stage, stage.box.views[0], Epilogue(stage.box.views[-1]))


def _plan_sums(
    s: ScheduleBuilder, src: MemoryDesc, weights_dims: tuple[Size, ...], views: Views
) -> None:
    # In src's order, the sums are adjacent wherever its elements are.
    order = sorted(src.format.order, key=lambda axis: weights_dims[axis] != 1)
    one = MemoryDesc(weights_dims, "f32", Format(tuple(order)).tag)
    stride = round_up(one.size, CACHE_LINE)
    most = max(1, _PARTIAL_BYTES // max(stride, 1))
    unplaced = views._replace(diff_weights=View.of(0, one))
    stages = [_Gradients(s.engine, box, most) for box in boxes(src.dims, unplaced)]
    partials = max((stage.partials for stage in stages), default=1)
    s.note(f"diff_weights is the ordered sum of {partials} partial sums")

    address = s.scratch("partial_sums", partials * stride)
    elementwise.clear(s, View(address, "f32", ()), partials * stride // 4)
    for stage in stages:
        source, *_, sums = stage.box.views
        stage.partial_bytes = stride
        drive(s, stage, source, Epilogue(sums._replace(address=address + sums.address)))

    total, later = View(address, "f32", (0, 4)), View(address + stride, "f32", (stride, 4))
    add = Epilogue(total, (Combine("add", later),))
    elementwise.apply(s, (partials - 1, one.size // 4), total, add)
    elementwise.copy(s, weights_dims, View.of(address, one), views.diff_weights)


def _tile(box: Box, lanes: int) -> Tile:
    strides = Views(*box.views).diff_weights.strides
    if not strides[CHANNEL]:
        tile = Tile.of(box, lanes, _TILE_VECTORS, widest=_TILE_VECTORS)
        return tile._replace(pixels=min(tile.pixels, 2)) if strides[PIXEL] else tile
    if not strides[PIXEL] and box.extents[PIXEL] > 1 and box.extents[CHANNEL] <= 2 * lanes:
        return Tile.of(box, lanes, _TILE_VECTORS, widest=2)
    return Tile.of(box, lanes, _UNSHARED_TILE_VECTORS, widest=_UNSHARED_TILE_VECTORS)
