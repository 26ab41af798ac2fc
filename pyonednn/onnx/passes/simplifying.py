"""The passes that need no shapes, and so run once for all plans."""

from collections.abc import Set

from pyonednn.onnx.graph import BYTES, Graph, Node, ValueId
from pyonednn.onnx.load.value_types import Container
from pyonednn.onnx.operators.gathers import GATHER
from pyonednn.onnx.operators.quantization import DEQUANTIZE
from pyonednn.onnx.passes import dynamic_quantization, quantization
from pyonednn.onnx.passes.folding import fold, is_foldable


def simplify(graph: Graph) -> None:
    _fold_constants(graph, spared=_factors(graph) | _tables(graph))
    dynamic_quantization.gather_before_dequantizing(graph)
    dynamic_quantization.make_integer_products(graph)
    dynamic_quantization.absorb_casts(graph)
    quantization.make_maps(graph)
    quantization.quantize_before_concats(graph)
    quantization.dequantize_late(graph)
    quantization.make_unsigned(graph)
    quantization.make_products_int8(graph)
    quantization.dequantize_constants(graph)
    _fold_constants(graph)


def fold_interpreted(graph: Graph) -> None:
    """Runs the interpreted nodes whose inputs are constant, such as weights of a narrow type."""
    while True:
        _fold_constants(graph, spared=_factors(graph) | _tables(graph))
        ready = dict.fromkeys(node for node in graph.nodes if _can_run_at_load(graph, node))
        if not ready:
            return
        for node in ready:
            with node.blamed():
                results = node.op.interpreted(node.arguments(graph.constants.get), node.attrs)
            for value, result in zip(node.outputs, results, strict=True):
                graph.add_constant(result, value)
        graph.keep([node for node in graph.nodes if node not in ready])


def _can_run_at_load(graph: Graph, node: Node) -> bool:
    return (
        bool(node.op.interpret and node.op.is_foldable)
        and all(map(graph.constants.__contains__, node.reads))
        and not any(isinstance(graph.dtypes[value], Container) for value in node.outputs)
    )


def _fold_constants(graph: Graph, spared: Set[ValueId] = frozenset()) -> None:
    """Where a `spared` value is dequantized from bytes, that is left to do."""
    kept = []
    for node in graph.nodes:
        if is_foldable(graph, node) and not (node.output in spared and _reads_bytes(graph, node)):
            with node.blamed():
                node = graph.bound(node)
                graph.infer(node)
                if fold(graph, node):
                    continue
        kept.append(node)
    graph.keep(kept)


def _factors(graph: Graph) -> set[ValueId]:
    """What products multiply, and what that is a view of: it may yet be read as int8."""
    factors: set[ValueId] = set()
    for node in reversed(graph.nodes):
        if node.op.is_product:
            factors.update(node.reads[:2])
        elif node.op.view and not factors.isdisjoint(node.outputs):
            factors.add(node.source)
    return factors


def _tables(graph: Graph) -> set[ValueId]:
    return {node.source for node in graph.nodes if node.op is GATHER}


def _reads_bytes(graph: Graph, node: Node) -> bool:
    return node.op is DEQUANTIZE and graph.constants[node.source].dtype in BYTES
