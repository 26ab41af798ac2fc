"""Cuts a stage's output into tasks, by its costs and a model of caches and threads."""

import math
from enum import Enum, auto
from typing import NamedTuple

from pyonednn.base.integers import ceil_div, round_up
from pyonednn.base.sizes import MAX_DIM, Size, estimate, is_open, maximum, minimum
from pyonednn.planning.stage import Block, Work
from pyonednn.values.engine import Engine

_STRAGGLING = 0.1  # The part of a task for which the last thread keeps the others waiting.
_WORTH_GROWING = 0.995


class Threading(Enum):
    alone = auto()
    by_task = auto()
    within_tasks = auto()
    """The tasks follow each other, and their stage shares each among the threads."""


class Split(NamedTuple):
    block: Block
    threading: Threading
    cycles: float
    """The estimate for all tasks, with the first shape."""


def choose_split(engine: Engine, work: Work) -> Split:
    """The cheapest for the first shape, with room to grow along each open axis."""
    extents = tuple([max(estimate(extent), 1) for extent in work.extents])
    split = _cheapest(engine, work, extents)
    if not any(map(is_open, work.extents)):
        return split
    alone = split.threading is Threading.alone and engine.threads > 1
    threading = Threading.by_task if alone else split.threading
    return Split(_grown(engine, work, split.block), threading, split.cycles)


def _cheapest(engine: Engine, work: Work, extents: Block) -> Split:
    threads, fork, budget = engine.threads, engine.tuning.fork, engine.cpu.l2 // 2
    outputs = math.prod(extents)
    best = Split(extents, Threading.alone, math.inf)
    for block in work.blocks(extents, threads):
        cycles, working_set, shared_cycles = work.cost(block)
        if working_set > budget:
            cycles *= working_set / budget
        tasks = math.prod(map(_parts, extents, block))
        # The last blocks may be smaller, and cost less.
        alone = cycles * (3 * outputs / math.prod(block) + tasks) / 4
        if alone < best.cycles:
            best = Split(block, Threading.alone, alone)
        if threads > 1:
            by_task = cycles * (_parts(tasks, threads) + _STRAGGLING) + fork
            if by_task < best.cycles:
                best = Split(block, Threading.by_task, by_task)
            if tasks * shared_cycles < best.cycles:
                best = Split(block, Threading.within_tasks, tasks * shared_cycles)
    return best


def _parts(extent: int, size: int) -> int:
    return -(-extent // size)


def _grown(engine: Engine, work: Work, block: Block) -> Block:
    """Doubles each open axis, from the inside out, while that makes an output cheaper."""

    def cycles_each(block: Block) -> float:
        cycles, working_set, _ = work.cost(block)
        return cycles * max(1, 2 * working_set / engine.cpu.l2) / math.prod(block)

    for axis in reversed(range(len(block))):
        if not (is_open(work.extents[axis]) and (granule := work.granule[axis])):
            continue
        block = (*block[:axis], round_up(block[axis], granule), *block[axis + 1 :])
        while 2 * block[axis] < MAX_DIM:
            larger = (*block[:axis], 2 * block[axis], *block[axis + 1 :])
            if not cycles_each(larger) < _WORTH_GROWING * cycles_each(block):
                break
            block = larger
    return block


def task_sizes(engine: Engine, work: Work, split: Split) -> tuple[Size, ...]:
    """For the shape at hand: even parts of each open axis, and enough of them for the threads."""
    extents, block = work.extents, split.block
    if not any(map(is_open, extents)):
        return block
    counts = [maximum(ceil_div(n, size), 1) for n, size in zip(extents, block, strict=True)]
    is_shared_out = split.threading is Threading.by_task
    tasks = (
        round_up(math.prod(counts), _useful_threads(engine, work, block)) if is_shared_out else 0
    )
    sizes: list[Size] = list(block)
    for axis, (extent, granule) in enumerate(zip(extents, work.granule, strict=True)):
        if granule is None or not (is_open(extent) or (is_shared_out and extent > granule)):
            continue
        count = counts[axis]
        if is_shared_out:
            count = maximum(count, ceil_div(tasks, math.prod(counts[:axis] + counts[axis + 1 :])))
        even = round_up(ceil_div(maximum(extent, 1), count), granule)
        sizes[axis] = minimum(even, block[axis])
        counts[axis] = maximum(ceil_div(extent, sizes[axis]), 1)
    return tuple(sizes)


def _useful_threads(engine: Engine, work: Work, block: Block) -> Size:
    """Each should have more work than it takes to start it."""
    outputs = math.ceil(engine.tuning.fork * math.prod(block) / work.cost(block).cycles)
    return minimum(maximum(math.prod(work.extents) // outputs, 1), engine.threads)
