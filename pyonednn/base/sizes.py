"""Sizes that are decided at run time, so that one plan serves many shapes.

    tape = Tape()
    width = tape.leaf(320, "width")
    pixels = tape.slot(3 * ceil_div(width, 2))
    if width > 8: ...                            # a guard
    tape.finish().evaluate([100])[pixels]        # 150; for a width of 5 it is None

An open size records its arithmetic, and knows its value for the first shape. A comparison answers
for that shape, and leaves a guard which each later shape must pass. So a planner is right whatever
it compares, but each needless guard costs another plan: `same` and `estimate` leave none.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from pyonednn import _native

MAX_DIM = 2**31 - 1

_INTEGERS = (int, np.integer)
_NEUTRAL = {"add": 0, "multiply": 1, "divide": 1}

_Product: TypeAlias = tuple[int, ...]
"""Of a tape's atoms, by their sorted indices. The empty product is 1."""
_Terms: TypeAlias = Mapping[_Product, int]
"""A polynomial: each product's coefficient."""


class _Atom(NamedTuple):
    """What a polynomial cannot express: a leaf, or a quotient, minimum or maximum of two sizes."""

    operation: str
    operands: tuple[Size, Size]
    value: int
    lo: int
    hi: int


# A type checker lets it stand for an int, so that a desc's dims are ints to every other caller.
if TYPE_CHECKING:
    _Integer = int
else:
    _Integer = object


