"""Estimates of a layer's time and size in each of its forms. The unit of time is one float multiplication."""

from __future__ import annotations

import math
from typing import NamedTuple

from mo.quantize.layers import WeightedLayer
from mo.quantize.placement import QuantizerPlacement, after_clamp
from mo.quantize.plan import QuantizationPlan
from mo.transform.capabilities import QuantizedForm

_USUAL_POSITIONS = 64  # the tokens or pixels that are assumed where neither samples nor the shape tell


class LayerCost(NamedTuple):
    time: float  # for one sample
    bytes: float  # in the file


def estimate(
    layer: WeightedLayer, form: QuantizedForm | None, plan: QuantizationPlan, placement: QuantizerPlacement
) -> LayerCost:
    """With the layer in `form`, or with None in float, and all other layers as they are in `placement`."""
    return LayerCost(_time(layer, form, plan, placement), _stored_bytes(layer, form))


def time_saved(layer: WeightedLayer, plan: QuantizationPlan, placement: QuantizerPlacement) -> float:
    """By its present form, compared with keeping just this layer in float."""
    if not layer.quantizes_input:
        return 0
    return _time(layer, None, plan, placement) - _time(layer, layer.form, plan, placement)


def drop_slower_layers(plan: QuantizationPlan) -> None:
    """Have a layer compute in float where integers gain no time. Its weights may still be stored small.

    That may leave its neighbours with more to convert, so this repeats.
    """
    while True:
        placement = plan.placement()
        slower = [layer for layer in plan.quantized if time_saved(layer, plan, placement) < 0]
        if not slower:
            return
        for layer in slower:
            assert layer.form is not None
            stored = [form for form in layer.forms if form.is_storage_only]
            if layer.calibrated_form is None:  # its fallback forms come later, after its weights are rounded
                fallbacks = plan.context.target.fallback_forms(layer.op, layer.shape, layer.form)
                stored = [form for form in fallbacks if form.is_storage_only and form.weights.is_integer]
            layer.forms = stored
            layer.reason = "it would only get slower"


def multiplications(layer: WeightedLayer, plan: QuantizationPlan) -> float:
    """For one sample."""
    if layer.is_table:
        return 0
    return layer.weights.size * _output_positions(layer, plan)


def _time(
    layer: WeightedLayer, form: QuantizedForm | None, plan: QuantizationPlan, placement: QuantizerPlacement
) -> float:
    if layer.is_table:
        return 0
    target = plan.context.target
    cost = target.kernel_cost(layer.op, layer.shape, form)
    groups, _, columns = layer.shape
    input_size = _input_positions(layer, plan) * layer.input_channels
    output_size = _output_positions(layer, plan) * groups * columns
    time = (
        cost.call
        + cost.multiplication * multiplications(layer, plan)
        + cost.weight * layer.weights.size
        + cost.input * input_size
        + cost.output * output_size
    )
    if form is None or form.activations is None:
        return time

    # A tensor that is in integers on its other side spares a conversion, which this layer would need in float.
    result = after_clamp(layer.result)
    converted = -input_size if placement.is_integer(layer.input) else input_size
    if result in placement.producers and placement.stays_integer(result):
        converted -= output_size
    else:
        converted += output_size
    return time + cost.conversion * converted


def _stored_bytes(layer: WeightedLayer, form: QuantizedForm | None) -> float:
    groups, depth, columns = layer.shape
    if form is None:
        return layer.weights.size * layer.dtype.bits / 8
    if form.is_tied and layer.tied_head and layer.tied_head.form:
        return 0
    scales = 0 if form.weights.bits >= 16 else groups * columns * depth // (form.block_size or depth)
    return (layer.weights.size * form.weights.bits + scales * layer.dtype.bits) / 8


def _input_positions(layer: WeightedLayer, plan: QuantizationPlan) -> float:
    """In one sample: the rows of a MatMul's input, or the pixels of a Conv's."""
    activation = plan.activations.get(layer.input)
    if activation is not None and plan.dataset.calibration:
        return activation.statistics.tensor_size / layer.input_channels
    if layer.input.shape is None:
        return _USUAL_POSITIONS
    sizes = list(layer.input.shape)
    del sizes[layer.channel_axis]
    known = math.prod(size for size in sizes if isinstance(size, int))
    has_open_length = not all(isinstance(size, int) for size in sizes[1:])  # an open batch counts as 1
    return known * _USUAL_POSITIONS if has_open_length else known


def _output_positions(layer: WeightedLayer, plan: QuantizationPlan) -> float:
    """How often the matrix is applied to one sample."""
    strides = layer.op.get("strides", ()) if layer.op.type == "Conv" else ()
    return float(_input_positions(layer, plan) / math.prod(strides))
