"""`PostOps`: a sequence of entries, and the rules that concern them together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, overload

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.base.exporting import public
from pyonednn.values.memory import MemoryDesc
from pyonednn.values.post_ops.entries import BinaryOp, Depthwise, Eltwise, PostOp, Prelu, Sum
from pyonednn.values.value import Value

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

MAX_POST_OPS = 32


@public
class PostOps(Value):
    """An immutable chain of at most 32 entries. Each method that adds one returns a new chain."""

    _entries: tuple[PostOp, ...]

    def __init__(self, entries: Iterable[PostOp] = ()) -> None:
        if not isinstance(entries, Iterable) or getattr(entries, "ndim", 1) == 0:
            raise invalid("post_ops", entries, "a sequence of entries")
        chain: list[PostOp] = []
        for position, entry in enumerate(entries):
            if not isinstance(entry, PostOp):
                expected = "a Sum, Eltwise, BinaryOp, Prelu or Depthwise"
                raise invalid(f"post_ops[{position}]", entry, expected)
            if position == MAX_POST_OPS:
                raise invalid(f"post_ops[{position}]", entry, f"at most {MAX_POST_OPS} entries")
            chain.append(entry)
        self._freeze(tuple(chain), _entries=tuple(chain))

    def sum(
        self, scale: float = 1.0, zero_point: int = 0, dtype: DTypeLike | None = None
    ) -> PostOps:
        """Adds what dst held before the call, so dst must be passed."""
        return PostOps((*self, Sum(scale, zero_point, dtype)))

    def eltwise(self, alg: str, alpha: float | None = None, beta: float | None = None) -> PostOps:
        """Applies a function such as "relu". Alpha and beta default to its usual form."""
        return PostOps((*self, Eltwise(alg, alpha, beta)))

    def binary(self, alg: str, desc: MemoryDesc) -> PostOps:
        """Combines the value, on the left, with an operand that comes at execution."""
        return PostOps((*self, BinaryOp(alg, desc)))

    def prelu(self, mask: int) -> PostOps:
        """Multiplies negative values by slopes that come at execution, stored channels-last."""
        return PostOps((*self, Prelu(mask)))

    def depthwise(self, alg: str) -> PostOps:
        """Per channel: "scale_shift", whose operand is a pair (scale, shift), or "prelu"."""
        return PostOps((*self, Depthwise(alg)))

    @property
    def has_sum(self) -> bool:
        return any(isinstance(entry, Sum) for entry in self)

    def check(self, dst: MemoryDesc, *, int8: bool = True) -> None:
        """Raises unless the chain suits `dst`. A sum's zero point needs an `int8` primitive."""
        sum_types = [entry.dtype or dst.dtype for entry in self if isinstance(entry, Sum)]
        for position, entry in enumerate(self):
            rule = entry.broken_rule(dst)
            if isinstance(entry, Sum) and not rule:
                if (entry.dtype or dst.dtype) is not sum_types[0]:
                    rule = f"all sums must read dst as one type, and the first reads {sum_types[0]}"
                elif entry.zero_point and not int8:
                    rule = "a sum's zero point needs an int8 primitive"
            if rule:
                raise InvalidArguments(f"post_ops[{position}], {entry!r}: {rule}")

    def operand_descs(self, dst: MemoryDesc) -> tuple[tuple[MemoryDesc, ...], ...]:
        """For each entry of a checked chain, its operands: none, one, or scale and shift."""
        return tuple([entry.operand_descs(dst) for entry in self])

    def __iter__(self) -> Iterator[PostOp]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> PostOp: ...
    @overload
    def __getitem__(self, index: slice) -> PostOps: ...
    def __getitem__(self, index: int | slice) -> PostOp | PostOps:
        return PostOps(self._entries[index]) if isinstance(index, slice) else self._entries[index]

    def _arguments(self) -> dict[str, Any]:
        return {"entries": self._entries}

    def __repr__(self) -> str:
        return f"PostOps({list(self)})" if self else "PostOps()"
