"""Find the layers, and the statistics of each channel of what they read and make."""

from __future__ import annotations

import contextlib
import functools
import itertools

import numpy as np

from mo.errors import MoError, UsageError
from mo.graph import Data, Graph
from mo.measure.dataset import GeneratedDataset
from mo.measure.graph_copy import GraphCopy
from mo.measure.runtime import CannotRun
from mo.measure.runtime.onnx_runtime import require_runtime
from mo.measure.sample import Sample
from mo.measure.samples.calibration_data import calibration_samples
from mo.middle.keep_precision import kept_by_request
from mo.quantize.batches import BatchTest
from mo.quantize.costs import drop_slower_layers
from mo.quantize.layers import Layer, find_layers, holds_mask
from mo.quantize.placement import after_clamp
from mo.quantize.plan import Activation, Plan
from mo.quantize.samples import Samples
from mo.quantize.statistics import Statistics
from mo.transform import Context

_MOST_MADE_UP = 4


def new_plan(graph: Graph, context: Context) -> Plan:
    return Plan(graph, context.target, _samples(graph, context), GraphCopy(context))


def calibrate_layers(plan: Plan, context: Context) -> None:
    graph = plan.graph
    plan.layers, plan.kept = find_layers(graph), kept_by_request(graph, context)
    for layer in plan.layers:
        _offer_forms(layer, context, layer.op in plan.kept or layer.bias_op in plan.kept)
    tensors = plan.placement(x for x in plan.layers if x.op.graph is graph).tensors
    if plan.samples.calibrating:  # weights alone are rounded better, too, if it is known what they meet
        tensors = {x.input: x for x in plan.quantized if x.op.graph is graph and not x.is_table} | tensors
        found = _gather(plan, context, tensors)
    else:
        known = {data: ends for data, ends in context.known_ranges.items() if data in tensors}
        found = {data: Statistics.of_range(*ends, tensors[data].channels.max() + 1) for data, ends in known.items()}
    plan.activations = {data: _activation(tensors[data], seen) for data, seen in found.items()}
    for layer in plan.quantized:
        _require_ranges(layer, plan, context)
    drop_slower_layers(plan)


def _samples(graph: Graph, context: Context) -> Samples:
    options, read = context.options, functools.partial(calibration_samples, is_batch=BatchTest(context))
    if options.calibration_data is not None:
        require_runtime("calibrating")
        return Samples.split(functools.partial(read, options.calibration_data, graph))
    if options.verify_inputs is not None:
        given = functools.partial(read, options.verify_inputs, graph, "--verify_inputs")
        return Samples.all_held_out(given, is_real=True)
    if options.min_snr is not None:
        raise UsageError("--min_snr needs real inputs to measure on\n  Add --calibration_data.")
    made_up = _made_up(context)
    return Samples.all_held_out(lambda: made_up, is_real=False)


def _made_up(context: Context) -> list[Sample]:
    """None if the model cannot be run on any. It can be quantized all the same."""
    with contextlib.suppress(CannotRun, MoError), GraphCopy(context).executable() as runtime:
        runs = itertools.islice(GeneratedDataset.for_compile(context).ordinary_runs(runtime.run), _MOST_MADE_UP)
        return [Sample("made-up inputs", sample.feed) for sample, _ in runs]
    return []


def _offer_forms(layer: Layer, context: Context, is_kept: bool) -> None:
    assert context.options.quantize is not None
    if is_kept:
        layer.reason = "--keep_precision"
    elif not np.isfinite(layer.weights.array).all():
        layer.reason = "its weights are not all finite"
    elif holds_mask(layer.bias):  # only a convolution's, since that of a product is left to an Add
        layer.reason = "its bias is huge or not finite"
    else:
        layer.forms, layer.reason = layer.forms_on(context.target, context.options.quantize)


def _activation(layer: Layer, seen: Statistics) -> Activation:
    assert layer.form is not None
    return Activation(layer.channel_axis, layer.form.activations or layer.dtype, seen)


def _gather(plan: Plan, context: Context, tensors: dict[Data, Layer]) -> dict[Data, Statistics]:
    found: dict[Data, Statistics] = {}
    for values in plan.samples.observe(context, tensors, "calibrating"):
        for data, value in values.items():
            if value.size:
                new = Statistics.of(np.atleast_1d(value), tensors[data].channel_axis if value.ndim > 1 else 0)
                found[data] = found[data] + new if data in found else new
    return {data: seen for data, seen in found.items() if np.isfinite(seen.sums).all()}


def _require_ranges(layer: Layer, plan: Plan, context: Context) -> None:
    form = layer.form
    assert form is not None
    needed = [layer.input, after_clamp(layer.result)] if form.quantizes_result else [layer.input]
    is_in_body = layer.op.graph.owner is not None
    if not layer.quantizes_input or (not is_in_body and all(data in plan.activations for data in needed)):
        return
    if form.may_be_dynamic and (is_in_body or not plan.samples.calibrating):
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
