"""Cuts a graph where a shape depends on data, into segments whose plans depend on none.

There are two causes: a node that is interpreted, and a parameter that the model computes from the
elements of tensors. What crosses a cut is an input of the next segment, with every dim open.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import replace

from pyonednn.base.integers import round_up
from pyonednn.onnx.graph import Graph, Node, NodeRefusal, Origin, ValueId, bodies
from pyonednn.onnx.load.messages import TYPES
from pyonednn.onnx.operators.quantization import DEQUANTIZE
from pyonednn.onnx.passes.folding import decisive_values
from pyonednn.onnx.passes.simplifying import fold_interpreted


def split(graph: Graph, fed: Set[ValueId]) -> list[Graph | Node]:
    """Segments and interpreted nodes, in an order in which they can run.

    `fed` are the inputs that a caller gives, and so may hold a setting such as a slope.
    """
    ends = (*graph.inputs.values(), *graph.outputs.values())
    is_whole = all(graph.dtypes[value] in TYPES for value in ends)
    if any(node.op.interpret for node in graph.nodes):
        fold_interpreted(graph)
    elif is_whole and _shapes_decide_all(graph):
        return [graph]
    levels = _levels(graph, fed)
    return [graph] if is_whole and not any(levels.values()) else _parts(graph, levels)


def _shapes_decide_all(graph: Graph) -> bool:
    """A quick test that most models pass."""
    computed = (value for node in graph.nodes if not node.op.evaluate for value in node.outputs)
    return decisive_values(graph).isdisjoint([*graph.inputs.values(), *computed])


def unreproducible(graph: Graph) -> Iterator[Origin]:
    """The nodes whose bits may differ between CPUs or runs, those of bodies too."""
    for node in graph.nodes:
        if node.op.interpret:
            if not node.op.is_reproducible:
                yield node.origins[0]
            for body in bodies(node).values():
                yield from unreproducible(body)


def _levels(graph: Graph, fed: Set[ValueId]) -> dict[Node, int]:
    """Numbers the nodes, each as low as it can be: even in a segment, odd if interpreted."""
    of_nodes, of_values = {}, dict.fromkeys(graph.inputs.values(), -1)
    # What a plan can know from constants and shapes, and what it can once it has the settings.
    known, settled = set(graph.constants), {*graph.constants, *fed}
    refused: list[Origin] = []
    for node in graph.nodes:
        op, level = node.op, max([of_values.get(value, -1) for value in node.reads], default=-1)
        if op.interpret:
            level |= 1
        else:
            computed = [of_values[v] + 1 for v in node.parameters.values() if v not in known]
            level = round_up(max([level, *computed]), 2)
            if op.evaluate and (not op.reads_contents or known.issuperset(node.reads)):
                known.update(node.outputs)
                settled.update(node.outputs)
            elif op.on_sizes and settled.issuperset(node.reads):
                settled.update(node.outputs)
            if not settled.issuperset(map(node.input, op.constant_inputs)):
                refused += node.origins
        of_nodes[node] = level
        of_values.update(dict.fromkeys(node.outputs, level))
    if refused:
        message = "a parameter that the model's layers compute is not supported"
        raise NodeRefusal(f"{refused[0]}: {message}", refused)
    return of_nodes


def _parts(graph: Graph, levels: Mapping[Node, int]) -> list[Graph | Node]:
    writers, positions = graph.writers(), {node: i for i, node in enumerate(graph.nodes)}
    repeated = _repeated(graph)
    by_level = defaultdict(list)
    for node in graph.nodes:
        by_level[levels[node]].append(node)
    # From the last part back, so that each knows which of its values a later one reads.
    needed = set(graph.outputs.values())
    parts: list[Graph | Node] = []
    for level, nodes in sorted(by_level.items(), reverse=True):
        if level % 2:
            needed.update(value for node in nodes for value in node.reads)
            parts += nodes[::-1]
            continue
        outputs = [value for node in nodes for value in node.outputs if value in needed]
        members: set[Node] = set()
        inputs: dict[ValueId, None] = {}
        pending = list(outputs)
        for value in pending:
            writer = writers.get(value)
            if writer and (levels[writer] == level or writer in repeated):
                if writer not in members:
                    members.add(writer)
                    pending += writer.reads
            elif value not in graph.constants:
                inputs[value] = None
        if outputs:
            needed.update(inputs)
            parts.append(
                _segment(graph, sorted(members, key=positions.__getitem__), inputs, outputs)
            )
    return parts[::-1]


def _repeated(graph: Graph) -> set[Node]:
    """The nodes that each segment has for itself, so that weights fold and products stay int8."""
    nodes, constant = set(), set(graph.constants)
    parameters = {value for node in graph.nodes for value in node.parameters.values()}
    for node in graph.nodes:
        if node.op.evaluate and constant.issuperset(node.reads):
            constant.update(node.outputs)
            nodes.add(node)
        elif node.op is DEQUANTIZE and node.output not in parameters:
            nodes.add(node)
    return nodes


def _segment(
    graph: Graph, nodes: list[Node], inputs: Iterable[ValueId], outputs: Iterable[ValueId]
) -> Graph:
    constants = {
        v: graph.constants[v] for node in nodes for v in node.reads if v in graph.constants
    }
    return replace(
        graph,
        nodes=nodes,
        inputs={str(index): value for index, value in enumerate(inputs)},
        outputs={str(index): value for index, value in enumerate(outputs)},
        constants=constants,
        types={value: graph.types[value] for value in constants},
    )
