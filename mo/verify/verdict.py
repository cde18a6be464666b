"""Verify a compiled model, and say exactly what that showed."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx

from mo.errors import MismatchError, MoError
from mo.run import CannotRun
from mo.run.onnx_runtime import require_runtime
from mo.verify.candidate import Candidate
from mo.verify.check import Check, Comparison
from mo.verify.outcome import Verification
from mo.verify.session import unknown_ops
from mo.verify.subjects import Subject

log = logging.getLogger("mo")
Explain: TypeAlias = Callable[[Check, Comparison], Iterable[str]]
"""Gives lines for the error message on where a difference comes from."""


def verify(
    source: Path | onnx.ModelProto, candidate: Candidate, subjects: Sequence[Subject], explain: Explain
) -> Verification:
    """Check the first of `subjects` that can be run. MismatchError if it differs from the source."""
    try:
        require_runtime("verifying")
    except MoError as absence:
        return Verification("not verified", str(absence))
    try:
        check = Check(source, candidate, subjects[0])
    except CannotRun as refusal:
        remedy = (
            () if refusal.unsupported else ("If the model needs particular inputs, give them with --verify_inputs.",)
        )
        return Verification("not verified", f"ONNX Runtime cannot run the source: {refusal}", remedy)
    obstacles = []
    for subject in subjects:
        log.info("verifying: running the result")
        try:
            found = check.compare(subject)
        except CannotRun as refusal:
            if not subject.must_run or (refusal.unsupported and _asks_for_other_ops(candidate)):
                obstacles.append(f"{subject.name.partition(',')[0]} cannot be run: {refusal}")
                continue
            found = Comparison(f"it cannot be run, although the source can: {refusal}")
        if found.fault:
            lines = [f"the result differs from the source: {found.fault}"]
            lines += [f"Inputs: {found.failing.label}. Tolerance: {check.tolerance:g}."] if found.failing else []
            lines += explain(check, found)
            lines += ["Nothing was written. If the difference is acceptable, give --tolerance or --no_verify."]
            raise MismatchError("\n  ".join(lines))
        return _agreement(check, subject, found, obstacles)
    return Verification("not verified", obstacles[-1], tuple(obstacles[:-1]))


def _asks_for_other_ops(candidate: Candidate) -> bool:
    """Whether the user chose something that the runtime may lack."""
    brings_ops = any(op.schema is None and op.domain != "mo" for op in candidate.model.graph.walk())
    return candidate.has_other_ops or brings_ops or any(x.dtype for x in candidate.differences.flags.input)


def _agreement(check: Check, subject: Subject, found: Comparison, obstacles: list[str]) -> Verification:
    graph = check.candidate.model.graph
    unproven = [output.name for output in graph.outputs if output.name not in found.proven]
    gaps = [f"output '{name}' was not checked: {_why_unproven(name, check, found)}" for name in unproven]
    if not found.proven:
        return Verification("not verified", gaps[0] if gaps else "the model has no outputs", tuple(gaps[1:]))
    notes = [*filter(None, [subject.caveat]), *obstacles, *gaps]
    notes += [f"output '{name}' was removed by an extension or the config" for name in graph.model.lost_outputs]
    notes += [
        f"output '{name}' differs in places, but no more than the source does when its rounding is disturbed"
        for name in sorted(found.unstable & found.proven.keys())
    ]
    notes += [
        f"'{name}' goes beyond 65504, which ONNX Runtime's CPU provider hides: in true fp16 it overflows; try bf16"
        for name in found.overflowing[:1]
    ]
    notes += [
        f"output '{output.name}' was all zeros on every set of inputs, which shows little; try --verify_inputs"
        for output in graph.outputs
        if output.name in found.proven and not output.data.is_constant and _is_always_zero(output.name, check)
    ]
    if one_sided := check.one_sided_ifs():
        others = f" and of {len(one_sided) - 1} more" if one_sided[1:] else ""
        notes.append(f"only one branch was taken of If '{one_sided[0]}'{others}")
    return Verification(
        "partly verified" if unproven or subject.is_stand_in or found.overflowing else "verified",
        f"{subject.name} agrees with the source",
        tuple(notes),
        {output.name: found.proven[output.name] for output in graph.outputs if output.name in found.proven},
        check.tolerance,
        tuple(trial.label for trial in check.trials),
    )


def _is_always_zero(name: str, check: Check) -> bool:
    values = [check.expected[trial][name] for trial in check.trials]
    are_floats = all(isinstance(value, np.ndarray) and value.dtype.kind == "f" for value in values)
    return are_floats and any(value.size for value in values) and not any(value.any() for value in values)


def _why_unproven(name: str, check: Check, found: Comparison) -> str:
    if name in check.candidate.differences.new_outputs:
        return "an extension or the config made or changed it on purpose, so the source has nothing to compare it with"
    if name in found.blocked:
        return f"it depends on {unknown_ops({name: found.blocked[name]})}"
    if name not in check.expected[check.trials[0]]:
        return "the source has no output of that name"
    if name in found.unstable:
        return "rounding alone changes most of its values in the source; try --verify_inputs"
    return "the source gave only NaN, infinities or nothing for it; try --verify_inputs"
