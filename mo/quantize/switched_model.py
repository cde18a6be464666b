"""One copy of the graph in which any layers can be quantized at run time, to see what noise those add."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from mo.graph import Graph, Port, dtypes
from mo.measure.error_stats import ErrorStats
from mo.measure.graph_copy import GraphCopy
from mo.measure.runtime import Values
from mo.quantize.error_meter import WORST_NOISE, ErrorMeter, ErrorsByOutput, MeasuredCopy, ReferenceRun
from mo.quantize.layers import WeightedLayer
from mo.quantize.local_error import write_alone
from mo.quantize.plan import QuantizationPlan

_LEAST_PROBABILITY = 1e-30


class Switches:
    """A new input tells which layers take the quantized branch of their If."""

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


class NoiseGauge:
    """Call it with some layers, for the noise that quantizing just those adds on a few samples, over all outputs."""

    def __init__(self, meter: ErrorMeter, model: MeasuredCopy, switches: Switches, runs: list[ReferenceRun]) -> None:
        self._meter = meter
        self._model = model
        self._switches = switches
        self._runs = runs
        self._log_weights: dict[str, float] = {}
        self.baseline = self._errors(())
        self._baseline_noise = self._total_noise(self.baseline)

    def __call__(self, layers: Sequence[WeightedLayer]) -> float:
        return max(self._total_noise(self._errors(layers)) - self._baseline_noise, 0)

    def measure_probabilities_as_logits(self, layers: Sequence[WeightedLayer], errors: ErrorsByOutput) -> None:
        """Nearly all the error of probabilities is in the few that the model is unsure of, and so is mostly chance.

        That of their logarithms is steady. It is scaled to match `errors`, which these layers gave on many samples.
        """
        self._log_weights = {label: 1 for label in self._meter.probabilities if label in errors}
        if not self._log_weights:
            return
        quantized = self._errors(layers)
        for label in self._log_weights:
            noise = min(quantized[label].mean_noise, WORST_NOISE)
            self._log_weights[label] = min(errors[label].mean_noise, WORST_NOISE) / (noise or 1)
        self._baseline_noise = self._total_noise(self._errors(()))

    def _errors(self, layers: Sequence[WeightedLayer]) -> ErrorsByOutput:
        scales = {label: scale for label, scale in self._meter.scales.items() if label not in self._log_weights}
        errors = {label: ErrorStats(scales.get(label), label == self._meter.logits) for label in self._meter.labels}
        for label, got, wanted in self._model.compare(self._runs, self._switches.setting(layers)):
            if label in self._log_weights:
                got, wanted = (np.log(np.maximum(x, _LEAST_PROBABILITY, dtype=np.float32)) for x in (got, wanted))
            errors[label].add(got, wanted)
        return errors

    def _total_noise(self, errors: ErrorsByOutput) -> float:
        """A decoder's caches together count as one output."""
        caches = self._meter.caches
        weights = {label: 1 / len(caches) for label in caches} | self._log_weights
        noises = {label: stats.mean_noise for label, stats in errors.items()}
        if (logits := self._meter.logits) in noises:
            noises[logits] = max(noises[logits], self._meter.divergence_noise(errors))
        return min(sum(weights.get(label, 1) * min(noise, WORST_NOISE) for label, noise in noises.items()), WORST_NOISE)
