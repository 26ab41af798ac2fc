"""What the cost models must get right, whatever their constants."""

import pytest

import pyonednn as dnn
from pyonednn.base.isa import VECTOR_ISAS
from pyonednn.planning.gemm.tiles import Dot, choose_tile
from support import convolutions
from support.engines import engine_for


@pytest.mark.parametrize("isa", VECTOR_ISAS)
@pytest.mark.parametrize("dot", ["f32", "s16", "safe_u8s8"])
def test_a_tile_shares_its_weights_among_pixels(isa, dot):
    for pixels in range(4, 60):
        for channels in (16, 24, 64, 96, 512):
            assert choose_tile(engine_for(isa), Dot(dot), pixels, channels).pixels > 1


@pytest.mark.parametrize("isa", ["sse41", "avx2", "avx512_core_vnni"])
@pytest.mark.parametrize(
    ("groups", "kernel", "stride"), [(1, 1, 1), (1, 1, 2), (1, 3, 1), (20, 3, 2)]
)
def test_planar_tensors_are_transposed_and_not_gathered(isa, groups, kernel, stride):
    request = {
        "src": dnn.MemoryDesc((1, 20, 7, 19), "u8", "nchw"),
        "weights": dnn.MemoryDesc(
            (groups, 20 // groups, 20 // groups, kernel, kernel), "s8", "any"
        ),
        "dst": "s32",
        "strides": stride,
        "padding_l": kernel // 2,
        "algorithm": "direct",
        "attr": dnn.PrimitiveAttr(post_ops=dnn.PostOps().sum()),
    }
    engine = engine_for(isa, threads=2, emulate=True, cache=16384)
    pd = convolutions.check_exact(request, engine, "direct" if groups == 1 else "depthwise")
    forms = 2 if "staggered" in str(pd.weights_desc) else 1
    # src, the old dst and the new
    assert pd.explain(schedule=True).count("TransposeConf") == 3 * forms


@pytest.mark.parametrize("algorithm", dnn.ConvolutionAlgorithm)
def test_a_packed_layout_is_refused_for_other_dims_or_types(algorithm):
    packed = dnn.ConvolutionForward.PrimitiveDesc(
        src=dnn.MemoryDesc((1, 16, 8, 8), "u8", "nhwc"),
        weights=dnn.MemoryDesc((16, 16, 3, 3), "s8", "any"),
        dst="s32",
        algorithm=algorithm,
    ).weights_desc
    assert dnn.MemoryDesc(packed.dims, "s8", packed.layout) == packed
    for dims, dtype in ((2, 2, 3, 3), "s8"), (packed.dims, "f32"), (packed.dims, "s32"):
        with pytest.raises(dnn.InvalidArguments, match="those of the weights that"):
            dnn.MemoryDesc(dims, dtype, packed.layout)
