"""GroupQueryAttention can take its queries, keys and values side by side in one tensor, which spares a step kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import mo

from ..common import Array, fixed, is_single, shape
from .caches import GROUP_QUERY_ATTENTION


class _IntegerLayer(NamedTuple):
    """Cast(MatMulInteger(codes, weights, zero point)) * (input scale * weight scales) + bias."""

    product: mo.Op
    input_scale: mo.Data
    weights: Array
    weight_scales: Array
    bias: Array


# Before `quantize`, the three would be one layer to flags and reports, and verification could not compare them.
@mo.rule(GROUP_QUERY_ATTENTION, phase="back", after="quantize", before="lower_precision")
def pack_projections(op: mo.Op, build: mo.Builder) -> tuple[mo.Data, ...] | None:
    """GroupQueryAttention takes its queries, keys and values from one int8 MatMul, or from before a Split."""
    if not build.context.target_supports(mo.Feature.ONNX_RUNTIME_OPS) or not (op.input(1) and op.input(2)):
        return None
    operands = op.inputs[:3]
    split = operands[0].made_by("Split")
    if split and tuple(split.outputs) == operands and split["axis"] in (2, -1):
        packed = split.inputs[0]
    else:
        packed = _joined(build, [_integer_layer(data) for data in operands])
    return build.copy(op, [packed, None, None, *op.inputs[3:]])


def _integer_layer(result: mo.Data) -> _IntegerLayer:
    width = fixed(shape(result)[-1])
    bias = np.zeros(width, np.float32)
    if result.made_by("Add"):
        result, addend = _made_for_one_reader(result, "Add").inputs
        bias = _by_column(addend, width)
    floats, scales = _made_for_one_reader(result, "Mul").inputs
    product = _made_for_one_reader(_made_for_one_reader(floats, "Cast").inputs[0], "MatMulInteger")
    input_scale, weight_scales = _made_for_one_reader(scales, "Mul").inputs
    weights = product.inputs[1]
    if weights.value is None or weights.rank != 2 or weights.user_count > 1 or product.input(3):
        raise mo.Unknown("the weights of a projection are computed, shared or asymmetric")
    if input_scale.shape != () or not is_single(result):
        raise mo.Unknown("the input of a projection has no single scale in float32")
    return _IntegerLayer(product, input_scale, weights.value, _by_column(weight_scales, width), bias)


def _made_for_one_reader(data: mo.Data, op_type: str) -> mo.Op:
    op = data.made_by(op_type)
    if op is None or data.user_count > 1:
        raise mo.Unknown("its queries, keys and values do not come straight from int8 layers of their own")
    return op


def _by_column(data: mo.Data, width: int) -> Array:
    if data.value is None or data.shape != (width,):
        raise mo.Unknown("a projection's scales or bias are not one constant for each column")
    return data.value


def _joined(build: mo.Builder, layers: Sequence[_IntegerLayer]) -> mo.Data:
    inputs = {(layer.product.inputs[0], layer.product.input(2), layer.input_scale) for layer in layers}
    if len(inputs) > 1 or len({layer.weights.dtype for layer in layers}) > 1:
        raise mo.Unknown("its projections do not read one quantized tensor alike")
    [(codes, zero_point, input_scale)] = inputs
    weights = build.constant(np.concatenate([layer.weights for layer in layers], axis=1))
    sums = build.stand_in(layers[0].product, [codes, weights, zero_point])
    scales = build.Mul(input_scale, np.concatenate([layer.weight_scales for layer in layers]))
    result = build.Mul(build.cast(sums, np.float32), scales)
    bias = np.concatenate([layer.bias for layer in layers])
    return build.Add(result, bias) if bias.any() else result
