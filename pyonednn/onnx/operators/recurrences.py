"""RNN, GRU and LSTM. Each direction is one product for all its inputs, and then a recurrence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.base.sizes import MAX_DIM
from pyonednn.onnx.graph import (
    F32,
    Array,
    Builder,
    Graph,
    Input,
    Node,
    Operator,
    PrimitiveRequest,
    Role,
    Shape,
    ValueId,
)
from pyonednn.onnx.operators import cells
from pyonednn.onnx.operators.arithmetic import ADD
from pyonednn.onnx.operators.copies import CONCAT
from pyonednn.onnx.operators.gathers import GATHER
from pyonednn.onnx.operators.pointwise import only_f32
from pyonednn.onnx.operators.products import MATMUL
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.views import RESHAPE, SLICE, TRANSPOSE, UNSQUEEZE
from pyonednn.primitives.recurrence import Recurrence

_REVERSALS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


@dataclass(frozen=True, kw_only=True)
class _Recurrent:
    """The attributes that all three have."""

    hidden_size: int | None = None
    direction: str = "forward"
    layout: int = 0
    clip: float | None = None
    activations: Sequence[str] = ()
    activation_alpha: Sequence[float] = ()
    activation_beta: Sequence[float] = ()

    def __post_init__(self) -> None:
        if self.direction not in _REVERSALS:
            raise invalid("direction", self.direction, "forward, reverse or bidirectional")
        if self.hidden_size is not None and self.hidden_size < 1:
            raise invalid("hidden_size", self.hidden_size, "at least 1")

    def cells(self, make: Callable[..., cells.Cell], usual: list[str]) -> list[cells.Cell]:
        """One for each direction."""
        count, directions = len(usual), len(_REVERSALS[self.direction])
        names = self.activations or usual * directions
        if len(names) not in (count * directions, 2 * count):
            raise invalid("activations", names, f"{count} for each direction")
        found = cells.functions(names, self.activation_alpha, self.activation_beta)
        return [make(*found[i * count :][:count], clip=self.clip) for i in range(directions)]


class _Operands(NamedTuple):
    """A node's inputs, as the model gives them."""

    x: ValueId
    w: ValueId
    r: ValueId
    bias: Input
    lengths: Input
    states: Sequence[Input]
    peepholes: Input = None


def _part(b: Builder, x: ValueId, axis: int, start: int, end: int = MAX_DIM) -> ValueId:
    return b.add(SLICE, x, starts=[start], ends=[end], axes=[axis])


def _hidden_size(b: Builder, how: _Recurrent, r: ValueId) -> int:
    known = b.graph.constants.get(r)
    if not how.hidden_size and (known is None or known.ndim != 3 or not known.size):
        raise Unimplemented("it needs the attribute hidden_size")
    return how.hidden_size or b.graph.constants[r].shape[2]


def _load(
    b: Builder,
    given: _Operands,
    how: _Recurrent,
    each_cell: Sequence[cells.Cell],
    gates: int,
    resets_last: bool = False,
) -> list[ValueId]:
    hidden, lengths = _hidden_size(b, how, given.r), b.integers(given.lengths)
    only_f32(*(b.dtypes[value] for value in given[:3] if isinstance(value, ValueId)))

    def time_first(x: ValueId) -> ValueId:
        return b.add(TRANSPOSE, x, perm=[1, 0, 2]) if how.layout else x

    def of_direction(index: int, x: ValueId, *shape: int) -> ValueId:
        checked = b.add(RESHAPE, x, shape=[len(each_cell), *shape])
        return b.add(GATHER, checked, b.constant(index))

    x, results = time_first(given.x), []
    for index, (cell, reverse) in enumerate(zip(each_cell, _REVERSALS[how.direction], strict=True)):
        own, width = partial(of_direction, index), gates * hidden
        inputs = b.add(MATMUL, x, own(given.w, width, -1), transposed=True)
        vector = given.peepholes and own(given.peepholes, 1, 3 * hidden)
        if given.bias:
            biases = own(given.bias, 2, width)
            outer, inner = _part(b, biases, 0, 0, 1), _part(b, biases, 0, 1)
            if resets_last:
                vector, shared = _part(b, inner, 1, -hidden), _part(b, inner, 1, 0, -hidden)
                inner = b.add(CONCAT, shared, b.constant(np.zeros((1, hidden), F32)), axis=1)
            inputs = b.add(ADD, inputs, b.add(ADD, outer, inner))
        elif resets_last:
            vector = b.constant(np.zeros((1, hidden), F32))
        first = [state and own(time_first(state), -1, hidden) for state in given.states]
        operands = (own(given.r, width, hidden), vector, *first)
        sequence, last = _run(b, inputs, operands, lengths, cell, reverse)
        finals = [_part(b, last, 2, i * hidden, (i + 1) * hidden) for i in range(len(first))]
        results.append([b.add(UNSQUEEZE, _part(b, sequence, 2, 0, hidden), axes=[1]), *finals])

    y, *finals = (
        b.add(CONCAT, *parts, axis=int(position == 0)) if len(parts) > 1 else parts[0]
        for position, parts in enumerate(zip(*results, strict=True))
    )
    return [b.add(TRANSPOSE, y, perm=[2, 0, 1, 3]) if how.layout else y, *map(time_first, finals)]


