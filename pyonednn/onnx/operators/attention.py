"""Attention. It loads as its products, masks and softmax, which the passes fuse where they can."""

import math
from typing import Any

import numpy as np

from pyonednn.base.errors import InvalidArguments, invalid
from pyonednn.onnx.graph import (
    BOOL,
    F32,
    S64,
    Array,
    Builder,
    Graph,
    Input,
    Node,
    Operator,
    PrimitiveRequest,
    Rewriter,
    Role,
    Shape,
    ValueId,
    broadcasting,
)
from pyonednn.onnx.operators.arithmetic import ADD, DIV, MUL, cast
from pyonednn.onnx.operators.copies import CONCAT, PAD
from pyonednn.onnx.operators.logic import WHERE
from pyonednn.onnx.operators.normalizations import softmax
from pyonednn.onnx.operators.pointwise import function, only_f32
from pyonednn.onnx.operators.products import MATMUL
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.views import EXPAND, RESHAPE, TRANSPOSE, TRANSPOSE_MATRICES
from pyonednn.primitives.attention import Attention

_HEADS_AND_TOKENS_SWAPPED = [0, 2, 1, 3]


def _attention(node: Node, graph: Graph) -> PrimitiveRequest:
    *batch, queries, _ = graph.shape(node.output)
    query, key, value = (graph.shape(node.input(position)) for position in range(3))
    keys, depth = key[-2:]
    matrices = {"query": (queries, depth), "key": (keys, depth), "value": (keys, value[-1])}
    roles = {
        name: Role(position, (*broadcasting(shape[:-2], tuple(batch)), *matrices[name]))
        for position, (name, shape) in enumerate(zip(matrices, (query, key, value), strict=True))
    }
    if mask := node.inputs[3]:
        roles["mask"] = Role(3, broadcasting(graph.shape(mask), (*batch, queries, keys)))
    return PrimitiveRequest(Attention, node, roles, node.attrs)


ATTENTION = Operator(
    "FusedAttention",
    dtype=only_f32,
    shape=lambda query, key, value, mask, **_: (*query[:-1], value[-1]),
    primitive=_attention,
    terms=lambda y, query, key, value, *_: value[-2] * (1 + query[-1] / y[-1]),
    along_rows=True,
)
"""Its query has all of the result's batch dims."""


def _head_dims(x: Shape, *, heads: int) -> Shape:
    if len(x) == 4 and (not heads or x[1] == heads):
        return x
    if len(x) != 3 or heads < 1 or x[2] % heads:
        raise InvalidArguments(f"cannot part a tensor of {x} into {heads} heads")
    return x[0], heads, x[1], x[2] // heads


def _lower_heads(r: Rewriter, node: Node) -> ValueId:
    if len(r.graph.shape(node.source)) == 4:
        return node.source
    batch, heads, tokens, depth = r.graph.shape(node.output)
    parted = r.add(RESHAPE, node.source, shape=(batch, tokens, heads, depth), allowzero=1)
    return r.add(TRANSPOSE, parted, perm=_HEADS_AND_TOKENS_SWAPPED)


AS_HEADS = Operator("AsHeads", shape=_head_dims, lower=_lower_heads)
"""(batch, heads, tokens, depth), from that or from (batch, tokens, heads * depth)."""


def _joined_dims(y: Shape, query: Shape) -> Shape:
    return y if len(query) == 4 else (y[0], y[2], y[1] * y[3])


def _lower_joined(r: Rewriter, node: Node) -> ValueId:
    if len(shape := r.graph.shape(node.output)) == 4:
        return node.source
    swapped = r.add(TRANSPOSE, node.source, perm=_HEADS_AND_TOKENS_SWAPPED)
    return r.add(RESHAPE, swapped, shape=shape, allowzero=1)


LIKE_QUERY = Operator("LikeQuery", shape=_joined_dims, lower=_lower_joined)
"""Undoes for a result what `AS_HEADS` did to the query."""


def _shared_dims(x: Shape, query: Shape) -> Shape:
    if x[0] != query[0] or x[1] == 0 or query[1] % x[1]:
        raise InvalidArguments(f"keys or values of {x} do not suit queries of {query}")
    return (*query[:2], *x[2:])


