"""What a lowering adds nodes with. It refuses a node that does not fit the lowering's signature.

A lowering takes a node's inputs by position, and its attributes as keyword-only arguments.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, get_args

import numpy as np

from pyonednn.base.errors import InvalidArguments
from pyonednn.onnx import glue
from pyonednn.onnx.graph import Graph, Node, Origin, ValueId
from pyonednn.values.post_ops import Eltwise

Lowering: TypeAlias = Callable[..., ValueId | Sequence[ValueId]]
Input: TypeAlias = ValueId | None
"""One that a node may leave out."""

_T = TypeVar("_T")


@dataclass
class Builder:
    """Adds the nodes for one node of the model."""

    graph: Graph
    origin: Origin
    opset: int
    output_count: int

    def lower(self, lowering: Callable[..., _T], /, *inputs: Input, **attrs: Any) -> _T:
        check_arguments(lowering, (self, *inputs), attrs)
        return lowering(self, *inputs, **attrs)

    def add(self, op: str, /, *inputs: Input, **attrs: Any) -> ValueId:
        return self.add_with_outputs(op, 1, inputs, attrs)[0]

    def add_with_outputs(
        self, op: str, count: int, inputs: tuple[Input, ...], attrs: Mapping[str, Any]
    ) -> tuple[ValueId, ...]:
        if op in glue.OPERATORS:
            check_arguments(glue.OPERATORS[op], inputs, attrs)
        outputs = tuple(ValueId() for _ in range(count))
        self.graph.nodes.append(Node(op, inputs, outputs, (self.origin,), attrs))
        return outputs

    def constant(self, values: Any, dtype: Any = None) -> ValueId:
        return self.graph.add_constant(np.array(values, dtype))

    def function(self, x: ValueId, algorithm: str, *parameters: float) -> ValueId:
        epilogue = (Eltwise(algorithm, *parameters),)
        self.graph.nodes.append(Node("Map", (x,), (ValueId(),), (self.origin,), epilogue=epilogue))
        return self.graph.nodes[-1].output


_spec_of = functools.cache(inspect.getfullargspec)


def check_arguments(
    function: Callable[..., object], inputs: Sequence[object], attrs: Mapping[str, Any]
) -> None:
    """An input may be None where its parameter's default or annotation says so."""
    spec = _spec_of(function)
    surplus = len(inputs) - len(spec.args)
    if surplus > 0 and not spec.varargs:
        raise InvalidArguments(f"it has more inputs than the operator takes, by {surplus}")
    needed = spec.args[: len(spec.args) - len(spec.defaults or ())]
    rest = [(spec.varargs or "", value) for value in inputs[len(spec.args) :]]
    missing = needed[len(inputs) :] + [
        name
        for name, value in (*zip(needed, inputs, strict=False), *rest)
        if value is None and type(None) not in get_args(spec.annotations.get(name))
    ]
    if missing:
        raise InvalidArguments(f"its input {missing[0]!r} is missing")
    for name in attrs:
        if name not in spec.kwonlyargs and (name in spec.args or not spec.varkw):
            raise InvalidArguments(f"its attribute {name!r} is unknown")
    for name in spec.kwonlyargs:
        if name not in attrs and name not in (spec.kwonlydefaults or ()):
            raise InvalidArguments(f"its attribute {name!r} is missing")
