"""Checks a model's node against a function's signature, so that each is declared only once."""

import functools
import inspect
import types
from collections.abc import Mapping, Sequence
from typing import Any, Union, get_args, get_origin

import numpy as np

from pyonednn.base.errors import InvalidArguments, printable
from pyonednn.onnx.graph.tensors import Array, ValueId


class UnknownForm(InvalidArguments):
    """A node has an input or an attribute that its record lacks. ONNX may yet define it."""


def check_arguments(function: Any, inputs: Sequence[object], attrs: Mapping[str, Any]) -> None:
    """Inputs are positional, and may be None where a default or an annotation says so.

    Attributes are keyword-only, and must have their annotation's type.
    """
    # A list is of one type, and an empty one suits any.
    kinds = [
        (n, list, *map(type, v[:1])) if type(v) is list else (n, type(v)) for n, v in attrs.items()
    ]
    _check_form(function, tuple(map(bool, inputs)), tuple(kinds))


@functools.lru_cache(1024)
def _check_form(function: Any, present: tuple[bool, ...], kinds: tuple[Any, ...]) -> None:
    """Most nodes of a model have the form of an earlier one."""
    spec = inspect.getfullargspec(function)
    surplus = len(present) - len(spec.args)
    if surplus > 0 and not spec.varargs:
        raise UnknownForm(f"it has more inputs than the operator takes, by {surplus}")
    needed = spec.args[: len(spec.args) - len(spec.defaults or ())]
    rest = [(spec.varargs or "", is_present) for is_present in present[len(spec.args) :]]
    missing = needed[len(present) :] + [
        name
        for name, is_present in (*zip(needed, present, strict=False), *rest)
        if not is_present and type(None) not in get_args(spec.annotations.get(name))
    ]
    if missing:
        raise InvalidArguments(f"its input {missing[0]!r} is missing")
    for name, *kind in kinds:
        parameter = name if name in spec.kwonlyargs else spec.varkw
        if not parameter or name in spec.args:
            raise UnknownForm(f"its attribute '{printable(name)}' is unknown")
        if not _suits(spec.annotations.get(parameter, Any), *kind):
            given = " of ".join(each.__name__ for each in kind)
            raise InvalidArguments(f"its attribute '{printable(name)}' has the wrong type, {given}")
    required = set(spec.kwonlyargs).difference(spec.kwonlydefaults or ())
    if absent := sorted(required.difference(name for name, *_ in kinds)):
        raise InvalidArguments(f"its input or attribute {absent[0]!r} is missing")


def _suits(annotation: Any, kind: type, item_kind: type | None = None) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in (Any, kind) or kind is ValueId:
        return True
    if origin in (Union, types.UnionType):
        return any(_suits(choice, kind, item_kind) for choice in arguments)
    if origin is Sequence:
        return kind is list and (item_kind is None or _suits(arguments[0], item_kind))
    return (annotation, kind) in ((float, int), (Array, np.ndarray))
