"""`Session`: a model and an engine, with the plans and the arenas that its runs share."""

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pyonednn._native import DefaultFloatEnvironment
from pyonednn.base.errors import ReproducibilityWarning, Unimplemented, invalid, printable
from pyonednn.base.garbage import collector_paused
from pyonednn.execution.primitive import checked_engine
from pyonednn.onnx.graph import NodeRefusal, Origin
from pyonednn.onnx.load import model_file
from pyonednn.onnx.passes import import_model, unreproducible
from pyonednn.onnx.run.arenas import Arenas
from pyonednn.onnx.run.interface import NodeArg, Port, checked_feeds, listed
from pyonednn.onnx.run.labels import StepTime
from pyonednn.onnx.run.routine import UNREPRODUCIBLE, Routine, runnable
from pyonednn.onnx.run.segment import Host, Row, Segment
from pyonednn.values.engine import Engine
from pyonednn.values.value import reduce_to

_T = TypeVar("_T")


class _Loaded(NamedTuple):
    runner: Segment | Routine
    declined: frozenset[Origin]
    """The nodes that pass over their records, which refused them only once they had shapes."""
    unreproducible: list[Origin]


class Session:
    """Runs an ONNX model, given as a path, as bytes or as an `onnx.ModelProto`.

    A model with static shapes is planned here. Any other is planned at its first run, for all the
    shapes that it can. Several threads may call `run`. A pickle holds the arguments.
    """

    _inputs: list[Port]
    _outputs: list[NodeArg]

    def __init__(
        self,
        model: model_file.ModelSource,
        engine: Engine | None = None,
        *,
        as_written: bool = False,
    ) -> None:
        """With `as_written`, every quantization in the model rounds, as ONNX defines it."""
        if not isinstance(as_written, (bool, np.bool_)):
            raise invalid("as_written", as_written, "True or False")
        self._host = Host(checked_engine(engine), Arenas(), bool(as_written))
        with DefaultFloatEnvironment():
            self._loaded = self._load(model, frozenset())
        self._with_runner(lambda runner: runner.plan_statically(), warned=())

    @collector_paused()
    def _load(self, source: model_file.ModelSource, declined: frozenset[Origin]) -> _Loaded:
        """The parsed file is gone when this returns, before the packed weights need the room."""
        model = model_file.read(source)
        while True:
            try:
                graph, initializers = import_model(model, declined)
                inputs = [Port.of(info) for info in model.graph.input if info.name in graph.inputs]
                origins = list(dict.fromkeys(unreproducible(graph)))
                ports = {graph.inputs[port.name]: port for port in inputs}
                runner = runnable(graph, ports, self._host)
                break
            except NodeRefusal as refusal:
                declined = _with_refused(declined, refusal)
        self._inputs = list(ports.values())
        self._outputs = [NodeArg.of_output(info) for info in model.graph.output]
        weights = runner.weights
        held = {name: weights[v].array for name, v in initializers.items() if v in weights}
        self._stored = model_file.StoredModel(model, held)
        return _Loaded(runner, declined, origins)

    def _with_runner(
        self, action: Callable[[Segment | Routine], _T], warned: Sequence[Origin] | None = None
    ) -> _T:
        """If a record refuses a node that now has its shapes, the model loads anew without it."""
        loaded = self._loaded
        warned = loaded.unreproducible if warned is None else warned
        with DefaultFloatEnvironment():
            while True:
                try:
                    result = action(loaded.runner)
                    break
                except NodeRefusal as refusal:
                    declined = _with_refused(loaded.declined, refusal)
                self._loaded = loaded = self._load(self._stored.serialized(), declined)
        if loaded.unreproducible is not warned and (new := _without(loaded.unreproducible, warned)):
            message = f"results may differ between CPUs, or are random, at {_named(new)}"
            warnings.warn(message, ReproducibilityWarning, stacklevel=3)
        return result

    @property
    def engine(self) -> Engine:
        return self._host.engine

    def get_inputs(self) -> list[NodeArg]:
        """What `run` must be fed. Initializers are not inputs."""
        return [port.described() for port in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        """As the model declares them, until a plan tells their types, and their static shapes."""
        runner = self._loaded.runner
        if isinstance(runner, Routine):
            types = runner.output_types
            return [Port(o.name, types[o.name], tuple(o.shape)).described() for o in self._outputs]
        if runner.latest is None:
            return copy.deepcopy(self._outputs)
        plan, sizes = runner.latest
        outputs = []
        for declared in self._outputs:
            found = plan.output_types[declared.name]
            dims = found.shape(sizes) if runner.is_static else tuple(declared.shape)
            outputs.append(Port(declared.name, found.dtype, dims).described())
        return outputs

    def run(self, output_names: Sequence[str] | None, feeds: Mapping[str, Any]) -> list[Any]:
        """The named outputs, or all for None, as new row-major arrays. A sequence is a list."""
        known = [port.name for port in self._outputs]
        if output_names is not None and not (
            isinstance(output_names, (list, tuple))
            and all(isinstance(name, str) for name in output_names)
            and set(output_names) <= set(known)
        ):
            raise invalid(
                "output_names", output_names, f"None, or a list of some of {listed(known)}"
            )
        values, names = self._checked(feeds), output_names or known
        results = self._with_runner(lambda runner: runner.run(values, names))
        return results if isinstance(self._loaded.runner, Segment) else list(map(_copied, results))

    def profile(self, feeds: Mapping[str, Any]) -> list[StepTime]:
        """Runs once, and times each step. An If, Loop or Scan is one step."""
        values = self._checked(feeds)

        def timed(runner: Segment | Routine) -> list[StepTime]:
            times: list[StepTime] = []
            runner.run(values, [], times)
            return times

        return self._with_runner(timed)

    def explain(self, feeds: Mapping[str, Any] | None = None) -> str:
        """A line for each step, with its implementation.

        Without `feeds`, it is the latest run's plan. Before any run, a dynamic batch counts as 1,
        and any other dynamic dim as 224.
        """
        if feeds is not None:
            self._with_runner(lambda runner: runner.prepare(self._checked(feeds)))
        steps, nbytes = self._with_runner(lambda runner: runner.explain())
        rows = [Row("step", "operator", "implementation", "result")]
        rows += [row._replace(name=printable(row.name)) for row in steps]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        if origins := self._loaded.unreproducible:
            lines.append(f"{UNREPRODUCIBLE}: {_named(origins)}")
        return "\n".join([*lines, f"{nbytes} bytes of buffers"])

    def _checked(self, feeds: Mapping[str, Any]) -> list[Any]:
        with DefaultFloatEnvironment():
            return checked_feeds(feeds, self._inputs)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = {"model": self._stored.serialized(), "engine": self.engine}
        return reduce_to(Session, arguments | {"as_written": self._host.as_written})

    def __repr__(self) -> str:
        inputs, outputs = (listed(p.name for p in ports) for ports in (self._inputs, self._outputs))
        manner = ", as written" if self._host.as_written else ""
        return f"<Session from {inputs} to {outputs} on {self.engine!r}{manner}>"


def _with_refused(declined: frozenset[Origin], refusal: NodeRefusal) -> frozenset[Origin]:
    if refusal.origins <= declined:
        raise Unimplemented(str(refusal)) from None
    return declined | refusal.origins


def _without(origins: Sequence[Origin], others: Sequence[Origin]) -> list[Origin]:
    return [origin for origin in origins if origin not in others]


def _named(origins: Sequence[Origin]) -> str:
    return ", ".join(map(str, origins))


def _copied(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_copied, value))
    return None if value is None else np.array(value, order="C")
