"""The binder: what a call accepts without a copy, and how it refuses the rest."""

import gc
import weakref
from dataclasses import dataclass
from types import MappingProxyType

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_st

import pyonednn as dnn
from pyonednn.values.memory import PackedLayout
from toy import Kernel, Recorder, engine_with, f32, nothing, peek, toy

NHWC = dnn.MemoryDesc((2, 3, 4, 5), "u8", "nhwc")
ATTR = dnn.PrimitiveAttr(
    scales={"src": 2, "dst": 0},
    zero_points={"src": 0},
    post_ops=dnn.PostOps().sum().depthwise("scale_shift").prelu(2),
    scratchpad_mode="user",
)
ONES = np.ones(3, np.float32)
ADDRESS = Kernel("address", "of")


@dataclass(frozen=True)
class Packed(PackedLayout):
    name: str
    size = 64

    def holds(self, dims, dtype):
        return True

    def to_numpy(self, memory):
        raise NotImplementedError

    def __str__(self):
        return self.name


class Foreign:
    """Another library's tensor."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnGpu:
    def __dlpack__(self, **_):
        raise BufferError("it is on a GPU")

    def __dlpack_device__(self):
        return 2, 0


def packed(name):
    return dnn.MemoryDesc((3, 3), "s8", Packed(name))


def nhwc(dtype=np.uint8):
    return np.zeros((2, 4, 5, 3), dtype).transpose(0, 3, 1, 2)


def read_only(array):
    array.flags.writeable = False
    return array


def spy(buffer, **request):
    """A primitive that reports the address of `buffer`, and the list that it reports to."""

    def build(s, _):
        s.scratch("some", 100)
        s.call(ADDRESS, of=s.buffer(buffer))

    calls = Recorder()
    return toy(build=build, engine=engine_with(calls), **request), calls


def full_spy(buffer="src"):
    return spy(buffer, src=NHWC, weights=packed("mine"), dst=NHWC, attr=ATTR)


def good_call():
    return {
        "src": nhwc(),
        "weights": dnn.Memory(packed("mine")),
        "dst": nhwc(),
        "scales": {"src": ONES, "dst": 0.5},
        "zero_points": {"src": 3},
        "post_ops": {1: (ONES, ONES), 2: ONES},
        "scratchpad": bytearray(191),
    }


REFUSALS = [
    ("src", None, "src: missing, expected a tensor of 2x3x4x5 u8"),
    ("dst", None, "the sum post-op reads the residual"),
    ("bias", ONES, "bias: unknown argument; this primitive descriptor takes src, weights, dst"),
    ("src", [1, 2], "src: got [1, 2], expected a Memory, a NumPy array or a DLPack object"),
    ("src", {}, "src: got {}"),
    ("src", OnGpu(), "src: cannot view this OnGpu as a CPU tensor"),
    ("src", nhwc(np.int8), "src: got dtype int8, expected u8"),
    ("src", np.zeros((2, 3), np.uint8), "got shape (2, 3), expected (2, 3, 4, 5); mind src"),
    ("src", np.zeros((2, 4, 5, 3), np.uint8), "a.transpose(0, 3, 1, 2)"),
    ("src", nhwc().copy("C"), "strides of (60, 20, 5, 1) bytes, expected (60, 1, 15, 3)"),
    ("src", nhwc()[::-1], "strides of (-60, 1, 15, 3)"),
    ("src", dnn.Memory(dnn.MemoryDesc(NHWC.dims, "u8", "nChw8c")), "reorder(tensor, pd.src_desc)"),
    ("weights", np.zeros((3, 3), np.int8), "weights: got an array, expected a Memory"),
    ("weights", dnn.Memory(packed("other")), "packed for another descriptor"),
    ("dst", read_only(nhwc()), "dst: got a read-only array"),
    ("dst", Foreign(read_only(nhwc())), "dst: got a read-only array"),
    ("scales", 0.5, "scales: got 0.5, expected a dict with the keys ['src', 'dst']"),
    ("scales", {"src": ONES}, "scales['dst']: missing"),
    ("scales", {"src": ONES, "wei": 1}, "a key of scales: got 'wei'"),
    ("scales", {"src": ONES, "dst": 1, "wei": 1}, "a key of scales: got 'wei'"),
    ("scales", {"src": 1.0, "dst": 1}, "scales['src']: got 1 values, expected 3"),
    ("scales", {"src": ONES[None], "dst": 1}, "a number or a 1-D array"),
    ("scales", {"src": ONES * [1, np.nan, 1], "dst": 1}, "scales['src'][1]: got nan"),
    ("scales", {"src": ONES * np.float32("inf"), "dst": 1}, "scales['src'][0]: got inf"),
    *[
        ("scales", {"src": ONES, "dst": bad}, "a finite f32 other than 0")
        for bad in (0, -0.0, 1e-60, 1e39, np.nan, 10**400, "1", True, 1j, [[1], 2])
    ],
    *[
        ("zero_points", {"src": bad}, "an integer from 0 to 255")
        for bad in (-1, 256, 2**32, 0.5, np.nan, np.int32(256), np.array([2**32 + 1]), False)
    ],
    ("post_ops", {1: ONES, 2: ONES}, "expected a pair (scale, shift)"),
    ("post_ops", {1: (ONES, None), 2: ONES}, "post_ops[1][1]: missing"),
    ("post_ops", {0: ONES, 1: (ONES, ONES), 2: ONES}, "a key of post_ops: got 0"),
    ("post_ops", {1: (ONES, ONES), 2: ONES[:2]}, "post_ops[2]: got shape (2,)"),
    ("post_ops", {1: (ONES, ONES), 2: ONES.astype(">f4")}, "post_ops[2]: got dtype >f4"),
    ("scratchpad", None, "scratchpad: missing"),
    ("scratchpad", 191, "expected a buffer"),
    ("scratchpad", bytearray(190), "got 190 bytes"),
    ("scratchpad", bytes(191), "got a read-only buffer"),
    ("scratchpad", np.zeros(400, np.uint8)[::2], "not contiguous"),
    ("scratchpad", np.zeros(400, object), "Python objects"),
]


@pytest.mark.parametrize(("keyword", "value", "message"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_bad_argument_is_refused_before_any_kernel_runs(keyword, value, message):
    primitive, calls = full_spy()
    for method in (primitive.execute, primitive.bind):
        with pytest.raises(dnn.InvalidArguments) as caught:
            method(**good_call() | {keyword: value})
        assert message in str(caught.value)
    assert not calls
    primitive.execute(**good_call())
    assert len(calls) == 1


JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.binary(max_size=3)
    | numpy_st.arrays(numpy_st.scalar_dtypes(), numpy_st.array_shapes(min_dims=0, max_side=3)),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["src", "dst", 1, 2]), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=3 * settings().max_examples)
@given(st.sampled_from(sorted(good_call())), st.sampled_from([None, "src", "dst", 1, 2]), JUNK)
def test_junk_either_runs_or_raises_our_own_error(keyword, key, junk):
    primitive, calls = full_spy()
    call = good_call()
    is_entry = key is not None and isinstance(call[keyword], dict)
    call[keyword] = call[keyword] | {key: junk} if is_entry else junk
    try:
        primitive.execute(**call)
    except dnn.InvalidArguments:
        assert not calls
    else:
        assert len(calls) == 1


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_a_tensor_is_used_where_it_lies(wrap):
    odd = np.zeros(200, np.uint8)[1:49].view(np.float32).reshape(3, 4)[:, :2]
    primitive, calls = spy("dst", dst=dnn.MemoryDesc.of(odd))
    passed = wrap(odd)
    assert primitive.execute(dst=passed, bias=None, scales={}) is passed
    assert calls.words == [[odd.ctypes.data]]
    assert calls[0][1][0] == (odd.ctypes.data, 40, True, None)


@pytest.mark.parametrize(
    ("desc", "tensor"),
    [
        (dnn.MemoryDesc((2, 1, 3, 3), "u8", "nhwc"), np.zeros((2, 1, 3, 3), np.uint8)),
        (dnn.MemoryDesc((2, 0, 3), "f32", "cba"), np.zeros((2, 0, 3), np.float32)),
        (dnn.MemoryDesc((4, 3), "f32", (0, 1)), np.broadcast_to(ONES, (4, 3))),
        (dnn.MemoryDesc((3,), "bf16"), ONES.astype(ml_dtypes.bfloat16)),
        (NHWC, dnn.Memory(dnn.MemoryDesc.of(nhwc()))),
    ],
)
def test_strides_that_mean_the_same_are_accepted(desc, tensor):
    primitive, calls = spy("src", src=desc)
    primitive.execute(src=tensor)
    assert calls.words == [[np.asarray(tensor).ctypes.data]]


@pytest.mark.parametrize(
    ("keyword", "value", "expected"),
    [
        *[("scales", v, 2) for v in (2, 2.0, np.float32(2), np.float16(2), [2], np.array(2.0))],
        *[("zero_points", v, 7) for v in (7, 7.0, np.uint8(7), np.int32(7), (7,), np.array([7]))],
        ("scales", 0.1, np.float32(0.1)),
    ],
)
def test_numbers_are_converted(keyword, value, expected):
    primitive, calls = spy(
        f"{keyword}.src", src=NHWC, attr=dnn.PrimitiveAttr(**{keyword: {"src": 0}})
    )
    call = primitive.bind(src=nhwc(), **{keyword: MappingProxyType({"src": value})})
    call()
    assert peek(calls.words[0][0], 1, np.float32 if keyword == "scales" else np.int32) == expected


@pytest.mark.parametrize("buffer", ["scales.src", "post_ops.1", "post_ops.1.shift", "post_ops.2"])
def test_arrays_of_values_are_used_in_place(buffer):
    arrays = {
        n: ONES.copy() for n in ("scales.src", "post_ops.1", "post_ops.1.shift", "post_ops.2")
    }
    scales, scale, shift, slopes = arrays.values()
    primitive, calls = full_spy(buffer)
    operands = {1: [scale, Foreign(shift)], 2: slopes.reshape(1, 3, 1, 1)}
    primitive.execute(**good_call() | {"scales": {"src": scales, "dst": 1}, "post_ops": operands})
    assert calls.words == [[arrays[buffer].ctypes.data]]


def test_outputs_left_out_are_allocated_and_come_in_order():
    blocked = dnn.MemoryDesc(NHWC.dims, "f32", "nChw8c")
    plain, memory = toy(diff_src=NHWC, diff_weights=blocked, build=nothing).execute()
    assert (dnn.MemoryDesc.of(plain), plain.ctypes.data % 64, memory.desc) == (NHWC, 0, blocked)
    with pytest.raises(MemoryError):
        toy(dst=f32(2**22, 2**22), build=nothing).execute()


def test_a_bound_call_keeps_and_rereads_its_arguments():
    x = np.zeros((2, 2), np.float32)
    call, alive = toy(src=f32(2, 2), dst=f32(2, 2)).bind(src=x), weakref.ref(x)
    del x
    gc.collect()
    alive()[:] = 4
    assert call() is call()
    assert (call() == 5).all()
    del call
    assert alive() is None


def test_only_an_exact_alias_may_work_in_place():
    storage = np.zeros(5, np.float32)
    x, shifted = storage[:4].reshape(2, 2), storage[1:].reshape(2, 2)
    add = toy(src=f32(2, 2), dst=f32(2, 2))
    assert (add.execute(src=x, dst=x) == 1).all()
    with pytest.raises(dnn.InvalidArguments, match="dst: overlaps src; to work in place"):
        add.execute(src=x, dst=shifted)
    with pytest.raises(dnn.InvalidArguments, match="dst: overlaps src"):
        toy(src=f32(2, 2), dst=dnn.MemoryDesc.of(x.T), build=nothing).execute(src=x, dst=x.T)
    with pytest.raises(
        dnn.InvalidArguments, match="dst: overlaps bias; it needs memory of its own"
    ):
        toy(bias=f32(2, 2), dst=f32(2, 2), build=nothing).execute(bias=x, dst=x)
    with pytest.raises(dnn.InvalidArguments, match="elements do not overlap"):
        toy(dst=dnn.MemoryDesc((2, 2), "f32", (0, 1)), build=nothing)


def test_channel_slices_are_apart_unless_they_share_a_channel():
    whole = np.zeros((5, 8), np.float32)
    desc = dnn.MemoryDesc.of(whole[:, :4])
    primitive, calls = spy("dst", src=desc, dst=desc)
    primitive.execute(src=whole[:, :4], dst=whole[:, 4:])
    with pytest.raises(dnn.InvalidArguments, match="overlaps"):
        primitive.execute(src=whole[:, :4], dst=whole[:, 3:7])
    assert len(calls) == 1


@pytest.mark.parametrize("offset", [0, 1, 63])
def test_a_users_scratchpad_may_start_anywhere(offset):
    attr = dnn.PrimitiveAttr(scratchpad_mode="user")
    add = toy(src=f32(1, 16), dst=f32(1, 16), attr=attr)
    size = add.pd.scratchpad_desc.size
    storage, x = dnn.Memory(dnn.MemoryDesc((256,), "u8")).numpy(), np.ones((1, 16), np.float32)
    assert (add.execute(src=x, scratchpad=memoryview(storage)[offset:][:size]) == 2).all()
    used = np.flatnonzero(storage.view(np.float32)) * 4
    assert used.tolist() == list(range(64 if offset else 0, 128 if offset else 64, 4))
    assert used[-1] + 4 <= offset + size

    assert (add.execute(src=x, scratchpad=dnn.Memory(add.pd.scratchpad_desc)) == 2).all()
    with pytest.raises(dnn.InvalidArguments, match="scratchpad: overlaps src"):
        add.execute(src=storage[:64].view(np.float32)[None], scratchpad=storage)
    with pytest.raises(dnn.InvalidArguments, match="not taken unless"):
        toy(src=f32(1, 16), dst=f32(1, 16)).execute(src=x, scratchpad=storage)
