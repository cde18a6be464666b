"""A reordering of channels, such as RGB to BGR, folded into the weights that read them."""

from __future__ import annotations

import numpy as np

from mo.graph import Data, Op
from mo.middle.weight_order import reorder, weights_along
from mo.ops.operands import axis_of, shape
from mo.transform import Builder, rule


@rule("Gather")
def fold_channel_order(op: Op, build: Builder) -> Data | None:
    """A Gather that only reorders channels becomes the same reordering of the weights that they reach."""
    x, indices = op.inputs
    axis = axis_of(op, op["axis"], len(shape(x)))
    if indices.value is None or indices.shape != (count := shape(x)[axis],) or not isinstance(count, int) or not count:
        return None
    order = np.where(indices.value < 0, indices.value + count, indices.value)
    if sorted(order.tolist()) != list(range(count)):
        return None
    reorder(build, weights_along(op.output, axis), np.argsort(order), keeps_names=False)
    return x
