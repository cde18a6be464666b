"""The verdict on a quantized result, from the checks on both sides of quantizing and the error measured across it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mo.middle.quantization.plan import Plan
from mo.run.difference import decibels
from mo.verify.candidate import Candidate
from mo.verify.judge import Fault
from mo.verify.outcome import OutputError, Verification

_GIVE_DATA = "give real inputs with --calibration_data"
_WORST = 1e5  # the relative error that stands for a NaN


def after_quantizing(source: Path, candidate: Candidate, fault: Fault) -> Iterator[str]:
    """The last lines of the error message."""
    yield "The source here is the quantized graph, so the fault is in what the back end or --precision made of that."
    yield "Nothing was written. If the difference is acceptable, give --no_verify."


def with_quantizing(before: Verification, plan: Plan, after: Verification) -> Verification:
    if before.status == "not verified":
        return before
    doubts = list(_doubts(plan))
    if after.status == "not verified":
        doubts.append(f"the result was not compared with the quantized graph: {after.detail}")
    detail = before.detail.replace("the optimized graph", "the float graph", 1)
    if after.status != "not verified":
        detail += "; " + after.detail.replace("with the source", "with the quantized graph")
    found = replace(
        before,
        status="verified" if before.status == after.status == "verified" and not doubts else "partly verified",
        detail=detail,
        notes=tuple(dict.fromkeys([*doubts, *before.notes, *after.notes])),
        excused=max(before.excused, after.excused),
    )
    if not plan.errors:
        return found
    tolerance = 10 ** (-plan.least_decibels / 20)
    relative = {name: min(math.sqrt(each.noise), _WORST) for name, each in plan.errors.items()}
    return replace(
        found,
        differences={name: each.largest for name, each in plan.errors.items()},
        errors={name: OutputError(error, decibels(error), tolerance) for name, error in relative.items()},
        tolerance=tolerance,
        inputs=(*before.inputs, f"{len(plan.samples.held_out)} sample(s), for the error of quantizing"),
    )


def _doubts(plan: Plan) -> Iterator[str]:
    samples = plan.samples
    if not plan.errors:
        if plan.quantized:
            yield f"the error of quantizing was not measured; {_GIVE_DATA}"
    elif not samples.is_real:
        yield f"the error of quantizing was measured on made-up inputs only; {_GIVE_DATA}"
    elif not set(samples.held_out).isdisjoint(samples.calibrating):
        yield "the error of quantizing was measured on the sample that it was calibrated on; give more than one"
    elif max(each.noise for each in plan.errors.values()) > 10 ** (-plan.least_decibels / 10):
        yield f"an output keeps less than {plan.least_decibels:g} dB; accept that with --min_snr"
