"""`winograd` has the reference's bits for any source and any weights."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from support import convolutions, strategies, winograd
from support.engines import INT8_ISAS, NATIVE_ISAS, engine_for
from support.tensors import assert_same_bits, place, random_values

EXAMPLES = settings().max_examples


@settings(max_examples=2 * EXAMPLES)
@given(
    problem=winograd.requests("winograd", st.integers(1, 80) | st.integers(200, 700), 150, 22, 6),
    engine=strategies.engines(NATIVE_ISAS),
    seed=strategies.seeds,
)
def test_same_bits_on_hardware(problem, engine, seed):
    convolutions.check_exact(problem, engine, "winograd", seed)


@settings(max_examples=EXAMPLES // 3)
@given(
    problem=winograd.requests("winograd", st.integers(1, 18), 20, 6),
    engine=strategies.engines(INT8_ISAS, emulate=True),
    seed=strategies.seeds,
)
def test_same_bits_in_the_emulator(problem, engine, seed):
    convolutions.check_exact(problem, engine, "winograd", seed)


def check_sums(src, weights, zero_point=None, engine=None):
    """The raw sums, through packed weights. Returns the descriptor and the largest of them."""
    zero_points = {} if zero_point is None else {"src": zero_point}
    attr = dnn.PrimitiveAttr(zero_points={k: 2 * (np.size(v) > 1) for k, v in zero_points.items()})
    pd = dnn.ConvolutionForward.PrimitiveDesc(
        src=dnn.MemoryDesc.of(src),
        weights=dnn.MemoryDesc(weights.shape, "s8", "any"),
        dst="s32",
        padding_l=1,
        algorithm="winograd",
        attr=attr,
        engine=engine,
    )
    packed = dnn.reorder(weights, pd.weights_desc)
    got = dnn.ConvolutionForward(pd).execute(src=src, weights=packed, zero_points=zero_points)
    expected = dnn.reference.convolution(
        src, weights, padding_l=1, dtype="s32", attr=attr, zero_points=zero_points
    )
    assert_same_bits(got, expected)
    return pd, np.abs(expected).max()


def extreme_tensors(inputs, dtype):
    """Images of all low, all high, and each filter's signs; the last two are worst for V and U."""
    signs = np.ones((5, inputs, 3, 3), bool)
    signs[1] = False
    signs[2] = np.random.default_rng(0).random((inputs, 3, 3)) < 0.5
    signs[3] = np.indices((3, 3)).sum(0) % 2
    signs[4] = ~signs[3]
    peak = np.outer(*[(1, 1, -1, -1, 1, 1)] * 2) > 0
    images = [*np.tile(signs, (1, 1, 2, 2)), *np.broadcast_to([[peak], [~peak]], (2, inputs, 6, 6))]
    src = np.where(np.roll(images, -1, (2, 3)), np.iinfo(dtype).max, np.iinfo(dtype).min)
    return src.astype(dtype), np.where(signs, 127, -128).astype(np.int8)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("inputs", [2, 114, 115, 226, 227, 228, 452, 1000, 4096])
def test_extremes(inputs, dtype):
    src, weights = extreme_tensors(inputs, dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    for zero_point in (None, low, high, np.full(inputs, low), np.full(inputs, high)):
        _, largest = check_sums(src, weights, zero_point)
        assert largest >= 9 * inputs * 128 * 128


@pytest.mark.parametrize(
    ("zero_point", "reach"), [(None, 128), (np.full(300, 127), 255)], ids=["centred", "per_channel"]
)
@pytest.mark.parametrize("beyond", [0, 1])
def test_one_channel_at_the_bound_of_a_single_sum(zero_point, reach, beyond):
    magnitude = (2**25 - 1) // reach + beyond
    weights = np.zeros((19, 300 * 9), np.int8)
    weights[17, : magnitude // 128] = -128
    weights[17, -1] = -(magnitude % 128)
    src = np.full((1, 300, 4, 4), -128, np.int8)
    _, largest = check_sums(src, weights.reshape(19, 300, 3, 3), zero_point)
    assert (largest >= 2**25) == beyond


@pytest.mark.parametrize("isa", ["sse41", "avx2_vnni", "avx512_core_vnni"])
def test_sums_in_parts_in_the_emulator(isa):
    src, weights = extreme_tensors(230, np.int8)
    _, largest = check_sums(src[:1, :, :3, :3], weights[:2], -128, engine_for(isa, emulate=True))
    assert largest > 2**25


@pytest.mark.parametrize(
    ("dims", "outputs", "schedule"),
    [
        ((3, 20, 37, 41), 24, "one thread takes each block"),
        ((1, 300, 7, 9), 330, "the threads share each block"),
        ((1, 40, 8, 8), 2000, "the threads share each block"),
    ],
)
def test_both_schedules(dims, outputs, schedule):
    rng = np.random.default_rng(0)
    src = place(random_values(rng, dims, "u8"), dnn.MemoryDesc(dims, "u8", "nhwc")).numpy()
    weights = random_values(rng, (outputs, dims[1], 3, 3), "s8")
    pd, _ = check_sums(src, weights, 3, engine_for(NATIVE_ISAS[-1], threads=3))
    assert schedule in pd.explain()
    assert "V: " in pd.explain()
    assert "M: " in pd.explain()


@settings(max_examples=EXAMPLES // 2)
@given(
    data=st.data(),
    algorithm=st.sampled_from(("winograd", "winograd_8bit")),
    dims=st.tuples(st.integers(1, 40), st.integers(1, 40) | st.just(231), st.just(3), st.just(3)),
    target=st.sampled_from(INT8_ISAS),
    packer=strategies.engines(NATIVE_ISAS),
    seed=strategies.seeds,
)
def test_any_engine_packs_the_same_bytes_and_unpacks_them(
    data, algorithm, dims, target, packer, seed
):
    desc = winograd.describe(algorithm, *dims[1::-1], engine=engine_for(target)).weights_desc
    weights = random_values(np.random.default_rng(seed), dims, "s8")
    plain = data.draw(strategies.descs(dims, "s8"))
    packed = dnn.Memory(desc)
    packed._buffer[...] = 0xA5
    pd = dnn.Reorder.PrimitiveDesc(src=plain, dst=desc, engine=packer)
    dnn.Reorder(pd).execute(src=place(weights, plain), dst=packed)
    assert_same_bits(packed._buffer, dnn.reorder(weights, desc)._buffer)
    assert_same_bits(packed, weights)
