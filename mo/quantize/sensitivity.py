"""A layer's sensitivity: the noise that the model's outputs gain if that layer alone is quantized."""

from __future__ import annotations

import functools

import numpy as np

from mo.graph import Graph, Port, dtypes
from mo.measure.graph_copy import GraphCopy
from mo.measure.runtime import Values
from mo.quantize.costs import multiplications
from mo.quantize.error_meter import ErrorMeter, ErrorsByOutput, worst_noise
from mo.quantize.layers import WeightedLayer
from mo.quantize.plan import QuantizationPlan
from mo.quantize.writing import QdqWriter

_MULTIPLICATION_BUDGET = 8e11  # these take a CPU about half a minute
_FEWEST_SAMPLES = 2
_MOST_SAMPLES = 32
_WORST_NOISE = 1e3  # stands for a NaN, so that sensitivities can be added


def measure_sensitivities(plan: QuantizationPlan, meter: ErrorMeter) -> float:
    """Set each quantized layer's `sensitivity`, and return the noise that is there with no layer quantized.

    That is above zero for a model that arrived quantized. Held-out samples are used, since GPTQ makes a layer look
    better than it is on the calibration samples. A layer in a branch that none of them takes stays in float.
    """
    samples = _affordable_samples(plan)
    baseline_noise = _measure_layers(plan, meter, plan.quantized, samples)
    other_samples = set(plan.dataset.held_out) - samples
    if _unreached_layers(plan) and other_samples:
        _measure_layers(plan, meter, _unreached_layers(plan), other_samples)
    for layer in _unreached_layers(plan):
        layer.keep_in_float("no held-out sample reaches its branch")
    return baseline_noise


def _unreached_layers(plan: QuantizationPlan) -> list[WeightedLayer]:
    """The layers in bodies whose quantization changed no output at all."""
    return [layer for layer in plan.quantized if layer.op.graph is not plan.graph and not layer.sensitivity]


def _measure_layers(plan: QuantizationPlan, meter: ErrorMeter, layers: list[WeightedLayer], samples: set[int]) -> float:
    add_switch = functools.partial(_add_switch, plan, layers)
    *by_layer, baseline = meter.measure(add_switch, samples, "measuring each layer's sensitivity")
    for layer, errors in zip(layers, by_layer, strict=True):
        layer.sensitivity = max(_total_noise(errors) - _total_noise(baseline), 0)
    return worst_noise(baseline)


def _affordable_samples(plan: QuantizationPlan) -> set[int]:
    """Evenly spaced held-out samples. Each costs one run of the model for each quantized layer."""
    held_out = sorted(plan.dataset.held_out)
    cost_of_sample = len(plan.quantized) * sum(multiplications(layer, plan) for layer in plan.layers)
    affordable = int(_MULTIPLICATION_BUDGET / (cost_of_sample or 1))
    count = min(max(affordable, _FEWEST_SAMPLES), _MOST_SAMPLES, len(held_out))
    return {held_out[index * len(held_out) // count] for index in range(count)}


def _total_noise(errors: ErrorsByOutput) -> float:
    return min(sum(each.mean_noise for each in errors.values()), _WORST_NOISE)


def _add_switch(plan: QuantizationPlan, layers: list[WeightedLayer], copy: GraphCopy) -> list[Values]:
    """One model serves for all layers: a new input tells which one takes the quantized branch of its If.

    Return that input's value for each layer, and then one that leaves them all in float.
    """
    switch = copy.add_input(dtypes.INT64, ())
    context = copy.context
    for number, layer in enumerate(layers):
        op = copy.twin(layer.op)
        build = context.builder(op)
        quantized_branch = Graph(context.model, op.graph)
        float_branch = Graph(context.model, op.graph)
        writer = QdqWriter(plan, plan.placement([layer]), copy.twin)
        old, new = writer.write_layer(layer, context.builder(op, quantized_branch))
        readers = old.users
        quantized_branch.add_output(new, Port("quantized"))
        float_branch.add_output(old, Port("float"))
        result = build.If(build.Equal(switch, number), then_branch=quantized_branch, else_branch=float_branch)
        for reader in readers:
            reader.graph.set_inputs(reader, [result if data is old else data for data in reader.inputs])
    return [{switch.name: np.array(number)} for number in range(len(layers) + 1)]
