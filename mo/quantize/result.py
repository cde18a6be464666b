"""What quantization did, for the verifier and the report."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mo.measure.sample import Sample
from mo.quantize.layers import WeightedLayer
from mo.transform.capabilities import InputRange, QuantizedForm
from mo.tune.result import Decision

if TYPE_CHECKING:
    from mo.measure.dataset import CalibrationDataset
    from mo.measure.timing import Comparison
    from mo.quantize.plan import QuantizationPlan
    from mo.quantize.selection import MeasuredAccuracy

_UNPACKED = "float, unpacked on each run"
_RANGE_NAMES = {
    InputRange.STATIC: "",
    InputRange.DYNAMIC: ", run-time range",
    InputRange.PER_TOKEN: ", range per token",
}


@dataclass(frozen=True)
class LayerResult:
    name: str
    op_type: str
    form: str  # such as "int8" or "float"
    reason: str  # why it does not have the form that was asked for
    sensitivity: float  # the noise that it alone adds to the outputs in the form that was asked for
    unpacking_node: str = ""  # the name of the op that makes floats of its weights, which should never run

    @property
    def is_unpacked_on_each_run(self) -> bool:
        return self.form == _UNPACKED

    def unpacked_on_each_run(self) -> LayerResult:
        return replace(self, form=_UNPACKED, reason=f"this ONNX Runtime has no kernel for it in {self.form}")


@dataclass(frozen=True)
class ResultLatency:
    comparison: Comparison  # of the result with the source
    inputs: str  # the shapes that were timed


@dataclass(frozen=True)
class TunedForms:
    """What --tune found."""

    decision: Decision  # its ratio is over the time of the cost model's own choice
    cache_key: str
    is_from_cache: bool


@dataclass(frozen=True)
class QuantizationResult:
    """Find it with `context.results.get(QuantizationResult)`."""

    kind: str  # the value of --quantize
    layers: list[LayerResult]
    accuracy: MeasuredAccuracy
    dataset: CalibrationDataset  # with the float graph as its reference
    changes_outputs: bool
    weight_count: int  # in all layers
    tuned: TunedForms | None = None
    latency: ResultLatency | None = None


def result_of(plan: QuantizationPlan, accuracy: MeasuredAccuracy) -> QuantizationResult:
    layers = [
        LayerResult(
            layer.name, layer.op.type, _form_name(layer, plan), layer.reason, layer.sensitivity, layer.unpacking_node
        )
        for layer in plan.layers
    ]
    changes_outputs = bool(plan.quantized) or plan.is_requantizing
    weight_count = sum(layer.weights.size for layer in plan.layers)
    tuned = plan.context.results.get(TunedForms)
    return QuantizationResult(plan.kind, layers, accuracy, plan.dataset, changes_outputs, weight_count, tuned)


def first_held_out(dataset: CalibrationDataset) -> Sample:
    """The sample that models are timed on."""
    with contextlib.closing(dataset):
        [(sample, _)] = dataset.reference_runs([min(dataset.held_out)], "timing")
    return sample


def warn_of_no_quantized_layer(plan: QuantizationPlan) -> None:
    if not plan.layers and any(op.type == "DequantizeLinear" for op in plan.graph.walk()):
        plan.context.warn(f"--quantize {plan.kind} found the model quantized already, and kept its scales")
        return
    reasons = "; ".join(dict.fromkeys(layer.reason for layer in plan.layers)) or "it has none with float weights"
    message = f"--quantize {plan.kind} left every layer as it was: {reasons}"
    target = plan.context.target
    without_form = [layer for layer in plan.layers if not layer.forms_on(target, plan.kind).forms]
    with_int4_form = [layer for layer in without_form if layer.forms_on(target, "int4").forms]
    if with_int4_form:
        message += f". --quantize int4 can store the weights of {len(with_int4_form)} layer(s) in 4 bits"
    plan.context.warn(message)


def _form_name(layer: WeightedLayer, plan: QuantizationPlan) -> str:
    if layer.form and plan.is_dynamic(layer):
        return form_name(replace(layer.form, input_range=InputRange.DYNAMIC))
    return form_name(layer.form)


def form_name(form: QuantizedForm | None) -> str:
    """These are values of the JSON report."""
    if form is None:
        return "float"
    name = f"{'fp' if form.weights.is_float else 'int'}{form.weights.bits}"
    if form.is_tied:
        return "tied weights"
    if form.is_storage_only:
        return f"float, stored as {name}"
    if form.activations is None:
        return f"{name} weights"
    return name + _RANGE_NAMES[form.input_range]
