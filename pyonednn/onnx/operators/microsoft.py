"""The nodes that ONNX Runtime's transformer optimizer writes, as those that they stand for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyonednn.base.errors import InvalidArguments, Unimplemented, invalid
from pyonednn.base.sizes import Size
from pyonednn.onnx.graph import (
    F32,
    S32,
    S64,
    Array,
    Builder,
    Input,
    Node,
    Operator,
    Rewriter,
    Shape,
    ValueId,
)
from pyonednn.onnx.operators.arithmetic import ADD, MUL, cast
from pyonednn.onnx.operators.attention import (
    AS_HEADS,
    BAND_MASK,
    LIKE_QUERY,
    scaled_scores,
    weighted_values,
    with_past,
)
from pyonednn.onnx.operators.gathers import GATHER
from pyonednn.onnx.operators.logic import EQUAL
from pyonednn.onnx.operators.normalizations import LAYER_NORMALIZATION, softmax
from pyonednn.onnx.operators.pointwise import function
from pyonednn.onnx.operators.products import MATMUL
from pyonednn.onnx.operators.reductions import REDUCE_SUM
from pyonednn.onnx.operators.registry import define
from pyonednn.onnx.operators.sources import CONSTANT_OF_SHAPE, RANGE, SHAPE
from pyonednn.onnx.operators.views import SLICE, TRANSPOSE, TRANSPOSE_MATRICES


def _plus(b: Builder, x: ValueId, term: Input) -> ValueId:
    return b.add(ADD, x, term) if term else x


def _load_bias_gelu(b: Builder, x: ValueId, bias: ValueId) -> ValueId:
    return function(b, b.add(ADD, x, bias), "gelu_erf")


def _load_fast_gelu(b: Builder, x: ValueId, bias: Input = None) -> ValueId:
    return function(b, _plus(b, x, bias), "gelu_tanh")


def _load_quick_gelu(b: Builder, x: ValueId, *, alpha: float = 1.702) -> ValueId:
    return function(b, x, "swish", alpha)


define("com.microsoft.Gelu", load=lambda b, x: function(b, x, "gelu_erf"))
define("com.microsoft.BiasGelu", load=_load_bias_gelu)
define("com.microsoft.FastGelu", load=_load_fast_gelu)
define("com.microsoft.QuickGelu", load=_load_quick_gelu)


def _rows_inward(items: Sequence[Any]) -> tuple[Any, ...]:
    if len(items) < 3:
        raise invalid("the rank of a factor whose batch is transposed", len(items), "at least 3")
    return (*items[1:-1], items[0], items[-1])


def _lower_rows_inward(r: Rewriter, node: Node) -> ValueId:
    axes = range(len(r.graph.shape(node.source)))
    return r.add(TRANSPOSE, node.source, perm=list(_rows_inward(axes)))


_ROWS_INWARD = Operator("RowsInward", shape=lambda x: _rows_inward(x), lower=_lower_rows_inward)


def _load_fused_matmul(
    b: Builder,
    x: ValueId,
    w: ValueId,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> ValueId:
    def factor(value: ValueId, rows_are_first: int, transposed: int) -> ValueId:
        value = b.add(_ROWS_INWARD, value) if rows_are_first else value
        return b.add(TRANSPOSE_MATRICES, value) if transposed else value

    y = b.add(MATMUL, factor(x, transBatchA, transA), factor(w, transBatchB, transB))
    return y if alpha == 1 else b.add(MUL, y, b.constant(alpha, F32))


define("com.microsoft.FusedMatMul", load=_load_fused_matmul)


def _load_skip_layer_normalization(
    b: Builder,
    x: ValueId,
    skip: ValueId,
    scale: ValueId,
    shift: Input = None,
    bias: Input = None,
    *,
    epsilon: float = 1e-12,
) -> list[ValueId]:
    total = b.add(ADD, _plus(b, x, bias), skip)
    return [*b.load_all(LAYER_NORMALIZATION, total, scale, shift, epsilon=epsilon), total]


define("com.microsoft.SkipLayerNormalization", load=_load_skip_layer_normalization)


def _load_embed_layer_normalization(
    b: Builder,
    ids: ValueId,
    segment_ids: Input,
    words: ValueId,
    positions: ValueId,
    segments: Input,
    scale: ValueId,
    shift: ValueId,
    mask: Input = None,
    position_ids: Input = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[ValueId]:
    """Its second output counts each text's tokens, and is 0 without a mask."""
    if not position_ids:
        zero, one = b.constant(0, S64), b.constant(1, S64)
        position_ids = b.load(RANGE, zero, b.add(SHAPE, ids, start=1), one)
    total = b.add(ADD, b.add(GATHER, words, ids), b.add(GATHER, positions, position_ids))
    if segments and segment_ids:
        total = b.add(ADD, total, b.add(GATHER, segments, segment_ids))
    elif segments or segment_ids:
        raise InvalidArguments("segment ids and their embeddings go together")
    if mask:
        is_token = b.add(EQUAL, mask, b.constant(1, b.dtypes[mask]))
        lengths = b.add(REDUCE_SUM, cast(b, is_token, S32), axes=[1], keepdims=0)
    else:
        lengths = b.add(CONSTANT_OF_SHAPE, shape=b.add(SHAPE, ids, end=1), value=np.zeros((), S32))
    return [b.load(LAYER_NORMALIZATION, total, scale, shift, epsilon=epsilon), lengths, total]


