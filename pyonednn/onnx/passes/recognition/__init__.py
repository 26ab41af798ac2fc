"""Finds the normalizations, GELUs and attentions that a specialized graph spells out.

The operators that name them load as the same spelling, so a model gives the same bits either way.
"""

from pyonednn.onnx.graph import Graph, Node
from pyonednn.onnx.passes.recognition.gelu import as_gelu
from pyonednn.onnx.passes.recognition.match import Match
from pyonednn.onnx.passes.recognition.normalization import as_normalization


def recognize(graph: Graph) -> None:
    """Replaces each pattern's last node. The others stay only if something else reads them."""
    writers, readers = graph.writers(), graph.readers()
    nodes: list[Node] = []
    for node in graph.nodes:
        for rule in (as_normalization, as_gelu) if node.op.primitive else ():
            match = Match(graph, writers, node, readers[node.output])
            if result := rule(match, node):
                nodes += match.replacement(result)
                writers[node.output] = nodes[-1]
                break
        else:
            nodes.append(node)
    graph.keep(nodes)
