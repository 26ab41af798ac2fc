"""Any chain has the same bits on every ISA, and fits beside any kernel's tile."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from pyonednn.planning.gemm.tiles import Dot, choose_tile
from support import convolutions, strategies
from support.engines import INT8_ISAS, engine_for
from support.pointwise import SPECIAL_VALUES, apply_eltwise
from support.tensors import assert_same_bits, random_values

# Between them they take every branch that a parameter chooses.
FUNCTIONS = [
    *((algorithm,) for algorithm in sorted(dnn.EltwiseAlgorithm) if algorithm.is_transcendental),
    *(("swish", alpha) for alpha in (-0.01, 1.702, 3e38)),
    ("soft_relu", -0.3),
    ("elu", 1.5),
    *(("pow", 0.7, beta) for beta in (0, -2, 0.5, -0.5, 5, 6, -0.75)),
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=str)
def test_each_function_has_the_same_bits_everywhere(function):
    rng = np.random.default_rng(0)
    any_bits = rng.integers(0, 2**32, 40, np.uint32).view(np.float32)
    x = np.concatenate((SPECIAL_VALUES, any_bits, random_values(rng, 97, "f32")))
    expected = apply_eltwise(x, *function)
    for isa in INT8_ISAS:
        assert_same_bits(apply_eltwise(x, *function, engine=engine_for(isa)), expected)


@pytest.fixture
def generated_transcendentals(monkeypatch):
    """The reference takes these functions from EltwiseForward, so a whole chain has exact bits."""
    exact = dnn.reference.output.apply_eltwise

    def apply(f, v):
        if not f.algorithm.is_transcendental:
            return exact(f, v)
        return apply_eltwise(np.ascontiguousarray(v), f.algorithm, f.alpha, f.beta)

    monkeypatch.setattr(dnn.reference.output, "apply_eltwise", apply)


@pytest.mark.usefixtures("generated_transcendentals")
class TestOnConvolutions:
    @settings(max_examples=settings().max_examples // 2)
    @given(data=st.data(), isa=st.sampled_from(INT8_ISAS), seed=strategies.seeds)
    def test_transcendental_chains(self, data, isa, seed):
        implementation, channels = data.draw(
            st.tuples(st.just("direct"), st.tuples(st.just(1), st.just(3), st.integers(1, 40)))
            | st.tuples(st.just("depthwise"), st.tuples(st.integers(2, 40), st.just(1), st.just(1)))
        )
        request = data.draw(convolutions.requests(st.just(channels), image=4, chain=2))
        chain = request["attr"].post_ops
        for function in data.draw(st.lists(st.sampled_from(FUNCTIONS), min_size=1, max_size=3)):
            at = data.draw(st.integers(0, len(chain)))
            chain = dnn.PostOps((*chain[:at].eltwise(*function), *chain[at:]))
        request |= {"attr": request["attr"].replace(post_ops=chain), "algorithm": "direct"}
        convolutions.check_exact(request, engine_for(isa), implementation, seed)

    @pytest.mark.parametrize("isa", INT8_ISAS)
    @pytest.mark.parametrize("implementation", ["direct", "depthwise", "winograd"])
    def test_the_longest_chain_on_the_widest_tile(self, isa, implementation):
        # More than a whole tile of pixels, and channels that end in a partial vector.
        channels = (2 if implementation == "winograd" else 4) * isa.lanes - 1
        pixels = 2 * choose_tile(engine_for(isa), Dot.s16, 84, 4 * isa.lanes).pixels + 3
        src_channels, weights, image = {
            "direct": (8, (channels, 8, 3), (pixels,)),
            "depthwise": (channels, (channels, 1, 1, 3), (pixels,)),
            "winograd": (8, (channels, 8, 3, 3), (4, 4)),
        }[implementation]
        dst = dnn.MemoryDesc((1, channels, *image), "f32", "axb")
        request = {
            "src": dst.like((1, src_channels, *image), "u8"),
            "weights": dnn.MemoryDesc(weights, "s8", "any"),
            "dst": dst,
            "padding_l": 1,
            "algorithm": "winograd" if implementation == "winograd" else "direct",
            "attr": dnn.PrimitiveAttr({"src": 0, "weights": 0}, post_ops=longest_chain(dst)),
        }
        pd, got, expected = convolutions.run(request, engine_for(isa))
        assert pd.impl_info == f"{implementation}:{isa}"
        assert_same_bits(got, expected)
        assert len(np.unique(expected)) > expected.size // 2  # No step has erased the others.


def longest_chain(dst):
    """Every kind of entry and every function, in an order that keeps the values apart."""
    chain = dnn.PostOps()
    for step in (
        *("elu", "swish", "sum", "mish", "scale_shift", "gelu_erf", "sum", "gelu_tanh", "prelu"),
        *(("relu", 2), ("hardswish", 0.001), ("clip", -900, 900), ("soft_relu", 0.1), "sqrt"),
        *(("pow", 1.5, 0.75), "log", ("linear", 0.5, -0.5), "tanh", "exp", "square", "logistic"),
        *("hardsigmoid", "abs", ("clip_v2", 0, 1), "erf"),
    ):
        if step == "sum":
            chain = chain.sum(0.5)
        elif step in list(dnn.DepthwiseAlgorithm):
            chain = chain.depthwise(step)
        else:
            chain = chain.eltwise(*([step] if isinstance(step, str) else step))
    for algorithm, dtype in (("mul", "bf16"), ("sub", "f16"), ("max", "s8"), ("add", "u8")):
        chain = chain.binary(algorithm, dst.like(dtype=dtype))
    chain = chain.prelu(0b110).eltwise("linear", 1e4).eltwise("round")
    assert len(chain) == 32
    return chain
