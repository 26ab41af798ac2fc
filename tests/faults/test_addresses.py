"""On hardware, no result depends on where the buffers lie, and no kernel strays from them."""

import ctypes
import signal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from faults import pages, primitives
from support import strategies
from support.engines import NATIVE_ISAS
from support.tensors import assert_same_bits, place

EXAMPLES = settings().max_examples
ENGINES = strategies.engines(NATIVE_ISAS)


def moved(arguments, outputs, where):
    """The arguments on guarded pages, of which those of inputs are read-only, and those pages."""
    guarded = []

    def move(buffer, writable):
        is_memory = isinstance(buffer, dnn.Memory)
        # Only a Memory can hold a blocked or packed layout, and it is always aligned.
        alignment = 64 if is_memory and buffer.desc.strides is None else 1
        copy = pages.Guarded(pages.bytes_of(buffer), where, writable=writable, alignment=alignment)
        guarded.append(copy)
        if not is_memory:
            return copy.bytes.view(buffer.dtype)
        memory = dnn.Memory(buffer.desc)
        memory._buffer = copy.bytes
        return memory if buffer.desc.strides is None else memory.numpy()

    written = {*outputs, "scratchpad"}
    return {
        name: primitives.map_buffers(lambda buffer, name=name: move(buffer, name in written), value)
        for name, value in arguments.items()
    }, guarded


@pytest.mark.parametrize("kind", primitives.KINDS)
@settings(max_examples=EXAMPLES // 6)
@given(data=st.data(), engine=ENGINES, seed=strategies.seeds)
def test_guard_pages_and_odd_addresses(kind, data, engine, seed):
    make, requests = primitives.LARGE[kind]
    pd = make.PrimitiveDesc(**data.draw(requests | primitives.SMALL[kind][1]), engine=engine)
    assert pd.impl_info != "reference:any"
    primitive, outputs = make(pd), primitives.output_names(pd)
    ordinary = primitives.arguments_for(pd, seed)
    placements = [moved(ordinary, outputs, where) for where in ("end", "start", "odd")]
    calls = [primitive.bind(**arguments) for arguments, _ in placements]
    assert pages.outcome_in_child(lambda: [call() for call in calls]) == "done"

    primitive.execute(**ordinary)
    for arguments, guarded in placements:
        assert all(copy.surroundings_are_untouched() for copy in guarded)
        for name in outputs:
            assert_same_bits(arguments[name], ordinary[name].numpy())


@pytest.mark.parametrize(("where", "offset"), [("start", -1), ("end", 5)])
def test_the_guard_pages_do_fault(where, offset):
    copy = pages.Guarded(np.zeros(5, np.uint8), where, writable=True)

    def stray():
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)  # No handler reports this one.
        ctypes.c_char.from_address(copy.bytes.ctypes.data + offset).value  # noqa: B018

    assert pages.outcome_in_child(stray) == "SIGSEGV"


@st.composite
def spread_out(draw, desc):
    """`desc` with the entries of one axis about 2**31 or 2**32 bytes apart, or so in all."""
    if desc.strides is None or draw(st.integers(0, 2)) == 0:
        return desc
    axis = draw(st.integers(0, desc.ndim - 1))
    if desc.dims[axis] > 200:
        return desc
    distance = draw(st.sampled_from((2**31, 2**32, 2**29, 2**27, 2**24 - 2**20)))
    strides = list(desc.strides)
    strides[axis] = distance // desc.dtype.size + draw(st.sampled_from((0, 3)))
    return dnn.MemoryDesc(desc.dims, desc.dtype, strides)


def place_sparsely(values, desc):
    if desc.strides is None:
        return place(values, desc)
    array = pages.sparse(desc)
    array[...] = values
    return array


@pytest.mark.parametrize("kind", primitives.KINDS)
@settings(max_examples=EXAMPLES // 10)
@given(data=st.data(), engine=ENGINES, seed=strategies.seeds)
def test_strides_past_32_bits(kind, data, engine, seed):
    make, requests = primitives.SMALL[kind]
    request = data.draw(requests | primitives.LARGE[kind][1])
    descs = {name: desc for name, desc in request.items() if isinstance(desc, dnn.MemoryDesc)}
    spread = {name: data.draw(spread_out(desc), label=name) for name, desc in descs.items()}
    near, far = (make.PrimitiveDesc(**request | d, engine=engine) for d in (descs, spread))
    expected = primitives.arguments_for(near, seed)
    make(near).execute(**expected)
    got = primitives.arguments_for(far, seed, place_sparsely)
    call = make(far).bind(**got)

    def check():
        call()
        for name in primitives.output_names(far):
            assert_same_bits(got[name], expected[name].numpy())

    assert pages.outcome_in_child(check) == "done"
