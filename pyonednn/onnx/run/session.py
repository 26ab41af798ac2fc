"""`Session`: a model and an engine, with the plans and the arenas that its runs share."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pyonednn._native import DefaultFloatEnvironment
from pyonednn.base.errors import InvalidArguments, invalid, printable
from pyonednn.execution.primitive import checked_engine
from pyonednn.onnx.graph import Array
from pyonednn.onnx.load import model_file
from pyonednn.onnx.passes import import_model, parameter_inputs, simplify
from pyonednn.onnx.run.arenas import Arenas
from pyonednn.onnx.run.compiling import Model, compile_plan
from pyonednn.onnx.run.interface import NodeArg, Port, checked_feeds, disagreement, listed
from pyonednn.onnx.run.plan import ModelPlan
from pyonednn.onnx.run.plan_cache import Covered, PlanCache
from pyonednn.onnx.run.weights import detach_weights
from pyonednn.values.engine import Engine
from pyonednn.values.value import reduce_to


class StepTime(NamedTuple):
    """One step of a run. `operator` lists the model's operators that it joins."""

    name: str
    operator: str
    implementation: str
    seconds: float


class Session:
    """Runs an ONNX model, given as a path, as bytes or as an `onnx.ModelProto`.

    A model with static shapes is planned here. Any other is planned at its first run, for all the
    shapes that it can. Several threads may call `run`. A pickle holds the model and the engine.
    """

    _inputs: list[Port]
    _outputs: list[NodeArg]

    def __init__(self, model: model_file.ModelSource, engine: Engine | None = None) -> None:
        self._engine = checked_engine(engine)
        self._plans, self._arenas = PlanCache(), Arenas()
        self._latest: Covered | None = None
        with DefaultFloatEnvironment():
            self._model = self._load(model)
            is_static = all(port.is_static for port in self._inputs)
            self._is_static = is_static and not self._model.parameters
            if self._is_static:
                self._latest = self._covering(self._usual_shapes())

    def _load(self, source: model_file.ModelSource) -> Model:
        """The parsed file is gone when this returns, before the packed weights need the room."""
        model = model_file.read(source)
        graph, initializers = import_model(model)
        self._inputs = [Port.of(info) for info in model.graph.input if info.name in graph.inputs]
        self._outputs = [NodeArg.of_output(info) for info in model.graph.output]
        parameters, weights = parameter_inputs(graph), {}
        if not parameters:
            simplify(graph)
            weights = detach_weights(graph)
        held = {name: weights[v].array for name, v in initializers.items() if v in weights}
        self._stored = model_file.StoredModel(model, held)
        return Model(
            graph,
            weights,
            [port for port in self._inputs if port.name not in parameters],
            [port for port in self._inputs if port.name in parameters],
        )

    @property
    def engine(self) -> Engine:
        return self._engine

    def get_inputs(self) -> list[NodeArg]:
        """What `run` must be fed. Initializers are not inputs."""
        return [port.described() for port in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        """As the model declares them, until a plan tells their types, and their static shapes."""
        if self._latest is None:
            return copy.deepcopy(self._outputs)
        plan, sizes = self._latest
        outputs = []
        for declared in self._outputs:
            found = plan.output_types[declared.name]
            dims = found.shape(sizes) if self._is_static else tuple(declared.shape)
            outputs.append(Port(declared.name, found.dtype, dims).described())
        return outputs

    def run(self, output_names: Sequence[str] | None, feeds: Mapping[str, Any]) -> list[Array]:
        """The named outputs, or all for None, as new row-major arrays."""
        known = [port.name for port in self._outputs]
        if output_names is not None and not (
            isinstance(output_names, (list, tuple))
            and all(isinstance(name, str) for name in output_names)
            and set(output_names) <= set(known)
        ):
            raise invalid(
                "output_names", output_names, f"None, or a list of some of {listed(known)}"
            )
        with DefaultFloatEnvironment():
            (plan, sizes), arrays = self._plan_for(feeds)
            return plan.run(sizes, arrays, self._arenas, output_names or known)

    def profile(self, feeds: Mapping[str, Any]) -> list[StepTime]:
        """Runs once, and times each step."""
        with DefaultFloatEnvironment():
            (plan, sizes), arrays = self._plan_for(feeds)
            times = plan.time_steps(sizes, arrays, self._arenas)
        return [
            StepTime(label.name, label.operator, label.implementation, seconds)
            for label, seconds in zip(plan.labels, times, strict=True)
        ]

    def explain(self, feeds: Mapping[str, Any] | None = None) -> str:
        """A line for each step, with its implementation.

        Without `feeds`, it is the latest run's plan. Before any run, a dynamic batch counts as 1,
        and any other dynamic dim as 224.
        """
        with DefaultFloatEnvironment():
            covered = self._latest if feeds is None else self._plan_for(feeds)[0]
            plan, sizes = covered or self._covering(self._usual_shapes())
        rows = [("step", "operator", "implementation", "result")]
        for name, operator, implementation, result in plan.labels:
            described = f"{'x'.join(map(str, result.shape(sizes)))} {result.dtype}".lstrip()
            rows.append((printable(name), operator, implementation, described))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, f"{sizes[plan.arena_slot]} bytes of buffers"])

    def _usual_shapes(self) -> list[tuple[int, ...]]:
        for port in self._inputs:
            if port.dims is None or port in self._model.parameters:
                raise InvalidArguments(
                    f"feeds: missing, and the plan depends on input '{printable(port.name)}'"
                )
        return [
            tuple(d if isinstance(d, int) else 224 if i else 1 for i, d in enumerate(dims or ()))
            for _, _, dims in self._inputs
        ]

    def _plan_for(self, feeds: Mapping[str, Any]) -> tuple[Covered, list[Array]]:
        """With the arrays that the plan is still to be fed."""
        given = checked_feeds(feeds, self._inputs)
        arrays = [given[port.name] for port in self._model.inputs]
        parameters = [given[port.name] for port in self._model.parameters]
        self._latest = covered = self._covering([array.shape for array in arrays], parameters)
        return covered, arrays

    def _covering(
        self, shapes: Sequence[tuple[int, ...]], parameters: Sequence[Array] = ()
    ) -> Covered:
        def make() -> ModelPlan:
            try:
                return compile_plan(self._model, shapes, parameters, self._engine)
            except InvalidArguments as error:
                if hint := disagreement(self._model.inputs, shapes):
                    raise InvalidArguments(f"{error}; {hint}") from None
                raise

        key = (*map(len, shapes), *[(array.shape, array.tobytes()) for array in parameters])
        return self._plans.get(key, self._model.leaves(shapes), make)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_to(Session, {"model": self._stored.serialized(), "engine": self._engine})

    def __repr__(self) -> str:
        inputs, outputs = (listed(p.name for p in ports) for ports in (self._inputs, self._outputs))
        return f"<Session from {inputs} to {outputs} on {self._engine!r}>"
