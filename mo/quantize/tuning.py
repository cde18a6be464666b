"""--tune with --quantize: time which layers gain from integers on this CPU, in place of trusting the cost model.

The cost model chooses again as if integer kernels were faster or slower than it says. Each distinct choice is timed as
a whole model, and the factor behind the fastest stays in force while the forms are selected.
"""

from __future__ import annotations

import itertools
import logging
import time
from dataclasses import replace

from mo.measure.executable import Executable
from mo.measure.graph_copy import GraphCopy
from mo.measure.runtime import CannotRun, Values
from mo.measure.sample import cast_to_inputs
from mo.measure.timing import Comparison, Workload, comparisons
from mo.quantize.costs import cost_model, slower_layers
from mo.quantize.layers import WeightedLayer
from mo.quantize.plan import QuantizationPlan
from mo.quantize.result import TunedForms, first_held_out
from mo.quantize.smoothing import equalize_channels, migrate_outliers
from mo.quantize.writing import insert_quantizers
from mo.tune.cache import cache_key, read_cache
from mo.tune.result import Decision

log = logging.getLogger("mo")

_SLOWDOWNS = (0.6, 1.3, 0.8, 1.7, 10)  # the last leaves every layer in float
_LOADS = 3  # of each model, unless the difference is clear sooner
_SHARE_OF_BUDGET = 0.5  # of --tune_budget


def tune_cost_model(plan: QuantizationPlan) -> None:
    context = plan.context
    options = context.options
    if not (context.target.runs_on_onnx_runtime and plan.dataset.held_out):
        return
    candidates = sum(layer.quantizes_input for layer in plan.layers)
    if not candidates:
        return
    feed = cast_to_inputs(first_held_out(plan.dataset).feed, plan.graph)
    key = cache_key(context, context.model, {"quantize": candidates}, [feed])
    cached = read_cache(options.timing_cache) if options.timing_cache else {}
    try:
        decision = cached[key] if key in cached else _fastest(plan, feed)
    except CannotRun as refusal:
        cost_model(plan).integer_slowdown = 1
        context.warn(f"--tune left the choice of quantized layers alone, as the model cannot be timed: {refusal}")
        return
    cost_model(plan).integer_slowdown = decision.integer_slowdown
    context.results.put(TunedForms(decision, key, is_from_cache=key in cached))


def _fastest(plan: QuantizationPlan, feed: Values) -> Decision:
    log.info("quantizing: timing the choices")
    deadline = time.monotonic() + _SHARE_OF_BUDGET * plan.context.options.tune_budget
    choices: dict[frozenset[WeightedLayer], float] = {}
    for slowdown in (1, *_SLOWDOWNS):
        cost_model(plan).integer_slowdown = slowdown
        choices.setdefault(frozenset(slower_layers(plan)), slowdown)
    (default, _), *others = choices.items()
    best = Decision()
    best_model = _trial_model(plan, default)
    for in_float, slowdown in others:
        if time.monotonic() > deadline:
            return replace(best, is_complete=False)
        model = _trial_model(plan, in_float)
        found = _compared(Workload(best_model, [feed]), Workload(model, [feed]))
        if found.is_faster:
            best = Decision(ratio=best.ratio * found.ratio, noise=found.noise, integer_slowdown=slowdown)
            best_model = model
    return best


def _trial_model(plan: QuantizationPlan, in_float: frozenset[WeightedLayer]) -> Executable:
    """It is smoothed, since that takes time to run. The plan is left as it was."""
    forms = {layer: layer.forms for layer in in_float}
    activations = plan.activations
    copy = GraphCopy(plan.context)
    try:
        for layer in in_float:
            layer.forms = []
        plan.activations = {data: replace(each) for data, each in activations.items()}
        equalize_channels(plan)
        migrate_outliers(plan)
        insert_quantizers(plan, copy)
    finally:
        for layer in in_float:
            layer.forms = forms[layer]
        plan.activations = activations
        plan.forget_weights()
    return copy.executable().for_timing(plan.context.options.threads)


def _compared(best: Workload, candidate: Workload) -> Comparison:
    for found in itertools.islice(comparisons(best, candidate), _LOADS):
        if found.is_clear:
            break
    return found
