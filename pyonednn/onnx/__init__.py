"""Runs ONNX models on the library's primitives. It needs the `onnx` extra.

From the bottom up: `load` reads a file, `graph` holds a model, `operators` has a record for each
operator, `passes` rewrites the graph, and `run` makes plans of it and runs them.
"""

from pyonednn.onnx.run.interface import NodeArg
from pyonednn.onnx.run.labels import StepTime
from pyonednn.onnx.run.session import Session

__all__ = ["NodeArg", "Session", "StepTime"]

# Pickles name these classes by this module alone.
NodeArg.__module__ = Session.__module__ = StepTime.__module__ = __name__
