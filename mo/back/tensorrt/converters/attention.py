"""Attention and rotary embedding. `lowering/attention.py` brings other forms to the ones that these layers take."""

from __future__ import annotations

import numpy as np

from mo.back.tensorrt.editions import installed_edition
from mo.back.tensorrt.layers import Layers, Operand
from mo.back.tensorrt.support import FLOATS, Objection, converts, needs_layer
from mo.export.lowering.attention import attention_scale, has_window, may_hide_a_row
from mo.export.lowering.pieces import lowest
from mo.graph import Data, Op, Shape, dims, dtypes
from mo.ops.operands import shape

_MIN_HEAD_SIZE = 16  # that the fused kernel takes
_MAX_HEAD_SIZE = 256
_CHEAP_COPY = 1 << 18  # elements, which a GPU moves in the time that it takes to launch a kernel


def fusible_head_size(query: Data, value: Data) -> int | None:
    """The one size to which all heads must be zero-padded for the fused kernel, if there is a kernel for them."""
    sizes = dims.static((shape(query)[-1], shape(value)[-1]))
    if sizes is None or query.dtype is None or query.dtype.bits != 16 or max(sizes) > _MAX_HEAD_SIZE:
        return None
    return max(*sizes, _MIN_HEAD_SIZE)


def needs_no_mask(op: Op) -> bool:
    """Whether the layer's causal setting says which keys are hidden. It takes that setting or a mask, but not both."""
    if op.input(3) or op.input(6) or has_window(op):
        return False
    if not op["is_causal"] or not op.input(4):
        return True
    return installed_edition().has_layer("attention_v2") and shape(op.inputs[0])[-2] == shape(op.inputs[1])[-2]


def objection_to_layer(op: Op, query: Data, key: Data, value: Data) -> Objection:
    """What speaks against the layer, however the op's mask and heads are laid out. The operands are by head."""
    _, heads, _, size = shape(query)
    keys = shape(key)
    values = shape(value)
    if op["softcap"] or any(data.user_count for data in op.outputs[3:]):
        return "TensorRT's attention neither caps its scores nor gives them"
    if dims.static((heads, keys[1], size, values[3])) is None or len({x.dtype for x in (query, key, value)}) > 1:
        return "TensorRT's attention takes heads of a fixed number and size, and of one type"
    if size != values[3] and fusible_head_size(query, value) is None:
        return "TensorRT's attention takes heads of one size"
    if _is_fused_only_as_layer(op, query, value):
        return None
    return None if _gains_from_layer(op, shape(query), keys, values) else "it is cheaper written out"


def _is_fused_only_as_layer(op: Op, query: Data, value: Data) -> bool:
    """Written out, a single head of dynamic shape is not fused if its result is made an image again, as in a VAE."""
    is_dynamic = dims.static(shape(query)) is None
    return shape(query)[1] == 1 and is_dynamic and needs_no_mask(op) and fusible_head_size(query, value) is not None


def _gains_from_layer(op: Op, query: Shape, keys: Shape, values: Shape) -> bool:
    """Both forms become the same kernel, but the layer copies its operands and its result in up to four more."""
    batch, heads, tokens, size = query
    if keys[:3] != values[:3] or keys[0] != batch:  # written out, these might broadcast
        return True
    if op["is_causal"] and needs_no_mask(op):
        return True
    # For each key of a cache, it spares the copies for a group's heads, and takes a wider mask than a Where does.
    saved = 2 * (heads - keys[1]) * size
    if not needs_no_mask(op) and may_hide_a_row(op) and dims.at_least(_CHEAP_COPY, batch * keys[2] * saved):
        return False  # the layer would need a kernel more, to clear the rows that see nothing
    mask_cost = 0 if needs_no_mask(op) else tokens
    return keys[2] != tokens and dims.at_least(saved, mask_cost + 1) is True


def _check_attention(op: Op) -> Objection:
    query, key, value, mask = *op.inputs[:3], op.input(3)
    if len(shape(query)) != 4 or fusible_head_size(query, value) not in (None, shape(query)[3]):
        return "its heads are packed, or too small"
    if shape(query)[3] != shape(value)[3] or (op.input(4) and not (op["is_causal"] and needs_no_mask(op))):
        return "its heads differ in size, or it has a cache that need not be its own"
    if not needs_no_mask(op) and not (mask and mask.dtype in (query.dtype, dtypes.BOOL) and _has_only_a_mask(op)):
        return "TensorRT's attention takes one mask, of the scores' type, or else causality"
    return objection_to_layer(op, query, key, value)


