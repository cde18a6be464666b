"""Ops that read an image between its pixels, at places that are known only at run time."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from mo.back.tensorrt.support import lowering_of
from mo.export.lowering.pieces import cast, clamp, dtype, in_float32, padded_rank, part, scalar, within
from mo.graph import Data, Op, dtypes
from mo.ops.operands import Unknown, shape
from mo.transform import Builder


@lowering_of("RoiAlign")
def _roi_align(op: Op, build: Builder) -> Data | None:
    if op["sampling_ratio"] <= 0:
        raise Unknown("with a sampling_ratio of 0 each box decides how many samples it takes; export it with one of 2")
    x, boxes, images = in_float32(build, op.inputs[0]), in_float32(build, op.inputs[1]), op.inputs[2]
    batch, channels, height, width = shape(x)
    pixels = build.reshape(build.Transpose(x, perm=[0, 2, 3, 1]), (batch * height * width, channels))
    rows = _neighbours(op, build, boxes, 1, op["output_height"], scalar(build, height, x))
    columns = _neighbours(op, build, boxes, 0, op["output_width"], scalar(build, width, x))
    first_row = build.Mul(padded_rank(build, images, 2), scalar(build, height, x))
    corners = []  # each is [box, bin down, sample down, bin across, sample across, channel]
    for (row, down), (column, across) in itertools.product(rows, columns):
        row_start = build.Mul(build.Add(first_row, row), scalar(build, width, x))
        values = build.Gather(pixels, build.Add(padded_rank(build, row_start, 2), build.Unsqueeze(column, [1, 2])))
        weight = build.Mul(padded_rank(build, down, 3), build.Unsqueeze(across, [1, 2, 5]))
        corners.append(build.Mul(values, weight))
    combine, reduction = (build.Add, build.ReduceMean) if op["mode"] == "avg" else (build.Max, build.ReduceMax)
    pooled = reduction(functools.reduce(combine, corners), [2, 4], keepdims=0)
    return cast(build, build.Transpose(pooled, perm=[0, 3, 1, 2]), dtype(op.output))


def _neighbours(op: Op, build: Builder, boxes: Data, side: int, bins: int, size: Data) -> list[tuple[Data, Data]]:
    """Along one axis, the pixels before and after each [box, bin, sample], with their weights."""
    is_centred, samples = op["coordinate_transformation_mode"] == "half_pixel", op["sampling_ratio"]
    scaled = build.Sub(build.Mul(boxes, op["spatial_scale"]), 0.5 * is_centred)
    start, end = (padded_rank(build, part(build, scaled, 1, at, at + 1), 1) for at in (side, side + 2))
    extent = build.Sub(end, start) if is_centred else build.Max(build.Sub(end, start), 1)
    steps = np.arange(bins)[:, None] + (np.arange(samples) + 0.5) / samples
    places = build.Add(start, build.Mul(build.Div(extent, bins), steps))
    size = cast(build, size, dtype(boxes))
    counts, last = cast(build, within(build, places, -1, size), dtype(boxes)), build.Sub(size, 1)
    places = clamp(build, places, 0, last)
    before = build.Floor(places)
    after, share = build.Min(build.Add(before, 1), last), build.Sub(places, before)
    pairs = (before, build.Sub(1, share)), (after, share)
    return [(cast(build, index, dtypes.INT64), build.Mul(weight, counts)) for index, weight in pairs]
