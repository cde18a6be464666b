"""What is known ahead of measuring about a model that predicts tokens."""

from __future__ import annotations

import math

from mo.quantize.error_meter import ErrorMeter, ErrorsByOutput, logits_of
from mo.quantize.plan import QuantizationPlan
from mo.quantize.rotation import rotate_residual_stream
from mo.quantize.rotation.streams import norm_before
from mo.transform.capabilities import Feature, InputRange

_TARGET_DIVERGENCE = 0.02  # in nats. It raises the perplexity by about 2%.


def find_ranges_at_run_time(plan: QuantizationPlan) -> None:
    """Start a language model's MatMuls further along their ladders, which costs little time and spares a search.

    A few tokens, such as the first, have activations before the down projections that are hundreds of times the usual
    ones (massive activations), so there each token gets its own range. Elsewhere the range is that of each run, as one
    step of decoding needs far less than a prompt.
    """
    if logits_of(plan.context) is None:
        return
    for layer in plan.quantized:
        _, depth, columns = layer.shape
        is_down_projection = depth > columns and norm_before(layer.input) is None
        ranges = [form.input_range if form.activations else None for form in layer.forms]
        wanted = InputRange.PER_TOKEN if is_down_projection and InputRange.PER_TOKEN in ranges else InputRange.DYNAMIC
        if wanted in ranges:
            del layer.forms[: ranges.index(wanted)]


def gains_from_smoothing(plan: QuantizationPlan) -> bool:
    """False where rotation and ranges per token leave no outliers. SmoothQuant would fit only the massive tokens."""
    context = plan.context
    tally = context.tallies.get(rotate_residual_stream.name)
    if logits_of(context) is None or not (tally and tally.changes):
        return True
    return not context.target.supports(Feature.DYNAMIC_QUANTIZATION)


def sqnr_for_target_divergence(meter: ErrorMeter, errors: ErrorsByOutput) -> float:
    """The SQNR at which a language model is good enough, as KL divergence goes with noise. For others, infinity."""
    logits = errors.get(meter.logits or "")
    divergence = logits.kl_divergence if logits else None
    noise = meter.visible_noise(errors)
    if not divergence or not 0 < noise / divergence < math.inf:
        return math.inf
    return -10 * math.log10(noise * _TARGET_DIVERGENCE / divergence)
