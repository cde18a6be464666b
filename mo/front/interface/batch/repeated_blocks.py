"""Proving that a tensor holds the same values for every sample of a hard-coded batch."""

from __future__ import annotations

import numpy as np

from mo.graph import Data, Op, dims
from mo.ops.families.generators import is_random
from mo.ops.operands import Unknown, shape
from mo.ops.record import record_of


def has_equal_blocks(data: Data, axis: int, count: int) -> bool:
    """Whether `data` is provably `count` equal blocks along `axis`, as an expanded class token is."""
    to_prove = [(data, axis)]
    for tensor, tensor_axis in to_prove:  # the list grows as the proof goes back through the producers
        value = tensor.value
        if value is not None:
            first, *others = np.split(value, count, tensor_axis)
            if not all(np.array_equal(first, other, equal_nan=value.dtype.kind == "f") for other in others):
                return False
            continue
        if tensor.producer is None:
            return False
        operands = _operands_to_prove(tensor.producer, tensor, tensor_axis, count)
        if operands is None:
            return False
        to_prove += [operand for operand in operands if operand not in to_prove]
    return True


def _operands_to_prove(op: Op, result: Data, axis: int, count: int) -> list[tuple[Data, int]] | None:
    """The operands and axes whose equal blocks would give `result` equal blocks. None if that would not be enough."""
    size = shape(result)[axis]
    if op.type == "ConstantOfShape":
        return []
    if op.type == "Tile" and dims.exact_divide(size, shape(op.inputs[0])[axis] * count) is not None:
        return []
    axes = record_of(op).axes
    if is_random(op) or axes is None:
        return None
    try:
        input_labels, output_labels = axes.labels(op)
        result_labels = dict(zip(op.outputs, output_labels, strict=False)).get(result, ())
        label = result_labels[axis] if axis < len(result_labels) else None
        if label is None or label in axes.across(op):
            return None
    except Unknown:
        return None

    operands = []
    for operand, labels in zip(op.inputs, input_labels, strict=False):
        for operand_axis, operand_label in enumerate(labels):
            if not operand or operand_label != label or shape(operand)[operand_axis] == 1:
                continue
            if shape(operand)[operand_axis] != size:
                return None
            operands.append((operand, operand_axis))
    broadcasts = axes.broadcasts or op.type == "Expand"
    return operands if operands or broadcasts else None
