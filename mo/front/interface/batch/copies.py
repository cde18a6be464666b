"""Whether a tensor that is paired with a hard-coded batch gives every sample the same."""

from __future__ import annotations

import numpy as np

from mo.graph import Data, Op, dims
from mo.ops.families.generators import is_random
from mo.ops.operands import Unknown, shape
from mo.ops.record import record_of


def is_copied(data: Data, axis: int, count: int) -> bool:
    """Whether `data` is provably `count` equal blocks along `axis`, as an expanded class token is."""
    reached = [(data, axis)]
    for each, at in reached:
        if (value := each.value) is not None:
            first, *others = np.split(value, count, at)
            if not all(np.array_equal(first, other, equal_nan=value.dtype.kind == "f") for other in others):
                return False
        elif each.producer is None or (sources := _sources(each.producer, each, at, count)) is None:
            return False
        else:
            reached += [source for source in sources if source not in reached]
    return True


def _sources(op: Op, result: Data, axis: int, count: int) -> list[tuple[Data, int]] | None:
    """The operands and axes that must be such blocks for the result to be. None if that would not be enough."""
    size = shape(result)[axis]
    if op.type == "ConstantOfShape":
        return []
    if op.type == "Tile" and dims.exact_divide(size, shape(op.inputs[0])[axis] * count) is not None:
        return []
    if is_random(op) or (axes := record_of(op).axes) is None:
        return None
    try:
        inputs, outputs = axes.labels(op)
        labels = dict(zip(op.outputs, outputs, strict=False)).get(result, ())
        if axis >= len(labels) or (label := labels[axis]) is None or label in axes.across(op):
            return None
    except Unknown:
        return None
    along = [(x, at) for x, own in zip(op.inputs, inputs, strict=False) if x for at in _places(own, label)]
    whole = [(x, at) for x, at in along if shape(x)[at] != 1]
    is_spread = axes.broadcasts or op.type == "Expand"
    return whole if all(shape(x)[at] == size for x, at in whole) and (whole or is_spread) else None


def _places(labels: tuple[object, ...], label: object) -> list[int]:
    return [at for at, each in enumerate(labels) if each == label]
