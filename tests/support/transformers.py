"""Small seeded transformers, in each of the spellings that exporters and optimizers leave."""

import math

import numpy as np
from onnx import TensorProto

from support.onnx_models import Net

WORDS, POSITIONS, WIDTH, HEADS = 50, 80, 24, 3
DEPTH = WIDTH // HEADS
LOWEST = float(np.finfo(np.float32).min)
MICROSOFT = {"domain": "com.microsoft"}
SWAP = [0, 2, 1, 3]


class Encoder:
    """Spelled as by PyTorch's first exporter, at opset 14. Each subclass has the same weights."""

    opset = 14

    def __init__(self, shape=("batch", "tokens"), dtype=np.int64):
        self.n = Net(shape, dtype, self.opset)

    def random(self, *shape, deviation=None):
        return self.n.rng.normal(0, deviation or 1 / math.sqrt(shape[0]), shape)

    def affine(self):
        return 1 + self.random(WIDTH), self.random(WIDTH)

    def dense(self, x, inputs=WIDTH, outputs=WIDTH):
        w, bias = self.random(inputs, outputs), self.random(outputs)
        return self.n.Add(bias, self.n.MatMul(x, w))

    def norm(self, x):
        n, (scale, shift) = self.n, self.affine()
        x = n.Sub(x, n.ReduceMean(x, axes=[-1]))
        root = n.Sqrt(n.Add(n.ReduceMean(n.Pow(x, 2.0), axes=[-1]), 1e-5))
        return n.Add(n.Mul(n.Div(x, root), scale), shift)

    def gelu(self, x):
        n = self.n
        return n.Mul(n.Mul(x, n.Add(n.Erf(n.Div(x, math.sqrt(2))), 1.0)), 0.5)

    def mask(self, given):
        n = self.n
        return n.Mul(n.Sub(1.0, n.Cast(n.Unsqueeze(given, [1, 2]), to=TensorProto.FLOAT)), LOWEST)

    def reshaped(self, x, like, *last):
        leading = self.n.Slice(self.n.Shape(like), [0], [2])
        return self.n.Reshape(x, self.n.Concat(leading, last, axis=0))

    def softmax(self, x):
        return self.n.Softmax(x, axis=3)

    def attend(self, q, k, v, mask):
        """Of tensors that are (batch, tokens, heads, depth)."""
        n = self.n
        scores = n.MatMul(n.Transpose(q, perm=SWAP), n.Transpose(k, perm=[0, 2, 3, 1]))
        scores = n.Div(scores, math.sqrt(DEPTH))
        weights = self.softmax(n.Add(scores, mask) if mask else scores)
        return n.MatMul(weights, n.Transpose(v, perm=SWAP))

    def attention(self, x, mask):
        heads = [self.reshaped(self.dense(x), x, -1, DEPTH) for _ in "qkv"]
        return self.reshaped(self.n.Transpose(self.attend(*heads, mask), perm=SWAP), x, -1)

    def residual(self, x, y, inputs):
        return self.norm(self.n.Add(self.dense(y, inputs), x))

    def widened(self, x):
        return self.gelu(self.dense(x, WIDTH, 2 * WIDTH))

    def layers(self, x, mask=None):
        for _ in range(2):
            x = self.residual(x, self.attention(x, mask), WIDTH)
            x = self.residual(x, self.widened(x), 2 * WIDTH)
        return x

    def tables(self):
        return (self.random(rows, WIDTH, deviation=1) for rows in (WORDS, POSITIONS))

    def embedded(self, given):
        n, (words, positions) = self.n, self.tables()
        ids = n.Slice(np.arange(POSITIONS)[None], [0], n.Slice(n.Shape(n.x), [1], [2]), [1])
        return self.norm(n.Add(n.Gather(words, n.x), n.Gather(positions, ids))), self.mask(given)

    @classmethod
    def bert(cls, mask_dims=("batch", "tokens")):
        """It gives each token's vector, and their mean over each text."""
        self = cls()
        n = self.n
        given = n.input("mask", mask_dims, np.int64)
        y = self.layers(*self.embedded(given))
        weights = n.Cast(n.Unsqueeze(given, [2]), to=TensorProto.FLOAT)
        totals = (n.ReduceSum(each, [1], keepdims=0) for each in (n.Mul(y, weights), weights))
        return n.model(y, n.Div(*totals))

    @classmethod
    def vit(cls):
        self = cls(("batch", 3, 16, 16), np.float32)
        n = self.n
        patches = n.Reshape(n.Conv(n.x, n.weights(WIDTH, 3, 4, 4), strides=[4, 4]), [0, WIDTH, -1])
        one_each = n.Concat(n.Slice(n.Shape(n.x), [0], [1]), [1, 1], axis=0)
        token = n.Expand(self.random(1, 1, WIDTH), one_each)
        x = n.Concat(token, n.Transpose(patches, perm=[0, 2, 1]), axis=1)
        y = self.layers(self.norm(n.Add(x, self.random(1, 17, WIDTH))))
        return n.model(n.dense(n.Gather(y, 0, axis=1), WIDTH, 40))

    @classmethod
    def whisper(cls):
        self = cls(("batch", 8, 30), np.float32)
        n = self.n
        x = self.gelu(n.Conv(n.x, n.weights(WIDTH, 8, 3), pads=[1, 1]))
        x = self.gelu(n.Conv(x, n.weights(WIDTH, WIDTH, 3), pads=[1, 1], strides=[2]))
        x = n.Add(n.Transpose(x, perm=[0, 2, 1]), self.random(15, WIDTH))
        return n.model(self.layers(self.norm(x)))


