"""`--precision` in a graph that has QuantizeLinear and DequantizeLinear."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from mo.graph import DType, Op, dtypes
from mo.ops.record import Trait, has_trait

_HALF_A_STEP = 2.0**-8  # as a share of the largest value of eight bits


def is_beside_quantization(op: Op) -> bool:
    readers = (user for data in op.outputs for user in data.users)
    near = filter(None, (op, *readers, *(data.producer for data in op.inputs)))
    return any(has_trait(each, Trait.QUANTIZATION) and not unpacks_weights(each) for each in near)


def unpacks_weights(op: Op) -> bool:
    """Weights in blocks are only stored small. What reads them computes in floats, of any width."""
    return op.type == "DequantizeLinear" and op["block_size"] > 0 and op.inputs[0].is_constant


def marks_a_kernel(op: Op) -> bool:
    """Whether it is a Q/DQ op that a runtime fuses into a layer. One of a bias in int32 is only arithmetic."""
    if op.type not in ("QuantizeLinear", "DequantizeLinear") or unpacks_weights(op):
        return False
    stored = op.output.dtype if op.type == "QuantizeLinear" else op.inputs[0].dtype
    return stored is not None and stored.bits <= 8 and op.inputs[1].dtype is dtypes.FLOAT32


def held_back(ops: list[Op], can_lower: Callable[[Op], bool]) -> set[Op]:
    """A Cast between a layer and its Q/DQ ops would cost it its kernel, so if one keeps float32, all of them do."""
    pending = [op for op in ops if any(_partners(op)) and not can_lower(op)]
    found = set(pending)
    while pending:
        pending += (new := set(_partners(pending.pop())) - found)
        found |= new
    return found


def _partners(op: Op) -> Iterator[Op]:
    yield from (data.producer for data in op.inputs if data.producer and _binds(data.producer, op))
    yield from (user for data in op.outputs for user in data.users if _binds(op, user))


def _binds(maker: Op, reader: Op) -> bool:
    is_fused = marks_a_kernel(reader) if maker.type == "QuantizeLinear" else has_trait(reader, Trait.WEIGHTED)
    return is_fused and marks_a_kernel(maker)


def holds_scale(op: Op, dtype: DType) -> bool:
    """Whether rounding it moves no value by more than half a step."""
    if (scale := op.inputs[1].value) is None:
        return False
    with np.errstate(over="ignore"):
        error = np.abs(scale.astype(dtype.numpy).astype(np.float32) - scale)
    return bool((error <= scale * _HALF_A_STEP).all())
