"""Turns each chain of pointwise nodes from one tensor of bytes to another into a table.

A table has every rounding that the model states. Which chains become tables depends on no dim.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyonednn.onnx.graph import BYTES, F32, U8, Array, Graph, Node, Quantization, ValueId
from pyonednn.onnx.operators.pointwise import BINARY, LOOKUP, MAP, only_quantizes
from pyonednn.values.post_ops import MAX_POST_OPS, Eltwise

ApplyEltwise = Callable[[Eltwise, Array], Array]
"""Gives the bits that a primitive does."""

_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
_CHEAP = ("relu", "clip", "linear")
_LONGEST_CHAIN = 64


class _Chain(NamedTuple):
    source: ValueId
    nodes: tuple[Node, ...]
    """In an order in which they can run."""


def make_tables(graph: Graph, apply: ApplyEltwise) -> None:
    chains, ends = _find_chains(graph)
    nodes = []
    for node in graph.nodes:
        chain = chains.get(node.output) if node.output in ends else None
        if chain and _pays(chain):
            origins = tuple(origin for part in chain.nodes for origin in part.origins)
            table = _tabulated(graph, chain, apply)
            node = Node(LOOKUP, (chain.source,), node.outputs, origins, table=table)
        nodes.append(node)
    graph.keep(nodes)


def absorb_tables(graph: Graph) -> None:
    """A table joins the store of the node that feeds it alone. That changes no bit."""
    writers, readers = graph.writers(), graph.readers()
    joined: dict[Node, Node | None] = {}
    for node in graph.nodes:
        writer = writers.get(node.source) if node.op is LOOKUP else None
        if not (writer and writer.quantize) or len(readers[node.source]) > 1:
            continue
        if (writer.op.is_product or writer.op in (MAP, BINARY)) and (
            len(writer.epilogue) < MAX_POST_OPS
        ):
            origins = writer.origins + node.origins
            joined[writer] = replace(
                writer, outputs=node.outputs, origins=origins, table=node.table
            )
            joined[node] = None
    graph.keep(filter(None, (joined.get(node, node) for node in graph.nodes)))


def _find_chains(graph: Graph) -> tuple[dict[ValueId, _Chain], set[ValueId]]:
    """The chain that leads to each value, and its ends: the values that something else reads.

    Bytes that must be stored anyway start a new chain, which can part the inputs of a later node.
    """
    links = [node for node in graph.nodes if _is_link(graph, node)]
    chains = {node.output: _Chain(node.output, ()) for node in links}
    ends = set(graph.outputs.values())
    while True:
        others = [node for node in graph.nodes if node.output not in chains]
        ends.update(value for node in others for value in node.reads)
        links = [node for node in links if node.output in chains]
        chains = {}
        for node in links:
            if chain := _extended(graph, chains, ends, node):
                chains[node.output] = chain
        if len(chains) == len(links):
            return chains, ends


def _is_link(graph: Graph, node: Node) -> bool:
    if node.op is not MAP and not (node.op is BINARY and node.attrs["algorithm"] in _ARITHMETIC):
        return False
    hows = [*node.dequantize.values(), *filter(None, [node.quantize])]
    rank = max((len(graph.shape(value)) for value in _variables(graph, node)), default=-1)
    constants = [graph.constants[value] for value in node.reads if value in graph.constants]
    return (
        all(isinstance(step, Eltwise) for step in node.epilogue)
        and all(how.has_limits and how.dtype in BYTES for how in hows)
        and all(constant.size == 1 and constant.ndim <= rank for constant in constants)
    )


def _variables(graph: Graph, node: Node) -> Iterator[ValueId]:
    return (value for value in node.reads if value not in graph.constants)


def _extended(
    graph: Graph, chains: dict[ValueId, _Chain], ends: set[ValueId], node: Node
) -> _Chain | None:
    earlier = []
    for value in _variables(graph, node):
        if graph.types[value].dtype in BYTES and (value in ends or value not in chains):
            earlier.append(_Chain(value, ()))
        elif value in chains:
            earlier.append(chains[value])
        else:
            return None
    nodes = dict.fromkeys(part for chain in earlier for part in chain.nodes)
    if len({chain.source for chain in earlier}) > 1 or len(nodes) >= _LONGEST_CHAIN:
        return None
    source = earlier[0].source
    if node.output in ends and graph.types[node.output].dtype != graph.types[source].dtype:
        return None
    return _Chain(source, (*nodes, node))


def _pays(chain: _Chain) -> bool:
    """Without VBMI, a table costs as much as several of an epilogue's cheap steps."""
    working = [node for node in chain.nodes if not only_quantizes(node)]
    steps = [step for node in working for step in node.epilogue]
    return len(working) > 1 or any(step.algorithm not in _CHEAP for step in steps)


def _tabulated(graph: Graph, chain: _Chain, apply: ApplyEltwise) -> Array:
    values = {chain.source: np.arange(256, dtype=U8).view(graph.types[chain.source].dtype)}

    def real(node: Node, position: int) -> Array:
        value, how = node.input(position), node.dequantize.get(position)
        stored: Array = values[value] if value in values else graph.constants[value].reshape(1)
        if how is None:
            return stored
        steps: Array = stored.astype(F32) - F32.type(how.zero_points[0])
        return np.asarray(steps * F32.type(how.scales[0]))

    with np.errstate(all="ignore"):
        for node in chain.nodes:
            result = real(node, 0)
            if node.op is BINARY:
                result = _ARITHMETIC[node.attrs["algorithm"]](result, real(node, 1))
            for step in node.epilogue:
                assert isinstance(step, Eltwise)
                result = apply(step, result)
            values[node.output] = _quantized(result, node.quantize) if node.quantize else result
    return values[chain.nodes[-1].output]


def _quantized(real: Array, how: Quantization) -> Array:
    """NaN gives the lowest value, as it does in a store."""
    limits = np.iinfo(how.dtype)
    steps = np.rint(real / F32.type(how.scales[0])) + F32.type(how.zero_points[0])
    return np.asarray(np.fmin(np.fmax(steps, limits.min), limits.max), how.dtype)
