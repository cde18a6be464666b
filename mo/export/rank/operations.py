"""Copying an op onto views of fewer axes. Which axes go together follows from the `axes` of its record."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

from mo.export.rank.views import OpViews, Reshaper, View
from mo.graph import Data, Dim, Op, dims
from mo.ops import families
from mo.ops.axes import Changes, Labelling, Picked, numbered
from mo.ops.families.padding import pad_amounts
from mo.ops.families.slicing import sliced_axes
from mo.ops.operands import Unknown, axes_of, elements, ints, require, shape
from mo.ops.orders import inverse
from mo.ops.record import Trait, has_trait, record_of
from mo.transform import Builder

_BY_CHANNEL = (
    "BatchNormalization",
    "InstanceNormalization",
    "GroupNormalization",
    "GlobalAveragePool",
    "GlobalMaxPool",
)
_WITH_FIRST_FIXED_AXIS = ("Gather", "LayerNormalization", "RMSNormalization")  # `axis` is the first labelled None
_NAMING_NO_AXES = ("MatMul", "Trilu", "GatherND", "ScatterND", *_BY_CHANNEL)
_FILLING = ("Expand", "ConstantOfShape")
_OVER_A_SET_OF_AXES = (*families.REDUCTIONS, "mo::Standardize")


def on_fewer_axes(op: Op, reshaper: Reshaper) -> Sequence[Data]:
    """Where the axes cannot be merged far enough, it gives simpler ops of the same rank, which have their turn next."""
    axes = record_of(op).axes
    broadcasts = op.type in _FILLING or (axes is not None and axes.broadcasts)
    views = OpViews(op, _labelling(op), _kinds(op), broadcasts)
    if not views.reduce_to(reshaper.limit):
        return _in_simpler_ops(op, reshaper)
    operands: dict[int, Any] = dict(enumerate(op.inputs))
    for at, view in enumerate(views.inputs):
        if len(view.labels) < (op.inputs[at].rank or 0) and _labelling(op).inputs[at]:
            operands[at] = reshaper.reshaped(op.inputs[at], view.sizes)
    attributes = {}
    for key, value in _changes(op, views, reshaper).items():
        if isinstance(key, str):
            attributes[key] = value
        else:
            operands[key] = value
    results = reshaper.build.copy(op, [operands.get(at) for at in range(max(operands) + 1)], **attributes)
    return [reshaper.reshaped(new, shape(old)) for old, new in zip(op.outputs, results, strict=True)]


def _labelling(op: Op) -> Labelling:
    if op.type in _BY_CHANNEL:
        require(len(op.outputs) == 1)
        labels = (None, None, *numbered(op.inputs[0])[2:])
        return Labelling([labels], [labels])
    if op.type == "ScatterND":
        x, indices, updates = map(numbered, op.inputs)
        rows = indices[:-1]
        fixed = (None,) * len(x)
        return Labelling([fixed, (*rows, None), (*rows, *[None] * (len(updates) - len(rows)))], [fixed])
    axes = record_of(op).axes
    is_known = op.type in (*_WITH_FIRST_FIXED_AXIS, *_NAMING_NO_AXES)
    if axes is None or not (is_known or axes.reordered):
        raise Unknown
    return axes.labels(op)


def _kinds(op: Op) -> dict[Hashable, Hashable]:
    """The labels that the op does not take slice by slice. Those of one kind may merge."""
    if op.type in _BY_CHANNEL:
        return dict.fromkeys(numbered(op.inputs[0]), "spatial")
    axes = record_of(op).axes
    across = list(axes.across(op)) if axes else []
    if op.type in _OVER_A_SET_OF_AXES:
        return dict.fromkeys(across, "reduced")
    if op.type == "MatMul":
        across = ["row", "column"]
    elif op.type == "GatherND":
        across = list(range(op["batch_dims"]))
    elif op.type == "Slice":
        across = list(sliced_axes(op))
    elif op.type == "Pad" and op.input(3):
        across = list(axes_of(op, ints(op.inputs[3]), len(shape(op.output))))
    return {label: label for label in across}


def _changes(op: Op, views: OpViews, reshaper: Reshaper) -> Changes:
    """The attributes and operands that name axes, for the new ones."""
    if op.type in _FILLING:
        return {len(op.inputs) - 1: reshaper.sizes(_filled_sizes(op, views))}
    if op.type in _NAMING_NO_AXES or has_trait(op, Trait.ELEMENTWISE):
        return {}
    if op.type in _WITH_FIRST_FIXED_AXIS:
        first = views.inputs[0].labels
        return {"axis": first.index(None) - len(first)}
    axes = record_of(op).axes
    assert axes is not None and axes.reordered is not None
    # The record tells how the op changes with the order of its axes. So those that are gone are put last, and cut off.
    is_by_input = len(shape(op.inputs[0])) >= len(shape(op.output))
    kept = (views.inputs if is_by_input else views.outputs)[0].old_axes
    rank = max(len(shape(op.inputs[0])), len(shape(op.output)))
    changes = axes.reordered(op, (*kept, *(axis for axis in range(rank) if axis not in kept)))
    if changes is None:
        raise Unknown
    shortened = dict(changes)
    for key, value in changes.items():
        if isinstance(value, Picked):
            assert isinstance(key, int)
            positions = [position for position in value.positions if position % rank in kept]
            shortened[key] = reshaper.build.Gather(op.inputs[key], positions, axis=0)
        elif op.type in _OVER_A_SET_OF_AXES:
            shortened[key] = [axis for axis in value if axis < len(kept)]
    return shortened


def _filled_sizes(op: Op, views: OpViews) -> list[Dim]:
    """The target of an Expand, with 1 where its input has the size, so that it is constant more often."""
    result = views.outputs[0]
    given = views.inputs[0] if views.inputs else View([], [], [])
    old_sizes = shape(op.output)
    target: list[Dim] = []
    for label, size, axis in zip(result.labels, result.sizes, result.old_axes, strict=True):
        if given.size(label) == size:
            target.append(1)
        else:
            target.append(_asked_size(op, axis - len(old_sizes)) if size == old_sizes[axis] else size)
    return target


def _asked_size(op: Op, axis: int) -> Dim:
    """What an axis, counted from the back, is broadcast to. An Expand's own target is easier to compute than that."""
    asked = elements(op.inputs[1]) if op.type == "Expand" else []
    size = asked[axis] if -axis <= len(asked) else None
    return shape(op.output)[axis] if size is None else size


