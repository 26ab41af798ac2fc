"""Random tensors in any layout, and comparison by bits."""

import zlib

import numpy as np

import pyonednn as dnn
from pyonednn.base.buffers import allocate


def random_values(rng, dims, dtype):
    """Bytes over their whole range; other types at a size that matters beside them."""
    dtype = dnn.DataType(dtype)
    if dtype.is_integer:
        low, high = dtype.range if dtype.size == 1 else (-300, 300)
        return rng.integers(low, high, dims, dtype.numpy, endpoint=True)
    return (4 * rng.standard_normal(dims)).astype(dtype.numpy)


def bell_shaped(rng, dims, dtype):
    """The same, but with signed bytes spread as trained weights are."""
    if dtype != "s8":
        return random_values(rng, dims, dtype)
    return np.rint(36 * rng.standard_normal(dims)).clip(-128, 127).astype(np.int8)


def anywhere(values):
    """A copy that starts on a cache line, some elements past one, or at any byte.

    The values choose which, so a test's seed draws the address along with them.
    """
    rng = np.random.default_rng([values.size, zlib.crc32(values.flat[:64].tobytes())])
    offset = rng.integers(1, 16) * rng.choice((0, values.itemsize, values.itemsize, 1))
    storage = allocate(int(offset) + values.nbytes)[offset:]
    copy = np.ndarray(values.shape, values.dtype, storage)
    copy[...] = values
    return copy


def place(values, desc):
    """A Memory of `desc` with these values, written by NumPy alone.

    A layout that strides describe may come as a caller's array, so its buffer lies anywhere.
    """
    memory = dnn.Memory(desc)
    if desc.strides is not None:
        memory.numpy()[...] = values
        memory._buffer = anywhere(memory._buffer.view(desc.dtype.numpy)).view(np.uint8)
    elif desc.size:
        padded = np.zeros(desc.padded_dims, values.dtype)
        padded[tuple(map(slice, desc.dims))] = values
        factored = memory._factored()
        factored[...] = padded.reshape(factored.shape)
    return memory


def blank(desc, seed):
    """A Memory for an output, which lies where `place` puts one."""
    return place(random_values(np.random.default_rng(seed), desc.dims, desc.dtype), desc)


def assert_same_bits(got, expected):
    """Any NaN equals any other."""
    got = got.numpy() if isinstance(got, dnn.Memory) else got
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if not dnn.DataType.of(got.dtype).is_integer:
        with np.errstate(invalid="ignore"):
            got, expected = got.astype(np.float32), expected.astype(np.float32)
        np.testing.assert_array_equal(got, expected)
        got, expected = (np.signbit(x) & ~np.isnan(x) for x in (got, expected))
    np.testing.assert_array_equal(got, expected)


def assert_gaps_untouched(memory):
    """The padding of blocks, and the bytes between a strided view's elements, are still zero."""
    np.testing.assert_array_equal(memory._buffer, place(memory.numpy(), memory.desc)._buffer)
