"""The output pipeline as a planner holds it: steps on views, until a call binds them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pyonednn._native import (
    BinaryStep,
    EltwiseStep,
    EpilogueConf,
    IntegerStep,
    OperandConf,
    StoreConf,
)
from pyonednn.base.sizes import same
from pyonednn.execution.schedule import Word
from pyonednn.planning.view import Frame, View, Words


class Accumulate(NamedTuple):
    """`v + operand * factor` in s32, modulo 2**32. It comes before any float step."""

    operand: View
    factor: View | None = None


class Combine(NamedTuple):
    """`v op ((f32(operand) - zero_point) * scale)`, for a binary algorithm or a prelu."""

    algorithm: str
    operand: View
    zero_point: View | None = None
    scale: View | None = None


class Activate(NamedTuple):
    """`f(v)`, for an eltwise algorithm."""

    algorithm: str
    alpha: float = 0.0
    beta: float = 0.0


Step = Accumulate | Combine | Activate


class Epilogue(NamedTuple):
    """Steps, then a store. All its views have the same axes."""

    dst: View
    steps: tuple[Step, ...] = ()
    zero_point: View | None = None
    round_down: bool = False
    bounded: bool = False
    """Whether every value is known to fit s32, which saves a clamp."""
    table: Word | None = None
    """The operand of a `Lookup`, through which the bytes go as they are stored."""

    def after(self, *steps: Step) -> Epilogue:
        """The same, with `steps` in front."""
        return self._replace(steps=(*steps, *self.steps))

    def views(self) -> list[View]:
        """dst comes first."""
        return [field for part in (self, *self.steps) for field in part if type(field) is View]

    def map(self, change: Callable[[View], View]) -> Epilogue:
        """Applies `change` to every view."""

        def changed(step: Any) -> Any:
            return step._make([change(field) if type(field) is View else field for field in step])

        steps = tuple(map(changed, self.steps))
        zero_point = self.zero_point and change(self.zero_point)
        return Epilogue(change(self.dst), steps, zero_point, *self[3:])

    def at(self, origin: Sequence[Word]) -> Epilogue:
        """Moves the origin of every view."""
        if all(same(index, 0) for index in origin):
            return self
        return self.map(lambda view: view.at(origin))

    def bind(self, frame: Frame, words: Words) -> EpilogueConf:
        """Describes the epilogue to a kernel, and adds its argument words."""
        steps = bind_steps(self.steps, "step", frame, words)
        dst = self.dst.bind("dst", frame, words)
        zero_point = _bind_optional(self.zero_point, "dst_zero_point", frame, words)
        if self.table is not None:
            words["table"] = self.table
        store = StoreConf(dst, zero_point, self.round_down, self.bounded, self.table is not None)
        return EpilogueConf(steps, store)


def bind_steps(
    steps: Sequence[Step], prefix: str, frame: Frame, words: Words
) -> list[IntegerStep | BinaryStep | EltwiseStep]:
    """Describes steps to a kernel, and adds their argument words, whose names have `prefix`."""
    confs: list[IntegerStep | BinaryStep | EltwiseStep] = []
    for position, step in enumerate(steps):
        name = f"{prefix}{position}"
        if isinstance(step, Activate):
            confs.append(EltwiseStep(step.algorithm, step.alpha, step.beta))
            continue
        operand = step.operand.bind(name, frame, words)
        if isinstance(step, Accumulate):
            factor = _bind_optional(step.factor, f"{name}_factor", frame, words)
            confs.append(IntegerStep(operand, factor))
        else:
            zero_point = _bind_optional(step.zero_point, f"{name}_zero_point", frame, words)
            scale = _bind_optional(step.scale, f"{name}_scale", frame, words)
            confs.append(BinaryStep(step.algorithm, operand, zero_point, scale))
    return confs


def _bind_optional(view: View | None, name: str, frame: Frame, words: Words) -> OperandConf | None:
    return None if view is None else view.bind(name, frame, words)
