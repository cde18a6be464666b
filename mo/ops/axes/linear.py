"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence

from mo.graph import Data, Op, dims, dtypes
from mo.ops.axes.elementwise import broadcasting
from mo.ops.axes.orders import Order, identity, permuted
from mo.ops.axes.table import End, Maker, Move, alike, axes_in, axes_of
from mo.ops.operands import shape

# In Transposes. A 1×1 Conv does the same sums, but runtimes fuse more around a MatMul, so a small saving is not enough.
_AS_CONVOLUTION = 0.25


@axes_of("MatMul")
def _mat_mul(op: Op, end: End, order: Order) -> Move | None:
    rank, (left, right) = len(order), (len(shape(data)) for data in op.inputs)
    if rank != op.output.rank or rank < 3 or min(left, right) < 2:
        return None
    if right == 2 and order[-1] == rank - 1:
        return axes_in()(op, end, order)
    if order[-2:] == identity(rank)[-2:]:
        return broadcasting(op, order, [0, 1])
    if right == 2 and order[1] == rank - 1 and rank <= 5:
        return _as_convolution(op, order)
    return None


def _as_convolution(op: Op, order: Order) -> Move | None:
    weight = op.inputs[1]
    if not weight.is_constant or weight.sole_user is not op or weight.dtype not in (dtypes.FLOAT32, dtypes.FLOAT16):
        return None
    batch, channels, *pixels = permuted(shape(op.inputs[0]), order)
    if not all(dims.at_least(size, 1) for size in (channels, *pixels)):
        return None  # unlike a MatMul, a Conv refuses an empty image
    if dims.at_least(batch, dims.product(pixels) + 1):
        return None  # a Conv multiplies image by image, which is slow for many small ones

    def rebuild(build: Maker, operands: list[Data]) -> Sequence[Data]:
        matrix = operands[1].value
        assert matrix is not None
        kernel = matrix.T.reshape(*matrix.shape[::-1], *[1] * (len(order) - 2))
        return [build.op("Conv", operands[0], build.constant(kernel))]

    move = alike(op, order, rebuild)
    move.slowdown = _AS_CONVOLUTION
    return move
