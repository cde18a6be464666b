"""What quantizing a layer does to the time."""

from __future__ import annotations

import math

from mo.quantize.layers import Layer
from mo.quantize.placement import Placement, after_clamp
from mo.quantize.plan import Plan


def work(layer: Layer, plan: Plan) -> float:
    """Its multiplications for one sample, or for one row if that is not known."""
    return 0 if layer.is_table else layer.weights.size * _rows(layer, plan)


def time_saved(layer: Layer, plan: Plan, placement: Placement) -> float:
    """Against leaving it alone in float, in the time of a multiplication."""
    if (form := layer.form) is None or not layer.quantizes_input:
        return 0
    groups, _, columns = layer.shape
    found, result = plan.activations.get(layer.input), after_clamp(layer.result)
    read, made = found.seen.size if found else layer.channels.max() + 1, _rows(layer, plan) * groups * columns
    # A tensor that is in integers on its other side would have to be converted if this layer were in float.
    converted = -read if placement.is_integer(layer.input) else read
    converted += -made if result in placement.writers and placement.stays_integer(result) else made
    return float(work(layer, plan) * (1 - form.relative_time) - form.conversion_cost * converted)


def _rows(layer: Layer, plan: Plan) -> float:
    if (found := plan.activations.get(layer.input)) is None:
        return 1
    strides = layer.op.get("strides", ()) if layer.op.type == "Conv" else ()
    return found.seen.size / (int(layer.channels.max()) + 1) / math.prod(strides)


def drop_slower_layers(plan: Plan) -> None:
    """One that goes back to float may leave its neighbours with more to convert, so this repeats."""
    while True:
        placement = plan.placement()
        if not (slower := [layer for layer in plan.quantized if time_saved(layer, plan, placement) < 0]):
            return
        for layer in slower:
            layer.forms, layer.reason = [], "it would only get slower"
