"""The moves that cannot be derived from an op's record: through a Reshape or a Gather, and from a MatMul to a Conv."""

from __future__ import annotations

import itertools
import operator
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mo.graph import Data, Op, Shape, dims, dtypes
from mo.middle.layout.moves import Endpoint, Move
from mo.middle.layout.views import is_permutable_constant
from mo.middle.weight_order import channel_dependents, reorder_weights
from mo.ops.operands import axis_of, shape
from mo.ops.orders import Order, identity, in_memory, moves_elements, narrowed, non_unit_axes, permuted, widened
from mo.transform import Builder
from mo.transform.sizes import shape_sources


def axis_groups(given: Shape, other: Shape) -> list[tuple[list[int], list[int]]]:
    """Pair the shortest runs of axes of two shapes that hold the same elements. Axes of size 1 are left out.

    For [2,3,4] and [6,2,2], the groups are ([0,1], [0]) and ([2], [1,2]).
    """
    given_axes = non_unit_axes(given)
    other_axes = non_unit_axes(other)
    given_totals = list(itertools.accumulate((given[axis] for axis in given_axes), operator.mul))
    other_totals = list(itertools.accumulate((other[axis] for axis in other_axes), operator.mul))
    boundaries = [(0, 0)]
    for at, total in enumerate(given_totals[:-1]):
        if total in other_totals[:-1]:
            boundaries.append((at + 1, other_totals.index(total) + 1))
    boundaries.append((len(given_axes), len(other_axes)))
    return [
        (given_axes[given_start:given_stop], other_axes[other_start:other_stop])
        for (given_start, other_start), (given_stop, other_stop) in itertools.pairwise(boundaries)
    ]


def reshaped_order(given: Shape, order: Order, other: Shape) -> Order | None:
    """The order of shape `other` that matches `given` in `order`, if the axes of each group stay together."""
    if not moves_elements(given, order):
        return identity(len(other))
    groups = axis_groups(given, other)
    memory_order = in_memory(given, order)
    position: dict[int, float] = {}
    for given_axes, other_axes in groups:
        if not given_axes:
            return None
        start = memory_order.index(given_axes[0])
        if list(memory_order[start : start + len(given_axes)]) != given_axes:
            return None
        position |= dict.fromkeys(other_axes, order.index(given_axes[0]))
    # An axis of size 1 goes with its counterpart, if the same group precedes both, and else with the axis before it.
    unit_axes: dict[int, list[int]] = defaultdict(list)  # of `given`, by the number of groups before them
    for axis, size in enumerate(given):
        if size == 1:
            unit_axes[sum(axes[0] < axis for axes, _ in groups)].append(axis)
    for axis in range(len(other)):
        if axis in position:
            continue
        groups_before = sum(axes[0] < axis for _, axes in groups if axes)
        if counterparts := unit_axes[groups_before]:
            position[axis] = order.index(counterparts.pop(0))
        else:
            position[axis] = position.get(axis - 1, -1)
    return tuple(sorted(position, key=lambda axis: (position[axis], axis)))


def through_reshape(end: Endpoint, order: Order) -> Move | None:
    op = end.op
    x = shape(op.inputs[0])
    y = shape(op.output)
    if 0 in x or 0 in y or end.data not in (op.inputs[0], op.output):
        return None
    before = reshaped_order(y, order, x) if end.is_output else order
    after = order if end.is_output else reshaped_order(x, order, y)
    if before is None:
        return None
    if after is None:
        return _into_dense_layers(op, before)
    return Move({0: before}, {0: after}, lambda build, operands: _reshaped(build, op, operands[0], permuted(y, after)))


def _into_dense_layers(op: Op, order: Order) -> Move | None:
    """The axes that a Reshape flattens into the last one may come in any order, if the weights after it can too."""
    x = shape(op.inputs[0])
    y = shape(op.output)
    merged, features = axis_groups(x, y)[-1]
    memory_order = in_memory(x, order)
    leading = memory_order[: -len(merged)]
    if features != [len(y) - 1] or leading != tuple(sorted(set(memory_order) - set(merged))):
        return None
    sizes = dims.static(tuple(x[axis] for axis in merged))
    if sizes is None:
        return None
    dependents = channel_dependents(op.output, len(y) - 1)
    if not all(is_permutable_constant(weight.op.inputs[weight.at]) for weight in dependents.weights):
        return None
    merged_order = tuple(merged.index(axis) for axis in memory_order[len(leading) :])

    def reorder_rows(build: Builder) -> None:
        positions = np.arange(np.prod(sizes)).reshape(sizes).transpose(merged_order).ravel()
        reorder_weights(build, dependents, positions)

    return Move(
        {0: order},
        {},
        lambda build, operands: _reshaped(build, op, operands[0], y),
        on_commit=reorder_rows,
        edited=[weight.op for weight in dependents.weights],
    )


def _reshaped(build: Builder, op: Op, data: Data, sizes: Shape) -> Sequence[Data]:
    return [build.reshape(data, sizes, shape_sources(op))]


def through_gather(end: Endpoint, order: Order) -> Move | None:
    """The output axes that come from the indices must stay together, in their order."""
    op = end.op
    table = op.inputs[0]
    rank = len(shape(table))
    indices_rank = len(shape(op.inputs[1]))
    output_rank = rank + indices_rank - 1
    widening = table.made_by("DequantizeLinear", "Cast")
    stored = widening.inputs[0] if widening else table
    if stored.is_constant:
        return None  # looking up columns instead of rows would only hide the Transpose
    axis = axis_of(op, op["axis"], rank)
    if len(order) != (output_rank if end.is_output else rank):
        return None
    if indices_rank == 0:
        kept = [other for other in range(rank) if other != axis]
        before = widened(order, kept, rank) if end.is_output else order
        after = narrowed(before, kept)
    else:
        starts = [at for at in range(output_rank) if not axis < at < axis + indices_rank]  # of each axis of the table
        before = narrowed(order, starts) if end.is_output else order
        after = tuple(starts[at] + step for at in before for step in range(indices_rank if at == axis else 1))
    return Move({0: before}, {0: after}, lambda build, operands: build.copy(op, operands, axis=before.index(axis)))


def as_convolution(end: Endpoint, order: Order) -> Move | None:
    """A MatMul by a constant matrix is a 1×1 Conv, once its last axis comes second."""
    op = end.op
    rank = len(order)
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

    return Move({0: order}, {0: order}, rebuild, new_type="Conv")
