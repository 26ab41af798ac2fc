"""`Session`: a model, an engine, and the plans for the input shapes that it saw last."""

import copy
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.execution.primitive import checked_engine
from pyonednn.onnx.graph import Array, Graph, TensorType, ValueId
from pyonednn.onnx.interface import NodeArg, Port, checked_feeds
from pyonednn.onnx.load import model_file
from pyonednn.onnx.passes import import_model, parameter_inputs, simplify
from pyonednn.onnx.plan import Plan
from pyonednn.onnx.weights import Weights, detach_weights
from pyonednn.values.engine import Engine
from pyonednn.values.value import reduce_to

MAX_PLANS = 8


class StepTime(NamedTuple):
    """One step of a run. `operator` lists the model's operators that it joins."""

    name: str
    operator: str
    implementation: str
    seconds: float


class _Feed(NamedTuple):
    """What a plan depends on: an input's type, and its bytes if it is a parameter."""

    type: TensorType
    content: bytes | None = None


class Session:
    """Runs an ONNX model, given as a path, as bytes or as an `onnx.ModelProto`.

    A model with static shapes is planned here, and any other at the first run with each shape.
    Several threads may call `run`. A pickle holds the model and the engine.
    """

    _inputs: list[Port]
    _outputs: list[NodeArg]
    _parameters: set[str]

    def __init__(self, model: model_file.ModelSource, engine: Engine | None = None) -> None:
        self._engine = checked_engine(engine)
        graph, weights = self._load(model)
        self._plans = functools.lru_cache(MAX_PLANS)(
            functools.partial(_plan, graph, weights, self._engine)
        )
        self._latest: Plan | None = None
        shapes = [(port.static_shape, port.dtype) for port in self._inputs]
        types = [TensorType(shape, dtype) for shape, dtype in shapes if shape is not None]
        self._is_static = len(types) == len(shapes) and not self._parameters
        if self._is_static:
            self._latest = self._plans(*map(_Feed, types))

    def _load(self, source: model_file.ModelSource) -> tuple[Graph, dict[ValueId, Weights]]:
        """The parsed file is gone when this returns, before the packed weights need the room."""
        model = model_file.read(source)
        graph, initializers = import_model(model)
        self._inputs = [Port.of(info) for info in model.graph.input if info.name in graph.inputs]
        self._outputs = [NodeArg.of_output(info) for info in model.graph.output]
        self._parameters = parameter_inputs(graph)
        weights = {}
        if not self._parameters:
            simplify(graph)
            weights = detach_weights(graph)
        held = {name: weights[v].array for name, v in initializers.items() if v in weights}
        self._model = model_file.StoredModel(model, held)
        return graph, weights

    @property
    def engine(self) -> Engine:
        return self._engine

    def get_inputs(self) -> list[NodeArg]:
        """What `run` must be fed. Initializers are not inputs."""
        return [port.described() for port in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        """As the model declares them, until a plan tells their types, and their static shapes."""
        if (plan := self._latest) is None:
            return copy.deepcopy(self._outputs)
        outputs = []
        for declared in self._outputs:
            shape, dtype = plan.graph.types[plan.graph.outputs[declared.name]]
            dims = tuple(map(int, shape)) if self._is_static else tuple(declared.shape)
            outputs.append(Port(declared.name, dtype, dims).described())
        return outputs

    def run(self, output_names: Sequence[str] | None, feeds: Mapping[str, Any]) -> list[Array]:
        """The named outputs, or all for None, as new row-major arrays."""
        known = [port.name for port in self._outputs]
        if output_names is not None and not (
            isinstance(output_names, (list, tuple))
            and all(isinstance(name, str) and name in known for name in output_names)
        ):
            raise invalid("output_names", output_names, f"None, or a list of some of {known}")
        plan, arrays = self._plan_for(feeds)
        return plan.run(arrays, output_names or known)

    def profile(self, feeds: Mapping[str, Any]) -> list[StepTime]:
        """Runs once, and times each step."""
        plan, arrays = self._plan_for(feeds)
        seconds: list[float] = []
        plan.run(arrays, (), seconds)
        return [
            StepTime(step.name, step.operator, step.implementation, time)
            for step, time in zip(plan.steps, seconds, strict=True)
        ]

    def explain(self, feeds: Mapping[str, Any] | None = None) -> str:
        """A line for each step, with its implementation.

        Without `feeds`, it is the latest run's plan. Before any run, a dynamic batch counts as 1,
        and any other dynamic dim as 224.
        """
        plan = self._latest if feeds is None else self._plan_for(feeds)[0]
        plan = plan or self._plans(*self._usual_feeds())
        rows = [(s.name, s.operator, s.implementation, s.result) for s in plan.steps]
        rows.insert(0, ("step", "operator", "implementation", "result"))
        widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in rows]
        return "\n".join([*lines, f"{plan.arena_size} bytes of buffers"])

    def _usual_feeds(self) -> list[_Feed]:
        feeds = []
        for name, dtype, dims in self._inputs:
            if dims is None or name in self._parameters:
                raise InvalidArguments(f"feeds: missing, and the plan depends on input {name!r}")
            shape = [d if isinstance(d, int) else 224 if i else 1 for i, d in enumerate(dims)]
            feeds.append(_Feed(TensorType(tuple(shape), dtype)))
        return feeds

    def _plan_for(self, feeds: Mapping[str, Any]) -> tuple[Plan, list[Array]]:
        """With the arrays that the plan is still to be fed."""
        key, arrays = [], []
        for port, array in zip(self._inputs, checked_feeds(feeds, self._inputs), strict=True):
            content = array.tobytes() if port.name in self._parameters else None
            key.append(_Feed(TensorType(array.shape, port.dtype), content))
            if content is None:
                arrays.append(array)
        self._latest = plan = self._plans(*key)
        return plan, arrays

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_to(Session, {"model": self._model.serialized(), "engine": self._engine})

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self._inputs, self._outputs))
        return f"<Session from {inputs} to {outputs} on {self._engine!r}>"


def _plan(model: Graph, weights: dict[ValueId, Weights], engine: Engine, *feeds: _Feed) -> Plan:
    graph = model.copy()
    for (name, value), ((shape, dtype), content) in zip(model.inputs.items(), feeds, strict=True):
        graph.types[value] = TensorType(shape, dtype)
        if content is not None:
            graph.add_constant(np.frombuffer(content, dtype).reshape(shape), value)
            del graph.inputs[name]
    if len(graph.inputs) < len(model.inputs):
        simplify(graph)
        weights = detach_weights(graph)
    return Plan(graph, weights, engine)
