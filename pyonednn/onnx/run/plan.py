"""A model's steps and the places of its tensors, for every shape that passes the plan's guards."""

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyonednn import _native
from pyonednn.onnx.graph import Array
from pyonednn.onnx.run.arenas import Arenas
from pyonednn.onnx.run.frame import Reference, RunFrame
from pyonednn.onnx.run.holdings import Holdings
from pyonednn.onnx.run.labels import OpenType, StepLabel
from pyonednn.onnx.run.steps import ModelStep, NativeSteps


@dataclass(frozen=True, eq=False)
class ModelPlan:
    """It holds nothing of any run, so any number of threads may run it."""

    tape: _native.Tape
    steps: Sequence[ModelStep]
    labels: Sequence[StepLabel]
    arena_slot: int
    output_types: Mapping[str, OpenType]
    outputs: Mapping[str, Reference]
    results: Sequence[str]
    """The outputs that are memories of a run, in order. The others are copied at its end."""
    tables: Sequence[Array]
    """The constants that are memories of a run, since steps read views of them."""
    holdings: Holdings

    def run(
        self,
        sizes: _native.Sizes,
        feeds: Sequence[Array],
        arenas: Arenas,
        names: Sequence[str],
        seconds: list[float] | None = None,
    ) -> list[Array]:
        """New arrays of the named outputs. Given `seconds`, it adds each step's to them."""
        results = self._new_results(sizes)
        with arenas.lend(sizes[self.arena_slot]) as arena:
            frame = RunFrame(arena, [*feeds, *self.tables], results.values(), sizes)
            if seconds is None:
                for step in self._joined_steps:
                    step.run(frame)
            else:
                seconds += [_timed(step, frame) for step in self.steps]
            return [
                results.pop(name) if name in results else frame.array(self.outputs[name]).copy()
                for name in names
            ]

    def _new_results(self, sizes: _native.Sizes) -> dict[str, Array]:
        types = self.output_types
        return {n: np.empty(types[n].shape(sizes), types[n].dtype) for n in self.results}

    @cached_property
    def _joined_steps(self) -> list[ModelStep]:
        return list(_joined(self.steps))


def _timed(step: ModelStep, frame: RunFrame) -> float:
    start = time.perf_counter()
    step.run(frame)
    return time.perf_counter() - start


def _joined(steps: Sequence[ModelStep]) -> Iterator[ModelStep]:
    """Native steps in a row become one."""
    for kind, group in itertools.groupby(steps, type):
        if kind is NativeSteps:
            yield NativeSteps([p for s in group if isinstance(s, NativeSteps) for p in s.programs])
        else:
            yield from group