def _lower_shared(r: Rewriter, node: Node) -> ValueId:
    (batch, groups, *matrix), shape = map(r.graph.shape, (node.source, node.output))
    if groups == shape[1]:
        return node.source
    x = r.add(RESHAPE, node.source, shape=(batch, groups, 1, *matrix), allowzero=1)
    x = r.add(EXPAND, x, shape=(batch, groups, shape[1] // groups, *matrix))
    return r.add(RESHAPE, x, shape=shape, allowzero=1)


_FOR_EACH_HEAD = Operator("ForEachHead", shape=_shared_dims, lower=_lower_shared)
"""Repeats each head of keys or values for the group of queries' heads that shares it."""


def _lower_usual_scale(r: Rewriter, node: Node) -> ValueId:
    depth = int(r.graph.shape(node.source)[-1])
    return r.graph.add_constant(np.array(1 / math.sqrt(max(depth, 1)), F32))


_USUAL_SCALE = Operator("UsualScale", shape=lambda query: (), lower=_lower_usual_scale)


def scaled_scores(b: Builder, query: ValueId, key: ValueId, scale: float | None) -> ValueId:
    """Of tensors that are in heads."""
    key = b.add(TRANSPOSE_MATRICES, b.add(_FOR_EACH_HEAD, key, query))
    factor = b.add(_USUAL_SCALE, query) if scale is None else b.constant(scale, F32)
    return b.add(MUL, b.add(MATMUL, query, key), factor)


def weighted_values(b: Builder, weights: ValueId, value: ValueId) -> ValueId:
    return b.add(MATMUL, weights, b.add(_FOR_EACH_HEAD, value, weights))


def _band_shape(
    query: Shape, key: Shape, past: Shape | None, lengths: Shape | None, **_attrs: Any
) -> Shape:
    if lengths is None:
        return query[2], key[2]
    if lengths != query[:1]:
        raise invalid("the shape of the keys' lengths", lengths, f"{query[:1]}")
    return query[0], 1, query[2], key[2]


def _band(
    query: Array, key: Array, past: Array | None, lengths: Array | None, *, left: int, right: int
) -> Array:
    queries, keys = np.arange(query.shape[2])[:, None], np.arange(key.shape[2])
    first = 0 if past is None else past.shape[2]
    ends = len(keys) if lengths is None else lengths.astype(S64).reshape(-1, 1, 1, 1)
    ahead = keys - queries - (first if lengths is None else ends - len(queries))
    is_seen = (keys < ends) & ((left < 0) | (ahead >= -left)) & ((right < 0) | (ahead <= right))
    return np.where(is_seen, np.float32(0), np.float32(-np.inf))


BAND_MASK = Operator("BandMask", dtype=lambda *_, **__: F32, shape=_band_shape, evaluate=_band)
"""Lets each query see `left` keys before its own and `right` after it, or all for -1."""


def is_causal(band: Node) -> bool:
    """Whether query i sees the keys up to i."""
    return band.attrs == {"left": -1, "right": 0} and not any(band.inputs[2:])


def _lengthened(mask: Shape, key: Shape) -> Shape:
    return (*mask[:-1], key[2]) if mask and mask[-1] < key[2] else mask


def _lower_lengthened(r: Rewriter, node: Node) -> ValueId:
    before, after = map(r.graph.shape, (node.source, node.output))
    if before == after:
        return node.source
    fill, pads = r.graph.add_constant(np.array(-np.inf, F32)), [0, after[-1] - before[-1]]
    return r.add(PAD, node.source, fill, pads=pads, axes=[-1], mode="constant")


_FOR_ALL_KEYS = Operator("ForAllKeys", shape=_lengthened, lower=_lower_lengthened)
"""From opset 24, a mask that is too short hides the keys past its end."""


def _added_mask(b: Builder, mask: ValueId, key: ValueId) -> ValueId:
    if b.dtypes[mask] == BOOL:
        mask = b.add(WHERE, mask, b.constant(0, F32), b.constant(-np.inf, F32))
    mask = cast(b, mask, F32)
    return b.add(_FOR_ALL_KEYS, mask, key) if b.opset >= 24 else mask


def with_past(b: Builder, past: Input, x: ValueId) -> ValueId:
    return b.add(CONCAT, past, x, axis=2) if past else x


def _load_attention(
    b: Builder,
    query: ValueId,
    key: ValueId,
    value: ValueId,
    mask: Input = None,
    past_key: Input = None,
    past_value: Input = None,
    key_lengths: Input = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
    softmax_precision: int = 0,
) -> list[ValueId]:
    if qk_matmul_output_mode not in range(4):
        raise invalid("qk_matmul_output_mode", qk_matmul_output_mode, "0 to 3")
    if bool(past_key) != bool(past_value) or (past_key and key_lengths):
        raise InvalidArguments("past keys and values go together, and without nonpad_kv_seqlen")
    q = b.add(AS_HEADS, query, heads=q_num_heads)
    k = with_past(b, past_key, b.add(AS_HEADS, key, heads=kv_num_heads))
    v = with_past(b, past_value, b.add(AS_HEADS, value, heads=kv_num_heads))

    scores = capped = scaled_scores(b, q, k, scale)
    if softcap > 0:
        cap = b.constant(softcap, F32)
        capped = b.add(MUL, function(b, b.add(DIV, scores, cap), "tanh"), cap)
    masked = b.add(ADD, capped, _added_mask(b, mask, k)) if mask else capped
    left, right = left_window_size, 0 if is_causal else right_window_size
    if key_lengths or left >= 0 or right >= 0:
        band = b.add(BAND_MASK, q, k, past_key, b.integers(key_lengths), left=left, right=right)
        masked = b.add(ADD, masked, band)
    weights = softmax(b, masked)
    y = b.add(LIKE_QUERY, weighted_values(b, weights, v), query)
    return [y, k, v, (scores, capped, masked, weights)[qk_matmul_output_mode]]


define("Attention", load=_load_attention)
