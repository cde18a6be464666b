"""The moves that no description of axes gives: through a Reshape or a Gather, and from a MatMul to a Conv."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence

import numpy as np

from mo.graph import Data, Op, Shape, dims, dtypes
from mo.middle.layout.moves import Endpoint, Move
from mo.middle.layout.views import is_free
from mo.middle.weight_order import reach_of, reorder
from mo.ops.operands import axis_of, shape
from mo.ops.orders import Order, identity, in_memory, moves_elements, narrowed, permuted, widened
from mo.transform import Builder

_MOST_SIZE_OPS = 64  # how far back a target is searched for the tensors whose sizes it holds


def axis_groups(given: Shape, other: Shape) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes of two shapes that hold the same elements. Axes of size 1 are in none."""
    axes = [[axis for axis, size in enumerate(sizes) if size != 1] for sizes in (given, other)]
    totals = [
        list(itertools.accumulate(permuted(sizes, tuple(kept)), operator.mul))
        for sizes, kept in zip((given, other), axes, strict=True)
    ]
    cuts = [(at + 1, totals[1].index(total) + 1) for at, total in enumerate(totals[0][:-1]) if total in totals[1][:-1]]
    edges = [(0, 0), *cuts, (len(axes[0]), len(axes[1]))]
    return [(axes[0][a:c], axes[1][b:d]) for (a, b), (c, d) in itertools.pairwise(edges)]


def reshaped_order(given: Shape, order: Order, other: Shape) -> Order | None:
    """The order of a reshaped tensor that matches `order`, if the axes of each group stay together."""
    if not moves_elements(given, order):
        return identity(len(other))
    groups, sequence = axis_groups(given, other), in_memory(given, order)
    place: dict[int, float] = {}
    for mine, theirs in groups:
        if not mine or list(sequence[sequence.index(mine[0]) :][: len(mine)]) != mine:
            return None
        place |= dict.fromkeys(theirs, order.index(mine[0]))
    # An axis of size 1 goes with its counterpart, if the same group precedes both, and else with the axis before it.
    spare = [(sum(mine[0] < axis for mine, _ in groups), axis) for axis, size in enumerate(given) if size == 1]
    for axis in range(len(other)):
        if axis not in place:
            passed = sum(bool(theirs) and theirs[0] < axis for _, theirs in groups)
            if twin := next((each for each in spare if each[0] == passed), None):
                spare.remove(twin)
            place[axis] = order.index(twin[1]) if twin else place.get(axis - 1, -1)
    return tuple(sorted(place, key=lambda axis: (place[axis], axis)))


def through_reshape(end: Endpoint, order: Order) -> Move | None:
    op = end.op
    x, y = shape(op.inputs[0]), shape(op.output)
    if 0 in x or 0 in y or end.data not in (op.inputs[0], op.output):
        return None
    other = reshaped_order(y, order, x) if end.is_result else reshaped_order(x, order, y)
    before, after = (other, order) if end.is_result else (order, other)
    if before is None:
        return None
    if after is None:
        return _into_dense_layers(op, before)
    return Move({0: before}, {0: after}, lambda build, operands: _reshaped(build, op, operands[0], permuted(y, after)))


def _into_dense_layers(op: Op, order: Order) -> Move | None:
    """The axes that merge into the last one may come in any order, if weights can be put in the same."""
    x, y = shape(op.inputs[0]), shape(op.output)
    merged, features = axis_groups(x, y)[-1]
    sequence = in_memory(x, order)
    leading = sequence[: -len(merged)]
    if features != [len(y) - 1] or leading != tuple(sorted(set(sequence) - set(merged))):
        return None
    sizes = [size for axis in merged if isinstance(size := x[axis], int)]
    reach = reach_of(op.output, len(y) - 1) if len(sizes) == len(merged) else None
    if reach is None or not all(is_free(each.op.inputs[each.at]) for each in reach.weights):
        return None
    shuffle = tuple(merged.index(axis) for axis in sequence[len(leading) :])
    move = Move({0: order}, {}, lambda build, operands: _reshaped(build, op, operands[0], y))
    move.afterwards = lambda build: reorder(
        build, reach, np.arange(np.prod(sizes)).reshape(sizes).transpose(shuffle).ravel()
    )
    move.edited = [weight.op for weight in reach.weights]
    return move


def _reshaped(build: Builder, op: Op, data: Data, sizes: Shape) -> Sequence[Data]:
    return [build.reshape(data, sizes, measured_for(op))]


def measured_for(op: Op) -> list[Data]:
    """The tensors from whose shapes a Reshape's target is computed."""
    found, pending = [], list(op.inputs[1:])
    for data in itertools.islice(pending, _MOST_SIZE_OPS):
        if data.made_by("Shape") and data.producer:
            found.append(data.producer.inputs[0])
        elif data.producer is not None and data.symbolic is not None:
            pending += data.producer.inputs
    return found


def through_gather(end: Endpoint, order: Order) -> Move | None:
    """The axes that the indices bring must stay together, in their order."""
    op = end.op
    table, rank, count = op.inputs[0], len(shape(op.inputs[0])), len(shape(op.inputs[1]))
    widening = table.made_by("DequantizeLinear", "Cast")
    if (widening.inputs[0] if widening else table).is_constant:
        return None  # looking up columns instead of rows would only hide the Transpose
    axis = axis_of(op, op["axis"], rank)
    if len(order) != (rank + count - 1 if end.is_result else rank):
        return None
    if count == 0:
        kept = [other for other in range(rank) if other != axis]
        before = widened(order, kept, rank) if end.is_result else order
        after = narrowed(before, kept)
    else:
        firsts = [at for at in range(rank + count - 1) if not axis < at < axis + count]
        before = narrowed(order, firsts) if end.is_result else order
        after = tuple(firsts[at] + step for at in before for step in range(count if at == axis else 1))
    return Move({0: before}, {0: after}, lambda build, operands: build.copy(op, operands, axis=before.index(axis)))


def as_convolution(end: Endpoint, order: Order) -> Move | None:
    """A MatMul by weights does the sums of a 1×1 Conv, once its last axis comes second."""
    op, rank = end.op, len(order)
    x, weight = op.inputs
    if rank != op.output.rank or not 3 <= rank <= 5 or order[1] != rank - 1 or (x.rank, weight.rank) != (rank, 2):
        return None
    if not weight.is_constant or weight.sole_user is not op or weight.dtype not in (dtypes.FLOAT32, dtypes.FLOAT16):
        return None
    if not all(dims.at_least(size, 1) for size in permuted(shape(x), order)[1:]):
        return None  # unlike a MatMul, a Conv refuses an empty image

    def rebuild(build: Builder, operands: list[Data]) -> Sequence[Data]:
        matrix = operands[1].value
        assert matrix is not None
        kernel = matrix.T.reshape(*matrix.shape[::-1], *[1] * (rank - 2))
        return [build.Conv(operands[0], build.constant(kernel))]

    return Move({0: order}, {0: order}, rebuild, becomes="Conv")
