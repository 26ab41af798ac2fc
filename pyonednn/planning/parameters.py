"""Plans the arithmetic on a layer's scales and zero points.

Each layer of a model asks for the same few steps on vectors of the same few lengths. So each such
call is planned once, for views whose addresses are left open.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyonednn._native import KernelSpec
from pyonednn.base.sizes import Size, is_open
from pyonednn.execution.schedule import Call, Expr, ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.epilogue import Epilogue
from pyonednn.planning.view import View
from pyonednn.planning.walk import TASK_ELEMENTS
from pyonednn.values.engine import Engine

_MOST_IN_ONE_CALL = TASK_ELEMENTS // 2


class _KnownCall(NamedTuple):
    kernel: KernelSpec
    numbers: Mapping[str, Word]
    addresses: Mapping[str, int]
    """The other words, each with the number of the view whose address it is."""

    def spec(self) -> KernelSpec:
        return self.kernel


def fold(s: ScheduleBuilder, dims: Sequence[Size], src: View, epilogue: Epilogue) -> None:
    """`elementwise.apply`, for views of 32-bit values that are dense or constant."""
    if any(map(is_open, dims)) or not 0 < math.prod(dims) <= _MOST_IN_ONE_CALL:
        elementwise.apply(s, dims, src, epilogue)
        return
    addresses: list[Word] = []

    def numbered(view: View) -> View:
        addresses.append(view.address)
        return View(len(addresses) - 1, view.dtype, view.strides)

    call = _plan(s.engine_at_hand, tuple(dims), numbered(src), epilogue.map(numbered))
    s.call(call, **call.numbers, **{name: addresses[i] for name, i in call.addresses.items()})


@functools.lru_cache(maxsize=256)
def _plan(engine: Engine, dims: tuple[int, ...], src: View, epilogue: Epilogue) -> _KnownCall:
    """In place of its address, each view has a number."""
    s = ScheduleBuilder(engine)

    def placed(view: View) -> View:
        return view._replace(address=s.buffer(str(view.address)))

    elementwise.apply(s, dims, placed(src), epilogue.map(placed))
    schedule = s.finish()
    (kernel,), (call,) = schedule.kernels, schedule.nodes
    assert isinstance(call, Call)
    words = dict(zip(kernel.words, call.words, strict=True))
    views = {variable: int(number) for number, variable in schedule.buffers.items()}
    addresses = {n: views[min(w.terms)] for n, w in words.items() if isinstance(w, Expr)}
    return _KnownCall(kernel, {n: w for n, w in words.items() if n not in addresses}, addresses)
