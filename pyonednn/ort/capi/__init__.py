"""The inner modules of ONNX Runtime that programs import by name.

They define nothing, since Python runs them once more under the name `onnxruntime`.
"""

from pyonednn.ort.capi import (
    _pybind_state,
    onnxruntime_inference_collection,
    onnxruntime_pybind11_state,
)

__all__ = ["_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state"]
