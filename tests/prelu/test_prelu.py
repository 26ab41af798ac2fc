"""PReLU in both directions against the reference, on every ISA, type, layout and broadcast."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from pyonednn.reference.tensors import store
from support import strategies
from support.engines import NATIVE_ISAS, engine_for, vector_isa, with_tiny_cache
from support.tensors import assert_gaps_untouched, assert_same_bits, blank, place, random_values

EXAMPLES = settings().max_examples
SPECIAL = np.array([0.0, -0.0, np.inf, -np.inf, np.nan], np.float32)
types = st.sampled_from(("f32", "f32", *strategies.TYPES))


@st.composite
def requests(draw, elements, *like_src):
    """Descs of src, the weights and the tensors named, which mostly share src's layout."""
    dims = []
    for _ in range(draw(st.integers(1, 5))):
        most = elements // math.prod(dims)
        dims.append(draw(st.integers(1, min(most, draw(st.sampled_from((3, 20, 70, elements)))))))
    dims = draw(st.permutations(dims))
    mask = draw(st.sampled_from((2, 2, 0, 31)) | st.integers(0, 31))
    shared = [dim if mask >> axis & 1 else 1 for axis, dim in enumerate(dims)]
    src = draw(strategies.descs(dims, draw(types)))

    def desc(dims):
        dtype = draw(types)
        return draw(st.just(src.like(dims, dtype)) | strategies.descs(dims, dtype))

    others = {name: desc(shared if "weights" in name else dims) for name in like_src}
    return {"src": src, "weights": desc(shared), **others}


def with_any_cache(engine):
    return st.sampled_from((engine, with_tiny_cache(engine)))


def values(rng, desc, special):
    array = random_values(rng, desc.dims, desc.dtype)
    if special and not desc.dtype.is_integer:
        array.flat[rng.integers(array.size, size=3)] = rng.choice(SPECIAL, 3)
    return array


def assert_ran(pd, name, engine):
    half_filled = engine.isa.lanes == 16 and "half a vector" in pd.explain()
    isa = dnn.Isa(pd.impl_info.removeprefix(f"{name}:"))
    assert isa.lanes == 8 if half_filled else isa is vector_isa(engine)


def check_forward(descs, engine, seed):
    rng = np.random.default_rng(seed)
    pd = dnn.PReLUForward.PrimitiveDesc(**descs, engine=engine)
    assert_ran(pd, "prelu", engine)
    x, w = (values(rng, descs[name], special=True) for name in ("src", "weights"))
    src = place(x, pd.src_desc)
    dst = src if pd.src_desc == pd.dst_desc else blank(pd.dst_desc, seed)
    dnn.PReLUForward(pd).execute(src=src, weights=place(w, pd.weights_desc), dst=dst)
    assert_same_bits(dst, dnn.reference.prelu(x, w, dtype=pd.dst_desc.dtype))
    assert_gaps_untouched(dst)


def run_backward(pd, x, w, dy, seed=0):
    diff_dst = place(dy, pd.diff_dst_desc)
    return dnn.PReLUBackward(pd).execute(
        src=place(x, pd.src_desc),
        weights=place(w, pd.weights_desc),
        diff_dst=diff_dst,
        diff_src=diff_dst if pd.diff_src_desc == diff_dst.desc else blank(pd.diff_src_desc, seed),
        diff_weights=blank(pd.diff_weights_desc, seed),
    )


