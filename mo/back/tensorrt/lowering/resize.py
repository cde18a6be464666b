"""Resize in every mode, one axis at a time: gather each output's neighbours, weigh them and add them up.

The coordinates are computed by ops, so that lengths may be dynamic. Where they are not, those ops fold.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mo.back.lowering.pieces import cast, clamp, dtype, fixed, in_float32, iota, padded_rank, scalar, within
from mo.back.tensorrt.converters.sampling import given_sizes
from mo.back.tensorrt.support import lowering_of
from mo.graph import Data, Op, dtypes
from mo.ops.operands import Unknown, listed_axes, require, shape
from mo.transform import Builder


@dataclass(frozen=True)
class _Axis:
    """All are float32, and all but `outputs` scalars."""

    index: int
    length: Data
    new_length: Data
    outputs: Data  # 0, 1, ... up to the new length
    scale: Data
    crop: tuple[Data, Data] | None


@lowering_of("Resize")
def _resize(op: Op, build: Builder) -> Data | None:
    x = op.inputs[0]
    if op["mode"] != "nearest":
        if not dtype(x).is_float:  # runtimes differ on how the result is rounded
            return None
        x = in_float32(build, x)
    is_inside = None
    for axis in _changed_axes(op, build):
        places, last = _source_places(op, build, axis), build.Sub(axis.length, 1)
        if op["mode"] == "nearest":
            nearest = clamp(build, _rounded(build, places, op["nearest_mode"]), 0, last)
            x = build.Gather(x, cast(build, nearest, dtypes.INT32), axis=axis.index)
        else:
            x = _interpolated(op, build, x, axis, places)
        if axis.crop:
            inside = padded_rank(build, within(build, places, 0, last), len(shape(x)) - 1 - axis.index)
            is_inside = inside if is_inside is None else build.And(is_inside, inside)
    if is_inside is not None:
        x = build.Where(is_inside, x, op["extrapolation_value"])
    return cast(build, x, dtype(op.output))


def _changed_axes(op: Op, build: Builder) -> list[_Axis]:
    x, before, after = op.inputs[0], shape(op.inputs[0]), shape(op.output)
    axes = listed_axes(op, op.get("axes") or None)
    crops = op["coordinate_transformation_mode"] == "tf_crop_and_resize"
    roi, found = op.input(1), []
    scales = _scales(op, build, axes)
    for at, axis in enumerate(axes):
        scale, crop = scales[at], None
        if crops and roi is not None:
            start, end = (_element(build, roi, index) for index in (at, len(axes) + at))
            crop = None if (start.uniform_value, end.uniform_value) == (0, 1) else (start, end)
        if before[axis] == after[axis] and scale.uniform_value == 1 and crop is None:
            continue
        length = cast(build, scalar(build, before[axis], x), dtypes.FLOAT32)
        try:
            count = scalar(build, after[axis], x)
            outputs = iota(build, after[axis], x)
        except Unknown:  # the new length is no function of the input's dims alone
            count = _new_length(op, build, at, build.Mul(length, scale), crop is not None)
            outputs = build.Range(build.constant(0), count, 1)
        new_length, outputs = cast(build, count, dtypes.FLOAT32), cast(build, outputs, dtypes.FLOAT32)
        found.append(_Axis(axis, length, new_length, outputs, scale, crop))
    return found


def _new_length(op: Op, build: Builder, at: int, scaled: Data, is_cropped: bool) -> Data:
    if (sizes := given_sizes(op)) is None:
        require(not is_cropped)  # runtimes differ on whether the crop counts
        return cast(build, scaled, dtypes.INT64)
    if op["keep_aspect_ratio_policy"] == "stretch":
        return build.Gather(sizes, at)
    return cast(build, build.Add(scaled, 0.5), dtypes.INT64)


def _element(build: Builder, vector: Data, index: int) -> Data:
    if vector.value is not None:
        return build.constant(vector.value[index], dtypes.FLOAT32)
    return cast(build, build.Gather(vector, index), dtypes.FLOAT32)


def _scales(op: Op, build: Builder, axes: tuple[int, ...]) -> list[Data]:
    x, sizes = op.inputs[0], given_sizes(op)
    if sizes is None:
        return [_element(build, op.inputs[2], at) for at in range(len(axes))]
    before, policy = [shape(x)[axis] for axis in axes], op["keep_aspect_ratio_policy"]
    if policy != "stretch":
        require(sizes.ints is not None)
        ratios = np.array(sizes.ints, np.float32) / np.array(fixed(before), np.float32)
        return [build.constant(ratios.min() if policy == "not_larger" else ratios.max())] * len(axes)
    scales = []
    for at, (old, new) in enumerate(zip(before, (shape(op.output)[axis] for axis in axes), strict=True)):
        if old == new:
            scales.append(build.constant(1.0))
        elif isinstance(old, int) and isinstance(new, int):
            scales.append(build.constant(new / old))
        else:
            scales.append(build.Div(_element(build, sizes, at), cast(build, scalar(build, old, x), dtypes.FLOAT32)))
    return scales


def _source_places(op: Op, build: Builder, axis: _Axis) -> Data:
    """Where in the input each output lies."""
    mode, outputs = op["coordinate_transformation_mode"], axis.outputs
    is_single = build.Less(axis.new_length, 2)
    if mode in ("align_corners", "tf_crop_and_resize"):
        start, end = axis.crop or (build.constant(0.0), build.constant(1.0))
        last = build.Sub(axis.length, 1)
        stretched = build.Mul(build.Mul(outputs, build.Sub(end, start)), last)
        places = build.Div(stretched, build.Max(build.Sub(axis.new_length, 1), 1))
        if mode == "align_corners":
            return places
        middle = build.Mul(build.Mul(build.Add(start, end), 0.5), last)
        return build.Where(is_single, middle, build.Add(build.Mul(start, last), places))
    if mode == "asymmetric":
        return build.Div(outputs, axis.scale)
    centres = build.Div(build.Add(outputs, 0.5), axis.scale)
    if mode == "tf_half_pixel_for_nn":
        return centres
    if mode == "half_pixel_symmetric":
        kept = build.Div(axis.new_length, build.Mul(axis.scale, axis.length))
        centres = build.Add(build.Mul(build.Mul(axis.length, 0.5), build.Sub(1, kept)), centres)
    places = build.Sub(centres, 0.5)
    return build.Where(is_single, 0, places) if mode == "pytorch_half_pixel" else places


def _rounded(build: Builder, places: Data, mode: str) -> Data:
    if mode == "round_prefer_floor":
        return build.Ceil(build.Sub(places, 0.5))
    if mode == "round_prefer_ceil":
        return build.Floor(build.Add(places, 0.5))
    return build.op(mode.capitalize(), places)


def _interpolated(op: Op, build: Builder, x: Data, axis: _Axis, places: Data) -> Data:
    narrowing = 1.0  # antialiasing stretches the filter by its inverse
    if op["antialias"]:
        if (scale := axis.scale.uniform_value) is None:
            raise Unknown
        narrowing = min(scale, 1)
    reach = math.ceil((2 if op["mode"] == "cubic" else 1) / narrowing)
    places, last = padded_rank(build, places, 1), build.Sub(axis.length, 1)
    taps = build.Add(build.Floor(places), np.arange(1 - reach, reach + 1))
    distance = build.Mul(build.Abs(build.Sub(taps, places)), narrowing)
    if op["mode"] == "cubic":
        weights = _cubic(build, distance, op["cubic_coeff_a"])
    else:
        weights = build.Max(build.Sub(1, distance), 0)
    if op["exclude_outside"]:
        weights = build.Where(within(build, taps, 0, last), weights, 0)
    if op["exclude_outside"] or op["antialias"]:
        weights = build.Div(weights, build.ReduceSum(weights, [1]))
    neighbours = build.Gather(x, cast(build, clamp(build, taps, 0, last), dtypes.INT32), axis=axis.index)
    weights = padded_rank(build, cast(build, weights, dtype(x)), len(shape(x)) - 1 - axis.index)
    return build.ReduceSum(build.Mul(neighbours, weights), [axis.index + 1], keepdims=0)


def _cubic(build: Builder, distance: Data, a: float) -> Data:
    """Keys' kernel."""
    near = build.Add(build.Mul(build.Sub(build.Mul(distance, a + 2), a + 3), build.Mul(distance, distance)), 1)
    to_edge = build.Max(build.Sub(2, distance), 0)
    far = build.Mul(build.Mul(build.Sub(distance, 1), a), build.Mul(to_edge, to_edge))
    return build.Where(build.Greater(distance, 1), far, near)
