"""Buffers, and tensors that come and go through DLPack."""

import gc
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import pyonednn as dnn
from pyonednn import DataType, InvalidArguments, Memory, MemoryDesc
from pyonednn.values import dlpack
from pyonednn.values.memory import PackedLayout, as_array


@dataclass(frozen=True)
class Reversed(PackedLayout):
    size: int = 8

    def holds(self, dims, dtype):
        return True

    def to_numpy(self, memory):
        return memory._buffer[3::-1].copy()

    def __str__(self):
        return "reversed"


class Foreign:
    """Another library's tensor."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)


class Unversioned(Foreign):
    def __dlpack__(self, stream=None):
        return self.tensor.__dlpack__()


@pytest.mark.parametrize(("size", "alignment"), [(1, 64), (1000, 64), ((2 << 20) + 1, 2 << 20)])
def test_buffers_are_zeroed_and_aligned(size, alignment):
    buffer = Memory(MemoryDesc((size,), "u8"))._buffer
    assert buffer.shape == (size,)
    assert buffer.ctypes.data % alignment == 0
    assert buffer.flags.writeable
    assert not buffer.any()


def test_running_out_of_memory():
    with pytest.raises(MemoryError):
        Memory(MemoryDesc((2**31 - 1, 2**16), "u8"))


def test_plain_memory_is_viewed():
    memory = Memory(MemoryDesc((1, 3, 2, 2), "u8", "nhwc"))
    np.asarray(memory)[0, 2, 0, 1] = 7
    np.array(memory)[...] = 1
    assert np.flatnonzero(memory._buffer).tolist() == [5]
    assert np.from_dlpack(memory)[0, 2, 0, 1] == 7


@pytest.mark.parametrize("layout", ["nchw", "nChw8c", (0, 0, 0, 0)])
def test_empty_memory(layout):
    assert Memory(MemoryDesc((0, 3, 2, 2), "f32", layout)).numpy().shape == (0, 3, 2, 2)


def test_blocked_memory_is_copied():
    memory = Memory(MemoryDesc((2, 17, 3, 5), "s32", "nChw8c"))
    memory._buffer.view(np.int32)[:] = np.arange(720)
    n, c, h, w = np.indices(memory.desc.dims)
    assert np.array_equal(memory.numpy(), n * 360 + c // 8 * 120 + h * 40 + w * 8 + c % 8)
    assert not memory.numpy().flags.writeable
    with pytest.raises(InvalidArguments, match="copy"):
        as_array(memory)
    with pytest.raises(BufferError, match="reorder"):
        np.from_dlpack(memory)


def test_packed_memory():
    memory = Memory(MemoryDesc((4,), "u8", Reversed()))
    memory._buffer[:] = range(8)
    assert memory.numpy().tolist() == [3, 2, 1, 0]
    assert memory.desc == MemoryDesc((4,), "u8", Reversed()) != MemoryDesc((4,), "u8", Reversed(9))
    assert (memory.desc.packed, str(memory.desc)) == (Reversed(), "4 u8 reversed")
    with pytest.raises(InvalidArguments, match="pickle the plain weights"):
        pickle.dumps(memory)


def test_any_has_no_memory():
    with pytest.raises(InvalidArguments, match="definite layout"):
        Memory(MemoryDesc((4,), "u8", "any"))


def test_memory_pickles_with_its_content():
    memory = Memory(MemoryDesc((1, 3, 2), "u8", "nCw8c"))
    memory._buffer[:3] = 1, 2, 3
    loaded = pickle.loads(pickle.dumps(memory))
    assert loaded.desc == memory.desc
    assert loaded.numpy().tolist() == [[[1, 0], [2, 0], [3, 0]]]
    assert loaded._buffer.ctypes.data % 64 == 0


@pytest.mark.parametrize("producer", [Foreign, Unversioned])
@pytest.mark.parametrize("dtype", DataType)
def test_dlpack_tensors_are_viewed(producer, dtype):
    memory = Memory(MemoryDesc((2, 3, 4), dtype, "nwc"))
    assert MemoryDesc.of(producer(memory)) == memory.desc
    view = as_array(producer(memory))
    view[1, 2, 3] = 5
    assert memory.numpy()[1, 2, 3] == 5
    del memory
    gc.collect()
    assert view[1, 2, 3] == 5


def test_bf16_leaves_as_bf16():
    # NumPy takes uint16, so its refusal shows that the capsule says something else.
    with pytest.raises((RuntimeError, BufferError), match="dtype"):
        np.from_dlpack(Memory(MemoryDesc((2,), "bf16")))


def test_read_only_tensors_stay_so():
    assert not as_array(Foreign(np.broadcast_to(np.float32(1), (3,)))).flags.writeable


def test_a_producer_that_refuses():
    with pytest.raises(InvalidArguments, match="src: cannot view this Foreign"):
        as_array(Foreign(np.zeros(3, "U1")), "src")


class Negated(Foreign):
    """As PyTorch's `z.conj().imag`, whose export has the wrong sign."""

    def is_neg(self):
        return True


class Unstored(Foreign):
    """As PyTorch's tensors of zeros that have no storage."""

    def __dlpack__(self, **_):
        capsule = self.tensor.__dlpack__()
        dlpack._Tensor.from_address(dlpack._capsule_pointer(capsule, b"dltensor")).data = None
        return capsule


@pytest.mark.parametrize(("producer", "advice"), [(Negated, "resolve_neg"), (Unstored, "a copy")])
def test_a_tensor_whose_memory_does_not_hold_its_values_is_refused(producer, advice):
    desc = MemoryDesc((2,), "f32")
    copy = dnn.Reorder(dnn.Reorder.PrimitiveDesc(src=desc, dst=desc))
    for name in ("src", "dst"):
        arguments = {"src": np.ones(2, np.float32), name: producer(np.ones(2, np.float32))}
        with pytest.raises(dnn.InvalidArguments, match=f"{name}: .*{advice}"):
            copy.execute(**arguments)
