"""Attention, and what goes with it."""

from __future__ import annotations

from mo.graph import Dim, Op, Shape
from mo.graph.tensor import Array
from mo.ops.axes import Axes, Labelling, leading
from mo.ops.operands import positions, ranked_shape, require_positive, shape
from mo.ops.record import PartialShape, Trait, define, same_as_input
from mo.ops.reference import by_reference


def _by_head(op: Op, index: int) -> Shape:
    """An operand of Attention as [batch, heads, sequence, head size]."""
    if len(x := ranked_shape(op, index, 3, 4)) == 4:
        return x
    (batch, length, hidden), heads = x, op["kv_num_heads" if index else "q_num_heads"]
    return batch, heads, length, hidden // heads


def _attention_shape(op: Op) -> list[PartialShape | None]:
    batch, heads, queries, _ = _by_head(op, 0)
    (_, key_heads, keys, key_size), value_size = _by_head(op, 1), _by_head(op, 2)[3]
    for size in (batch, queries):  # ONNX Runtime refuses to do without either
        require_positive(op, size)
    total: Dim | None = keys
    if past := op.input(4):
        total = None if past.shape is None else ranked_shape(op, 4, 4)[2] + keys
    y = (batch, heads, queries, value_size) if op.inputs[0].rank == 4 else (batch, queries, heads * value_size)
    caches = [(batch, key_heads, total, size) for size in (key_size, value_size)]
    return [y, *caches, (batch, heads, queries, total)]


def _attention_labels(op: Op) -> Labelling:
    inputs = [leading(data) if at != 3 or data.rank == 4 else () for at, data in enumerate(op.inputs)]
    outputs = [leading(data) if data.user_count else () for data in op.outputs]
    if outputs[0] and _treats_queries_alike(op):
        inputs[0] = (*inputs[0][:-2], "query", None)
        outputs[0] = (*outputs[0][:-2], "query", None)
        mask = op.input(3)
        if mask and len(shape(mask)) >= 2 and (shape(mask)[-2] != 1 or shape(op.inputs[0])[-2] == 1):
            before = inputs[3][:-2] or (None,) * (len(shape(mask)) - 2)
            inputs[3] = (*before, "query", None)
    return Labelling(inputs, outputs)


def _treats_queries_alike(op: Op) -> bool:
    """Under a causal mask or a window, which keys a query sees depends on its position."""
    has_window = any(op.get(name, -1) >= 0 for name in ("left_window_size", "right_window_size"))
    return not op["is_causal"] and not has_window and len(op.outputs) < 4


def _has_plain_diagonal(op: Op, *operands: Array | None) -> bool:
    """With a past, the reference and ONNX Runtime put a causal mask's diagonal in one place only if it is square."""
    return not (op["is_causal"] and op.input(4)) or shape(op.inputs[0])[-2] == shape(op.inputs[1])[-2]


def _attention_products(op: Op) -> Shape:
    (*queries, key_size), (_, _, keys, value_size) = _by_head(op, 0), _by_head(op, 2)
    past = ranked_shape(op, 4, 4)[2] if op.input(4) else 0
    return *queries, past + keys, key_size + value_size


define(
    "Attention",
    Trait.BOUNDED,
    shape=_attention_shape,
    axes=Axes(_attention_labels),
    evaluate=by_reference(1 << 13, _has_plain_diagonal),
    products=_attention_products,
)


def _rotary_labels(op: Op) -> Labelling:
    is_table = op.input(3) is not None  # with positions, every sample reads the same caches
    inputs = [() if is_table and at in (1, 2) else leading(data) for at, data in enumerate(op.inputs)]
    return Labelling(inputs, [leading(op.output)])


define(
    "RotaryEmbedding",
    index_operands={3: positions(1, 0)},
    shape=same_as_input,
    axes=Axes(_rotary_labels),
    evaluate=by_reference(1 << 16),
)
define("TensorScatter", evaluate=by_reference(1 << 16))
