"""Open sizes compute what integers would, for every shape that passes their guards."""

import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyonednn.base.integers import ceil_div
from pyonednn.base.sizes import Tape, estimate, maximum, minimum, same

OPERATIONS = [
    operator.add,
    operator.sub,
    operator.mul,
    minimum,
    maximum,
    lambda a, b: a // b if b else a,
    lambda a, b: a % b if b else a,
    lambda a, b: a * b // b if b else a,
    lambda a, b: a if a < b else b + 1,
    lambda a, b: a if a == b else b - 1,
]
SHAPES = st.lists(st.integers(0, 9), min_size=2, max_size=2)
PROGRAMS = st.lists(st.tuples(st.sampled_from(OPERATIONS), *[st.integers(0, 20)] * 2), max_size=5)


def computed(program, leaves):
    values = [*leaves, 2, -3]
    for operation, a, b in program:
        values.append(operation(values[a % len(values)], values[b % len(values)]))
    return values


@given(PROGRAMS, SHAPES, st.lists(SHAPES, max_size=8))
def test_a_tape_gives_what_integers_give(program, first, others):
    tape = Tape()
    sizes = computed(program, [tape.leaf(n, f"n{i}") for i, n in enumerate(first)])
    assert list(map(estimate, sizes)) == computed(program, first)
    slots, native = [tape.slot(size) for size in sizes], tape.finish()
    assert native.evaluate(first) is not None
    for shape in (first, *others):
        if (values := native.evaluate(shape)) is not None:
            assert [values[slot] for slot in slots] == computed(program, shape)


def test_arithmetic_leaves_no_guard():
    tape = Tape()
    batch, width = tape.leaf(1, "batch"), tape.leaf(320, "width")
    half = (width - 1) // 2 + 1
    assert same(half, ceil_div(width, 2))
    assert same(batch * 24 * half // (batch * half), 24)
    assert half > 0
    slot, native = tape.slot(minimum(batch * half, 100)), tape.finish()
    assert [native.evaluate(shape)[slot] for shape in ([3, 1], [2, 61], [9, 800])] == [3, 62, 100]


@pytest.mark.parametrize(
    ("use", "served"),
    [(lambda n: n > 3, [4, 5, 6]), (lambda n: n != 2, [1, 3, 4, 5, 6]), (range, [5])],
)
def test_a_comparison_is_a_guard(use, served):
    tape = Tape()
    assert use(tape.leaf(5, "n"))
    native = tape.finish()
    assert [n for n in range(7) if native.evaluate([n]) is not None] == served


def test_a_shape_that_overflows_is_not_served():
    tape = Tape()
    n = tape.leaf(5, "n")
    tape.slot(n * n * n)
    assert tape.finish().evaluate([2**30]) is None


def test_a_finished_tape_takes_no_guard():
    tape = Tape()
    n = tape.leaf(5, "n")
    tape.finish()
    with pytest.raises(RuntimeError, match="finished"):
        int(n)
