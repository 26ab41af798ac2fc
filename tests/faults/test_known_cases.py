"""Cases that have broken other libraries. Each stands for a kind of fault.

Those of threads are in test_threads.py, and those of memory in test_resources.py.
"""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import pyonednn as dnn
from faults import pages, primitives
from faults.layers import code_bytes, layer
from pyonednn.base.cpu import Cpu
from support import convolutions
from support.engines import HOST, NATIVE_ISAS, engine_for
from support.tensors import assert_gaps_untouched, assert_same_bits

every_isa = pytest.mark.parametrize("isa", dnn.Isa)


def checked(request, engine, **given):
    """The result, which generated code gave, and which has the reference's bits."""
    pd, got, expected = convolutions.run(request, engine, values=primitives.whole_values, **given)
    assert pd.impl_info != "reference:any"
    assert_same_bits(got, expected)
    assert_gaps_untouched(got)
    return got.numpy()


def filled(request, **values):
    return {
        name: np.full(request[name].dims, value, request[name].dtype.numpy)
        for name, value in values.items()
    }


@every_isa
@pytest.mark.parametrize("inputs", [3, 32])  # Without VNNI, as words and as bytes.
def test_pairs_of_products_do_not_saturate_at_16_bits(isa, inputs):
    src, weights = (np.zeros((1, inputs, 1, 1), dtype) for dtype in (np.uint8, np.int8))
    src.flat[:3], weights.flat[:3] = [250, 240, 9], [-100, -90, 3]
    got = checked(layer(f"mb1ic{inputs}oc1ih1kh1"), engine_for(isa), src=src, weights=weights)
    assert got.item() == -46573


@every_isa
def test_weights_are_not_halved_for_a_signed_source(isa):
    request = layer("mb1ic3oc8ih16kh5", "s8:s8:s32")
    assert (checked(request, engine_for(isa), **filled(request, src=1, weights=1)) == 75).all()


@every_isa
def test_s32_does_not_pass_through_f32(isa):
    request = layer("mb1ic4001oc1ih1kh1", "s8:s8:s32")
    given = filled(request, src=101, weights=-127)
    assert checked(request, engine_for(isa), **given).item() == -51320827


@every_isa
def test_floats_are_clamped_before_they_are_converted(isa):
    x = np.tile(np.float32([np.inf, 3e9, -np.inf]), 49)  # Whole vectors, and a tail of three.
    got = dnn.reorder(x, dnn.MemoryDesc(x.shape, "u8"), engine=engine_for(isa))
    assert got.numpy().tolist() == [255, 255, 0] * 49


@every_isa
@pytest.mark.parametrize("dtype", ["s8", "u8"])
def test_padding_stands_for_the_zero_point(isa, dtype):
    attr = dnn.PrimitiveAttr(zero_points={"src": 0})
    request = layer("mb1ic8oc24ih9kh5ph2", f"{dtype}:s8:s32", attr=attr)
    pd = dnn.ConvolutionForward.PrimitiveDesc(**request, engine=engine_for(isa))
    arguments = primitives.arguments_for(pd) | {"zero_points": {"src": 31}}
    src, weights = (arguments[name].numpy() for name in ("src", "weights"))
    expected = dnn.reference.convolution(
        src, weights, padding_l=2, zero_points={"src": 31}, dtype="s32", attr=attr
    )
    assert_same_bits(dnn.ConvolutionForward(pd).execute(**arguments), expected)


@every_isa
@pytest.mark.parametrize("types", ["u8:s8:f32", "s8:s8:f32", "f32:f32:f32"])
def test_outputs_with_no_real_tap_get_bias_and_post_ops(isa, types):
    request = layer(
        "mb2ic16oc1_ih1oh2kh25sh2ph13_iw1ow14kw1sw2pw13",
        types,
        bias=dnn.MemoryDesc((1,), "f32"),
        attr=dnn.PrimitiveAttr(post_ops=dnn.PostOps().eltwise("linear", 2, 1)),
    )
    assert (checked(request, engine_for(isa), **filled(request, bias=3)) == 7).all()


@every_isa
def test_a_stride_beyond_the_kernel(isa):
    """The emulator refuses an access between scratch regions, or in another thread's."""
    request = layer("mb1ic32oc48_ih22oh8kh1sh3ph0_iw4ow6kw1sw1pw1")
    checked(request, engine_for(isa, threads=2, emulate=True))


@every_isa
@pytest.mark.parametrize("shape", ["mb1ic1oc16ih23kh3", "mb1ic65oc1ih3kh1"])
def test_nothing_is_read_past_the_source(isa, shape):
    request = layer(shape)
    pd = dnn.ConvolutionForward.PrimitiveDesc(**request, engine=engine_for(isa))
    arguments = primitives.arguments_for(pd)
    src = arguments["src"]
    src._buffer = pages.Guarded(src._buffer, "end", writable=False).bytes
    expected = dnn.reference.convolution(src.numpy(), arguments["weights"].numpy(), dtype="s32")
    assert_same_bits(dnn.ConvolutionForward(pd).execute(**arguments), expected)


@every_isa
@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_a_nan_stays_in_its_pixel(isa, dtype):
    request = layer("mb1ic72oc80ih6kh1", f"{dtype}:{dtype}:f32")
    given = filled(request, src=1)
    given["src"][0, :, 2, 3] = np.nan
    is_nan = np.isnan(checked(request, engine_for(isa), **given))
    assert is_nan[0, :, 2, 3].all()
    assert is_nan.sum() == 80


