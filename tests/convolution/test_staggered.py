"""Without VNNI, bytes are multiplied as bytes only where no source could saturate the sum."""

import numpy as np
import pytest

import pyonednn as dnn
from support import convolutions
from support.engines import engine_for, shared_emulator
from support.tensors import bell_shaped, random_values

INPUTS, OUTPUTS = 96, 20
WITHOUT_VNNI = ("sse41", "avx", "avx2", "avx512_core")


def request(kernel=1, inputs=INPUTS, outputs=OUTPUTS):
    return {
        "src": dnn.MemoryDesc((1, inputs, 2, 4), "u8", "nhwc"),
        "weights": dnn.MemoryDesc((outputs, inputs, kernel, kernel), "s8", "any"),
        "dst": "s32",
        "padding_l": kernel // 2,
        "algorithm": "direct",
    }


def multiplies_bytes(isa, weights, **given):
    counts = shared_emulator().counts
    before = counts["vpmaddubsw"] + counts["pmaddubsw"]
    engine = engine_for(isa, emulate=True)
    convolutions.check_exact(request(), engine, "direct", weights=weights, **given)
    return counts["vpmaddubsw"] + counts["pmaddubsw"] > before


@pytest.mark.parametrize("isa", WITHOUT_VNNI)
def test_pairs_at_the_edge_of_saturation(isa):
    pairs = [(64, 64), (64, 65), (127, 1), (127, 2), (127, 127), (127, -128)]
    pairs += [(-64, -64), (-64, -65), (-128, 0), (-128, -1), (-128, -128), (0, -128)]
    weights = np.zeros((OUTPUTS, INPUTS, 1, 1), np.int8)
    for output, pair in enumerate(pairs):
        weights[output, 6 * output : 6 * output + 2, 0, 0] = pair
    assert multiplies_bytes(isa, weights, src=np.full((1, INPUTS, 2, 4), 255, np.uint8))


