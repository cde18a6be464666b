"""`--quantize`: post-training quantization, as one pass. docs/quantization.md describes it for users.

The steps fill in a `QuantizationPlan`, and only the last changes the graph. The pass leaves a `QuantizationResult` on
the context. `QuantizedStage` in `mo/driver/stages.py` takes that to `mo/verify/quantized.py` for the verdict.

Transforms that run before the pass:

    rotation/              spreads a transformer's outliers over all channels, exactly
    requantizing.py        undoes the source's own quantization, for an engine
    trained_quantizers.py  stores the weights of a quantization-aware export as integers

What the steps share:

    plan.py                all that has been found out and decided so far
    layers.py              a layer, seen as a MatMul; recurrent.py has LSTM, GRU and RNN
    parameters.py          scales, zero points and rounding
    placement.py           which tensors get a Q/DQ pair
    costs.py               estimates of time and size, with conversions.py between Convs, and sizes.py for open dims
    language_models.py     where a model that predicts tokens is treated differently

The steps, in the order in which steps.py runs them:

    data.py                chooses the samples; batches.py tells whether each row of a feed is one
    calibration.py         gives each layer its forms, and collects statistics.py and hessian.py (from patches.py)
    tuning.py              under --tune, corrects the cost model by the clock
    smoothing.py           cross-layer equalization and SmoothQuant
    clipping.py            narrows each range, or leaves it to run time
    gptq.py                rounds the weights, and bias_correction.py takes off their mean error
    ladder.py              adds the forms that each layer may fall back to
    selection.py           measures, and chooses a form for each layer
    writing.py             puts the plan into the graph, through activations.py, weights.py, tables.py and absorbing.py
    result.py              what the verifier and the report are told

What the selection works with:

    error_meter.py         the error of an edited copy on the held-out samples, with choices.py for TopK and such
    sensitivity.py         each layer's share of it, from runs of switched_model.py
    ladder_errors.py       the same for each fallback form, estimated from local_error.py
    widening.py            the order in which layers move up their ladders

A form is one way to store and run a layer, such as int8 with a range for each token. The target offers them, as in
`mo/back/onnx/quantized_forms.py`. A mix is a form for each layer. Noise is error power over signal power.
"""

from __future__ import annotations

from dataclasses import replace

from mo.graph import Graph
from mo.transform import Context, graph_transform
from mo.transform.transforms import OptionalStep

_OPTIONAL_STEPS = (
    OptionalStep("equalize_channels", "Even out the channels between two quantized Convs (cross-layer equalization)."),
    OptionalStep("migrate_outliers", "Scale large input channels down, and their weights up (SmoothQuant)."),
    OptionalStep("clip_ranges", "Clip each activation's range to its least squared error, or quantize it dynamically."),
    OptionalStep("round_weights", "Round each weight so that it makes up for the errors of earlier ones (GPTQ)."),
    OptionalStep("correct_biases", "Subtract the mean error of a layer's quantized weights from its bias."),
)


def _quantize(graph: Graph, context: Context) -> None:
    """With --quantize, quantize the layers that then run faster, and keep the most sensitive of them in float."""
    if context.options.quantize is None:
        return
    from mo.quantize.steps import run_steps  # which a plain compile need not import

    run_steps(context)


quantize = replace(graph_transform(name="quantize")(_quantize), optional_steps=_OPTIONAL_STEPS)
