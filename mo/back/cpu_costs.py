"""What running an op in another layout costs on ONNX Runtime's CPU kernels, in Transposes of its smallest tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mo.graph import Op, Shape, dims
from mo.ops.axes import named_axes
from mo.ops.families.resampling import resized_axes
from mo.ops.operands import shape
from mo.ops.orders import Order, identity, permuted
from mo.ops.record import Trait, has_trait

# A Softmax on an inner axis is run by transposing there and back, so that move must save two. A norm is fused only on
# the last axes, so that move must save one.
_INNER_SOFTMAX = 1.5
_INNER_NORM = 0.75
_RESIZED_BATCH_OR_CHANNELS = 1
# A 1×1 Conv does the same sums, but more is fused around a MatMul, so a small saving is not enough.
_MATMUL_AS_CONVOLUTION = 0.25
# Only 2-D Convs have the fast, blocked kernels. Any other must save a Transpose on each side of the MatMul.
_MATMUL_AS_UNBLOCKED_CONVOLUTION = 1.5


def slowdown(op: Op, order: Order, new_type: str) -> float:
    if has_trait(op, Trait.SOFTMAX):
        return _INNER_SOFTMAX * _leaves_last_axes(shape(op.inputs[0]), named_axes(op, "axis", len(order)), order)
    if op.type == "mo::Standardize":
        return _INNER_NORM * _leaves_last_axes(shape(op.inputs[0]), op["axes"], order)
    if op.type == "Resize":
        resized = resized_axes(op)
        return _RESIZED_BATCH_OR_CHANNELS if resized & set(order[:2]) and not resized & {0, 1} else 0
    if (op.type, new_type) == ("MatMul", "Conv"):
        batch, _, *pixels = permuted(shape(op.inputs[0]), order)
        # A Conv multiplies image by image, which is slow for many small ones.
        if dims.at_least(batch, dims.product(pixels) + 1):
            return math.inf
        return _MATMUL_AS_CONVOLUTION if len(pixels) == 2 else _MATMUL_AS_UNBLOCKED_CONVOLUTION
    return 0


def _leaves_last_axes(sizes: Shape, axes: Sequence[int], order: Order) -> int:
    """1 if `axes` stop being the last ones in memory, -1 if they become so, and else 0."""

    def are_last(order: Order) -> bool:
        is_listed = [axis in axes for axis, size in zip(order, permuted(sizes, order), strict=True) if size != 1]
        return is_listed == sorted(is_listed)

    return int(are_last(identity(len(order)))) - int(are_last(order))
