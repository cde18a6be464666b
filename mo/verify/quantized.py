"""The verdict on a quantized result: run it on the held-out samples, and compare its SQNR with the quantizer's.

The quantizer measured a graph of the IR. The result is what lowering and writing made of that, and must do as well.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence

from mo.errors import MismatchError, some_names
from mo.graph import Graph
from mo.measure.difference import decibels
from mo.measure.error_stats import ErrorStats
from mo.measure.executable import Executable
from mo.measure.runtime import CannotRun, Values
from mo.measure.sample import cast_to_inputs
from mo.quantize.error_meter import ErrorsByOutput, worst_noise
from mo.quantize.result import QuantizationResult
from mo.verify.behind_choices import measure_behind_choices
from mo.verify.config import VerifyConfig
from mo.verify.held_out import GIVE_DATA, doubts_about_samples
from mo.verify.outcome import OutputError, Verification, with_doubts
from mo.verify.result_form import ResultForm, by_profile
from mo.verify.stage_check import StageCheck
from mo.verify.tolerances import Precision

# The result may have this many times the noise that the quantizer measured, which is 6 dB. Other arithmetic rounds
# some values to other integers, and so draws the error anew.
_LEEWAY = 4
_WORST_ERROR = 1e5  # the relative error that stands for a NaN
_STAGE = StageCheck("--quantize", "the result differs from the source")


def verify_quantized(
    unquantized: Verification,
    quantization: QuantizationResult,
    config: VerifyConfig,
    forms: Sequence[ResultForm],
    precision: Precision,
) -> Verification:
    """`unquantized` is the verdict on the same compile without --quantize. MismatchError if the result is far off."""
    graph = config.model.graph

    def check(form: ResultForm) -> Verification:
        with _STAGE.running(form):
            errors, doubts = _measure([each for each in forms if each.name == form.name], graph, quantization)
        if not quantization.accuracy.errors:  # there were no samples, so all that is known is that it loads
            return Verification("not verified", f"the quantized result was not run; {GIVE_DATA}")
        subject = form.description if errors else "the quantized graph"
        if quantization.accuracy.pinned_outputs:
            behind_choices, doubt = _behind_choices(form.lineage[-1], graph, quantization)
            doubts.append(doubt)
            if behind_choices and not errors:
                subject = form.lineage[-1].description
            errors |= behind_choices
        doubts = [*_judge(errors, quantization, config, precision.coarser(form.precision)), *doubts]
        # After a step, a cache is mostly the float past that it was given, so its error is far below a prefill's.
        computed = {name: stats for name, stats in errors.items() if name not in quantization.accuracy.caches}
        doubts += doubts_about_samples(quantization.dataset, computed, graph)
        return with_doubts(_outcome_of(errors, quantization, subject), doubts)

    # The quantizer's figures are for all the samples together, so the profiles are measured together too.
    return _STAGE.verdict(unquantized, _STAGE.first_that_runs(by_profile(forms)[0], check))


def _measure(
    profiles: Sequence[ResultForm], graph: Graph, quantization: QuantizationResult
) -> tuple[ErrorsByOutput, list[str]]:
    """Run each sample in the first profile that takes it. Return the errors, and a doubt for each unused profile."""
    accuracy = quantization.accuracy
    scales = {name: stats.scale for name, stats in accuracy.errors.items()}
    names = [output.name for output in graph.outputs if output.name not in accuracy.pinned_outputs]
    errors: ErrorsByOutput = {}
    used = set()
    with contextlib.ExitStack() as loaded:
        dataset = loaded.enter_context(contextlib.closing(quantization.dataset))
        executables = [loaded.enter_context(contextlib.closing(_as_used(form))) for form in profiles]
        executables[0].load()
        for sample, wanted in dataset.reference_runs(dataset.held_out, "measuring the result"):
            fitting = [index for index, form in enumerate(profiles) if _fits(sample.feed, form)]
            if not fitting:
                continue
            used.update(fitting)
            got = executables[fitting[0]].run(cast_to_inputs(sample.feed, graph))
            for name in names:
                errors.setdefault(name, ErrorStats(scales.get(name))).add(got[name], wanted[name])
    unused = [form.profile for index, form in enumerate(profiles) if index not in used]
    doubt = "no held-out sample fits it, so the error of quantizing is not known there; give samples of its sizes"
    return errors, [f"profile {profile}: {doubt}" for profile in unused]


def _fits(feed: Values, form: ResultForm) -> bool:
    """Whether the form's profile takes these shapes. A form that stands for no one profile takes any."""
    if form.profile is None:
        return True
    for name, (least, _, most) in form.input_ranges.shapes.items():
        if not all(low <= size <= high for low, size, high in zip(least, feed[name].shape, most, strict=True)):
            return False
    return True


