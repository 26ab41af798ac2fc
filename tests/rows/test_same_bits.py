"""The row primitives against the reference, on every ISA, thread count and layout."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from support import strategies
from support.engines import NATIVE_ISAS, engine_for
from support.rows import KINDS, check_exact, requests, run
from support.tensors import assert_same_bits, random_values

EXAMPLES = settings().max_examples
each_kind = pytest.mark.parametrize("kind", KINDS)
each_algorithm = pytest.mark.parametrize("algorithm", dnn.ReductionAlgorithm)
each_direction = pytest.mark.parametrize("layout", ["ab", "ba"])


def terms_for(algorithm, dims, dtype="f32"):
    """A product's stay near 1, so that it keeps all its digits."""
    values = random_values(np.random.default_rng(dims[-1]), dims, dtype)
    return 1 + values / np.float32(5000) if algorithm == "mul" and dtype == "f32" else values


@each_kind
@settings(max_examples=2 * EXAMPLES)
@given(st.data(), strategies.engines(NATIVE_ISAS), strategies.seeds)
def test_on_hardware(kind, data, engine, seed):
    check_exact(kind, data.draw(requests(kind, 600) | requests(kind, 30000)), engine, seed)


@each_kind
@settings(max_examples=EXAMPLES // 2)
@given(st.data(), strategies.engines(tuple(dnn.Isa), emulate=True), strategies.seeds)
def test_in_the_emulator(kind, data, engine, seed):
    check_exact(kind, data.draw(requests(kind, 300)), engine, seed)


@each_algorithm
@each_direction
@pytest.mark.parametrize("isa", NATIVE_ISAS)
@pytest.mark.parametrize("dtype", ["f32", "u8", "s32"])
def test_long_rows_whole_or_in_chunks(algorithm, layout, isa, dtype):
    for rows, length in ((70, 1024), (5, 1027), (67, 9001), (3, 8192), (1, 70001), (2, 0)):
        src, engine = terms_for(algorithm, (rows, length), dtype), engine_for(isa, 1 + rows % 2)
        run("reduction", src, engine, dims=(rows, 1), layout=layout, algorithm=algorithm)


@each_direction
@pytest.mark.parametrize("algorithm", ["sum", "mul", "max"])
@pytest.mark.parametrize("dtype", ["f32", "s8"])
def test_several_blocks_in_the_emulator(layout, algorithm, dtype):
    src, engine = terms_for(algorithm, (5, 2061), dtype), engine_for("avx512_core", emulate=True)
    run("reduction", src, engine, dims=(5, 1), layout=layout, algorithm=algorithm)


@pytest.mark.parametrize("kind", ["softmax", "layer_normalization"])
@each_direction
def test_a_row_is_the_same_alone_and_in_a_batch(kind, layout):
    src = terms_for("sum", (301, 1500)) / np.float32(8)
    batch = run(kind, src, engine_for(NATIVE_ISAS[-1], 2), layout=layout)
    assert_same_bits(run(kind, src[77:78]), batch[77:78])


@pytest.mark.parametrize("isa", [*NATIVE_ISAS, "avx512_core"])
@each_direction
def test_special_values(isa, layout):
    specials = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1e-40, 3e38, -3e38, -87, -88, 1])
    src = np.random.default_rng(0).choice(specials, (60, 3))
    src, engine = np.concatenate([src, np.repeat(specials[:, None], 3, 1)]), engine_for(isa)
    for algorithm in dnn.SoftmaxAlgorithm:
        run("softmax", src, engine, layout=layout, algorithm=algorithm)
    run("layer_normalization", src, engine, layout=layout)
    for algorithm in dnn.ReductionAlgorithm:
        run("reduction", src, engine, dims=(len(src), 1), layout=layout, algorithm=algorithm)


@pytest.mark.parametrize("kind", [dnn.SoftmaxForward, dnn.LayerNormalizationForward])
@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_in_place(kind, dtype):
    src = terms_for("sum", (90, 131), dtype)
    primitive = kind(kind.PrimitiveDesc(src=dnn.MemoryDesc.of(src), dst=dtype))
    expected = primitive.execute(src=src)
    assert_same_bits(primitive.execute(src=src, dst=src), expected)


@pytest.mark.parametrize(
    ("dims", "results", "layout", "direction"),
    [
        ((8, 64, 56, 56), (8, 64, 1, 1), "nchw", "along"),
        ((8, 64, 56, 56), (8, 64, 1, 1), "nhwc", "across"),
        ((8, 64, 56, 56), (8, 64, 1, 1), "nChw16c", "across"),
        ((8, 64, 56, 56), (8, 1, 56, 56), "nchw", "across"),
        ((8, 64, 56, 56), (1, 1, 1, 1), "nchw", "along"),
    ],
)
def test_usual_reductions_read_src_in_place_on_both_threads(dims, results, layout, direction):
    request = {"src": dnn.MemoryDesc(dims, "f32", layout), "algorithm": "mean"}
    request["dst"] = dnn.MemoryDesc(results, "f32", "any")
    plan = check_exact("reduction", request, engine_for(NATIVE_ISAS[-1], 2))[0].explain()
    assert f"vectors {direction} rows" in plan
    assert "reordered" not in plan
    assert "2 of 2 threads" in plan
