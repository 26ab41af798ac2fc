"""GELU and hardswish, `q(x, gate(p(x)))`. Both are multiplied out, so any grouping is found."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from itertools import product
from typing import TypeAlias

from pyonednn.onnx.graph import Node, ValueId
from pyonednn.onnx.operators.pointwise import BINARY, MAP
from pyonednn.onnx.passes.recognition.matcher import Matcher
from pyonednn.values.post_ops import Eltwise

_Polynomial: TypeAlias = Mapping[tuple[int, int], float]
"""Each coefficient, by its powers of x and of the gate."""

_RATE = math.sqrt(2 / math.pi)
_HALF_GATED = {(1, 0): 0.5, (1, 1): 0.5}
_FLOOR, _CEILING = Eltwise("clip", 0, math.inf), Eltwise("clip", -math.inf, 6)  # A Clip is both.
# For each gate: the function, its p and its q.
_FORMS: dict[tuple[Eltwise], tuple[str, _Polynomial, _Polynomial]] = {
    (Eltwise("erf"),): ("gelu_erf", {(1, 0): math.sqrt(0.5)}, _HALF_GATED),
    (Eltwise("tanh"),): ("gelu_tanh", {(1, 0): _RATE, (3, 0): _RATE * 0.044715}, _HALF_GATED),
    (_CEILING,): ("hardswish", {(1, 0): 1, (0, 0): 3}, {(1, 1): 1 / 6}),
}
_POWERS = {(Eltwise("square"),): 2, (Eltwise("pow", 1, 3),): 3}
_TOLERANCE = 1e-5  # Models write the constants with five digits or more.
_NODES_AFTER_GATE, _NODES_BEFORE_GATE = 3, 5


def as_gated(m: Matcher, node: Node) -> ValueId | None:
    if node.op is not BINARY or node.attrs["algorithm"] not in ("mul", "div", "add"):
        return None
    for value in _ancestors(m, node.output, _NODES_AFTER_GATE):
        gate = m.writer(value, MAP)
        if not gate or gate.epilogue not in _FORMS:
            continue
        algorithm, inner, outer = _FORMS[gate.epilogue]
        argument = m.argument(gate.source, _FLOOR) if _CEILING in gate.epilogue else gate.source
        if argument is None:
            continue
        for x in _ancestors(m, argument, _NODES_BEFORE_GATE):
            variables = {m.identity(x): (1, 0), m.identity(value): (0, 1)}
            parts: list[Node] = []
            if (
                _is_near(_expanded(m, node.output, variables, parts), outer)
                and _is_near(_expanded(m, argument, variables, parts), inner)
                and len(m.graph.shape(x)) == len(m.graph.shape(node.output))
            ):
                for part in (gate, *parts):
                    m.take(part)
                epilogue = (Eltwise(algorithm),)
                return m.r.append(Node(MAP, (x,), (ValueId(),), node.origins, epilogue=epilogue))
    return None


def _arithmetic(m: Matcher, value: ValueId) -> Node | None:
    node = m.writer(value, BINARY, MAP)
    return node if node and (node.op is BINARY or node.epilogue in _POWERS) else None


def _ancestors(m: Matcher, value: ValueId, depth: int) -> Iterator[ValueId]:
    """`value`, and what arithmetic makes it of, nearest first."""
    values = [value]
    for _ in range(depth + 1):
        yield from values
        nodes = [node for value in values if (node := _arithmetic(m, value))]
        values = list(dict.fromkeys(value for node in nodes for value in node.reads))


def _expanded(
    m: Matcher,
    value: ValueId,
    variables: Mapping[Hashable, tuple[int, int]],
    parts: list[Node],
    depth: int = _NODES_BEFORE_GATE,
) -> _Polynomial | None:
    if powers := variables.get(m.identity(value)):
        return {powers: 1}
    if (number := m.number(value)) is not None:
        return {(0, 0): number}
    if not (depth and (node := _arithmetic(m, value))):
        return None
    parts.append(node)
    operands = []
    for operand in node.reads:
        if not (polynomial := _expanded(m, operand, variables, parts, depth - 1)):
            return None
        operands.append(polynomial)
    if node.op is MAP:
        return _product(operands * _POWERS[node.epilogue])  # type: ignore[index]
    a, b = operands
    match node.attrs["algorithm"]:
        case "add":
            return {powers: a.get(powers, 0) + b.get(powers, 0) for powers in {*a, *b}}
        case "mul":
            return _product(operands)
        case "div" if len(b) == 1 and b.get((0, 0)):
            return _product([a, {(0, 0): 1 / b[0, 0]}])
    return None


def _product(factors: list[_Polynomial]) -> _Polynomial:
    result = factors[0]
    for factor in factors[1:]:
        terms: defaultdict[tuple[int, int], float] = defaultdict(float)
        for ((i, j), a), ((k, n), b) in product(result.items(), factor.items()):
            terms[i + k, j + n] += a * b
        result = terms
    return result


def _is_near(found: _Polynomial | None, wanted: _Polynomial) -> bool:
    if found is None or found.keys() != wanted.keys():
        return False
    return all(math.isclose(found[key], wanted[key], rel_tol=_TOLERANCE) for key in wanted)
