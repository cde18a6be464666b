"""3x3 Convs by Winograd's minimal filtering (Lavin and Gray, 2016), in standard ops.

F(m x m, 3 x 3) computes a tile of m x m results from a window of m + 2 pixels a side. In the transformed space that
takes one MatMul over the channels for each place in the window: 36 for m = 4, where the direct way takes 144.
"""

from __future__ import annotations

import math

import numpy as np

import mo

from ..common import CHANNELS_FIRST, CHANNELS_LAST, Array, fixed, shape
from .channelwise import array_of, is_dense_conv

_POINTS = (1, -1, 0, 2, -0.5)  # of interpolation, besides infinity; these round less than the usual 2 and -2
_TILE_SIDES = (2, 3, 4)
# Below these, the transforms or the reading of the larger weights cost more than is saved.
_FEWEST_TILES = 16
_FEWEST_CHANNELS = 64  # as the harmonic mean of the input's and the output's
_LEAST_WORK = 6_000_000  # pixels times input channels times output channels
_WEIGHT_READ_COST = 12  # reading a matrix from memory takes as long as multiplying about so many tiles by it


@mo.rule("Conv", tunable=True, before=["split_conv", "distribute_conv_over_concat", "pad_channels"])
def use_winograd(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """A wide 3x3 Conv is Winograd's transforms around MatMuls, with up to a quarter of the multiplications."""
    if not is_dense_conv(op) or shape(op.inputs[1])[2:] != (3, 3) or op["auto_pad"] not in ("NOTSET", "VALID"):
        return None
    if any(step != 1 for name in ("strides", "dilations") for step in op.get(name) or ()):
        return None
    outputs, inputs = map(fixed, shape(op.inputs[1])[:2])
    height, width = map(fixed, shape(op.output)[2:])
    is_wide = 2 * inputs * outputs >= _FEWEST_CHANNELS * (inputs + outputs)
    sides = [side for side in _TILE_SIDES if _tile_count(height, width, side) >= _FEWEST_TILES]
    if not sides or not is_wide or height * width * inputs * outputs < _LEAST_WORK:
        raise mo.Unknown("it has too few pixels or channels to gain")
    if build.context.must_be_exact(op.output):
        return None
    costs = {side: (side + 2) ** 2 * (_tile_count(height, width, side) + _WEIGHT_READ_COST) for side in sides}
    return _winograd(op, build, min(sides, key=lambda side: costs[side]))


def _tile_count(height: int, width: int, side: int) -> int:
    return math.ceil(height / side) * math.ceil(width / side)


def _winograd(conv: mo.Op, build: mo.Builder, side: int) -> mo.Data:
    weights = array_of(conv.inputs[1])
    outputs, inputs = weights.shape[:2]
    of_input, of_weights, of_result = _transforms(side)
    windows = _window_pixels(conv, side)
    places, tiles = windows.shape

    pixels = math.prod(map(fixed, shape(conv.inputs[0])[2:]))
    data = build.Reshape(build.Transpose(conv.inputs[0], perm=CHANNELS_LAST), [0, pixels, inputs])
    if windows.max() == pixels:
        data = build.Pad(data, [0, 0, 0, 0, 1, 0])
    data = build.Reshape(build.Gather(data, windows, axis=1), [0, places, tiles * inputs])
    data = build.Reshape(build.MatMul(of_input, data), [0, places * tiles, inputs])

    # One MatMul for each place, since the runtime packs only 2-D weights ahead of time.
    matrices = np.tensordot(of_weights, weights.transpose(2, 3, 1, 0).reshape(9, inputs, outputs), 1)
    parts = build.split(data, [tiles] * places, axis=1)
    products = [build.MatMul(part, matrix) for part, matrix in zip(parts, matrices, strict=True)]
    products[0] = build.add_bias(products[0], conv.input(2))  # that of the point 1, which every result takes once

    data = build.Reshape(build.Concat(*products, axis=1), [0, places, tiles * outputs])
    data = build.Reshape(build.MatMul(of_result, data), [0, side * side * tiles, outputs])
    return build.Transpose(build.Gather(data, _result_rows(conv, side), axis=1), perm=CHANNELS_FIRST)


def _transforms(side: int) -> tuple[Array, Array, Array]:
    """Toom-Cook's matrices for a flattened window, kernel and tile. The paper calls their factors B.T, G and A.T."""

    def evaluation(terms: int) -> Array:
        """Takes a polynomial's coefficients to its values at the points."""
        return np.vstack([np.vander(_POINTS[: side + 1], terms, increasing=True), np.eye(terms)[-1]])

    of_input = np.linalg.inv(evaluation(side + 2)).T
    # With these scales moved to the weights, the input's transform is exact in float32.
    scales = np.array([np.abs(row[np.abs(row) > 1e-9]).min() for row in of_input])[:, None]
    of_input = np.round(of_input / scales, 9)
    of_weights = evaluation(3) * scales
    of_result = evaluation(side).T
    return np.kron(of_input, of_input), np.kron(of_weights, of_weights), np.kron(of_result, of_result)


def _window_pixels(conv: mo.Op, side: int) -> Array:
    """The input's pixel for each [place in a window, tile]. Padding is one more pixel, after the last."""
    height, width = map(fixed, shape(conv.inputs[0])[2:])
    result_height, result_width = map(fixed, shape(conv.output)[2:])
    top, left = (conv.get("pads") or (0, 0))[:2]
    rows = np.add.outer(np.arange(side + 2), np.arange(0, result_height, side) - top)[:, None, :, None]
    columns = np.add.outer(np.arange(side + 2), np.arange(0, result_width, side) - left)[None, :, None, :]
    is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    return np.where(is_inside, rows * width + columns, height * width).reshape((side + 2) ** 2, -1)


def _result_rows(conv: mo.Op, side: int) -> Array:
    """For each pixel of the result, its row among those of [place in a tile, tile]."""
    height, width = map(fixed, shape(conv.output)[2:])
    down, across = math.ceil(height / side), math.ceil(width / side)
    rows = np.arange(side * side * down * across).reshape(side, side, down, across)
    return rows.transpose(2, 0, 3, 1).reshape(down * side, across * side)[:height, :width]
