"""The one loop over tasks. It runs a stage, or a chain of them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import Size, same
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.spans import Region, Span
from pyonednn.planning.splitting import Split, Threading, choose_split, task_sizes
from pyonednn.planning.stage import Stage
from pyonednn.planning.view import View


def drive(
    s: ScheduleBuilder, stage: Stage, src: View, epilogue: Epilogue, split: Split | None = None
) -> None:
    """Records all of a stage's output. Scratch that a task books belongs to its thread."""
    engine = s.engine_at_hand
    split = split or choose_split(engine, stage)
    stage.prepare(s, split.block)
    if all(map(same, stage.extents, split.block)):  # Such as most of a setup.
        with s.on_one_thread(split.threading is not Threading.within_tasks):
            stage.emit(s, tuple(map(Span.of, split.block)), src, epilogue)
        return
    sizes = task_sizes(engine, stage, split)
    axes = list(zip(stage.extents, sizes, split.block, stage.granule, strict=True))
    turn = int(stage.last_axis_first)
    counts = [ceil_div(extent, size) for extent, size, *_ in axes]
    with (
        s.loops(*_rotated(counts, turn), parallel=split.threading is Threading.by_task) as indices,
        nullcontext() if split.threading is Threading.within_tasks else s.on_one_thread(),
    ):
        places = zip(_rotated(indices, -turn), axes, strict=True)
        stage.emit(s, tuple([_span(s, index, *axis) for index, axis in places]), src, epilogue)


@contextmanager
def slices(s: ScheduleBuilder, span: Span, size: int, parallel: bool = False) -> Iterator[Span]:
    """Inside a task, loops over the parts of a span."""
    with s.loop(s.clamp(span.length + size - 1, divisor=size), parallel) as index:
        if isinstance(span.length, int):
            part = _span(s, index, span.length, size, size, 1)
        else:
            lengths = span.lengths and frozenset(span.pieces(size))
            part = Span(index * size, s.min(size, span.length - index * size), size, lengths)
        yield part._replace(start=span.start + part.start)


@contextmanager
def each_index(s: ScheduleBuilder, region: Region) -> Iterator[Region]:
    """Inside a task, loops over axes that a kernel does not walk."""
    with s.loops(*(span.length for span in region)) as indices:
        yield tuple([Span.of(1, start=a.start + i) for a, i in zip(region, indices, strict=True)])


def _rotated(items: Sequence[Word], turn: int) -> Sequence[Word]:
    return (*items[-turn:], *items[:-turn])


def _span(
    s: ScheduleBuilder, index: Word, extent: Size, size: Size, most: int, granule: int | None
) -> Span:
    start = index * size
    if same(size, 1):
        return Span.of(1, start=start)
    if isinstance(extent, int) and isinstance(size, int):
        size = min(size, extent) or 1
        length = s.min(size, extent - start) if extent % size else size
        return Span(start, length, size, frozenset({size, extent % size or size}))
    lengths = None
    if isinstance(extent, int) and granule:  # The threads have cut it into whole granules.
        wholes = range(0, most + 1, granule)
        rest = extent % granule
        lengths = frozenset({n for whole in wholes for n in (whole, whole + rest) if 0 < n <= most})
    return Span(start, s.min(size, extent - start), most, lengths)
