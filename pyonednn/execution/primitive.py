"""The base classes of all primitives. A concrete one checks its arguments, and little else:

@public
class Reorder(Primitive):
    class PrimitiveDesc(PrimitiveDesc):
        src_desc = TensorDesc()
        dst_desc = TensorDesc()

        def __init__(self, *, src, dst, attr=None, engine=None):
            attr = checked_attr(attr)
            super().__init__(ReorderProblem.of(src, dst, attr), IMPLEMENTATIONS, attr, engine)
"""

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

from pyonednn import _native
from pyonednn.base.errors import Unimplemented, invalid
from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import MAX_DIM
from pyonednn.execution import dispatch, fallback, verbose
from pyonednn.execution.arguments import Argument
from pyonednn.execution.dispatch import Implementation, Problem
from pyonednn.execution.schedule import Schedule
from pyonednn.execution.signature import Signature
from pyonednn.values.attributes import PrimitiveAttr, ScratchpadMode
from pyonednn.values.data_types import DataType
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc
from pyonednn.values.value import reduce_to

_Desc = TypeVar("_Desc", bound=MemoryDesc | None)
_NO_ATTR = PrimitiveAttr()


def checked_attr(attr: object) -> PrimitiveAttr:
    """A descriptor's `attr` argument, which may be None."""
    if attr is None:
        return _NO_ATTR
    if not isinstance(attr, PrimitiveAttr):
        raise invalid("attr", attr, "a PrimitiveAttr")
    return attr


def checked_engine(engine: object) -> Engine:
    """A descriptor's `engine` argument, which may be None."""
    if engine is None:
        return Engine()
    if not isinstance(engine, Engine):
        raise invalid("engine", engine, "an Engine")
    return engine


class _DescProperty(Generic[_Desc]):
    def __set_name__(self, owner: type, name: str) -> None:
        self._tensor = name.removesuffix("_desc")

    def __get__(self, pd: "PrimitiveDesc | None", owner: type) -> _Desc:
        found: Any = self if pd is None else pd._selection.plan.descs.get(self._tensor)
        return found  # type: ignore[no-any-return]

    def __set__(self, pd: "PrimitiveDesc", value: object) -> None:
        raise AttributeError("a primitive descriptor is immutable")


class TensorDesc(_DescProperty[MemoryDesc]):
    """Declares the property `<tensor>_desc`: that tensor's desc, with "any" resolved."""


class OptionalTensorDesc(_DescProperty[MemoryDesc | None]):
    """Declares a `<tensor>_desc` that is None when the tensor is absent."""


