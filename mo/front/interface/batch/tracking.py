"""Finding the batch axis of each tensor, in a graph that is inferred for the source's batch size. Read-only."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

from mo.errors import MoError
from mo.front.interface.batch.repeated_blocks import has_equal_blocks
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
    """An op that reads samples, and what its operands need so that their batch axes match. Keys are input positions."""

    op: Op
    batch_axes: dict[int, BatchAxis]  # of the operands that carry the batch
    source_batch: int
    # Operands whose batch must move to another axis, of size 1: where it is, and where it goes.
    moves: dict[int, tuple[BatchAxis, int]] = field(default_factory=dict)
    # Operands without a batch that must be repeated for each sample, and along which axis.
    repeats: dict[int, int] = field(default_factory=dict)
    results: dict[Data, BatchAxis] = field(default_factory=dict)


class CannotRebatch(MoError):
    """An op stands in the way of changing the batch size."""

    def __init__(self, op: Op, reason: str, mixed_axis: tuple[Data, int] | None = None) -> None:
        subject = f"output '{op.name}'" if op.type == "mo::Output" else str(op)
        remedy = "Export the model with the batch that you need. If it takes any as it is, use --input_shape."
        self.cause = f"the batch cannot change: {subject} {reason}"
        super().__init__(f"{self.cause}\n  {remedy}")
        self.op = op
        self.mixed_axis = mixed_axis  # the tensor and axis that the op works across


class UntrackedOp(CannotRebatch):
    """The batch axis cannot be tracked through the op, although it may well keep the samples apart."""


def track_batch(graph: Graph, inputs: Mapping[Data, int], source_batch: int) -> list[BatchedOp]:
    """The ops that read samples, in order. `inputs` maps each input that carries the batch to its batch axis."""
    batch_axes = {data: BatchAxis(axis) for data, axis in inputs.items()}
    ops = []
    for op in graph.ops:
        operand_axes = {position: batch_axes[data] for position, data in enumerate(op.inputs) if data in batch_axes}
        batched = BatchedOp(op, operand_axes, source_batch)
        try:
            if any(data in batch_axes for body in op.bodies for data in body.captures()):
                raise Unknown
            if batched.batch_axes:
                _track_op(batched)
                ops.append(batched)
                batch_axes |= batched.results
        except Unknown:
            raise UntrackedOp(op, "reads the samples, and mo cannot tell whether it keeps them apart") from None
    for output in graph.outputs:
        if output.data in batch_axes and batch_axes[output.data].outer != 1:
            raise CannotRebatch(output, "would hold the samples interleaved along one axis")
    _require_restored_batch_axis(graph, ops)
    return ops


def _require_restored_batch_axis(graph: Graph, ops: list[BatchedOp]) -> None:
    """A model that takes sample 0 and never gives it an axis again may well mean only that one."""
    takers: dict[Data, BatchedOp] = {}
    for batched in ops:
        if drops_batch_axis(batched):
            taker: BatchedOp | None = batched
        else:
            taker = next((takers[data] for data in batched.op.inputs if data in takers), None)
        if taker:
            takers |= {
                data: taker for data, batch_axis in batched.results.items() if shape(data)[batch_axis.index] != 1
            }
    for output in graph.outputs:
        if taker := takers.get(output.data):
            reason = f"takes only the first sample, and output '{output.name}' has no axis for more"
            raise CannotRebatch(taker.op, reason, (taker.op.inputs[0], taker.batch_axes[0].index))


def drops_batch_axis(batched: BatchedOp) -> bool:
    """Whether the op is `x[0]` on a batch of 1, which only drops that axis."""
    op = batched.op
    if op.type != "Gather" or set(batched.batch_axes) != {0} or op.inputs[1].rank != 0:
        return False
    sizes, index = shape(op.inputs[0]), op.inputs[1].value
    axis = axis_of(op, op["axis"], len(sizes))
    return axis == batched.batch_axes[0].index and sizes[axis] == 1 and index is not None and not index.any()


def _track_op(batched: BatchedOp) -> None:
    op = batched.op
    if has_trait(op, Trait.READS_SHAPE):
        shape(op.inputs[0])  # raises Unknown if the rank is not known
    elif (has_trait(op, Trait.RESHAPE) and set(batched.batch_axes) == {0}) or drops_batch_axis(batched):
        batched.results[op.output] = _after_reshape(op, batched.batch_axes[0], batched.source_batch)
    elif op.type == "ScatterND":
        batched.results[op.output] = _after_scatter(batched)
    elif op.type == "CastLike" and 0 not in batched.batch_axes:
        return
    elif (axes := record_of(op).axes) is None:
        raise Unknown
    else:
        _track_by_labels(batched, axes)


def _track_by_labels(batched: BatchedOp, axes: Axes) -> None:
    """Track the batch by the op's einsum-like axis labels: it goes to the axes that have its label."""
    op = batched.op
    across = set(axes.across(op))
    labelling = axes.labels(op)
    input_labels = [_without(labels, across) for labels in labelling.inputs]
    output_labels = [_without(labels, across) for labels in labelling.outputs]

    carriers = [position for position in batched.batch_axes if op.type != "CastLike" or position == 0]
    for position in carriers:
        if position >= len(input_labels):
            raise Unknown
        _require_labelled_batch_axis(batched, position, input_labels[position])

    leader = carriers[0]
    batch = batched.batch_axes[leader]
    label = input_labels[leader][batch.index]
    size = shape(op.inputs[leader])[batch.index]
    for position, labels in enumerate(input_labels[: len(op.inputs)]):
        if op.inputs[position] and position != leader:
            axis = labels.index(label) if label in labels else None
            _align_operand(batched, position, axis, size, batch, axes.broadcasts)
    for position, data in enumerate(op.outputs):
        labels = output_labels[position] if position < len(output_labels) else []
        if label in labels:
            if shape(data)[labels.index(label)] != size:
                raise CannotRebatch(op, f"stretches the axis that holds the samples, from {size} to another size")
            batched.results[data] = BatchAxis(labels.index(label), batch.outer)
        elif data.user_count:
            raise Unknown


