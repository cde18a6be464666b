"""Measuring what the transforms that approximate on purpose cost, given the verdict on the compile without them."""

from __future__ import annotations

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

_WORST = 1e5  # the relative error that stands for one where there is no signal


def with_approximations(
    strict: Verification,
    exact: Context,
    exact_subjects: Sequence[ResultForm],
    result: Context,
    subjects: Sequence[ResultForm],
) -> Verification:
    """`strict` is the verdict on `exact`. MismatchError if the result cannot be run, or is not finite where that is."""
    names, obstacles = ", ".join(result.approximations), []
    strict = replace(strict, detail=f"without {names}, {strict.detail}")
    ends = {end.name for end in exact.model.graph.outputs}
    outputs = [end.name for end in result.model.graph.outputs if end.name in ends]
    _require_same_shapes(exact, result, names)
    fired = [{name for name, tally in each.tallies.items() if tally.changes} for each in (result, exact)]
    if unchecked := sorted(fired[0] - fired[1] - set(result.approximations)):
        strict = with_doubts(strict, [f"{', '.join(unchecked)} fired only with {names}, and may be part of its error"])
    for before, subject in zip(exact_subjects, subjects, strict=False):
        try:
            with before.executable, subject.executable:
                runs = runs_to_compare_on(exact, before.executable.run, before.input_ranges)
                errors = _measured(runs, result.model.graph, outputs, subject, names)
        except CannotRun as refusal:
            obstacles.append(f"with {names}, {subject.name} cannot be run: {refusal}")
            continue
        if errors:
            doubt = f"the error of {names} is meant, so it was measured and not judged"
            if result.options.verify_inputs is None:
                doubt += "; the inputs were made up, so give real ones with --verify_inputs"
            doubts = [doubt, *obstacles, *[subject.caveat] * subject.is_stand_in]
            return with_doubts(_with_errors(strict, errors, names), doubts)
    return with_doubts(strict, [f"the error of {names} could not be measured", *obstacles])


def _require_same_shapes(exact: Context, result: Context, names: str) -> None:
    """Open dims are left out, since a size that depends on the data may change with the numbers."""
    ends = [{end.name: end.data.shape for end in each.model.graph.outputs} for each in (exact, result)]
    for name in ends[0].keys() & ends[1].keys():
        old, new = ([size if isinstance(size, int) else None for size in each[name] or ()] for each in ends)
        if old and new and (len(old) != len(new) or any(a and b and a != b for a, b in zip(old, new, strict=True))):
            raise _mismatch(f"output '{name}' has another shape", names)


def _measured(
    runs: Runs, graph: Graph, outputs: Sequence[str], subject: ResultForm, names: str
) -> dict[str, ErrorStats]:
    errors: dict[str, ErrorStats] = {}
    for sample, wanted in runs:
        try:
            got = subject.executable.run(cast_to_inputs(sample.feed, graph))
        except CannotRun as refusal:
            if subject.must_run and not refusal.unsupported:
                raise _mismatch(f"it cannot be run, although the source can: {refusal}", names) from None
            raise
        for name in outputs:
            if _loses_numbers(got[name], wanted[name]):
                raise _mismatch(f"for {describe(sample.feed)}, output '{name}' has NaN or infinity for a number", names)
            errors.setdefault(name, ErrorStats()).add(got[name], wanted[name])
    return errors


def _loses_numbers(got: object, wanted: object) -> bool:
    if not isinstance(got, np.ndarray) or not isinstance(wanted, np.ndarray) or got.shape != wanted.shape:
        return False
    return got.dtype.kind == wanted.dtype.kind == "f" and bool((np.isfinite(wanted) & ~np.isfinite(got)).any())


def _with_errors(strict: Verification, errors: dict[str, ErrorStats], names: str) -> Verification:
    relative = {name: min(math.sqrt(each.noise), _WORST) for name, each in errors.items()}
    worst = max(relative, key=relative.__getitem__)
    cost = "no output changes"
    if relative[worst]:
        cost = f"output '{worst}' keeps {decibels(relative[worst])} dB"
        cost += f" and differs by up to {errors[worst].largest:.3g}" * bool(errors[worst].largest)
    # No tolerance applies to these errors, so each output keeps that of the strict check.
    tolerances = {name: each.tolerance for name, each in strict.errors.items()}
    return replace(
        strict,
        detail=f"{strict.detail}; approximated by {names}, {cost}",
        differences={name: each.largest for name, each in errors.items()},
        errors={name: OutputError(x, decibels(x), tolerances.get(name, 0)) for name, x in relative.items()},
    )


def _mismatch(text: str, names: str) -> MismatchError:
    return MismatchError(
        f"the result differs from the source by more than an approximation: {text}\n"
        f"  It is right without {names}. Nothing was written. If the difference is acceptable, give --no_verify."
    )
