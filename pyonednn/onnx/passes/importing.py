"""Builds the graph from a model: its tensors, the order of its nodes, and what it may not hold."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pyonednn.base.errors import InvalidArguments, Unimplemented, printable
from pyonednn.onnx.graph import Builder, DType, Graph, Origin, ValueId
from pyonednn.onnx.load.messages import attribute_value, element_type, pb, tensor_type, to_array
from pyonednn.onnx.operators import OPERATORS
from pyonednn.onnx.passes.folding import folding_budget

OLDEST_OPSET = 7


class _ModelNode(NamedTuple):
    """A node's fields, read once: protobuf makes a new object at each access."""

    name: str
    operator: str
    inputs: list[str]
    outputs: list[str]
    proto: pb.NodeProto


def import_model(model: pb.ModelProto) -> tuple[Graph, dict[str, ValueId]]:
    """The graph, and the values of the initializers."""
    proto = model.graph
    nodes = [_ModelNode(n.name, _operator(n), n.input[:], n.output[:], n) for n in proto.node]
    if unknown := sorted({node.operator for node in nodes} - OPERATORS.keys()):
        names = ", ".join(map(printable, unknown))
        raise Unimplemented(f"model: these operators are not supported: {names}")
    if proto.sparse_initializer:
        raise Unimplemented("model: sparse initializers are not supported")
    opset = _opset(model, nodes)

    graph, initializers = Graph(), {}
    for tensor in proto.initializer:
        with Origin(tensor.name, "an initializer"):
            initializers[tensor.name] = graph.add_constant(to_array(tensor))
    dtypes: dict[ValueId, DType] = {value: known.dtype for value, known in graph.types.items()}
    for info in proto.input:
        if info.name not in initializers:
            graph.inputs[info.name] = value = ValueId()
            dtypes[value] = element_type(tensor_type(info).elem_type)

    values = initializers | graph.inputs
    for node in _in_order(nodes, set(values)):
        origin = Origin(node.name or next(iter(node.outputs), ""), node.proto.op_type)
        with origin:
            _add_node(Builder(graph, dtypes, origin, opset, len(node.outputs)), node, values)

    if missing := [info.name for info in proto.output if info.name not in values]:
        raise InvalidArguments(f"model: nothing defines its outputs {_listed(missing)}")
    graph.outputs = {info.name: values[info.name] for info in proto.output}
    graph.keep(graph.nodes)
    graph.folding_budget = folding_budget(graph.constants.values())
    return graph, initializers


def _add_node(builder: Builder, node: _ModelNode, values: dict[str, ValueId]) -> None:
    results = builder.load_all(
        OPERATORS[node.operator],
        *[values[name] if name else None for name in node.inputs],
        **{str(attribute.name): attribute_value(attribute) for attribute in node.proto.attribute},
    )
    if any(node.outputs[len(results) :]):
        raise Unimplemented(f"only its first {len(results)} outputs are supported")
    for name, value in zip(node.outputs, results, strict=False):
        if name and values.setdefault(name, value) is not value:
            raise InvalidArguments(f"its output '{printable(name)}' is defined twice")


def _listed(names: Iterable[str]) -> list[str]:
    return sorted(map(printable, names))[:8]


def _operator(node: pb.NodeProto) -> str:
    return f"{node.op_type}" if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def _opset(model: pb.ModelProto, nodes: Sequence[_ModelNode]) -> int:
    """Of the default domain. A model that has no node of it need not import it."""
    versions = [entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
    if all("." in node.operator for node in nodes):
        return max([*versions, OLDEST_OPSET])
    if not versions:
        raise InvalidArguments("model: it is damaged: it does not say which opset it uses")
    if max(versions) < OLDEST_OPSET:
        raise Unimplemented(
            f"model: it has opset {max(versions)}, and the oldest that is supported is "
            f"{OLDEST_OPSET}; onnx.version_converter can raise it"
        )
    return int(max(versions))


def _in_order(nodes: Sequence[_ModelNode], given: set[str]) -> Iterator[_ModelNode]:
    """The model's own order, but no node before its inputs: tools that edit graphs break that."""
    given = given | {""}
    awaited = [set(node.inputs) - given for node in nodes]
    waiting = defaultdict(list)
    for index, names in enumerate(awaited):
        for name in names:
            waiting[name].append(index)
    ready = [index for index, names in enumerate(awaited) if not names]
    while ready:
        node = nodes[heapq.heappop(ready)]
        yield node
        for name in node.outputs:
            for index in waiting.pop(name, ()):
                awaited[index].remove(name)
                if not awaited[index]:
                    heapq.heappush(ready, index)
    if waiting:
        undefined = waiting.keys() - {name for node in nodes for name in node.outputs}
        fault = "nothing defines" if undefined else "its nodes form a cycle through"
        raise InvalidArguments(f"model: {fault} {_listed(undefined or waiting)}")
