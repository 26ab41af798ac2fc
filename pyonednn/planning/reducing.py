"""Plans a fold over any set of a tensor's axes, on the row kernel."""

import itertools
import math
from collections.abc import Sequence

from pyonednn._native import ROW_CHAIN, ROW_LANES
from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import Size, estimate, maximum, same
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning import elementwise
from pyonednn.planning.boxes import boxes, nestable
from pyonednn.planning.epilogue import Combine, Epilogue
from pyonednn.planning.row_stage import RowWork, over_rows
from pyonednn.planning.rows import FOLDED_VECTORS, Terms
from pyonednn.planning.stand_ins import with_stand_ins
from pyonednn.planning.view import View
from pyonednn.values.data_types import DataType

_CHUNK = 4 * ROW_CHAIN * ROW_LANES  # A power of two of the kernel's blocks, so no bit changes.
_FEWEST_CHUNKS = 2
_IN_ORDER = ("sum", "product")


def reduce(
    s: ScheduleBuilder,
    dims: Sequence[Size],
    axes: Sequence[int],
    how: str,
    terms: Terms,
    epilogue: Epilogue,
    is_mean: bool = False,
) -> None:
    """`how` is a fold of src/kernels/row.hpp. The epilogue's views broadcast along `axes`."""
    if how not in _IN_ORDER:
        axes = sorted(axes, key=lambda axis: -estimate(terms.view.strides[axis]))
    if not all(_is_one_axis(view, dims, axes) for view in terms.views()):
        terms = _gathered(s, dims, axes, terms)
    kept = [axis for axis in range(len(dims)) if axis not in axes]
    length = math.prod(dims[axis] for axis in axes)
    results = [dim if axis in kept else 1 for axis, dim in enumerate(dims)]
    nested = nestable([terms.view, *epilogue.views()])

    def is_usable(view: View) -> bool:
        return nested or not view.blocks or view is terms.view

    def as_rows(view: View) -> View:
        return view.with_axes([*kept, axes[-1] if axes else None])

    with with_stand_ins(s, terms.view, dims, epilogue, results, is_usable) as (_, usable):
        rows = (*(dims[axis] for axis in kept), length)
        _fold(s, rows, how, terms.map(as_rows), usable.map(as_rows), length if is_mean else None)


def find_range(s: ScheduleBuilder, dims: Sequence[Size], src: View, dst: View) -> None:
    """Writes the min and the max of an f32 tensor, in one pass, as two f32 at dst's address.

    The tensor has no blocks and is not empty. A NaN in it makes the min NaN.
    """
    (box,) = boxes([1 if src.broadcasts(axis) else n for axis, n in enumerate(dims)], (src, src))
    box = box if box.extents else box.with_axes([None])
    work, folded = (
        _folding("range")._replace(across=False),
        (*box.extents[:-1], _chunks_of(box.extents[-1]), 2),
    )
    ends = View.scratch(s, "ranges", "f32", folded)
    _fold_chunks(s, box.extents, Terms(box.views[0]), work, ends)
    all_ends = (math.prod(folded),)
    whole = Epilogue(View.dense(dst.address, "f32", (2,)))
    over_rows(s, all_ends, Terms(View.dense(ends.address, "f32", all_ends)), whole, work)


def _is_one_axis(view: View, dims: Sequence[Size], axes: Sequence[int]) -> bool:
    """Whether one stride leads through all these axes in turn."""
    return not any(map(view.blocks_of, axes)) and all(
        same(view.strides[outer], view.strides[inner] * dims[inner])
        for outer, inner in itertools.pairwise(axes)
    )


def _gathered(s: ScheduleBuilder, dims: Sequence[Size], axes: Sequence[int], terms: Terms) -> Terms:
    """A copy in scratch, on which `axes` are one."""
    s.note("the terms of a row do not lie evenly, so src is reordered whole, through scratch")
    order = [*(axis for axis in range(len(dims)) if axis not in axes), *axes]
    operands = [step.operand for step in terms.steps if isinstance(step, Combine)]
    steps_stay = all(_is_one_axis(view, dims, axes) for view in operands)
    dtype = terms.view.dtype if steps_stay else "f32"
    copy = View.scratch(s, "rows", dtype, [dims[axis] for axis in order])
    copy = copy.with_axes([order.index(axis) for axis in range(len(dims))])
    elementwise.apply(s, dims, terms.view, Epilogue(copy, () if steps_stay else terms.steps))
    return terms._replace(view=copy) if steps_stay else Terms(copy)


def _fold(
    s: ScheduleBuilder,
    dims: Sequence[Size],
    how: str,
    terms: Terms,
    epilogue: Epilogue,
    divisor: Size | None,
) -> None:
    """Along the last axis."""
    if how == "exact_sum":
        across = True if terms.view.dtype == "s32" else None
        over_rows(s, dims, terms, epilogue, _folding(how, divisor)._replace(across=across))
    elif _are_few_and_long(s, dims, terms.view):
        are_integers = DataType(terms.view.dtype).is_integer and not terms.steps
        dtype = "s32" if are_integers and how not in _IN_ORDER else "f32"
        folded = (*dims[:-1], _chunks_of(dims[-1]))
        partials = View.scratch(s, "chunks", dtype, folded)
        _fold_chunks(s, dims, terms, _folding(how), partials.with_axes([*range(len(dims)), None]))
        over_rows(s, folded, Terms(partials), epilogue, _folding(how, divisor, chain=1))
    else:
        over_rows(s, dims, terms, epilogue, _folding(how, divisor))


def _are_few_and_long(s: ScheduleBuilder, dims: Sequence[Size], src: View) -> bool:
    """Whether whole rows would leave threads or registers idle."""
    *kept, length = map(estimate, dims)
    together = FOLDED_VECTORS * (1 if src.is_adjacent(-1) else s.isa.lanes)
    return length >= _FEWEST_CHUNKS * _CHUNK and math.prod(kept) < 2 * together * s.engine.threads


def _fold_chunks(
    s: ScheduleBuilder, dims: Sequence[Size], terms: Terms, work: RowWork, results: View
) -> None:
    """Folds each chunk as a row of its own. `results` has an axis for them before its last."""
    *kept, length = dims
    before_last = _chunks_of(length) - 1

    def in_chunks(view: View) -> View:
        *outer, stride = view.strides
        split = view.with_axes([*range(len(dims)), len(kept)])
        return split._replace(strides=(*outer, _CHUNK * stride, stride))

    def last_chunk(view: View) -> View:
        return view.at((*[0] * len(kept), before_last, 0))

    chunks, rest = terms.map(in_chunks), length - before_last * _CHUNK
    over_rows(s, (*kept, before_last, _CHUNK), chunks, Epilogue(results), work)
    over_rows(s, (*kept, 1, rest), chunks.map(last_chunk), Epilogue(last_chunk(results)), work)


def _chunks_of(length: Size) -> Size:
    return maximum(ceil_div(length, _CHUNK), 1)


def _folding(how: str, divisor: Size | None = None, chain: int = ROW_CHAIN) -> RowWork:
    return RowWork(lambda s, rows, terms, end: rows.fold(s, how, terms, end, divisor, chain))
