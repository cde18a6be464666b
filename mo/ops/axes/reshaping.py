"""Ops that split and merge axes."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence

from mo.graph import Data, Op, Shape
from mo.ops import families
from mo.ops.axes import dense
from mo.ops.axes.orders import Order, identity, in_memory, moves_elements, permuted
from mo.ops.axes.table import End, Maker, Move, axes_of
from mo.ops.operands import shape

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


def carried(given: Shape, order: Order, other: Shape) -> Order | None:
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


@axes_of(*families.RESHAPES)
def _reshape(op: Op, end: End, order: Order) -> Move | None:
    x, y = shape(op.inputs[0]), shape(op.output)
    if 0 in x or 0 in y or end.data not in (op.inputs[0], op.output):
        return None
    other = carried(y, order, x) if end.is_result else carried(x, order, y)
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
    if len(sizes) < len(merged) or (weights := dense.weights_along_features(op.output)) is None:
        return None
    shuffle = tuple(merged.index(axis) for axis in sequence[len(leading) :])
    move = Move({0: order}, {}, lambda build, operands: _reshaped(build, op, operands[0], y))
    move.afterwards = lambda build: dense.reorder(build, weights, sizes, shuffle)
    move.edited = [weight.op for weight in weights]
    return move


def _reshaped(build: Maker, op: Op, data: Data, sizes: Shape) -> Sequence[Data]:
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
