"""Schedules: the loop nests around kernel calls, built as data for the native executor.

    s = ScheduleBuilder(engine)
    src, dst = s.buffer("src"), s.buffer("dst")
    with s.loops(images, bands, parallel=True) as (image, band):
        first = image * height + band * band_rows
        rows = s.min(band_rows, height - band * band_rows)
        s.call(conf, src=src + first * row_bytes, dst=dst + first * row_bytes, rows=rows)
    schedule = s.finish()

The body of a `with` runs once, to record what the executor repeats. Whatever is known already is
computed at once: sizes in, sizes out. A variable must not be used outside the block that made it.
"""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Final, NamedTuple, Protocol, TypeAlias

from pyonednn import _native
from pyonednn.base.isa import Isa
from pyonednn.base.sizes import OpenSize, Size, estimate, is_open, maximum, minimum, same
from pyonednn.execution.scratchpad import Booking, Scratchpad
from pyonednn.values.engine import Engine

_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
_THREAD = 0  # The variable that holds the running thread's index.

MAX_CALLS = 512  # A tensor is cut in two or more on each blocked axis, and the parts multiply.


class TooLarge(ValueError):
    """The schedule has passed a limit. Dispatch takes this as the implementation's refusal."""

    def __init__(self, limit: int, what: str) -> None:
        super().__init__(
            f"its schedule is past the limit of {limit} {what}; use layouts with fewer blocks"
        )


class Expr:
    """`constant + sum(factor * variable)`: an int64 that is known only while the schedule runs."""

    __slots__ = ("constant", "terms")

    def __init__(self, constant: Size, terms: Mapping[int, Size]) -> None:
        """`terms` has each variable's factor, which is never the constant 0."""
        self.constant: Final = constant
        self.terms: Final = terms

    def __add__(self, other: "Word") -> "Word":
        if not isinstance(other, Expr):
            return self if same(other, 0) else Expr(self.constant + other, self.terms)
        terms = dict(self.terms)
        for variable, factor in other.terms.items():
            terms[variable] = terms.get(variable, 0) + factor
            if same(terms[variable], 0):
                del terms[variable]
        constant = self.constant + other.constant
        return Expr(constant, terms) if terms else constant

    def __mul__(self, scale: Size) -> "Word":
        if not isinstance(scale, OpenSize) and operator.index(scale) in (0, 1):
            return self if scale else 0
        return Expr(self.constant * scale, {v: f * scale for v, f in self.terms.items()})

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Word":
        return self * -1

    def __sub__(self, other: "Word") -> "Word":
        return self + -other

    def __rsub__(self, other: Size) -> "Word":
        return -self + other

    def __bool__(self) -> bool:
        raise TypeError("an Expr has no value until the schedule runs: use ScheduleBuilder.when")


Word: TypeAlias = Expr | Size
"""An int64 of a schedule: a count, an index or an address. An Expr is known only as it runs."""


class Conf(Protocol):
    """A kernel's configuration."""

    def spec(self) -> _native.KernelSpec:
        """The kernel that it stands for."""


# src/runtime/schedule.hpp defines the nodes. The binding reads them by class and field name.


class Loop(NamedTuple):
    """Runs `body` for `variable` from 0 to `trips` - 1."""

    variable: int
    trips: Word
    parallel: bool
    body: list["Node"]


class Let(NamedTuple):
    """`variable = min(max(value // divisor, lo), hi)`."""

    variable: int
    value: Word
    divisor: Size
    lo: Word
    hi: Word


class Read(NamedTuple):
    """`variable = min(max(the int32 at address, lo), hi)`."""

    variable: int
    address: Word
    lo: Word
    hi: Word


class Call(NamedTuple):
    """Calls the schedule's kernel number `kernel`."""

    kernel: int
    words: list[Word]


Node: TypeAlias = Loop | Let | Read | Call


