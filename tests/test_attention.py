"""Attention against the reference, and the promises that a padded batch rests on."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from pyonednn.base.sizes import Tape
from support import strategies
from support.engines import NATIVE_ISAS, engine_for, vector_isa
from support.tensors import assert_gaps_untouched, assert_same_bits, place, random_values

EXAMPLES = settings().max_examples
FACTORS = ("query", "key", "value")


@st.composite
def requests(draw, most):
    def broadcast(dims):
        return [draw(st.sampled_from((dim, dim, 1))) for dim in dims]

    def desc(dims, types):
        dtype = draw(st.just("f32") | st.sampled_from(types))
        return draw(st.just(dnn.MemoryDesc(dims, dtype)) | strategies.descs(dims, dtype))

    batch = draw(st.lists(st.sampled_from((2, 1, 3)), max_size=2))
    queries, keys, depth, width = (draw(st.integers(1, most)) for _ in "LSDE")
    keys *= draw(st.integers(0, 30)) != 15
    shapes = {"query": (queries, depth), "key": (keys, depth), "value": (keys, width)}
    request = {n: desc((*broadcast(batch), *shapes[n]), strategies.TYPES) for n in FACTORS}
    batch = np.broadcast_shapes(*(request[name].dims[:-2] for name in FACTORS))
    if draw(st.booleans()):
        request["mask"] = desc(broadcast((*batch, queries, keys)), ("bf16", "f16"))
    dst = request["dst"] = desc((*batch, queries, width), strategies.TYPES)
    masks = range(1 << dst.ndim)
    integers = [name for name in (*FACTORS, "dst") if request[name].dtype.is_integer]
    attr = dnn.PrimitiveAttr(
        scales=dict.fromkeys(integers, draw(st.sampled_from(masks))),
        zero_points=draw(strategies.masks(**dict.fromkeys(integers, masks))),
        post_ops=draw(strategies.post_op_chains(dst, 2)),
    )
    scale = draw(st.sampled_from((None, 1, -0.25)))
    return request | {"attr": attr, "scale": scale, "causal": draw(st.booleans())}


def check_exact(request, engine, seed):
    rng, pd = np.random.default_rng(seed), dnn.Attention.PrimitiveDesc(**request, engine=engine)
    assert pd.impl_info == f"attention:{vector_isa(engine)}"
    descs = {name: desc for name, desc in request.items() if isinstance(desc, dnn.MemoryDesc)}
    arrays = {name: random_values(rng, desc.dims, desc.dtype) for name, desc in descs.items()}
    if "mask" in arrays:
        arrays["mask"][rng.random(arrays["mask"].shape) < 0.3] = -np.inf
    values = strategies.attribute_values(rng, pd.attr, descs, dict.fromkeys(FACTORS, 0.02))
    placed = {name: place(arrays[name], desc) for name, desc in descs.items()}
    got = dnn.Attention(pd).execute(**placed, **values)
    assert_gaps_untouched(got)
    options = {name: request[name] for name in ("attr", "scale", "causal")}
    assert_same_bits(
        got, dnn.reference.attention(**arrays, **values, **options, dtype=got.desc.dtype)
    )


@given(requests(70) | requests(9), strategies.engines(NATIVE_ISAS), strategies.seeds)
def test_it_has_the_same_bits_on_hardware(request_, engine, seed):
    check_exact(request_, engine, seed)


@settings(max_examples=EXAMPLES // 5)
@given(requests(18), strategies.engines(tuple(dnn.Isa), emulate=True), strategies.seeds)
def test_it_has_the_same_bits_in_the_emulator(request_, engine, seed):
    check_exact(request_, engine, seed)


def attend(engine=None, **tensors):
    descs = {name: dnn.MemoryDesc.of(tensor) for name, tensor in tensors.items()}
    return dnn.Attention(dnn.Attention.PrimitiveDesc(**descs, dst="f32", engine=engine)).execute(
        **tensors
    )


def heads(tokens, seed=0):
    """Three heads each of query, key and value, as they lie in one projection."""
    projection = np.random.default_rng(seed).standard_normal((tokens, 3, 3, 16), np.float32)
    return dict(zip(FACTORS, projection.transpose(1, 2, 0, 3), strict=True))


@pytest.mark.parametrize("causal", [False, True])
def test_the_reference_is_close_to_the_formula_in_f64(causal):
    query, key, value = (x.astype(float) for x in heads(130).values())
    powers = np.exp(query @ key.swapaxes(1, 2) / 4) * (np.tri(130) if causal else 1)
    expected = powers / powers.sum(-1, keepdims=True) @ value
    np.testing.assert_allclose(
        dnn.reference.attention(**heads(130), causal=causal), expected, atol=3e-6
    )


@pytest.mark.parametrize("masked", [-np.inf, np.finfo(np.float32).min, -10000])
def test_a_masked_key_changes_no_bit_wherever_it_stands(masked):
    padded, is_kept = heads(150), np.random.default_rng(1).random(150) < 0.4
    alone = {name: np.ascontiguousarray(x[:, is_kept]) for name, x in padded.items()}
    mask = np.where(is_kept, 0, masked).astype(np.float32)[None, None]
    assert_same_bits(attend(**padded, mask=mask)[:, is_kept], attend(**alone))


def test_a_wholly_masked_row_gives_zeros():
    mask = np.zeros((1, 5, 5), np.float32)
    mask[0, 3] = -np.inf
    got = attend(**heads(5), mask=mask)
    assert_same_bits(got[:, 3], np.zeros((3, 16), np.float32))
    assert got[:, 2].all()


def descriptor(queries, keys, threads=2):
    query, key = (dnn.MemoryDesc((6, n, 64), "f32", "bac") for n in (queries, keys))
    engine = engine_for(NATIVE_ISAS[-1], threads)
    return dnn.Attention.PrimitiveDesc(query=query, key=key, value=key, dst=query, engine=engine)


def test_heads_are_read_in_place_and_scratch_does_not_grow_with_the_queries():
    few, many = (descriptor(n, 4000)._selection.plan.schedule.scratchpad for n in (400, 40000))
    assert few.size == many.size < 2 * (4000 * 128 * 4 + (1 << 18))
    assert not {region.name for region in many.regions} & {"band", "stand_in", *FACTORS}


def test_one_plan_serves_every_length():
    tape = Tape()
    descriptor(tape.leaf(19, "queries"), tape.leaf(19, "keys"))
    native = tape.finish()
    assert all(native.evaluate([a, b]) is not None for a in (1, 8, 999) for b in (1, 7, 16, 1000))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"query": dnn.MemoryDesc((2, 3, 0), "f32")}, "query's dims"),
        ({"key": dnn.MemoryDesc((2, 5, 3), "f32")}, r"key's dims.*\(..., S, 4\)"),
        ({"key": dnn.MemoryDesc((3, 5, 4), "f32")}, "broadcast"),
        ({"key": dnn.MemoryDesc((2, 2**21 + 1, 4), "f32")}, r"at most 2\*\*21"),
        ({"value": dnn.MemoryDesc((2, 4, 6), "f32")}, r"value's dims.*\(..., 5, E\)"),
        ({"mask": dnn.MemoryDesc((3, 5), "f32")}, "mask's dims"),
        ({"mask": dnn.MemoryDesc((1, 1, 5), "u8")}, "added to the scores"),
        ({"dst": dnn.MemoryDesc((2, 3, 4), "f32")}, "dst's dims"),
        ({"scale": float("nan")}, "scale"),
        ({"causal": "no"}, "causal"),
        ({"attr": dnn.PrimitiveAttr(scales={"mask": 0})}, "mask"),
    ],
)
def test_a_bad_request_is_named(change, message):
    dims = {"query": (2, 3, 4), "key": (2, 5, 4), "value": (2, 5, 6)}
    request = {name: dnn.MemoryDesc(shape, "f32") for name, shape in dims.items()}
    with pytest.raises(dnn.InvalidArguments, match=message):
        dnn.Attention.PrimitiveDesc(**request | {"dst": "f32"} | change)