def _has_only_a_mask(op: Op) -> bool:
    is_whole = shape(op.inputs[3])[-1] == shape(op.inputs[1])[2]
    return is_whole and not (op["is_causal"] or op.input(6) or has_window(op))


@converts("Attention", types=FLOATS, check=_check_attention, requires=needs_layer("attention"))
def attention(op: Op, net: Layers) -> list[Operand]:
    query, key, value, mask = *op.inputs[:3], op.input(3)
    if op.input(4):
        key, value = net.concat([op.inputs[4], key], 2), net.concat([op.inputs[5], value], 2)
    scale = attention_scale(op, query)  # the layer does not scale its scores
    scaled = query if scale == 1 else net.binary("PROD", query, scale)
    operands = [net.tensor(x) for x in (scaled, key, value)]
    added = _additive_mask(net, mask, query) if mask else None
    softmax = net.trt.AttentionNormalizationOp.SOFTMAX
    if net.edition.has_layer("attention_v2"):
        causal = "NONE"
        if op["is_causal"]:
            causal = "LOWER_RIGHT" if op.input(4) else "UPPER_LEFT"
        made = net.network.add_attention_v2(*operands, softmax, getattr(net.trt.CausalMaskKind, causal))
    else:
        made = net.network.add_attention(*operands, softmax, bool(op["is_causal"]))
    made.decomposable = True  # or the build fails on GPUs and types that have no fused kernel
    for index in (-2, -1):
        net.named(net.network.get_layer(net.network.num_layers + index))
    result = made.get_output(0)
    if added is not None:
        made.mask = added
        if may_hide_a_row(op):  # TensorRT does not say what the layer gives for those
            result = net.select(net.once(("hidden rows", added.name), lambda: _hidden_rows(net, added)), 0, result)
    return [result, key, value]


def _additive_mask(net: Layers, mask: Data, query: Data) -> Operand:
    """The layer broadcasts the axes of a mask that are fixed at 1, but not those that turn out to be."""
    own = (1,) * (4 - len(net.shape(mask))) + net.shape(mask)
    sizes = (*(1 if size == 1 else whole for size, whole in zip(own[:3], net.shape(query), strict=False)), own[3])
    kind = net.dtype(query)

    def make() -> Operand:
        expanded = net.expand(mask, sizes)
        if mask.dtype is not dtypes.BOOL:
            return net.tensor(expanded)
        # Booleans, or a choice of -inf, would cost eight more kernels.
        return net.select(expanded, np.zeros((), kind.numpy), np.array(lowest(kind), kind.numpy))

    return net.once(("mask", mask, sizes, kind), make)


def _hidden_rows(net: Layers, mask: Operand) -> Operand:
    peaks = net.reduce("MAX", mask, [-1])
    return net.unary("NOT", net.binary("GREATER", peaks, lowest(net.dtype(mask))))


def _check_rotary(op: Op) -> Objection:
    x, cos = shape(op.inputs[0]), shape(op.inputs[1])
    if len(x) != 4 or dims.static((x[1], x[3])) is None:
        return "TensorRT's rotary embedding takes heads of a fixed number and size, on an axis of their own"
    if cos != shape(op.inputs[2]) or 2 * cos[-1] != (op["rotary_embedding_dim"] or x[3]):
        return "TensorRT's rotary embedding takes tables of one angle for each pair"
    rows = shape(op.inputs[3]) if op.input(3) else cos[:2]
    return None if rows == (x[0], x[2]) else "TensorRT's rotary embedding does not broadcast its angles"


@converts("RotaryEmbedding", types=FLOATS, check=_check_rotary, requires=needs_layer("rotary_embedding"))
def rotary_embedding(op: Op, net: Layers) -> Operand:
    settings = bool(op["interleaved"]), op["rotary_embedding_dim"]
    return net.add("rotary_embedding", *op.inputs[:3], *settings, inputs={3: op.inputs[3]} if op.input(3) else None)