@dataclass(frozen=True, eq=False)
class Schedule:
    """A finished schedule. It names its kernels, but holds no code."""

    native: _native.Schedule
    setup: tuple[Node, ...]
    """What `ScheduleBuilder.once` recorded."""
    setup_reads: frozenset[str]
    """The arguments that the setup depends on, and "sizes" if it depends on the shape."""
    nodes: tuple[Node, ...]
    variables: tuple[str, ...]
    buffers: Mapping[str, int]
    """The variable that holds each argument's address."""
    kernels: tuple[_native.KernelSpec, ...]
    scratchpad: Scratchpad
    threads: int
    """The most that any of its loops can use."""
    notes: tuple[str, ...]

    def listing(self) -> str:
        """The loop nest as pseudocode. Words that are 0 are left out."""
        return "\n".join(self._lines((*self.setup, *self.nodes)))

    def _lines(self, nodes: Sequence[Node]) -> Iterator[str]:
        names, text = self.variables, self._text
        for node in nodes:
            match node:
                case Loop(variable, trips, parallel, body):
                    yield f"{'parallel ' * parallel}for {names[variable]} in range({text(trips)}):"
                    yield from (f"  {line}" for line in self._lines(body))
                case Let(variable, value, divisor, lo, hi):
                    quotient = text(value) if same(divisor, 1) else f"({text(value)}) // {divisor}"
                    yield f"{names[variable]} = {self._clamped(quotient, lo, hi)}"
                case Read(variable, address, lo, hi):
                    yield f"{names[variable]} = {self._clamped(f'int32[{text(address)}]', lo, hi)}"
                case Call(kernel, words):
                    spec = self.kernels[kernel]
                    named = zip(spec.words, words, strict=True)
                    shown = [(name, word) for name, word in named if not same(word, 0)]
                    yield f"{spec.name}({', '.join(f'{n}={text(w)}' for n, w in shown)})"

    def _clamped(self, text: str, lo: Word, hi: Word) -> str:
        if not same(lo, _LOWEST):
            text = f"max({text}, {self._text(lo)})"
        return text if same(hi, _HIGHEST) else f"min({text}, {self._text(hi)})"

    def _text(self, value: Word) -> str:
        if not isinstance(value, Expr):
            return str(value)
        prefixes: dict[Size, str] = {1: "", -1: "-"}
        parts = [prefixes.get(f, f"{f}*") + self.variables[v] for v, f in value.terms.items()]
        if not same(value.constant, 0):
            parts.append(str(value.constant))
        return " + ".join(parts).replace("+ -", "- ")


