"""Softmax and its kin, computed as doubles."""

from __future__ import annotations

import math

import numpy as np

from mo.graph import Op
from mo.graph.tensor import Array
from mo.ops.axes import Axes, along
from mo.ops.families.reduction import log_sum_exp
from mo.ops.operands import axis_of, positions, require, trailing_axes
from mo.ops.record import Trait, define, same_as_input
from mo.ops.reference import by_reference


def _softmax_along(function: str, x: Array, axis: int) -> Array:
    require(x.size and -x.ndim <= axis < x.ndim)
    if function == "Hardmax":
        require((x == x).all())
        result = np.zeros_like(x)
        np.put_along_axis(result, x.argmax(axis, keepdims=True), 1, axis)
        return result
    shifted = x.astype(np.float64) - x.max(axis, keepdims=True)
    require((shifted == shifted).all())  # a row that is all masked is NaN to some runtimes, and zeros to others
    logarithm = shifted - log_sum_exp(shifted, axis)
    return logarithm if function == "LogSoftmax" else np.exp(logarithm)


def _softmax(op: Op, x: Array) -> Array:
    return _softmax_along(op.type, x, op["axis"])


_TRAITS = Trait.SOFTMAX | Trait.BOUNDED
define("Softmax LogSoftmax", _TRAITS, shape=same_as_input, axes=along("axis"), evaluate=_softmax)
define("Hardmax", _TRAITS | Trait.STEPS, shape=same_as_input, axes=along("axis"), evaluate=_softmax)


def _flattened_softmax(op: Op, x: Array) -> Array:
    rows = math.prod(x.shape[: axis_of(op, op["axis"], x.ndim)])
    return _softmax_along(op["function"], x.reshape(rows, x.size // max(rows, 1)), 1).reshape(x.shape)


define("mo::FlattenedSoftmax", shape=same_as_input, axes=Axes(across=trailing_axes), evaluate=_flattened_softmax)


def _has_plain_labels(op: Op, scores: Array, labels: Array, *_: Array | None) -> bool:
    return bool(((labels >= 0) | (labels == op.get("ignore_index"))).all())


define(
    "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
    index_operands={1: positions(0, 1)},
    evaluate=by_reference(1 << 16, _has_plain_labels),
)
