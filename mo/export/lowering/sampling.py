"""GridSample as Gathers, for any number of spatial axes, and DeformConv as a GridSample."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from mo.export.lowering.decomposition import decomposition_of
from mo.export.lowering.pieces import clamp, dtype, fixed, in_float32, within
from mo.graph import Data, Op, dims, dtypes
from mo.ops.families.windows import Window
from mo.ops.operands import require, shape
from mo.transform import Builder

_CUBIC_COEFFICIENT = -0.75


@decomposition_of("GridSample")
def _grid_sample(op: Op, build: Builder) -> Data:
    return sampled(op, build, op.inputs[0])


def sampled(op: Op, build: Builder, x: Data) -> Data:
    """What the GridSample gives for `x`. Only the pixels that are read are widened."""
    require(dtype(x).is_float)
    grid = op.inputs[1]
    wide = dtype(x) if dtype(x).bits > 16 else dtypes.FLOAT32
    batch, channels, *sizes = shape(x)
    positions = shape(grid)[1:-1]
    points = build.cast(build.reshape(grid, (batch, 1, dims.product(positions), len(sizes)), [x]), wide)
    pixels = build.reshape(x, (batch, channels, dims.product(sizes)))
    spread = build.sizes([1, channels, 1], [x])
    by_axis = []
    for axis, size in enumerate(sizes):  # a point lists the last axis first
        coordinates = build.Gather(points, len(sizes) - 1 - axis, axis=3)
        taps = _taps(op, build, coordinates, build.cast(build.scalar(size, [x]), wide))
        stride = build.scalar(dims.product(sizes[axis + 1 :]), [x])
        by_axis.append([(build.Mul(build.cast(index, dtypes.INT64), stride), weight) for index, weight in taps])
    terms = []
    for corner in itertools.product(*by_axis):
        indices, weights = zip(*corner, strict=True)
        values = build.GatherElements(pixels, build.Expand(functools.reduce(build.Add, indices), spread), axis=2)
        terms.append(build.Mul(build.cast(values, wide), functools.reduce(build.Mul, weights)))
    total = build.reshape(functools.reduce(build.Add, terms), (batch, channels, *positions), [x, grid])
    return build.cast(total, dtype(op.output))


def _taps(op: Op, build: Builder, coordinates: Data, size: Data) -> list[tuple[Data, Data]]:
    """Along one axis, the pixels that each point reads, with their weights."""
    last = build.Sub(size, 1)
    margin = 0 if op["align_corners"] else 0.5
    extent = last if op["align_corners"] else size
    positions = build.Sub(build.Mul(build.Add(coordinates, 1), build.Mul(extent, 0.5)), margin)
    before = build.Round(positions) if op["mode"] == "nearest" else build.Floor(positions)
    fraction = build.Sub(positions, before)
    if op["mode"] == "nearest":
        weights = {0: build.constant(1, dtype(size))}
    elif op["mode"] == "linear":
        weights = {0: build.Sub(1, fraction), 1: fraction}
    else:
        weights = {
            step: _cubic_weight(build, build.Abs(build.Sub(fraction, step)), step in (0, 1)) for step in range(-1, 3)
        }
    taps = []
    for step, weight in weights.items():
        index = build.Add(before, step)
        if op["padding_mode"] == "zeros":
            weight = build.Mul(weight, build.cast(within(build, index, 0, last), dtype(size)))
        elif op["padding_mode"] == "reflection":
            period = build.Max(build.Mul(extent, 2), 1)
            shifted = build.Add(index, margin)
            folded = build.Sub(shifted, build.Mul(build.Floor(build.Div(shifted, period)), period))
            index = build.Sub(build.Min(folded, build.Sub(period, folded)), margin)
        taps.append((clamp(build, index, 0, last), weight))
    return taps


def _cubic_weight(build: Builder, distance: Data, is_near: bool) -> Data:
    factors = (
        (_CUBIC_COEFFICIENT + 2, -_CUBIC_COEFFICIENT - 3, 0, 1)
        if is_near
        else (_CUBIC_COEFFICIENT, -5 * _CUBIC_COEFFICIENT, 8 * _CUBIC_COEFFICIENT, -4 * _CUBIC_COEFFICIENT)
    )
    total = build.constant(factors[0], dtype(distance))
    for factor in factors[1:]:
        total = build.Add(build.Mul(total, distance), factor)
    return total


@decomposition_of("DeformConv")
def _deformable_convolution(op: Op, build: Builder) -> Data | None:
    """Sample the input under every tap, and then convolve those samples as channels."""
    x, weight, offsets = (in_float32(build, data) for data in op.inputs[:3])
    bias, mask, window = op.input(3), op.input(4), Window.of(op)
    if len(window.kernel) != 2:
        return None
    batch, groups = shape(x)[0], op["offset_group"]
    channels, height, width = fixed(shape(x)[1:])
    kernel, (filters, down, across) = fixed(window.kernel), fixed(shape(op.output)[1:])
    taps, windows = kernel[0] * kernel[1], down * across
    regular = (
        np.indices(kernel).reshape(2, taps, 1).transpose(1, 2, 0) * window.dilations
        + np.indices((down, across)).reshape(2, windows).T * window.strides
        - window.pads[:2]
    )
    moves = build.Transpose(build.reshape(offsets, (batch * groups, taps, 2, windows), [x]), perm=[0, 1, 3, 2])
    places = build.Gather(build.Add(moves, regular + 0.5), [1, 0], axis=3)  # GridSample takes x before y
    grid = build.Sub(build.Mul(places, [2 / width, 2 / height]), 1)
    samples = build.GridSample(build.reshape(x, (batch * groups, channels // groups, height, width)), grid)
    if mask is not None:
        samples = build.Mul(samples, build.reshape(in_float32(build, mask), (batch * groups, 1, taps, windows), [x]))
    columns = build.reshape(samples, (batch, channels * taps, down, across), [x])
    weight = build.reshape(weight, (filters, dims.product(shape(weight)[1:]), 1, 1))
    result = build.Conv(columns, weight, bias and in_float32(build, bias), group=op["group"])
    return build.cast(result, dtype(op.output))
