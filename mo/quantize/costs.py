"""An estimate of the time that quantizing a layer saves. The unit is the time of one float multiplication."""

from __future__ import annotations

import math

from mo.quantize.layers import WeightedLayer
from mo.quantize.placement import QuantizerPlacement, after_clamp
from mo.quantize.plan import QuantizationPlan


def drop_slower_layers(plan: QuantizationPlan) -> None:
    """A layer that goes back to float may leave its neighbours with more to convert, so this repeats."""
    while True:
        placement = plan.placement()
        slower = [layer for layer in plan.quantized if time_saved(layer, plan, placement) < 0]
        if not slower:
            return
        for layer in slower:
            layer.keep_in_float("it would only get slower")


def multiplications(layer: WeightedLayer, plan: QuantizationPlan) -> float:
    """For one sample, or for one output position if the size of its input is not known."""
    if layer.is_table:
        return 0
    return layer.weights.size * _output_positions(layer, plan)


def time_saved(layer: WeightedLayer, plan: QuantizationPlan, placement: QuantizerPlacement) -> float:
    """Compared with keeping just this layer in float: faster arithmetic, less the conversions to and from integers."""
    if layer.form is None or not layer.quantizes_input:
        return 0
    groups, _, columns = layer.shape
    activation = plan.activations.get(layer.input)
    input_size = activation.statistics.tensor_size if activation else layer.input_channels
    output_size = _output_positions(layer, plan) * groups * columns
    result = after_clamp(layer.result)

    # A tensor that is in integers on its other side spares a conversion, which this layer would need in float.
    converted = -input_size if placement.is_integer(layer.input) else input_size
    if result in placement.producers and placement.stays_integer(result):
        converted -= output_size
    else:
        converted += output_size
    arithmetic_saved = multiplications(layer, plan) * (1 - layer.form.relative_time)
    return float(arithmetic_saved - layer.form.conversion_cost * converted)


def _output_positions(layer: WeightedLayer, plan: QuantizationPlan) -> float:
    """How often the matrix is applied to one sample: the rows of a MatMul's result, or the pixels of a Conv's."""
    activation = plan.activations.get(layer.input)
    if activation is None:
        return 1
    strides = layer.op.get("strides", ()) if layer.op.type == "Conv" else ()
    return activation.statistics.tensor_size / layer.input_channels / math.prod(strides)
