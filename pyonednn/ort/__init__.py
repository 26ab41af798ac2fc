"""ONNX Runtime's Python interface for inference on the CPU, over `pyonednn.onnx.Session`.

Write `import pyonednn.ort as onnxruntime`, or set `sys.modules["onnxruntime"]` to it before
importing a package that uses ONNX Runtime. It needs the `onnx` extra.
"""

from pyonednn.onnx import NodeArg
from pyonednn.ort import capi
from pyonednn.ort.binding import IOBinding, OrtValue
from pyonednn.ort.environment import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_build_info,
    get_device,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from pyonednn.ort.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from pyonednn.ort.session import InferenceSession, ModelMetadata

__version__ = get_version_string()

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
