"""A session's plans: which of them covers a request, and which go when they take too much room."""

import itertools
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyonednn import _native
from pyonednn.onnx.run.plan import ModelPlan

MAX_BYTES = 64 << 20
"""What older plans may hold besides all that the newest one holds."""


class Covered(NamedTuple):
    """A plan, and its sizes for one shape."""

    plan: ModelPlan
    sizes: _native.Sizes


@dataclass(eq=False)
class _Entry:
    key: Hashable
    plan: ModelPlan
    last_use: int


class PlanCache:
    """Any number of threads may use it. One plans at a time, and finding a plan takes no lock."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, list[_Entry]] = {}  # Replaced whole, and never changed.
        self._clock = itertools.count()
        # One for each process, since a fork leaves behind the thread that would release it.
        self._locks: dict[int, threading.RLock] = {}

    def plans(self) -> list[ModelPlan]:
        return [entry.plan for entries in self._entries.values() for entry in entries]

    def get(self, key: Hashable, leaves: Sequence[int], make: Callable[[], ModelPlan]) -> Covered:
        """A plan of this `key` whose guards pass `leaves`. If there is none, `make` makes it."""
        if covered := self._find(key, leaves):
            return covered
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            if covered := self._find(key, leaves):  # Another thread has made it meanwhile.
                return covered
            plan = make()
            sizes = plan.tape.evaluate(leaves)
            assert sizes is not None
            self._add(_Entry(key, plan, next(self._clock)))
            return Covered(plan, sizes)

    def _find(self, key: Hashable, leaves: Sequence[int]) -> Covered | None:
        for entry in self._entries.get(key, ()):
            if (sizes := entry.plan.tape.evaluate(leaves)) is not None:
                entry.last_use = next(self._clock)
                return Covered(entry.plan, sizes)
        return None

    def _add(self, newest: _Entry) -> None:
        """Keeps the plans used last, for as long as they fit. What they share counts once."""
        older = sorted(itertools.chain(*self._entries.values()), key=lambda e: -e.last_use)
        kept = {newest.key: [newest]}
        counted, total = newest.plan.holdings.blocks(), 0
        for entry in older:
            blocks = entry.plan.holdings.blocks()
            total += sum(block.nbytes for block in blocks - counted)
            if total > MAX_BYTES:
                break
            counted |= blocks
            kept.setdefault(entry.key, []).append(entry)
        self._entries = kept
