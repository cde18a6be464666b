"""Static estimates of a graph's FLOPs and peak activation memory."""

from __future__ import annotations

from mo.errors import ShapeError
from mo.graph import Data, Graph, Op, schemas
from mo.ops.operands import Unknown
from mo.ops.record import record_of
from mo.report.amounts import Amount, readable_count

_ZERO = Amount()


def flops(graph: Graph) -> int | str:
    """Twice the multiply-adds. It is text if dims are dynamic, or if some ops could not be counted."""
    counts = [_multiply_adds(op) if op.graph is graph else _multiply_adds_in_body(op) for op in graph.walk()]
    total = Amount.sum(filter(None, counts)) * Amount.product([2])
    if None in counts:
        return f"over {total}" if total.typical else "unknown"
    return str(total) if total.fixed is None else total.fixed


def readable_flops(count: int | str | None) -> str:
    return readable_count(count) if isinstance(count, int) else count or "-"


def _multiply_adds(op: Op) -> Amount | None:
    record = record_of(op)
    if record.products is None:
        is_known = op.domain in ("", schemas.INTERNAL) or record.in_onnx_runtime
        return _ZERO if is_known else None
    try:
        return Amount.product(record.products(op))
    except (Unknown, ShapeError):
        return None


def _multiply_adds_in_body(op: Op) -> Amount | None:
    """None for an op that has any, since how often a subgraph runs is not known."""
    return _ZERO if _multiply_adds(op) is _ZERO else None


def peak_activations(graph: Graph) -> Amount:
    """The most bytes of inputs and results that are alive at once, if the ops run in order and none works in place."""
    ops: list[Op] = [*graph.ops, *graph.outputs]
    last_reader = {data: op for op in ops for data in op.reads}
    alive = {data: _bytes(data) for data in graph.inputs}
    total = peak = Amount.sum(alive.values())
    for op in graph.ops:
        made = {data: _bytes(data) for data in op.outputs if data.user_count}
        alive |= made
        total = Amount.sum([total, *made.values()])
        peak = max(peak, total, key=lambda amount: amount.typical)
        freed = (alive.pop(data) for data in op.reads if last_reader[data] is op and data in alive)
        total = Amount.sum([total, Amount.sum(freed) * Amount.product([-1])])
    return Amount({names: factor for names, factor in peak.terms.items() if factor})


def _bytes(data: Data) -> Amount:
    return _ZERO if data.shape is None or data.dtype is None else Amount.product(data.shape, data.dtype.bits / 8)
