"""Measuring a quantized result itself against the float graph, on the samples that were held out."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mo.errors import MismatchError, some_names
from mo.graph import Graph
from mo.measure.difference import decibels
from mo.measure.error_stats import ErrorStats
from mo.measure.runtime import CannotRun
from mo.measure.sample import cast_to_inputs
from mo.quantize.measuring import Errors
from mo.quantize.plan import Plan
from mo.verify.config import VerifyConfig
from mo.verify.outcome import OutputError, Verification, with_doubts
from mo.verify.result_form import ResultForm
from mo.verify.tolerances import FP32, precisions

_GIVE_DATA = "give real inputs with --calibration_data"
_LEEWAY = 4  # in the power of the error: other arithmetic tips other steps, and so draws the error anew
_WORST = 1e5  # the relative error that stands for a NaN


def with_quantizing(
    floats: Verification, plan: Plan, result: VerifyConfig, subjects: Sequence[ResultForm]
) -> Verification:
    """`floats` is the verdict on the same compile without --quantize. MismatchError if the result is too far off."""
    floats = replace(floats, detail=f"without --quantize, {floats.detail}")
    obstacles = []
    for subject in subjects:
        try:
            errors = _measured(plan, result.model.graph, subject)
        except CannotRun as refusal:
            if subject.must_run and not refusal.unsupported:
                raise _mismatch(f"it cannot be run, although the source can: {refusal}") from None
            obstacles.append(f"{subject.name} cannot be run: {refusal}")
            continue
        if not plan.errors:  # with nothing to judge it by, it must still load and run
            return with_doubts(floats, [_not_measured(plan)])
        doubts = [*_doubts_of_samples(plan), *_judged(errors, plan, result, subject)]
        doubts += [subject.caveat] * subject.is_stand_in
        return with_doubts(_with_errors(floats, plan.errors | errors, plan, subject, obstacles), doubts)
    return with_doubts(floats, obstacles)


def _measured(plan: Plan, graph: Graph, subject: ResultForm) -> Errors:
    errors = {end.name: ErrorStats() for end in graph.outputs if end.name not in plan.chosen_outputs}
    with plan.reference.executable() as reference, subject.executable.as_deployed() as result:
        for sample in plan.samples.pick(plan.samples.held_out, "measuring the result"):
            wanted = reference.run(cast_to_inputs(sample.feed, plan.reference.graph), list(errors))
            got = result.run(cast_to_inputs(sample.feed, graph))
            for name, fidelity in errors.items():
                fidelity.add(got[name], wanted[name])
    return errors


def _judged(errors: Errors, plan: Plan, result: VerifyConfig, subject: ResultForm) -> Iterator[str]:
    graph, least = result.model.graph, 10 ** (-plan.least_decibels / 10)
    rounding = precisions(graph, subject.precision, allows_for_quantizing=False)
    for end in (end for end in graph.outputs if end.name in errors):
        noise, planned = errors[end.name].noise, plan.errors[end.name].noise
        kept = f"output '{end.name}' keeps {_shown(noise)}"
        if noise > _LEEWAY * planned + rounding.get(end.data, subject.precision.coarser(FP32)).tolerance ** 2:
            if noise > least:
                raise _mismatch(f"{kept}, where quantizing alone left {_shown(planned)}")
            yield f"{kept}, where quantizing alone left {_shown(planned)}"
        elif noise > least and result.interface.flags.min_snr is not None:
            raise MismatchError(
                f"--min_snr {plan.least_decibels:g} is not met: in the arithmetic of the result, {kept}\n"
                "  Nothing was written. Ask for less, or leave out --min_snr to see what can be had."
            )
        elif noise > least and plan.samples.is_real:
            yield f"{kept} only"
    if plan.chosen_outputs:
        yield (
            f"the result's {some_names(plan.chosen_outputs)} could not be measured, since one changed choice or draw "
            "changes all that follows; the figures are the quantized graph's, given those of the float graph"
        )


def _not_measured(plan: Plan) -> str:
    if plan.samples.held_out:
        return "the quantized result runs, but its error is not judged without choose_precisions"
    return f"the quantized result was not run; {_GIVE_DATA}"


def _doubts_of_samples(plan: Plan) -> Iterator[str]:
    if not plan.samples.is_real:
        yield f"the error of quantizing was measured on made-up inputs only; {_GIVE_DATA}"
    elif not set(plan.samples.held_out).isdisjoint(plan.samples.calibrating):
        yield (
            "the error of quantizing was measured on the sample that it was calibrated on; give more than one, "
            "in separate feeds if the rows of a feed affect each other"
        )


def _with_errors(
    found: Verification, errors: Errors, plan: Plan, subject: ResultForm, notes: list[str]
) -> Verification:
    tolerance, worst = 10 ** (-plan.least_decibels / 20), max(each.noise for each in errors.values())
    relative = {name: min(math.sqrt(each.noise), _WORST) for name, each in errors.items()}
    return replace(
        found,
        detail=f"{found.detail}; with --quantize, {subject.description} keeps {_shown(worst)}",
        notes=tuple(dict.fromkeys(filter(None, [*found.notes, subject.caveat, *notes]))),
        differences={name: each.largest for name, each in errors.items()},
        errors={name: OutputError(error, decibels(error), tolerance) for name, error in relative.items()},
        tolerance=tolerance,
        inputs=(*found.inputs, f"{len(plan.samples.held_out)} sample(s), for the error of quantizing"),
    )


def _shown(noise: float) -> str:
    return f"{decibels(min(math.sqrt(noise), _WORST))} dB" if noise else "every digit"


def _mismatch(text: str) -> MismatchError:
    return MismatchError(
        f"the result differs from the source: {text}\n"
        "  It is right without --quantize, so the fault is in what became of the quantized graph.\n"
        "  Nothing was written. If the difference is acceptable, give --no_verify."
    )
