"""Resize in every mode, one axis at a time: gather each output's neighbours, weigh them and add them up.

The coordinates are computed by ops, so that lengths may be dynamic. Where they are not, those ops fold.
"""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from mo.back.tensorrt.converters.sampling import given_sizes
from mo.back.tensorrt.lowering.legal_types import exact_cast, to_legal_type
from mo.back.tensorrt.support import lowering_of
from mo.export.lowering.pieces import cast, clamp, dtype, fixed, in_float32, iota, padded_rank, scalar, within
from mo.graph import Data, Op, dtypes
from mo.ops.operands import Unknown, listed_axes, require, shape
from mo.transform import Builder

_FIXED_POINT_ONE = 1024  # in the weights with which ONNX Runtime interpolates a channels-last image of bytes


@dataclass(frozen=True)
class _Axis:
    """All are float32, and all but `outputs` scalars."""

    index: int
    length: Data
    new_length: Data
    outputs: Data  # 0, 1, ... up to the new length
    scale: Data
    crop: tuple[Data, Data] | None


def interpolates_integers(op: Op) -> bool:
    """How the result is rounded then depends on the type, so the op must be lowered before that is widened."""
    return op.type == "Resize" and op["mode"] != "nearest" and dtype(op.inputs[0]).is_integer


@lowering_of("Resize")
def _resize(op: Op, build: Builder) -> Data | None:
    x = op.inputs[0]
    if interpolates_integers(op):
        return _resize_integers(op, build)
    if op["mode"] != "nearest":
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


def _resize_integers(op: Op, build: Builder) -> Data | None:
    """Runtimes differ on rounding. This follows ONNX Runtime, which sums the weighted corners and drops the fraction.

    The order of its arithmetic is kept, since the last bit decides between two integers in any flat region.
    """
    x, rank = op.inputs[0], len(shape(op.inputs[0]))
    if op["mode"] != "linear" or op["antialias"] or op["coordinate_transformation_mode"] == "tf_crop_and_resize":
        return None
    changed = {axis.index: axis for axis in _changed_axes(op, build)}
    is_channels_last = rank == 4 and 1 in changed
    spatial = (1, 2) if is_channels_last else range(2 if rank > 3 else 0, rank)
    if not 2 <= rank <= 5 or not changed.keys() <= set(spatial):
        return None
    is_fixed_point = is_channels_last and dtype(x).bits == 8
    sides = [_neighbours(op, build, index, changed.get(index), is_fixed_point) for index in spatial]
    values = cast(build, to_legal_type(build, x), dtypes.INT32 if is_fixed_point else dtypes.FLOAT32)
    terms = []
    for corner in itertools.product(*sides):
        picked = values
        for index, (pixels, _) in zip(spatial, corner, strict=True):
            picked = build.Gather(picked, pixels, axis=index)
        terms.append(build.Mul(functools.reduce(build.Mul, (weights for _, weights in reversed(corner))), picked))
    total = functools.reduce(build.Add, terms)
    return exact_cast(build, build.Div(total, _FIXED_POINT_ONE**2) if is_fixed_point else total, dtype(x))


def _neighbours(
    op: Op, build: Builder, index: int, axis: _Axis | None, is_fixed_point: bool
) -> list[tuple[Data, Data]]:
    """The pixels before each output and those after it, each with weights. `axis` is None if its length stays."""
    x = op.inputs[0]
    last = cast(build, scalar(build, shape(x)[index] - 1, x), dtypes.FLOAT32)
    places = _source_places(op, build, axis) if axis else cast(build, iota(build, shape(x)[index], x), dtypes.FLOAT32)
    places = clamp(build, places, 0, last)
    before = build.Floor(places)
    after = build.Min(build.Add(before, 1), last)
    one = _FIXED_POINT_ONE if is_fixed_point else 1
    if is_fixed_point:
        places = build.Div(build.Floor(build.Mul(places, one)), one)
    found = []
    for pixels, distance in ((before, build.Sub(after, places)), (after, build.Sub(places, before))):
        weights = build.Mul(build.Where(build.Equal(before, after), 0.5, distance), one)
        weights = cast(build, weights, dtypes.INT32 if is_fixed_point else dtypes.FLOAT32)
        found.append((cast(build, pixels, dtypes.INT32), padded_rank(build, weights, len(shape(x)) - 1 - index)))
    return found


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
