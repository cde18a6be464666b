"""Verify a result against its source: by which means, and what is said of a difference."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mo.errors import MORE_MEMORY, MismatchError, MoError
from mo.measure.instrumentation.saturation import may_saturate
from mo.measure.runtime import CannotRun, OutOfMemory
from mo.measure.weightless import WeightlessProto
from mo.verify.check import checking
from mo.verify.config import VerifyConfig
from mo.verify.judge import LARGEST_FP16, Fault
from mo.verify.model_pair import ResultCannotRun
from mo.verify.outcome import Verification, with_doubts_of
from mo.verify.profiles import over_profiles
from mo.verify.result_form import ResultForm
from mo.verify.summary import statement

_SATURATION = (
    "on this CPU, ONNX Runtime saturates the sums of uint8 by int8 products, as on any x86 without VNNI; "
    "they were made exact for this check"
)


def verify(source: Path, candidate: VerifyConfig, subjects: Sequence[ResultForm]) -> Verification:
    """Check the first of the result's forms that can be run. It raises Fault if that differs from the source."""
    try:
        return _in_each_profile(source, candidate, subjects)
    except CannotRun as refusal:
        return _unrunnable(refusal)


def mismatch(fault: Fault, advice: Iterable[str]) -> MismatchError:
    """The error for the user. `advice` is its last lines: where the difference comes from, and what to do."""
    return MismatchError("\n  ".join([*_describe(fault), *advice]))


def _in_each_profile(source: Path, candidate: VerifyConfig, subjects: Sequence[ResultForm]) -> Verification:
    if not (profiles := sorted({x.profile for x in subjects if x.profile is not None})):
        return _first_that_runs(source, candidate, subjects)
    outcomes = []
    for index in profiles:
        try:
            outcomes.append(_first_that_runs(source, candidate, [x for x in subjects if x.profile in (index, None)]))
        except CannotRun as refusal:
            outcomes.append(_unrunnable(refusal))
    return over_profiles(outcomes)


def _unrunnable(refusal: CannotRun) -> Verification:
    if isinstance(refusal, OutOfMemory):
        return Verification("not verified", str(refusal), (MORE_MEMORY,))
    remedy = "If the model needs particular inputs, give them with --verify_inputs."
    detail = f"ONNX Runtime cannot run the source: {refusal}"
    return Verification("not verified", detail, () if refusal.unsupported else (remedy,))


def _first_that_runs(source: Path, candidate: VerifyConfig, subjects: Sequence[ResultForm]) -> Verification:
    obstacles: list[str] = []
    for subject in subjects:
        try:
            found = _checked(source, candidate, subject, obstacles)
        except ResultCannotRun as refusal:
            if subject.must_run and isinstance(refusal.__cause__, OutOfMemory):
                # The source did run, so a wrong result may be the cause too. It must not be written unchecked.
                raise MoError(f"cannot verify the result: {refusal.__cause__}\n  {MORE_MEMORY}") from None
            if subject.must_run and not (refusal.unsupported and _asks_for_other_ops(candidate)):
                raise Fault(f"it cannot be run, although the source can: {refusal}") from None
            obstacles.append(f"{subject.name} cannot be run: {refusal}")
            continue
        for earlier in subject.lineage[1:]:  # they allow a tighter tolerance, and show inner tensors and branches
            with contextlib.suppress(CannotRun):
                found = with_doubts_of(_checked(source, candidate, earlier, []), found)
        return found
    return Verification("not verified", obstacles[-1], tuple(obstacles[:-1]))


def _checked(source: Path, candidate: VerifyConfig, subject: ResultForm, notes: Sequence[str]) -> Verification:
    try:
        with checking(source, candidate, subject) as check:
            return statement(check.run(), check.judge.comparison, candidate, subject, notes)
    except Fault:
        if may_saturate(WeightlessProto.of(source)):
            with contextlib.suppress(Fault, CannotRun), checking(source, candidate, subject, True) as check:
                return statement(check.run(), check.judge.comparison, candidate, subject, [*notes, _SATURATION])
        raise


def _asks_for_other_ops(candidate: VerifyConfig) -> bool:
    """Whether the user chose something that the runtime may lack."""
    brings_ops = any(op.schema is None and op.domain != "mo" for op in candidate.model.graph.walk())
    return candidate.may_lack_kernels or brings_ops or any(x.dtype for x in candidate.interface.flags.input)


def _describe(fault: Fault) -> Iterator[str]:
    yield f"the result differs from the source: {fault.text}"
    if fault.scenario is not None:
        tolerance = "" if fault.tolerance is None else f" Tolerance: {fault.tolerance:g}."
        yield f"Inputs: {fault.scenario.label}.{tolerance}"
    if fault.first is not None:
        pair, gap = fault.first
        yield f"The first tensor that differs is {pair.label.removeprefix('the tensor ')}, by up to {gap.largest:.3g}."
    if fault.overflowing is not None:
        yield f"'{fault.overflowing}' is the first tensor that goes beyond {LARGEST_FP16}, and so overflows in fp16."
