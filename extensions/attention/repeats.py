"""Undoing a repetition along one axis: of the heads that a group shares, or of the angles that a pair shares."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

import mo

from ..common import RESHAPES, fixed, shape
from .shapes import permutation

_LONGEST_CHAIN = 16
_NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def without_repeats(build: mo.Builder, data: mo.Data, axis: int, times: int, is_tiled: bool = False) -> mo.Data | None:
    """`a b` of what visibly is `a a b b` along `axis`, or `a b a b` if tiled. The repetition is never computed."""
    try:
        return _Search(build, times, is_tiled).undone(data, axis)
    except mo.Unknown:
        return None


@dataclass(frozen=True)
class _Search:
    build: mo.Builder
    times: int
    is_tiled: bool
    steps_left: int = _LONGEST_CHAIN

    def undone(self, data: mo.Data, axis: int) -> mo.Data:
        sizes = shape(data)
        _require(self.steps_left and -len(sizes) <= axis < len(sizes))
        axis, size = axis % len(sizes), sizes[axis]
        if not isinstance(size, int) or size % self.times or not size:
            raise mo.Unknown
        if (values := data.value) is not None:
            kept = np.take(values, range(size // self.times) if self.is_tiled else range(0, size, self.times), axis)
            again = np.concatenate([kept] * self.times, axis) if self.is_tiled else kept.repeat(self.times, axis)
            _require(np.array_equal(again, values))
            return self.build.constant(kept, data.dtype)
        if (op := data.producer) is None or op.type not in _THROUGH:
            raise mo.Unknown
        result = (*sizes[:axis], size // self.times, *sizes[axis + 1 :])
        return _THROUGH[op.type](replace(self, steps_left=self.steps_left - 1), op, axis, result)

    def redone(self, op: mo.Op, axis: int, at: int = 0) -> mo.Data:
        """The op again, on its input `at` without the repeats."""
        inputs = [op.input(index) for index in range(len(op.inputs))]
        inputs[at] = self.undone(op.inputs[at], axis)
        return self.build.copy(op, inputs)[0]


def _require(condition: object) -> None:
    if not condition:
        raise mo.Unknown


def _elementwise(search: _Search, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    varying = [at for at, data in enumerate(op.inputs) if not set(shape(data)) <= {1}]
    _require(len(varying) == 1)
    return search.redone(op, axis - len(result), varying[0])


def _transpose(search: _Search, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    return search.redone(op, permutation(op)[axis])


def _reshape(search: _Search, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    before, count = shape(op.inputs[0]), result[axis]
    for at, size in enumerate(before):
        if math.prod(before[at + 1 :]) == math.prod(result[axis + 1 :]):
            if size == count * search.times:
                return search.build.reshape(search.undone(op.inputs[0], at), result)
            if at and before[at - 1 : at + 1] == ((search.times, count) if search.is_tiled else (count, search.times)):
                return search.build.reshape(search.undone(op.inputs[0], at - search.is_tiled), result)
    raise mo.Unknown


def _slice(search: _Search, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    axes = op.inputs[3].ints if op.input(3) else None
    _require(axes is not None and not {axis, axis - len(result)}.intersection(axes))
    return search.redone(op, axis)


def _gather(search: _Search, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    source, indices = op.inputs
    first, added = op["axis"] % len(shape(source)), len(shape(indices))
    if not first <= axis < first + added:
        return search.redone(op, axis if axis < first else axis - added + 1)
    fewer = search.undone(indices, axis - first)
    is_all = source.shape == result and added == 1 and fewer.ints == tuple(range(fixed(result[axis])))
    return source if is_all else search.build.Gather(source, fewer, axis=first)


def _gather_of_copies(search: _Search, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    """TorchScript's repeat_interleave spreads each element over a second axis, and lists the places."""
    spread, places = op.inputs[0].made_by("Expand"), op.inputs[1].value
    if spread is None or places is None or places.shape[1:] != (2,) or axis or op["batch_dims"]:
        raise mo.Unknown
    _require(spread.inputs[0].shape == (result[0], 1, *result[1:]))
    _require(search.undone(search.build.constant(places[:, 0]), 0).ints == tuple(range(len(places) // search.times)))
    return search.build.reshape(spread.inputs[0], result)


def _copies(search: _Search, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    source = op.inputs[0]
    if op.type == "Expand" and shape(source)[axis - len(result) :][:1] == (result[axis] * search.times,):
        return search.build.Expand(search.undone(source, axis - len(result)), search.build.sizes(result, [source]))
    _require(source.shape == result and (search.is_tiled or result[axis] == 1))
    _require(op.type != "Concat" or set(op.inputs) == {source})
    return source


def _resize(search: _Search, op: mo.Op, axis: int, result: mo.Shape) -> mo.Data:
    scales = [search.times if at == axis else 1 for at in range(len(result))]
    _require(all(op[name] == value for name, value in _NEAREST.items()) and not op.get("axes") and not search.is_tiled)
    _require(op.input(2) and np.array_equal(np.asarray(op.inputs[2].value), scales))
    return op.inputs[0]


_THROUGH: dict[str, Callable[[_Search, mo.Op, int, mo.Shape], mo.Data]] = {
    **dict.fromkeys(("Cos", "Sin", "Cast", "Mul", "Div"), _elementwise),
    **dict.fromkeys(RESHAPES, _reshape),
    **dict.fromkeys(("Concat", "Tile", "Expand"), _copies),
    "Transpose": _transpose,
    "Slice": _slice,
    "Gather": _gather,
    "GatherND": _gather_of_copies,
    "Resize": _resize,
}
