"""Computes at load what depends only on constants, and finds what a plan must know by value."""

from collections.abc import Iterable

from pyonednn.onnx.graph import Array, Graph, Node, ValueId

# Folding a constant of bytes to f32 and back takes several times its size.
_BUDGET_PER_BYTE = 16
_LEAST_BUDGET = 64 << 20
# Shapes and scales are folded whatever the budget has come to.
_FREE_BYTES = 1 << 10


def folding_budget(constants: Iterable[Array]) -> int:
    """A few nodes can describe a vast constant. What is past the budget is left to each run."""
    return _LEAST_BUDGET + _BUDGET_PER_BYTE * sum(array.nbytes for array in constants)


def is_foldable(graph: Graph, node: Node) -> bool:
    return bool(node.op.evaluate) and all(map(graph.constants.__contains__, node.reads))


def fold(graph: Graph, node: Node) -> bool:
    """Makes constants of the outputs of a node that has its types, if NumPy can compute them."""
    if not is_foldable(graph, node) or node.sizes:
        return False
    if node.op.reads_contents and not node.op.broadcasts:
        sides = (node.reads, node.outputs)
        cost = max(sum(int(graph.types[value].nbytes) for value in side) for side in sides)
        if cost > _FREE_BYTES:
            if cost > graph.folding_budget:
                return False
            graph.folding_budget -= cost
    results = node.evaluate(node.arguments(graph.constants.__getitem__))
    for value, array in zip(node.outputs, results, strict=True):
        graph.add_constant(array, value)
    return True


def decisive_values(graph: Graph) -> set[ValueId]:
    """Those on whose elements, and not just shapes, a parameter or a constant input depends."""
    decisive: set[ValueId] = set()
    for node in reversed(graph.nodes):
        if node.op.reads_contents and not decisive.isdisjoint(node.outputs):
            decisive.update(node.reads)
        elif node.attrs or node.op.constant_inputs:
            decisive.update(node.parameters.values(), map(node.input, node.op.constant_inputs))
    return decisive


def decisive_inputs(graph: Graph) -> set[ValueId]:
    """The inputs whose elements a plan must know, as constants or as sizes."""
    return decisive_values(graph).intersection(graph.inputs.values())
