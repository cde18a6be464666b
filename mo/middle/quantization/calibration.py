"""Find the layers, and the statistics of each channel of what they read and make."""

from __future__ import annotations

import functools

import numpy as np

from mo.errors import UsageError
from mo.graph import Data, DType, Graph
from mo.graph.copying import copied
from mo.graph.tensor import Array
from mo.middle.precision.keeping import kept_by_request
from mo.middle.probe import Probe
from mo.middle.quantization.layers import Layer, find_layers
from mo.middle.quantization.placement import Placement, after_clamp, drop_slower_layers
from mo.middle.quantization.plan import Activation, Plan
from mo.middle.quantization.samples import Samples
from mo.run.calibration_data import calibration_samples
from mo.run.onnx_runtime import require_runtime
from mo.transform import Context


def new_plan(graph: Graph, context: Context) -> Plan:
    return Plan(graph, _samples(graph, context), Probe(context), copied(context.model)[0])


def calibrate_layers(plan: Plan, context: Context) -> None:
    graph = plan.graph
    plan.layers, kept = find_layers(graph), kept_by_request(graph, context)
    for layer in plan.layers:
        _offer_forms(layer, context, layer.op in kept)
    tensors = Placement([x for x in plan.layers if x.op.graph is graph], context.target).tensors
    if plan.samples.calibrating:  # weights alone are rounded better, too, if it is known what they meet
        others = {x.input: x for x in plan.quantized if x.op.graph is graph and not x.is_table}
        _gather(plan, context, others | tensors)
    else:
        known = {data: layer for data, layer in tensors.items() if data in context.known_ranges}
        plan.activations = {data: _from_range(*context.known_ranges[data], layer) for data, layer in known.items()}
    for layer in plan.quantized:
        _require_ranges(layer, plan, context)
    drop_slower_layers(plan, context.target)


def _samples(graph: Graph, context: Context) -> Samples:
    options = context.options
    if options.calibration_data is not None:
        require_runtime("calibrating")
        return Samples.split(functools.partial(calibration_samples, options.calibration_data, graph))
    if options.verify_inputs is not None:
        read = functools.partial(calibration_samples, options.verify_inputs, graph, "--verify_inputs")
        return Samples.all_held_out(read, is_real=True)
    if options.min_snr is not None:
        raise UsageError("--min_snr needs real inputs to measure on\n  Add --calibration_data.")
    return Samples(tuple)


def _offer_forms(layer: Layer, context: Context, is_kept: bool) -> None:
    assert context.options.quantize is not None
    if is_kept:
        layer.reason = "--keep_precision"
    elif not np.isfinite(layer.weights.array).all():
        layer.reason = "its weights are not all finite"
    else:
        layer.forms = list(context.target.quantized_forms(layer.op, layer.shape, context.options.quantize))
        layer.reason = "" if layer.forms else "the target has no quantized form of it"


def _codes_of(layer: Layer) -> DType:
    assert layer.form is not None
    return layer.form.activations or layer.dtype


def _from_range(low: float, high: float, layer: Layer) -> Activation:
    nothing = np.zeros(layer.channels.max() + 1, np.float32)
    return Activation(
        layer.channel_axis, _codes_of(layer), nothing + low, nothing + high, nothing, nothing, len(nothing)
    )


def _gather(plan: Plan, context: Context, tensors: dict[Data, Layer]) -> None:
    sums: dict[Data, Array] = {}
    for values in plan.samples.observe(context, tensors, "calibrating"):
        for data, value in values.items():
            if value.size:
                axis = tensors[data].channel_axis if value.ndim > 1 else 0
                rows = np.moveaxis(value.astype(np.float32, copy=False), axis, 0).reshape(value.shape[axis], -1)
                sums[data] = _with_rows(sums.get(data), rows)
    for data, (low, high, total, squares, count) in sums.items():
        if np.isfinite(squares).all():
            layer, size = tensors[data], count.sum() / len(plan.samples.calibrating)
            parts = (each.astype(np.float32) for each in (low, high, total / count, squares / count))
            plan.activations[data] = Activation(layer.channel_axis, _codes_of(layer), *parts, size=float(size))  # type: ignore[misc]


def _with_rows(old: Array | None, rows: Array) -> Array:
    """The least, the greatest, the sum, the sum of squares and the count of each channel's values."""
    with np.errstate(all="ignore"):
        sums = rows.sum(1), np.einsum("ij,ij->i", rows, rows), np.full(len(rows), rows.shape[1])
    new = np.array([rows.min(1), rows.max(1), *sums], np.float64)
    if old is not None and old.shape != new.shape:  # the axis is not one of channels after all
        old, new = (np.array([[x[0].min()], [x[1].max()], *x[2:].sum(1, keepdims=True)]) for x in (old, new))
    return (
        new if old is None else np.array([np.minimum(old[0], new[0]), np.maximum(old[1], new[1]), *old[2:] + new[2:]])
    )


def _require_ranges(layer: Layer, plan: Plan, context: Context) -> None:
    form = layer.form
    assert form is not None
    needed = [layer.input, after_clamp(layer.result)] if form.quantizes_result else [layer.input]
    if not layer.quantizes_input or all(data in plan.activations for data in needed):
        return
    is_in_body = layer.op.graph.owner is not None
    if form.may_find_range and (is_in_body or not plan.samples.calibrating):
        return
    if not plan.samples.calibrating and not context.known_ranges and context.options.backend == "tensorrt":
        raise UsageError(
            f"an engine needs calibration data for --quantize {context.options.quantize}\n"
            "  Add --calibration_data with some dozens of real inputs: an .npz or .npy with samples along the first "
            "axis, or a folder of arrays or pictures."
        )
    layer.forms = []
    if is_in_body:
        layer.reason = "it is in a body, where no ranges are measured"
    else:
        layer.reason = "its values are not all finite" if plan.samples.calibrating else "it needs --calibration_data"
