"""A graph in which no shape depends on data, with its plans."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyonednn.base.errors import InvalidArguments, printable
from pyonednn.onnx.graph import Array, Graph, ValueId
from pyonednn.onnx.passes import MOST_SIZES, decisive_inputs, simplify
from pyonednn.onnx.run.arenas import Arenas
from pyonednn.onnx.run.compiling import Model, Request, compile_plan
from pyonednn.onnx.run.interface import Port, disagreement
from pyonednn.onnx.run.labels import StepTime
from pyonednn.onnx.run.plan import ModelPlan
from pyonednn.onnx.run.plan_cache import Covered, PlanCache
from pyonednn.onnx.run.weights import detach_weights
from pyonednn.values.engine import Engine


class Row(NamedTuple):
    """A line of `explain`."""

    name: str
    operator: str
    implementation: str
    result: str


class Host(NamedTuple):
    """What all the segments of a session have in common."""

    engine: Engine
    arenas: Arenas
    as_written: bool


class Segment:
    """It is planned here if its shapes are static, and otherwise when it first runs."""

    def __init__(self, graph: Graph, ports: Mapping[ValueId, Port], host: Host) -> None:
        """An input that has none of the `ports` may have any shape."""
        self._engine, self._arenas, self._plans = host.engine, host.arenas, PlanCache()
        self.inputs, self.outputs = list(graph.inputs.values()), dict(graph.outputs)
        self._ports = {
            value: ports.get(value) or Port(name, graph.dtypes[value], None)
            for name, value in graph.inputs.items()
        }
        decisive = decisive_inputs(graph)
        simplify(graph)
        self.weights = detach_weights(graph)
        fed = {value: port for value, port in self._ports.items() if value not in decisive}
        self._model = Model(graph, self.weights, fed, host.as_written)
        self.is_static = not decisive and all(port.is_static for port in fed.values())
        self.latest: Covered | None = None

    def plans(self) -> list[ModelPlan]:
        return self._plans.plans()

    def plan_statically(self) -> None:
        if self.is_static:
            self.latest = self._covering(Request(self._usual_shapes()))

    def run(
        self, arrays: Sequence[Array], names: Sequence[str], times: list[StepTime] | None = None
    ) -> list[Array]:
        """New arrays of the named outputs. It adds to `times`, if given."""
        (plan, sizes), feeds = self._plan_for(arrays)
        seconds: list[float] | None = None if times is None else []
        results = plan.run(sizes, feeds, self._arenas, names, seconds)
        if times is not None and seconds:
            times += [label.timed(sizes, s) for label, s in zip(plan.labels, seconds, strict=True)]
        return results

    def prepare(self, arrays: Sequence[Array]) -> None:
        """Makes the plan for these inputs the latest."""
        self._plan_for(arrays)

    def explain(self) -> tuple[list[Row], int]:
        """The steps of the latest plan, or else of one for usual shapes, and its arena's bytes."""
        plan, sizes = self.latest or self._covering(Request(self._usual_shapes()))
        rows = [
            Row(
                name,
                operator,
                way,
                f"{'x'.join(map(str, result.shape(sizes)))} {result.dtype}".lstrip(),
            )
            for name, operator, way, result, *_ in plan.labels
        ]
        return rows, sizes[plan.arena_slot]

    def unknown_input(self) -> Port | None:
        """One without whose feed there can be no plan."""
        ports, fed = self._ports.items(), self._model.inputs
        return next((port for value, port in ports if port.dims is None or value not in fed), None)

    def _usual_shapes(self) -> list[tuple[int, ...]]:
        if port := self.unknown_input():
            raise InvalidArguments(
                f"feeds: missing, and the plan depends on input '{printable(port.name)}'"
            )
        return [
            tuple(d if isinstance(d, int) else 224 if i else 1 for i, d in enumerate(dims or ()))
            for _, _, dims in self._ports.values()
        ]

    def _plan_for(self, arrays: Sequence[Array]) -> tuple[Covered, Sequence[Array]]:
        """With the arrays that the plan is still to be fed."""
        constants: dict[ValueId, Array] = {}
        sizes: dict[ValueId, Array] = {}
        if len(self._model.inputs) < len(self.inputs):
            given = dict(zip(self.inputs, arrays, strict=True))
            arrays = [given.pop(value) for value in self._model.inputs]
            for value, array in given.items():
                is_sizes = array.dtype.kind == "i" and array.size <= MOST_SIZES
                (sizes if is_sizes else constants)[value] = array
        request = Request([array.shape for array in arrays], constants, sizes)
        self.latest = covered = self._covering(request)
        return covered, arrays

    def _covering(self, request: Request) -> Covered:
        def make() -> ModelPlan:
            try:
                return compile_plan(self._model, request, self._engine)
            except InvalidArguments as error:
                if hint := disagreement(list(self._model.inputs.values()), request.shapes):
                    raise InvalidArguments(f"{error}; {hint}") from None
                raise

        return self._plans.get(request.key(), self._model.leaves(request), make)
