"""A layer's sensitivity: the noise that the model's outputs gain if that layer alone is quantized.

To measure each layer alone takes a run for each, and so a time that grows with the square of the layers. So the runs
are limited, and spent by adaptive group testing. Neighbouring layers are measured together. Then the noisiest group is
split again and again, with local errors to say where. What is left in one group is shared out by local error.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mo.graph import Graph
from mo.measure.output_scale import FEW_VALUES
from mo.quantize.costs import multiplications
from mo.quantize.error_meter import (
    LEAST_NOISE,
    WORST_NOISE,
    ErrorMeter,
    ErrorsByOutput,
    worst_noise,
)
from mo.quantize.ladder_errors import LadderErrors, NoiseByForm
from mo.quantize.layers import WeightedLayer
from mo.quantize.plan import QuantizationPlan
from mo.quantize.switched_model import NoiseGauge, Switches

_MULTIPLICATION_BUDGET = 8e10  # these take a CPU core about four seconds
_FEWEST_RUNS = 10
_MOST_RUNS = 100
_MOST_SAMPLES = 8
_SAMPLES_FOR_SMALL_OUTPUT = 3  # the error of a few values is large or small by chance
_NOISE_SAMPLED = 0.7  # samples are drawn from the noisiest, which hold this share of all noise
_LEAST_REMAINDER = 0.3  # of a group's noise. A smaller difference is mostly chance, and is measured instead.


@dataclass(frozen=True)
class Sensitivities:
    by_form: NoiseByForm  # what each of a layer's forms would add to the outputs
    baseline: float  # the noise with no layer quantized, which is above zero for a model that arrived quantized


def drop_unreached_layers(plan: QuantizationPlan, meter: ErrorMeter) -> set[int]:
    """The layers of a branch that no held-out sample takes stay in float. Return samples that take all the others."""
    bodies: dict[Graph, list[WeightedLayer]] = {}
    for layer in plan.quantized:
        if layer.op.graph is not plan.graph:
            bodies.setdefault(layer.op.graph, []).append(layer)
    reaching: set[int] = set()
    if not bodies:
        return reaching
    switches = Switches(plan, [layer for layers in bodies.values() for layer in layers])
    held_out = sorted(plan.dataset.held_out)
    with meter.loaded(switches.add_to) as model:
        for index, run in zip(held_out, plan.dataset.reference_runs(held_out, "trying each branch"), strict=True):
            noise_of = NoiseGauge(meter, model, switches, [run])
            for body in [body for body, layers in bodies.items() if noise_of(layers)]:
                reaching.add(index)
                del bodies[body]
            if not bodies:
                break
    for layer in itertools.chain(*bodies.values()):
        layer.keep_in_float("no held-out sample reaches its branch")
    return reaching


def measure_sensitivities(
    plan: QuantizationPlan, meter: ErrorMeter, errors: ErrorsByOutput, needed_samples: Collection[int]
) -> Sensitivities:
    """`errors` are those of the plan as it stands. This also sets each quantized layer's `sensitivity`.

    Held-out samples are used, since GPTQ makes a layer look better than it is on the calibration samples.
    """
    layers = plan.quantized
    runs = _affordable_runs(plan)
    samples = {*needed_samples, *_telling_samples(plan, meter, errors, round(runs / len(layers)))}
    reference_runs = list(plan.dataset.reference_runs(samples, "measuring the layers' sensitivity"))
    measurements = max(runs // len(samples), _FEWEST_RUNS // 2)

    ladders = LadderErrors(plan, [sample.feed for sample, _ in reference_runs])
    suspicion = ladders.of_first_forms if measurements < len(layers) else dict.fromkeys(layers, 1.0)
    switches = Switches(plan, layers)
    with meter.loaded(switches.add_to) as model:
        noise_of = NoiseGauge(meter, model, switches, reference_runs)
        noise_of.measure_probabilities_as_logits(layers, errors)
        for layer, noise in group_test(suspicion, noise_of, measurements).items():
            layer.sensitivity = noise
    return Sensitivities(ladders.noise_by_form(), worst_noise(noise_of.baseline))


class _Group(NamedTuple):
    layers: Sequence[WeightedLayer]
    noise: float


def group_test(
    suspicion: Mapping[WeightedLayer, float], noise_of: Callable[[Sequence[WeightedLayer]], float], measurements: int
) -> dict[WeightedLayer, float]:
    """The noise of each layer, from about so many calls of `noise_of`. `suspicion` is a positive guess at each."""
    layers = list(suspicion)
    count = len(layers) if measurements >= len(layers) else measurements // 3
    ends = [len(layers) * index // count for index in range(count + 1)]
    groups = [_Group(layers[start:end], noise_of(layers[start:end])) for start, end in itertools.pairwise(ends)]
    measurements -= count
    while measurements > 0 and (divisible := [group for group in groups if len(group.layers) > 1]):
        group = max(divisible, key=lambda each: each.noise)
        suspects, rest = _split(group.layers, suspicion)
        noise = noise_of(suspects)
        remainder = group.noise - noise
        measurements -= 1
        if remainder < _LEAST_REMAINDER * group.noise or group.noise >= WORST_NOISE:
            remainder = noise_of(rest)
            measurements -= 1
        groups.remove(group)
        groups += [_Group(suspects, noise), _Group(rest, remainder)]
    noises: dict[WeightedLayer, float] = {}
    for group in groups:
        total = sum(suspicion[layer] for layer in group.layers)
        noises |= {layer: group.noise * suspicion[layer] / total for layer in group.layers}
    return noises


def _split(
    layers: Sequence[WeightedLayer], suspicion: Mapping[WeightedLayer, float]
) -> tuple[list[WeightedLayer], list[WeightedLayer]]:
    """The most suspect layers, which hold up to half of the suspicion, and the rest."""
    ranked = sorted(layers, key=lambda layer: -suspicion[layer])
    totals = np.cumsum([suspicion[layer] for layer in ranked])
    count = max(int(np.count_nonzero(totals <= totals[-1] / 2)), 1)
    return ranked[:count], ranked[count:]


def _affordable_runs(plan: QuantizationPlan) -> int:
    """However large the model, half as many as calibration took."""
    work = sum(multiplications(layer, plan) for layer in plan.layers)
    runs = max(_MULTIPLICATION_BUDGET / (work or 1), len(plan.dataset.calibration) / 2, _FEWEST_RUNS)
    return int(min(runs, _MOST_RUNS))


def _telling_samples(plan: QuantizationPlan, meter: ErrorMeter, errors: ErrorsByOutput, affordable: int) -> set[int]:
    """Noisy held-out samples are preferred, since those set the stated SQNR, and whole texts to single steps."""
    held_out = sorted(plan.dataset.held_out)
    worst = max(meter.visible(errors).values(), key=lambda stats: stats.noise)
    noises = dict.fromkeys(held_out, LEAST_NOISE)
    if len(worst.sample_noises) == len(held_out):
        noises = dict(zip(held_out, np.clip(worst.sample_noises, LEAST_NOISE, WORST_NOISE), strict=True))
    candidates = [index for index in held_out if index not in meter.continuations] or held_out
    candidates.sort(key=lambda index: -noises[index])
    fewest = _SAMPLES_FOR_SMALL_OUTPUT if worst.most_values < FEW_VALUES else 1
    count = min(max(affordable, fewest), _MOST_SAMPLES, len(candidates))

    # Systematic sampling, with each sample's chance in proportion to its noise.
    totals = np.cumsum([noises[index] for index in candidates])
    positions = np.searchsorted(totals, totals[-1] * _NOISE_SAMPLED * (np.arange(count) + 0.5) / count)
    return {candidates[max(position, turn)] for turn, position in enumerate(positions)}
