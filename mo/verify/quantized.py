"""The verdict on a quantized result: run it on the held-out samples, and compare its SQNR with the quantizer's.

The quantizer measured a graph of the IR. The result is what lowering and writing made of that, and must do as well.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace

from mo.errors import MismatchError, some_names
from mo.graph import Graph
from mo.measure.difference import decibels
from mo.measure.error_stats import ErrorStats
from mo.measure.runtime import CannotRun
from mo.measure.sample import cast_to_inputs
from mo.quantize.error_meter import ErrorsByOutput, worst_noise
from mo.quantize.result import QuantizationResult
from mo.verify.config import VerifyConfig
from mo.verify.held_out import GIVE_DATA, doubts_about_samples
from mo.verify.outcome import OutputError, Verification, with_doubts
from mo.verify.result_form import ResultForm
from mo.verify.tolerances import FP32, precisions

# The result may have this many times the noise that the quantizer measured, which is 6 dB. Other arithmetic rounds
# some values to other integers, and so draws the error anew.
_LEEWAY = 4
_WORST_ERROR = 1e5  # the relative error that stands for a NaN


def verify_quantized(
    unquantized: Verification, quantization: QuantizationResult, config: VerifyConfig, forms: Sequence[ResultForm]
) -> Verification:
    """`unquantized` is the verdict on the same compile without --quantize. MismatchError if the result is far off."""
    unquantized = replace(unquantized, detail=f"without --quantize, {unquantized.detail}")
    obstacles = []
    for form in forms:
        try:
            errors = _measure(form, config.model.graph, quantization)
        except CannotRun as refusal:
            if form.must_run and not refusal.unsupported:
                raise _mismatch(f"it cannot be run, although the source can: {refusal}") from None
            obstacles.append(f"{form.name} cannot be run: {refusal}")
            continue
        if not quantization.accuracy.errors:  # there were no samples, so all that is known is that it loads
            return with_doubts(unquantized, [f"the quantized result was not run; {GIVE_DATA}"])
        doubts = _judge(errors, quantization, config, form)
        doubts += doubts_about_samples(quantization.dataset, errors, config.model.graph)
        if form.is_stand_in:
            doubts.append(form.caveat)
        return with_doubts(_with_errors(unquantized, errors, quantization, form, obstacles), doubts)
    return with_doubts(unquantized, obstacles)


def _measure(form: ResultForm, graph: Graph, quantization: QuantizationResult) -> ErrorsByOutput:
    accuracy = quantization.accuracy
    scales = {name: stats.scale for name, stats in accuracy.errors.items()}
    names = [output.name for output in graph.outputs if output.name not in accuracy.pinned_outputs]
    errors = {name: ErrorStats(scales.get(name)) for name in names}
    with contextlib.closing(quantization.dataset) as dataset, form.executable.as_deployed() as executable:
        for sample, wanted in dataset.reference_runs(dataset.held_out, "measuring the result"):
            got = executable.run(cast_to_inputs(sample.feed, graph))
            for name, stats in errors.items():
                stats.add(got[name], wanted[name])
    return errors


def _judge(
    errors: ErrorsByOutput, quantization: QuantizationResult, config: VerifyConfig, form: ResultForm
) -> list[str]:
    """Return the doubts that leave the result partly verified. MismatchError if it is wrong."""
    accuracy = quantization.accuracy
    graph = config.model.graph
    float_precisions = precisions(graph, form.precision, allows_for_quantizing=False)
    doubts = []
    for output in graph.outputs:
        if output.name not in errors:
            continue
        measured, expected = errors[output.name], accuracy.errors[output.name]
        noise = measured.noise
        rounding_noise = float_precisions.get(output.data, form.precision.coarser(FP32)).tolerance ** 2
        is_below_minimum = noise > 10 ** (-accuracy.min_sqnr / 10)
        finding = f"output '{output.name}' keeps {_sqnr_text(noise)}"
        if noise > _LEEWAY * expected.noise + rounding_noise:
            finding += f", where quantizing alone left {_sqnr_text(expected.noise)}"
            # Rounding is relative to the whole value, offset and all, so only the pooled error can prove a fault.
            if is_below_minimum and measured.pooled_noise > _LEEWAY * expected.pooled_noise + rounding_noise:
                raise _mismatch(finding)
            doubts.append(finding)
        elif is_below_minimum:
            doubts.append(f"{finding} only")
        if is_below_minimum and config.interface.flags.min_snr is not None:
            raise MismatchError(
                f"--min_snr {accuracy.min_sqnr:g} is not met: in the arithmetic of the result, {finding}\n"
                "  Nothing was written. Ask for less, or leave out --min_snr to see what can be had."
            )
    if accuracy.pinned_outputs:
        doubts.append(
            f"the result's {some_names(accuracy.pinned_outputs)} could not be measured, since one changed choice or "
            "draw changes all that follows; the figures are the quantized graph's, given those of the float graph"
        )
    return doubts


def _with_errors(
    verdict: Verification,
    measured: ErrorsByOutput,
    quantization: QuantizationResult,
    form: ResultForm,
    notes: list[str],
) -> Verification:
    """Outputs that could not be measured in the result get the quantizer's figures."""
    errors = quantization.accuracy.errors | measured
    tolerance = 10 ** (-quantization.accuracy.min_sqnr / 20)
    relative = {name: _relative_error(stats.noise) for name, stats in errors.items()}
    subject = form.description if measured else "the quantized graph"
    kept = _sqnr_text(worst_noise(errors))
    if quantization.dataset.is_generated:
        kept += " on generated inputs, which do not tell what it keeps on real ones"
    return replace(
        verdict,
        detail=f"{verdict.detail}; with --quantize, {subject} keeps {kept}",
        notes=tuple(dict.fromkeys(filter(None, [*verdict.notes, form.caveat, *notes]))),
        differences={name: stats.largest for name, stats in errors.items()},
        errors={name: OutputError(error, decibels(error), tolerance) for name, error in relative.items()},
        tolerance=tolerance,
        inputs=(*verdict.inputs, f"{len(quantization.dataset.held_out)} sample(s), for the error of quantizing"),
    )


def _relative_error(noise: float) -> float:
    return min(math.sqrt(noise), _WORST_ERROR)


def _sqnr_text(noise: float) -> str:
    return f"{decibels(_relative_error(noise))} dB" if noise else "every digit"


def _mismatch(text: str) -> MismatchError:
    return MismatchError(
        f"the result differs from the source: {text}\n"
        "  It is right without --quantize, so the fault is in what became of the quantized graph.\n"
        "  Nothing was written. If the difference is acceptable, give --no_verify."
    )
