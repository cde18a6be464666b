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
from mo.measure.dataset import CalibrationDataset
from mo.measure.difference import decibels
from mo.measure.error_stats import ErrorStats
from mo.measure.runtime import CannotRun
from mo.measure.sample import cast_to_inputs
from mo.quantize.error_meter import ErrorsByOutput, worst_noise
from mo.quantize.result import QuantizationResult
from mo.verify.config import VerifyConfig
from mo.verify.outcome import OutputError, Verification, with_doubts
from mo.verify.result_form import ResultForm
from mo.verify.tolerances import FP32, precisions

_GIVE_DATA = "give real inputs with --calibration_data"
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
            return with_doubts(unquantized, [f"the quantized result was not run; {_GIVE_DATA}"])
        doubts = _doubts_about_samples(quantization.dataset) + _judge(errors, quantization, config, form)
        if form.is_stand_in:
            doubts.append(form.caveat)
        return with_doubts(_with_errors(unquantized, errors, quantization, form, obstacles), doubts)
    return with_doubts(unquantized, obstacles)


def _measure(form: ResultForm, graph: Graph, quantization: QuantizationResult) -> ErrorsByOutput:
    pinned = quantization.accuracy.pinned_outputs
    errors = {output.name: ErrorStats() for output in graph.outputs if output.name not in pinned}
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
        noise = errors[output.name].noise
        expected_noise = accuracy.errors[output.name].noise
        rounding_noise = float_precisions.get(output.data, form.precision.coarser(FP32)).tolerance ** 2
        is_below_minimum = noise > 10 ** (-accuracy.min_sqnr / 10)
        finding = f"output '{output.name}' keeps {_sqnr_text(noise)}"
        if noise > _LEEWAY * expected_noise + rounding_noise:
            finding += f", where quantizing alone left {_sqnr_text(expected_noise)}"
            if is_below_minimum:
                raise _mismatch(finding)
            doubts.append(finding)
        elif is_below_minimum and config.interface.flags.min_snr is not None:
            raise MismatchError(
                f"--min_snr {accuracy.min_sqnr:g} is not met: in the arithmetic of the result, {finding}\n"
                "  Nothing was written. Ask for less, or leave out --min_snr to see what can be had."
            )
        elif is_below_minimum and not quantization.dataset.is_generated:
            doubts.append(f"{finding} only")
    if accuracy.pinned_outputs:
        doubts.append(
            f"the result's {some_names(accuracy.pinned_outputs)} could not be measured, since one changed choice or "
            "draw changes all that follows; the figures are the quantized graph's, given those of the float graph"
        )
    return doubts


def _doubts_about_samples(dataset: CalibrationDataset) -> list[str]:
    if dataset.is_generated:
        return [f"the error of quantizing was measured on generated inputs only; {_GIVE_DATA}"]
    if not set(dataset.held_out).isdisjoint(dataset.calibration):
        return [
            "the error of quantizing was measured on the sample that it was calibrated on; give more than one, "
            "in separate feeds if the rows of a feed affect each other"
        ]
    return []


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
    return replace(
        verdict,
        detail=f"{verdict.detail}; with --quantize, {subject} keeps {_sqnr_text(worst_noise(errors))}",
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
