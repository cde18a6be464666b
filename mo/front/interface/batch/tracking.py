"""Where the batch would lie in each tensor of a graph that is inferred for one sample. Nothing is changed here."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from mo.errors import MoError
from mo.front.interface.batch.signatures import Signature, signature_of
from mo.graph import Data, Dim, Graph, Op, dims
from mo.ops import families
from mo.ops.operands import Unknown, axes_of, ints, shape
from mo.ops.shapes.reshaping import squeezed_axes


@dataclass(frozen=True)
class Seat:
    """The axis that grows with the batch. It may hold more: [length * batch] has `outer` equal to the length."""

    axis: int
    outer: Dim = 1


@dataclass
class Step:
    """An op that reads samples, and what its operands need before they line up."""

    op: Op
    seats: dict[int, Seat]  # of the operands that carry the batch
    moves: dict[int, tuple[Seat, int]] = field(default_factory=dict)  # a batch that must go to an axis of size 1
    repeats: dict[int, int] = field(default_factory=dict)  # the axis along which each sample needs its own copy
    results: dict[Data, Seat] = field(default_factory=dict)


class Refusal(MoError):
    """The batch cannot pass an op."""

    def __init__(self, op: Op, reason: str, mixed: tuple[Data, int] | None = None) -> None:
        subject = f"output '{op.name}'" if op.type == "mo::Output" else str(op)
        remedy = "Export the model with the batch that you need. If it takes any as it is, use --input_shape."
        super().__init__(f"the batch cannot change: {subject} {reason}\n  {remedy}")
        self.op = op
        self.mixed = mixed  # the tensor and axis that the op works across


def track(graph: Graph, inputs: Mapping[Data, int]) -> list[Step]:
    """`inputs` gives the axis of each input that carries the batch."""
    seats = {data: Seat(axis) for data, axis in inputs.items()}
    steps = []
    for op in graph.ops:
        step = Step(op, {at: seats[data] for at, data in enumerate(op.inputs) if data in seats})
        try:
            if any(data in seats for body in op.bodies for data in body.captures()):
                raise Unknown
            if step.seats:
                _follow(step)
                steps.append(step)
                seats |= step.results
        except Unknown:
            raise Refusal(op, "reads the samples, and mo cannot tell whether it keeps them apart") from None
    for output in graph.outputs:
        if output.data in seats and seats[output.data].outer != 1:
            raise Refusal(output, "would hold the samples interleaved along one axis")
    return steps


def _follow(step: Step) -> None:
    op = step.op
    if op.type in ("Shape", "Size"):
        shape(op.inputs[0])
    elif op.type in families.RESHAPES and set(step.seats) == {0}:
        step.results[op.output] = _after_reshape(op, step.seats[0])
    elif op.type == "CastLike" and 0 not in step.seats:
        return
    elif (find := signature_of.find(op)) is None:
        raise Unknown
    else:
        _follow_signature(step, find(op))


def _follow_signature(step: Step, signature: Signature) -> None:
    op, labels = step.op, {}
    for at, seat in step.seats.items():
        if op.type == "CastLike" and at:
            continue
        if at >= len(signature.inputs) or seat.axis >= len(signature.inputs[at]):
            raise Unknown
        own, sizes = signature.inputs[at], shape(op.inputs[at])
        free = [axis for axis, size in enumerate(sizes[: len(own)]) if size == 1 and own[axis] is not None]
        if own[seat.axis] is None and sizes[seat.axis] != 1 and free:  # a Reshape merged the batch into the wrong axis
            step.moves[at] = seat, free[0]
            seat = step.seats[at] = Seat(free[0])
        labels[at] = own[seat.axis]
        if labels[at] is None:
            reason = f"mixes the samples: it works across axis {seat.axis} of '{op.inputs[at].name}', which holds them"
            raise Refusal(op, reason, (op.inputs[at], seat.axis))
    leader = next(iter(labels))
    label, seat = labels[leader], step.seats[leader]
    size = shape(op.inputs[leader])[seat.axis]
    for at, own in enumerate(signature.inputs[: len(op.inputs)]):
        if op.inputs[at] and at != leader:
            _line_up(step, at, own.index(label) if label in own else None, size, seat, signature.broadcasts)
    for at, data in enumerate(op.outputs):
        found: list[Hashable] = list(signature.outputs[at]) if at < len(signature.outputs) else []
        if label in found:
            if shape(data)[found.index(label)] != size:
                raise Refusal(op, f"stretches the axis that holds the samples, from {size} to another size")
            step.results[data] = Seat(found.index(label), seat.outer)
        elif data.user_count:
            raise Unknown


def _line_up(step: Step, at: int, axis: int | None, size: Dim, leader: Seat, broadcasts: bool) -> None:
    """Have operand `at` hold the batch on `axis` just as the leading operand does."""
    data, seat = step.op.inputs[at], step.seats.get(at)
    if seat is None:
        if axis is not None and not (broadcasts and shape(data)[axis] == 1):
            if shape(data)[axis] != size or leader.outer != 1:
                raise Refusal(step.op, f"pairs the samples with the {shape(data)[axis]} slices of '{data.name}'")
            step.repeats[at] = axis
    elif axis is not None and seat.axis != axis and shape(data)[axis] == size == 1:
        step.moves[at] = step.moves.get(at, (seat,))[0], axis
    elif axis is None or seat != Seat(axis, leader.outer) or shape(data)[axis] != size:
        raise Refusal(step.op, "mixes the samples: its operands hold them on axes that do not match")


def _after_reshape(op: Op, seat: Seat) -> Seat:
    x, result = shape(op.inputs[0]), shape(op.output)
    if op.type == "Unsqueeze" and x[seat.axis] == 1:
        added = axes_of(op, ints(op.inputs[1]), len(result))
        return Seat([axis for axis in range(len(result)) if axis not in added][seat.axis], seat.outer)
    if op.type == "Squeeze" and seat.axis not in (removed := squeezed_axes(op)):
        return Seat(seat.axis - sum(axis < seat.axis for axis in removed), seat.outer)
    # The order of the elements fixes how many come before the batch. Any axis that spans that point would be right;
    # the choice decides only whether later ops can keep the samples apart.
    before = dims.product(x[: seat.axis]) * seat.outer
    choices = [
        Seat(axis, outer)
        for axis, size in enumerate(result)
        if (outer := dims.exact_divide(before, dims.product(result[:axis]))) is not None
        and dims.exact_divide(size, outer) is not None
    ]
    if not choices:
        raise Refusal(op, f"leaves no axis for the samples in its result {dims.show(result)}")
    if units := [choice for choice in choices if result[choice.axis] == 1]:
        units_before = sum(x[axis] == 1 and dims.product(x[:axis]) == before for axis in range(seat.axis))
        return units[min(units_before, len(units) - 1)]
    return min(choices, key=lambda choice: (choice.axis == len(result) - 1, choice.outer != 1))
