"""Resize, one axis at a time. Forms that ONNX's text and ONNX Runtime read differently are left to run time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mo.graph import Op
from mo.graph.tensor import Array
from mo.ops.operands import Unknown
from mo.ops.shapes.movement import listed_axes
from mo.ops.values.table import require, result_shape, value_of

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda position: np.ceil(position - 0.5),
    "round_prefer_ceil": lambda position: np.floor(position + 0.5),
}


@value_of("Resize")
def _resize(op: Op, x: Array, roi: Array | None = None, scales: Array | None = None, _: Array | None = None) -> Array:
    shape, axes = result_shape(op), listed_axes(op, op.get("axes"))
    require(x.size and not op["antialias"] and op["coordinate_transformation_mode"] != "tf_crop_and_resize")
    require(op["mode"] == "nearest" or (x.dtype.kind == "f" and np.isfinite(x).all()))
    has_scales = scales is not None and scales.size
    factors = scales.tolist() if scales is not None and has_scales else [shape[axis] / x.shape[axis] for axis in axes]
    # Shrinking first keeps every step no larger than the input or the result.
    for factor, axis in sorted(zip(factors, axes, strict=True)):
        if factor == 1:
            continue
        size, count = x.shape[axis], shape[axis]
        require(size != count)
        if has_scales and (count == 1 or op["coordinate_transformation_mode"] == "align_corners"):
            require(size * factor == count)
        if op["mode"] == "nearest":
            single, double = (_nearest(op, size, count, kind(factor)) for kind in (np.float32, np.float64))
            require((single == double).all())  # or a tie is decided by the runtime's precision
            x = np.take(x, single, axis)
        else:
            x = _interpolated(op, x, axis, _positions(op, size, count, np.float64(factor)))
    return x


def _positions(op: Op, size: int, count: int, factor: np.floating[Any]) -> Array:
    """Where in the input each element of the result lies, in the precision of `factor`."""
    index = np.arange(count, dtype=factor.dtype)
    match op["coordinate_transformation_mode"]:
        case "asymmetric":
            return index / factor
        case "align_corners":
            return index * (size - 1) / max(count - 1, 1)
        case "pytorch_half_pixel" if count == 1:
            require(op["mode"] != "cubic")
            return index
        case "half_pixel" | "pytorch_half_pixel":
            return (index + 0.5) / factor - 0.5
        case "half_pixel_symmetric":
            return size / 2 * (1 - count / (factor * size)) + (index + 0.5) / factor - 0.5
    raise Unknown


def _nearest(op: Op, size: int, count: int, factor: np.floating[Any]) -> Array:
    positions = _positions(op, size, count, factor)
    off_tie = np.abs(2 * positions - np.rint(2 * positions))
    require(((off_tie == 0) | (off_tie > 1e-4)).all())  # runtimes give near-ties some slack
    return np.clip(_ROUNDINGS[op["nearest_mode"]](positions), 0, size - 1).astype(np.int64)


def _interpolated(op: Op, x: Array, axis: int, positions: Array) -> Array:
    is_cubic = op["mode"] == "cubic"
    neighbours = np.floor(positions).astype(np.int64) + (np.arange(-1, 3) if is_cubic else np.arange(2))[:, None]
    distance = np.abs(neighbours - positions)
    if is_cubic:
        a = op["cubic_coeff_a"]
        near, far = (
            ((a + 2) * distance - (a + 3)) * distance**2 + 1,
            a * (((distance - 5) * distance + 8) * distance - 4),
        )
        weights = np.where(distance <= 1, near, far)
    else:
        weights = 1 - distance
    inside = np.clip(neighbours, 0, x.shape[axis] - 1)
    if op["exclude_outside"]:
        weights = weights * (inside == neighbours)
        weights /= weights.sum(0)
    along_last = np.moveaxis(x, axis, -1)
    total = sum(along_last[..., indices] * weight for indices, weight in zip(inside, weights, strict=True))
    return np.moveaxis(np.asarray(total), -1, axis)
