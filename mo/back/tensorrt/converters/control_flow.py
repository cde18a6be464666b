"""If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mo.back.tensorrt.conversion import convert_scope
from mo.back.tensorrt.layers import ITensor, Layers, Operand
from mo.back.tensorrt.support import MOVABLE, Objection, converts, too_dynamic
from mo.graph import Data, Dim, Graph, Op, dims, dtypes
from mo.ops.families.control_flow import never_breaks


class Loop:
    """A TensorRT loop, whose layers get names as all others do."""

    def __init__(self, net: Layers, count: Dim | None = None) -> None:
        self._net, self._loop, self._count = net, net.network.add_loop(), count
        if count is not None:
            self._add("trip_limit", net.size(count, dtypes.INT32), net.trt.TripLimit.COUNT)

    def _add(self, kind: str, x: Operand, *arguments: Any) -> Any:
        return self._net.named(getattr(self._loop, f"add_{kind}")(self._net.tensor(x), *arguments))

    def run_while(self, condition: Operand) -> None:
        self._add("trip_limit", condition, self._net.trt.TripLimit.WHILE)

    def state(self, initial: Operand) -> Any:
        """A layer whose result is the state. Its second input is the next one."""
        return self._add("recurrence", initial)

    def each(self, x: Operand, axis: int = 0, backward: bool = False) -> ITensor:
        return self._add("iterator", x, axis, backward).get_output(0)

    def last(self, state: Any) -> ITensor:
        return self._add("loop_output", state.get_output(0), self._net.trt.LoopOutput.LAST_VALUE).get_output(0)

    def stacked(self, x: Operand, axis: int = 0, backward: bool = False) -> ITensor:
        assert self._count is not None
        kinds = self._net.trt.LoopOutput
        layer = self._add("loop_output", x, kinds.REVERSE if backward else kinds.CONCATENATE, axis)
        layer.set_input(1, self._net.tensor(self._net.size(self._count, dtypes.INT32)))
        return layer.get_output(0)


def _run(net: Layers, body: Graph, arguments: Sequence[Operand]) -> list[ITensor]:
    for data, argument in zip(body.inputs, arguments, strict=True):
        net.define(data, argument)
    convert_scope(body, net)
    return [net.tensor(output.data) for output in body.outputs]


def _check_types(op: Op) -> Objection:
    for data in (*op.inputs, *op.outputs):
        if data.dtype is not None and data.dtype not in MOVABLE:
            return f"its layer does not take {data.dtype}"
    return None


def _check_if(op: Op) -> Objection:
    for yes, no in zip(op["then_branch"].outputs, op["else_branch"].outputs, strict=True):
        if None not in (ranks := {yes.data.rank, no.data.rank}) and len(ranks) > 1:
            return too_dynamic(
                "its branches give results of different ranks, and which is taken is known only at run time"
            )
    return _check_types(op)


def _must_select(op: Op, net: Layers) -> bool:
    """Whether to compute both branches and choose afterwards. A loop that was not meant to run might never end."""
    if net.edition.has_nested_dynamic_conditionals or op.graph.owner is None or op.graph.owner.type != "If":
        return False
    pairs = list(zip(*([end.data.shape for end in body.outputs] for body in op.bodies), strict=True))
    loops = any(inner.type == "Loop" for body in op.bodies for inner in body.walk())
    return not loops and all(a == b for a, b in pairs) and any(dims.static(a) is None for a, _ in pairs)


@converts("If", check=_check_if)
def conditional(op: Op, net: Layers) -> list[Operand]:
    if _must_select(op, net):
        pairs = zip(_run(net, op["then_branch"], []), _run(net, op["else_branch"], []), strict=True)
        return [net.select(net.reshape(op.inputs[0], ()), *pair) for pair in pairs]
    made = net.network.add_if_conditional()
    net.named(made.set_condition(net.tensor(net.reshape(op.inputs[0], ()))))
    # Only what follows from these inputs is left out when its branch is not taken.
    captured = dict.fromkeys(x for body in op.bodies for x in body.captures() if x.symbolic is None)
    inputs = {data: net.named(made.add_input(net.tensor(data))).get_output(0) for data in captured}
    branches = []
    for body in (op["then_branch"], op["else_branch"]):
        with net.scope():
            for data, tensor in inputs.items():
                net.define(data, tensor)
            results = _run(net, body, [])
            # The builder fails on a branch that gives one tensor twice.
            branches.append([net.add("identity", y) if y in results[:at] else y for at, y in enumerate(results)])
    return [net.named(made.add_output(*pair)).get_output(0) for pair in zip(*branches, strict=True)]


def _check_states(op: Op, initial: Sequence[Data], inner: Sequence[Data]) -> Objection:
    if any(first.shape != each.shape for first, each in zip(initial, inner, strict=False)):
        return "a value that it carries may change shape, which TensorRT's loops do not allow"
    return _check_types(op)


def _check_loop(op: Op) -> Objection:
    stacks = any(data.user_count for data in op.outputs[len(op.inputs[2:]) :])
    if stacks and not (op.input(0) and never_breaks(op)):
        return "it stacks results, and how many is known only when it ends"
    return _check_states(op, op.inputs[2:], op["body"].inputs[2:])


@converts("Loop", check=_check_loop)
def loop(op: Op, net: Layers) -> list[Operand]:
    body, trips = op["body"], op.input(0)
    is_counted = trips is not None and never_breaks(op)
    made = Loop(net, dims.maximum(net.elements(op.inputs[0])[0], 0) if is_counted else None)
    index, states = made.state(np.int64(0)), [made.state(x) for x in op.inputs[2:]]
    onward = None if is_counted else made.state(net.reshape(op.input(1) or np.array(True), ()))
    with net.scope():
        count = index.get_output(0)
        index.set_input(1, net.binary("SUM", count, 1))
        leading = zip((count, np.array(True)), body.inputs, strict=False)
        arguments = [net.reshape(x, (1,) * (data.rank or 0)) for x, data in leading]
        condition, *results = _run(net, body, [*arguments, *(state.get_output(0) for state in states)])
        if onward is not None:
            onward.set_input(1, net.tensor(net.reshape(condition, ())))
            in_time = [net.binary("LESS", count, net.reshape(trips, ()))] if trips else []
            made.run_while(net.binary("AND", onward.get_output(0), *in_time) if trips else onward.get_output(0))
    for state, result in zip(states, results, strict=False):
        state.set_input(1, result)
    stacks = list(zip(op.outputs, results, strict=False))[len(states) :]
    return [*map(made.last, states), *(made.stacked(x) if data.user_count else None for data, x in stacks)]


def _check_scan(op: Op) -> Objection:
    return _check_states(op, op.inputs[: -op["num_scan_inputs"]], op["body"].inputs)


@converts("Scan", check=_check_scan)
def scan(op: Op, net: Layers) -> list[Operand]:
    def ways(side: str, ranks: list[int]) -> list[tuple[int, bool]]:
        axes, directions = (op.get(f"scan_{side}_{what}") or [0] * len(ranks) for what in ("axes", "directions"))
        return [(axis % rank, bool(back)) for axis, rank, back in zip(axes, ranks, directions, strict=True)]

    initial, scanned = op.inputs[: -op["num_scan_inputs"]], op.inputs[-op["num_scan_inputs"] :]
    reading = ways("input", [len(net.shape(x)) for x in scanned])
    made = Loop(net, net.shape(scanned[0])[reading[0][0]])
    states = [made.state(x) for x in initial]
    items = [made.each(x, *way) for x, way in zip(scanned, reading, strict=True)]
    with net.scope():
        results = _run(net, op["body"], [*(state.get_output(0) for state in states), *items])
    for state, result in zip(states, results, strict=False):
        state.set_input(1, result)
    stacks = results[len(states) :]
    writing = ways("output", [len(x.shape) + 1 for x in stacks])
    return [*map(made.last, states), *(made.stacked(x, *way) for x, way in zip(stacks, writing, strict=True))]
