"""Reads patterns backwards from their last nodes."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace

from pyonednn.onnx.graph import F32, Graph, Node, Operator, Quantization, Rewriter, ValueId
from pyonednn.onnx.operators.pointwise import BINARY, MAP, only_dequantizes, only_quantizes
from pyonednn.onnx.passes.folding import fold
from pyonednn.onnx.passes.quantization import per_tensor_dequantizer
from pyonednn.values.post_ops import Eltwise


class Matcher:
    """It notes the nodes that a rule takes, and `r` collects those that replace them."""

    r: Rewriter
    skips_rounding: bool
    """Whether it sees through quantizations. Only a new rounding makes up for a lost one."""

    def __init__(self, graph: Graph, as_written: bool) -> None:
        self._as_written = as_written
        self.graph, self._writers, self._readers = graph, graph.writers(), graph.readers()
        self._places = {value: place for place, value in enumerate(self._writers)}

    def begin(self, last: Node) -> None:
        """Starts on a pattern that may end with this node."""
        self._last, self._parts, self.r = last, [last], Rewriter(self.graph, last.origins)
        readers = self._readers[last.output]
        is_rounded = all(reader and only_quantizes(reader) for reader in readers)
        self.skips_rounding = is_rounded and not self._as_written

    def writer(self, value: ValueId | None, *ops: Operator) -> Node | None:
        """The node that computes `value`, if it has one of these operators."""
        node = self._writers.get(self.unrounded(value)) if value else None
        return node if node and node.op in ops and _does_one_thing(node) else None

    def unrounded(self, value: ValueId) -> ValueId:
        quantizer = self._rounding(value)
        return quantizer.source if quantizer else value

    def may_be_rectified(self, value: ValueId) -> bool:
        """A quantizer drops a ReLU, and lets a clamp at 0 stand for it."""
        quantizer = self._rounding(value)
        how = quantizer.quantize if quantizer and only_quantizes(quantizer) else None
        return bool(how and how.is_rectified)

    def _rounding(self, value: ValueId) -> Node | None:
        """The node that quantized `value` before it was dequantized, if that may be skipped."""
        node = self._writers.get(value) if self.skips_rounding else None
        if node and only_dequantizes(node):
            return self.quantizer(node.source, node.dequantize[0])
        # A mask of -inf gets an infinite scale, which is a step of the epilogue on either side.
        if not (node and node.dequantize and self._scales_by_infinity(node, ["sub", "mul"])):
            return None
        earlier = self._writers.get(node.source)
        is_inverse = earlier and self._scales_by_infinity(earlier, ["div", "round", "add"])
        return earlier if is_inverse else None

    def _scales_by_infinity(self, node: Node, algorithms: list[str]) -> bool:
        if node.op is not MAP or [step.algorithm for step in node.epilogue] != algorithms:
            return False
        return math.inf in map(self.number, node.reads[1:])

    def quantizer(self, stored: ValueId, how: Quantization) -> Node | None:
        node = self._writers.get(stored)
        return node if node and only_quantizes(node) and node.quantize == how else None

    def dequantizer(self, value: ValueId) -> Node | None:
        return per_tensor_dequantizer(self._writers, value)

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
        array = self.graph.constants.get(self.unrounded(value))
        is_number = array is not None and array.size == 1 and array.dtype == F32
        return float(array.item()) if array is not None and is_number else None

    def is_weights(self, value: ValueId) -> bool:
        """Whether it is a constant that is held packed for its product, and for no other use."""
        is_held = value in self.graph.constants or value in self.graph.inputs.values()
        return not is_held and value not in self._writers

    def identity(self, value: ValueId) -> Hashable:
        """Quantizers may give each reader of a tensor a dequantizing node of its own."""
        node = self._writers.get(value)
        return (node.source, node.dequantize[0]) if node and only_dequantizes(node) else value

    def replacement(self, result: ValueId) -> list[Node]:
        """The new nodes, of which the last computes `result`, and now the pattern's output."""
        *nodes, last = self.r.nodes
        assert last.output is result
        parts = sorted(set(self._parts), key=lambda part: self._places[part.output])
        origins = tuple(origin for part in parts for origin in part.origins)
        nodes = [node for node in nodes if not fold(self.graph, node)]
        nodes.append(replace(last, outputs=self._last.outputs))
        return [replace(node, origins=origins) if node.op.primitive else node for node in nodes]


def _does_one_thing(node: Node) -> bool:
    """An operator may be lowered to a node that is fused already."""
    is_real = not (node.quantize or (node.dequantize and not node.op.is_product))
    return is_real and len(node.epilogue) == (1 if node.op is MAP else 0)