@every_isa
def test_a_long_kernel_is_not_unrolled(isa):
    request, engine = layer("mb1ic1oc32iw20000kw701sw50"), engine_for(isa)
    assert code_bytes(dnn.ConvolutionForward.PrimitiveDesc(**request, engine=engine)) < 32 << 10
    if isa in NATIVE_ISAS:
        checked(request, engine)


@pytest.mark.parametrize("layout", ["axb", "abx"])
def test_the_far_end_of_8_gib(layout):
    """The source is holes but for its last row, and reading a hole takes no memory."""
    request = layer("mb1ic32oc1_id256kd1_ih512kh1_iw512kw1", "f32:f32:u8", layout)
    assert request["src"].size == 8 << 30
    for isa in dnn.Isa:
        assert code_bytes(dnn.ConvolutionForward.PrimitiveDesc(**request, engine=engine_for(isa)))
    # Every 15th plane, row and pixel, and so the last plane, at a small share of the time.
    request |= {"strides": (15, 73, 73), "dst": "u8"}
    pd = dnn.ConvolutionForward.PrimitiveDesc(**request)
    src = pages.sparse(pd.src_desc)
    src[0, :, -1, -1, -1] = np.arange(32) % 8
    weights = dnn.reorder(np.ones(pd.weights_desc.dims, np.float32), pd.weights_desc)
    got = dnn.ConvolutionForward(pd).execute(src=src, weights=weights)
    assert got[0, 0, -1, -1, -1] == got.sum() == 112


@pytest.mark.parametrize("shape", ["mb2ic1oc8ih5kh3", "mb2ic8oc8ih1kh1"])
@pytest.mark.parametrize("described", ["nchw", "nhwc"])
def test_axes_of_size_1_suit_either_layout(shape, described):
    pd = dnn.ConvolutionForward.PrimitiveDesc(**layer(shape, layout=described))
    arguments = primitives.arguments_for(pd)
    nchw = np.array(arguments["src"].numpy(), order="C")
    nhwc = np.array(nchw.transpose(0, 2, 3, 1), order="C").transpose(0, 3, 1, 2)
    assert nchw.strides != nhwc.strides
    expected = dnn.reference.convolution(nchw, arguments["weights"].numpy(), dtype="s32")
    for src in (nchw, nhwc):
        got = dnn.ConvolutionForward(pd).execute(src=src, weights=arguments["weights"])
        assert_same_bits(got, expected)


@every_isa
@pytest.mark.parametrize("shape", ["mb1ic4oc17ih3kh1", "g17mb1ic17oc17ih3kh3ph1"])
def test_padded_channels_stay_zero(isa, shape):
    attr = dnn.PrimitiveAttr(post_ops=dnn.PostOps().eltwise("logistic"))
    request = layer(shape, "f32:f32:f32", "nChw16c", attr=attr)
    _, got, _ = convolutions.run(request, engine_for(isa), **filled(request, weights=0))
    assert (got.numpy() == 0.5).all()
    assert np.count_nonzero(got._buffer.view(np.float32)) == 17 * 3 * 3


@every_isa
def test_each_sum_has_its_own_scale_and_the_old_dst(isa):
    attr = dnn.PrimitiveAttr(post_ops=dnn.PostOps().sum().eltwise("relu").sum(scale=2))
    request = layer("mb1ic4oc19ih3kh1", "u8:s8:f32", attr=attr)
    given = filled(request, src=1, weights=1, dst=3)
    given["dst"][:, 1::2] = -10
    got = checked(request, engine_for(isa), **given)
    assert (got[:, 0::2] == (4 + 3) + 2 * 3).all()
    assert (got[:, 1::2] == 0 + 2 * -10).all()


@every_isa
def test_an_onnx_slope_lies_on_the_last_axis(isa):
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, (1, 3, 2, 3)) for n in "xy")
    slope = numpy_helper.from_array(np.float32([1, 2, 3]), "slope")
    node = helper.make_node("PRelu", ["x", "slope"], ["y"])
    graph = helper.make_graph([node], "prelu", [x], [y], [slope])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    session = dnn.onnx.Session(model, engine_for(isa))
    (got,) = session.run(None, {"x": np.full((1, 3, 2, 3), -1, np.float32)})
    assert (got == [-1, -2, -3]).all()


@pytest.mark.parametrize("shape", ["mb1ic64oc64ih28kh3ph1", "g96mb1ic96oc96ih28kh3ph1"])
def test_a_cpu_that_reports_no_caches_gets_sane_blocks(shape):
    engine = dnn.Engine._with(Cpu(HOST.features, l1=0, l2=0, l3=0), None, threads=2)
    checked(layer(shape), engine)
    plan = dnn.ConvolutionForward.PrimitiveDesc(**layer(shape), engine=engine).explain()
    assert "2 of 2 threads" in plan


@pytest.mark.parametrize("dims", [(0, 7, 5), (7, 0, 5), (7, 5, 0)])
def test_an_empty_tensor_with_unusual_blocks_is_not_read(dims):
    a, b = (dnn.MemoryDesc(dims, "f32", tag) for tag in ("ABx3a2b", "ABx2a3b"))
    engine = engine_for("avx2", emulate=True)
    pd = dnn.Binary.PrimitiveDesc(src0=a, src1=b, dst=a, algorithm="add", engine=engine)
    assert pd.impl_info == "binary:avx2"
    assert dnn.Binary(pd).execute(src0=dnn.Memory(a), src1=dnn.Memory(b)).desc == a
