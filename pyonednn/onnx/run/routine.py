"""A graph that data cuts into parts: segments, and between them nodes that Python interprets."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from pyonednn.onnx.graph import Graph, Node, ValueId, bodies
from pyonednn.onnx.load.value_types import type_name
from pyonednn.onnx.passes import split
from pyonednn.onnx.run.interface import Port
from pyonednn.onnx.run.labels import StepTime
from pyonednn.onnx.run.plan import ModelPlan
from pyonednn.onnx.run.segment import Host, Row, Segment

UNREPRODUCIBLE = "not reproducible"

before_body: ContextVar[Callable[[], None]] = ContextVar("before_body", default=lambda: None)
"""Called at each turn of a Loop or Scan. By raising, it ends a run that might never end."""


def runnable(graph: Graph, ports: Mapping[ValueId, Port], host: Host) -> "Segment | Routine":
    """`ports` are those of the inputs that a caller feeds."""
    parts = split(graph, ports.keys())
    if parts and parts[0] is graph:
        return Segment(graph, ports, host)
    return Routine(
        graph,
        [
            Segment(part, ports, host)
            if isinstance(part, Graph)
            else _Interpreted(part, graph, host)
            for part in parts
        ],
    )


class _Interpreted:
    """One node, on whole values."""

    def __init__(self, node: Node, graph: Graph, host: Host) -> None:
        self.inputs = node.inputs
        self.outputs = {str(index): value for index, value in enumerate(node.outputs)}
        self._bodies = {n: runnable(body, {}, host) for n, body in bodies(node).items()}
        calls = {name: functools.partial(_call, body) for name, body in self._bodies.items()}
        self._op, self._origin, self._attrs = node.op, node.origins[0], {**node.attrs, **calls}
        way = "control flow" if calls else node.op.name if "." in node.op.name else "numpy"
        way += "" if node.op.is_reproducible else f", {UNREPRODUCIBLE}"
        known = graph.dtypes[node.output]
        result = str(known) if isinstance(known, np.dtype) else type_name(known)
        self._row = Row(*self._origin, way, result)

    def plans(self) -> list[ModelPlan]:
        return [plan for body in self._bodies.values() for plan in body.plans()]

    def run(
        self, values: Sequence[Any], names: Sequence[str], times: list[StepTime] | None = None
    ) -> list[Any]:
        start = time.perf_counter()
        with self._origin:
            results = self._op.interpreted(values, self._attrs)
        if times is not None:
            times.append(StepTime(*self._row[:3], time.perf_counter() - start))
        return results

    def explain(self) -> tuple[list[Row], int]:
        rows, nbytes = _explained(list(self._bodies.values()))
        return [self._row, *(row._replace(name=f"  {row.name}") for row in rows)], nbytes


def _call(body: "Segment | Routine", *values: Any) -> list[Any]:
    before_body.get()()
    return body.run(values, list(body.outputs))


class Routine:
    """It runs as a `Segment` does."""

    def __init__(self, graph: Graph, parts: Sequence[Segment | _Interpreted]) -> None:
        self.inputs, self.outputs = list(graph.inputs.values()), graph.outputs
        self.output_types = {name: graph.dtypes[value] for name, value in graph.outputs.items()}
        self._parts = parts
        self._segments = [part for part in parts if isinstance(part, Segment)]
        self.weights = {value: w for part in self._segments for value, w in part.weights.items()}
        last_uses = {v: i for i, part in enumerate(parts) for v in part.inputs if v}
        kept = {*last_uses, *graph.outputs.values()}
        self._constants = {v: array for v, array in graph.constants.items() if v in kept}
        self._spent: list[list[ValueId]] = [[] for _ in parts]
        for value in last_uses.keys() - graph.outputs.values():
            self._spent[last_uses[value]].append(value)

    def plans(self) -> list[ModelPlan]:
        return [plan for part in self._parts for plan in part.plans()]

    def plan_statically(self) -> None:
        for segment in self._segments:
            segment.plan_statically()

    def run(
        self, values: Sequence[Any], names: Sequence[str], times: list[StepTime] | None = None
    ) -> list[Any]:
        """The results may share memory with the inputs, the constants and each other."""
        known = self._constants | dict(zip(self.inputs, values, strict=True))
        for part, spent in zip(self._parts, self._spent, strict=True):
            arguments: list[Any] = [known[value] if value else None for value in part.inputs]
            results = part.run(arguments, list(part.outputs), times)
            known.update(zip(part.outputs.values(), results, strict=True))
            for value in spent:
                del known[value]
        return [known[self.outputs[name]] for name in names]

    def prepare(self, values: Sequence[Any]) -> None:
        """Only a run tells the later segments their shapes."""
        self.run(values, [])

    def explain(self) -> tuple[list[Row], int]:
        return _explained(self._parts)


def _explained(parts: Sequence[Segment | Routine | _Interpreted]) -> tuple[list[Row], int]:
    explained = [
        ([Row("...", "", "planned when it first runs", "")], 0)
        if isinstance(part, Segment) and not part.latest and part.unknown_input()
        else part.explain()
        for part in parts
    ]
    return [row for rows, _ in explained for row in rows], max((n for _, n in explained), default=0)
