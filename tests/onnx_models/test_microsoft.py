"""ONNX Runtime's own transformer operators, against ONNX Runtime."""

import itertools

import numpy as np
import pytest

import pyonednn as dnn
from support.onnx_models import Net, as_written, images, relative_error
from support.transformers import MICROSOFT

X = images(2, 5, 12)
ROW = images(12, seed=1)
MASKS = {
    "none": "",
    "ends": np.int32([5, 2]),
    "ends and starts": np.int32([5, 4, 1, 2]),
    "keys": np.int32([[1, 0, 1, 1, 0], [0, 0, 1, 1, 1]]),
    "pairs": np.int32([np.tri(5), np.tri(5).T]),
}


def check(build, x=X):
    n = Net(("batch", *x.shape[1:]), x.dtype)
    outputs = build(n, n.x)
    model = n.model(*([outputs] if isinstance(outputs, str) else outputs))
    session = dnn.onnx.Session(model)
    for got, expected in zip(session.run(None, {"x": x}), as_written(model, x=x), strict=True):
        assert relative_error(got, expected) < 1e-5
    return session.explain()


@pytest.mark.parametrize(
    "build",
    [
        lambda n, x: n.Gelu(x, **MICROSOFT),
        lambda n, x: n.BiasGelu(x, ROW, **MICROSOFT),
        lambda n, x: n.FastGelu(x, **MICROSOFT),
        lambda n, x: n.FastGelu(x, ROW, **MICROSOFT),
        lambda n, x: n.QuickGelu(x, **MICROSOFT),
        lambda n, x: n.QuickGelu(x, alpha=0.7, **MICROSOFT),
        lambda n, x: n.SkipLayerNormalization(x, X[0], ROW, **MICROSOFT),
        lambda n, x: n.SkipLayerNormalization(x, x, ROW, -ROW, ROW, outputs=4, **MICROSOFT)[::3],
    ],
)
def test_functions_of_rows(build):
    assert "numpy" not in check(build)


@pytest.mark.parametrize("flags", list(itertools.product((0, 1), repeat=4)))
def test_fused_matmul(flags):
    attrs = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), flags, strict=True))
    x = images(3, 3, 3, 3)
    check(lambda n, x: n.FusedMatMul(x, n.Relu(x), alpha=0.5, **attrs, **MICROSOFT), x)


@pytest.mark.parametrize("position_ids", ["", np.int32([[4, 0, 2]])])
def test_embeddings(position_ids):
    def build(n, x):
        words, positions, segments = (images(rows, 12, seed=rows) for rows in (9, 6, 2))
        inputs = x, n.Min(x, np.int32(1)), words, positions, segments, ROW, -ROW, "", position_ids
        return n.EmbedLayerNormalization(*inputs, outputs=3, **MICROSOFT)[::2]

    check(build, np.int32([[8, 0, 3], [1, 1, 0]]))


@pytest.mark.parametrize(
    ("mask", "attrs"),
    [
        *((mask, {}) for mask in MASKS),
        ("none", {"unidirectional": 1}),
        ("ends", {"unidirectional": 1, "scale": 0.2}),
        ("keys", {"mask_filter_value": -2.0}),
        ("keys", {"qkv_hidden_sizes": [9, 9, 18]}),
    ],
)
def test_attention(mask, attrs):
    def build(n, x):
        inputs = x, images(12, 36) / 3, images(36), MASKS[mask], "", images(1, 3, 5, 5)
        return n.Attention(*inputs, num_heads=3, **attrs, **MICROSOFT)

    assert "attention:" in check(build)


@pytest.mark.parametrize("mask", ["none", "ends", "keys", "pairs"])
@pytest.mark.parametrize("bias", ["", images(12 + 12 + 6)])
def test_multi_head_attention(mask, bias):
    def build(n, x):
        inputs = x, n.Relu(x), images(2, 5, 6), bias, MASKS[mask]
        return n.MultiHeadAttention(*inputs, num_heads=3, **MICROSOFT)

    assert "attention:" in check(build)


@pytest.mark.parametrize("bias", ["", images(36)])
def test_multi_head_attention_to_keys_in_heads(bias):
    k, v = images(2, 2, 3, 7, 4)
    check(lambda n, x: n.MultiHeadAttention(x, k, v, bias, num_heads=3, **MICROSOFT))


@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention_with_a_past(unidirectional):
    def build(n, x):
        inputs = x, n.Relu(x), n.Neg(x), "", "", "", *images(2, 2, 3, 7, 4)
        attrs = {"num_heads": 3, "unidirectional": unidirectional}
        return n.MultiHeadAttention(*inputs, outputs=3, **attrs, **MICROSOFT)

    check(build)


@pytest.mark.parametrize(
    ("mask", "attrs", "message"),
    [
        ("", {"num_heads": 5}, "into 5 heads"),
        ("", {"num_heads": 0}, "into 0 heads"),
        ("", {}, "'num_heads' is missing"),
        ("", {"num_heads": 3, "qkv_hidden_sizes": [9, 9, 9]}, "among query, key and value"),
        (np.int32([1, 2, 3]), {"num_heads": 3}, "a mask of"),
    ],
)
def test_malformed_attention(mask, attrs, message):
    n = Net(X.shape)
    with pytest.raises(dnn.InvalidArguments, match=message):
        dnn.onnx.Session(n.model(n.Attention(n.x, images(12, 36), "", mask, **attrs, **MICROSOFT)))
