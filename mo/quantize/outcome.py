"""What quantization did, for the summary and the report."""

from __future__ import annotations

import math
from dataclasses import dataclass

from mo.measure.difference import decibels
from mo.quantize.layers import Layer
from mo.quantize.plan import Plan


@dataclass(frozen=True)
class LayerOutcome:
    name: str
    type: str
    form: str  # such as "int8" or "float"
    reason: str  # why it has not the form that was asked for
    decibels: float | None  # of the outputs if it alone had that form


@dataclass(frozen=True)
class OutputOutcome:
    decibels: float | None  # None if there is no error
    agreement: float | None  # how often the top answer is the same


@dataclass(frozen=True)
class Outcome:
    kind: str
    layers: list[LayerOutcome]
    outputs: dict[str, OutputOutcome]  # empty if nothing was measured
    calibration_samples: int
    held_out_samples: int
    is_made_up: bool  # there were no samples to hold out
    choosers: list[str]  # the ops, such as a TopK, that were made to choose as they do in floats


def outcome_of(kind: str, plan: Plan) -> Outcome:
    layers = [
        LayerOutcome(x.op.name, x.op.type, _form_name(x, plan.finds_range(x)), x.reason, _decibels(x.harm or 0))
        for x in plan.layers
    ]
    outputs = {name: OutputOutcome(_decibels(each.noise), each.agreement) for name, each in plan.errors.items()}
    counts = len(plan.samples.calibrating), len(plan.samples.held_out)
    return Outcome(kind, layers, outputs, *counts, not plan.samples.is_real, list(map(str, plan.choosers)))


def _decibels(noise: float) -> float | None:
    return decibels(math.sqrt(min(noise, 1e10)))


def _form_name(layer: Layer, finds_range: bool) -> str:
    if layer.form is None:
        return "float"
    name = "fp8" if layer.form.weights.is_float else f"int{layer.form.weights.bits}"
    return f"{name}, run-time range" if finds_range else name if layer.quantizes_input else f"{name} weights"
