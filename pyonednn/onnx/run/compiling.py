"""Makes a plan: runs the passes on open sizes, places the tensors, and turns nodes into steps."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from pyonednn import _native
from pyonednn.base import buffers
from pyonednn.base.errors import printable
from pyonednn.base.garbage import collector_paused
from pyonednn.base.sizes import MAX_DIM, Size, Tape, estimate
from pyonednn.execution import dispatch, verbose
from pyonednn.onnx.graph import BYTES, F32, S32, Array, Graph, Node, Origin, TensorType, ValueId
from pyonednn.onnx.operators import MAP
from pyonednn.onnx.operators.sources import SIZES
from pyonednn.onnx.passes import fuse, specialize
from pyonednn.onnx.run.calls import PrimitiveCall, Tensors, apply_eltwise, primitive_call
from pyonednn.onnx.run.frame import reference
from pyonednn.onnx.run.holdings import Holdings
from pyonednn.onnx.run.interface import Port
from pyonednn.onnx.run.labels import OpenType, StepLabel
from pyonednn.onnx.run.placement import Place, place
from pyonednn.onnx.run.plan import ModelPlan
from pyonednn.onnx.run.steps import CheckedStep, ModelStep, NativeSteps, NumpyStep
from pyonednn.onnx.run.weights import Weights
from pyonednn.values.engine import Engine
from pyonednn.values.memory import Memory

# About what a step's loop nest, its code and its part of the tape take.
_BYTES_PER_STEP = 16 << 10


class Request(NamedTuple):
    """What one run tells a plan."""

    shapes: Sequence[tuple[int, ...]]
    """Of the inputs that the plan is fed."""
    constants: Mapping[ValueId, Array] = {}
    """The inputs that need a plan for each of their values."""
    sizes: Mapping[ValueId, Array] = {}
    """The inputs whose elements are sizes: each is a leaf, less its sign."""

    def key(self) -> tuple[Hashable, ...]:
        """What no guard can tell."""
        key: list[Hashable] = list(map(len, self.shapes))
        for value, array in self.constants.items():
            key.append((value, array.shape, array.tobytes()))
        for value, array in self.sizes.items():
            key.append((value, array.shape, *[factor for factor, _ in _factored(array)]))
        return tuple(key)


def _factored(sizes: Array) -> list[tuple[int, int]]:
    """Each as a factor and a leaf. One past all dims, such as a slice's open end, is all factor."""
    numbers = sizes.ravel().tolist()
    return [(n, 1) if abs(n) >= MAX_DIM else (-1 if n < 0 else 1, abs(n)) for n in numbers]


class Model(NamedTuple):
    """What all of a segment's plans are made from."""

    graph: Graph
    weights: Mapping[ValueId, Weights]
    inputs: Mapping[ValueId, Port]
    """Those that a plan is fed at each run."""
    as_written: bool

    def leaves(self, request: Request) -> list[int]:
        """The dims of the inputs' shapes that the model leaves open, and then the sizes."""
        pairs = zip(self.inputs.values(), request.shapes, strict=True)
        leaves = [shape[axis] for port, shape in pairs for axis in port.open_axes(len(shape))]
        return leaves + [leaf for array in request.sizes.values() for _, leaf in _factored(array)]


@collector_paused()
def compile_plan(model: Model, request: Request, engine: Engine) -> ModelPlan:
    """For the request's constants, and for its shapes and sizes at least."""
    graph, weights, tape = model.graph.copy(), model.weights, Tape()
    # The log states each problem with its sizes, and the reference knows no open ones.
    is_checked = bool(verbose.logged_events() or dispatch.why_no_code(engine))

    def leaf(number: int, name: str) -> Size:
        size = tape.leaf(number, name)
        return int(size) if is_checked else size

    named: dict[object, Size] = {}
    for (value, port), shape in zip(model.inputs.items(), request.shapes, strict=True):
        dims: list[Size] = list(shape)
        for axis in port.open_axes(len(shape)):
            size = leaf(shape[axis], f"{printable(port.name)}[{axis}]")
            # A reshape to another input's dims is a view only if equal dims are one size.
            name = port.dims and port.dims[axis]
            dims[axis] = named[name] if name and named.setdefault(name, size) == size else size
        graph.types[value] = TensorType(tuple(dims), port.dtype)
    graph.inputs = {name: value for name, value in graph.inputs.items() if value in model.inputs}
    for value, array in request.constants.items():
        graph.add_constant(array.copy(), value)
    for value, array in request.sizes.items():
        elements = [factor * leaf(number, "size") for factor, number in _factored(array)]
        elements = [n if abs(estimate(n)) < MAX_DIM else estimate(n) for n in elements]
        attrs = {"elements": elements, "shape": array.shape, "dtype": array.dtype}
        graph.nodes.insert(0, Node(SIZES, (), (value,), (Origin("sizes", "Input"),), attrs))
    specialize(graph)
    fuse(graph, functools.partial(apply_eltwise, engine), as_written=model.as_written)
    compiler = _Compiler(graph, weights, tape, engine, is_checked)
    key_bytes = sum(array.nbytes for array in request.constants.values())
    return compiler.finish(model.leaves(request), key_bytes)