def _in_simpler_ops(op: Op, reshaper: Reshaper) -> Sequence[Data]:
    build = reshaper.build
    if op.type in _OVER_A_SET_OF_AXES:
        return [_with_reduced_axes_last(op, reshaper)]
    if op.type in ("Slice", "Pad", "Tile"):
        return [_one_axis_at_a_time(op, build)]
    if op.type in ("Expand", "MatMul") or has_trait(op, Trait.BROADCASTING):
        return _with_an_operand_expanded(op, reshaper)
    raise Unknown


def _with_reduced_axes_last(op: Op, reshaper: Reshaper) -> Data:
    build = reshaper.build
    x = op.inputs[0]
    reduced = _kinds(op)
    order = tuple(sorted(numbered(x), key=lambda axis: axis in reduced))
    require(order != numbered(x))
    moved = build.Transpose(x, perm=order)
    last_axes = numbered(x)[len(order) - len(reduced) :]
    if op.type == "mo::Standardize":
        return build.Transpose(build.copy(op, [moved], axes=last_axes)[0], perm=inverse(order))
    return reshaper.reshaped(build.copy(op, [moved, last_axes], keepdims=0)[0], shape(op.output))


def _one_axis_at_a_time(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    rank = len(shape(x))
    axes = [axis for axis in range(rank) if axis in _kinds(op)]
    require(len(axes) > 1)
    for axis in axes:
        if op.type == "Slice":
            at = sliced_axes(op).index(axis)
            start, end, step = (op.input(k) and build.Gather(op.inputs[k], [at], axis=0) for k in (1, 2, 4))
            x = build.Slice(x, start, end, build.constant([axis], op.inputs[1].dtype), step)
        elif op.type == "Tile":
            x = build.Tile(x, [ints(op.inputs[1])[axis] if other == axis else 1 for other in range(rank)])
        else:
            amounts = pad_amounts(op)[axis]
            require(all(isinstance(amount, int) for amount in amounts))
            pads = [amount if other == axis else 0 for amount in amounts for other in range(rank)]
            x = build.Pad(x, pads, op.input(2), **op.attrs)
    return x


def _with_an_operand_expanded(op: Op, reshaper: Reshaper) -> Sequence[Data]:
    """Where broadcast and full axes alternate, none merge. One operand is expanded along one axis, the cheapest."""
    result = shape(op.output)
    broadcast_axes = range(-len(result), -2 if op.type == "MatMul" else 0)
    operands = op.inputs[:1] if op.type == "Expand" else op.inputs
    choices = []
    for at, data in enumerate(operands):
        sizes = (1,) * len(result) + shape(data)
        if any(size != 1 for size in sizes) and (op.type != "MatMul" or len(shape(data)) >= 2):
            choices += [(at, axis) for axis in broadcast_axes if sizes[axis] != result[axis]]
    require(len(choices) > (1 if op.type == "Expand" else 0))

    def expanded_size(choice: tuple[int, int]) -> float:
        size = dims.product(shape(operands[choice[0]])) * result[choice[1]]
        return size if isinstance(size, int) else math.inf

    at, axis = min(choices, key=expanded_size)
    target = reshaper.sizes([_asked_size(op, axis), *[1] * (-axis - 1)])
    expanded = reshaper.build.Expand(operands[at], target)
    require(shape(expanded)[axis] == result[axis])
    return reshaper.build.copy(op, [expanded if index == at else data for index, data in enumerate(op.inputs)])
