"""LSTM, GRU and RNN, as one loop whose tensors have an axis for the directions.

The inputs' share of the gates is one MatMul ahead of the loop.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mo.back.tensorrt.converters.control_flow import Loop
from mo.back.tensorrt.converters.matrices import product
from mo.back.tensorrt.converters.sources import count_up
from mo.back.tensorrt.layers import Layers, Operand
from mo.back.tensorrt.support import FLOATS, Objection, converts
from mo.graph import Data, Op, dtypes

_USUAL_ACTIVATIONS = {"LSTM": ("Sigmoid", "Tanh", "Tanh"), "GRU": ("Sigmoid", "Tanh"), "RNN": ("Tanh",)}
# Each with the defaults of the alpha and beta that it takes from the op's lists.
_ACTIVATIONS: dict[str, tuple[str, tuple[float, ...]]] = {
    "relu": ("RELU", ()),
    "tanh": ("TANH", ()),
    "sigmoid": ("SIGMOID", ()),
    "softsign": ("SOFTSIGN", ()),
    "softplus": ("SOFTPLUS", ()),
    "leakyrelu": ("LEAKY_RELU", (0.01,)),
    "thresholdedrelu": ("THRESHOLDED_RELU", (1.0,)),
    "elu": ("ELU", (1.0,)),
    "scaledtanh": ("SCALED_TANH", (1.0, 1.0)),
    "hardsigmoid": ("HARD_SIGMOID", (0.2, 0.5)),
}


def _activations(op: Op) -> list[tuple[str, dict[str, float]]]:
    lists = {name: iter(op.get(f"activation_{name}", ())) for name in ("alpha", "beta")}
    found = []
    for name in op.attrs.get("activations") or _USUAL_ACTIVATIONS[op.type] * 2:
        kind, defaults = _ACTIVATIONS[name.lower()]
        given = {key: next(lists[key], default) for key, default in zip(lists, defaults, strict=False)}
        found.append((kind, {"alpha": 1.0, "beta": 1.0} if kind == "SOFTPLUS" else given))
    return found


class _Cell:
    """The weights of some directions, and one step with them. A state is [directions, batch, width]."""

    def __init__(self, op: Op, net: Layers, directions: range) -> None:
        self.op, self.net, self.directions = op, net, directions
        self.width = net.shape(op.inputs[2])[2]
        self.gates = {"LSTM": 4, "GRU": 3, "RNN": 1}[op.type]
        self.functions = _activations(op)[directions[0] * len(_USUAL_ACTIVATIONS[op.type]) :]
        # A GRU's last recurrent bias may lie inside its reset gate, where it cannot join the others.
        self.resets_late = bool(op.get("linear_before_reset"))

    def own(self, x: Operand) -> Operand:
        """The part of it that is for these directions."""
        is_whole = self.net.shape(x)[0] == len(self.directions)
        return x if is_whole else self.net.slice_axis(x, 0, self.directions[0], 1)

    def weights(self, data: Data, first: int = 0, count: int | None = None) -> Operand:
        """The rows for `count` gates. A bias gets an axis for the batch."""
        start, size = first * self.width, (count or self.gates) * self.width
        if (values := data.value) is not None:
            rows = values[self.directions[0] : self.directions[-1] + 1, start : start + size]
        else:
            rows = self.net.slice_axis(self.own(data), 1, start, size)
        return self.net.reshape(rows, (len(self.directions), 1, size)) if len(self.net.shape(rows)) == 2 else rows

    def project(self, x: Operand) -> Operand:
        net, bias = self.net, self.op.input(3)
        y = product(net, x, self.weights(self.op.inputs[1]), transpose_b=True)
        if bias is None:
            return y
        own, recurrent = self.weights(bias), self.weights(bias, self.gates)
        if not self.resets_late:
            own = own.array + recurrent.array if bias.is_constant else net.binary("SUM", own, recurrent)
        return net.binary("SUM", y, own)

    def recur(self, hidden: Operand, first: int = 0, count: int | None = None) -> Operand:
        return product(self.net, hidden, self.weights(self.op.inputs[2], first, count), transpose_b=True)

    def gate(self, x: Operand, first: int, count: int = 1) -> Operand:
        return self.net.slice_axis(x, 2, first * self.width, count * self.width)

    def activate(self, index: int, x: Operand, clipped: bool = True) -> Operand:
        if clipped and (limit := self.op.get("clip")) is not None:
            x = self.net.activation("CLIP", x, alpha=-limit, beta=limit)
        kind, settings = self.functions[index]
        return self.net.activation(kind, x, **settings)

    def rnn(self, x: Operand, hidden: Operand) -> list[Operand]:
        return [self.activate(0, self.net.binary("SUM", x, self.recur(hidden)))]

    def gru(self, x: Operand, hidden: Operand) -> list[Operand]:
        binary, bias = self.net.binary, self.op.input(3)
        if self.resets_late:
            whole = binary("SUM", self.recur(hidden), self.weights(bias, 3)) if bias else self.recur(hidden)
        recurrent = self.gate(whole, 0, 2) if self.resets_late else self.recur(hidden, 0, 2)
        both = self.activate(0, binary("SUM", self.gate(x, 0, 2), recurrent))
        update, reset = self.gate(both, 0), self.gate(both, 1)
        if self.resets_late:
            remembered = binary("PROD", reset, self.gate(whole, 2))
        else:
            remembered = self.recur(binary("PROD", reset, hidden), 2, 1)
        new = self.activate(1, binary("SUM", self.gate(x, 2), remembered))
        return [binary("SUM", new, binary("PROD", update, binary("SUB", hidden, new)))]

    def lstm(self, x: Operand, hidden: Operand, memory: Operand) -> list[Operand]:
        binary, peepholes = self.net.binary, self.op.input(7)
        sums = binary("SUM", x, self.recur(hidden))

        def opening(index: int, seen: Operand) -> Operand:
            total = self.gate(sums, index)
            if peepholes:
                total = binary("SUM", total, binary("PROD", seen, self.weights(peepholes, index, 1)))
            return self.activate(0, total)

        admit = opening(0, memory)
        keep = binary("SUB", 1, admit) if self.op["input_forget"] else opening(2, memory)
        new = binary("SUM", binary("PROD", keep, memory), binary("PROD", admit, self.activate(1, self.gate(sums, 3))))
        return [binary("PROD", opening(1, new), self.activate(2, new, clipped=False)), new]


def _check(op: Op) -> Objection:
    unknown = [name for name in op.attrs.get("activations", ()) if name.lower() not in _ACTIVATIONS]
    return f"TensorRT has no activation {unknown[0]}" if unknown else None


@converts("LSTM", "GRU", "RNN", types=FLOATS, check=_check)
def recurrent(op: Op, net: Layers) -> list[Operand]:
    batch_first = op["layout"]
    x = net.transpose(op.inputs[0], (1, 0, 2)) if batch_first else op.inputs[0]
    count, each = 1 + (op["direction"] == "bidirectional"), len(_USUAL_ACTIVATIONS[op.type])
    functions = _activations(op)
    is_one_loop = count == 1 or functions[:each] == functions[each : 2 * each]
    runs = [_run(_Cell(op, net, some), x) for some in ([range(count)] if is_one_loop else [range(1), range(1, 2)])]
    results = []
    for index, data in enumerate(op.outputs):
        y = net.concat([run[index]() for run in runs], int(index == 0)) if data.user_count else None
        order = (2, 0, 1, 3) if index == 0 else (1, 0, 2)
        results.append(net.transpose(y, order) if batch_first and y is not None else y)
    return results


def _run(cell: _Cell, x: Operand) -> list[Callable[[], Operand]]:
    """A function for each of the op's results, so that those that nobody reads add no layers."""
    op, net = cell.op, cell.net
    steps, batch, _ = net.shape(x)
    sizes, loop, states = (len(cell.directions), batch, cell.width), Loop(net, steps), []
    initial_states = [op.input(5), op.input(6)] if op.type == "LSTM" else [op.input(5)]
    for given in initial_states:
        if given is None:
            first = net.expand(np.zeros((), net.dtype(x).numpy), sizes)
        else:
            first = cell.own(net.transpose(given, (1, 0, 2)) if op["layout"] else given)
        states.append(loop.state(first))
    backward = [direction == 1 or op["direction"] == "reverse" for direction in cell.directions]

    def each(*parts: Operand) -> Operand:
        """Of a [steps, 1, ...] for each direction, what they take in this iteration."""
        return net.concat([loop.each(part, 0, back) for part, back in zip(parts, backward, strict=True)], 0)

    projections = (_Cell(op, net, range(one, one + 1)).project(x) for one in cell.directions)
    item, live = each(*(net.reshape(y, (steps, 1, batch, cell.gates * cell.width)) for y in projections)), None
    if lengths := op.input(4):
        times = net.reshape(count_up(net, steps, dtypes.INT32), (steps, 1, 1, 1))
        live = each(*[net.binary("LESS", times, net.reshape(lengths, (*net.shape(lengths), 1)))] * len(backward))
    with net.scope():
        old = [net.known_as(state.get_output(0), sizes) for state in states]
        new = getattr(cell, op.type.lower())(item, *old)
        shown = new[0] if live is None else net.select(live, new[0], 0)
        for state, before, after in zip(states, old, new, strict=True):
            state.set_input(1, after if live is None else net.select(live, after, before))

    def last(state: Any) -> Callable[[], Operand]:
        return lambda: net.known_as(loop.last(state), sizes)

    def whole() -> Operand:
        parts = [net.slice_axis(net.known_as(shown, sizes), 0, at, 1) for at in range(len(backward))]
        stacks = [loop.stacked(part, 0, back) for part, back in zip(parts, backward, strict=True)]
        return net.known_as(net.concat(stacks, 1), (steps, *sizes))

    return [whole, *map(last, states)]
