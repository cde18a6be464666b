"""Making a graph with a hard-coded batch take another.

What does not depend on the samples, shape arithmetic included, stays as it was. So only the ops that read
samples change: Shape goes on telling the source's sizes, and an op that is handed sizes has them scaled.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from mo.front.interface.batch.tracking import BatchAxis, BatchedOp, Refusal
from mo.graph import Data, Dim, Op, Shape
from mo.ops.families.reshaping import squeezed_axes
from mo.ops.families.slicing import sliced_axes
from mo.ops.operands import Unknown, axes_of, elements, ints, known_elements, listed_axes, shape
from mo.ops.registry import Registry
from mo.transform import Builder, Context
from mo.transform.sizes import constant_target


class Growth(NamedTuple):
    """How many samples the source takes, and how many the result."""

    old: int
    new: Dim


_mend: Registry[Callable[[BatchedOp, Builder, Growth], Data | None]] = Registry("mend_batch")
"""An entry edits the op or returns its replacement. Operands have their new shapes, and results still their old."""

_TO_THE_END = 2**63 - 1


def mend(context: Context, inputs: Mapping[Data, int], batched_ops: Sequence[BatchedOp], batch: Growth) -> None:
    graph = context.model.graph
    for data, axis in inputs.items():
        assert data.port is not None and data.port.shape is not None
        inferred = _scaled(shape(data), axis, batch)
        graph.declare_input(data, replace(data.port, shape=_scaled(data.port.shape, axis, batch)))
        data.shape = inferred
    builders = []
    for batched in batched_ops:
        op, build = batched.op, context.builder(batched.op)
        builders.append(build)
        try:
            _line_up(batched, build, batch)
            replacement = entry(batched, build, batch) if (entry := _mend.find(op)) else None
        except Unknown:
            raise Refusal(op, "is given sizes that mo cannot work out for a batch") from None
        for data, held in batched.results.items():
            data.shape = _scaled(shape(data), held.index, batch)
        if replacement is not None:
            replacement.shape = op.output.shape
            build.replace(op.output, replacement)
    for build in builders:
        build.finish()
    graph.remove_unused(graph.ops)


def _scaled(sizes: Sequence[Dim], axis: int, batch: Growth) -> Shape:
    return tuple(size // batch.old * batch.new if at == axis else size for at, size in enumerate(sizes))


def _factors(build: Builder, count: int, axis: int, factor: Dim) -> Data:
    return build.sizes([factor if at == axis else 1 for at in range(count)])


def _rescaled(build: Builder, sizes: Data, count: int, axis: int, old: Dim, new: Dim) -> Data:
    """A vector of `count` sizes, of which one goes from a multiple of `old` to that multiple of `new`."""
    if old != 1:
        sizes = build.Div(sizes, _factors(build, count, axis, old))
    return sizes if new == 1 else build.Mul(sizes, _factors(build, count, axis, new))


def _line_up(batched: BatchedOp, build: Builder, batch: Growth) -> None:
    op = batched.op
    for at, (held, axis) in batched.moves.items():
        op.graph.set_input(op, at, _moved(op.inputs[at], held, axis, build, batch.new))
    for at, axis in batched.repeats.items():
        data, sizes = op.inputs[at], shape(op.inputs[at])
        if batch.old > 1:  # tracking has shown that the first sample's share is everyone's
            data = build.Slice(data, [0], build.sizes([sizes[axis] // batch.old], near=[data]), [axis])
        repeat = build.Expand if sizes[axis] == batch.old else build.Tile
        op.graph.set_input(op, at, repeat(data, _factors(build, len(sizes), axis, batch.new)))


def _moved(data: Data, held: BatchAxis, target: int, build: Builder, batch: Dim) -> Data:
    """`data` with its batch on the axis `target`, which has size 1."""
    sizes = list(shape(data))
    sizes[held.index] = sizes[held.index] // batch
    apart = [
        *sizes[: held.index],
        held.outer,
        batch,
        sizes[held.index] // held.outer,
        *sizes[held.index + 1 :],
    ]
    order, old, new = list(range(len(apart))), held.index + 1, target + 2 * (target > held.index)
    order[old], order[new] = new, old
    moved = build.Transpose(build.reshape(data, apart), perm=order)
    return build.reshape(moved, _scaled(sizes, target, Growth(1, batch)))


def _scale_entry(op: Op, index: int, position: int, build: Builder, batch: Growth) -> None:
    """Scale one entry of a vector of sizes with the batch."""
    listed = elements(op.inputs[index])
    if (fixed := op.inputs[index].ints) is not None:
        scaled = build.sizes(_scaled(fixed, position, batch))
    else:
        scaled = _rescaled(build, op.inputs[index], len(listed), position, batch.old, batch.new)
    op.graph.set_input(op, index, scaled)


@_mend("Shape")
def _shape(batched: BatchedOp, build: Builder, batch: Growth) -> Data | None:
    op, axis = batched.op, batched.batch_axes[0].index
    told = range(len(shape(op.inputs[0])))[op["start"] : op.get("end")]
    if axis not in told:
        return None
    return _rescaled(build, build.copy(op)[0], len(told), told.index(axis), batch.new, batch.old)


@_mend("Size")
def _size(batched: BatchedOp, build: Builder, batch: Growth) -> Data:
    each = build.Div(build.copy(batched.op)[0], build.Squeeze(build.sizes([batch.new]), [0]))
    return each if batch.old == 1 else build.Mul(each, batch.old)


def _reshaped(batched: BatchedOp, build: Builder, batch: Growth) -> Data:
    op = batched.op
    return build.reshape(op.inputs[0], _scaled(shape(op.output), batched.results[op.output].index, batch))


@_mend("Reshape")
def _reshape(batched: BatchedOp, build: Builder, batch: Growth) -> Data | None:
    op, old, new = batched.op, batched.batch_axes[0].index, batched.results[batched.op.output].index
    if (target := constant_target(op.inputs[0].shape, _scaled(shape(op.output), new, batch))) is not None:
        return build.Reshape(op.inputs[0], target)
    entries = elements(op.inputs[1])
    # An entry of 0 copies the input's size, which must not move the batch to another axis.
    if entries[new] is None or (old != new and (entries[new] == 0 or {0, None} & set(entries[old : old + 1]))):
        return _reshaped(batched, build, batch)
    if entries[new] not in (0, -1):
        _scale_entry(op, 1, new, build, batch)
    return None


@_mend("Flatten")
def _flatten(batched: BatchedOp, build: Builder, batch: Growth) -> Data | None:
    op = batched.op
    falls_first = batched.batch_axes[0].index in range(len(shape(op.inputs[0])))[: op["axis"]]
    return None if falls_first == (batched.results[op.output].index == 0) else _reshaped(batched, build, batch)


@_mend("Squeeze")
def _squeeze(batched: BatchedOp, build: Builder, batch: Growth) -> Data | None:
    op = batched.op
    is_kept = op.input(1) is not None and batched.batch_axes[0].index not in squeezed_axes(op)
    return None if is_kept else _reshaped(batched, build, batch)


@_mend("Unsqueeze")
def _unsqueeze(batched: BatchedOp, build: Builder, batch: Growth) -> Data | None:
    """A batch that was merged into another axis may get its own back."""
    op, axis = batched.op, batched.results[batched.op.output].index
    added = axes_of(op, ints(op.inputs[1]), len(shape(op.output)))
    is_kept = axis not in added and axis - sum(each < axis for each in added) == batched.batch_axes[0].index
    return None if is_kept else _reshaped(batched, build, batch)


@_mend("Gather")
def _gather(batched: BatchedOp, build: Builder, batch: Growth) -> Data | None:
    """Taking the only sample becomes taking them all."""
    op, held = batched.op, batched.batch_axes.get(0)
    takes_sample = held is not None and held.index == op["axis"] % len(shape(op.inputs[0]))
    return _reshaped(batched, build, batch) if takes_sample else None


@_mend("ScatterND")
def _scatter(batched: BatchedOp, build: Builder, batch: Growth) -> Data:
    """With the samples on a new last axis, each index names the same place in all of them."""
    op, axis = batched.op, batched.results[batched.op.output].index
    data, updates = (_samples_last(op.inputs[at], batched.batch_axes.get(at), build, batch.new) for at in (0, 2))
    last = len(shape(op.output))
    result = build.copy(op, [data, op.inputs[1], updates])[0]
    moved = build.Transpose(result, perm=[*range(axis), last, *range(axis, last)])
    return build.reshape(moved, _scaled(shape(op.output), axis, batch))


def _samples_last(data: Data, held: BatchAxis | None, build: Builder, batch: Dim) -> Data:
    sizes = shape(data)
    if held is None:
        return build.Expand(build.Unsqueeze(data, [len(sizes)]), build.sizes([batch]))
    at = held.index
    apart = build.reshape(data, [*sizes[:at], batch, sizes[at] // batch, *sizes[at + 1 :]])
    return build.Transpose(apart, perm=[*range(at), *range(at + 1, len(sizes) + 1), at])


@_mend("Expand")
def _expand(batched: BatchedOp, build: Builder, batch: Growth) -> None:
    op, entries = batched.op, elements(batched.op.inputs[1])
    axis = batched.results[op.output].index
    position = axis - len(shape(op.output)) + len(entries)
    if position >= 0 and entries[position] != 1:
        if entries[position] != shape(op.output)[axis]:
            raise Unknown
        _scale_entry(op, 1, position, build, batch)


@_mend("Resize")
def _resize(batched: BatchedOp, build: Builder, batch: Growth) -> None:
    op, axis = batched.op, batched.batch_axes[0].index
    if op.input(3) and axis in (axes := listed_axes(op, op.get("axes"))):
        _scale_entry(op, 3, axes.index(axis), build, batch)


@_mend("Slice")
def _slice(batched: BatchedOp, build: Builder, batch: Growth) -> None:
    """A Slice that took all of the old batch takes all of the new."""
    op, axes = batched.op, sliced_axes(batched.op)
    if batched.batch_axes[0].index in axes:
        for index, bound in ((1, 0), (2, _TO_THE_END)):
            bounds = known_elements(op.inputs[index])
            bounds[axes.index(batched.batch_axes[0].index)] = bound
            op.graph.set_input(op, index, build.sizes(bounds, near=op.inputs[:1]))
        for index in range(3, len(op.inputs)):  # all four share a type, which is now int64
            op.graph.set_input(op, index, build.constant(ints(op.inputs[index])) if op.input(index) else None)
