"""Dense layers take their features in any order, if their weights have the same."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mo.graph import Data, Op
from mo.graph.tensor import LARGE
from mo.ops import families
from mo.ops.axes.orders import Order
from mo.ops.axes.table import Maker

_MOST_OPS = 32
_QUANTIZATION = ("QuantizeLinear", "DequantizeLinear")


class Weight(NamedTuple):
    """A constant input of an op, and its axis that runs along the features."""

    op: Op
    at: int
    axis: int


def weights_along_features(features: Data) -> list[Weight] | None:
    """The constants to reorder along with the last axis of `features`, or None if anything else would notice."""
    weights: list[Weight | None] = []
    reached = [features]
    for data in reached:
        if len(reached) + data.user_count > _MOST_OPS:
            return None
        for op in data.users:
            others = [at for at, operand in enumerate(op.inputs) if operand and operand is not data]
            if op.type in ("MatMul", "Gemm") and others[:1] == [1] and data not in op.inputs[1:]:
                is_plain = op.inputs[1].rank == 2 and not op.get("transA")
                weights.append(_weight(op, 1, op.get("transB", 0)) if is_plain else None)
            elif op.type in (*families.UNARY, *families.BROADCASTING, "Clip", *_QUANTIZATION):
                varying = [at for at in others if op.inputs[at].shape is None or _last_size(op.inputs[at]) != 1]
                if op.type in _QUANTIZATION and (varying or op.get("block_size")):
                    return None
                weights += [_weight(op, at, -1) for at in varying]
                reached.append(op.output)
            elif op.type == "BatchNormalization" and data.rank == 2 and len(op.outputs) == 1:
                weights += [_weight(op, at, 0) for at in others]
                reached.append(op.output)
            elif op.type != "Shape":
                return None
    found = [weight for weight in weights if weight is not None]
    return list(dict.fromkeys(found)) if len(found) == len(weights) else None


def _last_size(data: Data) -> object:
    return data.shape[-1] if data.shape else 1


def _weight(op: Op, at: int, axis: int) -> Weight | None:
    data = op.inputs[at]
    if data.tensor is not None:
        return Weight(op, at, axis) if data.sole_user is op or data.tensor.nbytes <= LARGE else None
    source = data.made_by("Cast", *_QUANTIZATION)
    if source is None or data.sole_user is not op or source.get("block_size") or not data.rank:
        return None
    is_per_axis = source.type != "Cast" and source.inputs[1].shape not in ((), (1,))
    return None if is_per_axis and (source["axis"] - axis) % data.rank == 0 else _weight(source, 0, axis)


def reorder(build: Maker, weights: Sequence[Weight], sizes: Sequence[int], order: Order) -> None:
    """The features were axes of `sizes`, merged. They are now those axes in `order`, merged."""
    positions = np.arange(np.prod(sizes)).reshape(sizes).transpose(order).reshape(-1)
    for op, at, axis in weights:
        old = op.inputs[at]
        assert old.tensor is not None
        new = build.constant(old.tensor.array.take(positions, axis), old.dtype)
        new.name = old.name
        op.graph.set_input(op, at, new)
