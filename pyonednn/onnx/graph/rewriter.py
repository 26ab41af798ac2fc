"""What a graph's nodes are replaced with, once their inputs have types."""

from dataclasses import dataclass, field
from typing import Any

from pyonednn.onnx.graph.graph import Graph
from pyonednn.onnx.graph.node import Node, Origin
from pyonednn.onnx.graph.operator import Operator
from pyonednn.onnx.graph.tensors import ValueId


@dataclass
class Rewriter:
    """Collects the nodes that replace one node, and gives each its types at once."""

    graph: Graph
    origins: tuple[Origin, ...]
    nodes: list[Node] = field(default_factory=list)

    def add(self, op: Operator, /, *inputs: ValueId | None, **attrs: Any) -> ValueId:
        return self.append(Node(op, inputs, (ValueId(),), self.origins, attrs))

    def append(self, node: Node) -> ValueId:
        self.graph.infer(node)
        self.nodes.append(node)
        return node.output
