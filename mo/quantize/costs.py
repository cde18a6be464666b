"""Estimates of time and size, for a layer in each of its forms and for the whole model.

The unit of time is one float multiplication. The constants are the target's, so no estimate depends on the clock.
"""

from __future__ import annotations

import contextlib
import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

from mo.errors import ShapeError
from mo.graph import Op
from mo.ops.operands import Unknown
from mo.ops.record import Trait, has_trait, record_of
from mo.quantize.conversions import Conversions, is_part_of_conv
from mo.quantize.layers import WeightedLayer
from mo.quantize.placement import QuantizerPlacement
from mo.quantize.plan import QuantizationPlan
from mo.quantize.sizes import UsualSizes
from mo.transform.capabilities import QuantizedForm


class LayerCost(NamedTuple):
    time: float  # for one sample
    bytes: float  # in the file


class CostModel:
    """For one plan, once it is calibrated."""

    def __init__(self, plan: QuantizationPlan) -> None:
        self.integer_slowdown = 1.0  # against float, over what the target's constants say. Only --tune changes it.
        self._target = plan.context.target
        self.sizes = UsualSizes(plan)
        self.conversions = Conversions(plan, self.sizes)
        in_layers = {op for layer in plan.layers for op in (layer.op, layer.bias_op)}
        self.other_ops_time = sum(self._time_of_other_op(op) for op in plan.graph.ops if op not in in_layers)
        self._sides = WeakKeyDictionary[QuantizerPlacement, set[Op]]()

    def kernel_time(self, layer: WeightedLayer, form: QuantizedForm | None) -> float:
        """Without the conversions around a Conv."""
        if layer.is_table:
            return 0
        cost = self._target.kernel_cost(layer.op, layer.shape, form)
        groups, depth, columns = layer.shape
        per_position = groups * (cost.multiplication * depth * columns + cost.input * depth + cost.output * columns)
        time = cost.weight * layer.weights.size + per_position * self.positions(layer)
        if form is None or form.activations is None:
            time /= self.integer_slowdown  # so that it holds for the conversions too
        return self._target.conversion_cost().call + time

    def positions(self, layer: WeightedLayer) -> float:
        """How often the layer's matrix is applied to one sample."""
        strides = layer.op.get("strides", ()) if layer.op.type == "Conv" else ()
        return float(self.sizes.positions(layer.input, layer.input_channels) / math.prod(strides))

    def quantized_side(self, placement: QuantizerPlacement) -> set[Op]:
        if placement not in self._sides:
            self._sides[placement] = self.conversions.quantized_side([x.op for x in placement.producers.values()])
        return self._sides[placement]

    def _time_of_other_op(self, op: Op) -> float:
        if not op.outputs or has_trait(op, Trait.RESHAPE | Trait.READS_SHAPE) or is_part_of_conv(op):
            return 0
        if all(data.is_constant for data in op.reads) or op.outputs[0].symbolic is not None:
            return 0
        cost = self._target.conversion_cost()
        time = cost.call + cost.other_op * (self.sizes.of(op.outputs[0]) or 0)
        if count_products := record_of(op).products:
            with contextlib.suppress(Unknown, ShapeError):
                time += self.sizes.product(count_products(op))
        return time


def cost_model(plan: QuantizationPlan) -> CostModel:
    if plan.cost_model is None:
        plan.cost_model = CostModel(plan)
    return plan.cost_model


def estimate(
    layer: WeightedLayer, form: QuantizedForm | None, plan: QuantizationPlan, placement: QuantizerPlacement
) -> LayerCost:
    """With the layer in `form`, or with None in float, and all other layers as they are in `placement`.

    The time includes the conversions that it adds or spares, so the layers' times do not add up to `model_time`.
    """
    model = cost_model(plan)
    time = model.kernel_time(layer, form)
    if form and form.quantizes_result:
        time += model.conversions.added_by(layer.op, model.quantized_side(placement))
    return LayerCost(time, _stored_bytes(layer, form))


def model_time(plan: QuantizationPlan, model: CostModel | None = None) -> float:
    """Of the whole model for one sample, as the plan stands."""
    model = model or cost_model(plan)
    side = model.conversions.quantized_side([layer.op for layer in plan.layers if layer.quantizes_result])
    kernels_time = sum(model.kernel_time(layer, layer.form) for layer in plan.layers)
    return kernels_time + model.conversions.time(side) + model.other_ops_time


def multiplications(layer: WeightedLayer, plan: QuantizationPlan) -> float:
    """For one sample."""
    return 0 if layer.is_table else layer.weights.size * cost_model(plan).positions(layer)


def slower_layers(plan: QuantizationPlan) -> list[WeightedLayer]:
    """The layers with quantized activations that the model is faster without."""
    model = cost_model(plan)
    layers = [layer for layer in plan.quantized if layer.quantizes_input]
    savings = {layer: model.kernel_time(layer, None) - model.kernel_time(layer, layer.form) for layer in layers}
    faster = model.conversions.worth_quantizing({x.op: savings[x] for x in layers if x.quantizes_result})
    faster.update(layer.op for layer in layers if not layer.quantizes_result and savings[layer] > 0)
    return [layer for layer in layers if layer.op not in faster]


def drop_slower_layers(plan: QuantizationPlan) -> None:
    for layer in slower_layers(plan):
        compute_in_float(layer, plan, "it would only get slower")


def compute_in_float(layer: WeightedLayer, plan: QuantizationPlan, reason: str) -> None:
    """Leave a layer only the forms that store its weights small."""
    assert layer.form is not None
    if layer.calibrated_form:
        layer.forms = [form for form in layer.forms if form.is_storage_only]
    else:  # its ladder comes later, after its weights are rounded
        fallbacks = plan.context.target.fallback_forms(layer.op, layer.shape, layer.form)
        layer.forms = [form for form in fallbacks if form.is_storage_only and form.weights.is_integer]
    layer.reason = reason


def _stored_bytes(layer: WeightedLayer, form: QuantizedForm | None) -> float:
    groups, depth, columns = layer.shape
    if form is None:
        return layer.weights.size * layer.dtype.bits / 8
    if form.is_tied and layer.tied_head and layer.tied_head.form:
        return 0
    scales = 0 if form.weights.bits >= 16 else groups * columns * depth // (form.block_size or depth)
    return (layer.weights.size * form.weights.bits + scales * layer.dtype.bits) / 8
