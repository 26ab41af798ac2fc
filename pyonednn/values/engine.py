"""Where primitives run: a CPU, a cap on its instruction set, and a number of threads."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any

from pyonednn._native import Feature
from pyonednn.base.cores import usable_cores
from pyonednn.base.cpu import Cpu
from pyonednn.base.exporting import public
from pyonednn.base.isa import Isa, best_isa
from pyonednn.base.parsing import parse_choice, parse_int
from pyonednn.base.tuning import Tuning, for_vectors_of
from pyonednn.values.value import Value

MAX_THREADS = 1024

_ISA_VARIABLE = "PYONEDNN_MAX_CPU_ISA"
_THREADS_VARIABLE = "PYONEDNN_NUM_THREADS"


@public
class Engine(Value):
    """An immutable choice of instruction set and threads. A process may use several.

    `max_isa` only ever lowers the choice. It defaults to PYONEDNN_MAX_CPU_ISA, else to no cap.
    `threads` defaults to PYONEDNN_NUM_THREADS, else to the cores that this process may use.
    A pickle holds the arguments as given, so the defaults are those of the machine that loads it.
    """

    cpu: Cpu
    max_isa: Isa | None
    threads: int
    isa: Isa | None
    """The best instruction set in force; None where no code can be generated."""
    _invoker: Any
    """What makes the kernel calls; None is the hardware."""
    _given: dict[str, Any]

    def __init__(self, max_isa: str | None = None, threads: int | None = None) -> None:
        cap = None if max_isa is None else parse_choice("max_isa", max_isa, Isa)
        count = None if threads is None else parse_int("threads", threads, 1, MAX_THREADS)
        given = {"max_isa": cap, "threads": count}
        self._set(Cpu.host(), None, cap or _default_cap(), count or _default_threads(), given)

    @staticmethod
    def _with(cpu: Cpu, invoker: object, max_isa: str | None = None, threads: int = 1) -> Engine:
        """An engine for any CPU. It ignores the environment."""
        cap = None if max_isa is None else parse_choice("max_isa", max_isa, Isa)
        threads = parse_int("threads", threads, 1, MAX_THREADS)
        engine = Engine.__new__(Engine)
        engine._set(cpu, invoker, cap, threads, {"max_isa": cap, "threads": threads})
        return engine

    def _set(
        self, cpu: Cpu, invoker: object, cap: Isa | None, threads: int, given: dict[str, Any]
    ) -> None:
        self._freeze(
            (cpu, invoker, cap, threads),
            cpu=cpu,
            max_isa=cap,
            threads=threads,
            isa=best_isa(cpu.features & cap.features if cap else cpu.features),
            _invoker=invoker,
            _given=given,
        )

    @property
    def required_isa(self) -> Isa:
        """`isa`, for a planner: dispatch calls none where there is no ISA."""
        assert self.isa is not None
        return self.isa

    @cached_property
    def _features(self) -> int:
        """What kernels may use. No instruction set names VBMI, which goes with AVX-512's VNNI."""
        isa, vbmi = self.required_isa, self.cpu.features & Feature.avx512_vbmi
        return isa.features | (vbmi if isa.includes(Isa.avx512_core_vnni) else 0)

    @cached_property
    def tuning(self) -> Tuning:
        """The CPU's costs, for the instruction set in force."""
        return for_vectors_of(self.cpu.tuning, self.required_isa)

    @cached_property
    def _single(self) -> Engine:
        """This engine with one thread."""
        return Engine._with(self.cpu, self._invoker, self.max_isa)

    def why_not(self, isa: str) -> str | None:
        """Why code for `isa` may not run here, or None if it may."""
        isa = parse_choice("isa", isa, Isa)
        if isa.features & ~self.cpu.features:
            return f"the CPU lacks {isa}"
        if self.max_isa is not None and not self.max_isa.includes(isa):
            return f"max_isa={self.max_isa} excludes {isa}"
        return None

    def _request_amx(self) -> str | None:
        """Asks for permission, which only the hardware needs. Returns why it was denied."""
        from pyonednn import _native

        return _native.why_amx_is_denied() if self._invoker is None else None

    def capped(self, isa: str) -> Engine:
        """This engine, allowing only what `isa` includes too."""
        features = parse_choice("isa", isa, Isa).features
        cap = best_isa(features & self.max_isa.features if self.max_isa else features)
        engine = Engine.__new__(Engine)
        engine._set(self.cpu, self._invoker, cap, self.threads, self._given | {"max_isa": cap})
        return engine

    def _arguments(self) -> dict[str, Any]:
        return self._given

    def __repr__(self) -> str:
        return f"Engine(max_isa={self.max_isa!r}, threads={self.threads})"


def _default_cap() -> Isa | None:
    text = os.environ.get(_ISA_VARIABLE, "").strip()
    return None if text.lower() in ("", "default") else parse_choice(_ISA_VARIABLE, text, Isa)


def _default_threads() -> int:
    text = os.environ.get(_THREADS_VARIABLE, "").strip()
    if not text:
        return min(usable_cores(), MAX_THREADS)
    is_number = text.isdecimal() and len(text) < 10
    return parse_int(_THREADS_VARIABLE, int(text) if is_number else text, 1, MAX_THREADS)
