"""The steps of a model's plan. Each is data, which serves any run that brings its frame."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from pyonednn import _native
from pyonednn.base.sizes import OpenSize, Tape
from pyonednn.execution.arguments import Tensor, ZeroPoints
from pyonednn.execution.primitive import Primitive, program_of
from pyonednn.onnx.graph import Node
from pyonednn.onnx.operators import MAP
from pyonednn.onnx.run.calls import PrimitiveCall, Tensors
from pyonednn.onnx.run.frame import Reference, RunFrame, reference
from pyonednn.onnx.run.placement import Place
from pyonednn.values.memory import Memory


class NativeSteps(NamedTuple):
    """Primitives in a row, which are one native call."""

    programs: list[_native.PlacedProgram]

    @staticmethod
    def of(call: PrimitiveCall, tape: Tape) -> "NativeSteps":
        operands: list[Any] = []
        for declared in call.pd._selection.signature.arguments:
            given = call.arguments[declared.name]
            if isinstance(given, Place):
                assert isinstance(declared, (Tensor, ZeroPoints))
                offset, nbytes = tape.slot(given.offset), tape.slot(declared.nbytes)
                is_written = isinstance(declared, Tensor) and declared.output
                operands.append(_native.Span(given.memory, offset, nbytes, is_written))
            else:
                operands.append(given._buffer if isinstance(given, Memory) else given)
        return NativeSteps([_native.PlacedProgram(program_of(call.pd), operands)])

    def run(self, frame: RunFrame) -> None:
        frame.native.run(self.programs)


class CheckedStep(NamedTuple):
    """A primitive that is called as users call one, so that it can log or be the reference."""

    primitive: Primitive
    arguments: Mapping[str, Reference | Memory]

    @staticmethod
    def of(call: PrimitiveCall, tape: Tape) -> "CheckedStep":
        arguments = {
            name: given if isinstance(given, Memory) else reference(given, tape)
            for name, given in call.arguments.items()
        }
        return CheckedStep(call.kind(call.pd), arguments)

    def run(self, frame: RunFrame) -> None:
        keywords: dict[str, Any] = {}
        for declared in self.primitive.pd._selection.signature.arguments:
            held = self.arguments[declared.name]
            value = held if isinstance(held, Memory) else frame.array(held)
            if declared.key is None:
                keywords[declared.keyword] = value
            elif declared.part is None:
                keywords.setdefault(declared.keyword, {})[declared.key] = value
            else:
                keywords.setdefault(declared.keyword, {}).setdefault(declared.key, []).append(value)
        self.primitive.execute(**keywords)


class NumpyStep(NamedTuple):
    node: Node
    inputs: list[Reference | None]
    outputs: list[Reference]
    slots: Mapping[OpenSize, int]
    """Those of the open sizes in the node's attrs."""

    @staticmethod
    def of(node: Node, tensors: Tensors, tape: Tape) -> "NumpyStep":
        inputs = node.arguments(lambda value: reference(tensors.find(value), tape))
        outputs = [reference(tensors.places[value], tape) for value in node.outputs]
        return NumpyStep(node, inputs, outputs, {size: tape.slot(size) for size in node.sizes})

    def run(self, frame: RunFrame) -> None:
        node, slots = self.node, self.slots
        inputs = [None if tensor is None else frame.array(tensor) for tensor in self.inputs]
        outputs = [frame.array(tensor) for tensor in self.outputs]
        size_of = (lambda size: frame.sizes[slots[size]]) if slots else None
        with node.blamed():
            results = inputs if node.op is MAP else node.evaluate(inputs, size_of)
        for output, result in zip(outputs, results, strict=True):
            output[...] = result


ModelStep: TypeAlias = NativeSteps | CheckedStep | NumpyStep
