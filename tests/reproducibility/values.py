"""Random values that depend on their seed alone. NumPy's own may change with a release."""

import hashlib
import itertools
import math

import numpy as np


class StableGenerator:
    """The part of a `np.random.Generator` that the cases use, from SHAKE and exact arithmetic."""

    def __init__(self, seed):
        self._streams = (hashlib.shake_128(f"{seed} {i}".encode()) for i in itertools.count())

    def uniform(self, low, high, size):
        words = np.frombuffer(next(self._streams).digest(4 * int(np.prod(size))), "<u4")
        return low + (high - low) * (words.reshape(size) / 2**32)

    def normal(self, mean, deviation, size):
        """Only roughly: it is the sum of three uniform values."""
        first, second, third = (self.uniform(-1, 1, size) for _ in range(3))
        return mean + deviation * (first + second + third)

    def floats(self, *dims):
        return self.normal(0, 1, dims).astype(np.float32)

    def bytes(self, dtype, *dims):
        stream = next(self._streams).digest(math.prod(dims))
        return np.frombuffer(stream, dtype).reshape(dims)