class Converted(Encoder):
    """`onnx.version_converter` flattens the scores, for a Softmax from before opset 13."""

    def softmax(self, x):
        return self.n.Reshape(self.n.Softmax(self.n.Flatten(x, axis=3)), self.n.Shape(x))


class MaskedFill(Encoder):
    """DistilBERT scales the query, and replaces scores."""

    def mask(self, given):
        return self.n.Unsqueeze(self.n.Equal(given, 0), [1, 2])

    def attend(self, q, k, v, mask):
        n = self.n
        q, k, v = (n.Transpose(x, perm=SWAP) for x in (q, k, v))
        scores = n.MatMul(n.Div(q, math.sqrt(DEPTH)), n.Transpose(k, perm=[0, 1, 3, 2]))
        if mask:
            scores = n.Where(n.Expand(mask, n.Shape(scores)), LOWEST, scores)
        return n.MatMul(n.Softmax(scores), v)


class MergedHeads(Encoder):
    """Whisper and BART multiply batches of matrices, and part the heads only to mask."""

    def attend(self, q, k, v, mask):
        n = self.n
        q, k, v = (n.Transpose(x, perm=SWAP) for x in (q, k, v))
        parted, tokens = n.Shape(q), n.Slice(n.Shape(q), [2], [3])
        q, k, v = (n.Reshape(x, n.Concat([-1], tokens, [DEPTH], axis=0)) for x in (q, k, v))
        scores = n.MatMul(n.Mul(q, DEPTH**-0.5), n.Transpose(k, perm=[0, 2, 1]))
        if mask:
            by_head = n.Reshape(scores, n.Concat([-1, HEADS], tokens, tokens, axis=0))
            scores = n.Reshape(n.Add(by_head, mask), n.Shape(scores))
        return n.Reshape(n.MatMul(n.Softmax(scores), v), parted)


