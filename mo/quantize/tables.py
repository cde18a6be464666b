"""Looking up rows in a quantized embedding table."""

from __future__ import annotations

import numpy as np

from mo.graph import Data, dtypes
from mo.graph.dtypes import DTypeLike
from mo.graph.tensor import Array
from mo.quantize.layers import WeightedLayer
from mo.quantize.plan import QuantizationPlan
from mo.quantize.weights import as_float16, dequantized_weights, weights_constant
from mo.transform import Builder
from mo.transform.capabilities import Feature


def quantized_lookup(build: Builder, plan: QuantizationPlan, layer: WeightedLayer, indices: Data) -> Data:
    """Unless the target fuses DequantizeLinear with Gather, gather first, so that only those rows are dequantized."""
    assert layer.form is not None
    float_type = layer.dtype.code
    if layer.form.weights is dtypes.FLOAT16:
        table = weights_constant(build, layer, as_float16(layer.matrix()))
        return build.Cast(build.Gather(table, indices), to=float_type)
    weights = plan.weights(layer, layer.form)
    codes = weights.codes.array
    parameters = weights.parameters
    block_size = parameters.form.block_size
    if build.context.target.supports(Feature.GATHER_FROM_QUANTIZED):
        table = dequantized_weights(build, layer, codes, parameters.scales, parameters.zero_points)
        return build.Gather(table, indices)

    def gather(table: Array, dtype: DTypeLike = layer.dtype) -> Data:
        return build.Gather(build.constant(np.ascontiguousarray(table), dtype), indices)

    if not block_size:
        rows = build.Cast(build.Gather(weights_constant(build, layer, codes), indices), to=float_type)
        return build.Mul(rows, gather(parameters.scales[0].T))

    # Gather takes no 4-bit type. So each byte holds a code of a block's first half, and one of its second half.
    _, row_length, row_count = layer.shape
    halves = codes[0].T.astype(np.uint8).reshape(row_count, -1, 2, block_size // 2)
    packed = build.Cast(gather(halves[:, :, 0] + 16 * halves[:, :, 1], np.uint8), to=float_type)
    second_half = build.Floor(build.Mul(packed, 1 / 16))
    first_half = build.Sub(packed, build.Mul(second_half, 16))
    blocks = build.Concat(first_half, second_half, axis=-1)
    zero_points = build.Cast(gather(parameters.zero_points[0].T[:, :, None], np.uint8), to=float_type)
    values = build.Mul(build.Sub(blocks, zero_points), gather(parameters.scales[0].T[:, :, None]))
    return build.Reshape(values, build.Concat(build.Shape(indices), [row_length], axis=0), allowzero=1)
