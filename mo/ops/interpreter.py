"""Running a few ops on constants, those with bodies included, within a budget."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from mo.graph import Data, Graph, Op, Tensor, dtypes
from mo.ops.evaluation import Value, element_count, evaluate
from mo.ops.operands import MOST_NEW_ELEMENTS, Unknown, require
from mo.ops.record import record_of

_MOST_STEPS = 2000  # an op in a body takes two, and an iteration one more
_PASSES = 4  # one fold may handle this many times the elements of its constants, and of the largest new tensor
_CONTROL_FLOW = ("If", "Loop", "Scan")


def can_run(op: Op) -> bool:
    if op.type in _CONTROL_FLOW:
        return all(can_run(inner) for body in op.bodies for inner in body.ops)
    return not op.bodies and record_of(op).evaluate is not None


class Interpreter:
    """`run` raises `Unknown` when a result is best left to run time."""

    def __init__(self) -> None:
        self._values: dict[Data, Value] = {}
        self._steps_left = _MOST_STEPS
        self._elements_left = _PASSES * MOST_NEW_ELEMENTS

    def __getitem__(self, data: Data) -> Value:
        if data not in self._values:
            # A sparse tensor may stand for far more than the file holds.
            if (tensor := data.tensor) is None or (tensor.sparse is not None and tensor.size > MOST_NEW_ELEMENTS):
                raise Unknown
            self._values[data] = tensor
            self._elements_left += _PASSES * tensor.size
        return self._values[data]

    def run(self, op: Op) -> None:
        operands = [self[data] if data else None for data in op.inputs]
        if op.type == "If":
            results = self._call(op["then_branch" if _number(operands[0]) else "else_branch"], [])
        elif op.type == "Loop":
            results = self._loop(op, *operands)
        elif op.type == "Scan":
            results = self._scan(op, [self[data] for data in op.inputs])
        else:
            results = evaluate(op, operands)
        require(len(results) >= len(op.outputs))
        self._values.update(zip(op.outputs, results, strict=False))
        self._spend(op.outputs)

    def _call(self, body: Graph, arguments: Sequence[Value | None]) -> list[Value]:
        require(len(arguments) == len(body.inputs))
        self._values.update((data, x) for data, x in zip(body.inputs, arguments, strict=True) if x is not None)
        for op in body.ops:
            self.run(op)
            self._spend([data for data in op.inputs if data])
        self._spend([output.data for output in body.outputs])
        return [self[output.data] for output in body.outputs]

    def _spend(self, handled: Sequence[Data]) -> None:
        self._steps_left -= 1
        self._elements_left -= sum(element_count(self[data]) for data in handled)
        require(self._steps_left >= 0 and self._elements_left >= 0)

    def _loop(
        self, op: Op, trips: Value | None = None, start: Value | None = None, *initial: Value | None
    ) -> list[Value]:
        states = [self[data] for data in op.inputs[2:]]
        condition: Value = Tensor.of(True) if start is None else start
        rows = []
        for index in itertools.count() if trips is None else range(_number(trips)):
            if not _number(condition):
                require(start is not None)  # ONNX's text then ignores the body's condition, and ONNX Runtime does not
                break
            counter = Tensor.of(np.full((1,) * (op["body"].inputs[0].rank or 0), index), dtypes.INT64)
            condition, *results = self._call(op["body"], [counter, condition, *states])
            states = results[: len(initial)]
            rows.append(results[len(initial) :])
        return [*states, *(_stacked(column, 0) for column in zip(*rows, strict=True))]

    def _scan(self, op: Op, operands: list[Value]) -> list[Value]:
        count = op["num_scan_inputs"]
        states, scanned, rows = operands[:-count], [], []
        for index, x in enumerate(operands[-count:]):
            array, axis = _tensor(x).array, _setting(op, "scan_input_axes", index)
            require(-array.ndim <= axis < array.ndim)
            scanned.append(np.moveaxis(array, axis, 0)[:: -1 if _setting(op, "scan_input_directions", index) else 1])
        require(len({len(array) for array in scanned}) == 1)
        for step in range(len(scanned[0])):
            results = self._call(op["body"], [*states, *(Tensor.of(array[step, ...]) for array in scanned)])
            rows.append(results[len(states) :])
            states = results[: len(states)]
        for index, column in enumerate(zip(*rows, strict=True)):
            ordered = column[:: -1 if _setting(op, "scan_output_directions", index) else 1]
            states.append(_stacked(ordered, _setting(op, "scan_output_axes", index)))
        return states


def _setting(op: Op, name: str, index: int) -> int:
    listed = op.get(name, ())
    return listed[index] if index < len(listed) else 0


def _tensor(value: Value | None) -> Tensor:
    if not isinstance(value, Tensor):
        raise Unknown
    return value


def _number(value: Value | None) -> int:
    require(_tensor(value).size == 1)
    return int(_tensor(value).array.item())


def _stacked(values: Sequence[Value], axis: int) -> Tensor:
    arrays = [_tensor(value).array for value in values]
    require(len({array.shape for array in arrays}) == 1 and -arrays[0].ndim - 1 <= axis <= arrays[0].ndim)
    return Tensor.of(np.stack(arrays, axis))
