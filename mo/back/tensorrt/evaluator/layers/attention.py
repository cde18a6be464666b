"""Attention, rotary embedding and the key-value cache. Tensors are [batch, heads, sequence, head size]."""

from __future__ import annotations

from typing import Any

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import DTYPES, Array
from mo.back.tensorrt.evaluator.layer import CannotEvaluate, NetworkLayer, along, kernel
from mo.back.tensorrt.evaluator.layers.normalization import softmax_along
from mo.back.tensorrt.evaluator.layers.quantization import saturate


def _require_padded(api: Any, *attributes: str) -> None:
    for attribute in attributes:
        if hasattr(api, attribute) and getattr(api, attribute).name != "PADDED_BHND":
            raise CannotEvaluate("packed sequences cannot be evaluated on the CPU")


@kernel("ATTENTION_INPUT", "IAttentionInputLayer")
def attention(
    layer: NetworkLayer,
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    quantize_scale: Array | None = None,
    query_lengths: Array | None = None,
    key_lengths: Array | None = None,
) -> Array:
    """An attention is a pair of layers, and the first has all the inputs. It does not scale the scores."""
    api = layer.api.attention
    _require_padded(api, "query_form", "key_value_form")
    key, value = (x.repeat(query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = query @ key.swapaxes(-1, -2)
    queries, keys = scores.shape[-2:]

    lengths = np.array(keys) if key_lengths is None else along(key_lengths, 0, 4)
    visible = np.arange(keys) < lengths
    causal = api.causal_kind.name if hasattr(api, "causal_kind") else "UPPER_LEFT" if api.causal else "NONE"
    if causal != "NONE":
        ahead = lengths - queries if causal == "LOWER_RIGHT" else 0
        visible = visible & (np.arange(keys) <= np.arange(queries)[:, None] + ahead)
    if mask is not None and mask.dtype == bool:
        visible = visible & mask
    elif mask is not None:
        scores = scores + mask

    if api.norm_op.name == "SOFTMAX":
        scores = softmax_along(np.where(visible, scores, -np.inf), -1)
    elif not visible.all():
        raise CannotEvaluate("TensorRT does not say what a mask means without a softmax")
    if quantize_scale is not None:
        scores = saturate(scores / quantize_scale, DTYPES[api.normalization_quantize_to_type.name]) * quantize_scale
    return scores @ value


@kernel("ROTARY_EMBEDDING", "IRotaryEmbeddingLayer")
def rotary_embedding(layer: NetworkLayer, x: Array, cos: Array, sin: Array, positions: Array | None = None) -> Array:
    if positions is not None:
        cos, sin = cos[positions], sin[positions]
    width = layer.api.rotary_embedding_dim or x.shape[-1]
    half = width // 2
    cos, sin = cos[:, None, :, :half], sin[:, None, :, :half]
    real, imaginary = (
        (slice(0, width, 2), slice(1, width, 2)) if layer.api.interleaved else (slice(half), slice(half, width))
    )
    result = x.copy()
    result[..., real] = x[..., real] * cos - x[..., imaginary] * sin
    result[..., imaginary] = x[..., real] * sin + x[..., imaginary] * cos
    return result


@kernel("KV_CACHE_UPDATE", "IKVCacheUpdateLayer")
def update_cache(
    layer: NetworkLayer, cache: Array, update: Array, starts: Array, lengths: Array | None = None
) -> Array:
    _require_padded(layer.api, "update_form")
    steps = update.shape[2]
    if ((starts < 0) | (starts + steps > cache.shape[2])).any():
        raise CannotEvaluate(f"it writes outside a cache of length {cache.shape[2]}")
    result = cache.copy()
    for entry, start in enumerate(starts):
        result[entry, :, start : start + steps] = update[entry]
    return result
