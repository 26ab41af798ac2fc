"""The cells of RNN, GRU and LSTM, as formulas. Their input holds the biases already."""

from collections.abc import Sequence

from pyonednn.base.errors import Unimplemented, printable
from pyonednn.primitives.recurrence import Columns, Formula, Operand
from pyonednn.values.post_ops import Eltwise

Cell = tuple[Formula, ...]
_Steps = tuple[Eltwise | Operand, ...]

_HIDDEN, _NEXT_HIDDEN = Columns("before"), Columns("after")
_MEMORY, _NEXT_MEMORY = Columns("before", 1), Columns("after", 1)
_COMPLEMENT = Eltwise("linear", -1, 1)

# Each with the defaults of its alpha and its beta.
_FUNCTIONS: dict[str, tuple[str, tuple[float, ...]]] = {
    "affine": ("linear", (1, 0)),
    "elu": ("elu", (1,)),
    "hardsigmoid": ("hardsigmoid", (0.2, 0.5)),
    "leakyrelu": ("relu", (0.01,)),
    "relu": ("relu", ()),
    "sigmoid": ("logistic", ()),
    "softplus": ("soft_relu", ()),
    "tanh": ("tanh", ()),
}


def functions(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Eltwise]:
    """Only a function that has an alpha or a beta takes the next of its list."""
    given, found = (iter(alphas), iter(betas)), []
    for name in names:
        if name.lower() not in _FUNCTIONS:
            raise Unimplemented(f"the activation {printable(name)} is not supported")
        algorithm, defaults = _FUNCTIONS[name.lower()]
        found.append(Eltwise(algorithm, *map(next, given, defaults)))
    return found


def _clipped(function: Eltwise, clip: float | None) -> tuple[Eltwise, ...]:
    return (function,) if clip is None else (Eltwise("clip", -clip, clip), function)


def _plus_input(first: int, count: int = 1) -> Operand:
    return Operand("add", Columns("input", first, count))


def plain(f: Eltwise, *, clip: float | None) -> Cell:
    return (Formula(_NEXT_HIDDEN, _HIDDEN, (_plus_input(0), *_clipped(f, clip)), gate=0),)


def gated(f: Eltwise, g: Eltwise, *, clip: float | None, resets_last: bool) -> Cell:
    """With `resets_last`, the vector is the bias that the reset gate multiplies too."""
    update, reset, candidate, kept = (Columns("work", index) for index in range(4))
    gates = Formula(Columns("work", 0, 2), _HIDDEN, (_plus_input(0, 2), *_clipped(f, clip)), gate=0)
    resetting = Operand("mul", reset)
    ending: _Steps = (_plus_input(2), *_clipped(g, clip))
    mixing = (_COMPLEMENT, Operand("mul", candidate), Operand("add", update, _HIDDEN))
    proposing: Cell = (
        Formula(kept, _HIDDEN, (resetting,)),
        Formula(candidate, kept, ending, gate=2),
    )
    if resets_last:
        steps: _Steps = (Operand("add", Columns("vector")), resetting, *ending)
        proposing = (Formula(candidate, _HIDDEN, steps, gate=2),)
    return (gates, *proposing, Formula(_NEXT_HIDDEN, update, mixing))


def with_memory(
    f: Eltwise, g: Eltwise, h: Eltwise, *, clip: float | None, peeps: bool, is_coupled: bool
) -> Cell:
    """With `peeps`, the vector holds the peepholes of the first three gates."""
    admit, show, keep, candidate = (Columns("work", index) for index in range(4))

    def opening(gate: Columns, memory: Columns) -> _Steps:
        peephole = [Operand("add", memory, Columns("vector", gate.first))] if peeps else []
        return (*peephole, *_clipped(f, clip))

    keeping = (Operand("mul", _MEMORY), Operand("add", admit, candidate))
    return (
        Formula(Columns("work", 0, 4), _HIDDEN, (_plus_input(0, 4),), gate=0),
        Formula(admit, admit, opening(admit, _MEMORY)),
        Formula(candidate, candidate, _clipped(g, clip)),
        Formula(_NEXT_MEMORY, admit, (_COMPLEMENT, *keeping))
        if is_coupled
        else Formula(_NEXT_MEMORY, keep, (*opening(keep, _MEMORY), *keeping)),
        Formula(show, show, opening(show, _NEXT_MEMORY)),
        Formula(_NEXT_HIDDEN, _NEXT_MEMORY, (h, Operand("mul", show))),
    )