@np.errstate(all="ignore")
def assert_is_the_sum(got, x, w, dy):
    """Between the stores of the least and the most that f32 sums of that length can give."""
    exact = dnn.reference.prelu_backward(x, w, dy, weights_dtype="f32")[1]
    terms = dy.astype(np.float64) * np.minimum(x.astype(np.float64), 0)
    shared = tuple(axis for axis, dim in enumerate(w.shape) if dim == 1)
    roundings = min(x.size // w.size + 1, 8 * math.sqrt(x.size // w.size))
    error = np.abs(terms).sum(shared, keepdims=True) * roundings * 2.0**-24
    error = np.where(np.isfinite(exact), error, 0)
    low, high = (
        store(bound.astype(np.float32), got.desc.dtype).astype(np.float64)
        for bound in (exact - error, exact + error)
    )
    got = got.numpy().astype(np.float64)
    np.testing.assert_array_equal(np.isnan(got), np.isnan(low))
    assert not ((got < low) | (got > high)).any()


def check_backward(descs, engine, seed):
    rng = np.random.default_rng(seed)
    pd = dnn.PReLUBackward.PrimitiveDesc(**descs, engine=engine)
    assert_ran(pd, "prelu_backward", engine)
    x, w, dy = (values(rng, descs[name], seed % 4 == 1) for name in ("src", "weights", "diff_dst"))
    diff_src, diff_weights = run_backward(pd, x, w, dy, seed)
    assert_same_bits(diff_src, dnn.reference.prelu_backward(x, w, dy, dtype=diff_src.desc.dtype)[0])
    assert_is_the_sum(diff_weights, x, w, dy)
    assert_gaps_untouched(diff_src)
    assert_gaps_untouched(diff_weights)


@pytest.mark.parametrize(
    ("check", "others"),
    [(check_forward, ["dst"]), (check_backward, ["diff_dst", "diff_src", "diff_weights"])],
    ids=["forward", "backward"],
)
class TestAgainstTheReference:
    @settings(max_examples=2 * EXAMPLES)
    @given(data=st.data(), engine=strategies.engines(NATIVE_ISAS), seed=strategies.seeds)
    def test_on_hardware(self, check, others, data, engine, seed):
        check(data.draw(requests(100_000, *others)), data.draw(with_any_cache(engine)), seed)

    @pytest.mark.parametrize("isa", dnn.Isa)
    @settings(max_examples=EXAMPLES // 8)
    @given(data=st.data(), seed=strategies.seeds)
    def test_in_the_emulator(self, check, others, isa, data, seed):
        engine = data.draw(with_any_cache(engine_for(isa, emulate=True)))
        check(data.draw(requests(500, *others)), engine, seed)

    @pytest.mark.parametrize("isa", ["sse41", "avx", "avx2", "avx512_core"])
    @pytest.mark.parametrize("layout", ["ncw", "nwc", "nCw16c"])
    def test_streamed_at_any_alignment(self, check, others, isa, layout):
        src = dnn.MemoryDesc((1, 34, 35), "f32", layout)
        descs = {
            name: src.like((1, 34, 1)) if "weights" in name else src
            for name in ("src", "weights", *others)
        }
        check(descs, with_tiny_cache(engine_for(isa, emulate=True)), seed=0)


def forward_desc(dims, layout, shared, **more):
    tensors = {
        "src": dnn.MemoryDesc(dims, "f32", layout),
        "weights": dnn.MemoryDesc(shared, "f32", "any"),
        "dst": "f32",
    }
    return dnn.PReLUForward.PrimitiveDesc(**tensors | more)


def backward_desc(dims, layout, shared, **more):
    tensors = {
        "src": dnn.MemoryDesc(dims, "f32", layout),
        "weights": dnn.MemoryDesc(shared, "f32", "any"),
        "diff_dst": dnn.MemoryDesc(dims, "f32", "any"),
        "diff_src": "f32",
        "diff_weights": "f32",
    }
    return dnn.PReLUBackward.PrimitiveDesc(**tensors | more)


DIMS = (3, 19, 5, 4)
CLASSES = [
    ("full", "nhwc", DIMS),
    ("per_oc_blocked", "nChw8c", (1, 19, 1, 1)),
    ("per_oc_blocked", "nChw16c", (1, 19, 1, 1)),
    ("per_oc_n_spatial_c", "nhwc", (1, 19, 1, 1)),
    ("per_oc_n_c_spatial", "nchw", (1, 19, 1, 1)),
    ("scalar", "nchw", (1, 1, 1, 1)),
    ("other", "nhwc", (1, 19, 5, 1)),
]
classes = pytest.mark.parametrize(("name", "layout", "shared"), CLASSES)
directions = pytest.mark.parametrize("describe", [forward_desc, backward_desc])


@classes
@directions
def test_explain_names_the_class(describe, name, layout, shared):
    assert f"broadcast {name}," in describe(DIMS, layout, shared).explain()


@directions
@pytest.mark.parametrize(("layout", "isa"), [("nChw8c", "avx2"), ("nChw16c", "avx512_core")])
def test_the_vector_is_no_wider_than_a_block(describe, layout, isa):
    pd = describe(DIMS, layout, (1, 19, 1, 1), engine=engine_for("avx512_core"))
    assert pd.impl_info.endswith(f":{isa}")


@classes
def test_gradients_match_finite_differences(name, layout, shared):
    rng = np.random.default_rng(0)
    x, w, dy, dx, dw = (
        rng.standard_normal(dims, np.float32) for dims in (DIMS, shared, DIMS, DIMS, shared)
    )
    step = np.float32(2**-8)
    x += np.sign(x) * 8 * step  # No step crosses the kink, so the differences are exact slopes.
    pd = forward_desc(DIMS, layout, shared)

    def loss(x, w):
        y = dnn.PReLUForward(pd).execute(
            src=place(x, pd.src_desc), weights=place(w, pd.weights_desc)
        )
        return np.sum(np.asarray(y, np.float64) * dy)

    diff_src, diff_weights = run_backward(backward_desc(DIMS, layout, shared), x, w, dy)
    along_src = (loss(x + step * dx, w) - loss(x - step * dx, w)) / (2 * step)
    along_weights = (loss(x, w + step * dw) - loss(x, w - step * dw)) / (2 * step)
    assert np.sum(diff_src.numpy() * dx) == pytest.approx(along_src, abs=2e-3)
    assert np.sum(diff_weights.numpy() * dw) == pytest.approx(along_weights, abs=2e-3)


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw16c"])
@pytest.mark.parametrize("shared", [(1, 1, 1, 1), (1, 35, 1, 1), (1, 35, 31, 33), (9, 1, 31, 33)])
def test_the_sum_of_many_tasks_is_the_same_on_any_thread_count(layout, shared):
    dims, rng = (9, 35, 31, 33), np.random.default_rng(0)
    x, w, dy = (rng.standard_normal(d, np.float32) for d in (dims, shared, dims))
    first, *others = (
        run_backward(backward_desc(dims, layout, shared, engine=dnn.Engine(threads=n)), x, w, dy)[1]
        for n in (1, 2, 3, 3)
    )
    assert_is_the_sum(first, x, w, dy)
    for other in others:
        assert_same_bits(other, first.numpy())


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_scratch_does_not_grow_with_the_source(layout):
    attr = dnn.PrimitiveAttr(scratchpad_mode="user")
    pd = backward_desc((4096, 64, 512, 512), layout, (1, 64, 1, 1), attr=attr)
    assert 0 < pd.scratchpad_desc.size < 1 << 17


def test_broadcast_inputs_add_nothing_beyond_a_tail():
    x, dy = (np.broadcast_to(np.float32(value), (1, 21)) for value in (-2, 3))
    w = np.ones((1, 1), np.float32)
    pd = backward_desc(x.shape, (0, 0), w.shape, diff_dst=dnn.MemoryDesc.of(dy))
    assert dnn.PReLUBackward(pd).execute(src=x, weights=w, diff_dst=dy)[1] == -6 * 21


@pytest.mark.parametrize("isa", dnn.Isa)
def test_zero_takes_the_slope(isa):
    x, w = np.float32([0, -0.0, 0, 0, 2]), np.float32([-1, -1, 1, np.inf, np.nan])
    expected = np.float32([-0.0, 0, 0, np.nan, 2])
    forward = dnn.PReLUForward(forward_desc(x.shape, "x", w.shape, engine=engine_for(isa)))
    assert_same_bits(forward.execute(src=x, weights=w), expected)
    assert_same_bits(dnn.reference.prelu(x, w), expected)


def test_an_empty_batch_gives_zero_gradients():
    x, w = np.empty((0, 5, 3), np.float32), np.ones((1, 5, 1), np.float32)
    backward = dnn.PReLUBackward(backward_desc(x.shape, "ncw", w.shape))
    _, diff_weights = backward.execute(src=x, weights=w, diff_dst=x, diff_weights=w.copy())
    assert_same_bits(diff_weights, np.zeros_like(w))


@directions
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": dnn.MemoryDesc((19,), "f32")}, r"weights' dims.*\(1, 19, 1, 1\)"),
        ({"weights": dnn.MemoryDesc((1, 18, 1, 1), "f32")}, "weights' dims"),
        ({"weights": np.ones(3)}, "weights.*a MemoryDesc"),
        ({"attr": dnn.PrimitiveAttr(scales={"src": 0})}, "attr.scales"),
        ({"attr": dnn.PrimitiveAttr(post_ops=dnn.PostOps().eltwise("relu"))}, "attr.post_ops"),
        ({"attr": dnn.PrimitiveAttr(round_mode="down")}, "attr.round_mode"),
    ],
)
def test_bad_requests_are_named(describe, change, message):
    with pytest.raises(dnn.InvalidArguments, match=message):
        describe(DIMS, "nchw", (1, 19, 1, 1), **change)


@pytest.mark.parametrize("name", ["diff_dst", "diff_src", "diff_weights"])
def test_a_gradient_has_the_dims_of_its_tensor(name):
    with pytest.raises(dnn.InvalidArguments, match=f"{name}'s dims"):
        backward_desc(DIMS, "nchw", (1, 19, 1, 1), **{name: dnn.MemoryDesc((3, 19, 5, 1), "f32")})
