"""oneDNN's C API through ctypes: just enough to create and run any primitive.

This module imports no NumPy, so that libdnnl loads first and brings its own, newer libstdc++.
Buffers belong to Python. oneDNN's small handles are left to the end of the worker process.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

FORWARD_TRAINING = 64
FORWARD_INFERENCE = 96
_CPU_ENGINE = 1
_IN_ORDER_STREAM = 1
_QUERY_IMPLEMENTATION = 8
_QUERY_ARGUMENT_DESC = 255
_MAX_RANK = 12
_LARGEST_ENUM_VALUE = 0x40000
_NUMPY_TYPES = {
    "float32": "f32",
    "int32": "s32",
    "int8": "s8",
    "uint8": "u8",
}
_ISAS = {
    0x1: "sse41",
    0x3: "avx",
    0x7: "avx2",
    0xF: "avx2_vnni",
    0x1F: "avx2_vnni_2",
    0x27: "avx512_core",
    0x67: "avx512_core_vnni",
    0xE7: "avx512_core_bf16",
    0x1EF: "avx512_core_fp16",
    0xFEF: "avx512_core_amx",
}


class Arg(IntEnum):
    """The keys of execution arguments. SCALES and ZERO_POINTS are or-ed with a tensor's key."""

    SRC = 1
    SRC_1 = 2
    DST = 17
    WEIGHTS = 33
    BIAS = 41
    SCALE = 51
    SHIFT = 52
    DIFF_SRC = 129
    DIFF_DST = 145
    DIFF_WEIGHTS = 161
    DIFF_BIAS = 169
    SCALES = 4096
    ZERO_POINTS = 8192

    def of_post_op(self, position: int) -> int:
        return 32768 * (position + 1) | self


class Memory(c_void_p):
    """A `dnnl_memory_t` that keeps its buffer alive."""

    desc: c_void_p
    buffer: object


class _ExecutionArgument(ctypes.Structure):
    _fields_ = (("key", c_int), ("memory", c_void_p))


def dims(values: Iterable[int]) -> ctypes.Array[c_int64]:
    return (c_int64 * _MAX_RANK)(*values)


class OneDnn:
    """The loaded library, with a CPU engine and its stream. Names leave out the `dnnl_` prefix."""

    def __init__(self, library: Path) -> None:
        self._library = ctypes.CDLL(str(library))
        self._constants: dict[tuple[str, str], int] = {}
        self.engine = self.create("engine_create", _CPU_ENGINE, c_size_t(0))
        self._stream = self.create("stream_create", self.engine, _IN_ORDER_STREAM)
        version = self._function("version", ctypes.POINTER(c_int))()
        self.version = ".".join(map(str, version[:3]))
        isa = self._function("get_effective_cpu_isa")()
        self.isa = _ISAS.get(isa, hex(isa))

    def _function(self, name: str, result: Any = c_int) -> Any:
        function = getattr(self._library, f"dnnl_{name}")
        function.restype = result
        return function

    def call(self, name: str, *arguments: object) -> None:
        """Calls a function that returns a status. Wrap floats and 64-bit numbers in ctypes."""
        if status := self._function(name)(*arguments):
            reason = self._function("status2str", c_char_p)(status).decode()
            raise RuntimeError(f"dnnl_{name}: {reason}")

    def create(self, name: str, *arguments: object) -> c_void_p:
        """Calls a function whose first parameter receives a new handle."""
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle

    def constant(self, kind: str, name: str) -> int:
        """Finds an enumerator of `kind` ("dt", "fmt_tag", "alg_kind") by the library's own name."""
        if (kind, name) not in self._constants:
            spell = self._function(f"{kind}2str", c_char_p)
            wanted = name.encode()
            value = next((v for v in range(_LARGEST_ENUM_VALUE) if spell(v) == wanted), None)
            if value is None:
                raise ValueError(f"oneDNN has no {kind} named {name!r}")
            self._constants[kind, name] = value
        return self._constants[kind, name]

    def desc(self, shape: Sequence[int], dtype: str, tag: str) -> c_void_p:
        """A memory descriptor. The tag is "any", or in letters: "acdb", "aBcd8b"."""
        layout = self.constant("dt", dtype), self.constant("fmt_tag", tag)
        return self.create("memory_desc_create_with_tag", len(shape), dims(shape), *layout)

    def wrap(self, array: NDArray[Any]) -> Memory:
        """The array as oneDNN's memory, without a copy."""
        dtype = self.constant("dt", _NUMPY_TYPES[array.dtype.name])
        strides = dims(stride // array.itemsize for stride in array.strides)
        desc = self.create(
            "memory_desc_create_with_strides", array.ndim, dims(array.shape), dtype, strides
        )
        return self._memory(desc, array, array.ctypes.data)

    def allocate(self, desc: c_void_p) -> Memory:
        size = self._function("memory_desc_get_size", c_size_t)(desc)
        buffer = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        # NumPy asks the same for its large arrays, so the other side has no advantage.
        buffer.madvise(mmap.MADV_HUGEPAGE)
        return self._memory(desc, buffer, ctypes.addressof(ctypes.c_char.from_buffer(buffer)))

    def _memory(self, desc: c_void_p, buffer: object, address: int) -> Memory:
        memory = Memory(self.create("memory_create", desc, self.engine, c_void_p(address)).value)
        memory.desc, memory.buffer = desc, buffer
        return memory

    def argument_desc(self, primitive_desc: c_void_p, key: int) -> c_void_p:
        """The layout that a primitive chose for one of its arguments."""
        query = self._function("primitive_desc_query_md", c_void_p)
        return c_void_p(query(primitive_desc, _QUERY_ARGUMENT_DESC, key))

    def implementation(self, primitive_desc: c_void_p) -> str:
        name = c_char_p()
        self.call("primitive_desc_query", primitive_desc, _QUERY_IMPLEMENTATION, 0, byref(name))
        return (name.value or b"").decode()

    def reorder(self, src: Memory, dst: Memory) -> Memory:
        primitive_desc = self.create(
            "reorder_primitive_desc_create", src.desc, self.engine, dst.desc, self.engine, None
        )
        self.bind(primitive_desc, {Arg.SRC: src, Arg.DST: dst})()
        return dst

    def bind(self, primitive_desc: c_void_p, memories: Mapping[int, Memory]) -> Callable[[], int]:
        """Creates the primitive, and returns the cheapest call that ctypes can make of it."""
        primitive = self.create("primitive_create", primitive_desc)
        pairs = [_ExecutionArgument(key, memory) for key, memory in memories.items()]
        arguments = (_ExecutionArgument * len(pairs))(*pairs)
        # OpenMP builds execute synchronously, so there is no stream to wait for.
        execute = functools.partial(
            self._function("primitive_execute"), primitive, self._stream, len(memories), arguments
        )
        vars(execute)["keep_alive"] = dict(memories)
        return execute