class PrimitiveDesc:
    """A checked problem and the plan that dispatch chose for it. It holds no code."""

    _arguments: dict[str, Any]
    _plans = True

    def __new__(cls, *_: object, **arguments: Any) -> Self:
        """Keeps the constructor's keywords, which are what a pickle holds."""
        pd = super().__new__(cls)
        pd._arguments = {k: tuple(v) if isinstance(v, list) else v for k, v in arguments.items()}
        return pd

    def __init__(
        self,
        problem: Problem,
        implementations: Sequence[Implementation],
        attr: PrimitiveAttr | None,
        engine: Engine | None,
        algorithm: str | None = None,
    ) -> None:
        """`algorithm` is reported where the plan names none, as the reference's does not."""
        self._problem = problem
        self._implementations = tuple(implementations)
        self._attr = checked_attr(attr)
        self._engine = checked_engine(engine)
        self._algorithm = algorithm
        if self._plans:
            self._selection = self._choose(start=0)

    @classmethod
    def _weights_desc_for(cls, **keywords: Any) -> MemoryDesc:
        """For a product in a model: how to pack its weights, found without making a plan."""
        pd = cls.__new__(cls)
        pd._plans = False
        cls.__init__(pd, **keywords)
        return dispatch.weights_desc(pd._implementations, pd._problem, pd._attr, pd._engine)

    @property
    def attr(self) -> PrimitiveAttr:
        """Its attributes."""
        return self._attr

    @property
    def engine(self) -> Engine:
        """The engine that it was made for."""
        return self._engine

    @property
    def algorithm(self) -> str | None:
        """The algorithm in force, with "auto" resolved."""
        return self._selection.plan.algorithm or self._algorithm

    @property
    def impl_info(self) -> str:
        """The implementation that was chosen, as "name:isa"."""
        return self._selection.impl_info

    @property
    def scratchpad_desc(self) -> MemoryDesc:
        """The bytes that each call needs from its caller: none in library mode."""
        is_users = self._attr.scratchpad_mode is ScratchpadMode.user
        size = self._selection.plan.schedule.scratchpad.user_size if is_users else 0
        rows = ceil_div(size, MAX_DIM)  # One dim cannot hold 2 GiB.
        return MemoryDesc((size,) if rows <= 1 else (rows, ceil_div(size, rows)), DataType.u8)

    def explain(self, schedule: bool = False) -> str:
        """The plan, and why each earlier candidate refused. `schedule` adds the loop nest."""
        plan = self._selection.plan
        scratchpad = plan.schedule.scratchpad
        sections: dict[str, Sequence[object]] = {
            "tensors": [f"{name}: {desc}" for name, desc in plan.descs.items()],
            "plan": plan.schedule.notes,
            f"scratchpad, {scratchpad.size} bytes": scratchpad.regions,
            "schedule": plan.schedule.listing().splitlines() if schedule else (),
            "refused": self._selection.refusals,
        }
        lines = [f"{self.impl_info}, {plan.schedule.threads} of {self._engine.threads} threads"]
        for title, entries in sections.items():
            if entries:
                lines += [f"{title}:", *(f"  {entry}" for entry in entries)]
        return "\n".join(lines)

    def next_impl(self) -> Self | None:
        """The descriptor of the next candidate that accepts, or None. Its layouts may differ."""
        try:
            return self._with(self._choose(start=self._selection.position + 1))
        except Unimplemented:
            return None

    def _subject(self) -> verbose.Subject:
        name = type(self).__qualname__.removesuffix(".PrimitiveDesc")
        return verbose.Subject(name, self._selection, self._arguments)

    def _choose(self, start: int) -> dispatch.Selection:
        return dispatch.choose(
            self._implementations, self._problem, self._attr, self._engine, start
        )

    def _with(self, selection: dispatch.Selection) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _selection=selection)
        return twin

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Stores the request, not the plan: the machine that loads it dispatches afresh."""
        return reduce_to(type(self), self._arguments)

    def __repr__(self) -> str:
        tensors = ", ".join(f"{name}={desc}" for name, desc in self._selection.plan.descs.items())
        return f"<{type(self).__qualname__} {self.impl_info}: {tensors}>"


_AnyDesc = PrimitiveDesc  # Inside Primitive, the plain name means the nested class.


class Primitive:
    """A descriptor's plan with its kernels, ready to run. Any number of threads may share one."""

    PrimitiveDesc: ClassVar[type[_AnyDesc]]

    def __init__(self, pd: _AnyDesc) -> None:
        if not isinstance(pd, self.PrimitiveDesc):
            raise invalid("pd", pd, f"a {type(self).__name__}.PrimitiveDesc")
        start = time.perf_counter()
        try:
            runner = _runner(pd)
        except _native.CodeDenied as denial:  # Since the descriptor was made. Its layouts stand.
            pd = pd._with(dispatch.reference(pd._problem, pd.attr, str(denial), pd._selection.plan))
            runner = _runner(pd)
        self._pd = pd
        binder = _native.Binder(pd._selection.signature, runner)
        self._binder = verbose.watch(binder, pd._subject, start)

    @property
    def pd(self) -> _AnyDesc:
        """The descriptor that it was made from."""
        return self._pd

    def execute(self, /, **arguments: Any) -> Any:
        """Runs once, and returns the output, or a tuple of them. One that is left out is allocated.

        Takes the descriptor's tensors by name, and `scales`, `zero_points`, `post_ops` and
        `scratchpad` as its attributes demand. Nothing is written unless every argument fits.
        """
        return self._binder.execute(arguments)

    def bind(self, /, **arguments: Any) -> Callable[[], Any]:
        """Checks `execute`'s arguments once and keeps them. Calling the result rereads them."""
        return self._binder.bind(arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_to(type(self), {"pd": self._pd})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._pd!r})"


def _runner(pd: PrimitiveDesc) -> _native.Program | Callable[[list[Any]], None]:
    if pd.impl_info == dispatch.REFERENCE:
        signature = pd._selection.signature
        return functools.partial(fallback.run_reference, pd._problem, pd.attr, signature)
    return program_of(pd)


def program_of(pd: PrimitiveDesc) -> _native.Program:
    """Generates the kernels of a descriptor's plan. Nothing checks the program's arguments."""
    signature, schedule = pd._selection.signature, pd._selection.plan.schedule
    try:
        return _program(schedule, signature, pd.engine._invoker)
    except _native.IsaMissing as missing:
        raise Unimplemented(f"{pd.impl_info}: {missing}") from None


def _program(schedule: Schedule, signature: Signature, invoker: object = None) -> _native.Program:
    buffers = [(variable, signature.indices[name]) for name, variable in schedule.buffers.items()]
    return _native.Program(schedule.native, schedule.kernels, buffers, invoker)


def run_schedule(schedule: Schedule, arguments: Sequence[Argument], /, **values: object) -> Any:
    """Runs a schedule that belongs to no primitive, once, on the CPU."""
    signature = Signature(arguments)
    try:
        program = _program(schedule, signature)
    except _native.CodeDenied as denial:
        raise Unimplemented(f"only generated code can do this, and {denial}") from None
    return _native.Binder(signature, program).execute(values)
