"""The noise of each form on each layer's ladder. At the outputs it goes with the form's local error."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Mapping, Sequence

from mo.measure.runtime import Values
from mo.quantize.error_meter import LEAST_NOISE
from mo.quantize.layers import WeightedLayer
from mo.quantize.local_error import local_errors
from mo.quantize.plan import QuantizationPlan
from mo.transform.capabilities import QuantizedForm

NoiseByForm = Mapping[WeightedLayer, Mapping[QuantizedForm, float]]

# Whole ladders are measured for the most sensitive layers, up to so many, and so many weights in all their forms.
_PROBED_LAYERS = 40
_PROBED_WEIGHTS = 8e7
_FLOAT16_BITS = 13  # integers of so many bits would round weights about as finely
_GUESSED_RATIO = 0.7  # the noise of a form over that of the one before, with weights of as many bits


class LadderErrors:
    def __init__(self, plan: QuantizationPlan, feeds: Sequence[Values]) -> None:
        self._plan = plan
        self._feeds = feeds

    @functools.cached_property
    def of_first_forms(self) -> dict[WeightedLayer, float]:
        """The local error of each layer as it stands. One in a body is taken for a typical one."""
        layers = self._plan.quantized
        found = local_errors(self._plan, {layer: layer.forms[:1] for layer in layers}, self._feeds)
        known = {layer: errors[0] for layer, errors in found.items()}
        typical = statistics.median(known.values() or [1.0])
        return {layer: known.get(layer, typical) for layer in layers}

    def noise_by_form(self) -> NoiseByForm:
        """What each form would add to the outputs. Each layer's `sensitivity` says that for its first."""
        found = local_errors(self._plan, self._forms_to_probe(), self._feeds)
        by_wider_form: dict[QuantizedForm, list[float]] = {}
        for layer, errors in found.items():
            for form, error in zip(layer.forms[1:], errors[1:], strict=False):
                by_wider_form.setdefault(form, []).append(error)
        usual = {form: statistics.median(errors) for form, errors in by_wider_form.items()}

        noises = {}
        for layer in self._plan.quantized:
            errors = self._completed(layer, found.get(layer), usual)
            gain = max(layer.sensitivity, LEAST_NOISE) / errors[0]
            noises[layer] = {form: gain * error for form, error in zip(layer.forms, errors, strict=True)}
        return noises

    def _forms_to_probe(self) -> dict[WeightedLayer, list[QuantizedForm]]:
        probed: dict[WeightedLayer, list[QuantizedForm]] = {}
        room = _PROBED_WEIGHTS
        for layer in sorted(self._plan.quantized, key=lambda layer: -layer.sensitivity):
            forms = [form for form in layer.forms if form.weights.bits <= 8]  # the error of more bits is negligible
            size = layer.weights.size * len(forms)
            if len(forms) > 1 and size <= room and len(probed) < _PROBED_LAYERS:
                probed[layer] = forms
                room -= size
        return probed

    def _completed(
        self, layer: WeightedLayer, known: list[float] | None, usual: Mapping[QuantizedForm, float]
    ) -> list[float]:
        """A form that was not measured has its usual error in other layers. Failing that, each bit quarters it."""
        if known:
            errors = list(known)
        elif usual.keys().isdisjoint(layer.forms[1:]):
            errors = [1.0]  # only the ratios count
        else:
            errors = [self.of_first_forms[layer]]
        for index in range(len(errors), len(layer.forms)):
            narrower, form = layer.forms[index - 1 : index + 1]
            if form in usual:
                errors.append(min(errors[-1], usual[form]))
            elif more_bits := min(form.weights.bits, _FLOAT16_BITS) - narrower.weights.bits:
                errors.append(errors[-1] / 4**more_bits)
            else:
                errors.append(errors[-1] * _GUESSED_RATIO)
        return errors
