"""A graph made ready for one set of input shapes: a run is a list of bound calls."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pyonednn.base import buffers
from pyonednn.onnx.graph import Array, Graph, ValueId
from pyonednn.onnx.passes import fuse, specialize
from pyonednn.onnx.placement import place
from pyonednn.onnx.steps import Step, make_step
from pyonednn.onnx.weights import Weights
from pyonednn.values.engine import Engine


class _Workspace(NamedTuple):
    """An arena, and the steps bound to it. It serves one run at a time."""

    inputs: list[Array]
    calls: list[Callable[[], object]]
    outputs: dict[str, Array]


class Plan:
    """Any number of threads may run it. It keeps as many workspaces as ever ran at once."""

    def __init__(self, graph: Graph, weights: dict[ValueId, Weights], engine: Engine) -> None:
        """Takes over `graph`, which is simplified, and has the types of its inputs."""
        specialize(graph)
        fuse(graph)
        self.graph, self._placement = graph, place(graph)
        self.weights = weights
        self.arena_size = self._placement.size
        arrays = self._new_arrays()
        self.steps: list[Step] = []
        calls = []
        for node in self._placement.nodes:
            if any(arrays[value].size for value in node.outputs):
                with node.blamed():
                    self.steps.append(make_step(graph, weights, node, arrays, engine))
                    calls.append(self.steps[-1].bind(arrays))
        self._idle = [self._workspace(arrays, calls)]

    def run(
        self, feeds: Sequence[Array], names: Sequence[str], seconds: list[float] | None = None
    ) -> list[Array]:
        """New arrays of the named outputs. Each step's time is appended to `seconds`."""
        try:
            workspace = self._idle.pop()
        except IndexError:
            arrays = self._new_arrays()
            workspace = self._workspace(arrays, [step.bind(arrays) for step in self.steps])
        try:
            for array, feed in zip(workspace.inputs, feeds, strict=True):
                array[...] = feed
            if seconds is None:
                for call in workspace.calls:
                    call()
            else:
                seconds += map(_timed, workspace.calls)
            return [workspace.outputs[name].copy() for name in names]
        finally:
            self._idle.append(workspace)

    def _new_arrays(self) -> dict[ValueId, Array]:
        arena = buffers.allocate(self.arena_size)
        places = self._placement.places
        return self.graph.constants | {value: at.view(arena) for value, at in places.items()}

    def _workspace(
        self, arrays: dict[ValueId, Array], calls: list[Callable[[], object]]
    ) -> _Workspace:
        inputs = [arrays[value] for value in self.graph.inputs.values()]
        return _Workspace(inputs, calls, {n: arrays[v] for n, v in self.graph.outputs.items()})


def _timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
