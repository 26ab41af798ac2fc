"""Whole-tensor copies in scratch, for the rare layouts that a kernel cannot address itself."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pyonednn.base.sizes import Size, minimum
from pyonednn.execution.schedule import ScheduleBuilder
from pyonednn.planning import elementwise
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.view import View


@contextmanager
def with_stand_ins(
    s: ScheduleBuilder,
    src: View,
    src_dims: Sequence[Size],
    epilogue: Epilogue,
    dst_dims: Sequence[Size],
    usable: Callable[[View], bool],
) -> Iterator[tuple[View, Epilogue]]:
    """Gives the block row-major stand-ins for the views that are not `usable`."""

    def stand_in(view: View, dims: Sequence[Size]) -> tuple[View, list[Size]]:
        # An axis without a stride has one element, or none.
        own = [minimum(dim, 1) if view.broadcasts(axis) else dim for axis, dim in enumerate(dims)]
        plain = View.scratch(s, "stand_in", view.dtype, own)
        s.note("a tensor with unusual blocks is reordered whole, through scratch of its own size")
        return plain, own

    def readable(view: View, dims: Sequence[Size] = dst_dims) -> View:
        if usable(view):
            return view
        plain, own = stand_in(view, dims)
        elementwise.copy(s, own, view, plain)
        return plain

    dst = epilogue.dst
    target = dst if usable(dst) else stand_in(dst, dst_dims)[0]
    yield readable(src, src_dims), epilogue._replace(dst=target).map(readable)
    if target is not dst:
        elementwise.copy(s, dst_dims, target, dst)
