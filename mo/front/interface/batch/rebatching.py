"""Rewriting the ops of a graph with a hard-coded batch size so that it takes another.

Whatever does not depend on the samples stays as it was, shape arithmetic included. Only the ops that read samples
change: Shape and Size still report the source's sizes, and an op that is given sizes has them scaled to the new batch.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from mo.front.interface.batch.tracking import BatchAxis, BatchedOp, CannotRebatch
from mo.graph import Data, Dim, Op, Shape
from mo.ops.families.reshaping import squeezed_axes
from mo.ops.families.slicing import sliced_axes
from mo.ops.operands import Unknown, axes_of, elements, ints, known_elements, listed_axes, shape
from mo.ops.registry import Registry
from mo.transform import Builder, Context
from mo.transform.sizes import constant_target


class BatchChange(NamedTuple):
    """The batch size of the source, and that of the result."""

    old: int
    new: Dim


_rebatchers: Registry[Callable[[BatchedOp, Builder, BatchChange], Data | None]] = Registry("rebatch")
"""By op type, a function that edits the op or returns its replacement. Its inputs have their new shapes by then, and
its outputs still have the old ones."""

_TO_THE_END = 2**63 - 1


def rewrite_ops(
    context: Context, inputs: Mapping[Data, int], batched_ops: Sequence[BatchedOp], batch: BatchChange
) -> None:
    """Give `inputs` the new batch size on their batch axes, and rewrite the ops that `track_batch` found."""
    graph = context.model.graph
    for data, axis in inputs.items():
        assert data.port is not None and data.port.shape is not None
        inferred = _scaled_shape(shape(data), axis, batch)
        graph.declare_input(data, replace(data.port, shape=_scaled_shape(data.port.shape, axis, batch)))
        data.shape = inferred
    builders = []
    for batched in batched_ops:
        op = batched.op
        build = context.builder(op)
        rebatcher = _rebatchers.find(op)
        builders.append(build)
        try:
            _align_operands(batched, build, batch)
            replacement = rebatcher(batched, build, batch) if rebatcher else None
        except Unknown:
            raise CannotRebatch(op, "is given sizes that mo cannot work out for a batch") from None
        for data, batch_axis in batched.results.items():
            data.shape = _scaled_shape(shape(data), batch_axis.index, batch)
        if replacement is not None:
            replacement.shape = op.output.shape
            build.replace(op.output, replacement)
    for build in builders:
        build.finish()
    graph.remove_unused(graph.ops)


def _scaled_shape(sizes: Sequence[Dim], axis: int, batch: BatchChange) -> Shape:
    return tuple(size // batch.old * batch.new if index == axis else size for index, size in enumerate(sizes))


def _factors(build: Builder, count: int, axis: int, factor: Dim) -> Data:
    """A vector of `count` ones, with `factor` at `axis`."""
    return build.sizes([factor if index == axis else 1 for index in range(count)])


def _scaled_size_vector(build: Builder, sizes: Data, count: int, axis: int, old: Dim, new: Dim) -> Data:
    """A vector of `count` sizes, of which one goes from a multiple of `old` to that multiple of `new`."""
    if old != 1:
        sizes = build.Div(sizes, _factors(build, count, axis, old))
    return sizes if new == 1 else build.Mul(sizes, _factors(build, count, axis, new))


def _align_operands(batched: BatchedOp, build: Builder, batch: BatchChange) -> None:
    """Move or repeat operands so that all hold the batch on matching axes."""
    op = batched.op
    for index, (batch_axis, axis) in batched.moves.items():
        op.graph.set_input(op, index, _move_batch_axis(op.inputs[index], batch_axis, axis, build, batch.new))
    for index, axis in batched.repeats.items():
        data, sizes = op.inputs[index], shape(op.inputs[index])
        if batch.old > 1:  # tracking proved that all samples have the same slice, so keep the first
            data = build.Slice(data, [0], build.sizes([sizes[axis] // batch.old], near=[data]), [axis])
        repeat = build.Expand if sizes[axis] == batch.old else build.Tile
        op.graph.set_input(op, index, repeat(data, _factors(build, len(sizes), axis, batch.new)))


def _move_batch_axis(data: Data, batch_axis: BatchAxis, target: int, build: Builder, batch: Dim) -> Data:
    """`data` with its batch on the axis `target`, which has size 1."""
    sizes = list(shape(data))
    sizes[batch_axis.index] = sizes[batch_axis.index] // batch
    # Split the axis into [outer, batch, inner], and swap the middle one with the target.
    inner = sizes[batch_axis.index] // batch_axis.outer
    apart = [*sizes[: batch_axis.index], batch_axis.outer, batch, inner, *sizes[batch_axis.index + 1 :]]
    old = batch_axis.index + 1
    new = target + 2 if target > batch_axis.index else target
    order = list(range(len(apart)))
    order[old], order[new] = new, old
    moved = build.Transpose(build.reshape(data, apart), perm=order)
    return build.reshape(moved, _scaled_shape(sizes, target, BatchChange(1, batch)))


def _scale_entry(op: Op, index: int, position: int, build: Builder, batch: BatchChange) -> None:
    """Scale one entry of a vector of sizes with the batch."""
    listed = elements(op.inputs[index])
    if (fixed := op.inputs[index].ints) is not None:
        scaled = build.sizes(_scaled_shape(fixed, position, batch))
    else:
        scaled = _scaled_size_vector(build, op.inputs[index], len(listed), position, batch.old, batch.new)
    op.graph.set_input(op, index, scaled)


@_rebatchers("Shape")
def _shape(batched: BatchedOp, build: Builder, batch: BatchChange) -> Data | None:
    op, axis = batched.op, batched.batch_axes[0].index
    reported_axes = range(len(shape(op.inputs[0])))[op["start"] : op.get("end")]
    if axis not in reported_axes:
        return None
    return _scaled_size_vector(
        build, build.copy(op)[0], len(reported_axes), reported_axes.index(axis), batch.new, batch.old
    )


@_rebatchers("Size")
def _size(batched: BatchedOp, build: Builder, batch: BatchChange) -> Data:
    per_sample = build.Div(build.copy(batched.op)[0], build.Squeeze(build.sizes([batch.new]), [0]))
    return per_sample if batch.old == 1 else build.Mul(per_sample, batch.old)


def _as_reshape(batched: BatchedOp, build: Builder, batch: BatchChange) -> Data:
    op = batched.op
    return build.reshape(op.inputs[0], _scaled_shape(shape(op.output), batched.results[op.output].index, batch))


@_rebatchers("Reshape")
def _reshape(batched: BatchedOp, build: Builder, batch: BatchChange) -> Data | None:
    op = batched.op
    old = batched.batch_axes[0].index
    new = batched.results[op.output].index
    if (target := constant_target(op.inputs[0].shape, _scaled_shape(shape(op.output), new, batch))) is not None:
        return build.Reshape(op.inputs[0], target)
    entries = elements(op.inputs[1])
    # An entry of 0 copies the input's size, which must not move the batch to another axis.
    may_copy_batch = entries[new] == 0 or (old < len(entries) and entries[old] in (0, None))
    if entries[new] is None or (old != new and may_copy_batch):
        return _as_reshape(batched, build, batch)
    if entries[new] not in (0, -1):
        _scale_entry(op, 1, new, build, batch)
    return None


@_rebatchers("Flatten")
def _flatten(batched: BatchedOp, build: Builder, batch: BatchChange) -> Data | None:
    op = batched.op
    is_in_first_axis = batched.batch_axes[0].index in range(len(shape(op.inputs[0])))[: op["axis"]]
    return None if is_in_first_axis == (batched.results[op.output].index == 0) else _as_reshape(batched, build, batch)


@_rebatchers("Squeeze")
def _squeeze(batched: BatchedOp, build: Builder, batch: BatchChange) -> Data | None:
    op = batched.op
    is_still_valid = op.input(1) is not None and batched.batch_axes[0].index not in squeezed_axes(op)
    return None if is_still_valid else _as_reshape(batched, build, batch)


@_rebatchers("Unsqueeze")
def _unsqueeze(batched: BatchedOp, build: Builder, batch: BatchChange) -> Data | None:
    """A batch that was merged into another axis may get its own back."""
    op, axis = batched.op, batched.results[batched.op.output].index
    added = axes_of(op, ints(op.inputs[1]), len(shape(op.output)))
    input_axis = axis - sum(each < axis for each in added)
    is_still_valid = axis not in added and input_axis == batched.batch_axes[0].index
    return None if is_still_valid else _as_reshape(batched, build, batch)


@_rebatchers("Gather")
def _gather(batched: BatchedOp, build: Builder, batch: BatchChange) -> Data | None:
    """`x[0]` on a batch of 1 only dropped the batch axis, so it becomes a Reshape that keeps all samples."""
    op, batch_axis = batched.op, batched.batch_axes.get(0)
    takes_sample = batch_axis is not None and batch_axis.index == op["axis"] % len(shape(op.inputs[0]))
    return _as_reshape(batched, build, batch) if takes_sample else None


@_rebatchers("ScatterND")
def _scatter(batched: BatchedOp, build: Builder, batch: BatchChange) -> Data:
    """With the samples on a new last axis, each index names the same place in all of them."""
    op, axis = batched.op, batched.results[batched.op.output].index
    data = _samples_last(op.inputs[0], batched.batch_axes.get(0), build, batch.new)
    updates = _samples_last(op.inputs[2], batched.batch_axes.get(2), build, batch.new)
    last = len(shape(op.output))
    result = build.copy(op, [data, op.inputs[1], updates])[0]
    moved = build.Transpose(result, perm=[*range(axis), last, *range(axis, last)])
    return build.reshape(moved, _scaled_shape(shape(op.output), axis, batch))


def _samples_last(data: Data, batch_axis: BatchAxis | None, build: Builder, batch: Dim) -> Data:
    sizes = shape(data)
    if batch_axis is None:
        return build.Expand(build.Unsqueeze(data, [len(sizes)]), build.sizes([batch]))
    index = batch_axis.index
    apart = build.reshape(data, [*sizes[:index], batch, sizes[index] // batch, *sizes[index + 1 :]])
    return build.Transpose(apart, perm=[*range(index), *range(index + 1, len(sizes) + 1), index])


@_rebatchers("Expand")
def _expand(batched: BatchedOp, build: Builder, batch: BatchChange) -> None:
    op, entries = batched.op, elements(batched.op.inputs[1])
    axis = batched.results[op.output].index
    position = axis - len(shape(op.output)) + len(entries)
    if position >= 0 and entries[position] != 1:
        if entries[position] != shape(op.output)[axis]:
            raise Unknown
        _scale_entry(op, 1, position, build, batch)


@_rebatchers("Resize")
def _resize(batched: BatchedOp, build: Builder, batch: BatchChange) -> None:
    op, axis = batched.op, batched.batch_axes[0].index
    if op.input(3) and axis in (axes := listed_axes(op, op.get("axes"))):
        _scale_entry(op, 3, axes.index(axis), build, batch)


@_rebatchers("Slice")
def _slice(batched: BatchedOp, build: Builder, batch: BatchChange) -> None:
    """A Slice that took all of the old batch takes all of the new."""
    op, axes = batched.op, sliced_axes(batched.op)
    if batched.batch_axes[0].index in axes:
        for index, bound in ((1, 0), (2, _TO_THE_END)):
            bounds = known_elements(op.inputs[index])
            bounds[axes.index(batched.batch_axes[0].index)] = bound
            op.graph.set_input(op, index, build.sizes(bounds, near=op.inputs[:1]))
        for index in range(3, len(op.inputs)):  # all four share a type, which is now int64
            op.graph.set_input(op, index, build.constant(ints(op.inputs[index])) if op.input(index) else None)
