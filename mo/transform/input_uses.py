"""Follow an input forward to the ops that show what it is. `InputRoles` draws the conclusions; no name is read here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from mo.graph import Data, Op
from mo.ops.record import Trait, has_trait, record_of

Step: TypeAlias = Callable[[Op, int], bool]
"""Whether to go on from this operand of an op to its results."""

# Operand positions by op type without its domain, so ONNX's ops and ONNX Runtime's of one name share an entry.
_MASK_OPERANDS = {
    "Attention": (3,),
    "MultiHeadAttention": (4,),
    "QAttention": (5,),
    "EmbedLayerNormalization": (7,),
    "QEmbedLayerNormalization": (10,),
}
_CACHE_OPERANDS = {"Attention": (4, 5), "MultiHeadAttention": (6, 7), "QAttention": (8,), "GroupQueryAttention": (3, 4)}
_POSITION_OPERANDS = {"RotaryEmbedding": (1, 3), "GroupQueryAttention": (9,)}

_SMALLEST_MASK_BIAS = 1000  # scores are masked by adding -1e4, -1e9 or the lowest float


def constant_values(data: Data, max_size: int) -> list[float]:
    """The distinct finite values of a small constant, also if it was cast or reshaped. Empty for any other tensor."""
    while (op := data.producer) and (has_trait(op, Trait.RESHAPE) or op.type in ("Cast", "CastLike", "Expand")):
        data = op.inputs[0]
    tensor = data.tensor
    if tensor is None or tensor.size > max_size or not (tensor.dtype.is_float or tensor.dtype.is_integer):
        return []
    values = tensor.array.astype(np.float64) if tensor.dtype.is_float else tensor.array
    return [value for value in set(values.ravel().tolist()) if np.isfinite(value)]


def is_index(data: Data) -> bool:
    """Whether its values pick elements, as token ids pick the rows of an embedding table."""
    return any(
        position in record_of(op).index_operands and not _is_listed(_MASK_OPERANDS, op, position)
        for op, position in _uses([data], _copies_or_offsets)
    )


def table_size(data: Data) -> int | None:
    """The number of rows in the constant table that it picks from, if there is one. It needs no inference."""
    for op, position in _uses([data], _copies_or_offsets):
        table = op.inputs[0].tensor if op.type == "Gather" and position == 1 else None
        if table is not None and len(table.shape) == 2:
            return table.shape[op["axis"]]
    return None


def is_rotary_position(data: Data) -> bool:
    """Whether an integer input gives the angles of a rotary or sinusoidal embedding."""

    def scales(op: Op, position: int) -> bool:
        return _copies_or_offsets(op, position) or op.type in ("Mul", "MatMul")

    if any(_is_listed(_POSITION_OPERANDS, *use) for use in _uses([data], _copies_or_offsets)):
        return True
    return any(op.type in ("Sin", "Cos") for op, _ in _uses([data], scales))


def is_attention_mask(data: Data) -> bool:
    """Whether it is read as true or false, to hide scores from a Softmax or from a fused attention op."""
    uses = list(_uses([data], _is_mask_logic))
    is_float = data.dtype is not None and data.dtype.is_float
    # As the mask of a fused op, a float is a bias, and a vector holds lengths.
    if not is_float and data.rank != 1:
        if any(_is_listed(_MASK_OPERANDS, *use) for use in uses):
            return True
        lengths = [op.output for op, position in uses if op.type == "ReduceSum" and position == 0]
        if any(op.type.endswith("Attention") for op, _ in _uses(lengths, _copies_or_offsets)):
            return True
    biases = [op.output for op, position in uses if _makes_mask_bias(op, position)]
    return any(
        has_trait(op, Trait.SOFTMAX) or op.type.endswith("Attention") for op, _ in _uses(biases, _carries_mask_bias)
    )


def cache_axis(data: Data) -> int | None:
    """The open axis along which new tokens are appended to it, if it is a key or value cache."""
    shape = data.shape or ()
    if len(shape) < 3:
        return None
    open_axes = [axis for axis, size in enumerate(shape) if not isinstance(size, int)]

    def keeps_length(op: Op, position: int) -> bool:
        return op.type != "Concat" and _copies(op, position)

    for op, position in _uses([data], keeps_length):
        if _is_listed(_CACHE_OPERANDS, op, position) and len(shape) - 2 in open_axes:
            return len(shape) - 2
        if op.type == "Concat" and position == 0 and (joined := op.inputs[0].shape):
            length = joined[op["axis"]]
            matches = [axis for axis in open_axes if axis > 0 and shape[axis] == length]
            if matches:
                return matches[-1]
    return None


def recurrent_batch_axis(data: Data) -> int | None:
    """Its batch axis, if a recurrent layer reads it directly as the sequence or as a state."""
    for op in data.users:
        if op.type in ("LSTM", "GRU", "RNN") and data in (op.input(0), op.input(5), op.input(6)):
            return 0 if op.get("layout", 0) else 1
    return None


def _uses(starts: Iterable[Data], step: Step) -> Iterator[tuple[Op, int]]:
    """Each op and operand position that reads one of `starts`, or a tensor that `step` leads to from them."""
    pending = list(starts)
    seen = set(pending)
    while pending:
        data = pending.pop()
        for op in data.users:
            for position, operand in enumerate(op.inputs):
                if operand is not data:
                    continue
                yield op, position
                if step(op, position):
                    pending += [result for result in op.outputs if result not in seen]
                    seen.update(op.outputs)


def _is_listed(operands: Mapping[str, tuple[int, ...]], op: Op, position: int) -> bool:
    return position in operands.get(op.type.rpartition(":")[2], ())


def _copies(op: Op, position: int) -> bool:
    if op.type == "Concat":
        return True
    return position == 0 and (has_trait(op, Trait.MOVES_DATA) or op.type in ("Cast", "CastLike", "Identity"))


def _copies_or_offsets(op: Op, position: int) -> bool:
    if op.type == "Where":
        return position > 0
    return _copies(op, position) or op.type in ("Add", "Sub", "Clip", "Min", "Max")


def _other_scalar(op: Op, position: int) -> float | None:
    """The other operand of a binary op, if that is one constant number."""
    values = constant_values(op.inputs[1 - position], max_size=1)
    return values[0] if values else None


def _is_mask_logic(op: Op, position: int) -> bool:
    """The ops with which exporters invert a mask of zeros and ones, or combine it with a causal one."""
    if op.type == "Sub":
        return _other_scalar(op, position) == 1
    if op.type in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"):
        threshold = _other_scalar(op, position)
        return threshold is not None and 0 <= threshold <= 1
    return _copies(op, position) or op.type in ("Not", "And", "Or", "Mul", "Add")


def _makes_mask_bias(op: Op, position: int) -> bool:
    if op.type == "Mul":
        return abs(_other_scalar(op, position) or 0) >= _SMALLEST_MASK_BIAS
    return op.type == "Where" and position == 0


def _carries_mask_bias(op: Op, position: int) -> bool:
    if op.type == "ScatterND":
        return position != 1
    return _copies_or_offsets(op, position) or op.type in ("Mul", "Div")
