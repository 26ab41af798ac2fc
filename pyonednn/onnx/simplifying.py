"""The passes that need no shapes, and so run once for all plans."""

from collections.abc import Set

from pyonednn.onnx import glue, quantization
from pyonednn.onnx.graph import PRODUCTS, S8, U8, Graph, Node, ValueId
from pyonednn.onnx.weights import detach_weights

# The inputs whose values a plan is made for, since they decide a shape or a primitive's attributes.
PARAMETERS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("Expand", "Pow", "PRelu", "ReduceMean", "Reshape", "Split"), (1,)),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), (1,)),
    **dict.fromkeys(("DequantizeLinear", "Dropout", "QuantizeLinear"), (1, 2)),
    **dict.fromkeys(("BatchNormalization", "Slice"), (1, 2, 3, 4)),
    "ConstantOfShape": (0,),
    "Pad": (1, 3),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
}


def parameters(node: Node) -> list[ValueId]:
    positions = PARAMETERS.get(node.op, ())
    return [value for i, value in enumerate(node.inputs) if value and i in positions]


def parameter_inputs(graph: Graph) -> set[str]:
    """The graph's inputs on whose values, and not just shapes, some parameter depends."""
    needed: set[ValueId] = set()
    for node in reversed(graph.nodes):
        if node.op != "Shape":
            needed.update(parameters(node) if needed.isdisjoint(node.outputs) else node.reads)
    return {name for name, value in graph.inputs.items() if value in needed}


def simplify(graph: Graph) -> None:
    _fold_constants(graph, spared=_factors(graph))
    quantization.make_maps(graph)
    quantization.quantize_before_concats(graph)
    quantization.dequantize_late(graph)
    quantization.make_unsigned(graph)
    quantization.make_products_int8(graph)
    quantization.dequantize_constants(graph)
    _fold_constants(graph)
    detach_weights(graph)


def fold(graph: Graph, node: Node) -> bool:
    """Makes constants of the node's outputs, if NumPy can compute them now."""
    if node.op not in glue.OPERATORS or not all(v in graph.constants for v in node.reads):
        return False
    results = glue.evaluate(node, node.arguments(graph.constants.__getitem__))
    for value, array in zip(node.outputs, results, strict=True):
        graph.add_constant(array, value)
    return True


def _fold_constants(graph: Graph, spared: Set[ValueId | None] = frozenset()) -> None:
    """Where a `spared` value is dequantized from bytes, that is left to do."""
    kept = []
    for node in graph.nodes:
        with node.blamed():
            is_spared = not spared.isdisjoint(node.outputs) and _dequantizes_bytes(graph, node)
            if is_spared or not fold(graph, node):
                kept.append(node)
    graph.keep(kept)


def _factors(graph: Graph) -> set[ValueId | None]:
    """What products multiply, and what that is a view of: it may yet be read as int8."""
    factors: set[ValueId | None] = set()
    for node in reversed(graph.nodes):
        if node.op in PRODUCTS:
            factors.update(node.inputs[:2])
        elif node.op in glue.VIEWS and not factors.isdisjoint(node.outputs):
            factors.update(node.inputs[:1])
    return factors


def _dequantizes_bytes(graph: Graph, node: Node) -> bool:
    stored = graph.constants.get(node.source) if node.op == "DequantizeLinear" else None
    return stored is not None and stored.dtype in (S8, U8)
