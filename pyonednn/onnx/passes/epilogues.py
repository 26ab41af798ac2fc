"""Joins pointwise nodes to the primitives that feed them.

A quantization inside a fused node loses its rounding, which only ever added error. Its clamp
stays, because a quantizer lets it stand for a ReLU. No dim has a say in which roundings go: where
shapes keep the nodes from running as one, they run apart, with the bits of the one.
"""

from collections.abc import Sequence
from dataclasses import replace

from pyonednn.base.sizes import same
from pyonednn.onnx.graph import F32, EpilogueStep, Graph, Node, OperandStep, Rewriter, ValueId
from pyonednn.onnx.operators.integer_products import INTEGER_PRODUCTS
from pyonednn.onnx.operators.pointwise import BINARY, MAP, only_quantizes
from pyonednn.onnx.operators.views import EXPAND
from pyonednn.values.post_ops import MAX_POST_OPS, Eltwise


def grow_epilogues(graph: Graph, *, exact: bool = False) -> None:
    """With `exact`, only nodes in f32 are joined, which changes no bit.

    A fused node runs where its last part did, since only there are all its operands ready.
    """
    readers = graph.readers()
    fused: dict[Node, Sequence[Node]] = {}
    # Integer products go first, or the small node that computes their scale would take its reader.
    for head in sorted(graph.nodes, key=lambda node: node.op not in INTEGER_PRODUCTS.values()):
        if head in fused or not head.op.primitive or only_quantizes(head):
            continue
        node, parts, lost_rounding = head, [head], False
        longest, count = head, 1
        while len(readers[node.output]) == 1:
            reader = readers[node.output][0]
            if reader is None or reader in fused or (exact and (node.quantize or reader.quantize)):
                break
            if not (joined := _joined(graph, node, reader)):
                break
            if exact and not _fills(graph, node.output, reader.output):
                break
            lost_rounding |= node.quantize is not None
            node = joined
            parts.append(reader)
            # Only a new rounding makes up for a lost one, and a sum needs an output of bytes.
            if node.quantize or not (lost_rounding or _has_sum(node)):
                longest, count = node, len(parts)
        if count > 1:
            fused.update(dict.fromkeys(parts[:count], ()))
            is_one = _fills(graph, head.output, longest.output)
            last = parts[count - 1]
            fused[last] = _whole(graph, longest) if is_one else _apart(graph, parts[:count])
    graph.keep(part for node in graph.nodes for part in fused.get(node, (node,)))


def _has_sum(node: Node) -> bool:
    return any(isinstance(step, OperandStep) and step.quantization for step in node.epilogue)


def _unrounded(node: Node) -> tuple[EpilogueStep, ...]:
    """Its epilogue, and the clamp of its quantization."""
    clamp = [Eltwise("clip", *node.quantize.limits)] if node.quantize else []
    return (*node.epilogue, *clamp)


def _joined(graph: Graph, node: Node, reader: Node) -> Node | None:
    """`node`, with the only reader of its output in its epilogue."""
    if reader.op not in (MAP, BINARY) or node.output not in reader.inputs:
        return None
    side = reader.inputs.index(node.output)
    if node.quantize != reader.dequantize.get(side):
        return None
    if reader.quantize and not reader.quantize.is_per_tensor:
        return None
    if not (node.quantize.has_limits if node.quantize else graph.types[node.output].dtype == F32):
        return None

    steps = _unrounded(node)
    if reader.op is BINARY:
        algorithm, how = reader.attrs["algorithm"], reader.dequantize.get(1 - side)
        if side == 1 and algorithm not in ("add", "mul"):
            return None
        is_int8_product = node.op.is_product and bool(node.dequantize)
        if how and not (algorithm == "add" and is_int8_product and not _has_sum(node)):
            return None
        steps += (OperandStep(algorithm, reader.input(1 - side), how),)
    steps += reader.epilogue
    if len(steps) > MAX_POST_OPS:
        return None
    origins, quantize = node.origins + reader.origins, reader.quantize
    return replace(node, outputs=reader.outputs, origins=origins, epilogue=steps, quantize=quantize)


def _fills(graph: Graph, value: ValueId, result: ValueId) -> bool:
    """Whether `value` needs no broadcast to the shape of a `result` that it went into.

    Broadcasting has compared the open dims already, and a static 1 is taken to be spread.
    """
    shape, whole = graph.shape(value), graph.shape(result)
    return len(shape) == len(whole) and all(
        same(dim, wanted) or (not same(dim, 1) and dim == wanted)
        for dim, wanted in zip(shape, whole, strict=True)
    )


def _whole(graph: Graph, node: Node) -> list[Node]:
    """A sum reads its operand from the node's own output, so that must have the output's shape."""
    r, steps = Rewriter(graph, node.origins), list(node.epilogue)
    for index, step in enumerate(steps):
        if not (isinstance(step, OperandStep) and step.quantization):
            continue
        if not _fills(graph, step.operand, node.output):
            spread = r.add(EXPAND, step.operand, shape=graph.shape(node.output))
            steps[index] = step._replace(operand=spread)
            node = replace(node, epilogue=tuple(steps))
    return [*r.nodes, node]


def _apart(graph: Graph, parts: Sequence[Node]) -> list[Node]:
    """An epilogue cannot make its output larger, so an operand that does starts a new node.

    So does a sum, whose node might no longer write bytes. Between the nodes, values stay in f32.
    """
    nodes = [parts[0]]
    for reader in parts[1:]:
        node = nodes.pop()
        side = reader.inputs.index(node.output)
        others = {position: how for position, how in reader.dequantize.items() if position != side}
        if others or not _fills(graph, node.output, reader.output):
            real = ValueId()
            graph.types[real] = graph.types[node.output]._replace(dtype=F32)
            nodes.append(replace(node, outputs=(real,), epilogue=_unrounded(node), quantize=None))
            nodes.append(replace(reader.reading(side, real), dequantize=others))
        else:
            joined = _joined(graph, node, reader)
            assert joined
            nodes.append(joined)
    return nodes
