"""One attempt to read a pattern, backwards from its last node."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from pyonednn.onnx.graph import F32, Graph, Node, Operator, Rewriter, ValueId
from pyonednn.onnx.operators.pointwise import BINARY, MAP, only_dequantizes, only_quantizes
from pyonednn.values.post_ops import Eltwise


class Match:
    """It notes the nodes that it is asked about, and `r` collects those that replace them."""

    def __init__(
        self,
        graph: Graph,
        writers: Mapping[ValueId, Node],
        last: Node,
        readers: Sequence[Node | None],
    ) -> None:
        self.graph, self._writers, self._last = graph, writers, last
        self._parts = [last]
        self.r = Rewriter(graph, last.origins)
        self.skips_rounding = all(reader and only_quantizes(reader) for reader in readers)
        """Whether it sees through quantizations. Only a new rounding makes up for a lost one."""

    def writer(self, value: ValueId | None, *ops: Operator) -> Node | None:
        """The node that computes `value`, if it has one of these operators."""
        node = self._writers.get(value) if value else None
        if node and self.skips_rounding and only_dequantizes(node):
            earlier = self._writers.get(node.source)
            if earlier and only_quantizes(earlier) and earlier.quantize == node.dequantize[0]:
                node = self._writers.get(earlier.source)
        return node if node and node.op in ops and _does_one_thing(node) else None

    def take(self, node: Node) -> Node:
        self._parts.append(node)
        return node

    def operands(self, value: ValueId | None, algorithm: str) -> Iterator[tuple[ValueId, ValueId]]:
        """Those of the binary node that computes `value`, in each order that gives the same."""
        node = self.writer(value, BINARY)
        if node and node.attrs["algorithm"] == algorithm:
            a, b = self.take(node).reads
            yield a, b
            if algorithm in ("add", "mul"):
                yield b, a

    def argument(self, value: ValueId | None, function: Eltwise) -> ValueId | None:
        """What `value` is this function of."""
        node = self.writer(value, MAP)
        return self.take(node).source if node and node.epilogue == (function,) else None

    def number(self, value: ValueId) -> float | None:
        """The value of a constant with one element."""
        array = self.graph.constants.get(value)
        is_number = array is not None and array.size == 1 and array.dtype == F32
        return float(self.graph.constants[value].item()) if is_number else None

    def identity(self, value: ValueId) -> Hashable:
        """Quantizers may give each reader of a tensor a dequantizing node of its own."""
        node = self._writers.get(value)
        return (node.source, node.dequantize[0]) if node and only_dequantizes(node) else value

    def replacement(self, result: ValueId) -> list[Node]:
        """The new nodes, of which the last computes `result`, and now the pattern's output."""
        *nodes, last = self.r.nodes
        assert last.output is result
        origins = tuple(origin for part in reversed(self._parts) for origin in part.origins)
        nodes.append(replace(last, outputs=self._last.outputs))
        return [replace(node, origins=origins) if node.op.primitive else node for node in nodes]


def _does_one_thing(node: Node) -> bool:
    """An operator may be lowered to a node that is fused already."""
    is_real = not (node.quantize or (node.dequantize and not node.op.is_product))
    return is_real and len(node.epilogue) == (1 if node.op is MAP else 0)
