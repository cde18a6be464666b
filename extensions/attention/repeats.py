"""Undoing a repetition along one axis: of the heads that a group shares, or of the angles that a pair shares."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

import mo

from ..common import RESHAPES, fixed, shape
from .shapes import permutation

_MAX_CHAIN = 16
_NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def without_repeats(build: mo.Builder, data: mo.Data, axis: int, times: int, is_tiled: bool = False) -> mo.Data | None:
    """`a b` of what visibly is `a a b b` along `axis`, or `a b a b` if tiled. The repetition is never computed."""
    try:
        return _RepeatRemover(build, times, is_tiled).without_repeats(data, axis)
    except mo.Unknown:
        return None


@dataclass(frozen=True)
class _RepeatRemover:
    """Walks back to the op that repeats, and rebuilds the ops after it on the tensor that was repeated."""

    build: mo.Builder
    times: int
    is_tiled: bool
    steps_left: int = _MAX_CHAIN

    def without_repeats(self, data: mo.Data, axis: int) -> mo.Data:
        sizes = shape(data)
        _require(self.steps_left and -len(sizes) <= axis < len(sizes))
        axis %= len(sizes)
        size = sizes[axis]
        if not isinstance(size, int) or size % self.times or not size:
            raise mo.Unknown
        if (values := data.value) is not None:
            if self.is_tiled:
                kept = np.take(values, range(size // self.times), axis)
                again = np.concatenate([kept] * self.times, axis)
            else:
                kept = np.take(values, range(0, size, self.times), axis)
                again = kept.repeat(self.times, axis)
            _require(np.array_equal(again, values))
            return self.build.constant(kept, data.dtype)
        if (op := data.producer) is None or op.type not in _HANDLERS:
            raise mo.Unknown
        result = (*sizes[:axis], size // self.times, *sizes[axis + 1 :])
        return _HANDLERS[op.type](replace(self, steps_left=self.steps_left - 1), op, axis, result)

    def rebuilt(self, op: mo.Op, axis: int, at: int = 0) -> mo.Data:
        """The op again, on its input `at` without the repeats."""
        inputs = [op.input(index) for index in range(len(op.inputs))]
        inputs[at] = self.without_repeats(op.inputs[at], axis)
        return self.build.copy(op, inputs)[0]


def _require(condition: object) -> None:
    if not condition:
        raise mo.Unknown


def _elementwise(remover: _RepeatRemover, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    varying = [at for at, data in enumerate(op.inputs) if not set(shape(data)) <= {1}]
    _require(len(varying) == 1)
    return remover.rebuilt(op, axis - len(result), varying[0])


def _transpose(remover: _RepeatRemover, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    return remover.rebuilt(op, permutation(op)[axis])


def _reshape(remover: _RepeatRemover, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    """The repeated axis is one of the input's too, or was merged from an axis of originals and one of copies."""
    source = op.inputs[0]
    before = shape(source)
    count = result[axis]
    merged = (remover.times, count) if remover.is_tiled else (count, remover.times)
    for at, size in enumerate(before):
        if math.prod(before[at + 1 :]) != math.prod(result[axis + 1 :]):
            continue
        if size == count * remover.times:
            return remover.build.reshape(remover.without_repeats(source, at), result)
        if at and before[at - 1 : at + 1] == merged:
            axis_of_copies = at - 1 if remover.is_tiled else at
            return remover.build.reshape(remover.without_repeats(source, axis_of_copies), result)
    raise mo.Unknown


def _slice(remover: _RepeatRemover, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    axes = op.inputs[3].ints if op.input(3) else None
    _require(axes is not None and not {axis, axis - len(result)}.intersection(axes))
    return remover.rebuilt(op, axis)


def _gather(remover: _RepeatRemover, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    source, indices = op.inputs
    first = op["axis"] % len(shape(source))  # the indices' axes take the place of this one
    added = len(shape(indices))
    if not first <= axis < first + added:
        return remover.rebuilt(op, axis if axis < first else axis - added + 1)
    fewer = remover.without_repeats(indices, axis - first)
    is_all = source.shape == result and added == 1 and fewer.ints == tuple(range(fixed(result[axis])))
    return source if is_all else remover.build.Gather(source, fewer, axis=first)


def _gather_of_copies(remover: _RepeatRemover, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    """TorchScript's repeat_interleave copies each element along a second axis, and gathers the copies."""
    expand = op.inputs[0].made_by("Expand")
    indices = op.inputs[1].value
    if expand is None or indices is None or indices.shape[1:] != (2,) or axis or op["batch_dims"]:
        raise mo.Unknown
    _require(expand.inputs[0].shape == (result[0], 1, *result[1:]))
    _require(
        remover.without_repeats(remover.build.constant(indices[:, 0]), 0).ints
        == tuple(range(len(indices) // remover.times))
    )
    return remover.build.reshape(expand.inputs[0], result)


def _copies(remover: _RepeatRemover, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    source = op.inputs[0]
    if op.type == "Expand" and shape(source)[axis - len(result) :][:1] == (result[axis] * remover.times,):
        return remover.build.Expand(
            remover.without_repeats(source, axis - len(result)), remover.build.sizes(result, [source])
        )
    _require(source.shape == result and (remover.is_tiled or result[axis] == 1))
    _require(op.type != "Concat" or set(op.inputs) == {source})
    return source


def _resize(remover: _RepeatRemover, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    scales = [remover.times if at == axis else 1 for at in range(len(result))]
    _require(all(op[name] == value for name, value in _NEAREST.items()) and not op.get("axes") and not remover.is_tiled)
    _require(op.input(2) and np.array_equal(np.asarray(op.inputs[2].value), scales))
    return op.inputs[0]


# Each takes an op, the repeated axis of its result, and the shape of that result without the repeats.
_HANDLERS: dict[str, Callable[[_RepeatRemover, mo.Op, int, mo.Shape], mo.Data]] = {
    **dict.fromkeys(("Cos", "Sin", "Cast", "Mul", "Div"), _elementwise),
    **dict.fromkeys(RESHAPES, _reshape),
    **dict.fromkeys(("Concat", "Tile", "Expand"), _copies),
    "Transpose": _transpose,
    "Slice": _slice,
    "Gather": _gather,
    "GatherND": _gather_of_copies,
    "Resize": _resize,
}
