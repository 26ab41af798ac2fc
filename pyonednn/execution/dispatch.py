"""Dispatch: the first of a primitive's ordered implementations that accepts a problem plans it."""

import functools
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from pyonednn import _native
from pyonednn.base.errors import Unimplemented
from pyonednn.base.isa import VECTOR_ISAS, Isa
from pyonednn.execution.arguments import Argument, UserScratchpad
from pyonednn.execution.schedule import Schedule, ScheduleBuilder, TooLarge
from pyonednn.execution.signature import Signature
from pyonednn.values.attributes import PrimitiveAttr, ScratchpadMode
from pyonednn.values.engine import Engine
from pyonednn.values.memory import MemoryDesc

REFERENCE = "reference:any"
CACHED_PLANS = 1024

_Answer = TypeVar("_Answer")
_warned = False


class Problem(Protocol):
    """A checked request, as a hashable value."""

    def __hash__(self) -> int: ...

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterable[Argument]:
        """Its tensors, with the outputs in the order returned, and its `attr_arguments`."""

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        """Its tensors' descs, with each "any" made plain."""

    @property
    def run_reference(self) -> Callable[..., Any]:
        """A method `(attr, *, <inputs>, scales, zero_points, post_ops)` on logical NumPy arrays.

        It is also given an output that accumulates. It returns the output, or a tuple of them.
        """


@dataclass(frozen=True, eq=False)
class Plan:
    """How one implementation solves one problem. `descs` has each tensor, with no "any" left."""

    descs: Mapping[str, MemoryDesc]
    schedule: Schedule
    algorithm: str | None = None


class Refusal(Exception):
    """An implementation's reason for not taking a problem, on any ISA or on this one only."""

    def __init__(self, reason: str, *, this_isa_only: bool = False) -> None:
        super().__init__(reason)
        self.this_isa_only = this_isa_only


@dataclass(frozen=True, eq=False)
class Implementation:
    """`init_conf(problem, attr, engine)` is pure, and its engine is capped at one of `isas`."""

    name: str
    init_conf: Callable[[Any, PrimitiveAttr, Engine], Plan]
    isas: Sequence[str] = VECTOR_ISAS
    weights_desc: Callable[[Any, PrimitiveAttr, Engine], MemoryDesc] | None = None
    """For a product: the layout that it wants for a model's weights, which every run finds cold.

    It refuses what `init_conf` would, and plans nothing.
    """


@dataclass(frozen=True, eq=False)
class Selection:
    """The outcome of dispatch."""

    impl_info: str
    plan: Plan
    signature: Signature
    position: int
    """Its place among the candidates, each of which is one implementation on one ISA."""
    refusals: tuple[str, ...]


def choose(
    implementations: tuple[Implementation, ...],
    problem: Problem,
    attr: PrimitiveAttr,
    engine: Engine,
    start: int = 0,
) -> Selection:
    """The first candidate from position `start` on that accepts, or raises `Unimplemented`."""
    cause = why_no_code(engine)
    if cause is None:
        return _selection(implementations, problem, attr, engine, start)
    if start:
        raise Unimplemented(f"nothing follows the reference: {cause}")
    return reference(problem, attr, cause)


def weights_desc(
    implementations: tuple[Implementation, ...],
    problem: Problem,
    attr: PrimitiveAttr,
    engine: Engine,
) -> MemoryDesc:
    """The layout in which a model should keep a product's weights."""
    if why_no_code(engine) is not None:
        return problem.reference_descs()["weights"]

    def ask(implementation: Implementation, capped: Engine) -> MemoryDesc:
        assert implementation.weights_desc is not None
        return implementation.weights_desc(problem, attr, capped)

    return _first_to_accept(implementations, engine, 0, ask)[0]


def reference(
    problem: Problem, attr: PrimitiveAttr, cause: str, like: Plan | None = None
) -> Selection:
    """The NumPy reference, on plain layouts or another plan's. Its first use in a process warns."""
    global _warned
    if not _warned:
        _warned = True
        message = f"pyonednn runs on its slow NumPy reference, because {cause}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    plan = Plan(
        like.descs if like else problem.reference_descs(),
        ScheduleBuilder(Engine(threads=1)).finish(),
    )
    refusal = f"generated code: {cause}"
    return Selection(REFERENCE, plan, _signature(problem, attr, plan), 0, (refusal,))


def why_no_code(engine: Engine) -> str | None:
    if engine.isa is None:
        return "the CPU is not an x86-64 with SSE4.1"
    return _native.why_code_is_denied()


@functools.lru_cache(maxsize=CACHED_PLANS)
def _selection(
    implementations: tuple[Implementation, ...],
    problem: Problem,
    attr: PrimitiveAttr,
    engine: Engine,
    start: int,
) -> Selection:
    def ask(implementation: Implementation, capped: Engine) -> Plan:
        return implementation.init_conf(problem, attr, capped)

    plan, impl_info, position, reasons = _first_to_accept(implementations, engine, start, ask)
    return Selection(impl_info, plan, _signature(problem, attr, plan), position, reasons)


def _first_to_accept(
    implementations: tuple[Implementation, ...],
    engine: Engine,
    start: int,
    ask: Callable[[Implementation, Engine], _Answer],
) -> tuple[_Answer, str, int, tuple[str, ...]]:
    """Its answer, name and position, and why each candidate before it refused."""
    candidates = _candidates(implementations, engine)
    refusals: dict[Implementation, list[str]] = {i: [] for i in implementations}
    out_of_the_running = None
    for position, (implementation, isa, impl_info, capped) in enumerate(candidates[start:], start):
        if implementation is out_of_the_running:
            continue
        if isinstance(capped, str):
            refusals[implementation].append(f"{impl_info}: {capped}")
            continue
        try:
            answer = ask(implementation, capped)
            # Linux is asked last, since a grant changes the whole process.
            if isa is Isa.avx512_core_amx and (denial := engine._request_amx()):
                raise Refusal(denial)
        except (Refusal, TooLarge) as refusal:
            if isinstance(refusal, Refusal) and refusal.this_isa_only:
                refusals[implementation].append(f"{impl_info}: {refusal}")
            else:
                refusals[implementation] = [f"{implementation.name}: {refusal}"]
                out_of_the_running = implementation
            continue
        reasons = tuple(line for lines in refusals.values() for line in lines)
        return answer, impl_info, position, reasons
    listed = "".join(f"\n  {line}" for lines in refusals.values() for line in lines)
    raise Unimplemented(f"no implementation takes this problem:{listed}")


@functools.lru_cache(maxsize=256)
def _candidates(
    implementations: tuple[Implementation, ...], engine: Engine
) -> list[tuple[Implementation, Isa, str, Engine | str]]:
    """Each with its name, and with the engine capped at its ISA or else why that may not run."""
    return [
        (each, isa, f"{each.name}:{isa}", engine.why_not(isa) or engine.capped(isa))
        for each in implementations
        for isa in reversed(Isa)
        if isa in each.isas
    ]


def _signature(problem: Problem, attr: PrimitiveAttr, plan: Plan) -> Signature:
    arguments = list(problem.arguments(plan.descs, attr))
    if attr.scratchpad_mode is ScratchpadMode.user:
        arguments.append(UserScratchpad("scratchpad", plan.schedule.scratchpad.user_size))
    return Signature(arguments)
