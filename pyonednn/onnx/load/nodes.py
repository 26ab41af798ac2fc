"""A graph's nodes as the file has them: what each reads, and an order in which they can run."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from pyonednn.base.errors import InvalidArguments, Unimplemented, printable
from pyonednn.onnx.load.messages import pb

MAX_NESTING = 24
"""Of subgraphs. Protobuf itself reads little more."""
TOO_DEEP = f"model: its subgraphs nest more than {MAX_NESTING} deep"

WITH_BODIES = ("If", "Loop", "Scan", "SequenceMap")


class ModelNode(NamedTuple):
    """A node's fields, read once: protobuf makes a new object at each access."""

    name: str
    operator: str
    """It begins with its domain, unless that is the default one."""
    inputs: list[str]
    outputs: list[str]
    reads: list[str]
    """Its inputs, and the outer values that its bodies read."""
    nested: Sequence["ModelNode"]
    """The nodes of its bodies."""
    proto: pb.NodeProto

    @property
    def has_bodies(self) -> bool:
        return self.operator in WITH_BODIES


def read_nodes(protos: Iterable[pb.NodeProto], depth: int = 0) -> list[ModelNode]:
    if depth > MAX_NESTING:
        raise Unimplemented(TOO_DEEP)
    nodes = []
    for proto in protos:
        is_default = proto.domain in ("", "ai.onnx")
        operator = f"{proto.op_type}" if is_default else f"{proto.domain}.{proto.op_type}"
        inputs = reads = proto.input[:]
        nested = []
        for body in [a.g for a in proto.attribute] if operator in WITH_BODIES else ():
            inner = read_nodes(body.node, depth + 1)
            reads = reads + outer_names(body, inner)
            nested += inner
        nodes.append(ModelNode(proto.name, operator, inputs, proto.output[:], reads, nested, proto))
    return nodes


def outer_names(body: pb.GraphProto, nodes: Sequence[ModelNode]) -> list[str]:
    """What a subgraph with these nodes reads and does not define."""
    own = {"", *(info.name for info in body.input), *(tensor.name for tensor in body.initializer)}
    own.update(tensor.values.name for tensor in body.sparse_initializer)
    own.update(name for node in nodes for name in node.outputs)
    names = [name for node in nodes for name in node.reads] + [info.name for info in body.output]
    return [name for name in dict.fromkeys(names) if name not in own]


def in_order(nodes: Sequence[ModelNode], given: Set[str]) -> Iterator[ModelNode]:
    """The model's own order, but no node before its inputs: tools that edit graphs break that."""
    given = {"", *given}
    awaited = [set(node.reads) - given for node in nodes]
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
        raise InvalidArguments(f"model: {fault} {listed(undefined or waiting)}")


def listed(names: Iterable[str]) -> list[str]:
    return sorted(map(printable, names))[:8]