def _run(
    b: Builder,
    inputs: ValueId,
    operands: Sequence[Input],
    lengths: Input,
    cell: cells.Cell,
    reverse: bool,
) -> tuple[ValueId, ValueId]:
    """The state after each input, and the last one. A shorter sequence runs on, unheeded."""
    if lengths:
        inputs = b.add(_WITHIN_LENGTHS, inputs, lengths, reverse=True) if reverse else inputs
        later = _part(b, b.add(_RECURRENCE, inputs, *operands, formulas=cell, reverse=False), 0, 1)
        return b.add(_WITHIN_LENGTHS, later, lengths, reverse=reverse), b.add(_LAST, later, lengths)
    states = b.add(_RECURRENCE, inputs, *operands, formulas=cell, reverse=reverse)
    if reverse:
        return _part(b, states, 0, 0, -1), _part(b, states, 0, 0, 1)
    return _part(b, states, 0, 1), _part(b, states, 0, -1)


def _states(x: Shape, r: Shape, vector: Shape | None, *first: Shape | None, **_attrs: Any) -> Shape:
    if len(x) != 3:
        raise InvalidArguments(f"its input has {len(x)} dims, and must have 3")
    for state in filter(None, first):
        if state[0] != x[1]:
            raise InvalidArguments(f"got {state[0]} initial states for {x[1]} sequences")
    return x[0] + 1, x[1], len(first) * r[1]


def _recurrence(node: Node, graph: Graph) -> PrimitiveRequest:
    names = ("src", "weights", "vector", "state0", "state1")
    inputs = enumerate(zip(names, node.inputs, strict=False))
    roles = {name: Role(at, graph.shape(value)) for at, (name, value) in inputs if value}
    return PrimitiveRequest(Recurrence, node, roles, node.attrs)


_RECURRENCE = Operator(
    "Recurrence",
    dtype=only_f32,
    shape=_states,
    primitive=_recurrence,
    dequantizes=False,
    along_rows=True,
)


def _with_lengths(x: Shape, lengths: Shape, **_attrs: Any) -> Shape:
    if len(x) != 3 or lengths != x[1:2]:
        raise invalid("the shape of sequence_lens", lengths, "one length for each sequence")
    return x


def _picked(x: Array, lengths: Array, times: Array) -> Array:
    """`x[times[t, n], n]`, or zeros where that time is not within the sequence."""
    if lengths.min() < 0 or lengths.max() > len(x):
        raise invalid("sequence_lens", lengths.tolist(), f"from 0 to {len(x)}")
    result = np.zeros((len(times), *x.shape[1:]), x.dtype)
    is_inside = (times >= 0) & (times < lengths)
    result[is_inside] = x[times[is_inside], is_inside.nonzero()[1]]
    return result


def _within_lengths(x: Array, lengths: Array, *, reverse: bool) -> Array:
    times = np.indices(x.shape[:2])[0]
    return _picked(x, lengths, lengths - 1 - times if reverse else times)


_WITHIN_LENGTHS = Operator(
    "WithinLengths", dtype=lambda *_, **__: F32, shape=_with_lengths, evaluate=_within_lengths
)
_LAST = Operator(
    "LastWithinLengths",
    dtype=lambda *_: F32,
    shape=lambda x, lengths: (1, *_with_lengths(x, lengths)[1:]),
    evaluate=lambda x, lengths: _picked(x, lengths, lengths[None] - 1),
)


def _load_rnn(
    b: Builder,
    x: ValueId,
    w: ValueId,
    r: ValueId,
    bias: Input = None,
    lengths: Input = None,
    hidden: Input = None,
    **attrs: Any,
) -> list[ValueId]:
    how, given = b.described(_Recurrent, **attrs), _Operands(x, w, r, bias, lengths, [hidden])
    return _load(b, given, how, how.cells(cells.plain, ["Tanh"]), gates=1)


def _load_gru(
    b: Builder,
    x: ValueId,
    w: ValueId,
    r: ValueId,
    bias: Input = None,
    lengths: Input = None,
    hidden: Input = None,
    *,
    linear_before_reset: int = 0,
    **attrs: Any,
) -> list[ValueId]:
    how, given = b.described(_Recurrent, **attrs), _Operands(x, w, r, bias, lengths, [hidden])
    resets_last = bool(linear_before_reset)
    each_cell = how.cells(partial(cells.gated, resets_last=resets_last), ["Sigmoid", "Tanh"])
    return _load(b, given, how, each_cell, gates=3, resets_last=resets_last)


def _load_lstm(
    b: Builder,
    x: ValueId,
    w: ValueId,
    r: ValueId,
    bias: Input = None,
    lengths: Input = None,
    hidden: Input = None,
    memory: Input = None,
    peepholes: Input = None,
    *,
    input_forget: int = 0,
    **attrs: Any,
) -> list[ValueId]:
    how = b.described(_Recurrent, **attrs)
    given = _Operands(x, w, r, bias, lengths, [hidden, memory], peepholes)
    make = partial(cells.with_memory, peeps=bool(peepholes), is_coupled=bool(input_forget))
    return _load(b, given, how, how.cells(make, ["Sigmoid", "Tanh", "Tanh"]), gates=4)


define("RNN", load=_load_rnn)
define("GRU", load=_load_gru)
define("LSTM", load=_load_lstm)
