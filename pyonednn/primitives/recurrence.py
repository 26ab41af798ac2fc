"""Recurrence: runs a cell along a sequence, as in an LSTM. It serves models, and is not public.

A cell is data: a few formulas, each a product or a pointwise pass that ends in an epilogue.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pyonednn import reference
from pyonednn.base.sizes import Size
from pyonednn.execution import primitive
from pyonednn.execution.arguments import Argument, Tensor
from pyonednn.execution.dispatch import Implementation, Plan
from pyonednn.execution.schedule import ScheduleBuilder, Word
from pyonednn.planning import elementwise
from pyonednn.planning.epilogue import Activate, Combine, Epilogue
from pyonednn.planning.gemm.arithmetic import Product, choose_panels
from pyonednn.planning.gemm.stage import multiply
from pyonednn.planning.layer import Layer, flattened
from pyonednn.planning.view import View
from pyonednn.reference.functions import apply_binary, apply_eltwise
from pyonednn.values.attributes import PrimitiveAttr
from pyonednn.values.data_types import DataType
from pyonednn.values.engine import Engine
from pyonednn.values.geometry import Axis
from pyonednn.values.memory import MemoryDesc
from pyonednn.values.post_ops import BinaryAlgorithm, Eltwise


class Columns(NamedTuple):
    """Of a matrix that has a row for each sequence. They are counted in units of the hidden size.

    The matrices are "input", the state "before" and "after", "work", and the shared "vector".
    """

    matrix: str
    first: int = 0
    width: int = 1


class Operand(NamedTuple):
    """`v op (columns * factor)`."""

    algorithm: str
    columns: Columns
    factor: Columns | None = None


class Formula(NamedTuple):
    """`target = steps(source)`, or with `gate` `steps(source @ weights.T)` from that gate on."""

    target: Columns
    source: Columns
    steps: tuple[Eltwise | Operand, ...]
    gate: int | None = None


@dataclass(frozen=True)
class RecurrenceProblem:
    tensors: tuple[tuple[str, MemoryDesc], ...]
    formulas: tuple[Formula, ...]
    reverse: bool

    def arguments(self, descs: Mapping[str, MemoryDesc], attr: PrimitiveAttr) -> Iterator[Argument]:
        return (Tensor(name, desc, output=name == "dst") for name, desc in self.tensors)

    def reference_descs(self) -> Mapping[str, MemoryDesc]:
        return dict(self.tensors)

    @property
    def hidden(self) -> int:
        return int(self.reference_descs()["weights"].dims[1])

    @property
    def work(self) -> int:
        """The number of its columns."""
        targets = [formula.target for formula in self.formulas]
        return self.hidden * max((t.first + t.width) * (t.matrix == "work") for t in targets)

    def times(self, turn: Word, length: Size) -> tuple[Word, Word, Word]:
        """The indices of a turn's input, and of its states before and after."""
        last = length - 1 - turn
        return (last, last + 1, last) if self.reverse else (turn, turn, turn + 1)

    @np.errstate(all="ignore")
    def run_reference(self, attr: PrimitiveAttr, src: Any, weights: Any, **given: Any) -> Any:
        (length, batch, _), hidden = src.shape, self.hidden
        states: Any = np.zeros(self.reference_descs()["dst"].dims, np.float32)
        start = states[-1 if self.reverse else 0]
        for index, first in enumerate(np.split(start, states.shape[2] // hidden, 1)):
            first[...] = given.get(f"state{index}", 0)
        matrices = {"work": np.zeros((batch, self.work), np.float32), "vector": given.get("vector")}

        def find(columns: Columns) -> Any:
            whole: Any = matrices[columns.matrix]
            return whole[:, columns.first * hidden :][:, : columns.width * hidden]

        for turn in range(length):
            now, before, after = self.times(turn, length)
            matrices |= {"input": src[now], "before": states[before], "after": states[after]}
            for formula in self.formulas:
                _evaluate(formula, find, weights)
        return states


def _evaluate(formula: Formula, find: Callable[[Columns], Any], weights: Any) -> None:
    v, target = find(formula.source), find(formula.target)
    if formula.gate is not None:
        rows = weights[formula.gate * v.shape[1] :][: target.shape[1]]
        v = reference.matmul(v, rows.T, dtype=np.float32)
    for step in formula.steps:
        if isinstance(step, Operand):
            operand = find(step.columns) * (find(step.factor) if step.factor else 1)
            v = apply_binary(BinaryAlgorithm(step.algorithm), v, operand)
        else:
            v = apply_eltwise(step, v)
    target[...] = v


class _Planner:
    def __init__(self, s: ScheduleBuilder, problem: RecurrenceProblem) -> None:
        self._s, self._problem, self._hidden = s, problem, problem.hidden
        self._tensors = {name: View.of(s.buffer(name), desc) for name, desc in problem.tensors}
        self._length, self._batch, _ = problem.reference_descs()["src"].dims
        self._matrices = {"work": View.scratch(s, "work", "f32", (self._batch, problem.work))}
        if vector := self._tensors.get("vector"):
            self._matrices["vector"] = vector

    def record(self) -> None:
        s, problem = self._s, self._problem
        passes = [self._pass_for(formula) for formula in problem.formulas]
        self._start()
        with s.loop(self._length) as turn:
            now, before, after = problem.times(turn, self._length)
            self._matrices["input"] = self._at("src", now)
            self._matrices |= {"before": self._at("dst", before), "after": self._at("dst", after)}
            for formula, record in zip(problem.formulas, passes, strict=True):
                record(self._find(formula.source), self._epilogue(formula))

    def _at(self, tensor: str, time: Word) -> View:
        return self._tensors[tensor].at((time, 0, 0)).with_axes((1, 2))

    def _find(self, columns: Columns) -> View:
        return self._matrices[columns.matrix].at((0, columns.first * self._hidden))

    def _start(self) -> None:
        first = self._at("dst", self._problem.times(0, self._length)[1])
        for index in range(self._problem.reference_descs()["dst"].dims[2] // self._hidden):
            given = self._tensors.get(f"state{index}") or View.constant(self._s, "f32", 0, 2)
            part = first.at((0, index * self._hidden))
            elementwise.copy(self._s, (self._batch, self._hidden), given, part)

    def _epilogue(self, formula: Formula) -> Epilogue:
        def bound(step: Eltwise | Operand) -> Activate | Combine:
            if not isinstance(step, Operand):
                return Activate(step.algorithm, step.alpha, step.beta)
            factor = self._find(step.factor) if step.factor else None
            return Combine(step.algorithm, self._find(step.columns), scale=factor)

        return Epilogue(self._find(formula.target), tuple(map(bound, formula.steps)))

    def _pass_for(self, formula: Formula) -> Callable[[View, Epilogue], None]:
        """It packs a product's weights at once, ahead of the loop."""
        s, outputs = self._s, formula.target.width * self._hidden
        if formula.gate is None:
            return lambda src, end: elementwise.apply(s, (self._batch, outputs), src, end)
        product = Product(DataType.f32, DataType.f32, PrimitiveAttr(), 1, outputs, self._hidden)
        panels, rows = choose_panels(s.isa, product), (Axis.pointwise(self._batch),)
        with s.once():
            packed = s.scratch("packed_weights", panels.size)
            panels.pack(s, self._tensors["weights"].at((formula.gate * self._hidden, 0)), packed)

        def record(src: View, end: Epilogue) -> None:
            multiply(s, flattened(Layer(rows, src, end)), product, panels, packed)

        return record


def init_conf(problem: RecurrenceProblem, attr: PrimitiveAttr, engine: Engine) -> Plan:
    s = ScheduleBuilder(engine)
    _Planner(s, problem).record()
    return Plan(problem.reference_descs(), s.finish())


IMPLEMENTATIONS = (Implementation("recurrence", init_conf),)


class Recurrence(primitive.Primitive):
    """dst gets every state, from the given one on. With `reverse`, that one is its last."""

    class PrimitiveDesc(primitive.PrimitiveDesc):
        """Of f32, for G gates and S states of H elements each, and without attributes:

        src (T, N, G * H), weights (G * H, H) and dst (T + 1, N, S * H). The one row `vector` may be
        absent, and so may each first state, `state0` and so on, of (N, H). It is then 0.
        """

        def __init__(
            self,
            *,
            formulas: tuple[Formula, ...],
            reverse: bool,
            attr: PrimitiveAttr,
            engine: Engine,
            **tensors: MemoryDesc,
        ) -> None:
            problem = RecurrenceProblem(tuple(tensors.items()), formulas, reverse)
            super().__init__(problem, IMPLEMENTATIONS, attr, engine)
