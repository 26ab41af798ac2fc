"""Any int8 convolution has the reference's bits, on every ISA, thread count and layout."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from support import convolutions, strategies
from support.convolutions import dense, depthwise, grouped
from support.engines import INT8_ISAS, engine_for, on_hardware
from support.tensors import bell_shaped, random_values

EXAMPLES = settings().max_examples
NATIVE_INT8_ISAS = tuple(filter(on_hardware, INT8_ISAS))


def check(request, engine, implementation, seed):
    values = (random_values, bell_shaped)[seed % 2]
    request = request | {"algorithm": "direct"}
    convolutions.check_exact(request, engine, implementation, seed, values=values)


KINDS = [
    pytest.param("direct", dense(80), dense(18), id="dense"),
    pytest.param("direct", grouped(24), grouped(6), id="grouped"),
    pytest.param("depthwise", depthwise(150), depthwise(36), id="depthwise"),
]


@pytest.mark.parametrize(("implementation", "large", "small"), KINDS)
class TestSameBits:
    @settings(max_examples=3 * EXAMPLES)
    @given(data=st.data(), engine=strategies.engines(NATIVE_INT8_ISAS), seed=strategies.seeds)
    def test_on_hardware(self, implementation, large, small, data, engine, seed):
        request = data.draw(convolutions.requests(large | small, image=20, chain=6))
        check(request, engine, implementation, seed)

    @given(
        data=st.data(), engine=strategies.engines(INT8_ISAS, emulate=True), seed=strategies.seeds
    )
    def test_in_the_emulator(self, implementation, large, small, data, engine, seed):
        request = data.draw(convolutions.requests(small, image=6))
        check(request, engine, implementation, seed)


@pytest.mark.parametrize("isa", ["avx2", "avx512_core_vnni"])
@pytest.mark.parametrize("width", [2, 4])
def test_narrow_groups_share_a_panel(isa, width):
    engine, groups = engine_for(isa), 16
    request = {
        "src": dnn.MemoryDesc((1, groups * width, 4, 5), "u8", "nhwc"),
        "weights": dnn.MemoryDesc((groups, width, width, 3, 3), "s8", "any"),
        "dst": "s32",
        "padding_l": 1,
        "attr": dnn.PrimitiveAttr(zero_points={"src": 0}),
        "algorithm": "direct",
    }
    pd = convolutions.check_exact(request, engine, "direct", values=bell_shaped)
    assert f"{engine.isa.lanes // width} groups to a panel" in str(pd.weights_desc)
