"""The first steps: which forms each layer may take, and the statistics of the tensors around it."""

from __future__ import annotations

import numpy as np

from mo.errors import UsageError
from mo.graph import Data
from mo.quantize.costs import compute_in_float
from mo.quantize.hessian import empty_hessians
from mo.quantize.layers import WeightedLayer, holds_mask
from mo.quantize.placement import after_clamp
from mo.quantize.plan import Activation, QuantizationPlan
from mo.quantize.statistics import ChannelStatistics, TensorAxis, collect_statistics
from mo.transform.capabilities import Feature


def assign_forms(plan: QuantizationPlan) -> None:
    """Give each layer the quantized forms that the target has for it, or the reason why it stays in float."""
    for layer in plan.layers:
        if layer.op in plan.kept_ops or layer.bias_op in plan.kept_ops:
            layer.keep_in_float("--keep_precision")
        elif not np.isfinite(layer.weights.array).all():
            layer.keep_in_float("its weights are not all finite")
        elif holds_mask(layer.bias):  # only a Conv's can, since a MatMul leaves such an addend to its Add
            layer.keep_in_float("its bias is huge or not finite")
        else:
            layer.forms, layer.reason = layer.forms_on(plan.context.target, plan.kind)
            if layer.form and plan.would_unpack_on_each_run(layer, layer.form):
                _store_in_int8(layer, plan, "it shares its weights, which ONNX Runtime would unpack on each run")


def _store_in_int8(layer: WeightedLayer, plan: QuantizationPlan, reason: str) -> None:
    layer.forms = layer.forms_on(plan.context.target, "int8").forms
    if layer.form:
        compute_in_float(layer, plan, reason)
    else:
        layer.keep_in_float(reason)


def calibrate(plan: QuantizationPlan) -> None:
    """Fill in `plan.activations` and `plan.hessians` from the samples, or else take the ranges that the source had."""
    layers = [layer for layer in plan.quantized if layer.op.graph is plan.graph]  # bodies cannot be observed
    placement = plan.placement(layers)
    # A layer with only its weights quantized has no quantizer on its input, but GPTQ needs to know that input too.
    inputs = [(layer.input, layer) for layer in layers if layer.has_observable_input]
    # Each tensor with each layer that tells a channel axis of it. The last layer also tells its quantized type.
    uses = [*inputs, *placement.producers.items(), *placement.tensors.items()]
    wanted = {TensorAxis(data, layer.channel_axis): layer for data, layer in uses}

    if plan.dataset.calibration:
        if "round_weights" not in plan.context.skipped_steps:
            rounded = [layer for _, layer in inputs if layer.op.type != "ConvTranspose"]
            plan.hessians = empty_hessians(rounded, len(plan.dataset.calibration))
        statistics = collect_statistics(plan.context, plan.dataset, wanted, dict.fromkeys(plan.hessians.values()))
    else:
        statistics = {
            key: ChannelStatistics.of_range(*plan.source_ranges[key.tensor], layer.input_channels)
            for key, layer in wanted.items()
            if key.tensor in plan.source_ranges and key.tensor in placement.tensors
        }

    by_tensor: dict[Data, dict[int, ChannelStatistics]] = {}
    for key, along_axis in statistics.items():
        by_tensor.setdefault(key.tensor, {})[key.axis] = along_axis
    for data, layer in dict(uses).items():
        if TensorAxis(data, layer.channel_axis) in statistics:
            assert layer.form is not None
            dtype = layer.form.activations or layer.dtype
            plan.activations[data] = Activation(dtype, by_tensor[data], layer.channel_axis)


def drop_layers_without_ranges(plan: QuantizationPlan) -> None:
    """A layer that lacks the range of an activation computes in float, unless it can be quantized dynamically."""
    is_calibrated = bool(plan.dataset.calibration)
    for layer in plan.quantized:
        assert layer.form is not None
        is_in_body = layer.op.graph is not plan.graph
        if not layer.quantizes_input or (not is_in_body and _has_ranges(layer, plan)):
            continue
        if layer.form.may_be_dynamic and (is_in_body or not is_calibrated):
            continue
        if not (is_calibrated or plan.source_ranges or plan.context.target.supports(Feature.DYNAMIC_QUANTIZATION)):
            needs_data = (
                "an engine" if plan.context.target.opset is None else "a toolchain without dynamic quantization"
            )
            raise UsageError(
                f"{needs_data} needs calibration data for --quantize {plan.kind}\n"
                "  Add --calibration_data with some dozens of real inputs: an .npz or .npy with samples along the "
                "first axis, or a folder of arrays or pictures."
            )
        if is_in_body:
            compute_in_float(layer, plan, "it is in a body, where no ranges are measured")
        elif is_calibrated:
            compute_in_float(layer, plan, "its values are not all finite")
        else:
            compute_in_float(layer, plan, "it needs --calibration_data")


def avoid_empty_ranges(plan: QuantizationPlan) -> None:
    """An input that is zero in every sample, as a fresh state is, has a range that would make zeros of all values."""
    for layer in plan.quantized:
        assert layer.form is not None
        activation = plan.activations.get(layer.input)
        if not layer.quantizes_input or activation is None or activation.range != (0, 0):
            continue
        if layer.form.may_be_dynamic:
            activation.is_dynamic = True
        else:
            compute_in_float(layer, plan, "its input is zero in every sample")


def _has_ranges(layer: WeightedLayer, plan: QuantizationPlan) -> bool:
    if layer.quantizes_result and after_clamp(layer.result) not in plan.activations:
        return False
    return layer.input in plan.activations
