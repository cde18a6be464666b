"""Loops: trip limits, iterators, recurrences and the three kinds of output."""

from __future__ import annotations

import itertools

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import Array, working_type
from mo.back.tensorrt.evaluator.frame import Steps, ValueScope
from mo.back.tensorrt.evaluator.layer import CannotEvaluate, NetworkLayer, NetworkLoop, Use

# A wrong network may loop for ever, and verification has to end.
MAX_WHILE_ITERATIONS = 100_000


def run_loop(outer: ValueScope, loop: NetworkLoop) -> Steps[None]:
    """Run a loop to its end and store all its outputs in `outer`."""
    limits = {layer.api.kind.name: layer for layer in loop.layers("TRIP_LIMIT")}
    if not limits:
        raise CannotEvaluate("its loop has no trip limit")
    count = (yield from outer.read(limits["COUNT"], 0)).item() if "COUNT" in limits else None
    outputs, recurrences = loop.layers("LOOP_OUTPUT"), loop.layers("RECURRENCE")
    scans: dict[NetworkLayer, list[Array]] = {layer: [] for layer in outputs if layer.api.kind.name != "LAST_VALUE"}
    state = yield from _read_all(outer, recurrences, 0)
    borrowed: set[Use] = set()

    for iteration in itertools.count():
        frame = ValueScope(outer, loop, iteration, count, borrowed)
        for recurrence, value in zip(recurrences, state, strict=True):
            frame.store(recurrence.outputs[0], recurrence.outputs[0].accept(value))
        if count is not None and iteration >= count:
            break
        if "WHILE" in limits:
            if not (yield from frame.read(limits["WHILE"], 0)):
                break
            if iteration == MAX_WHILE_ITERATIONS:
                raise CannotEvaluate(f"its loop has not ended after {MAX_WHILE_ITERATIONS:,} iterations")
        for assertion in loop.assertions:
            yield frame, assertion
        for layer, items in scans.items():
            items.append((yield from frame.read(layer, 0)))
        following = yield from _read_all(frame, recurrences, 1)
        for recurrence, before, after in zip(recurrences, state, following, strict=True):
            if before.shape != after.shape:
                raise CannotEvaluate(f"{recurrence} changes shape from {list(before.shape)} to {list(after.shape)}")
        state = following

    for layer in outputs:
        result = yield from (
            _concatenate(outer, frame, layer, scans[layer]) if layer in scans else frame.read(layer, 0)
        )
        outer.store(layer.outputs[0], layer.outputs[0].accept(result))
    for use in borrowed:
        outer.release(use)


def iterate(frame: ValueScope, layer: NetworkLayer) -> Steps[Array]:
    """An iterator's slice for the iteration that `frame` stands for."""
    whole = np.moveaxis((yield from frame.read(layer, 0)), layer.api.axis, 0)
    if frame.shapes_only:
        return np.zeros(whole.shape[1:], whole.dtype)
    index = frame.iteration
    if layer.api.reverse:
        if frame.trip_count is None:
            raise CannotEvaluate("it counts back from the trip count, and its loop has none")
        index = frame.trip_count - 1 - index
    if not 0 <= index < len(whole):
        raise CannotEvaluate(f"it reads item {index} of {len(whole)}")
    return whole[index]


def _read_all(frame: ValueScope, layers: list[NetworkLayer], index: int) -> Steps[list[Array]]:
    values = []
    for layer in layers:
        values.append((yield from frame.read(layer, index)))
    return values


def _concatenate(outer: ValueScope, last: ValueScope, layer: NetworkLayer, items: list[Array]) -> Steps[Array]:
    length = (yield from outer.read(layer, 1)).item()
    reverse = layer.api.kind.name == "REVERSE"
    if length < len(items) or (reverse and length != len(items)):
        raise CannotEvaluate(f"{layer} has length {length} after {len(items)} iterations, which TensorRT leaves open")
    shape = items[0].shape if items else layer.input(0).shape
    if -1 in shape:
        last.shapes_only = True
        shape = (yield from last.read(layer, 0)).shape
    # What no iteration wrote is arbitrary, so it gets a value that no comparison will take for right.
    dtype = working_type(layer.outputs[0].dtype)
    arbitrary = np.nan if dtype.kind == "f" else True if dtype.kind == "b" else np.iinfo(dtype).max
    items = items + [np.full(shape, arbitrary, dtype)] * (length - len(items))
    stacked = np.stack(items) if items else np.empty((0, *shape), dtype)
    return np.moveaxis(stacked[::-1] if reverse else stacked, 0, layer.api.axis)
