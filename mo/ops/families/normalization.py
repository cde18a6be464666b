"""The normalizations, computed as doubles."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mo.graph import DType, Op, dtypes
from mo.graph.tensor import Array
from mo.ops.axes import BY_SAMPLE, Axes, Changes, Labelling, along, broadcast_labels, named_axes, numbered
from mo.ops.operands import MOST_NEW_ELEMENTS, axis_of, can_broadcast, require, shape, trailing_axes
from mo.ops.orders import Order, renumbered
from mo.ops.record import PartialShape, Trait, define, same_as_input


def _define_norm(
    op_type: str, axes: Axes, evaluate: Callable[..., Any], traits: Trait = Trait.NONE, **parts: Any
) -> None:
    parts.setdefault("shape", same_as_input)
    define(op_type, Trait.NORMALIZATION | Trait.BOUNDED | traits, axes=axes, evaluate=evaluate, **parts)


def _standardized(x: Array, axes: tuple[int, ...], epsilon: float) -> list[Array]:
    """The standardized tensor, its mean, and the reciprocal of its deviation."""
    require(x.size and len(set(axes)) == len(axes))
    x = x.astype(np.float64)
    mean, inverse = x.mean(axes, keepdims=True), 1 / np.sqrt(x.var(axes, keepdims=True) + epsilon)
    return [(x - mean) * inverse, mean, inverse]


def _per_channel(values: Array, x: Array) -> Array:
    require(values.shape == x.shape[1:2])
    return values.astype(np.float64).reshape(-1, *[1] * (x.ndim - 2))


def _mean_variance_normalization(op: Op, x: Array) -> Array:
    y, _, inverse = _standardized(x, _listed(op), 0)
    require(op["epsilon"] * inverse.max() < 1e-6)  # runtimes differ on where epsilon goes
    return y


def _listed(op: Op) -> tuple[int, ...]:
    return tuple(named_axes(op, "axes", len(shape(op.inputs[0]))))


_define_norm(
    "mo::Standardize",
    Axes(across=_listed, reordered=lambda op, order: {"axes": sorted(renumbered(_listed(op), order))}),
    lambda op, x: _standardized(x, _listed(op), op["epsilon"])[0],
)
_define_norm("MeanVarianceNormalization", Axes(across=_listed), _mean_variance_normalization, shape=None)


def _layer_labels(op: Op) -> Labelling:
    normalized = trailing_axes(op)
    return broadcast_labels(op, (*range(normalized[0]), *[None] * len(normalized)))


def _layer_reordered(op: Op, order: Order) -> Changes | None:
    return None if any(x and len(shape(x)) > len(trailing_axes(op)) for x in op.inputs[1:]) else {}


def _layer_types(op: Op) -> list[DType | None]:
    statistics = dtypes.from_code(op["stash_type"])
    # ONNX Runtime's own op, from before opset 17, lets the scale have another type, which the result then takes.
    return [op.inputs[1].dtype or op.inputs[0].dtype, statistics, statistics]


def _layer_shapes(op: Op) -> list[PartialShape | None]:
    x = shape(op.inputs[0])
    kept = x[: op["axis"]]
    statistics = (*kept, *(1,) * (len(x) - len(kept)))
    return [x, statistics, statistics]


def _layer_normalization(op: Op, x: Array, scale: Array, bias: Array | None = None) -> list[Array]:
    require(can_broadcast(scale, x.shape) and (bias is None or can_broadcast(bias, x.shape)))
    y, *statistics = _standardized(x, trailing_axes(op), op["epsilon"])
    return [y * scale + (0 if bias is None else bias), *statistics]


def _rms_normalization(op: Op, x: Array, scale: Array) -> Array:
    require(can_broadcast(scale, x.shape))
    mean_square = np.square(x, dtype=np.float64).mean(trailing_axes(op), keepdims=True)
    return x / np.sqrt(mean_square + op["epsilon"]) * scale


_LAYER_AXES = Axes(_layer_labels, reordered=_layer_reordered, broadcasts=True)
_define_norm("LayerNormalization", _LAYER_AXES, _layer_normalization, dtype=_layer_types, shape=_layer_shapes)
_define_norm("RMSNormalization", _LAYER_AXES, _rms_normalization)


def _group_normalization(op: Op, x: Array, scale: Array, bias: Array) -> Array:
    require(x.size and x.ndim >= 2 and (count := op.get("num_groups", x.shape[1])) > 0 and not x.shape[1] % count)
    groups = x.reshape(len(x), count, -1)
    y = _standardized(groups, (2,), op["epsilon"])[0].reshape(x.shape)
    return y * _per_channel(scale, x) + _per_channel(bias, x)


_define_norm("GroupNormalization", BY_SAMPLE, _group_normalization, Trait.EXACT_CONSTANTS)
_define_norm("InstanceNormalization", BY_SAMPLE, _group_normalization)


def _batch_shapes(op: Op) -> list[PartialShape | None]:
    return [op.inputs[0].shape, op.inputs[3].shape, op.inputs[4].shape]


def _batch_normalization(op: Op, x: Array, *parameters: Array) -> Array:
    require(not op["training_mode"])
    scale, bias, mean, variance = (_per_channel(values, x) for values in parameters)
    return (x - mean) / np.sqrt(variance + op["epsilon"]) * scale + bias


_BATCH_AXES = Axes(across=lambda op: numbered(op.inputs[0]) if op["training_mode"] else [1])
_define_norm("BatchNormalization", _BATCH_AXES, _batch_normalization, Trait.DIVIDES, shape=_batch_shapes)


def _lp_normalization(op: Op, x: Array) -> Array:
    require(op["p"] in (1, 2))
    norm = np.linalg.norm(x.astype(np.float64), op["p"], axis_of(op, op["axis"], x.ndim), keepdims=True)
    return np.where(norm == 0, 0, x / norm)


def _local_response_normalization(op: Op, x: Array) -> Array:
    size = op["size"]
    require(size % 2 and x.ndim >= 2 and 0 < x.size * size <= 4 * MOST_NEW_ELEMENTS)
    squares = np.pad(np.square(x, dtype=np.float64), [(0, 0), (size // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    nearby = np.lib.stride_tricks.sliding_window_view(squares, size, 1).sum(-1)
    return x / (op["bias"] + op["alpha"] / size * nearby) ** op["beta"]


_define_norm("LpNormalization", along("axis"), _lp_normalization)
_define_norm("LRN", BY_SAMPLE, _local_response_normalization)
