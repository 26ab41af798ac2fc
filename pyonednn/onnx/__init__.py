"""Runs ONNX models on the library's primitives. It needs the `onnx` extra.

For a model: `model_file` and `importing`, with `lowering` and `qoperators`, then `simplifying`.
For each set of input shapes: `specializing`, `fusion`, `placement` and `steps` make a `plan`.
"""

from pyonednn.onnx.interface import NodeArg
from pyonednn.onnx.session import Session, StepTime

__all__ = ["NodeArg", "Session", "StepTime"]
