"""Two stages as one: each task makes what its second stage reads, in its thread's scratch."""

import math
from collections.abc import Sequence

from pyonednn.base.sizes import Size, upper_bound
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning.driver import each_index
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.spans import Region, Span, origin_of
from pyonednn.planning.stage import Block, Cost, Stage
from pyonednn.planning.view import View
from pyonednn.values.geometry import Axis


class Chain(Stage):
    """Where windows overlap, neighbouring tasks both compute the overlap. No bit changes."""

    def __init__(self, first: Stage, between: Epilogue, second: Stage) -> None:
        """`between` ends the first stage. Of its dst, only the type counts."""
        self._first, self._between, self._second = first, between, second
        self.extents, self.last_axis_first = second.extents, second.last_axis_first
        # An axis that the second stage hands on as it is must suit both.
        self.granule = tuple(
            math.lcm(own, theirs) if own and theirs and _is_handed_on(window) else own
            for own, theirs, window in zip(second.granule, first.granule, second.reads, strict=True)
        )

    def cost(self, block: Block) -> Cost:
        source, own = self._source_block(block), self._first_block(block)
        first, second = self._first.cost(own), self._second.cost(block)
        cycles = first.cycles * math.prod(source) / math.prod(own) + second.cycles
        held = math.prod(source) * self._between.dst.size
        return Cost(cycles, max(first.working_set, second.working_set) + held)

    def prepare(self, s: ScheduleBuilder, block: Block) -> None:
        self._first.prepare(s, self._first_block(block))
        self._second.prepare(s, block)

    def emit(self, s: ScheduleBuilder, region: Region, src: View, epilogue: Epilogue) -> None:
        windows = zip(region, self._second.reads, strict=True)
        source = tuple([_read_span(s, span, window) for span, window in windows])
        held = View.scratch(s, "chained", self._between.dst.dtype, [span.most for span in source])
        held = held.at([-start for start in origin_of(source)])
        outer = self._first.granule.count(None)
        with each_index(s, source[:outer]) as indices:
            self._first.emit(s, indices + source[outer:], src, self._between._replace(dst=held))
        self._second.emit(s, region, held, epilogue)

    def _source_block(self, block: Block) -> Block:
        return tuple(map(_read_length, block, self._second.reads))

    def _first_block(self, block: Block) -> Block:
        sizes: Sequence[int] = self._source_block(block)
        return tuple([n if g else 1 for n, g in zip(sizes, self._first.granule, strict=True)])


def _is_handed_on(window: Axis | Size) -> bool:
    return isinstance(window, Axis) and window.is_pointwise


def _read_length(outputs: int, window: Axis | Size) -> int:
    if not isinstance(window, Axis):
        return int(window)
    return min((outputs - 1) * window.stride + window.extent, upper_bound(window.input))


def _read_span(s: ScheduleBuilder, span: Span, window: Axis | Size) -> Span:
    if not isinstance(window, Axis):
        return Span.of(int(window))
    if window.is_pointwise:
        return span
    first = span.start * window.stride - window.pad_left
    start = s.clamp(first, 0, window.input)
    end = s.clamp(first + (span.length - 1) * window.stride + window.extent, start, window.input)
    return Span(start, end - start, _read_length(span.most, window))
