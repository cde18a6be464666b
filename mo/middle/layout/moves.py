"""A move: one op rebuilt for another order of axes.

Most moves are derived from the op's record, which labels the axes of each input and output as an Einsum does. The
labels of the tensor with the most axes are the op's own, `op_labels`, and `op_order` is the new order of those.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from mo.graph import Data, Op
from mo.graph.tensor import LARGE
from mo.ops.axes import Labels, Picked
from mo.ops.families.quantization import is_per_tensor
from mo.ops.operands import shape
from mo.ops.orders import Order, identity, narrowed, renumbered, widened
from mo.ops.record import record_of
from mo.transform import Builder


class Endpoint(NamedTuple):
    """One end of an edge: an input or an output of an op."""

    op: Op
    position: int
    is_output: bool

    @property
    def data(self) -> Data:
        tensors = self.op.outputs if self.is_output else self.op.inputs
        return tensors[self.position]


@dataclass(slots=True)
class Move:
    """The order that each tensor of an op has after the move, and how to build the new op."""

    inputs: Mapping[int, Order]  # by position; an input that is not listed stays as it is
    outputs: Mapping[int, Order]
    rebuild: Callable[[Builder, list[Data]], Sequence[Data]]  # given all inputs, the listed ones in their new order
    new_type: str | None = None  # the op's type, if it changes
    slowdown: float = 0  # on the target, in Transposes of the op's tensor; negative for a speed-up
    extra_ops: int = 0
    on_commit: Callable[[Builder], None] | None = None  # edits the ops of `edited`, once the move is certain
    edited: Sequence[Op] = ()

    def order_at(self, end: Endpoint) -> Order | None:
        orders = self.outputs if end.is_output else self.inputs
        return orders.get(end.position)


def derived_move(end: Endpoint, order: Order) -> Move | None:
    """The move that gives the tensor at `end` this `order`, by the op's record. It may raise `Unknown`."""
    op = end.op
    axes = record_of(op).axes
    if axes is None or axes.reordered is None:
        return None
    inputs, outputs = axes.labels(op)
    op_labels = max((*outputs, *inputs), key=len)
    side = outputs if end.is_output else inputs
    if end.position >= len(side) or (op_order := _op_order(side[end.position], order, op_labels)) is None:
        return None
    if (changes := axes.reordered(op, op_order)) is None:
        return None
    input_orders: dict[int, Order] = {}
    new_axes: dict[int, tuple[int, ...]] = {}
    for at, labels in enumerate(inputs):
        is_broadcast = axes.broadcasts and len(labels) < len(op_labels)
        if all(label is None for label in labels) or (is_broadcast and set(shape(op.inputs[at])) == {1}):
            continue
        input_orders[at] = _tensor_order(labels, op_order, op_labels)
        if is_broadcast and (missing := _missing_axes(labels, op_order, op_labels)):
            new_axes[at] = missing
    return Move(
        input_orders,
        {at: _tensor_order(labels, op_order, op_labels) for at, labels in enumerate(outputs)},
        functools.partial(_rebuild, op, changes, new_axes),
        extra_ops=sum(not _is_weight(op.inputs[at]) for at in new_axes),
    )


def _rebuild(
    op: Op, changes: Mapping[Any, Any], new_axes: Mapping[int, Sequence[int]], build: Builder, operands: list[Data]
) -> Sequence[Data]:
    """Copy `op`. `changes` holds new inputs by position and new attributes by name; `new_axes` unsqueezes inputs."""
    inputs: dict[int, Any] = dict(enumerate(operands))
    attributes = {}
    for key, value in changes.items():
        if isinstance(key, str):
            attributes[key] = value
        elif isinstance(value, Picked):
            inputs[key] = _gathered(build, operands[key], value)
        else:
            inputs[key] = value
    for at, axes in new_axes.items():
        inputs[at] = _unsqueezed(build, operands[at], axes)
    return build.copy(op, [inputs.get(at) for at in range(max(inputs) + 1)], **attributes)


def _shared_axes(labels: Labels, op_labels: Labels) -> tuple[list[int], list[int]]:
    """The axes that a tensor has in common with its op: their positions in the tensor, and in the op."""
    in_tensor = [axis for axis, label in enumerate(labels) if label is not None and label in op_labels]
    return in_tensor, [op_labels.index(labels[axis]) for axis in in_tensor]


@functools.cache
def _op_order(labels: Labels, order: Order, op_labels: Labels) -> Order | None:
    """The order of the op's axes that puts a tensor in `order`, and leaves the other axes where they are."""
    in_tensor, in_op = _shared_axes(labels, op_labels)
    if len(order) != len(labels) or any(axis != at for at, axis in enumerate(order) if at not in in_tensor):
        return None
    return widened(narrowed(order, in_tensor), in_op, len(op_labels))


@functools.cache
def _tensor_order(labels: Labels, op_order: Order, op_labels: Labels) -> Order:
    in_tensor, in_op = _shared_axes(labels, op_labels)
    return widened(narrowed(op_order, in_op), in_tensor, len(labels))


@functools.cache
def _missing_axes(labels: Labels, op_order: Order, op_labels: Labels) -> tuple[int, ...]:
    """Where a broadcast operand needs axes of size 1, because its own are no longer the last."""
    leading = identity(len(op_labels) - len(labels))
    missing = tuple(sorted(renumbered(leading, op_order)))
    _, in_op = _shared_axes(labels, op_labels)
    if missing == leading or all(op_order[axis] == axis for axis in in_op):
        return ()
    return missing


def _gathered(build: Builder, vector: Data, picked: Picked) -> Data:
    if (value := vector.value) is not None:
        return build.constant(value[list(picked.positions)], vector.dtype)
    return build.Gather(vector, list(picked.positions), axis=0)


def _is_weight(data: Data) -> bool:
    """Whether this is a constant, or one behind its QuantizeLinear and DequantizeLinear."""
    for op_type in ("DequantizeLinear", "QuantizeLinear"):
        if (op := data.made_by(op_type)) and not op.get("block_size") and op.inputs[1].shape is not None:
            data = op.inputs[0]
    return data.is_constant


def _unsqueezed(build: Builder, data: Data, new_axes: Sequence[int]) -> Data:
    """`data` with axes of size 1 at `new_axes`."""
    if (op := data.producer) is not None and _is_weight(data):
        # The reader must still find the DequantizeLinear right before it, or it cannot run in integers.
        places = [axis for axis in range(len(shape(data)) + len(new_axes)) if axis not in new_axes]
        changes = {} if is_per_tensor(op) else {"axis": places[op["axis"]]}
        return build.copy(op, [_unsqueezed(build, op.inputs[0], new_axes), *op.inputs[1:]], **changes)[0]
    if data.tensor is None or data.tensor.nbytes > LARGE:  # folding knows when a large constant may be copied
        return build.Unsqueeze(data, new_axes)
    sizes = list(data.tensor.shape)
    for axis in new_axes:
        sizes.insert(axis, 1)
    return build.reshape(data, sizes)
