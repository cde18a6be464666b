"""The whole pass, from top to bottom."""

from __future__ import annotations

import contextlib

from mo.measure.graph_copy import GraphCopy
from mo.quantize.bias_correction import correct_biases
from mo.quantize.calibration import assign_forms, avoid_empty_ranges, calibrate, drop_layers_without_ranges
from mo.quantize.clipping import clip_ranges
from mo.quantize.costs import drop_slower_layers
from mo.quantize.data import choose_dataset, explaining_runtime_failures
from mo.quantize.gptq import round_weights
from mo.quantize.ladder import add_fallback_forms
from mo.quantize.language_models import find_ranges_at_run_time, gains_from_smoothing
from mo.quantize.plan import QuantizationPlan
from mo.quantize.requantizing import RemovedQuantization
from mo.quantize.result import result_of, warn_of_no_quantized_layer
from mo.quantize.selection import select_precisions
from mo.quantize.smoothing import equalize_channels, migrate_outliers
from mo.quantize.writing import insert_quantizers
from mo.transform import Context


def run_steps(context: Context) -> None:
    assert context.options.quantize is not None
    skipped = context.skipped_steps
    removed = context.results.get(RemovedQuantization)
    reference = removed.original if removed else GraphCopy(context)

    with explaining_runtime_failures(), contextlib.closing(choose_dataset(context, reference)) as dataset:
        # Find the layers that can be quantized, and that would gain from it.
        plan = QuantizationPlan(context, context.options.quantize, dataset, removed)
        assign_forms(plan)
        calibrate(plan)
        drop_layers_without_ranges(plan)
        avoid_empty_ranges(plan)
        if context.options.tune:
            from mo.quantize.tuning import tune_cost_model  # which only --tune needs

            tune_cost_model(plan)
        drop_slower_layers(plan)

        # Make them lose as little as they can, on the calibration samples.
        if "equalize_channels" not in skipped:
            equalize_channels(plan)
        if "migrate_outliers" not in skipped and gains_from_smoothing(plan):
            migrate_outliers(plan)
        if "clip_ranges" not in skipped:
            clip_ranges(plan)
        if "round_weights" not in skipped:
            round_weights(plan)
        if "correct_biases" not in skipped:
            correct_biases(plan)

        # Give the most sensitive layers more bits, until the outputs are good enough on the held-out samples.
        add_fallback_forms(plan)
        find_ranges_at_run_time(plan)
        accuracy = select_precisions(plan)

    insert_quantizers(plan)
    if not plan.quantized:
        warn_of_no_quantized_layer(plan)
    context.results.put(result_of(plan, accuracy))
