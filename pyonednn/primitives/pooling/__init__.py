"""Max and average pooling."""

from pyonednn.primitives.pooling.forward import PoolingForward
from pyonednn.primitives.pooling.problem import PoolingAlgorithm

__all__ = ["PoolingAlgorithm", "PoolingForward"]
