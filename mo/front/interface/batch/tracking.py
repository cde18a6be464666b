"""Where the batch lies in each tensor of a graph that is inferred for the source's batch. Nothing is changed here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from mo.errors import MoError
from mo.front.interface.batch.copies import is_copied
from mo.graph import Data, Dim, Graph, Op, dims
from mo.ops.axes import Axes
from mo.ops.families.generators import is_random
from mo.ops.families.reshaping import squeezed_axes
from mo.ops.operands import Unknown, axes_of, axis_of, ints, shape
from mo.ops.record import Trait, has_trait, record_of


@dataclass(frozen=True)
class BatchAxis:
    """The axis that grows with the batch. It may hold more: [length * batch] has `outer` equal to the length."""

    index: int
    outer: Dim = 1


@dataclass
class BatchedOp:
    """An op that reads samples, and what its operands need before they line up."""

    op: Op
    batch_axes: dict[int, BatchAxis]  # of the operands that carry the batch
    count: int  # of the samples that the source takes
    moves: dict[int, tuple[BatchAxis, int]] = field(default_factory=dict)  # a batch that must go to an axis of size 1
    repeats: dict[int, int] = field(default_factory=dict)  # the axis along which each sample needs its own copy
    results: dict[Data, BatchAxis] = field(default_factory=dict)


class Refusal(MoError):
    """The batch cannot pass an op."""

    def __init__(self, op: Op, reason: str, mixed: tuple[Data, int] | None = None) -> None:
        subject = f"output '{op.name}'" if op.type == "mo::Output" else str(op)
        remedy = "Export the model with the batch that you need. If it takes any as it is, use --input_shape."
        self.cause = f"the batch cannot change: {subject} {reason}"
        super().__init__(f"{self.cause}\n  {remedy}")
        self.op = op
        self.mixed = mixed  # the tensor and axis that the op works across


class Unfollowed(Refusal):
    """The op may well keep the samples apart."""


def track(graph: Graph, inputs: Mapping[Data, int], count: int) -> list[BatchedOp]:
    """`inputs` gives the axis of each input that carries the batch, which has `count` samples."""
    batch_axes = {data: BatchAxis(axis) for data, axis in inputs.items()}
    ops = []
    for op in graph.ops:
        held = {at: batch_axes[data] for at, data in enumerate(op.inputs) if data in batch_axes}
        batched = BatchedOp(op, held, count)
        try:
            if any(data in batch_axes for body in op.bodies for data in body.captures()):
                raise Unknown
            if batched.batch_axes:
                _follow(batched)
                ops.append(batched)
                batch_axes |= batched.results
        except Unknown:
            raise Unfollowed(op, "reads the samples, and mo cannot tell whether it keeps them apart") from None
    for output in graph.outputs:
        if output.data in batch_axes and batch_axes[output.data].outer != 1:
            raise Refusal(output, "would hold the samples interleaved along one axis")
    _require_axis_back(graph, ops)
    return ops


def _require_axis_back(graph: Graph, ops: list[BatchedOp]) -> None:
    """A model that takes sample 0 and never gives it an axis again may well mean only that one."""
    takers: dict[Data, BatchedOp] = {}
    for batched in ops:
        taker = batched if takes_the_sample(batched) else next(filter(None, map(takers.get, batched.op.inputs)), None)
        if taker:
            takers |= {data: taker for data, held in batched.results.items() if shape(data)[held.index] != 1}
    for output in graph.outputs:
        if taker := takers.get(output.data):
            reason = f"takes only the first sample, and output '{output.name}' has no axis for more"
            raise Refusal(taker.op, reason, (taker.op.inputs[0], taker.batch_axes[0].index))


def takes_the_sample(batched: BatchedOp) -> bool:
    """`x[0]` of a batch of 1 only drops an axis."""
    op = batched.op
    if op.type != "Gather" or set(batched.batch_axes) != {0} or op.inputs[1].rank != 0:
        return False
    sizes, index = shape(op.inputs[0]), op.inputs[1].value
    axis = axis_of(op, op["axis"], len(sizes))
    return axis == batched.batch_axes[0].index and sizes[axis] == 1 and index is not None and not index.any()


def _follow(batched: BatchedOp) -> None:
    op = batched.op
    if has_trait(op, Trait.READS_SHAPE):
        shape(op.inputs[0])
    elif (has_trait(op, Trait.RESHAPE) and set(batched.batch_axes) == {0}) or takes_the_sample(batched):
        batched.results[op.output] = _after_reshape(op, batched.batch_axes[0], batched.count)
    elif op.type == "ScatterND":
        batched.results[op.output] = _after_scatter(batched)
    elif op.type == "CastLike" and 0 not in batched.batch_axes:
        return
    elif (axes := record_of(op).axes) is None:
        raise Unknown
    else:
        _follow_labels(batched, axes)


def _follow_labels(batched: BatchedOp, axes: Axes) -> None:
    op, labels = batched.op, {}
    across = set(axes.across(op))
    inputs, outputs = ([[None if x in across else x for x in each] for each in side] for side in axes.labels(op))
    for at, batch in batched.batch_axes.items():
        if op.type == "CastLike" and at:
            continue
        if at >= len(inputs) or batch.index >= len(inputs[at]):
            raise Unknown
        own, sizes = inputs[at], shape(op.inputs[at])
        free = [axis for axis, size in enumerate(sizes[: len(own)]) if size == 1 and own[axis] is not None]
        # A Reshape may have merged the batch into the wrong axis.
        if own[batch.index] is None and sizes[batch.index] != 1 and free and batched.count == 1:
            batched.moves[at] = batch, free[0]
            batch = batched.batch_axes[at] = BatchAxis(free[0])
        labels[at] = own[batch.index]
        if labels[at] is None:
            name = op.inputs[at].name
            reason = f"mixes the samples: it works across axis {batch.index} of '{name}', which holds them"
            raise Refusal(op, reason, (op.inputs[at], batch.index))
    leader = next(iter(labels))
    label, batch = labels[leader], batched.batch_axes[leader]
    size = shape(op.inputs[leader])[batch.index]
    for at, own in enumerate(inputs[: len(op.inputs)]):
        if op.inputs[at] and at != leader:
            _line_up(batched, at, own.index(label) if label in own else None, size, batch, axes.broadcasts)
    for at, data in enumerate(op.outputs):
        found = outputs[at] if at < len(outputs) else []
        if label in found:
            if shape(data)[found.index(label)] != size:
                raise Refusal(op, f"stretches the axis that holds the samples, from {size} to another size")
            batched.results[data] = BatchAxis(found.index(label), batch.outer)
        elif data.user_count:
            raise Unknown


def _line_up(batched: BatchedOp, at: int, axis: int | None, size: Dim, leader: BatchAxis, broadcasts: bool) -> None:
    """Have operand `at` hold the batch on `axis` just as the leading operand does."""
    data, batch = batched.op.inputs[at], batched.batch_axes.get(at)
    if batch is None:
        if axis is not None and not (broadcasts and shape(data)[axis] == 1):
            if shape(data)[axis] != size or leader.outer != 1:
                raise Refusal(batched.op, f"pairs the samples with the {shape(data)[axis]} slices of '{data.name}'")
            if batched.count > 1 and not is_copied(data, axis, batched.count):
                raise Refusal(batched.op, f"gives each sample its own slice of '{data.name}', and these may differ")
            batched.repeats[at] = axis
    elif axis is not None and batch.index != axis and shape(data)[axis] == size == 1:
        batched.moves[at] = batched.moves.get(at, (batch,))[0], axis
    elif axis is None or batch != BatchAxis(axis, leader.outer) or shape(data)[axis] != size:
        raise Refusal(batched.op, "mixes the samples: its operands hold them on axes that do not match")


def _after_scatter(batched: BatchedOp) -> BatchAxis:
    """Fixed indices were written for the one sample that there was, and so hold for each."""
    op, held = batched.op, batched.batch_axes
    if batched.count > 1 or not _is_fixed(op.inputs[1]) or any(each.outer != 1 for each in held.values()):
        raise Unknown
    sizes, updates, depth = shape(op.inputs[0]), shape(op.inputs[2]), shape(op.inputs[1])[-1]
    if 0 in held:
        return held[0]
    # The samples are written into a buffer, of which each needs its own.
    if not isinstance(depth, int):
        raise Unknown
    if (axis := held[2].index + len(sizes) - len(updates)) >= depth:
        return BatchAxis(axis)
    if 1 not in sizes[:depth]:
        raise Unknown
    return BatchAxis(sizes.index(1))


def _is_fixed(data: Data) -> bool:
    """Whether it is computed from constants alone."""
    pending, seen = [data], {data}
    while pending:
        if (op := (each := pending.pop()).producer) is None:
            if not each.is_constant:
                return False
        elif is_random(op) or op.bodies:
            return False
        else:
            pending += (found := {x for x in op.inputs if x} - seen)
            seen |= found
    return True


def _after_reshape(op: Op, batch: BatchAxis, count: int) -> BatchAxis:
    x, result = shape(op.inputs[0]), shape(op.output)
    if op.type == "Unsqueeze" and x[batch.index] == 1:
        added = axes_of(op, ints(op.inputs[1]), len(result))
        return BatchAxis([axis for axis in range(len(result)) if axis not in added][batch.index], batch.outer)
    if op.type == "Squeeze" and batch.index not in (removed := squeezed_axes(op)):
        return BatchAxis(batch.index - sum(axis < batch.index for axis in removed), batch.outer)
    # The order of the elements fixes how many come before the batch. Any axis that spans that point would be right;
    # the choice decides only whether later ops can keep the samples apart.
    before = dims.product(x[: batch.index]) * batch.outer
    choices = [
        BatchAxis(axis, outer)
        for axis, size in enumerate(result)
        if (outer := dims.exact_divide(before, dims.product(result[:axis]))) is not None
        and dims.exact_divide(size, outer * count) is not None
    ]
    if not choices:
        raise Refusal(op, f"leaves no axis for the samples in its result {dims.show(result)}")
    if units := [choice for choice in choices if result[choice.index] == 1]:
        units_before = sum(x[axis] == 1 and dims.product(x[:axis]) == before for axis in range(batch.index))
        return units[min(units_before, len(units) - 1)]
    return min(choices, key=lambda choice: (choice.index == len(result) - 1, choice.outer != 1))
