"""Shares the rows of tensors of any rank and layout among tasks."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import Size
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning.boxes import Box, boxes
from pyonednn.planning.driver import drive
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.rows import FOLDED_VECTORS, Rows, Terms
from pyonednn.planning.spans import Region, Span, origin_of, typical
from pyonednn.planning.stage import Block, Cost, Stage
from pyonednn.planning.view import View
from pyonednn.values.engine import Engine

_L1_BYTES = 1 << 14  # This much stays there from one pass to the next, beside its results.
_BEYOND_L1 = 1.25  # What the passes cost otherwise.
_ROWS_TOGETHER = 4  # The most that the kernel folds at once along their terms.


class RowWork(NamedTuple):
    """What to do with a task's rows."""

    emit: Callable[[ScheduleBuilder, Rows, Terms, Epilogue], None]
    passes: int = 1
    across: bool | None = None
    """Where vectors must lie. With None, the layout decides."""


class RowStage(Stage):
    """Its axes end in groups and rows. The views have one more, for the terms."""

    def __init__(
        self,
        engine: Engine,
        extents: tuple[Size, ...],
        length: Size,
        terms: Terms,
        work: RowWork,
        across: bool,
    ) -> None:
        self._engine, self._length, self._terms = engine, length, terms
        self._work, self._across = work, across
        rows = FOLDED_VECTORS * engine.required_isa.lanes if across else _ROWS_TOGETHER
        self.extents, self.granule = extents, (*[None] * (len(extents) - 2), 1, rows)

    def cost(self, block: Block) -> Cost:
        (groups, rows), length = block[-2:], max(typical(self._length), 1)
        tuning, lanes, passes = (
            self._engine.tuning,
            self._engine.required_isa.lanes,
            self._work.passes,
        )
        if self._across:
            vectors = groups * ceil_div(rows, lanes) * (length + 1)
        else:
            vectors = groups * rows * (ceil_div(length, lanes) + FOLDED_VECTORS)
        kept = math.prod(block) * length * 4 if passes > 1 else 0
        cycles = vectors * tuning.finished_vector / 2 * (_BEYOND_L1 if kept > _L1_BYTES else 1)
        return Cost(passes * (tuning.call + cycles), 2 * kept)

    def prepare(self, s: ScheduleBuilder, block: Block) -> None:
        direction = "across" if self._across else "along"
        s.note(f"vectors {direction} rows of {self._length} terms, {math.prod(block)} to a task")

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        def moved(view: View) -> View:
            return view.at((*origin_of(region), 0)).with_axes((-3, -2, -1))

        rows = Rows(region[-2], region[-1], Span.whole(self._length), self._across)
        self._work.emit(s, rows, self._terms._replace(view=src).map(moved), epilogue.map(moved))


def over_rows(
    s: ScheduleBuilder, dims: Sequence[Size], terms: Terms, epilogue: Epilogue, work: RowWork
) -> None:
    """The terms lie along the last axis, which has no blocks. The others' must be `nestable`."""
    *kept, length = dims
    views = [epilogue.dst, *terms.views(), *epilogue.views()]  # Boxes follow the second's memory.
    for box in boxes((*kept, 1), views):
        box, across = _in_kernel_order(box, terms.view.is_adjacent(-1))
        parts = {
            view: part._replace(strides=(*part.strides, view.strides[-1]))
            for view, part in zip(views, box.views, strict=True)
        }
        own = terms.map(parts.__getitem__)
        across = across if work.across is None else work.across
        stage = RowStage(s.engine, box.extents, length, own, work, across)
        drive(s, stage, own.view, epilogue.map(parts.__getitem__))


def _in_kernel_order(box: Box, has_adjacent_terms: bool) -> tuple[Box, bool]:
    """With its groups and rows last, and whether vectors should lie across the rows."""
    axes = sorted(range(len(box.extents)), key=box.views[1].is_adjacent)
    across = not has_adjacent_terms and any(map(box.views[1].is_adjacent, axes))
    return box.with_axes([*[None] * (2 - len(axes)), *axes]), across
