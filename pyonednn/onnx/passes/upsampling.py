"""Maps an upsampled tensor before it is repeated: less work, one pass fewer, and the same bits."""

from dataclasses import replace

from pyonednn.onnx.graph import Graph, Node, ValueId
from pyonednn.onnx.operators.pointwise import LOOKUP, MAP
from pyonednn.onnx.operators.views import EXPAND, RESHAPE

_REPETITION = (RESHAPE, EXPAND, RESHAPE)  # What a nearest Resize by whole factors is lowered to.


def map_before_repeating(graph: Graph) -> None:
    writers, readers = graph.writers(), graph.readers()
    nodes = []
    for node in graph.nodes:
        steps: list[Node] = []
        value = node.source if _maps_all_alike(node) else None
        for op in reversed(_REPETITION):
            step = writers.get(value) if value and len(readers[value]) == 1 else None
            if not (step and step.op is op):
                nodes.append(node)
                break
            steps.insert(0, step)
            value = step.source
        else:
            nodes += _in_a_row(graph, [node, *steps], steps[0].source, node.output)
    graph.keep(nodes)


def _maps_all_alike(node: Node) -> bool:
    if node.op not in (MAP, LOOKUP) or len(node.reads) > 1:
        return False
    hows = [*node.dequantize.values(), node.quantize]
    return all(how is None or how.is_per_tensor for how in hows)


def _in_a_row(graph: Graph, nodes: list[Node], first: ValueId, last: ValueId) -> list[Node]:
    """The map, which comes first, gives its type to the views behind it."""
    row: list[Node] = []
    for node in nodes:
        source, result = row[-1].output if row else first, ValueId()
        shape = graph.shape(node.output if row else first)
        graph.types[result] = graph.types[last]._replace(shape=shape)
        row.append(replace(node.reading(0, source), outputs=(result,)))
    return [*row[:-1], replace(row[-1], outputs=(last,))]
