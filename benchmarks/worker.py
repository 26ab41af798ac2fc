"""One side of a race of primitives: a process that holds one library, and times its workloads.

Both sides run this same code, so that racing the peer against itself tests the whole method.
Like `onednn`, this module leaves NumPy to be imported after the library.
"""

from __future__ import annotations

import os
import statistics
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from benchmarks.onednn import OneDnn
from benchmarks.process import Process, pin_threads, time_call, time_calls

if TYPE_CHECKING:
    import pyonednn as dnn
    from benchmarks.workload import Array, Prepared, Workload

TURN_SECONDS = 0.003
# A call this long gains under 1% from warm caches and waking threads, and needs no warm-up.
LONG_CALL_SECONDS = 0.015

# The state of a worker process.
_library: OneDnn | dnn.Engine
_prepared: dict[Workload, Prepared] = {}


class FirstRun(NamedTuple):
    implementation: str
    outputs: list[Array]


class Worker(Process):
    """Runs oneDNN from the prefix `peer`, or pyonednn when that is None."""

    def __init__(self, threads: int, max_isa: str | None, peer: Path | None = None) -> None:
        library = peer and peer.resolve() / "lib/libdnnl.so"
        if library and not library.exists():
            raise FileNotFoundError(f"{library} is missing: run `make bench`, or pass --peer")
        super().__init__(threads)
        self.name, self.isa = self.call(_load, threads, max_isa, library)

    def prepare(self, workload: Workload) -> FirstRun:
        return self.call(_prepare, workload, self.cores)

    def take_turn(self, workload: Workload) -> float:
        """Seconds for one call of a prepared workload."""
        return self.call(_take_turn, workload)

    def release(self) -> None:
        self.call(_release)


def _load(threads: int, max_isa: str | None, library: Path | None) -> tuple[str, str]:
    global _library
    if library:
        os.environ["OMP_NUM_THREADS"] = str(threads)
        os.environ["ONEDNN_MAX_CPU_ISA"] = (max_isa or "default").upper()
        _library = OneDnn(library)
        return f"oneDNN {_library.version}", _library.isa

    import pyonednn as dnn

    _library = dnn.Engine(max_isa=max_isa, threads=threads)
    return "pyonednn", str(_library.isa)


def _prepare(workload: Workload, cores: tuple[int, ...]) -> FirstRun:
    # Threads that start now inherit this, and the last workload left the caller on one core.
    os.sched_setaffinity(0, cores)
    if isinstance(_library, OneDnn):
        prepared = workload.on_onednn(_library)
    else:
        prepared = workload.on_pyonednn(_library)
    _prepared[workload] = prepared
    prepared.run()
    pin_threads(cores)
    return FirstRun(prepared.implementation, prepared.outputs())


def _release() -> None:
    _prepared.clear()


def _take_turn(workload: Workload) -> float:
    run = _prepared[workload].run
    first = time_call(run)
    return first if first >= LONG_CALL_SECONDS else statistics.median(time_calls(run, TURN_SECONDS))
