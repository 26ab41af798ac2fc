"""What an operator's `load` adds nodes with. Dtypes are known here, and shapes not yet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from pyonednn.base.errors import invalid
from pyonednn.onnx.graph.graph import Graph
from pyonednn.onnx.graph.node import Node, Origin
from pyonednn.onnx.graph.operator import Operator
from pyonednn.onnx.graph.signatures import check_arguments
from pyonednn.onnx.graph.tensors import ValueId, broadcast

Input: TypeAlias = ValueId | None
"""One that a node may leave out."""

_T = TypeVar("_T")


@dataclass
class Builder:
    """Adds the nodes for one node of the model."""

    graph: Graph
    dtypes: dict[ValueId, Any]
    origin: Origin
    opset: int
    output_count: int
    subgraph: Callable[[Any, Sequence[Any]], tuple[Graph, list[ValueId]]]
    """Imports a body, given its inputs' types. Also gives the outer values that it reads."""

    def load_all(self, op: Operator, /, *inputs: Input, **attrs: Any) -> Sequence[ValueId]:
        """The outputs of a node as a model writes it. One that does not fit `op` is refused."""
        if op.load:
            check_arguments(op.load, (self, *inputs), attrs)
            results = op.load(self, *inputs, **attrs)
            return [results] if isinstance(results, ValueId) else results
        for position, name in op.parameters.items():
            if position < len(inputs) and inputs[position]:
                attrs[name] = self.integers(inputs[position])
        inputs = tuple(x for position, x in enumerate(inputs) if position not in op.parameters)
        rule = op.interpret or (op.evaluate if op.shape is broadcast else op.shape)
        check_arguments(rule, inputs, attrs)
        return self.add_all(op, *inputs, **attrs)

    def load(self, op: Operator, /, *inputs: Input, **attrs: Any) -> ValueId:
        return self.load_all(op, *inputs, **attrs)[0]

    def add(self, op: Operator, /, *inputs: Input, **attrs: Any) -> ValueId:
        return self.append(Node(op, inputs, (ValueId(),), (self.origin,), attrs))

    def add_all(self, op: Operator, /, *inputs: Input, **attrs: Any) -> Sequence[ValueId]:
        """With as many outputs as its type rule gives."""
        dtype = op.dtype(*[value and self.dtypes[value] for value in inputs], **attrs)
        dtypes = dtype if isinstance(dtype, list) else [dtype]
        outputs = tuple([ValueId() for _ in dtypes])
        self.dtypes.update(zip(outputs, dtypes, strict=True))
        self.graph.nodes.append(Node(op, inputs, outputs, (self.origin,), attrs))
        return outputs

    def append(self, node: Node) -> ValueId:
        dtype = node.op.dtype(*node.arguments(self.dtypes.__getitem__), **node.attrs)
        for index, value in enumerate(node.outputs):
            self.dtypes[value] = dtype[index] if isinstance(dtype, list) else dtype
        self.graph.nodes.append(node)
        return node.output

    def constant(self, values: Any, dtype: Any = None) -> ValueId:
        value = self.graph.add_constant(np.asarray(values, dtype))
        self.dtypes[value] = self.graph.types[value].dtype
        return value

    def integers(self, value: Input) -> Input:
        """A parameter, checked. Exporters write an empty tensor of any type for an absent one."""
        known = self.graph.constants.get(value) if value else None
        if value and self.dtypes[value].kind not in "iu" and (known is None or known.size):
            raise invalid("a parameter's type", str(self.dtypes[value]), "integers")
        return value

    def described(self, kind: Callable[..., _T], /, **attrs: Any) -> _T:
        """The attributes as a dataclass."""
        check_arguments(kind, (kind,), attrs)
        return kind(**attrs)
