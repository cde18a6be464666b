"""Measuring what the transforms that approximate on purpose cost, given the verdict on the compile without them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mo.errors import MismatchError
from mo.graph import Graph
from mo.measure.dataset import Runs, runs_to_compare_on
from mo.measure.difference import decibels
from mo.measure.error_stats import ErrorStats
from mo.measure.runtime import CannotRun
from mo.measure.sample import cast_to_inputs, describe
from mo.transform import Context
from mo.verify.outcome import OutputError, Verification, with_doubts
from mo.verify.result_form import ResultForm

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
    exact_outcome = replace(exact_outcome, detail=f"without {names}, {exact_outcome.detail}")
    exact_outputs = {end.name for end in exact.model.graph.outputs}
    outputs = [end.name for end in result.model.graph.outputs if end.name in exact_outputs]
    _require_same_shapes(exact, result, names)
    if unchecked := sorted(_fired(result) - _fired(exact) - set(result.approximations)):
        doubt = f"{', '.join(unchecked)} fired only with {names}, and may be part of its error"
        exact_outcome = with_doubts(exact_outcome, [doubt])
    obstacles = []
    for before, form in zip(exact_forms, forms, strict=False):
        try:
            with before.executable, contextlib.closing(form.executable):  # its first run loads it, and judges a refusal
                runs = runs_to_compare_on(exact, before.executable.run, before.input_ranges)
                errors = _measure_errors(runs, result.model.graph, outputs, form, names)
        except CannotRun as refusal:
            obstacles.append(f"with {names}, {form.name} cannot be run: {refusal}")
            continue
        if errors:
            doubt = f"the error of {names} is meant, so it was measured and not judged"
            if result.options.verify_inputs is None:
                doubt += "; the inputs were generated, so give real ones with --verify_inputs"
            doubts = [doubt, *obstacles]
            if form.is_stand_in:
                doubts.append(form.caveat)
            return with_doubts(_with_errors(exact_outcome, errors, names), doubts)
    return with_doubts(exact_outcome, [f"the error of {names} could not be measured", *obstacles])


def _fired(context: Context) -> set[str]:
    return {name for name, tally in context.tallies.items() if tally.changes}


def _require_same_shapes(exact: Context, result: Context, names: str) -> None:
    """Open dims are left out, since a size that depends on the data may change with the numbers."""
    exact_shapes = {end.name: end.data.shape for end in exact.model.graph.outputs}
    for end in result.model.graph.outputs:
        old, new = exact_shapes.get(end.name), end.data.shape
        if not old or not new:
            continue
        fixed = [(a, b) for a, b in zip(old, new, strict=False) if isinstance(a, int) and isinstance(b, int)]
        if len(old) != len(new) or any(a and b and a != b for a, b in fixed):
            raise _mismatch(f"output '{end.name}' has another shape", names)


def _measure_errors(
    runs: Runs, graph: Graph, outputs: Sequence[str], form: ResultForm, names: str
) -> dict[str, ErrorStats]:
    errors: dict[str, ErrorStats] = {}
    for sample, expected in runs:
        try:
            actual = form.executable.run(cast_to_inputs(sample.feed, graph))
        except CannotRun as refusal:
            if form.must_run and not refusal.unsupported:
                raise _mismatch(f"it cannot be run, although the source can: {refusal}", names) from None
            raise
        for name in outputs:
            if _has_new_nan_or_inf(actual[name], expected[name]):
                raise _mismatch(f"for {describe(sample.feed)}, output '{name}' has NaN or infinity for a number", names)
            errors.setdefault(name, ErrorStats()).add(actual[name], expected[name])
    return errors


def _has_new_nan_or_inf(actual: object, expected: object) -> bool:
    if not isinstance(actual, np.ndarray) or not isinstance(expected, np.ndarray) or actual.shape != expected.shape:
        return False
    return actual.dtype.kind == expected.dtype.kind == "f" and bool(
        (np.isfinite(expected) & ~np.isfinite(actual)).any()
    )


def _with_errors(exact_outcome: Verification, errors: dict[str, ErrorStats], names: str) -> Verification:
    relative = {name: min(math.sqrt(each.noise), _ERROR_WITHOUT_SIGNAL) for name, each in errors.items()}
    worst = max(relative, key=relative.__getitem__)
    cost = "no output changes"
    if relative[worst]:
        cost = f"output '{worst}' keeps {decibels(relative[worst])} dB"
        if errors[worst].largest:
            cost += f" and differs by up to {errors[worst].largest:.3g}"
    # No tolerance applies to these errors, so each output keeps that of the strict check.
    tolerances = {name: each.tolerance for name, each in exact_outcome.errors.items()}
    return replace(
        exact_outcome,
        detail=f"{exact_outcome.detail}; approximated by {names}, {cost}",
        differences={name: each.largest for name, each in errors.items()},
        errors={name: OutputError(x, decibels(x), tolerances.get(name, 0)) for name, x in relative.items()},
    )


def _mismatch(text: str, names: str) -> MismatchError:
    return MismatchError(
        f"the result differs from the source by more than an approximation: {text}\n"
        f"  It is right without {names}. Nothing was written. If the difference is acceptable, give --no_verify."
    )
