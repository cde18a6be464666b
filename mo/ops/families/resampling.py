"""Resizing and sampling images. Forms that ONNX's text and ONNX Runtime read differently are left to run time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mo.errors import ShapeError
from mo.graph import Dim, Op, dims
from mo.graph.tensor import Array
from mo.ops.axes import Axes, Changes, Labelling, Picked, leading
from mo.ops.operands import Unknown, elements, listed_axes, require, result_shape, shape
from mo.ops.orders import Order, renumbered
from mo.ops.record import PartialShape, Trait, define
from mo.ops.reference import by_reference

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda position: np.ceil(position - 0.5),
    "round_prefer_ceil": lambda position: np.floor(position + 0.5),
}


def _resize_shape(op: Op) -> PartialShape:
    x, axes = shape(op.inputs[0]), listed_axes(op, op.get("axes"))
    scales, sizes = op.input(2), op.input(3)
    found: list[Dim | None] = [None] * len(axes)
    if sizes is not None and sizes.shape == (len(axes),):
        if op["keep_aspect_ratio_policy"] == "stretch":
            found = elements(sizes)
    elif (
        scales
        and (factors := scales.value) is not None
        and op["coordinate_transformation_mode"] != "tf_crop_and_resize"
    ):
        if factors.shape != (len(axes),):
            raise ShapeError(f"{op} cannot take input {dims.show(x)}: {factors.size} scales for {len(axes)} axes")
        found = [_scaled(x[axis], factor) for axis, factor in zip(axes, factors.tolist(), strict=True)]
    resized = dict(zip(axes, found, strict=True))
    return tuple(resized.get(axis, size) for axis, size in enumerate(x))


def _scaled(size: Dim, factor: float) -> Dim | None:
    numerator, denominator = factor.as_integer_ratio()
    if isinstance(size, int):
        exact = size * numerator // denominator
        return exact if exact == int(np.float32(size) * np.float32(factor)) else None  # runtimes differ in precision
    return size * numerator // denominator if denominator <= 64 else None


def resized_axes(op: Op) -> set[int]:
    """Those that a Resize may change."""
    listed = listed_axes(op, op.get("axes"))
    if op["coordinate_transformation_mode"] == "tf_crop_and_resize":
        return set(listed)
    scales = op.input(2)
    if scales and (factors := scales.value) is not None and factors.size == len(listed):
        return {axis for axis, factor in zip(listed, factors.flat, strict=True) if factor != 1}
    return {axis for axis in listed if shape(op.inputs[0])[axis] != shape(op.output)[axis]}


def _resize_reordered(op: Op, order: Order) -> Changes | None:
    vectors = {at: dims.static(shape(data)) for at, data in enumerate(op.inputs) if at and data}
    if op.output.dtype is None or not all(sizes is not None and len(sizes) == 1 for sizes in vectors.values()):
        return None
    # Runtimes interpolate only behind a batch and a channel axis, and round integers differently in each layout.
    if op["mode"] != "nearest" and (resized_axes(op) & set(order[:2]) or not op.output.dtype.is_float):
        return None
    if op.get("axes"):
        return {"axes": renumbered(op["axes"], order)}
    picks = {1: Picked.in_both_halves(order), 2: Picked(order), 3: Picked(order)}
    return {at: picks[at] for at, sizes in vectors.items() if sizes == (len(picks[at].positions),)}


def _resize(op: Op, x: Array, roi: Array | None = None, scales: Array | None = None, _: Array | None = None) -> Array:
    shape, axes = result_shape(op), listed_axes(op, op.get("axes"))
    require(x.size and not op["antialias"] and op["coordinate_transformation_mode"] != "tf_crop_and_resize")
    require(op["mode"] == "nearest" or (x.dtype.kind == "f" and np.isfinite(x).all()))
    has_scales = scales is not None and scales.size
    require(scales is None or not has_scales or scales.shape == (len(axes),))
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
        near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
        far = a * (((distance - 5) * distance + 8) * distance - 4)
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


define(
    "Resize",
    Trait.EXACT_CONSTANTS,
    size_operands=[2, 3],
    float32_operands=[1, 2],
    shape=_resize_shape,
    axes=Axes(across=resized_axes, reordered=_resize_reordered),
    evaluate=_resize,
)
define(
    "GridSample",
    Trait.EXACT_CONSTANTS,
    exact_operands=[1],
    axes=Axes(lambda op: Labelling([leading(data) for data in op.inputs], [leading(op.output)])),
    evaluate=by_reference(1 << 12, lambda op, *operands: op["mode"] != "cubic" or op["padding_mode"] == "zeros"),
)


def _affine_grid_shape(op: Op) -> PartialShape:
    batch, _, *sizes = elements(op.inputs[1])
    return (batch, *sizes, len(sizes))


define("AffineGrid", size_operands=[1], shape=_affine_grid_shape, evaluate=by_reference(1 << 16))
