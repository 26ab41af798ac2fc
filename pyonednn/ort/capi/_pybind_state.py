"""Another name of ONNX Runtime's extension module."""

from pyonednn.ort.capi.onnxruntime_pybind11_state import *
