"""Times schedules in the core's cycles: whole, or just some of their kernels."""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from benchmarks.peak import clock_hertz
from pyonednn import _native
from pyonednn.execution.primitive import PrimitiveDesc, _program
from pyonednn.execution.schedule import Schedule
from pyonednn.execution.signature import Signature

_RETURN = b"\xc3"
_ROUND_SECONDS = 0.002


class Job(NamedTuple):
    """A schedule with its arguments."""

    schedule: Schedule
    signature: Signature
    arguments: Mapping[str, Any]

    @staticmethod
    def of(pd: PrimitiveDesc, **arguments: Any) -> "Job":
        return Job(pd._selection.plan.schedule, pd._selection.signature, arguments)

    def bound(self, invoker: object = None) -> Callable[[], Any]:
        program = _program(self.schedule, self.signature, invoker)
        return _native.Binder(self.signature, program).bind(dict(self.arguments))

    def only(self, *names: str) -> "Job":
        """The same loops and calls, in which every other kernel returns at once."""
        kernels = self.schedule.kernels
        if missing := set(names) - {kernel.name for kernel in kernels}:
            raise LookupError(f"the plan does not call {', '.join(sorted(missing))}")
        muted = tuple(
            k if k.name in names else _native.KernelSpec("muted", k.isa, k.words, _RETURN)
            for k in kernels
        )
        return self._replace(schedule=dataclasses.replace(self.schedule, kernels=muted))

    def calls(self) -> int:
        """How many calls of kernels one run makes."""
        seen: list[object] = []
        self.bound(lambda *call: seen.append(call))()
        return len(seen)


class Stopwatch:
    """Gives each timing about `seconds`, and keeps its best run."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    def cycles(self, *jobs: Job) -> Sequence[float]:
        """The jobs and the clock's own measurement take turns, so they meet the same conditions."""
        runs = [job.bound() for job in jobs]
        best, hertz = [math.inf] * len(runs), 0.0
        end = time.perf_counter() + self._seconds
        while not hertz or time.perf_counter() < end:
            best = [min(old, _best_seconds(run)) for old, run in zip(best, runs, strict=True)]
            hertz = max(hertz, clock_hertz())
        return [seconds * hertz for seconds in best]

    def difference(self, job: Job, baseline: Job) -> float:
        more, less = self.cycles(job, baseline)
        return more - less

    def in_kernels(self, job: Job, *names: str) -> float:
        """The cycles inside the kernels of these names."""
        return self.difference(job.only(*names), job.only())


def _best_seconds(run: Callable[[], Any]) -> float:
    run()  # It brings back to the caches what the other jobs displaced.
    best, end = math.inf, time.perf_counter() + _ROUND_SECONDS
    while best == math.inf or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        best = min(best, time.perf_counter() - start)
    return best
