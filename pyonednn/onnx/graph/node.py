"""A node: one operator on some values, with what has been fused to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyonednn.base.errors import InvalidArguments, Unimplemented, printable
from pyonednn.base.sizes import OpenSize
from pyonednn.onnx.graph.operator import Operator
from pyonednn.onnx.graph.tensors import Array, Quantization, ValueId
from pyonednn.values.post_ops import Eltwise


class OperandStep(NamedTuple):
    """An epilogue's step with a second tensor: a binary algorithm, or "prelu"."""

    algorithm: str
    operand: ValueId
    quantization: Quantization | None = None
    """Only an addition takes one, and it then reads the operand from the node's own output."""


EpilogueStep: TypeAlias = Eltwise | OperandStep


class Rescaling(NamedTuple):
    """`f32(sum + offset) * scale`, with one of each for every channel of an int8 product."""

    scales: Array
    offsets: Array


class NodeRefusal(Unimplemented):
    """The records of some nodes cannot take them. The model may yet load without those records."""

    def __init__(self, message: str, origins: Iterable[Origin] = ()) -> None:
        super().__init__(message)
        self.origins = frozenset(origins)


class PastLimit(Unimplemented):
    """No other way is tried, since it would take far too long."""


class Origin(NamedTuple):
    """A node of the model. As a context manager, it takes the blame for errors."""

    name: str
    operator: str

    def __enter__(self) -> None:
        """Names the node in our own errors, and in those of NumPy about shapes and numbers.

        Import has checked each node's inputs and attributes, so any other error is a fault here.
        """

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Unimplemented):
            if isinstance(error, PastLimit):
                raise PastLimit(f"{self}: {error}") from None
            origins = error.origins if isinstance(error, NodeRefusal) else [self]
            raise NodeRefusal(f"{self}: {error}", origins) from None
        if isinstance(error, (ValueError, IndexError, ArithmeticError)):
            raise InvalidArguments(f"{self}: {error}") from error

    def __str__(self) -> str:
        return f"node '{printable(self.name)}' ({self.operator})"


@dataclass(eq=False, slots=True)
class Node:
    """`outputs = quantize(epilogue(op(dequantize(inputs))))`. It is replaced, never changed.

    An absent input is None. A parameter, such as Reshape's shape, is an attr: first the value that
    holds it, and from specialization on a list of that value's elements, which may be open sizes.
    """

    op: Operator
    inputs: tuple[ValueId | None, ...]
    outputs: tuple[ValueId, ...]
    origins: tuple[Origin, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    dequantize: Mapping[int, Quantization] = field(default_factory=dict)
    """By the input's position."""
    epilogue: tuple[EpilogueStep, ...] = ()
    quantize: Quantization | None = None
    rescaling: Rescaling | None = None
    """What comes before the epilogue."""
    table: Array | None = None
    """What each byte of the output then becomes, by its bits."""
    reads: list[ValueId] = field(init=False)
    """Its inputs, its parameters and its epilogue's operands."""

    def __post_init__(self) -> None:
        self.reads = [value for value in self.inputs if value]
        if ValueId in map(type, self.attrs.values()):
            self.reads += self.parameters.values()
        if self.epilogue:
            self.reads += [step.operand for step in self.epilogue if isinstance(step, OperandStep)]

    def input(self, position: int) -> ValueId:
        """An input that the operator cannot do without."""
        value = self.inputs[position]
        assert value is not None
        return value

    def optional(self, position: int) -> ValueId | None:
        return self.inputs[position] if position < len(self.inputs) else None

    @property
    def source(self) -> ValueId:
        return self.input(0)

    @property
    def output(self) -> ValueId:
        return self.outputs[0]

    @property
    def parameters(self) -> dict[str, ValueId]:
        """The attrs that are still values."""
        return {name: attr for name, attr in self.attrs.items() if isinstance(attr, ValueId)}

    @property
    def sizes(self) -> list[OpenSize]:
        """The open sizes in its attrs."""
        lists = (
            attr if isinstance(attr, (list, tuple)) else [attr] for attr in self.attrs.values()
        )
        return [item for items in lists for item in items if isinstance(item, OpenSize)]

    def attrs_at(self, size_of: Callable[[OpenSize], int]) -> dict[str, Any]:
        """Its attrs, with a number for each open size."""

        def resolved(attr: Any) -> Any:
            if isinstance(attr, (list, tuple)):
                return list(map(resolved, attr))
            return size_of(attr) if isinstance(attr, OpenSize) else attr

        return {name: resolved(attr) for name, attr in self.attrs.items()}

    def arguments(self, known_of: Callable[[ValueId], Any]) -> list[Any]:
        return [value and known_of(value) for value in self.inputs]

    def evaluate(
        self,
        arrays: Sequence[Array | None],
        size_of: Callable[[OpenSize], int] | None = None,
    ) -> list[Array]:
        """Its outputs, from NumPy. They may be views of `arrays`."""
        assert self.op.evaluate
        attrs = self.attrs_at(size_of) if size_of else self.attrs
        with np.errstate(all="ignore"):
            results = self.op.evaluate(*arrays, **attrs)
        return [np.asarray(r) for r in (results if isinstance(results, list) else [results])]

    def reading(self, position: int, value: ValueId, how: Quantization | None = None) -> Node:
        """This node with another input, which it dequantizes if told `how`."""
        inputs = (*self.inputs[:position], value, *self.inputs[position + 1 :])
        dequantize = {**self.dequantize, position: how} if how else self.dequantize
        return replace(self, inputs=inputs, dequantize=dequantize)

    def renamed(self, aliases: Mapping[ValueId, ValueId]) -> Node:
        """This node, reading for each value what `aliases` maps it to."""
        if aliases.keys().isdisjoint(self.reads):
            return self
        epilogue = [
            step._replace(operand=aliases.get(step.operand, step.operand))
            if isinstance(step, OperandStep)
            else step
            for step in self.epilogue
        ]
        return replace(
            self,
            inputs=tuple(value and aliases.get(value, value) for value in self.inputs),
            attrs={**self.attrs, **{n: aliases.get(v, v) for n, v in self.parameters.items()}},
            epilogue=tuple(epilogue),
        )

    def blamed(self) -> Origin:
        return self.origins[0]
