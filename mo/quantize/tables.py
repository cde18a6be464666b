"""Looking up rows in a quantized embedding table."""

from __future__ import annotations

import numpy as np

from mo.graph import Data, dtypes
from mo.graph.dtypes import DTypeLike
from mo.graph.tensor import Array
from mo.quantize.layers import WeightedLayer
from mo.quantize.plan import QuantizationPlan
from mo.quantize.weights import WeightStore, rounded_form
from mo.transform import Builder
from mo.transform.capabilities import Feature


def quantized_lookup(
    build: Builder, plan: QuantizationPlan, store: WeightStore, layer: WeightedLayer, ids: Data
) -> Data:
    """Unless the target fuses DequantizeLinear with Gather, gather first, so that only those rows are dequantized."""
    form = layer.form
    assert form is not None
    if form.is_tied and layer.tied_head and layer.tied_head.form:
        return _tied_lookup(build, plan, store, layer.tied_head, ids)
    if build.context.target.supports(Feature.GATHER_FROM_QUANTIZED):
        return build.Gather(store.dequantized(build, layer), ids)
    if form.block_size:
        return _packed_lookup(build, plan, layer, ids)
    rows = build.cast(build.Gather(store.codes(build, layer), ids), layer.dtype)
    if form.weights is dtypes.FLOAT16:
        return rows
    scales = plan.weights(layer, rounded_form(layer)).parameters.scales[0].T
    return build.Mul(rows, build.Gather(build.constant(np.ascontiguousarray(scales), layer.dtype), ids))


def _packed_lookup(build: Builder, plan: QuantizationPlan, layer: WeightedLayer, ids: Data) -> Data:
    """Gather takes no 4-bit type. So each byte holds a code of a block's first half, and one of its second half."""
    assert layer.form is not None
    weights = plan.weights(layer, rounded_form(layer))
    _, row_length, row_count = layer.shape

    def gather(table: Array, dtype: DTypeLike) -> Data:
        return build.cast(build.Gather(build.constant(np.ascontiguousarray(table), dtype), ids), layer.dtype)

    halves = weights.codes.array[0].T.astype(np.uint8).reshape(row_count, -1, 2, layer.form.block_size // 2)
    packed = gather(halves[:, :, 0] + 16 * halves[:, :, 1], np.uint8)
    second_half = build.Floor(build.Mul(packed, 1 / 16))
    first_half = build.Sub(packed, build.Mul(second_half, 16))
    blocks = build.Concat(first_half, second_half, axis=-1)
    zero_points = gather(weights.parameters.zero_points[0].T[:, :, None], np.uint8)
    scales = gather(weights.parameters.scales[0].T[:, :, None], layer.dtype)
    return _as_rows(build, build.Mul(build.Sub(blocks, zero_points), scales), ids, [row_length])


def _tied_lookup(build: Builder, plan: QuantizationPlan, store: WeightStore, head: WeightedLayer, ids: Data) -> Data:
    """Read the weights of the MatMul, in whatever form it has. The runtime transposes them once, at load."""
    assert head.form is not None

    def gather(by_column: Data) -> Data:
        if by_column.dtype is dtypes.UINT4:  # which Gather does not take
            by_column = build.cast(by_column, dtypes.UINT8)
        return build.cast(build.Gather(build.Transpose(by_column, perm=(1, 0)), ids), head.dtype)

    rows = gather(store.codes(build, head))
    if head.form.weights is dtypes.FLOAT16:
        return rows
    _, row_length, _ = head.shape
    parameters = store.parameters(build, head)
    if head.form.block_size:
        blocks = _as_rows(build, rows, ids, [row_length // head.form.block_size, head.form.block_size])
        if parameters.zero_points:
            blocks = build.Sub(blocks, build.Unsqueeze(gather(parameters.zero_points), [-1]))
        rows = _as_rows(build, build.Mul(blocks, build.Unsqueeze(gather(parameters.scales), [-1])), ids, [row_length])
    else:
        rows = build.Mul(rows, build.Unsqueeze(build.Gather(parameters.scales, ids), [-1]))
    activation = plan.activations.get(head.input)
    if activation is None or activation.smoothing_scale is None:
        return rows
    return build.Div(rows, activation.smoothing_scale)


def _as_rows(build: Builder, values: Data, ids: Data, row_shape: list[int]) -> Data:
    return build.Reshape(values, build.Concat(build.Shape(ids), row_shape, axis=0), allowzero=1)