@pytest.mark.parametrize("isa", WITHOUT_VNNI)
@pytest.mark.parametrize(
    "fours",
    [(32, 32, 32, 32), (32, 32, 32, 33), (64, 64, 0, 1), (127, -128, 1, 0), (127, -128, 2, -1)],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_couples_at_the_edge_of_saturation(isa, fours, sign):
    """Neighbouring terms hold the four weights. Channels alternate between 255 and 0 too."""
    pattern = np.array([*fours[:2], 0, 0, *fours[2:], 0, 0]) * sign
    weights = np.tile(pattern.clip(-128, 127), (OUTPUTS, INPUTS // 8)).astype(np.int8)
    src = np.full((1, INPUTS, 2, 4), 255, np.uint8)
    src[0, 0::2, 0, 0] = src[0, 1::2, 0, 1] = 0
    given = {"weights": weights[..., None, None], "src": src}
    convolutions.check_exact(request(), engine_for(isa), "direct", **given)


def test_small_weights_are_widened_a_couple_at_a_time():
    counts, engine = shared_emulator().counts, engine_for("avx2", emulate=True)
    weights = np.random.default_rng(0).normal(0, 15, (32, 256, 1, 1)).astype(np.int8)
    before = counts.copy()
    convolutions.check_exact(request(inputs=256, outputs=32), engine, "direct", weights=weights)
    widened, multiplied = (counts[name] - before[name] for name in ("vpmaddwd", "vpmaddubsw"))
    assert 0.5 <= widened / multiplied < 0.53


@pytest.mark.parametrize("isa", WITHOUT_VNNI)
@pytest.mark.parametrize("inputs", [4, 8, 12, 35, 64])
def test_stretches_of_nothing_but_unsafe_pairs_fit_their_room(isa, inputs):
    # One tap in nine, so that the rest keeps the layer on bytes. Each vector gets its own pattern.
    rng, engine = np.random.default_rng(inputs), engine_for(isa)
    weights = np.zeros((150, inputs, 3, 3), np.int8)
    weights[::16, :, 1, 1] = rng.choice([127, 127, 127, -128, 0], (10, inputs))
    weights[0, :, 1, 1], weights[-1, :, 1, 1] = 127, -128
    given = request(kernel=3, inputs=inputs, outputs=150)
    src = rng.integers(250, 256, (1, inputs, 2, 4), np.uint8)
    pd = convolutions.check_exact(given, engine, "direct", weights=weights, src=src)
    packed = dnn.reorder(weights, pd.weights_desc, engine=engine_for("sse41", emulate=inputs < 12))
    assert packed._buffer[-64:].view(np.int32)[0] > 0, "packing chose bytes"
    np.testing.assert_array_equal(packed.numpy(), weights)


def test_bell_shaped_weights_add_about_a_tenth_to_the_terms():
    counts, engine = shared_emulator().counts, engine_for("avx2", emulate=True)
    weights = bell_shaped(np.random.default_rng(0), (32, 256, 1, 1), "s8")
    before = counts["vpmaddubsw"]
    convolutions.check_exact(request(inputs=256, outputs=32), engine, "direct", weights=weights)
    pixels, vectors, terms = 8, 32 // 8, 256 // 4
    assert 1 < (counts["vpmaddubsw"] - before) / (pixels * vectors * terms) < 1.13


@pytest.mark.parametrize("isa", WITHOUT_VNNI)
def test_weights_that_would_need_many_more_terms_are_widened(isa):
    weights = random_values(np.random.default_rng(0), (OUTPUTS, INPUTS, 1, 1), "s8")
    assert not multiplies_bytes(isa, weights)


@pytest.mark.parametrize("isa", WITHOUT_VNNI)
@pytest.mark.parametrize("values", [bell_shaped, random_values])
def test_either_form_unpacks_to_the_plain_weights(isa, values):
    pd = dnn.ConvolutionForward.PrimitiveDesc(**request(kernel=3), engine=engine_for(isa))
    assert "staggered" in str(pd.weights_desc)
    weights = values(np.random.default_rng(0), pd.weights_desc.dims, "s8")
    np.testing.assert_array_equal(dnn.reorder(weights, pd.weights_desc).numpy(), weights)


def test_packed_weights_cannot_be_overwritten_as_a_scratchpad():
    attr = dnn.PrimitiveAttr(scratchpad_mode="user")
    pd = dnn.ConvolutionForward.PrimitiveDesc(**request(), attr=attr, engine=engine_for("sse41"))
    src, weights, victim = map(dnn.Memory, (pd.src_desc, pd.weights_desc, pd.weights_desc))
    with pytest.raises(dnn.InvalidArguments, match=r"scratchpad: .* holds no packed weights"):
        dnn.ConvolutionForward(pd).execute(src=src, weights=weights, scratchpad=victim)


@pytest.mark.parametrize("inputs", [4, 35, 96])
def test_a_call_that_sees_the_form_change_stays_inside_its_buffers(inputs):
    engine = engine_for("avx2", emulate=True)
    pd = dnn.ConvolutionForward.PrimitiveDesc(**request(inputs=inputs), engine=engine)
    packed = dnn.reorder(np.full(pd.weights_desc.dims, 127, np.int8), pd.weights_desc)
    margin = packed._buffer[-64:].view(np.int32)
    assert margin[0] <= 0, "packing chose s16"
    margin[0] = 1  # As a call finds it that began before the packing.
    assert not dnn.ConvolutionForward(pd).execute(src=dnn.Memory(pd.src_desc), weights=packed).any()


def test_packing_again_replaces_the_form():
    pd = dnn.ConvolutionForward.PrimitiveDesc(**request(), engine=engine_for("sse41"))
    plain = dnn.MemoryDesc(pd.weights_desc.dims, "s8")
    pack = dnn.Reorder(dnn.Reorder.PrimitiveDesc(src=plain, dst=pd.weights_desc))
    packed, rng = dnn.Memory(pd.weights_desc), np.random.default_rng(0)
    for values in (random_values, bell_shaped, random_values):
        weights = values(rng, plain.dims, "s8")
        np.testing.assert_array_equal(pack.execute(src=weights, dst=packed).numpy(), weights)


@pytest.mark.parametrize(("inputs", "is_staggered"), [(2**16, True), (2**16 + 1, False)])
def test_offsets_reach_the_end_of_the_longest_run(inputs, is_staggered):
    weights = bell_shaped(np.random.default_rng(0), (2, inputs, 1, 1), "s8")
    given = request(inputs=inputs, outputs=2)
    pd = convolutions.check_exact(given, engine_for("sse41"), "direct", weights=weights)
    assert ("staggered" in str(pd.weights_desc)) is is_staggered
    np.testing.assert_array_equal(dnn.reorder(weights, pd.weights_desc).numpy(), weights)


def test_a_term_finds_a_partner_far_from_it():
    """Terms of one sign cannot be couples, and the two signs lie in the two halves."""
    counts, engine = shared_emulator().counts, engine_for("avx2", emulate=True)
    weights = np.tile(np.repeat(np.int8([50, -50]), 128)[:, None, None], (16, 1, 1, 1))
    before = counts.copy()
    convolutions.check_exact(request(inputs=256, outputs=16), engine, "direct", weights=weights)
    widened, multiplied = (counts[name] - before[name] for name in ("vpmaddwd", "vpmaddubsw"))
    assert 2 * widened == multiplied > 0


@pytest.mark.parametrize(("values", "expected"), [(bell_shaped, True), (random_values, False)])
@pytest.mark.parametrize("dtype", ["s8", "u8"])
def test_a_sample_tells_when_staggering_is_not_worth_trying(values, expected, dtype):
    pd = dnn.ConvolutionForward.PrimitiveDesc(**request(), engine=engine_for("avx2"))
    staggered, _ = pd.weights_desc.packed.forms
    weights = values(np.random.default_rng(0), pd.weights_desc.dims, "s8")
    stored = weights if dtype == "s8" else weights.view(np.uint8) ^ 128
    assert staggered.may_pay(stored) is expected
