"""Builds the graph from a model: its tensors, the order of its nodes, and what it may not hold."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyonednn.base.errors import InvalidArguments, Unimplemented
from pyonednn.onnx.builder import Builder
from pyonednn.onnx.graph import Graph, Origin, ValueId
from pyonednn.onnx.interface import NodeArg, Port
from pyonednn.onnx.lowering import STANDARD
from pyonednn.onnx.messages import attribute_value, pb, to_array
from pyonednn.onnx.qoperators import QUANTIZED

OLDEST_OPSET = 9
LOWERINGS = STANDARD | QUANTIZED


class Imported(NamedTuple):
    graph: Graph
    inputs: list[Port]
    outputs: list[NodeArg]
    initializers: dict[str, ValueId]


def import_model(model: pb.ModelProto) -> Imported:
    proto = model.graph
    _check_operators(proto)
    opset = _opset(model)
    graph = Graph([], {}, {}, {})
    initializers = {}
    for tensor in proto.initializer:
        with Origin(tensor.name, "an initializer").blamed():
            initializers[tensor.name] = graph.add_constant(to_array(tensor))
    inputs = [Port.of(info) for info in proto.input if info.name not in initializers]
    graph.inputs = {port.name: ValueId() for port in inputs}

    values = initializers | graph.inputs
    for node in _in_order(proto.node, set(values)):
        origin = Origin(node.name or next(iter(node.output), ""), node.op_type)
        with origin.blamed():
            results = Builder(graph, origin, opset, len(node.output)).lower(
                LOWERINGS[_operator(node)],
                *(values[name] if name else None for name in node.input),
                **{str(attribute.name): attribute_value(attribute) for attribute in node.attribute},
            )
            results = [results] if isinstance(results, ValueId) else results
            if any(node.output[len(results) :]):
                raise Unimplemented(f"only its first {len(results)} outputs are supported")
            for name, value in zip(node.output, results, strict=False):
                if name and values.setdefault(name, value) is not value:
                    raise InvalidArguments(f"its output {name!r} is defined twice")

    outputs = [NodeArg.of_output(info) for info in proto.output]
    if missing := [port.name for port in outputs if port.name not in values]:
        raise InvalidArguments(f"model: nothing defines its outputs {missing}")
    graph.outputs = {port.name: values[port.name] for port in outputs}
    graph.keep(graph.nodes)
    return Imported(graph, inputs, outputs, initializers)


def _operator(node: pb.NodeProto) -> str:
    return f"{node.op_type}" if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def _check_operators(proto: pb.GraphProto) -> None:
    if unknown := sorted({_operator(node) for node in proto.node} - LOWERINGS.keys()):
        raise Unimplemented(f"model: these operators are not supported: {', '.join(unknown)}")
    if proto.sparse_initializer:
        raise Unimplemented("model: sparse initializers are not supported")


def _opset(model: pb.ModelProto) -> int:
    """Of the default domain. A model that has no node of it need not import it."""
    versions = [entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
    if not any(_operator(node) == node.op_type for node in model.graph.node):
        return max([*versions, OLDEST_OPSET])
    if not versions:
        raise InvalidArguments("model: it is damaged: it does not say which opset it uses")
    if max(versions) < OLDEST_OPSET:
        raise Unimplemented(
            f"model: it has opset {max(versions)}, and the oldest that is supported is "
            f"{OLDEST_OPSET}; onnx.version_converter can raise it"
        )
    return int(max(versions))


def _in_order(nodes: Sequence[pb.NodeProto], given: set[str]) -> Iterator[pb.NodeProto]:
    """The model's own order, but no node before its inputs: tools that edit graphs break that."""
    awaited = [set(node.input) - given - {""} for node in nodes]
    waiting = defaultdict(list)
    for index, names in enumerate(awaited):
        for name in names:
            waiting[name].append(index)
    ready = [index for index, names in enumerate(awaited) if not names]
    while ready:
        node = nodes[heapq.heappop(ready)]
        yield node
        for name in node.output:
            for index in waiting.pop(name, ()):
                awaited[index].remove(name)
                if not awaited[index]:
                    heapq.heappush(ready, index)
    if waiting:
        undefined = waiting.keys() - {name for node in nodes for name in node.output}
        fault = "nothing defines" if undefined else "its nodes form a cycle through"
        raise InvalidArguments(f"model: {fault} {sorted(map(str, undefined or waiting))[:8]}")
