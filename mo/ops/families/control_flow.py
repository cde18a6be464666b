"""If, Loop and Scan: the types and shapes that enter their bodies, and those that come out."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mo.graph import Data, Dim, DType, Graph, Op, Shape, dims
from mo.ops.operands import symbolic
from mo.ops.record import PartialShape, define


def infer_bodies(op: Op, infer_body: Callable[[Graph], None]) -> None:
    if op.type not in ("Loop", "Scan"):
        for body in op.bodies:
            infer_body(body)
        return
    if op.type == "Scan":
        count = op["num_scan_inputs"]
        for inner, outer, axis in zip(op["body"].inputs[-count:], op.inputs[-count:], _scan_axes(op), strict=False):
            _inherit(inner, outer)
            inner.shape = outer.shape and tuple(d for at, d in enumerate(outer.shape) if at != axis % len(outer.shape))
    elif (counter := op["body"].inputs[0]).port and counter.port.proto:
        # The runtime makes the iteration number a scalar or a vector of one, as the body declares it.
        declared = counter.port.proto.type.tensor_type
        counter.shape = (1,) * min(len(declared.shape.dim), 1) if declared.HasField("shape") else None
    carried = _carried(op)
    for initial, inner, _ in carried:
        _inherit(inner, initial)
    # Assume that each carried shape lasts, and give up the dims that one iteration changes, until none does.
    varying: set[Dim] = set()
    while True:
        infer_body(op["body"])
        before = [inner.shape for _, inner, _ in carried]
        after = [_loosened(inner.shape, result.shape, varying) for _, inner, result in carried]
        if after == before:
            return
        for (_, inner, _), loosened in zip(carried, after, strict=True):
            inner.shape = loosened


def _scan_axes(op: Op) -> Sequence[int]:
    return op.get("scan_input_axes") or [0] * op["num_scan_inputs"]


def _carried(op: Op) -> list[tuple[Data, Data, Data]]:
    """Each state's initial value, its body input and its body result."""
    body, results = op["body"], [output.data for output in op["body"].outputs]
    if op.type == "Loop":
        return list(zip(op.inputs[2:], body.inputs[2:], results[1:], strict=False))
    return list(zip(op.inputs[: -op["num_scan_inputs"]], body.inputs, results, strict=False))


def _inherit(inner: Data, outer: Data) -> None:
    inner.dtype = outer.dtype or inner.dtype
    inner.shape = outer.shape if inner.container is None else None


def _loosened(assumed: Shape | None, result: Shape | None, varying: set[Dim]) -> Shape | None:
    if assumed is None or result is None or len(assumed) != len(result):
        return None
    loosened = tuple(a if a == b or a in varying else dims.symbol() for a, b in zip(assumed, result, strict=True))
    varying.update(set(loosened) - set(assumed))
    return loosened


def _seen_outside(op: Op, found: Shape | None) -> PartialShape | None:
    """`found` without the dims that mean something only within one run of a body."""
    if found is None:
        return None
    visible = {symbol for data in op.reads for dim in data.shape or () for symbol in dims.symbols(dim)}
    return tuple(dim if visible.issuperset(dims.symbols(dim)) else None for dim in found)


def lasting_shape(op: Op, data: Data) -> Shape | None:
    """That of a tensor in one of the op's bodies, if it is known to be the same each time that the body runs."""
    found = _seen_outside(op, data.shape) if data.container is None else None
    return None if found is None or None in found else data.shape


def _common(a: PartialShape | None, b: PartialShape | None) -> PartialShape | None:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))


def taken_branch(op: Op) -> Graph | None:
    """The body that an If runs, if its condition is known."""
    condition = symbolic(op.inputs[0])
    if condition is None or condition.size != 1 or condition.item() is None:
        return None
    return op["then_branch" if condition.item() else "else_branch"]


def _body_types(op: Op) -> list[DType | None]:
    first = 1 if op.type == "Loop" else 0  # a Loop's body gives its condition first
    results = zip(*(body.outputs[first:] for body in op.bodies), strict=False)
    return [next(filter(None, (end.data.dtype or end.port.dtype for end in ends)), None) for ends in results]


def _if_shapes(op: Op) -> list[PartialShape | None]:
    if taken := taken_branch(op):
        return [_seen_outside(op, output.data.shape) for output in taken.outputs]
    pairs = zip(op["then_branch"].outputs, op["else_branch"].outputs, strict=True)
    return [_common(yes.data.shape, no.data.shape) for yes, no in pairs]


def _loop_shapes(op: Op) -> list[PartialShape | None]:
    states = [_common(initial.shape, inner.shape) for initial, inner, _ in _carried(op)]
    trips = symbolic(op.inputs[0]) if op.input(0) else None
    starts = op.input(1) is None or op.inputs[1].uniform_value == 1
    # After no iteration at all, a runtime can only guess the shapes of the stacked results.
    runs = starts and trips is not None and trips.item() is not None and dims.at_least(trips.item(), 1)
    stacked = [
        _seen_outside(op, output.data.shape) if runs else None for output in op["body"].outputs[1 + len(states) :]
    ]
    length = trips.item() if trips is not None and _never_stops_early(op["body"]) else None
    return [*states, *(None if each is None else (length, *each) for each in stacked)]


def never_breaks(loop: Op) -> bool:
    """Whether its trip count alone says how often it runs."""
    return (loop.input(1) is None or loop.inputs[1].uniform_value == 1) and _never_stops_early(loop["body"])


def _never_stops_early(body: Graph) -> bool:
    condition = body.outputs[0].data
    while copy := condition.made_by("Identity"):
        condition = copy.inputs[0]
    return condition is body.inputs[1] or condition.uniform_value == 1


def _scan_shapes(op: Op) -> list[PartialShape | None]:
    results = [_common(initial.shape, inner.shape) for initial, inner, _ in _carried(op)]
    scanned, stacked = op.inputs[len(results)].shape, op["body"].outputs[len(results) :]
    length = scanned[_scan_axes(op)[0]] if scanned else None
    for output, axis in zip(stacked, op.get("scan_output_axes") or [0] * len(stacked), strict=True):
        if (each := _seen_outside(op, output.data.shape)) is not None:
            axis %= len(each) + 1
            each = (*each[:axis], length, *each[axis:])
        results.append(each)
    return results


define("If", dtype=_body_types, shape=_if_shapes)
define("Loop", dtype=_body_types, shape=_loop_shapes)
define("Scan", dtype=_body_types, shape=_scan_shapes)
