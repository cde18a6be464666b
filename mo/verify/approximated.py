"""Measuring what the transforms that approximate on purpose cost, given the verdict on the compile without them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence

import numpy as np

from mo.graph import Graph
from mo.measure.dataset import Runs, runs_to_compare_on
from mo.measure.difference import decibels
from mo.measure.error_stats import ErrorStats
from mo.measure.sample import cast_to_inputs, describe
from mo.transform import Context
from mo.verify.outcome import OutputError, Verification, with_doubts
from mo.verify.result_form import ResultForm
from mo.verify.stage_check import StageCheck, counterpart

_ERROR_WITHOUT_SIGNAL = 1e5  # the relative error that is reported where the expected value is 0


def with_approximations(
    exact_outcome: Verification,
    exact: Context,
    exact_forms: Sequence[ResultForm],
    result: Context,
    forms: Sequence[ResultForm],
) -> Verification:
    """`exact` is the compile without them. MismatchError if the result cannot be run, or has new NaNs or infinities."""
    names = ", ".join(result.approximations)
    stage = StageCheck(names, "the result differs from the source by more than an approximation")
    exact_outputs = {end.name for end in exact.model.graph.outputs}
    outputs = [end.name for end in result.model.graph.outputs if end.name in exact_outputs]
    _require_same_shapes(exact, result, stage)
    if unchecked := sorted(_fired(result) - _fired(exact) - set(result.approximations)):
        doubt = f"{', '.join(unchecked)} fired only with {names}, and may be part of its error"
        exact_outcome = with_doubts(exact_outcome, [doubt])
    doubt = f"the error of {names} is meant, so it was measured and not judged"
    if result.options.verify_inputs is None:
        doubt += "; the inputs were generated, so give real ones with --verify_inputs"

    def check(form: ResultForm) -> Verification:
        before = counterpart(form, exact_forms)
        with before.executable, contextlib.closing(form.executable):  # its first run loads it, and judges a refusal
            runs = runs_to_compare_on(exact, before.executable.run, before.input_ranges)
            errors = _measure_errors(runs, result.model.graph, outputs, form, stage)
        if not errors:
            return Verification("not verified", "there was no output or no input to compare on")
        return with_doubts(_outcome_of(errors, exact_outcome, names), [doubt])

    return stage.verdict(exact_outcome, stage.in_each_profile(forms, check))


def _fired(context: Context) -> set[str]:
    return {name for name, tally in context.tallies.items() if tally.changes}


def _require_same_shapes(exact: Context, result: Context, stage: StageCheck) -> None:
    """Open dims are left out, since a size that depends on the data may change with the numbers."""
    exact_shapes = {end.name: end.data.shape for end in exact.model.graph.outputs}
    for end in result.model.graph.outputs:
        old, new = exact_shapes.get(end.name), end.data.shape
        if not old or not new:
            continue
        fixed = [(a, b) for a, b in zip(old, new, strict=False) if isinstance(a, int) and isinstance(b, int)]
        if len(old) != len(new) or any(a and b and a != b for a, b in fixed):
            raise stage.mismatch(f"output '{end.name}' has another shape")


def _measure_errors(
    runs: Runs, graph: Graph, outputs: Sequence[str], form: ResultForm, stage: StageCheck
) -> dict[str, ErrorStats]:
    errors: dict[str, ErrorStats] = {}
    for sample, expected in runs:
        with stage.running(form):
            actual = form.executable.run(cast_to_inputs(sample.feed, graph))
        for name in outputs:
            if _has_new_nan_or_inf(actual[name], expected[name]):
                raise stage.mismatch(f"for {describe(sample.feed)}, output '{name}' has NaN or infinity for a number")
            errors.setdefault(name, ErrorStats()).add(actual[name], expected[name])
    return errors


def _has_new_nan_or_inf(actual: object, expected: object) -> bool:
    if not isinstance(actual, np.ndarray) or not isinstance(expected, np.ndarray) or actual.shape != expected.shape:
        return False
    return actual.dtype.kind == expected.dtype.kind == "f" and bool(
        (np.isfinite(expected) & ~np.isfinite(actual)).any()
    )


def _outcome_of(errors: dict[str, ErrorStats], exact_outcome: Verification, names: str) -> Verification:
    relative = {name: min(math.sqrt(each.noise), _ERROR_WITHOUT_SIGNAL) for name, each in errors.items()}
    worst = max(relative, key=relative.__getitem__)
    cost = "no output changes"
    if relative[worst]:
        cost = f"output '{worst}' keeps {decibels(relative[worst])} dB"
        if errors[worst].largest:
            cost += f" and differs by up to {errors[worst].largest:.3g}"
    # No tolerance applies to these errors, so each output keeps that of the strict check.
    tolerances = {name: each.tolerance for name, each in exact_outcome.errors.items()}
    return Verification(
        "verified",
        f"approximated by {names}, {cost}",
        differences={name: each.largest for name, each in errors.items()},
        errors={name: OutputError(x, decibels(x), tolerances.get(name, 0)) for name, x in relative.items()},
    )
