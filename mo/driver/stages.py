"""From a finished compile to its verdict: what the verifier is told, and what it compares the result with."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import onnx

from mo.backends import Backend
from mo.driver.blame import Blame
from mo.driver.compilation import Compilation, lowered_snapshot
from mo.errors import MoError
from mo.graph.snapshot_format import is_snapshot
from mo.measure.inputs import BoundaryValues
from mo.measure.runtime import CannotRun
from mo.options import Options
from mo.quantize import plan_of
from mo.transform import Context
from mo.verify.config import Differences, VerifyConfig
from mo.verify.outcome import Verification, with_doubts_of
from mo.verify.result_form import ResultForm, before_the_cast, written
from mo.verify.verdict import verify


def verify_result(
    compilation: Compilation, backend: Backend, file: Path | None, landmarks: BoundaryValues
) -> Verification:
    """`file` is what `backend` wrote, if anything. MismatchError if the result is wrong."""
    context, subjects = backend.context, list(backend.subjects(file))
    candidate, unquantized = _candidate(context, landmarks), compilation.with_options(quantize=None)
    # Both flags change the outputs on purpose, which would hide a faulty transform. The rest is checked without them.
    if (plan := plan_of(context)) is not None and not plan.changes_nothing:
        from mo.verify.quantized import with_quantizing

        in_floats = unquantized.with_options(opset=context.options.opset)
        floats = verify_result(in_floats, type(backend)(in_floats.run()), None, landmarks)
        return with_quantizing(floats, plan, candidate, subjects)
    if context.options.nms is not None:
        from mo.verify.detector import with_suppression

        plain = unquantized.with_options(nms=None, narrow_io=(), narrow_type=None)
        raw = verify_result(plain, other := type(backend)(plain.run()), None, landmarks)
        return with_suppression(raw, other.context, list(other.subjects(None)), context, subjects)
    if context.approximations:
        return _with_approximations(unquantized, backend, subjects, landmarks)

    @functools.cache
    def is_right_in_full() -> bool:
        if context.options.precision == "fp32":
            return False
        in_full = unquantized.with_options(precision="fp32", narrow_io=(), narrow_type=None)
        return verify_result(in_full, type(backend)(in_full.run()), None, landmarks).status == "verified"

    return _against_source(unquantized, replace(candidate, is_right_in_full=is_right_in_full), subjects)


def _with_approximations(
    compilation: Compilation, backend: Backend, subjects: Sequence[ResultForm], landmarks: BoundaryValues
) -> Verification:
    """Transforms that approximate on purpose would hide a faulty one too, so the rest is checked without them."""
    from mo.verify.approximated import with_approximations

    names = backend.context.approximations
    exact = compilation.with_options(disable=(*compilation.options.disable, *names), explain=(), dump_after=())
    try:
        other = type(backend)(exact.run())
    except MoError as refusal:
        reason = str(refusal).partition("\n")[0]
        return Verification("not verified", f"the model does not compile without {', '.join(names)}: {reason}")
    strict = verify_result(exact, other, None, landmarks)
    return with_approximations(strict, other.context, list(other.subjects(None)), backend.context, subjects)


def _against_source(compilation: Compilation, candidate: VerifyConfig, subjects: list[ResultForm]) -> Verification:
    blame = Blame(compilation)
    if (precision := compilation.options.precision) != "fp32":
        in_full = compilation.with_options(precision="fp32")
        subjects.append(before_the_cast(in_full.run, precision))
        blame = Blame(compilation, otherwise=Blame(in_full))
    with contextlib.ExitStack() as files:
        try:
            source = files.enter_context(as_onnx(compilation.source, compilation.options))
        except (MoError, CannotRun) as refusal:
            return Verification("not verified", f"the source snapshot cannot be run: {refusal}".partition("\n")[0])
        outcome = verify(source, candidate, subjects, blame)
    if candidate.model.new_outputs:
        return _with_new_outputs(outcome, _after_the_front(compilation, candidate, subjects), candidate)
    if candidate.differences.is_batched_by_sample or compilation.options.batch not in (None, 1):
        # The source ran one sample at a time, and so could not be cut where the result is.
        as_graph = [replace(subjects[0].stages[-1], profile=None)]
        return with_doubts_of(_after_the_front(compilation, candidate, as_graph) or outcome, outcome)
    return outcome


def _candidate(context: Context, landmarks: BoundaryValues) -> VerifyConfig:
    model, options = context.model, context.options
    return VerifyConfig(
        model,
        Differences(options, model.new_outputs, context.interface.is_batched_by_sample, context.interface.frame),
        context.interface.retyped_ports,
        options.opset,
        is_cast_to_fp16=options.precision == "fp16",
        is_rounded=options.precision != "fp32" or options.compress_to_fp16,
        has_other_ops=bool(options.opset or options.enable or options.precision != "fp32" or options.compress_to_fp16),
        tolerance=options.tolerance,
        landmarks=landmarks,
        samples=options.verify_inputs,
    )


def as_onnx(source: Path | onnx.ModelProto, options: Options) -> AbstractContextManager[Path | onnx.ModelProto]:
    if not is_snapshot(source):
        return contextlib.nullcontext(source)
    try:
        return written(lowered_snapshot(source, options))
    except MoError:  # a dump may hold ops that only the opset of its compile has
        return written(lowered_snapshot(source, options, options.opset))


def _after_the_front(
    compilation: Compilation, candidate: VerifyConfig, subjects: Sequence[ResultForm]
) -> Verification | None:
    """Compare with the graph as the front phase left it, if that can be done."""
    compilation = replace(compilation, trusts_front=True)
    plain = compilation.with_options(backend="onnx", precision="fp32", compress_to_fp16=False)
    with contextlib.ExitStack() as files:
        try:
            baseline = plain.run(plain.unoptimized)
            if baseline.model.new_outputs != candidate.model.new_outputs:  # a later phase changed them
                return None
            path = files.enter_context(written(baseline))
        except (MoError, CannotRun):
            return None
        # The baseline already has the result's inputs and outputs, so the flags that made them must not apply twice.
        found = verify(path, replace(candidate, differences=Differences()), subjects, Blame(compilation))
    return None if found.status == "not verified" else found


def _with_new_outputs(first: Verification, second: Verification | None, candidate: VerifyConfig) -> Verification:
    """Outputs that the front phase made on purpose are not in the source, so the `second` check says more."""
    if second is None:
        return first
    trusted = "is new or changed on purpose, so what makes it was taken on trust"
    return replace(
        second,
        status="partly verified",
        detail=f"{second.detail} as the config or an extension rewrote it",
        notes=(*(f"output '{name}' {trusted}" for name in candidate.model.new_outputs), *second.notes),
    )
