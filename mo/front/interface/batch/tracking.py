"""Where the batch would lie in each tensor of a graph that is inferred for one sample. Nothing is changed here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from mo.errors import MoError
from mo.graph import Data, Dim, Graph, Op, dims
from mo.ops.axes import Axes
from mo.ops.families.reshaping import squeezed_axes
from mo.ops.operands import Unknown, axes_of, ints, shape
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


def track(graph: Graph, inputs: Mapping[Data, int]) -> list[BatchedOp]:
    """`inputs` gives the axis of each input that carries the batch."""
    batch_axes = {data: BatchAxis(axis) for data, axis in inputs.items()}
    ops = []
    for op in graph.ops:
        batched = BatchedOp(op, {at: batch_axes[data] for at, data in enumerate(op.inputs) if data in batch_axes})
        try:
            if any(data in batch_axes for body in op.bodies for data in body.captures()):
                raise Unknown
            if batched.batch_axes:
                _follow(batched)
                ops.append(batched)
                batch_axes |= batched.results
        except Unknown:
            raise Refusal(op, "reads the samples, and mo cannot tell whether it keeps them apart") from None
    for output in graph.outputs:
        if output.data in batch_axes and batch_axes[output.data].outer != 1:
            raise Refusal(output, "would hold the samples interleaved along one axis")
    return ops


def _follow(batched: BatchedOp) -> None:
    op = batched.op
    if has_trait(op, Trait.READS_SHAPE):
        shape(op.inputs[0])
    elif has_trait(op, Trait.RESHAPE) and set(batched.batch_axes) == {0}:
        batched.results[op.output] = _after_reshape(op, batched.batch_axes[0])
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
        if own[batch.index] is None and sizes[batch.index] != 1 and free:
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
            batched.repeats[at] = axis
    elif axis is not None and batch.index != axis and shape(data)[axis] == size == 1:
        batched.moves[at] = batched.moves.get(at, (batch,))[0], axis
    elif axis is None or batch != BatchAxis(axis, leader.outer) or shape(data)[axis] != size:
        raise Refusal(batched.op, "mixes the samples: its operands hold them on axes that do not match")


def _after_reshape(op: Op, batch: BatchAxis) -> BatchAxis:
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
        and dims.exact_divide(size, outer) is not None
    ]
    if not choices:
        raise Refusal(op, f"leaves no axis for the samples in its result {dims.show(result)}")
    if units := [choice for choice in choices if result[choice.index] == 1]:
        units_before = sum(x[axis] == 1 and dims.product(x[:axis]) == before for axis in range(batch.index))
        return units[min(units_before, len(units) - 1)]
    return min(choices, key=lambda choice: (choice.index == len(result) - 1, choice.outer != 1))