def _without(labels: Sequence[object], excluded: Container[object]) -> list[object]:
    return [None if label in excluded else label for label in labels]


def _require_labelled_batch_axis(batched: BatchedOp, position: int, labels: Sequence[object]) -> None:
    """An axis without a label is one that the op works across, so the batch must not be on it."""
    data = batched.op.inputs[position]
    batch = batched.batch_axes[position]
    if batch.index >= len(labels):
        raise Unknown
    sizes = shape(data)
    if labels[batch.index] is not None:
        return
    # A Reshape may have merged a batch of 1 into the wrong axis. It can then move to a labelled axis of size 1.
    free = [axis for axis, size in enumerate(sizes[: len(labels)]) if size == 1 and labels[axis] is not None]
    if sizes[batch.index] == 1 or not free or batched.source_batch != 1:
        reason = f"mixes the samples: it works across axis {batch.index} of '{data.name}', which holds them"
        raise CannotRebatch(batched.op, reason, (data, batch.index))
    batched.moves[position] = batch, free[0]
    batched.batch_axes[position] = BatchAxis(free[0])


def _align_operand(
    batched: BatchedOp, position: int, axis: int | None, size: Dim, leader: BatchAxis, broadcasts: bool
) -> None:
    """Have the operand at `position` hold the batch on `axis` just as the leading operand does."""
    data, batch = batched.op.inputs[position], batched.batch_axes.get(position)
    if batch is None:
        if axis is not None and not (broadcasts and shape(data)[axis] == 1):
            if shape(data)[axis] != size or leader.outer != 1:
                raise CannotRebatch(
                    batched.op, f"pairs the samples with the {shape(data)[axis]} slices of '{data.name}'"
                )
            if batched.source_batch > 1 and not has_equal_blocks(data, axis, batched.source_batch):
                raise CannotRebatch(
                    batched.op, f"gives each sample its own slice of '{data.name}', and these may differ"
                )
            batched.repeats[position] = axis
    elif axis is not None and batch.index != axis and shape(data)[axis] == size == 1:
        origin = batched.moves[position][0] if position in batched.moves else batch
        batched.moves[position] = origin, axis
    elif axis is None or batch != BatchAxis(axis, leader.outer) or shape(data)[axis] != size:
        raise CannotRebatch(batched.op, "mixes the samples: its operands hold them on axes that do not match")


def _after_scatter(batched: BatchedOp) -> BatchAxis:
    """Fixed indices were written for the one sample that there was, and so hold for each."""
    op = batched.op
    if batched.source_batch > 1 or not _depends_only_on_constants(op.graph, op.inputs[1]):
        raise Unknown
    if any(axis.outer != 1 for axis in batched.batch_axes.values()):
        raise Unknown
    sizes = shape(op.inputs[0])
    updates_rank = len(shape(op.inputs[2]))
    depth = shape(op.inputs[1])[-1]  # how many leading axes the indices address
    if 0 in batched.batch_axes:
        return batched.batch_axes[0]
    # Only the updates carry the batch, so each sample needs its own copy of the tensor that they are written into.
    if not isinstance(depth, int):
        raise Unknown
    axis = batched.batch_axes[2].index + len(sizes) - updates_rank
    if axis >= depth:
        return BatchAxis(axis)
    if 1 not in sizes[:depth]:
        raise Unknown
    return BatchAxis(sizes.index(1))


def _depends_only_on_constants(graph: Graph, data: Data) -> bool:
    import networkx as nx  # takes 0.1 s, which most compiles can do without

    for node in (data, *nx.ancestors(graph.networkx, data)):
        if isinstance(node, Op):
            if is_random(node) or node.bodies:
                return False
        elif node.producer is None and not node.is_constant:
            return False
    return True


def _after_reshape(op: Op, batch: BatchAxis, source_batch: int) -> BatchAxis:
    """The batch axis in the result of a Reshape, Flatten, Squeeze or Unsqueeze."""
    x, result = shape(op.inputs[0]), shape(op.output)
    if op.type == "Unsqueeze" and x[batch.index] == 1:
        added = axes_of(op, ints(op.inputs[1]), len(result))
        return BatchAxis([axis for axis in range(len(result)) if axis not in added][batch.index], batch.outer)
    if op.type == "Squeeze" and batch.index not in (removed := squeezed_axes(op)):
        return BatchAxis(batch.index - sum(axis < batch.index for axis in removed), batch.outer)
    # The order of the elements fixes how many come before the batch. Any axis that spans that point would be right;
    # the choice decides only whether later ops can keep the samples apart.
    before = dims.product(x[: batch.index]) * batch.outer
    choices = []
    for axis, size in enumerate(result):
        outer = dims.exact_divide(before, dims.product(result[:axis]))
        if outer is not None and dims.exact_divide(size, outer * source_batch) is not None:
            choices.append(BatchAxis(axis, outer))
    if not choices:
        raise CannotRebatch(op, f"leaves no axis for the samples in its result {dims.show(result)}")
    # Prefer an axis of size 1, counting such axes from the left as in the input. Else avoid the last axis.
    if units := [choice for choice in choices if result[choice.index] == 1]:
        units_before = sum(x[axis] == 1 and dims.product(x[:axis]) == before for axis in range(batch.index))
        return units[min(units_before, len(units) - 1)]
    return min(choices, key=lambda choice: (choice.index == len(result) - 1, choice.outer != 1))