EMBED_LAYER_NORMALIZATION = define(
    "com.microsoft.EmbedLayerNormalization", load=_load_embed_layer_normalization
)


def _key_mask_shape(mask: Shape, *, scores: Sequence[Size], fill: float) -> Shape:
    batch, _, queries, keys = scores
    if len(mask) == 1 and (mask[0] == batch or mask[0] == 2 * batch):
        return batch, 1, 1, keys
    if len(mask) == 2 and mask == (batch, keys):
        return batch, 1, 1, keys
    if len(mask) == 3 and mask == (batch, queries, keys):
        return batch, 1, queries, keys
    raise InvalidArguments(f"a mask of {mask} does not suit scores of {tuple(scores)}")


def _key_mask(mask: Array, *, scores: Sequence[int], fill: float) -> Array:
    """A list holds where each text's keys end, and then perhaps where they start."""
    shape = _key_mask_shape(mask.shape, scores=scores, fill=fill)
    if mask.ndim == 1:
        keys, ends, starts = np.arange(shape[3]), mask[: shape[0], None], mask[shape[0] :, None]
        mask = (keys < ends) & (keys >= starts) if starts.size else keys < ends
    return np.where(mask > 0, np.float32(0), np.float32(fill)).reshape(shape)


_KEY_MASK = Operator(
    "KeyMask", dtype=lambda mask, **_: F32, shape=_key_mask_shape, evaluate=_key_mask
)


def _attend(
    b: Builder,
    projections: Sequence[ValueId],
    mask: Input,
    bias: Input,
    past: tuple[Input, Input] = (None, None),
    *,
    num_heads: int,
    scale: float = 0,
    mask_filter_value: float = -10000,
    unidirectional: int = 0,
) -> list[ValueId]:
    """The result, and the keys and values with their past."""
    q, k, v = (b.add(AS_HEADS, x, heads=num_heads) for x in projections)
    k, v = with_past(b, past[0], k), with_past(b, past[1], v)
    scores = scaled_scores(b, q, k, scale or None)
    masked = _plus(b, scores, bias)
    if mask:
        term = b.add(_KEY_MASK, mask, scores=b.add(SHAPE, scores), fill=mask_filter_value)
        masked = b.add(ADD, masked, term)
    if unidirectional:
        masked = b.add(ADD, masked, b.add(BAND_MASK, q, k, past[0], None, left=-1, right=0))
    y = weighted_values(b, softmax(b, masked), v)
    return [b.add(LIKE_QUERY, y, projections[0]), k, v]