class _Compiler:
    def __init__(
        self,
        graph: Graph,
        weights: Mapping[ValueId, Weights],
        tape: Tape,
        engine: Engine,
        is_checked: bool,
    ) -> None:
        self._graph, self._tape, self._engine, self._is_checked = graph, tape, engine, is_checked
        self._placement = place(graph, tape)
        self._tensors = Tensors(graph, weights, self._placement.places)
        self._steps: list[ModelStep] = []
        self._labels: list[StepLabel] = []
        self._held: list[Array] = list(graph.constants.values())
        self._setups: list[tuple[_native.PlacedProgram, int]] = []
        for node in self._placement.nodes:
            if any(all(graph.shape(value)) for value in node.outputs):
                with node.blamed():
                    self._add_step(node)

    def _add_step(self, node: Node) -> None:
        if node.op.primitive and self._graph.types[node.output].dtype in (F32, S32, *BYTES):
            call = primitive_call(node.op.primitive(node, self._graph), self._tensors, self._engine)
            step, implementation = self._primitive_step(call), call.pd.impl_info
        else:
            step, implementation = NumpyStep.of(node, self._tensors, self._tape), "numpy"
        self._steps.append(step)
        name, result = node.origins[0].name, self._open_type(node.output)
        op = None if isinstance(step, NumpyStep) else node.op
        reads = [self._open_type(value) for value in node.reads] if op else []
        self._labels.append(StepLabel(name, _operators(node), implementation, result, op, reads))

    def _primitive_step(self, call: PrimitiveCall) -> ModelStep:
        constants = {
            name: given._buffer if isinstance(given, Memory) else given
            for name, given in call.arguments.items()
            if not isinstance(given, Place)
        }
        self._held += constants.values()
        if self._is_checked or call.pd.impl_info == dispatch.REFERENCE:
            return CheckedStep.of(call, self._tape)
        step = NativeSteps.of(call, self._tape)
        schedule = call.pd._selection.plan.schedule
        if schedule.setup and schedule.setup_reads <= constants.keys():
            self._setups.append((step.programs[0], int(schedule.scratchpad.prepared_bytes)))
        return step

    def _open_type(self, value: ValueId) -> OpenType:
        shape, dtype = self._graph.types[value]
        return OpenType(tuple(map(self._tape.slot, shape)), dtype)

    def finish(self, leaves: Sequence[int], key_bytes: int) -> ModelPlan:
        values = self._graph.outputs.items()
        output_types = {name: self._open_type(value) for name, value in values}
        outputs = {name: reference(self._tensors.find(value), self._tape) for name, value in values}
        arena_slot = self._tape.slot(self._placement.arena_size)
        tape = self._tape.finish()
        sizes = tape.evaluate(leaves)
        if sizes is None:
            raise MemoryError("the plan's sizes pass 64 bits")
        self._run_setups(sizes)
        own_bytes = key_bytes + _BYTES_PER_STEP * (len(self._steps) + 1)
        return ModelPlan(
            tape=tape,
            steps=self._steps,
            labels=self._labels,
            arena_slot=arena_slot,
            output_types=output_types,
            outputs=outputs,
            results=self._placement.results,
            tables=self._placement.tables,
            holdings=Holdings(own_bytes, self._held),
        )

    def _run_setups(self, sizes: _native.Sizes) -> None:
        """Folds the scales and the compensation, which a lone primitive does at every call."""
        memory = buffers.allocate(sum(nbytes for _, nbytes in self._setups))
        self._held.append(memory)
        for program, nbytes in self._setups:
            program.prepare(memory[:nbytes], sizes)
            memory = memory[nbytes:]


def _operators(node: Node) -> str:
    """The model's operators that a step joins."""
    if node.op is MAP and not (node.dequantize or node.epilogue or node.quantize):
        return "Copy"
    operators = [origin.operator for origin in dict.fromkeys(node.origins)]
    if len(operators) > 1 or node.dequantize:  # What it reads and writes says the rest.
        operators = [op for op in operators if op != "QuantizeLinear"] or operators[:1]
    return "+".join(operators)
