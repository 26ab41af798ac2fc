"""Whole models have the same bits on every ISA, thread count and batch size."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyonednn as dnn
from onnx_models.test_random_graphs import random_model
from reproducibility.models import MODELS, FloatNet, model_of, sample_dims
from support import strategies
from support.engines import NATIVE_ISAS, engine_for
from support.onnx_models import images
from support.tensors import assert_same_bits

EXAMPLES = settings().max_examples
# A dynamic quantization takes its range over the batch.
FREE_OF_THE_BATCH = [name for name in MODELS if "dynamic" not in name]


@functools.cache
def usual_session(name):
    return dnn.onnx.Session(model_of(name), dnn.Engine(threads=1))


def run(model, engine, x):
    session = dnn.onnx.Session(model, engine)
    results = session.run(None, {"x": x})
    assert "reference" not in session.explain()
    return results


@settings(max_examples=EXAMPLES // 2)
@given(
    st.sampled_from(FREE_OF_THE_BATCH),
    strategies.engines(NATIVE_ISAS),
    st.integers(1, 9),
    st.booleans(),
    strategies.seeds,
)
def test_a_sample_has_the_same_bits_alone_and_in_any_batch(name, engine, batch, is_static, seed):
    x = images(batch, *sample_dims(name), seed=seed)
    (together,) = run(model_of(name, batch if is_static else "batch"), engine, x)
    alone = [usual_session(name).run(None, {"x": sample[None]})[0] for sample in x]
    assert_same_bits(together, np.concatenate(alone))


@settings(max_examples=EXAMPLES // 8)
@given(strategies.engines(NATIVE_ISAS), st.integers(1, 9), strategies.seeds)
def test_a_dynamically_quantized_batch_has_the_same_bits(engine, batch, seed):
    name = "encoder dynamic"
    x = images(batch, *sample_dims(name), seed=seed)
    assert_same_bits(*run(model_of(name), engine, x), *usual_session(name).run(None, {"x": x}))


@settings(max_examples=EXAMPLES // 2)
@given(strategies.engines(NATIVE_ISAS) | strategies.engines(tuple(dnn.Isa)), strategies.seeds)
def test_random_graphs(engine, seed):
    model, x = random_model(np.random.default_rng(seed), int8=False), images(2, 4, 4, 4, seed=seed)
    for got, expected in zip(run(model, engine, x), run(model, None, x), strict=True):
        assert_same_bits(got, expected)


@pytest.mark.parametrize("isa", dnn.Isa)
def test_each_isa_in_the_emulator(isa):
    n, x = FloatNet((1, 3, 4, 4)), images(1, 3, 4, 4)
    y = n.Sigmoid(n.conv(n.conv(n.x, 3, 4, 3), 4, 4, 3, group=4))
    y = n.Reshape(n.AveragePool(y, kernel_shape=[2, 2]), [1, 4, 9])
    y = n.LayerNormalization(n.project(y, 9, 6), n.weights(6))
    model = n.model(n.MatMul(n.Softmax(n.MatMul(y, n.Transpose(y, perm=[0, 2, 1]))), y))
    assert_same_bits(*run(model, engine_for(isa, emulate=True), x), *run(model, None, x))
