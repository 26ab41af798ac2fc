"""Scratch and caches stay bounded, and a process without memory or executable pages goes on."""

import pytest

import pyonednn as dnn
from faults.layers import code_bytes, layer
from pyonednn import _native
from pyonednn.base.cpu import Cpu
from pyonednn.execution import dispatch
from toy import run_in_child

USERS = dnn.PrimitiveAttr(scratchpad_mode="user")


def forward(shape, types="u8:s8:u8", **more):
    return lambda size, layout: (dnn.ConvolutionForward, layer(shape + size, types, layout, **more))


def transposed(shape):
    return lambda size, layout: (
        dnn.DeconvolutionForward,
        layer(shape + size, "u8:s8:u8", layout, "--deconv"),
    )


def like_a_layer(make, *names, window="kh1", **more):
    """A request with some of the tensors of an f32 convolution."""

    def describe(size, layout):
        found = layer(f"ic64oc64{window}{size}", "f32:f32:f32", layout)
        found["weights"] = dnn.MemoryDesc(found["weights"].dims, "f32")
        return make, {name: found[name.removeprefix("diff_")] for name in names} | more

    return describe


SLOPES = dnn.MemoryDesc((1, 64, 1, 1), "f32")
LAYERS = {
    "direct": forward("ic64oc64kh3ph1", algorithm="direct"),
    "first layer": forward("ic3oc64kh7sh2ph3"),
    "1x1": forward("ic256oc64kh1", "f32:f32:f32"),
    "depthwise": forward("g96ic96oc96kh3ph1"),
    "winograd": forward("ic64oc64kh3ph1", algorithm="winograd"),
    "winograd_8bit": forward("ic64oc64kh3ph1", algorithm="winograd_8bit"),
    "backward data": like_a_layer(dnn.ConvolutionBackwardData, "diff_dst", "weights", "diff_src"),
    "backward weights": like_a_layer(
        dnn.ConvolutionBackwardWeights, "src", "diff_dst", "diff_weights"
    ),
    "deconvolution": transposed("ic64oc64kh4sh2ph1"),
    "3x3 backward data": like_a_layer(
        dnn.ConvolutionBackwardData, "diff_dst", "weights", "diff_src", window="kh3sh2", strides=2
    ),
    "3x3 backward weights": like_a_layer(
        dnn.ConvolutionBackwardWeights, "src", "diff_dst", "diff_weights", window="kh3"
    ),
    "prelu": like_a_layer(dnn.PReLUForward, "src", "dst", weights=SLOPES),
    "prelu backward": like_a_layer(
        dnn.PReLUBackward, "src", "diff_dst", "diff_src", weights=SLOPES, diff_weights=SLOPES
    ),
    "pooling": like_a_layer(dnn.PoolingForward, "src", dst="f32", algorithm="max", kernel=3),
}


@pytest.mark.parametrize("isa", ["avx2", "avx512_core_vnni", "avx512_core_amx"])
@pytest.mark.parametrize("layout", ["nhwc", "nchw", "nChw16c"])
@pytest.mark.parametrize("name", LAYERS)
def test_scratch_and_code_are_bounded_whatever_the_batch_and_image(name, layout, isa):
    cpu = Cpu(dnn.Isa(isa).features, l1=48 << 10, l2=1 << 20)
    engine = dnn.Engine._with(cpu, None, threads=2)
    for size in ("mb1ih56", "mb10ih560", "mb100ih5600"):
        make, request = LAYERS[name](size, layout)
        pd = make.PrimitiveDesc(**request, attr=USERS, engine=engine)
        assert pd.scratchpad_desc.size <= engine.threads * engine.cpu.l2
    assert code_bytes(pd) < 256 << 10


def test_the_caches_level_off_over_many_heights():
    def create(heights):
        for height in heights:
            request = layer(f"mb1ic16oc16ih{height}kh3ph1iw32kw3pw1", algorithm="direct")
            dnn.ConvolutionForward(dnn.ConvolutionForward.PrimitiveDesc(**request))
        return _native.kernel_cache_usage().bytes

    start = _native.kernel_cache_usage().bytes
    assert create(range(1, dispatch.CACHED_PLANS + 50)) - start < 1 << 20
    assert dispatch._selection.cache_info().currsize == dispatch.CACHED_PLANS


def test_memory_that_runs_out_is_a_memory_error_and_nothing_is_lost():
    printed = run_in_child("""
        import resource
        x, w = np.ones((1, 8, 4, 4), np.float32), np.ones((8, 8, 1, 1), np.float32)
        def broadcast(*dims):
            return np.broadcast_to(np.float32(1), dims)
        dnn.conv(x, w), dnn.prelu(x, w[0, 0, 0])
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, -1))
        for too_much in (
            lambda: dnn.Memory(f32(2**15, 2**15)),
            lambda: dnn.reorder(broadcast(2**15, 2**15), f32(2**15, 2**15)),
            lambda: dnn.prelu(broadcast(2**15, 2**15), broadcast(1)),
            lambda: dnn.conv(broadcast(1, 8, 2**14, 2**14), w),
            lambda: dnn.conv(broadcast(1, 2**15, 1), broadcast(2**15, 2**15, 1)),  # Scratch.
        ):
            try:
                too_much()
            except MemoryError:
                print(dnn.conv(x, w).min(), end=" ")
    """)
    assert printed.split() == ["8.0"] * 5


def test_without_executable_memory_a_convolution_warns_and_is_right():
    printed = run_in_child("""
        import warnings
        x, w = np.full((1, 4, 5, 5), 250, np.uint8), np.full((2, 4, 3, 3), -100, np.int8)
        descs = dict(src=dnn.MemoryDesc.of(x), weights=dnn.MemoryDesc(w.shape, "s8", "any"))
        early = dnn.ConvolutionForward.PrimitiveDesc(**descs, dst="s32")
        early_weights = dnn.reorder(w, early.weights_desc)
        PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN = 65, 1
        arguments = map(ctypes.c_ulong, (PR_MDWE_REFUSE_EXEC_GAIN, 0, 0, 0))
        assert ctypes.CDLL(None).prctl(PR_SET_MDWE, *arguments) == 0, "this needs Linux 6.3"
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            late = dnn.ConvolutionForward.PrimitiveDesc(**descs, dst="s32")
            weights = dnn.reorder(w, late.weights_desc)
            got = dnn.ConvolutionForward(late).execute(src=x, weights=weights)
            print(late.impl_info, np.unique(got))
            try:
                dnn.ConvolutionForward(early).execute(src=x, weights=early_weights)
            except dnn.Unimplemented as error:
                print(error)
        print(*(warning.message for warning in caught), sep="\\n")
    """)
    result, about_packed_weights, warning = printed.splitlines()
    assert result == "reference:any [-900000]"
    assert "make the primitive descriptor again" in about_packed_weights
    assert "executable memory is denied" in warning
