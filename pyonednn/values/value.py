"""What descriptors, attributes and engines share: they are immutable, and serve as cache keys."""

from collections.abc import Callable, Hashable
from typing import Any, Self, TypeVar

from pyonednn.base.errors import invalid

_T = TypeVar("_T")

PICKLE_VERSION = 1


def restore(version: int, make: Callable[..., _T], arguments: dict[str, Any]) -> _T:
    """Rebuilds a pickled object."""
    if version != PICKLE_VERSION:
        raise invalid("pickle version", version, f"{PICKLE_VERSION}; another release wrote it")
    return make(**arguments)


restore.__module__ = "pyonednn"


def reduce_to(make: Callable[..., object], arguments: dict[str, Any]) -> tuple[Any, ...]:
    """A `__reduce__` result that stores the logical form `make(**arguments)` with a version."""
    return restore, (PICKLE_VERSION, make, arguments)


class Value:
    """Compares by a key that is hashed once; prints and pickles as its constructor's arguments."""

    _key: Hashable
    _hash: int

    def _freeze(self, key: Hashable, /, **fields: object) -> None:
        self.__dict__.update(fields, _key=key, _hash=hash(key))

    def _arguments(self) -> dict[str, Any]:
        """The keyword arguments that build this value again."""
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        # The hashes come first, so that open sizes which differ in form leave no guard.
        return self._hash == other._hash and self._key == other._key

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._arguments().items())
        return f"{type(self).__name__}({arguments})"

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_to(type(self), self._arguments())

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")
