"""Verify a result against its source: the entry point, and the error for a difference."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mo.errors import MORE_MEMORY, MismatchError, MoError
from mo.measure.instrumentation.saturation import saturating_nodes
from mo.measure.runtime import CannotRun, OutOfMemory
from mo.measure.weightless import WeightlessProto
from mo.verify.check import Check, checking
from mo.verify.config import VerifyConfig
from mo.verify.judge import Fault
from mo.verify.model_pair import ResultCannotRun
from mo.verify.outcome import Verification, with_doubts, with_second_check
from mo.verify.profiles import over_profiles
from mo.verify.result_form import ResultForm, by_profile
from mo.verify.summary import summarize

SOURCE_CANNOT_RUN = "ONNX Runtime cannot run the source"  # how the detail of such an outcome starts
_SATURATION = (
    "on this CPU, ONNX Runtime saturates the sums of uint8 by int8 products, as on any x86 without VNNI; "
    "they were made exact for this check"
)


def verify(source: Path, config: VerifyConfig, forms: Sequence[ResultForm]) -> Verification:
    """Check the first of the result's forms that can be run. It raises Fault if that differs from the source."""
    outcomes = []
    for group in by_profile(forms):
        try:
            outcomes.append(_first_that_runs(source, config, group))
        except CannotRun as refusal:
            outcomes.append(_source_cannot_run(refusal))
    return over_profiles(outcomes)


def mismatch(fault: Fault, advice: Iterable[str]) -> MismatchError:
    """The error for the user. `advice` is its last lines: where the difference comes from, and what to do."""
    return MismatchError("\n  ".join([*_describe(fault), *advice]))


def _source_cannot_run(refusal: CannotRun) -> Verification:
    if isinstance(refusal, OutOfMemory):
        return Verification("not verified", str(refusal), (MORE_MEMORY,))
    remedy = "If the model needs particular inputs, give them with --verify_inputs."
    detail = f"{SOURCE_CANNOT_RUN}: {refusal}"
    return Verification("not verified", detail, () if refusal.unsupported else (remedy,))


def _first_that_runs(source: Path, config: VerifyConfig, forms: Sequence[ResultForm]) -> Verification:
    obstacles: list[str] = []
    for form in forms:
        try:
            outcome = _check_form(source, config, form, obstacles)
        except ResultCannotRun as refusal:
            if form.must_run and isinstance(refusal.__cause__, OutOfMemory):
                # The source did run, so a wrong result may be the cause too. It must not be written unchecked.
                raise MoError(f"cannot verify the result: {refusal.__cause__}\n  {MORE_MEMORY}") from None
            if form.must_run and not (refusal.unsupported and _may_lack_kernels(config)):
                raise Fault(f"it cannot be run, although the source can: {refusal}") from None
            obstacles.append(f"{form.name} cannot be run: {refusal}")
            continue
        for earlier in form.lineage[1:]:  # they allow a tighter tolerance, and show inner tensors and branches
            try:
                second = _check_form(source, config, earlier, [])
            except CannotRun as refusal:
                second = Verification("not verified", f"it cannot be run: {refusal}")
            if second.status == "not verified" and config.has_reduced_precision:
                # The CPU may lack kernels for its types, and the float32 stage has checked the same graph.
                omission = f"the inner tensors of {earlier.name} were not compared: {second.detail}"
                outcome = replace(outcome, notes=(*outcome.notes, omission))
            else:
                outcome = with_second_check(outcome, second, f"{earlier.name} was not checked in full")
        return outcome
    return Verification("not verified", obstacles[-1], tuple(obstacles[:-1]))


def _check_form(source: Path, config: VerifyConfig, form: ResultForm, notes: Sequence[str]) -> Verification:
    """A difference may come from the runtime's int8 kernels, so such a model is checked again without them."""
    try:
        with checking(source, config, form) as check:
            return _outcome(check, config, form, notes)
    except Fault as fault:
        is_deployed = fault.scenario is not None and fault.scenario.is_deployed
        if not is_deployed and saturating_nodes(WeightlessProto.of(source)):
            with (
                contextlib.suppress(Fault, CannotRun),
                checking(source, config, form, avoids_int8_saturation=True) as check,
            ):
                return _outcome(check, config, form, [*notes, _SATURATION])
        raise


def _outcome(check: Check, config: VerifyConfig, form: ResultForm, notes: Sequence[str]) -> Verification:
    outcome = summarize(check.run(), check.judge.comparator, config, form, notes)
    if form.must_run and outcome.status != "not verified":
        return with_doubts(outcome, check.run_as_deployed())
    return outcome


def _may_lack_kernels(config: VerifyConfig) -> bool:
    """Whether the user chose ops, types or an opset that the runtime may lack, so that a refusal is no fault."""
    brings_ops = any(op.schema is None and op.domain != "mo" for op in config.model.graph.walk())
    return config.may_lack_kernels or brings_ops or any(x.dtype for x in config.interface.flags.input)


def _describe(fault: Fault) -> Iterator[str]:
    yield f"the result differs from the source: {fault.text}"
    if fault.scenario is not None:
        tolerance = "" if fault.tolerance is None else f" Tolerance: {fault.tolerance:g}."
        yield f"Inputs: {fault.scenario.label}.{tolerance}"
    if fault.first is not None:
        pair, diff = fault.first
        how = f", by up to {diff.largest:.3g}" if math.isfinite(diff.largest) else f": it {diff.text}"
        yield f"The first tensor that differs is {pair.label.removeprefix('the tensor ')}{how}."
