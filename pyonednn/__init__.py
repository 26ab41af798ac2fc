"""oneDNN's primitive model for Python, on kernels generated for the CPU at hand."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyonednn import onnx as onnx
    from pyonednn import ort as ort
    from pyonednn import reference
    from pyonednn.base.errors import Error, InvalidArguments, ReproducibilityWarning, Unimplemented
    from pyonednn.base.isa import Isa
    from pyonednn.base.numerics import NUMERICS_VERSION
    from pyonednn.functional import conv, prelu
    from pyonednn.primitives.attention import Attention
    from pyonednn.primitives.convolution.backward.data import ConvolutionBackwardData
    from pyonednn.primitives.convolution.backward.weights import ConvolutionBackwardWeights
    from pyonednn.primitives.convolution.deconvolution import DeconvolutionForward
    from pyonednn.primitives.convolution.forward import ConvolutionForward
    from pyonednn.primitives.convolution.problem import ConvolutionAlgorithm
    from pyonednn.primitives.matmul import Matmul
    from pyonednn.primitives.pointwise.binary import Binary
    from pyonednn.primitives.pointwise.eltwise import EltwiseForward
    from pyonednn.primitives.pointwise.reorder import Reorder, reorder
    from pyonednn.primitives.pooling import PoolingAlgorithm, PoolingForward
    from pyonednn.primitives.prelu.backward import PReLUBackward
    from pyonednn.primitives.prelu.forward import PReLUForward
    from pyonednn.primitives.resampling.forward import ResamplingForward
    from pyonednn.primitives.rows.group_normalization import GroupNormalizationForward
    from pyonednn.primitives.rows.layer_normalization import LayerNormalizationForward
    from pyonednn.primitives.rows.reduction import Reduction
    from pyonednn.primitives.rows.softmax import SoftmaxForward
    from pyonednn.values.attributes import PrimitiveAttr, RoundMode, ScratchpadMode
    from pyonednn.values.data_types import DataType
    from pyonednn.values.engine import Engine
    from pyonednn.values.memory import Memory, MemoryDesc
    from pyonednn.values.post_ops import (
        BinaryAlgorithm,
        DepthwiseAlgorithm,
        EltwiseAlgorithm,
        PostOps,
    )
    from pyonednn.values.resampling import ResamplingAlgorithm
    from pyonednn.values.rows import ReductionAlgorithm, SoftmaxAlgorithm

# A module is imported when one of its names is first used, so a program pays only for those.
_NAMES_BY_MODULE = {
    "base.errors": ("Error", "InvalidArguments", "ReproducibilityWarning", "Unimplemented"),
    "base.isa": ("Isa",),
    "base.numerics": ("NUMERICS_VERSION",),
    "functional": ("conv", "prelu"),
    "primitives.attention": ("Attention",),
    "primitives.convolution.backward.data": ("ConvolutionBackwardData",),
    "primitives.convolution.backward.weights": ("ConvolutionBackwardWeights",),
    "primitives.convolution.deconvolution": ("DeconvolutionForward",),
    "primitives.convolution.forward": ("ConvolutionForward",),
    "primitives.convolution.problem": ("ConvolutionAlgorithm",),
    "primitives.matmul": ("Matmul",),
    "primitives.pointwise.binary": ("Binary",),
    "primitives.pointwise.eltwise": ("EltwiseForward",),
    "primitives.pointwise.reorder": ("Reorder", "reorder"),
    "primitives.pooling": ("PoolingAlgorithm", "PoolingForward"),
    "primitives.prelu.backward": ("PReLUBackward",),
    "primitives.prelu.forward": ("PReLUForward",),
    "primitives.resampling.forward": ("ResamplingForward",),
    "primitives.rows.group_normalization": ("GroupNormalizationForward",),
    "primitives.rows.layer_normalization": ("LayerNormalizationForward",),
    "primitives.rows.reduction": ("Reduction",),
    "primitives.rows.softmax": ("SoftmaxForward",),
    "values.attributes": ("PrimitiveAttr", "RoundMode", "ScratchpadMode"),
    "values.data_types": ("DataType",),
    "values.engine": ("Engine",),
    "values.memory": ("Memory", "MemoryDesc"),
    "values.post_ops": ("BinaryAlgorithm", "DepthwiseAlgorithm", "EltwiseAlgorithm", "PostOps"),
    "values.resampling": ("ResamplingAlgorithm",),
    "values.rows": ("ReductionAlgorithm", "SoftmaxAlgorithm"),
    # Only pickles name these.
    "values.post_ops.entries": ("BinaryOp", "Depthwise", "Eltwise", "Prelu", "Sum"),
    "values.value": ("restore",),
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

__all__ = [
    "NUMERICS_VERSION",
    "Attention",
    "Binary",
    "BinaryAlgorithm",
    "ConvolutionAlgorithm",
    "ConvolutionBackwardData",
    "ConvolutionBackwardWeights",
    "ConvolutionForward",
    "DataType",
    "DeconvolutionForward",
    "DepthwiseAlgorithm",
    "EltwiseAlgorithm",
    "EltwiseForward",
    "Engine",
    "Error",
    "GroupNormalizationForward",
    "InvalidArguments",
    "Isa",
    "LayerNormalizationForward",
    "Matmul",
    "Memory",
    "MemoryDesc",
    "PReLUBackward",
    "PReLUForward",
    "PoolingAlgorithm",
    "PoolingForward",
    "PostOps",
    "PrimitiveAttr",
    "Reduction",
    "ReductionAlgorithm",
    "Reorder",
    "ReproducibilityWarning",
    "ResamplingAlgorithm",
    "ResamplingForward",
    "RoundMode",
    "ScratchpadMode",
    "SoftmaxAlgorithm",
    "SoftmaxForward",
    "Unimplemented",
    "conv",
    "prelu",
    "reference",
    "reorder",
]

# Released pickles and programs name these modules and packages. Each is given with its new path.
_MOVED = {
    "attributes": "values.attributes",
    "convolution": "primitives.convolution",
    "convolution.backward_data": "primitives.convolution.backward.data",
    "convolution.backward_weights": "primitives.convolution.backward.weights",
    "data_types": "values.data_types",
    "engine": "values.engine",
    "errors": "base.errors",
    "isa": "base.isa",
    "matmul": "primitives.matmul",
    "memory": "values.memory",
    "onnx.interface": "onnx.run.interface",
    "onnx.session": "onnx.run.session",
    "pointwise": "primitives.pointwise",
    "pooling": "primitives.pooling",
    "post_ops": "values.post_ops",
    "prelus": "primitives.prelu",
    "reordering": "primitives.pointwise.reorder",
    "value": "values.value",
}


class _MovedModules:
    """Imports a former path as an empty module that forwards every name."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if self._new_path(name) is None:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's usual module will do."""

    def exec_module(self, module: ModuleType) -> None:
        moved = importlib.import_module(f"{__name__}.{self._new_path(module.__name__)}")
        vars(module)["__getattr__"] = lambda name: getattr(moved, name)

    def _new_path(self, name: str) -> str | None:
        package, _, path = name.partition(".")
        if package != __name__:
            return None
        parent, _, child = path.partition(".")
        return _MOVED.get(path) or (f"{_MOVED[parent]}.{child}" if parent in _MOVED else None)


class _MissingExtension:
    """Is asked last, so only where the extension was not built: in a clone, as a rule."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == f"{__name__}._native":
            raise ImportError(
                f"pyonednn was imported from {__path__[0]}, which has no extension built for this "
                "Python. If that is a clone, it hides any installed copy: run Python from another "
                "folder, or build in place with `make build`."
            )


sys.meta_path += [_MovedModules(), _MissingExtension()]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for one of ours.

    def __getattr__(name: str) -> object:
        if name in ("onnx", "ort", "reference", *_MOVED):
            return importlib.import_module(f"{__name__}.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
