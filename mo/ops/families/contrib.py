"""ONNX Runtime's own ops that take indices or lengths. Its quantized ops are with the quantizers."""

from __future__ import annotations

from collections.abc import Callable

from mo.graph import Dim, Op
from mo.ops.operands import positions, shape, size_along
from mo.ops.record import define


def _key_lengths(mask: int, keys: int) -> Callable[[Op], tuple[Dim, Dim]]:
    """A mask of one axis holds each sample's length. Any other holds zeros and ones."""
    return lambda op: (1, size_along(op, keys, 1)) if len(shape(op.inputs[mask])) == 1 else (0, 1)


def _total_length(op: Op) -> Dim:
    return size_along(op, 0, 1) + (size_along(op, 3, 2) if op.input(3) else 0)


def _rotary_positions(op: Op) -> tuple[Dim, Dim]:
    """A single position is that of the first token."""
    return 0, size_along(op, 2, 0) - (1 if len(shape(op.inputs[1])) == 2 else size_along(op, 0, -2))


_EMBEDDINGS = {0: positions(2, 0), 1: positions(4, 0)}

define("com.microsoft::EmbedLayerNormalization", index_operands={**_EMBEDDINGS, 8: positions(3, 0)})
define("com.microsoft::QEmbedLayerNormalization", index_operands=_EMBEDDINGS)
define("com.microsoft::Attention", index_operands={3: _key_lengths(3, 0)})
define("com.microsoft::QAttention", index_operands={5: _key_lengths(5, 0)})
define("com.microsoft::MultiHeadAttention", index_operands={4: _key_lengths(4, 1)})
define("com.microsoft::RotaryEmbedding", index_operands={1: _rotary_positions})
define(
    "com.microsoft::GroupQueryAttention",
    index_operands={
        5: lambda op: (_total_length(op) - 1, _total_length(op) - 1),
        6: lambda op: (_total_length(op), _total_length(op)),
        9: positions(7, 0),
    },
)
define(
    "com.microsoft::GatherBlockQuantized",
    index_operands={1: lambda op: (0, size_along(op, 0, op.get("gather_axis", 0)) - 1)},
)
define("com.microsoft::DynamicQuantizeLSTM", index_operands={4: lambda op: (1, size_along(op, 0, 0))})
