"""Checks a model's node against a function's signature, so that each is declared only once."""

import functools
import inspect
import types
from collections.abc import Mapping, Sequence
from typing import Any, Union, get_args, get_origin

import numpy as np

from pyonednn.base.errors import InvalidArguments, printable
from pyonednn.onnx.graph.tensors import Array, ValueId

_spec_of = functools.cache(inspect.getfullargspec)


def check_arguments(function: Any, inputs: Sequence[object], attrs: Mapping[str, Any]) -> None:
    """Inputs are positional, and may be None where a default or an annotation says so.

    Attributes are keyword-only, and must have their annotation's type.
    """
    spec = _spec_of(function)
    surplus = len(inputs) - len(spec.args)
    if surplus > 0 and not spec.varargs:
        raise InvalidArguments(f"it has more inputs than the operator takes, by {surplus}")
    needed = spec.args[: len(spec.args) - len(spec.defaults or ())]
    rest = [(spec.varargs or "", value) for value in inputs[len(spec.args) :]]
    missing = needed[len(inputs) :] + [
        name
        for name, value in (*zip(needed, inputs, strict=False), *rest)
        if value is None and type(None) not in get_args(spec.annotations.get(name))
    ]
    if missing:
        raise InvalidArguments(f"its input {missing[0]!r} is missing")
    for name, value in attrs.items():
        parameter = name if name in spec.kwonlyargs else spec.varkw
        if not parameter or name in spec.args:
            raise InvalidArguments(f"its attribute '{printable(name)}' is unknown")
        if not (isinstance(value, ValueId) or _is_of(value, spec.annotations.get(parameter, Any))):
            raise InvalidArguments(
                f"its attribute '{printable(name)}' has the wrong type: {printable(repr(value))}"
            )
    for name in spec.kwonlyargs:
        if name not in attrs and name not in (spec.kwonlydefaults or ()):
            raise InvalidArguments(f"its {name!r} is missing")


def _is_of(value: object, annotation: Any) -> bool:
    if annotation is Any or annotation is type(value):
        return True
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, types.UnionType):
        return any(_is_of(value, choice) for choice in arguments)
    if origin is Sequence:
        return isinstance(value, list) and all(_is_of(item, arguments[0]) for item in value)
    return (
        isinstance(value, np.ndarray)
        if annotation == Array
        else (annotation, type(value)) == (float, int)
    )
