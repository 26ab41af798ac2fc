"""The records that a model can name."""

from typing import Any

from pyonednn.onnx.graph import Operator

OPERATORS: dict[str, Operator] = {}
"""By name, which begins with its domain unless that is the default one."""


def define(name: str, **record: Any) -> Operator:
    """Makes an `Operator`, and lets models use it."""
    OPERATORS[name] = Operator(name, **record)
    return OPERATORS[name]