class OpenSize(_Integer):
    """An integer that depends on a tape's leaves. Equal polynomials are one object."""

    __slots__ = ("hi", "lo", "tape", "terms", "value")
    __hash__ = object.__hash__

    def __init__(self, tape: Tape, terms: _Terms) -> None:
        self.tape, self.terms = tape, terms
        self.value = self.lo = self.hi = 0
        for product, coefficient in terms.items():
            value = lo = hi = coefficient
            for index in product:
                atom = tape.atoms[index]
                corners = (lo * atom.lo, lo * atom.hi, hi * atom.lo, hi * atom.hi)
                value, lo, hi = value * atom.value, min(corners), max(corners)
            self.value, self.lo, self.hi = self.value + value, self.lo + lo, self.hi + hi

    @property
    def slot(self) -> int:
        """Where native code finds its value."""
        return self.tape.slot(self)

    def __add__(self, other: Size) -> Size:
        return self.tape.apply("add", self, other)

    def __mul__(self, other: Size) -> Size:
        return self.tape.apply("multiply", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __floordiv__(self, other: Size) -> Size:
        return self.tape.apply("divide", self, other)

    def __rfloordiv__(self, other: int) -> Size:
        return self.tape.apply("divide", other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: int) -> Size:
        return other - other // self * self

    def __divmod__(self, other: Size) -> tuple[Size, Size]:
        return self // other, self % other

    def __rdivmod__(self, other: int) -> tuple[Size, Size]:
        return other // self, other % self

    def __neg__(self) -> Size:
        return self * -1

    def __abs__(self) -> Size:
        return maximum(self, -self)

    def __sub__(self, other: Size) -> Size:
        return self + other * -1

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __ge__(self, other: Size) -> bool:
        if isinstance(other, int) and not self.lo < other <= self.hi:
            return self.lo >= other
        return self.tape.is_at_least_zero(self - other)

    def __gt__(self, other: Size) -> bool:
        return self >= other + 1

    def __le__(self, other: Size) -> bool:
        return not self > other

    def __lt__(self, other: Size) -> bool:
        return not self >= other

    def __eq__(self, other: object) -> bool:
        if not self.tape.takes(other):
            return NotImplemented
        difference = self - other  # type: ignore[operator]
        if not isinstance(difference, OpenSize):
            return difference == 0
        return difference.lo <= 0 <= difference.hi and abs(difference) < 1

    def __bool__(self) -> bool:
        return self.lo > 0 or self != 0

    def __index__(self) -> int:
        """Pins it: the plan then serves this value alone."""
        self.tape.is_at_least_zero(-abs(self - self.value))
        return self.value

    def __repr__(self) -> str:
        terms = []
        for product, coefficient in sorted(self.terms.items(), reverse=True):
            factors = [str(coefficient)] if coefficient != 1 or not product else []
            terms.append("*".join(factors + [self.tape.describe(index) for index in product]))
        text = " + ".join(terms).replace("+ -", "- ")
        return f"({text})" if len(terms) > 1 else text


Size: TypeAlias = int
"""An int, or an `OpenSize`."""


# Planning spends much of its time in these, and `isinstance` is slow to say no.


def estimate(size: Size) -> int:
    """Its value for the first shape. Only choices that change no result may use it."""
    return size.value if type(size) is OpenSize else size


def is_open(size: Size) -> bool:
    return type(size) is OpenSize


def same(a: object, b: object) -> bool:
    """Whether two sizes are known to be equal for every shape."""
    return a is b or (type(a) is not OpenSize and type(b) is not OpenSize and a == b)


def may_exceed(size: Size, bound: int) -> bool:
    """For a choice in which True is always safe. Only the answer False leaves a guard."""
    return estimate(size) > bound or size > bound


def is_several(dim: Size) -> bool:
    """Whether a dim may have more than one index. An open one never broadcasts."""
    return type(dim) is OpenSize or dim > 1


def upper_bound(size: Size) -> int:
    return size.hi if isinstance(size, OpenSize) else size


def minimum(a: Size, b: Size) -> Size:
    tape = _tape_of(a, b)
    return tape.apply("min", a, b) if tape else min(a, b)


def maximum(a: Size, b: Size) -> Size:
    tape = _tape_of(a, b)
    return tape.apply("max", a, b) if tape else max(a, b)


def _tape_of(a: Size, b: Size) -> Tape | None:
    return a.tape if isinstance(a, OpenSize) else b.tape if isinstance(b, OpenSize) else None


def _terms_of(size: Size) -> _Terms:
    return size.terms if isinstance(size, OpenSize) else {(): size}


def _bounds(size: Size) -> tuple[int, int]:
    return (size.lo, size.hi) if isinstance(size, OpenSize) else (size, size)


class Tape:
    """The arithmetic and the guards of one plan. One thread records it."""

    def __init__(self) -> None:
        self.atoms: list[_Atom] = []
        self._names: list[str] = []
        self._sizes: dict[frozenset[tuple[_Product, int]], OpenSize] = {}
        self._results: dict[tuple[str, Size, Size], Size] = {}
        self._guards: dict[OpenSize, None] = {}
        # Each instruction fills the slot of its own index. Native code counts on slot 0 being 1.
        self._instructions: dict[tuple[str, int, int], int] = {("constant", 1, 0): 0}
        self._slots: dict[Size, int] = {}
        self._is_finished = False

    def leaf(self, value: int, name: str) -> Size:
        """The next of the sizes that each run is given. An empty dim gets a plan of its own."""
        self._names.append(name)
        lo, hi = (1, MAX_DIM) if 1 <= value <= MAX_DIM else (value, value)
        leaf = self._new_atom(_Atom("leaf", (len(self._names) - 1, 0), value, lo, hi))
        self._guards.update(dict.fromkeys((leaf - lo, hi - leaf)))  # type: ignore[arg-type]
        return leaf if lo < hi else value

    def takes(self, operand: object) -> bool:
        if type(operand) is OpenSize:
            return operand.tape is self
        return isinstance(operand, _INTEGERS)

    def apply(self, operation: str, a: Any, b: Any) -> Size:
        if not (self.takes(a) and (type(b) is int or self.takes(b))):
            return NotImplemented  # type: ignore[no-any-return]
        key = (operation, a, b)
        result = self._results.get(key)
        if result is None:
            a, b = a if type(a) is OpenSize else int(a), b if type(b) is OpenSize else int(b)
            result = a if same(b, _NEUTRAL.get(operation)) else self._compute(operation, a, b)
            self._results[key] = result
        return result

    def is_at_least_zero(self, size: Size) -> bool:
        """For the first shape, and by a guard for every other that the plan serves."""
        if not isinstance(size, OpenSize):
            return size >= 0
        holds = size.value >= 0
        guard = size if holds else -1 - size
        if size.lo < 0 <= size.hi and isinstance(guard, OpenSize) and guard not in self._guards:
            self._check_recording()
            self._guards[guard] = None
        return holds

    @property
    def guards(self) -> list[str]:
        return [f"{guard} >= 0" for guard in self._guards]

    def slot(self, size: Size) -> int:
        """The index of its value in what the finished tape evaluates."""
        if size not in self._slots:
            self._check_recording()
            terms = [self._term_slot(*term) for term in sorted(_terms_of(size).items())]
            while len(terms) > 1:
                terms.append(self._emit("add", terms.pop(), terms.pop()))
            self._slots[size] = terms[0]
        return self._slots[size]

    def finish(self) -> _native.Tape:
        """No guard or slot can be added afterwards."""
        guards = [self.slot(guard) for guard in self._guards]
        self._is_finished = True
        return _native.Tape(list(self._instructions), guards, len(self._names))

    def describe(self, index: int) -> str:
        operation, (a, b), *_ = self.atoms[index]
        if operation == "leaf":
            return self._names[estimate(a)]
        return f"({a} // {b})" if operation == "divide" else f"{operation}({a}, {b})"

    def _check_recording(self) -> None:
        if self._is_finished:
            raise RuntimeError("the tape is finished: read a size from the run's values instead")

    def _compute(self, operation: str, a: Size, b: Size) -> Size:
        if operation == "add":
            terms = dict(_terms_of(a))
            for product, coefficient in _terms_of(b).items():
                terms[product] = terms.get(product, 0) + coefficient
            return self._size(terms)
        if operation == "multiply":
            terms = {}
            for left, i in _terms_of(a).items():
                for right, j in _terms_of(b).items():
                    product = tuple(sorted(left + right))
                    terms[product] = terms.get(product, 0) + i * j
            return self._size(terms)
        return self._quotient(a, b) if operation == "divide" else self._extreme(operation, a, b)

    def _extreme(self, operation: str, a: Size, b: Size) -> Size:
        lo, hi = _bounds(a - b)
        if lo >= 0 or hi <= 0:
            return a if (hi <= 0) == (operation == "min") else b
        pick = min if operation == "min" else max
        lo, hi = map(pick, _bounds(a), _bounds(b))
        return self._new_atom(_Atom(operation, (a, b), pick(estimate(a), estimate(b)), lo, hi))

    def _quotient(self, a: Size, b: Size) -> Size:
        if b == 0:
            raise ZeroDivisionError("a size is divided by zero")
        if b < 0:
            return -a // -b
        whole, rest = self._whole_part(a, b)
        if not same(rest, a):
            return whole + rest // b
        corners = [x // max(y, 1) for x in _bounds(a) for y in _bounds(b)]
        lo, hi = min(corners), max(corners)
        if lo == hi:
            return lo
        return self._new_atom(_Atom("divide", (a, b), estimate(a) // estimate(b), lo, hi))

    def _whole_part(self, a: Size, b: Size) -> tuple[Size, Size]:
        """`whole` and `rest` such that `a = whole * b + rest`, by polynomial division."""
        if not isinstance(b, OpenSize):
            terms = _terms_of(a).items()
            whole = self._size({p: c // b for p, c in terms if c % b == 0 or not p})
            return whole, a - whole * b
        divisor, scale = _leading_term(b)
        whole, rest = 0, a
        while not same(rest, 0):
            product, coefficient = _leading_term(rest)
            if coefficient % scale or any(product.count(i) < divisor.count(i) for i in divisor):
                return 0, a
            left = list(product)
            for index in divisor:
                left.remove(index)
            term = self._size({tuple(left): coefficient // scale})
            whole, rest = whole + term, rest - term * b
        return whole, 0

    def _new_atom(self, atom: _Atom) -> OpenSize:
        self.atoms.append(atom)
        size = self._size({(len(self.atoms) - 1,): 1})
        assert isinstance(size, OpenSize)
        return size

    def _size(self, terms: _Terms) -> Size:
        terms = {product: coefficient for product, coefficient in terms.items() if coefficient}
        if not any(terms):
            return terms.get((), 0)
        key = frozenset(terms.items())
        if key not in self._sizes:
            self._sizes[key] = OpenSize(self, terms)
        return self._sizes[key]

    def _term_slot(self, product: _Product, coefficient: int) -> int:
        slot = self._emit("constant", coefficient, 0)
        for index in product:
            operation, (a, b), *_ = self.atoms[index]
            operands = (estimate(a), 0) if operation == "leaf" else (self.slot(a), self.slot(b))
            atom = self._emit(operation, *operands)
            slot = self._emit("multiply", slot, atom) if slot else atom
        return slot

    def _emit(self, operation: str, a: int, b: int) -> int:
        return self._instructions.setdefault((operation, a, b), len(self._instructions))


def _leading_term(size: Size) -> tuple[_Product, int]:
    return max(_terms_of(size).items(), key=lambda term: (len(term[0]), term[0]))