class ScheduleBuilder:
    """Records a schedule for an engine. Misuse raises TypeError or ValueError."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._setup: list[Node] = []
        self._body: list[Node] = []
        self._block = self._body
        self._in_setup = False
        self._setup_reads: set[str] = set()
        self._unprepared: set[int] = set()  # Variables that the setup must not use.
        self._variables = ["thread"]
        self._ended: set[int] = set()  # Variables whose block has closed.
        self._buffers: dict[str, int] = {}
        self._bookings: dict[int, Booking] = {}
        self._constants: dict[int, bytes] = {}
        self._kernels: dict[_native.KernelSpec, int] = {}
        self._calls = 0
        self._notes: list[str] = []
        self._on_one_thread = False
        self._threads_used = 1

    @property
    def isa(self) -> Isa:
        return self.engine.required_isa

    @property
    def features(self) -> int:
        """For a kernel's conf."""
        return self.engine._features

    @property
    def engine_at_hand(self) -> Engine:
        """With the threads that the block being recorded can use."""
        return self.engine._single if self._on_one_thread else self.engine

    def buffer(self, name: str) -> Expr:
        """The address of an argument, such as "src", "scales.dst" or "post_ops.0"."""
        if name not in self._buffers:
            self._buffers[name] = self._variable(name)
        return Expr(0, {self._buffers[name]: 1})

    def scratch(self, name: str, nbytes: Size) -> Expr:
        """Book an uninitialised, 64-byte aligned region, and give its address.

        A region that is booked on one thread is per-thread. Its address is that of the running
        thread's copy: thread 0's outside parallel loops. Any thread may run any task, so a task
        cannot count on what an earlier one left.
        """
        if estimate(nbytes) < 0:
            raise ValueError(f"scratch region {name!r} has {nbytes} bytes")
        repeats = sum(b.name.partition("#")[0] == name for b in self._bookings.values())
        name = f"{name}#{repeats + 1}" if repeats else name
        variable = self._variable(f"scratch.{name}")
        per_thread = self._on_one_thread
        booking = Booking(name, nbytes, per_thread, prepared=self._in_setup and not per_thread)
        self._bookings[variable] = booking
        if not self._in_setup:
            self._unprepared.add(variable)
        own_copy = {} if same(booking.thread_stride, 0) else {_THREAD: booking.thread_stride}
        return Expr(0, {variable: 1, **own_copy})

    def constant(self, data: bytes) -> Expr:
        """The address of a read-only, 64-byte aligned copy of `data`, which the schedule owns."""
        variable = self._variable(f"constant{len(self._constants)}")
        self._constants[variable] = bytes(data)
        return Expr(0, {variable: 1})

    @contextmanager
    def once(self) -> Iterator[None]:
        """Record the block as setup: work on scales, zero points and weights alone.

        The setup runs first, and a model whose arguments to it are constants runs it only once.
        Inside a loop, the block stays where it is.
        """
        if self._block is not self._body or self._on_one_thread:
            yield
            return
        self._block, self._in_setup = self._setup, True
        yield
        self._block, self._in_setup = self._body, False
        self._end_scope(self._setup)

    @contextmanager
    def on_one_thread(self, applies: bool = True) -> Iterator[None]:
        """In the block, as in a parallel loop, no loop is parallel."""
        before = self._on_one_thread
        self._on_one_thread |= applies
        yield
        self._on_one_thread = before

    @contextmanager
    def loop(self, count: Word, parallel: bool = False) -> Iterator[Word]:
        """Repeat the block for an index from 0 to `count` - 1.

        A parallel loop joins at its end. Inside another, it runs on that one's thread.
        """
        parallel &= not self._on_one_thread
        self._on_one_thread |= parallel
        if same(count, 1):
            yield 0
        else:
            self._use(count)
            if parallel:
                tasks = count if isinstance(count, int) else self.engine.threads
                self._threads_used = max(self._threads_used, min(tasks, self.engine.threads))
            loop = Loop(self._variable(f"i{len(self._variables)}"), count, parallel, [])
            outer, self._block = self._block, loop.body
            yield Expr(0, {loop.variable: 1})
            self._block = outer
            self._ended.add(loop.variable)
            self._end_scope(loop.body)
            if not isinstance(count, int) or count > 0:
                outer.append(loop)
        self._on_one_thread &= not parallel

    @contextmanager
    def loops(self, *counts: Word, parallel: bool = False) -> Iterator[tuple[Word, ...]]:
        """A nest of loops, outermost first. A parallel nest is one flat loop, unravelled."""
        if not counts or (not parallel and all(same(count, 1) for count in counts)):
            yield (0,) * len(counts)
        elif not parallel:
            with self.loop(counts[0]) as outer, self.loops(*counts[1:]) as inner:
                yield (outer, *inner)
        else:
            sizes = [count for count in counts if not isinstance(count, Expr)]
            if len(sizes) < len(counts):
                raise TypeError("a parallel nest's counts must follow from the shape")
            with self.loop(math.prod(sizes), parallel=True) as flat:
                yield self._unravel(flat, sizes)

    @contextmanager
    def when(self, value: Word) -> Iterator[None]:
        """Run the block only if `value` > 0."""
        with self.loop(self.clamp(value, 0, 1)):
            yield

    def clamp(
        self, value: Word, lo: Word | None = None, hi: Word | None = None, divisor: Size = 1
    ) -> Word:
        """`min(max(value // divisor, lo), hi)`, for a positive divisor."""
        if divisor < 1:
            raise ValueError(f"a divisor must be positive, not {divisor}")
        if lo is None and hi is None and same(divisor, 1):
            return value
        if not (isinstance(value, Expr) or isinstance(lo, Expr) or isinstance(hi, Expr)):
            quotient = value // divisor if lo is None else maximum(value // divisor, lo)
            return quotient if hi is None else minimum(quotient, hi)
        lo, hi = _LOWEST if lo is None else lo, _HIGHEST if hi is None else hi
        self._use(value, divisor, lo, hi)
        return self._define(Let(self._variable(), value, divisor, lo, hi))

    def min(self, a: Word, b: Word) -> Word:
        """The smaller of two values."""
        return self.clamp(a, hi=b)

    def divmod(self, value: Word, n: Size) -> tuple[Word, Word]:
        """`value // n` and `value % n`, as in Python."""
        quotient = self.clamp(value, divisor=n)
        return quotient, value - quotient * n

    def read(self, address: Word, lo: Word, hi: Word) -> Expr:
        """The int32 at `address`, clamped, so that no data can send a kernel out of bounds."""
        self._use(address, lo, hi)
        return self._define(Read(self._variable(), address, lo, hi))

    def call(self, conf: Conf, /, **words: Word) -> None:
        """Call `conf`'s kernel, with each of its argument words given by name."""
        spec = conf.spec()
        names = spec.words
        if words.keys() != set(names):
            missing, unknown = sorted(names - words.keys()), sorted(words.keys() - names)
            raise TypeError(f"kernel {spec.name}: missing words {missing}, unknown words {unknown}")
        self._calls += 1
        if self._calls > MAX_CALLS:
            raise TooLarge(MAX_CALLS, "kernel calls")
        values = [words[name] for name in names]
        self._use(*values)
        self._block.append(Call(self._kernels.setdefault(spec, len(self._kernels)), values))

    def note(self, text: str) -> None:
        """Add a line to `explain()`."""
        self._notes.append(text)

    def finish(self) -> Schedule:
        """Lay out the scratchpad, and hand the nodes to the executor."""
        scratchpad = Scratchpad.of(self._bookings.values(), self._threads_used)
        native = _native.Schedule(
            setup=self._setup,
            nodes=self._body,
            variables=len(self._variables),
            threads=self._threads_used,
            regions=dict(zip(self._bookings, scratchpad.regions, strict=True)),
            prepared_bytes=scratchpad.prepared_bytes,
            scratch_bytes=scratchpad.scratch_bytes,
            constants=self._constants,
        )
        return Schedule(
            native=native,
            setup=tuple(self._setup),
            setup_reads=frozenset(self._setup_reads),
            nodes=tuple(self._body),
            variables=tuple(self._variables),
            buffers=dict(self._buffers),
            kernels=tuple(self._kernels),
            scratchpad=scratchpad,
            threads=self._threads_used,
            notes=tuple(self._notes),
        )

    def _variable(self, name: str | None = None) -> int:
        if len(self._variables) == _native.MAX_VARIABLES:
            raise TooLarge(_native.MAX_VARIABLES, "variables")
        self._variables.append(name or f"v{len(self._variables)}")
        return len(self._variables) - 1

    def _define(self, node: Let | Read) -> Expr:
        self._block.append(node)
        if not self._in_setup:
            self._unprepared.add(node.variable)
        return Expr(0, {node.variable: 1})

    def _unravel(self, flat: Word, counts: Sequence[Size]) -> tuple[Word, ...]:
        indices: list[Word] = []
        for axis, count in enumerate(counts):
            index: Word = 0
            if not same(count, 1):
                index, flat = self.divmod(flat, maximum(math.prod(counts[axis + 1 :]), 1))
            indices.append(index)
        return tuple(indices)

    def _end_scope(self, nodes: Sequence[Node]) -> None:
        self._ended.update(node.variable for node in nodes if not isinstance(node, Call))

    def _use(self, *values: Word) -> None:
        for value in values:
            if isinstance(value, int):
                continue
            if isinstance(value, Expr) and not self._ended.isdisjoint(value.terms):
                raise ValueError("a variable is used outside the block that made it")
            if self._in_setup:
                self._use_in_setup(value if isinstance(value, Expr) else Expr(value, {}))

    def _use_in_setup(self, value: Expr) -> None:
        if not self._unprepared.isdisjoint(value.terms):
            raise ValueError("the setup uses what only the rest of the schedule makes")
        self._setup_reads.update(n for n, v in self._buffers.items() if v in value.terms)
        if any(map(is_open, (value.constant, *value.terms.values()))):
            self._setup_reads.add("sizes")
