"""`--quantize`. The steps fill in one `Plan`, and the last of them puts it into the graph.

This module holds only the steps, so that a compile without the flag loads none of the rest.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from mo.graph import Graph
from mo.transform import Context, GraphTransform, graph_transform

if TYPE_CHECKING:
    from mo.quantize.plan import Plan


def plan_of(context: Context) -> Plan | None:
    return context.quantization


def _step(function: Callable[[Plan, Context], None]) -> GraphTransform:
    @functools.wraps(function)
    def run(graph: Graph, context: Context) -> None:
        if plan := plan_of(context):
            from mo.quantize.samples import needing_runtime

            with needing_runtime():
                function(plan, context)

    return graph_transform()(run)


@graph_transform()
def start_quantizing(graph: Graph, context: Context) -> None:
    """With --quantize, check the samples, and keep a copy of the graph to measure against."""
    if context.options.quantize:
        from mo.quantize.calibration import new_plan

        context.quantization = new_plan(graph, context)


@_step
def calibrate(plan: Plan, context: Context) -> None:
    """Find the layers that the target runs faster when quantized, and the range of each channel around them."""
    from mo.quantize.calibration import calibrate_layers

    calibrate_layers(plan, context)


@_step
def equalize_channels(plan: Plan, context: Context) -> None:
    """Even out the channels of a quantized result, in the weights of the layers before and after it."""
    from mo.quantize.balancing import balance

    balance(plan, of_results=True)


@_step
def migrate_outliers(plan: Plan, context: Context) -> None:
    """Scale down the large channels of a layer's input, and scale up the weights that meet them."""
    from mo.quantize.balancing import balance

    balance(plan, of_results=False)


@_step
def clip_ranges(plan: Plan, context: Context) -> None:
    """Narrow each activation's range to where it loses least, or have it found at run time if that loses less."""
    from mo.quantize.clipping import choose_ranges

    choose_ranges(plan, context)


@_step
def round_weights(plan: Plan, context: Context) -> None:
    """Round weights so that each makes up for the errors of those before it, on the calibration data."""
    from mo.quantize.rounding import round_against_samples

    round_against_samples(plan, context)


@_step
def correct_biases(plan: Plan, context: Context) -> None:
    """Take the mean error of each layer's quantized weights off its bias."""
    from mo.quantize.rounding import correct_means

    correct_means(plan)


@_step
def choose_precisions(plan: Plan, context: Context) -> None:
    """Measure each layer's harm, and widen the worst until the outputs are good enough on held-out samples."""
    from mo.quantize.selection import choose

    choose(plan, context)


@_step
def insert_quantizers(plan: Plan, context: Context) -> None:
    """Write the quantized weights, and the QuantizeLinear and DequantizeLinear ops around them."""
    from mo.quantize.writing import finish

    finish(plan, context)
