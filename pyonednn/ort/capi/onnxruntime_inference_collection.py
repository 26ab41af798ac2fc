"""The classes that ONNX Runtime writes in Python."""

from pyonednn.ort.binding import IOBinding, OrtValue
from pyonednn.ort.session import InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue"]
