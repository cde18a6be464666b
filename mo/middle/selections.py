"""Slice pushdown: a Slice or Gather moves up the graph, so that what it would throw away is never computed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from mo.graph import Data, Dim, Op, dims
from mo.middle.layout.views import nominal_size
from mo.middle.slices import slice_bounds, sliced
from mo.ops.families.generators import is_random
from mo.ops.operands import Unknown, axis_of, require, shape
from mo.ops.record import Trait, has_trait, record_of
from mo.transform import Builder, rule

# Work is counted in elements that an op writes. These are rough figures, for a CPU.
_PRODUCTS_PER_ELEMENT = 8
_WORK_OF_ONE_MORE_OP = 4096


class _Step(NamedTuple):
    """An op that can compute just the selected positions."""

    op: Op
    axis: int  # of its result
    operand_axes: list[int | None]  # None for an operand that it needs whole


@rule("Slice", "Gather")
def select_before_computing(op: Op, build: Builder) -> Data | None:
    """A Slice or Gather moves ahead of the ops that treat all positions alike, which then compute only its part."""
    x = op.inputs[0]
    if x.producer is None or not x.sole_user or len(shape(x)) < 2:
        return None
    return _move_gather(op, build) if op.type == "Gather" else _move_slice(op, build)


def _move_slice(op: Op, build: Builder) -> Data | None:
    bounds = slice_bounds(op)
    for axis in bounds:
        if steps := _worthwhile_steps(op, axis, shape(op.output)[axis], extra_ops=min(len(bounds) - 1, 1)):
            break
    else:
        return None
    moved = bounds.pop(axis)
    result = _recompute(steps, lambda data, at: sliced(build, data, {at: moved}), shape(op.output)[axis], build)
    return sliced(build, result, bounds) if bounds else result


def _move_gather(op: Op, build: Builder) -> Data | None:
    x, indices = op.inputs
    axis = axis_of(op, op["axis"], len(shape(x)))
    is_scalar = indices.rank == 0
    count = dims.product(shape(indices))
    # Unlike a Slice, a Gather may take more positions than an open dim turns out to have.
    if len(shape(indices)) > 1 or not (count == 1 or dims.at_least(shape(x)[axis], count)):
        return None
    steps = _worthwhile_steps(op, axis, count, extra_ops=1 if is_scalar else 0)
    if not steps:
        return None
    if is_scalar:  # the ops in between still need the axis
        indices = build.reshape(indices, [1])
    result = _recompute(steps, lambda data, at: build.Gather(data, indices, axis=at), count, build)
    return build.Squeeze(result, [axis]) if is_scalar else result


def _worthwhile_steps(selection: Op, axis: int, count: Dim, extra_ops: int) -> list[_Step]:
    """The ops to move ahead of, or none if that would save less than the ops that it adds."""
    size = nominal_size(shape(selection.inputs[0])[axis])
    if not 0 < 2 * dims.bounds(count)[1] <= size:
        return []
    steps = _steps_before(selection, axis)
    results = {step.op.output for step in steps}
    selected = {
        (data, at)
        for step in steps
        for data, at in zip(step.op.inputs, step.operand_axes, strict=True)
        if at is not None and data not in results and not data.is_constant
    }
    added_ops = max(len(selected) - 1 + extra_ops, 0)
    saved = sum(_work(step.op) for step in steps) * (1 - dims.bounds(count)[1] / size)
    return steps if saved > added_ops * _WORK_OF_ONE_MORE_OP else []


def _work(op: Op) -> float:
    if has_trait(op, Trait.MOVES_DATA | Trait.RESHAPE):
        return 0  # a selection moves past these only to reach arithmetic
    if products := record_of(op).products:
        return nominal_size(dims.product(products(op))) / _PRODUCTS_PER_ELEMENT
    return nominal_size(dims.product(shape(op.output)))


def _steps_before(selection: Op, axis: int) -> list[_Step]:
    """The ops of whose results only the selected positions are read. Each comes before those that it reads from."""
    steps = []
    readers: dict[Data, set[Op]] = defaultdict(set)
    read_axes: dict[Data, set[int | None]] = defaultdict(set)
    pending = [(selection.inputs[0], axis)]
    while pending:
        data, axis = pending.pop()
        op = data.producer
        if op is None or op.graph is not selection.graph:
            continue
        try:
            step = _Step(op, axis, _operand_axes(op, axis))
        except Unknown:
            continue
        steps.append(step)
        for operand, at in zip(op.inputs, step.operand_axes, strict=True):
            readers[operand].add(op)
            read_axes[operand].add(at)
        for operand, at in dict(zip(op.inputs, step.operand_axes, strict=True)).items():
            if at is not None and read_axes[operand] == {at} and readers[operand].issuperset(operand.users):
                pending.append((operand, at))
    return steps


def _operand_axes(op: Op, axis: int) -> list[int | None]:
    """The axis of each operand that runs along this axis of the result. Raises `Unknown` if the op mixes positions."""
    require(len(op.outputs) == 1 and not op.bodies and not is_random(op) and not _is_fused(op))
    if has_trait(op, Trait.RESHAPE):
        return [_axis_before_reshape(op, axis), *[None] * (len(op.inputs) - 1)]
    record = record_of(op)
    axes = record.axes
    # A reduction's operand lists axes. Any other size operand may spell out the size of this axis.
    if axes is None or (record.size_operands and not has_trait(op, Trait.REDUCTION)):
        raise Unknown
    labelling = axes.labels(op)
    label = labelling.outputs[0][axis]
    require(label is not None and label not in axes.across(op))
    found: list[int | None] = [None] * len(op.inputs)
    for index, (data, labels) in enumerate(zip(op.inputs, labelling.inputs, strict=False)):
        if not data or label not in labels:
            continue
        size = shape(data)[labels.index(label)]
        if size == 1 and axes.broadcasts:
            continue
        require(dims.equal(size, shape(op.output)[axis]))
        found[index] = labels.index(label)
    require(any(at is not None for at in found))
    return found


def _is_fused(op: Op) -> bool:
    """Whether runtimes make one kernel of the op and one before it, which a selection between them would prevent."""
    if has_trait(op, Trait.QUANTIZATION):
        return True
    if any(data.producer and has_trait(data.producer, Trait.QUANTIZATION) for data in op.inputs):
        return True
    return has_trait(op, Trait.ELEMENTWISE) and any(data.made_by("Conv") for data in op.inputs)


def _axis_before_reshape(op: Op, axis: int) -> int:
    """The operand's axis that is neither split nor merged, and becomes this one."""
    before = shape(op.inputs[0])
    after = shape(op.output)
    for at, size in enumerate(before):
        if size == after[axis] and dims.product(before[:at]) == dims.product(after[:axis]):
            return at
    raise Unknown


def _recompute(steps: list[_Step], select: Callable[[Data, int], Data], count: Dim, build: Builder) -> Data:
    """Build the steps again on the selected parts of their operands, and return the last result."""
    parts: dict[tuple[Data, int], Data] = {}
    for op, axis, operand_axes in reversed(steps):
        operands = []
        for data, at in zip(op.inputs, operand_axes, strict=True):
            if at is not None and (data, at) not in parts:
                parts[data, at] = select(data, at)
            operands.append(data if at is None else parts[data, at])
        if has_trait(op, Trait.RESHAPE):
            sizes = list(shape(op.output))
            sizes[axis] = count
            parts[op.output, axis] = build.reshape(operands[0], sizes)
        else:
            parts[op.output, axis] = build.stand_in(op, operands)
    return parts[steps[0].op.output, steps[0].axis]
