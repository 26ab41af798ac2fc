"""The rules that concern a call's arguments together: which there are, and which may overlap.

The native binder (src/bind/binder.cpp) settles a usual call alone, and asks here when in doubt.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.execution.arguments import Argument, Tensor
from pyonednn.values.memory import Memory, MemoryDesc

_GROUPS = ("scales", "zero_points", "post_ops")
# The exact test is exponential at worst. NumPy's stubs wrongly allow only 0 and -1 here.
_OVERLAP_EFFORT: Any = 1_000_000


class Signature:
    """All the arguments of one primitive descriptor."""

    def __init__(self, arguments: Iterable[Argument]) -> None:
        self.arguments = tuple(arguments)
        self.indices = {argument.name: index for index, argument in enumerate(self.arguments)}
        tensors = {a.name: a for a in self.arguments if isinstance(a, Tensor)}
        self.in_place: list[tuple[int, int]] = []
        """The (output, input) pairs that may have one address."""
        for name, tensor in tensors.items():
            if tensor.output and tensor.desc.overlaps_itself:
                raise invalid(name, tensor.desc, "an output whose elements do not overlap")
            self.in_place += [
                (self.indices[name], self.indices[source])
                for source in tensor.in_place
                if source in tensors and _lie_alike(tensor.desc, tensors[source].desc)
            ]

    def regular(self, given: Mapping[str, object]) -> dict[str, object]:
        """The call with each mapping as a dict. Raises at anything unknown or misshapen."""
        keywords = list(dict.fromkeys(argument.keyword for argument in self.arguments))
        call: dict[str, object] = {}
        for keyword, value in given.items():
            if value is None:
                continue
            if keyword in _GROUPS:
                call[keyword] = self._group(keyword, value)
            elif keyword in keywords:
                call[keyword] = value
            elif keyword == "scratchpad":
                raise InvalidArguments(
                    "scratchpad: not taken unless attr has scratchpad_mode='user'"
                )
            else:
                raise InvalidArguments(
                    f"{keyword}: unknown argument; this primitive descriptor takes "
                    + ", ".join(keywords)
                )
        return call

    def _group(self, keyword: str, group: object) -> dict[object, object]:
        known = {a.key: a for a in self.arguments if a.keyword == keyword}
        expected = f"the keys {list(known)}" if known else "no keys"
        if not isinstance(group, Mapping):
            raise invalid(keyword, group, f"a dict with {expected}")
        for key, value in group.items():
            if key not in known:
                raise invalid(f"a key of {keyword}", key, f"{expected}, as attr declares")
            is_pair = isinstance(value, (tuple, list)) and len(value) == 2
            if known[key].part is not None and not is_pair:
                raise invalid(f"{keyword}[{key!r}]", value, "a pair (scale, shift)")
        return dict(group)

    def check_apart(self, output: int, other: int, a: object, b: object) -> None:
        """Raises unless two arguments whose extents meet are interleaved, and share no byte."""
        try:
            if not np.shares_memory(_bytes_of(a), _bytes_of(b), max_work=_OVERLAP_EFFORT):
                return
        except np.exceptions.TooHardError:
            pass
        written, read = self.arguments[output], self.arguments[other]
        rule = "it needs memory of its own"
        if isinstance(written, Tensor) and read.name in written.in_place:
            rule = "to work in place they need the same address, layout and element size"
        raise InvalidArguments(f"{written.label}: overlaps {read.label}; {rule}")


def _lie_alike(a: MemoryDesc, b: MemoryDesc) -> bool:
    return a.dtype.size == b.dtype.size and MemoryDesc(a.dims, b.dtype, a.layout) == b


def _bytes_of(value: Any) -> NDArray[Any]:
    if isinstance(value, Memory):
        return value._buffer if value.desc.strides is None else value.numpy()
    return np.asarray(value)
