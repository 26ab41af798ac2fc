"""Computes once what a graph computes several times, as exporters do with each layer's mask."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from pyonednn.onnx.graph import Graph, Node, ValueId


def share_repeated_nodes(graph: Graph) -> None:
    """Only NumPy's nodes and views are merged. They have no epilogues, so no bit changes."""
    aliases: dict[ValueId, ValueId] = {}
    firsts: dict[Hashable, Node] = {}
    nodes = []
    for node in graph.nodes:
        node = node.renamed(aliases)
        if not node.op.primitive:
            inputs = [_number_or_value(graph, value) for value in node.inputs]
            first = firsts.setdefault((node.op, _key([inputs, *node.attrs.items()])), node)
            if first is not node:
                aliases.update(zip(node.outputs, first.outputs, strict=True))
                continue
        nodes.append(node)
    graph.keep(nodes, aliases)


def _number_or_value(graph: Graph, value: ValueId | None) -> Any:
    constant = graph.constants.get(value) if value else None
    return constant if constant is not None and constant.size == 1 else value


def _key(item: Any) -> Hashable:
    """Equal for equal items. It compares no open size, which would make a guard."""
    if isinstance(item, (list, tuple)):
        return tuple(map(_key, item))
    if isinstance(item, np.ndarray) and item.size == 1:
        return item.dtype, item.shape, item.tobytes()
    return repr(item) if isinstance(item, (int, float, str, np.dtype)) else id(item)
