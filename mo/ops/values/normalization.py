"""Softmax and the normalizations, computed as doubles."""

from __future__ import annotations

import math

import numpy as np

from mo.graph import Op
from mo.graph.tensor import Array
from mo.ops import families
from mo.ops.operands import axis_of
from mo.ops.values.reduction import log_sum_exp
from mo.ops.values.table import MOST_NEW_ELEMENTS, require, value_of


def _softmax_along(function: str, x: Array, axis: int) -> Array:
    if function == "Hardmax":
        require((x == x).all())
        result = np.zeros_like(x)
        np.put_along_axis(result, x.argmax(axis, keepdims=True), 1, axis)
        return result
    shifted = x.astype(np.float64) - x.max(axis, keepdims=True)
    require((shifted == shifted).all())  # a row that is all masked is NaN to some runtimes, and zeros to others
    logarithm = shifted - log_sum_exp(shifted, axis)
    return logarithm if function == "LogSoftmax" else np.exp(logarithm)


@value_of(*families.SOFTMAXES)
def _softmax(op: Op, x: Array) -> Array:
    return _softmax_along(op.type, x, op["axis"])


@value_of("mo::FlattenedSoftmax")
def _flattened_softmax(op: Op, x: Array) -> Array:
    rows = math.prod(x.shape[: axis_of(op, op["axis"], x.ndim)])
    return _softmax_along(op["function"], x.reshape(rows, -1), 1).reshape(x.shape)


def _standardized(x: Array, axes: tuple[int, ...], epsilon: float) -> list[Array]:
    """The standardized tensor, its mean, and the reciprocal of its deviation."""
    x = x.astype(np.float64)
    mean, inverse = x.mean(axes, keepdims=True), 1 / np.sqrt(x.var(axes, keepdims=True) + epsilon)
    return [(x - mean) * inverse, mean, inverse]


def _trailing_axes(op: Op, x: Array) -> tuple[int, ...]:
    return tuple(range(axis_of(op, op["axis"], x.ndim), x.ndim))


def _per_channel(values: Array, x: Array) -> Array:
    require(values.shape == x.shape[1:2])
    return values.astype(np.float64).reshape(-1, *[1] * (x.ndim - 2))


@value_of("mo::Standardize")
def _standardize(op: Op, x: Array) -> Array:
    return _standardized(x, op["axes"], op["epsilon"])[0]


@value_of("LayerNormalization")
def _layer_normalization(op: Op, x: Array, scale: Array, bias: Array | None = None) -> list[Array]:
    y, *statistics = _standardized(x, _trailing_axes(op, x), op["epsilon"])
    return [y * scale + (0 if bias is None else bias), *statistics]


@value_of("RMSNormalization")
def _rms_normalization(op: Op, x: Array, scale: Array) -> Array:
    mean_square = np.square(x, dtype=np.float64).mean(_trailing_axes(op, x), keepdims=True)
    return x / np.sqrt(mean_square + op["epsilon"]) * scale


@value_of("GroupNormalization", "InstanceNormalization")
def _group_normalization(op: Op, x: Array, scale: Array, bias: Array) -> Array:
    groups = x.reshape(len(x), op.get("num_groups", x.shape[1]), -1)
    y = _standardized(groups, (2,), op["epsilon"])[0].reshape(x.shape)
    return y * _per_channel(scale, x) + _per_channel(bias, x)


@value_of("BatchNormalization")
def _batch_normalization(op: Op, x: Array, *parameters: Array) -> Array:
    require(not op["training_mode"])
    scale, bias, mean, variance = (_per_channel(values, x) for values in parameters)
    return (x - mean) / np.sqrt(variance + op["epsilon"]) * scale + bias


@value_of("MeanVarianceNormalization")
def _mean_variance_normalization(op: Op, x: Array) -> Array:
    y, _, inverse = _standardized(x, op["axes"], 0)
    require(op["epsilon"] * inverse.max() < 1e-6)  # runtimes differ on where epsilon goes
    return y


@value_of("LpNormalization")
def _lp_normalization(op: Op, x: Array) -> Array:
    require(op["p"] in (1, 2))
    norm = np.linalg.norm(x.astype(np.float64), op["p"], op["axis"], keepdims=True)
    return np.where(norm == 0, 0, x / norm)


@value_of("LRN")
def _local_response_normalization(op: Op, x: Array) -> Array:
    size = op["size"]
    require(size % 2 and x.size * size <= 4 * MOST_NEW_ELEMENTS)
    squares = np.pad(np.square(x, dtype=np.float64), [(0, 0), (size // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    nearby = np.lib.stride_tricks.sliding_window_view(squares, size, 1).sum(-1)
    return x / (op["bias"] + op["alpha"] / size * nearby) ** op["beta"]
