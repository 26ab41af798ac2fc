"""Gives public classes the module that users import them from, so that pickles name that alone."""

from typing import TypeVar

_Class = TypeVar("_Class", bound=type)


def public(cls: _Class) -> _Class:
    """Marks a class of the package's top level, and the descriptor class inside it."""
    cls.__module__ = "pyonednn"
    if "PrimitiveDesc" in vars(cls):
        vars(cls)["PrimitiveDesc"].__module__ = "pyonednn"
    return cls
