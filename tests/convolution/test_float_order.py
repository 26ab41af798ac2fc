"""A float product is one chain for each output, whatever its blocks, caches and threads."""

import numpy as np
import pytest

import pyonednn as dnn
from support.engines import NATIVE_ISAS, engine_for

ISAS = ("sse41", NATIVE_ISAS[-1], "avx512_core")


def normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape, np.float32)


@pytest.mark.parametrize("isa", ISAS)
def test_a_reduction_in_parts_has_the_bits_of_a_whole_one(isa):
    src, weights = normal(3, 200), normal(200, 19)
    results = {}
    for cache in (0, 4096):
        descs = {"src": dnn.MemoryDesc.of(src), "weights": dnn.MemoryDesc.of(weights)}
        pd = dnn.Matmul.PrimitiveDesc(**descs, dst="f32", engine=engine_for(isa, cache=cache))
        result = dnn.Matmul(pd).execute(src=src, weights=weights)
        results["parts" in pd.explain()] = result.tobytes()
    assert results[True] == results[False]


@pytest.mark.parametrize("isa", ISAS)
def test_depthwise_taps_keep_their_order_however_the_band_lies(isa):
    """A narrow image's dilated taps are copied one by one, and a wide one's in one stretch."""
    wide, weights = normal(1, 8, 4, 40), normal(8, 1, 3, 3)
    narrow, whole = (
        dnn.conv(x, weights, groups=8, dilation=(1, 6), engine=engine_for(isa))
        for x in (wide[..., :14].copy(), wide)
    )
    assert narrow.tobytes() == whole[..., :2].tobytes()
