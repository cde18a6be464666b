"""Looking up rows in a quantized embedding table."""

from __future__ import annotations

import numpy as np

from mo.graph import Data
from mo.graph.dtypes import DTypeLike
from mo.graph.tensor import Array
from mo.quantize.layers import Layer
from mo.quantize.plan import QuantizedWeights
from mo.quantize.weights import dequantized, operand
from mo.transform import Builder
from mo.transform.capabilities import Feature


def looked_up(build: Builder, layer: Layer, weights: QuantizedWeights, indices: Data) -> Data:
    """Unless the target merges DequantizeLinear with Gather, the rows are picked first, and only they are widened."""
    codes, grid, to = weights.codes.array, weights.grid, layer.dtype.code
    if build.context.target.supports(Feature.GATHER_FROM_QUANTIZED):
        return build.Gather(dequantized(build, layer, codes, grid.scales, grid.zeros), indices)

    def of_rows(values: Array, dtype: DTypeLike = layer.dtype) -> Data:
        return build.Gather(build.constant(np.ascontiguousarray(values), dtype), indices)

    if not grid.form.block_size:
        return build.Mul(
            build.Cast(build.Gather(operand(build, layer, codes), indices), to=to), of_rows(grid.scales[0].T)
        )
    # Gather takes no 4-bit type. So each byte holds a code of a block's first half, and one of its second half.
    halves = codes[0].T.astype(np.uint8).reshape(layer.shape[2], -1, 2, grid.form.block_size // 2)
    pairs = build.Cast(of_rows(halves[:, :, 0] + 16 * halves[:, :, 1], np.uint8), to=to)
    second = build.Floor(build.Mul(pairs, 1 / 16))
    blocks = build.Concat(build.Sub(pairs, build.Mul(second, 16)), second, axis=-1)
    zeros = build.Cast(of_rows(grid.zeros[0].T[:, :, None], np.uint8), to=to)
    values = build.Mul(build.Sub(blocks, zeros), of_rows(grid.scales[0].T[:, :, None]))
    return build.Reshape(values, build.Concat(build.Shape(indices), [layer.shape[1]], axis=0), allowzero=1)
