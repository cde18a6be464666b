"""What each layer alone, quantized, does to the outputs."""

from __future__ import annotations

import functools

import numpy as np

from mo.graph import Graph, Port, dtypes
from mo.measure.graph_copy import GraphCopy
from mo.measure.runtime import Values
from mo.quantize.costs import work
from mo.quantize.layers import Layer
from mo.quantize.measuring import Errors, Meter, worst_noise
from mo.quantize.plan import Plan
from mo.quantize.writing import Writer

_BUDGET = 8e11  # multiplications, which take a CPU about half a minute
_FEWEST_SAMPLES, _MOST_SAMPLES = 2, 32
_WORST = 1e3  # stands for a NaN, so that harms can be added


def measure_harms(plan: Plan, meter: Meter) -> float:
    """On held-out samples, since weights that were rounded against the others look better there than they are.

    Return the noise with no layer quantized, which a model that arrived quantized has against its floats.
    """
    layers, numbers = plan.quantized, sorted(plan.samples.held_out)
    each_sample = len(layers) * sum(work(layer, plan) for layer in plan.layers)
    count = min(max(int(_BUDGET / (each_sample or 1)), _FEWEST_SAMPLES), _MOST_SAMPLES, len(numbers))
    chosen = {numbers[index * len(numbers) // count] for index in range(count)}
    *found, base = meter.errors(functools.partial(_add_switches, plan, layers), chosen, "measuring each layer's harm")
    for layer, errors in zip(layers, found, strict=True):
        layer.harm = max(_total(errors) - _total(base), 0)
    return worst_noise(base)


def _total(errors: Errors) -> float:
    return min(sum(each.noise for each in errors.values()), _WORST)


def _add_switches(plan: Plan, layers: list[Layer], probe: GraphCopy) -> list[Values]:
    """One model serves for all: an input tells which layer takes its quantized branch."""
    switch, context = probe.add_input(dtypes.INT64, ()), probe.context
    for number, layer in enumerate(layers):
        op = probe.twin(layer.op)
        build, on, off = context.builder(op), Graph(context.model, op.graph), Graph(context.model, op.graph)
        old, new = Writer(plan, plan.placement([layer]), probe.twin).layer(layer, context.builder(op, on))
        readers = old.users
        on.add_output(new, Port("quantized"))
        off.add_output(old, Port("float"))
        result = build.If(build.Equal(switch, number), then_branch=on, else_branch=off)
        for reader in readers:
            reader.graph.set_inputs(reader, [result if data is old else data for data in reader.inputs])
    return [{switch.name: np.array(number)} for number in range(len(layers) + 1)]
