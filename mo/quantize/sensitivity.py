"""A layer's sensitivity: the noise that the model's outputs gain if that layer alone is quantized.

To measure each layer alone takes a run for each, and so a time that grows with the square of the layers. So the runs
are limited, and spent by adaptive group testing. Neighbouring layers are measured together. Then the noisiest group is
split again and again, with local errors to say where. What is left in one group is shared out by local error.
"""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mo.graph import Graph, Port, dtypes
from mo.measure.graph_copy import GraphCopy
from mo.measure.output_scale import FEW_VALUES
from mo.measure.runtime import Values
from mo.quantize.costs import multiplications
from mo.quantize.error_meter import (
    LEAST_NOISE,
    WORST_NOISE,
    ErrorMeter,
    ErrorsByOutput,
    MeasuredCopy,
    ReferenceRun,
    worst_noise,
)
from mo.quantize.layers import WeightedLayer
from mo.quantize.local_error import local_errors, write_alone
from mo.quantize.plan import QuantizationPlan
from mo.quantize.widening import NoiseByForm
from mo.transform.capabilities import QuantizedForm

_MULTIPLICATION_BUDGET = 7e10  # these take a CPU core about three seconds
_FEWEST_RUNS = 10
_MOST_RUNS = 100
_MOST_SAMPLES = 8
_SAMPLES_FOR_SMALL_OUTPUT = 3  # the error of a few values is large or small by chance
_LEAST_REMAINDER = 0.3  # of a group's noise. A smaller difference is mostly chance, and is measured instead.
_GUESSED_RATIO = 0.7  # the noise of a form over that of the one before, with weights of as many bits
_PROBED_LAYERS = 40
_PROBED_WEIGHTS = 8e7  # in all the forms whose local errors are measured

