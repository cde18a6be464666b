"""Bilinear scaling written as Gathers, for the frames of `--resize` that a Resize does not suit."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mo.graph import Data, dims, dtypes
from mo.ops.operands import shape
from mo.ops.orders import Order, identity, inverse, permuted
from mo.transform import Builder, Context
from mo.transform.capabilities import Feature
from mo.transform.context import ResizedInput
from mo.transform.interface import named_layouts
from mo.transform.known import fixed_size

# Picking pixels costs by the model's size, and casting the whole frame by the frame's. They meet at about this ratio.
_LEAST_SHRINKING = 12
_USUAL_FRAME_PIXELS = 1080 * 1920  # assumed where the frames have no upper bound


class _Neighbours(NamedTuple):
    """For each output pixel along one axis, the two pixels of the frame that it lies between."""

    lower: Data
    upper: Data
    weight: Data  # of the upper one. This and the next broadcast against the image.
    is_inside: Data  # false in a letterbox's bars

    def blend(self, build: Builder, first: Data, second: Data) -> Data:
        return build.Add(first, build.Mul(build.Sub(second, first), self.weight))


def _neighbours(
    frame: ResizedInput, build: Builder, image: Data, scaled_size: Data, padding: Data
) -> list[_Neighbours]:
    """Those of the rows, and those of the columns."""
    frame_sizes = frame_size(frame, build, image)
    found = []
    for side, (axis, size) in enumerate(zip(frame.axes, frame.size, strict=True)):
        length = build.Gather(frame_sizes, side)
        scaled = build.Gather(scaled_size, side)
        index = build.Sub(np.arange(size), build.Gather(padding, side))  # of each output pixel within the scaled image
        # Its coordinate in the frame is (index + 0.5) * length / scaled - 0.5, kept as an exact fraction of integers.
        denominator = build.Mul(scaled, 2)
        last = build.Sub(length, 1)
        numerator = build.Max(build.Sub(build.Mul(build.Add(build.Mul(index, 2), 1), length), scaled), 0)
        lower = build.Div(numerator, denominator)
        remainder = build.Sub(numerator, build.Mul(lower, denominator))
        weight = build.Div(build.Cast(remainder, to=dtypes.FLOAT32), build.Cast(denominator, to=dtypes.FLOAT32))
        is_inside = build.And(build.Greater(index, -1), build.Less(index, scaled))
        along_axis = [size, *[1] * (len(shape(image)) - 1 - axis)]
        pixels = (build.Min(lower, last), build.Min(build.Add(lower, 1), last))
        found.append(_Neighbours(*pixels, build.Reshape(weight, along_axis), build.Reshape(is_inside, along_axis)))
    return found


def _with_bars(frame: ResizedInput, build: Builder, image: Data, rows: _Neighbours, columns: _Neighbours) -> Data:
    if frame.fill is None:
        return image
    return build.Where(build.And(rows.is_inside, columns.is_inside), image, frame.fill)


def gathered_bilinear(frame: ResizedInput, build: Builder, image: Data, scaled_size: Data, padding: Data) -> Data:
    """A letterbox or crop with no tensor of the scaled size: each output pixel gathers its neighbours in the frame."""
    sides = _neighbours(frame, build, image, scaled_size, padding)
    for axis, side in zip(frame.axes, sides, strict=True):
        image = side.blend(
            build, build.Gather(image, side.lower, axis=axis), build.Gather(image, side.upper, axis=axis)
        )
    return _with_bars(frame, build, image, *sides)


def _fed_order(data: Data, context: Context) -> Order:
    layout = named_layouts(context.model.graph, context).get(data.name)
    return layout.permutation(len(shape(data))) if layout else identity(len(shape(data)))


def is_large_frame_of_bytes(frame: ResizedInput, data: Data, context: Context) -> bool:
    spec = context.interface.listed_inputs.get(data.name)
    fed_type = dtypes.from_numpy(spec.dtype) if spec and spec.dtype else data.dtype
    # From any other type, the Cast to the model's may change the values.
    holds_bytes = data.dtype is dtypes.UINT8 or (data.dtype is not None and data.dtype.is_float)
    if fed_type is not dtypes.UINT8 or not holds_bytes or not context.target.supports(Feature.GATHER_BYTES):
        return False
    order = _fed_order(data, context)
    fed_sizes = permuted(shape(data), order)
    if dims.static(fed_sizes[order.index(frame.axes[1]) + 1 :]) is None:
        return False
    largest = math.prod(dims.bounds(shape(data)[axis])[1] for axis in frame.axes)
    pixels = largest if math.isfinite(largest) else _USUAL_FRAME_PIXELS
    return bool(pixels >= _LEAST_SHRINKING * math.prod(frame.size))


def bilinear_from_bytes(frame: ResizedInput, build: Builder, data: Data, scaled_size: Data, padding: Data) -> Data:
    """Pick each output pixel's four neighbours from the frame as it is fed, and cast and transpose only those.

    A Resize of the bytes would be simpler, but it rounds to bytes, and each runtime does that in its own way.
    """
    order = _fed_order(data, build.context)
    # These two undo the Transpose and the Cast that --layout and --input will put before them, and cancel with those.
    fed = build.Transpose(build.cast(data, dtypes.UINT8), perm=order)
    row_axis, column_axis = (order.index(axis) for axis in frame.axes)
    rows, columns = _neighbours(frame, build, data, scaled_size, padding)

    picked = build.Gather(fed, build.Concat(rows.lower, rows.upper, axis=0), axis=row_axis)
    picked = _columns(build, picked, build.Concat(columns.lower, columns.upper, axis=0), column_axis)

    image = build.Cast(build.Transpose(picked, perm=inverse(order)), to=dtypes.FLOAT32)
    for axis, size, side in zip(frame.axes, frame.size, (rows, columns), strict=True):
        image = side.blend(build, *build.split(image, [size, size], axis))
    return _with_bars(frame, build, image, rows, columns)


def _columns(build: Builder, image: Data, columns: Data, axis: int) -> Data:
    """A Gather, written as GatherElements on the last axis, which is several times as fast for single bytes."""
    leading = shape(image)[:axis]
    channels = shape(image)[axis + 1 :]
    depth = math.prod(map(fixed_size, channels))
    count = shape(columns)[0]
    indices = build.Add(build.Unsqueeze(build.Mul(columns, depth), [1]), np.arange(depth))
    indices = build.cast(build.Reshape(indices, [-1]), dtypes.INT32)
    indices = build.Expand(indices, build.sizes([*leading, count * depth], [image]))
    flat = build.reshape(image, [*leading, shape(image)[axis] * depth])
    return build.reshape(build.GatherElements(flat, indices, axis=axis), [*leading, count, *channels])


def frame_size(frame: ResizedInput, build: Builder, data: Data) -> Data:
    """Its height and width. All who ask share one Shape."""
    measured = [op.output for op in data.users if op.type == "Shape" and op.graph is build.graph and not op.attrs]
    return build.Gather(measured[0] if measured else build.Shape(data), frame.axes)
