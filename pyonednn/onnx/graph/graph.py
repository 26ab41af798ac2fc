"""The nodes of a model, and what is known of their values."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pyonednn.base.errors import Unimplemented
from pyonednn.onnx.graph.node import Node
from pyonednn.onnx.graph.tensors import F32, Array, Shape, TensorType, ValueId


def bodies(node: Node) -> dict[str, Graph]:
    """The attrs that are subgraphs."""
    return {name: attr for name, attr in node.attrs.items() if isinstance(attr, Graph)}


@dataclass
class Graph:
    """Nodes in an order in which they can run."""

    nodes: list[Node] = field(default_factory=list)
    inputs: dict[str, ValueId] = field(default_factory=dict)
    outputs: dict[str, ValueId] = field(default_factory=dict)
    constants: dict[ValueId, Array] = field(default_factory=dict)
    types: dict[ValueId, TensorType] = field(default_factory=dict)
    """Those of the constants, and from specialization on those of all values."""
    dtypes: dict[ValueId, Any] = field(default_factory=dict)
    """Of the values that import made: a dtype, or a `Container`. A body shares its graph's."""
    folding_budget: int = 0
    """The bytes that constant folding may still read or write."""
    _within_limits: set[TensorType] = field(default_factory=set)

    def copy(self) -> Graph:
        return Graph(**{name: copy.copy(part) for name, part in vars(self).items()})

    def add_constant(self, array: Any, value: ValueId | None = None) -> ValueId:
        value = value or ValueId()
        self.constants[value] = array = np.asarray(array)
        self.types[value] = TensorType(array.shape, array.dtype)
        return value

    def constant(self, value: ValueId) -> Array:
        """An input whose values a plan is made for."""
        if value not in self.constants:
            raise Unimplemented("a parameter that the model's layers compute is not supported")
        return self.constants[value]

    def shape(self, value: ValueId) -> Shape:
        return self.types[value].shape

    def infer(self, node: Node) -> None:
        """Finds the types of a node's outputs, and checks them before anything is that large."""
        dtypes = node.arguments(lambda value: self.types[value].dtype)
        for position in node.dequantize:
            dtypes[position] = F32
        dtype = node.op.dtype(*dtypes, **node.attrs)
        dtype = node.quantize.dtype if node.quantize else dtype
        shapes = node.op.shape(*node.arguments(self.shape), **node.attrs)
        for index, shape in enumerate(shapes if isinstance(shapes, list) else [shapes]):
            found = TensorType(shape, dtype[index] if isinstance(dtype, list) else dtype)
            if found not in self._within_limits:
                found.check_limits()
                self._within_limits.add(found)
            self.types[node.outputs[index]] = found

    def bound(self, node: Node, contents: Mapping[ValueId, Array] = {}) -> Node:
        """The node with its parameters as lists. Each is in `contents`, or else is a constant."""
        lists = {
            name: (contents[value] if value in contents else self.constant(value)).ravel().tolist()
            for name, value in node.parameters.items()
        }
        return replace(node, attrs={**node.attrs, **lists}) if lists else node

    def writers(self) -> dict[ValueId, Node]:
        return {value: node for node in self.nodes for value in node.outputs}

    def readers(self) -> defaultdict[ValueId, list[Node | None]]:
        """For each value, a node as often as it reads it. None stands for the caller."""
        readers: defaultdict[ValueId, list[Node | None]] = defaultdict(list)
        for node in self.nodes:
            for value in node.reads:
                readers[value].append(node)
        for value in self.outputs.values():
            readers[value].append(None)
        return readers

    def keep(self, nodes: Iterable[Node], aliases: Mapping[ValueId, ValueId] = {}) -> None:
        """Makes `nodes` the graph's, less the nodes and constants that no output needs.

        The outputs follow `aliases`, as the nodes must have done.
        """
        self.outputs = {name: aliases.get(value, value) for name, value in self.outputs.items()}
        needed, kept = set(self.outputs.values()), []
        for node in reversed(list(nodes)):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.reads)
                kept.append(node)
        self.nodes = kept[::-1]
        self.constants = {value: a for value, a in self.constants.items() if value in needed}
