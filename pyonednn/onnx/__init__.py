"""Runs ONNX models on the library's primitives. It needs the `onnx` extra.

From the bottom up: `load` reads a file, `graph` holds a model, `operators` has a record for each
operator, and `passes` rewrites the graph until a plan can be made of it.
"""

from pyonednn.onnx.interface import NodeArg
from pyonednn.onnx.session import Session, StepTime

__all__ = ["NodeArg", "Session", "StepTime"]
