"""Matrix multiplication."""

from pyonednn.primitives.matmul.forward import Matmul

__all__ = ["Matmul"]
