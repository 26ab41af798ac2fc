"""One record for each operator, in a file for each family. `OPERATORS` has those of ONNX."""

import importlib
import pkgutil

from pyonednn.onnx.operators.pointwise import MAP
from pyonednn.onnx.operators.registry import OPERATORS

__all__ = ["MAP", "OPERATORS"]

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
