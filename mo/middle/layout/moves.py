"""An op in another layout: the orders that its tensors then have, and how it is built. This follows from its axes."""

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
    """One end of an edge: an input or a result of an op."""

    op: Op
    at: int
    is_result: bool

    @property
    def data(self) -> Data:
        return (self.op.outputs if self.is_result else self.op.inputs)[self.at]


@dataclass(slots=True)
class Move:
    inputs: Mapping[int, Order]  # by position; an input that is not listed stays as it is
    results: Mapping[int, Order]
    rebuild: Callable[[Builder, list[Data]], Sequence[Data]]  # given all inputs, the listed ones in their new order
    becomes: str | None = None  # the op's new type, if it changes
    slowdown: float = 0  # as the target puts it
    extra_ops: int = 0
    afterwards: Callable[[Builder], None] | None = None  # edits the ops of `edited`, once the move is certain
    edited: Sequence[Op] = ()

    def order_at(self, end: Endpoint) -> Order | None:
        return (self.results if end.is_result else self.inputs).get(end.at)


def derived_move(end: Endpoint, order: Order) -> Move | None:
    """How the op works with the tensor at `end` in `order`, by its description. It may raise `Unknown`."""
    op, axes = end.op, record_of(end.op).axes
    if axes is None or axes.reordered is None:
        return None
    inputs, outputs = axes.labels(op)
    frame, side = max((*outputs, *inputs), key=len), outputs if end.is_result else inputs
    if end.at >= len(side) or (full := _frame_order(side[end.at], order, frame)) is None:
        return None
    if (changes := axes.reordered(op, full)) is None:
        return None
    orders: dict[int, Order] = {}
    gaps: dict[int, tuple[int, ...]] = {}
    for at, labels in enumerate(inputs):
        is_short = axes.broadcasts and len(labels) < len(frame)
        if any(label is not None for label in labels) and not (is_short and set(shape(op.inputs[at])) == {1}):
            orders[at] = _tensor_order(labels, full, frame)
            gaps[at] = _gaps(labels, full, frame) if is_short else ()

    def rebuild(build: Builder, operands: list[Data]) -> Sequence[Data]:
        given: dict[int, Any] = dict(enumerate(operands))
        for at, value in changes.items():
            if isinstance(at, int):
                given[at] = _picked(build, operands[at], value) if isinstance(value, Picked) else value
        given |= {at: _spread(build, operands[at], missing) for at, missing in gaps.items() if missing}
        attributes = {name: value for name, value in changes.items() if isinstance(name, str)}
        return build.copy(op, [given.get(at) for at in range(max(given) + 1)], **attributes)

    results = {at: _tensor_order(labels, full, frame) for at, labels in enumerate(outputs)}
    extra = sum(bool(missing) and not _is_weight(op.inputs[at]) for at, missing in gaps.items())
    return Move(orders, results, rebuild, extra_ops=extra)


def _shared(labels: Labels, frame: Labels) -> tuple[list[int], list[int]]:
    """The axes that a tensor has in common with the op's own: where they are in it, and where among those."""
    own = [axis for axis, label in enumerate(labels) if label is not None and label in frame]
    return own, [frame.index(labels[axis]) for axis in own]


@functools.cache
def _frame_order(labels: Labels, order: Order, frame: Labels) -> Order | None:
    """The order of the op's own axes that puts a tensor in `order`, and leaves the others where they are."""
    own, framed = _shared(labels, frame)
    if len(order) != len(labels) or any(axis != at for at, axis in enumerate(order) if at not in own):
        return None
    return widened(narrowed(order, own), framed, len(frame))


@functools.cache
def _tensor_order(labels: Labels, full: Order, frame: Labels) -> Order:
    own, framed = _shared(labels, frame)
    return widened(narrowed(full, framed), own, len(labels))


@functools.cache
def _gaps(labels: Labels, full: Order, frame: Labels) -> tuple[int, ...]:
    """The axes of size 1 that an operand must be given, if its own are no longer the last."""
    lacked = identity(len(frame) - len(labels))
    gaps = tuple(sorted(renumbered(lacked, full)))
    return () if gaps == lacked or all(full[axis] == axis for axis in _shared(labels, frame)[1]) else gaps


def _picked(build: Builder, vector: Data, picked: Picked) -> Data:
    if (value := vector.value) is not None:
        return build.constant(value[list(picked.positions)], vector.dtype)
    return build.Gather(vector, list(picked.positions), axis=0)


def _is_weight(data: Data) -> bool:
    """Whether this is a constant, or one behind its QuantizeLinear and DequantizeLinear."""
    for op_type in ("DequantizeLinear", "QuantizeLinear"):
        if (op := data.made_by(op_type)) and not op.get("block_size") and op.inputs[1].shape is not None:
            data = op.inputs[0]
    return data.is_constant


def _spread(build: Builder, data: Data, gaps: Sequence[int]) -> Data:
    """`data` with axes of size 1 at `gaps`."""
    if (op := data.producer) is not None and _is_weight(data):
        # The reader must still find the DequantizeLinear right before it, or it cannot run in integers.
        places = [axis for axis in range(len(shape(data)) + len(gaps)) if axis not in gaps]
        changes = {} if is_per_tensor(op) else {"axis": places[op["axis"]]}
        return build.copy(op, [_spread(build, op.inputs[0], gaps), *op.inputs[1:]], **changes)[0]
    if data.tensor is None or data.tensor.nbytes > LARGE:  # folding knows when a large constant may be copied
        return build.Unsqueeze(data, gaps)
    sizes = list(data.tensor.shape)
    for axis in gaps:
        sizes.insert(axis, 1)
    return build.reshape(data, sizes)
