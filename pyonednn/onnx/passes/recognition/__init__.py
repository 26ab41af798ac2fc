"""Finds the normalizations, activations and attentions that a specialized graph spells out.

The operators that name them load as the same spelling, so a model gives the same bits either way.
"""

from pyonednn.onnx.graph import Graph, Node
from pyonednn.onnx.passes.recognition.attention import as_attention
from pyonednn.onnx.passes.recognition.gated import as_gated
from pyonednn.onnx.passes.recognition.matcher import Matcher
from pyonednn.onnx.passes.recognition.normalization import as_normalization


def recognize(graph: Graph, as_written: bool) -> None:
    """Replaces each pattern's last node. The others stay only if something else reads them."""
    matcher = Matcher(graph, as_written)
    nodes: list[Node] = []
    for node in graph.nodes:
        for rule in (as_normalization, as_gated, as_attention) if node.op.primitive else ():
            matcher.begin(node)
            if result := rule(matcher, node):
                nodes += matcher.replacement(result)
                break
        else:
            nodes.append(node)
    graph.keep(nodes)