def _part_dims(x: Shape, *, index: int, widths: Sequence[int]) -> Shape:
    if not x or (x[-1] != sum(widths) if widths else x[-1] % 3):
        raise InvalidArguments(f"cannot part a tensor of {x} among query, key and value")
    return (*x[:-1], widths[index] if widths else x[-1] // 3)


def _lower_part(r: Rewriter, node: Node) -> ValueId:
    index, widths, width = node.attrs["index"], node.attrs["widths"], r.graph.shape(node.output)[-1]
    start = sum(widths[:index]) if widths else index * width
    return r.add(SLICE, node.source, starts=[start], ends=[start + width], axes=[-1])


_PROJECTION = Operator("Projection", shape=_part_dims, lower=_lower_part)
"""The query's, key's or value's part of a last axis that holds all three."""


def packed_attention(
    b: Builder,
    packed: ValueId,
    mask: Input,
    bias: Input = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    scale: float = 0,
    mask_filter_value: float = -10000,
    unidirectional: int = 0,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
) -> ValueId:
    """What Attention does after its projection, for `packed` of (batch, tokens, all three)."""
    if do_rotary:
        raise Unimplemented("rotary embeddings are not supported")
    if qkv_hidden_sizes and (len(qkv_hidden_sizes) != 3 or min(qkv_hidden_sizes) < 1):
        raise invalid("qkv_hidden_sizes", qkv_hidden_sizes, "three positive sizes")
    parts = [b.add(_PROJECTION, packed, index=i, widths=qkv_hidden_sizes) for i in range(3)]
    return _attend(
        b,
        parts,
        mask,
        bias,
        num_heads=num_heads,
        scale=scale,
        mask_filter_value=mask_filter_value,
        unidirectional=unidirectional,
    )[0]


PACKED_ATTENTION = Operator("PackedAttention", load=packed_attention)


def _load_attention(
    b: Builder,
    x: ValueId,
    weights: ValueId,
    bias: Input = None,
    mask: Input = None,
    past: Input = None,
    attention_bias: Input = None,
    past_length: Input = None,
    **attrs: Any,
) -> ValueId:
    if past or past_length:
        raise Unimplemented("past keys and values are not supported")
    packed = _plus(b, b.add(MATMUL, x, weights), bias)
    return b.load(PACKED_ATTENTION, packed, mask, attention_bias, **attrs)


define("com.microsoft.Attention", load=_load_attention)


def _load_multi_head_attention(
    b: Builder,
    query: ValueId,
    key: Input = None,
    value: Input = None,
    bias: Input = None,
    mask: Input = None,
    attention_bias: Input = None,
    past_key: Input = None,
    past_value: Input = None,
    *for_shared_buffers: Input,
    num_heads: int,
    scale: float = 0,
    mask_filter_value: float = -10000,
    unidirectional: int = 0,
) -> list[ValueId]:
    if not (key and value) or any(for_shared_buffers):
        raise Unimplemented("packed keys and values, and shared buffers, are not supported")
    if bool(past_key) != bool(past_value):
        raise InvalidArguments("past keys and values go together")
    projections = [query, key, value]
    if bias:
        projections = [
            b.add(ADD, x, b.add(_BIAS_PART, bias, query, x, index=index))
            for index, x in enumerate(projections)
        ]
    return _attend(
        b,
        projections,
        mask,
        attention_bias,
        (past_key, past_value),
        num_heads=num_heads,
        scale=scale,
        mask_filter_value=mask_filter_value,
        unidirectional=unidirectional,
    )


def _bias_part_dims(bias: Shape, query: Shape, x: Shape, *, index: int) -> Shape:
    if len(bias) != 1 or len(query) != 3 or len(x) not in (3, 4):
        raise InvalidArguments(f"a bias of {bias} does not suit tensors of {query} and {x}")
    return x[2:] if len(x) == 3 else ()


def _lower_bias_part(r: Rewriter, node: Node) -> ValueId:
    """Keys and values that are in heads already have their bias too."""
    if not (shape := r.graph.shape(node.output)):
        return r.graph.add_constant(np.zeros((), F32))
    start = node.attrs["index"] * r.graph.shape(node.input(1))[2]
    part = r.add(SLICE, node.source, starts=[start], ends=[start + shape[0]])
    if r.graph.shape(part) != shape:
        raise InvalidArguments("its bias is too short")
    return part


_BIAS_PART = Operator("BiasPart", shape=_bias_part_dims, lower=_lower_bias_part)

define("com.microsoft.MultiHeadAttention", load=_load_multi_head_attention)