class ScaledApart(Encoder):
    """`scaled_dot_product_attention` at opset 17, with a scale that it derives from a shape."""

    opset = 17

    def norm(self, x):
        return self.n.LayerNormalization(x, *self.affine())

    def mask(self, given):
        n = self.n
        tokens = n.Slice(n.Shape(given), [1], [2])
        seen = n.Cast(n.Unsqueeze(given, [1, 2]), to=TensorProto.BOOL)
        return n.Expand(seen, n.Concat([1, 1], tokens, tokens, axis=0))

    def transposed_keys(self, k):
        return self.n.Transpose(k, perm=[0, 2, 3, 1])

    def attend(self, q, k, v, mask):
        n = self.n
        q, k, v = n.Transpose(q, perm=SWAP), self.transposed_keys(k), n.Transpose(v, perm=SWAP)
        depth = n.Cast(n.Slice(n.Shape(q), [-1], [4]), to=TensorProto.FLOAT)
        root = n.Sqrt(n.Div(1.0, n.Sqrt(depth)))
        scores = n.MatMul(n.Mul(q, root), n.Mul(k, root))
        weights = n.Softmax(n.Add(scores, n.Where(mask, 0.0, -np.inf)) if mask else scores)
        return n.MatMul(n.Where(n.IsNaN(weights), 0.0, weights), v)


class Dynamo(ScaledApart):
    """PyTorch's second exporter transposes the keys as a batch of matrices."""

    opset = 20

    def gelu(self, x):
        return self.n.Gelu(x)

    def transposed_keys(self, k):
        n = self.n
        k = n.Transpose(k, perm=SWAP)
        batch, tokens, depth = n.Split(n.Shape(k), [2, 1, 1], outputs=3)
        matrices = n.Reshape(k, n.Concat([-1], tokens, depth, axis=0))
        turned = n.Transpose(matrices, perm=[0, 2, 1])
        return n.Reshape(turned, n.Concat(batch, depth, tokens, axis=0))


class Opset23(Dynamo):
    opset = 23

    def attend(self, q, k, v, mask):
        return self.n.Attention(*(self.n.Transpose(x, perm=SWAP) for x in (q, k, v)), mask or "")


class Optimized(ScaledApart):
    """As ONNX Runtime's transformer optimizer leaves it."""

    def gelu(self, x):
        return self.n.Gelu(x, **MICROSOFT)

    def embedded(self, given):
        n = self.n
        ids, mask = (n.Cast(each, to=TensorProto.INT32) for each in (n.x, given))
        inputs = ids, "", *self.tables(), "", *self.affine(), mask
        return n.EmbedLayerNormalization(*inputs, outputs=2, epsilon=1e-5, **MICROSOFT)

    def projections(self):
        pairs = [(self.random(WIDTH, WIDTH), self.random(WIDTH)) for _ in "qkv"]
        return zip(*pairs, strict=True)

    def attention(self, x, mask):
        w, bias = map(np.hstack, self.projections())
        return self.n.Attention(x, w, bias, mask or "", num_heads=HEADS, **MICROSOFT)

    def residual(self, x, y, inputs):
        y, bias = self.n.MatMul(y, self.random(inputs, WIDTH)), self.random(WIDTH)
        return self.n.SkipLayerNormalization(y, x, *self.affine(), bias, epsilon=1e-5, **MICROSOFT)

    def widened(self, x):
        y = self.n.MatMul(x, self.random(WIDTH, 2 * WIDTH))
        return self.n.BiasGelu(y, self.random(2 * WIDTH), **MICROSOFT)


class MultiHead(Optimized):
    def attention(self, x, mask):
        n, (weights, biases) = self.n, self.projections()
        inputs = *(n.MatMul(x, w) for w in weights), np.hstack(biases), mask or ""
        return n.MultiHeadAttention(*inputs, num_heads=HEADS, **MICROSOFT)


EXPORTED = (Encoder, Converted, MaskedFill, MergedHeads, ScaledApart, Dynamo, Opset23)
SPELLINGS = (*EXPORTED, Optimized, MultiHead)


def texts(lengths, seed=0):
    """The feeds of `Encoder.bert`, padded to the longest."""
    ids = np.random.default_rng(seed).integers(0, WORDS, (len(lengths), max(lengths)))
    return {"x": ids, "mask": (np.arange(max(lengths)) < np.c_[list(lengths)]).astype(np.int64)}