_Rung = tuple[QuantizedForm, QuantizedForm]  # a form, and the next on a ladder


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
    switches = _Switches(plan, [layer for layers in bodies.values() for layer in layers])
    held_out = sorted(plan.dataset.held_out)
    with meter.loaded(switches.add_to) as model:
        for index, run in zip(held_out, plan.dataset.reference_runs(held_out, "trying each branch"), strict=True):
            noise_of = _NoiseGauge(model, switches, [run])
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
    samples = {*needed_samples, *_telling_samples(plan, errors, runs // len(layers))}
    reference_runs = list(plan.dataset.reference_runs(samples, "measuring the layers' sensitivity"))
    feeds = [sample.feed for sample, _ in reference_runs]
    measurements = max(runs // len(samples), _FEWEST_RUNS // 2)

    suspicion = _first_form_errors(plan, feeds) if measurements < len(layers) else dict.fromkeys(layers, 1.0)
    switches = _Switches(plan, layers)
    with meter.loaded(switches.add_to) as model:
        noise_of = _NoiseGauge(model, switches, reference_runs)
        for layer, noise in group_test(suspicion, noise_of, measurements).items():
            layer.sensitivity = noise
    return Sensitivities(_noise_by_form(plan, feeds), worst_noise(noise_of.baseline))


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
    noises = {}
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


def _telling_samples(plan: QuantizationPlan, errors: ErrorsByOutput, affordable: int) -> set[int]:
    """Evenly spaced among the noisier half of the held-out samples, since those set the stated SQNR."""
    held_out = sorted(plan.dataset.held_out)
    worst = max(errors.values(), key=lambda stats: stats.noise)
    fewest = _SAMPLES_FOR_SMALL_OUTPUT if worst.most_values < FEW_VALUES else 1
    count = min(max(affordable, fewest), _MOST_SAMPLES, len(held_out))
    if len(worst.sample_noises) == len(held_out):
        noisiest_first = np.argsort(worst.sample_noises, kind="stable")[::-1]
        held_out = [held_out[index] for index in noisiest_first[: max(len(held_out) // 2, count)]]
    return {held_out[(2 * index + 1) * len(held_out) // (2 * count)] for index in range(count)}


def _first_form_errors(plan: QuantizationPlan, feeds: Sequence[Values]) -> dict[WeightedLayer, float]:
    """A layer in a body is taken for a typical one."""
    found = local_errors(plan, {layer: layer.forms[:1] for layer in plan.quantized}, feeds)
    known = {layer: errors[0] for layer, errors in found.items()}
    typical = statistics.median(known.values() or [1.0])
    return {layer: known.get(layer, typical) for layer in plan.quantized}


def _noise_by_form(plan: QuantizationPlan, feeds: Sequence[Values]) -> NoiseByForm:
    """A layer's noise at the outputs goes with its local error, which is measured for the most sensitive layers."""
    found = local_errors(plan, _forms_to_probe(plan), feeds)
    ratios: dict[_Rung, list[float]] = {}
    for layer, errors in found.items():
        for rung, (before, after) in zip(itertools.pairwise(layer.forms), itertools.pairwise(errors), strict=False):
            ratios.setdefault(rung, []).append(after / before)
    usual_ratios = {rung: statistics.median(each) for rung, each in ratios.items()}

    by_form = {}
    for layer in plan.quantized:
        errors = found.get(layer, [1.0])
        for rung in itertools.pairwise(layer.forms[len(errors) - 1 :]):
            errors.append(errors[-1] * usual_ratios.get(rung, _guessed_ratio(rung)))
        gain = max(layer.sensitivity, LEAST_NOISE) / errors[0]
        by_form[layer] = {form: gain * error for form, error in zip(layer.forms, errors, strict=True)}
    return by_form


def _forms_to_probe(plan: QuantizationPlan) -> dict[WeightedLayer, list[QuantizedForm]]:
    probed: dict[WeightedLayer, list[QuantizedForm]] = {}
    room = _PROBED_WEIGHTS
    for layer in sorted(plan.quantized, key=lambda layer: -layer.sensitivity):
        forms = [form for form in layer.forms if form.weights.bits <= 8]  # the error of more bits is negligible
        size = layer.weights.size * len(forms)
        if len(forms) > 1 and size <= room and len(probed) < _PROBED_LAYERS:
            probed[layer] = forms
            room -= size
    return probed


def _guessed_ratio(rung: _Rung) -> float:
    """Of the wider form's noise to the narrower one's. Each further bit quarters it."""
    narrower, wider = rung
    more_bits = wider.weights.bits - narrower.weights.bits
    return 0.25**more_bits if more_bits else _GUESSED_RATIO


class _Switches:
    """One model serves for all measurements: a new input tells which layers take the quantized branch of their If."""

    def __init__(self, plan: QuantizationPlan, layers: Sequence[WeightedLayer]) -> None:
        self._plan = plan
        self._numbers = {layer: number for number, layer in enumerate(layers)}
        self._input_name = ""

    def add_to(self, copy: GraphCopy) -> None:
        switches = copy.add_input(dtypes.BOOL, (len(self._numbers),))
        self._input_name = switches.name
        context = copy.context
        for layer, number in self._numbers.items():
            op = copy.twin(layer.op)
            build = context.builder(op)
            quantized_branch = Graph(context.model, op.graph)
            float_branch = Graph(context.model, op.graph)
            results = write_alone(self._plan, copy, layer, context.builder(op, quantized_branch))
            readers = dict.fromkeys(reader for old in results for reader in old.users)
            for old, new in results.items():
                quantized_branch.add_output(new, Port("quantized"))
                float_branch.add_output(old, Port("float"))
            switch = build.Gather(switches, number)
            chosen = build.op_with_outputs(
                "If", len(results), switch, then_branch=quantized_branch, else_branch=float_branch
            )
            replacements = dict(zip(results, chosen, strict=True))
            for reader in readers:
                reader.graph.set_inputs(reader, [replacements.get(data, data) for data in reader.inputs])

    def setting(self, quantized: Iterable[WeightedLayer]) -> Values:
        is_on = np.zeros(len(self._numbers), bool)
        is_on[[self._numbers[layer] for layer in quantized]] = True
        return {self._input_name: is_on}


class _NoiseGauge:
    """Call it with some layers, for the noise that quantizing just those adds on these samples."""

    def __init__(self, model: MeasuredCopy, switches: _Switches, runs: Sequence[ReferenceRun]) -> None:
        self._errors = lambda layers: model.errors(runs, switches.setting(layers))
        self.baseline: ErrorsByOutput = self._errors(())

    def __call__(self, layers: Sequence[WeightedLayer]) -> float:
        return max(_total_noise(self._errors(layers)) - _total_noise(self.baseline), 0)


def _total_noise(errors: ErrorsByOutput) -> float:
    return min(sum(each.mean_noise for each in errors.values()), WORST_NOISE)