def _as_used(form: ResultForm) -> Executable:
    """A graph that stands for another runtime's model is not in the form that ONNX Runtime's integer kernels need."""
    return form.executable.as_deployed() if form.must_run else form.executable


def _behind_choices(form: ResultForm, graph: Graph, quantization: QuantizationResult) -> tuple[ErrorsByOutput, str]:
    """The errors that only a traced run shows, and the doubt that remains."""
    accuracy = quantization.accuracy
    doubt = (
        f"the result's {some_names(accuracy.pinned_outputs)} could not be measured as they are, "
        "since one changed choice or draw changes all that follows"
    )
    try:
        errors = measure_behind_choices(_as_used(form), graph, quantization)
    except CannotRun as refusal:
        return {}, f"{doubt}; nor could the scores that it chooses by: {refusal}"
    if errors:
        doubt += f"; {form.name} was measured on the scores that it chooses by, and given the float graph's choices"
    if missing := [label for label in accuracy.behind_choices if label not in errors]:
        doubt += f"; the figures of {some_names(missing)} are the quantizer's own"
    return errors, doubt


def _judge(
    errors: ErrorsByOutput, quantization: QuantizationResult, config: VerifyConfig, precision: Precision
) -> list[str]:
    """Return the doubts that leave the result partly verified. MismatchError if it is wrong."""
    accuracy = quantization.accuracy
    outputs = {output.name for output in config.model.graph.outputs}
    rounding_noise = precision.tolerance**2
    doubts = []
    for name, measured in errors.items():
        expected = accuracy.errors[name]
        noise = measured.noise
        is_below_minimum = noise > 10 ** (-accuracy.min_sqnr / 10)
        finding = f"output '{name}'" if name in outputs else name
        finding += f" keeps {_sqnr_text(noise)}"
        if noise > _LEEWAY * expected.noise + rounding_noise:
            finding += f", where quantizing alone left {_sqnr_text(expected.noise)}"
            # Rounding is relative to the whole value, offset and all, so only the pooled error can prove a fault.
            if is_below_minimum and measured.pooled_noise > _LEEWAY * expected.pooled_noise + rounding_noise:
                raise _STAGE.mismatch(finding)
            doubts.append(finding)
        elif is_below_minimum:
            doubts.append(f"{finding} only")
        if is_below_minimum and config.interface.flags.min_snr is not None:
            raise MismatchError(
                f"--min_snr {accuracy.min_sqnr:g} is not met: in the arithmetic of the result, {finding}\n"
                "  Nothing was written. Ask for less, or leave out --min_snr to see what can be had."
            )
    return doubts


def _outcome_of(measured: ErrorsByOutput, quantization: QuantizationResult, subject: str) -> Verification:
    """Outputs that could not be measured in the result get the quantizer's figures."""
    errors = quantization.accuracy.errors | measured
    tolerance = 10 ** (-quantization.accuracy.min_sqnr / 20)
    relative = {name: _relative_error(stats.noise) for name, stats in errors.items()}
    visible = {name: stats for name, stats in errors.items() if name not in quantization.accuracy.caches} or errors
    kept = _sqnr_text(worst_noise(visible))
    if worst_noise(errors) > worst_noise(visible):
        kept += f" (its caches {_sqnr_text(worst_noise(errors))})"
    if quantization.dataset.is_generated:
        kept += " on generated inputs, which do not tell what it keeps on real ones"
    if quantization.dataset.is_sampled:
        kept += " on the float model's own text"
    return Verification(
        "verified",
        f"with --quantize, {subject} keeps {kept}",
        differences={name: stats.largest for name, stats in errors.items()},
        errors={name: OutputError(error, decibels(error), tolerance) for name, error in relative.items()},
        tolerance=tolerance,
        inputs=(f"{len(quantization.dataset.held_out)} sample(s), for the error of quantizing",),
    )


def _relative_error(noise: float) -> float:
    return min(math.sqrt(noise), _WORST_ERROR)


def _sqnr_text(noise: float) -> str:
    return f"{decibels(_relative_error(noise))} dB" if noise else "every digit"
