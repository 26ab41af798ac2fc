"""PYONEDNN_VERBOSE: a line on standard error for each primitive that is created or executed.

The log is a batch file for `pyonednn bench`: the line of a convolution or a deconvolution states
its problem, and all else is in comments. The variable is read when a primitive is created. One that
was created while it was off holds the bare native binder, and so pays nothing.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pyonednn import _native
from pyonednn.base.errors import invalid
from pyonednn.execution.dispatch import Selection

VARIABLE = "PYONEDNN_VERBOSE"

_BOTH = ("create", "exec")
_EVENTS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("", "0", "none"), ()),
    **dict.fromkeys(("1", "2", "all"), _BOTH),
    **{event: (event,) for event in _BOTH},
}


class Subject(NamedTuple):
    """The primitive that a line is about, with the keywords that its descriptor was made from."""

    name: str
    selection: Selection
    keywords: Mapping[str, Any]


def logged_events() -> tuple[str, ...]:
    text = os.environ.get(VARIABLE, "")
    events = _EVENTS.get(text.strip().lower())
    if events is None:
        raise invalid(VARIABLE, text, "0, 1, create or exec")
    return events


def watch(
    binder: _native.Binder, subject: Callable[[], Subject], start: float
) -> _native.Binder | _Logging:
    """Logs a creation that began at `start`, and returns the binder for the primitive to keep."""
    events = logged_events()
    if not events:
        return binder
    seconds, log = time.perf_counter() - start, _Log(subject())
    if "create" in events:
        log.write("create", seconds)
    return _Logging(binder, log) if "exec" in events else binder


class _Log:
    """Writes the lines of one primitive."""

    def __init__(self, subject: Subject) -> None:
        name, selection, keywords = subject
        plan = selection.plan
        self._what = f"{name} {selection.impl_info} threads={plan.schedule.threads}"
        if name.startswith(("Convolution", "Deconvolution")):
            from pyonednn.benchdnn.case import Case  # Only those who log pay for this import.

            driver = "--conv" if name.startswith("Convolution") else "--deconv"
            self._problem = f"--reset {Case.of(plan.descs, keywords, driver)} "
            if driver != "--conv":  # A driver outlasts --reset, and other lines name none.
                self._problem += "--conv "
        else:
            self._problem = ""
            self._what += "".join(f" {tensor}=[{desc}]" for tensor, desc in plan.descs.items())

    def write(self, event: str, seconds: float) -> None:
        # One write, so that the lines of several threads do not mix.
        sys.stderr.write(f"{self._problem}# pyonednn {event} {self._what} {1e3 * seconds:.4f} ms\n")


class _Logging:
    """Stands in for a primitive's native binder."""

    def __init__(self, binder: _native.Binder, log: _Log) -> None:
        self._binder, self._log = binder, log

    def execute(self, arguments: dict[str, Any]) -> Any:
        return self._timed(lambda: self._binder.execute(arguments))

    def bind(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        bound = self._binder.bind(arguments)
        return lambda: self._timed(bound)

    def _timed(self, run: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = run()
        self._log.write("exec", time.perf_counter() - start)
        return result
