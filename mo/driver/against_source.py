"""Checking one compile against the source, tensor by tensor."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mo.driver.blame import blame
from mo.driver.compilation import Compilation
from mo.errors import MoError
from mo.graph import Model
from mo.measure.inputs import BoundaryValues
from mo.measure.onnx_executables import temporary_onnx
from mo.measure.runtime import CannotRun
from mo.transform import Context
from mo.verify.config import IntendedChanges, VerifyConfig
from mo.verify.judge import Fault
from mo.verify.outcome import Verification, with_second_check
from mo.verify.reference import Reference
from mo.verify.result_form import ResultForm, by_profile
from mo.verify.tolerances import BY_FLAG, FP16, FP32
from mo.verify.verdict import SOURCE_CANNOT_RUN, mismatch, verify


def config_for(context: Context, boundary_values: BoundaryValues) -> VerifyConfig:
    model, options, interface = context.model, context.options, context.interface
    has_reduced_precision = options.precision != "fp32" or options.compress_to_fp16
    flags = options
    if any("*" in entry for entry in options.output):  # only then is the compiler believed about what was asked for
        flags = replace(options, output=interface.output_entries)
    return VerifyConfig(
        model,
        IntendedChanges(
            flags, model.new_outputs, interface.is_batched_by_sample, interface.frame, model.renamed_outputs
        ),
        interface.retyped_ports,
        options.opset,
        is_cast_to_fp16=options.precision == "fp16",
        has_reduced_precision=has_reduced_precision,
        may_lack_kernels=bool(options.opset or options.enable or has_reduced_precision),
        tolerance=options.tolerance,
        boundary_values=boundary_values,
        samples=options.verify_inputs,
        generates_inputs=not options.no_generated_inputs,
        precision=BY_FLAG[options.precision].coarser(FP16 if options.compress_to_fp16 else FP32),
        expands_fused_ops=options.standard_ops or not context.target.runs_on_onnx_runtime,
    )


def check_against_source(
    source: Path, compilation: Compilation, config: VerifyConfig, forms: Sequence[ResultForm]
) -> Verification:
    """MismatchError, which names the transform at fault, if the result differs."""
    outcome = _verify_or_blame(source, compilation, config, forms)
    if config.model.new_outputs:
        return _with_new_outputs_checked(outcome, compilation, config, forms)
    if config.interface.is_batched_by_sample or compilation.options.batch not in (None, 1):
        return _with_inner_tensors_checked(outcome, compilation, config, forms)
    return outcome


def _with_new_outputs_checked(
    outcome: Verification, compilation: Compilation, config: VerifyConfig, forms: Sequence[ResultForm]
) -> Verification:
    """The source has nothing to compare new outputs with, so a check against the front phase's graph says more."""
    second = _check_against_front_phase(compilation, config, forms)
    if second.status == "not verified":
        return with_second_check(outcome, second, "the new outputs were not compared before and after optimizing")
    trusted = "is new or changed on purpose, so what makes it was taken on trust"
    return replace(
        second,
        status="partly verified",
        detail=f"{second.detail} as the config or an extension rewrote it",
        notes=(*(f"output '{name}' {trusted}" for name in config.model.new_outputs), *second.notes),
    )


def _with_inner_tensors_checked(
    outcome: Verification, compilation: Compilation, config: VerifyConfig, forms: Sequence[ResultForm]
) -> Verification:
    """Under --batch the source ran one sample at a time, so its inner tensors did not have the result's shapes."""
    graphs = [group[0].lineage[-1] for group in by_profile(forms)]
    second = _check_against_front_phase(compilation, config, graphs)
    if second.status == "not verified" and config.has_reduced_precision:  # the float32 stage answers for them
        return outcome
    return with_second_check(outcome, second, "inner tensors were not compared")


def _verify_or_blame(
    source: Path, compilation: Compilation, config: VerifyConfig, forms: Sequence[ResultForm]
) -> Verification:
    try:
        return verify(source, config, forms)
    except Fault as fault:
        if refusal := _batch_refusal(source, config, forms):
            raise refusal from None
        raise mismatch(fault, blame(compilation, source, config, fault)) from None


def _batch_refusal(source: Path, config: VerifyConfig, forms: Sequence[ResultForm]) -> MoError | None:
    """Under --batch, the source runs one sample at a time. On a whole batch, it may itself mix them or fail."""
    interface = config.interface
    if interface.flags.batch in (None, 1) or interface.is_batched_by_sample:
        return None
    with contextlib.closing(Reference(source, config)) as reference:
        if not reference.splits_batch:
            return None
    unsplit = replace(interface, flags=replace(interface.flags, batch=None))
    try:
        outcome = verify(source, replace(config, interface=unsplit), forms)
    except Fault:
        return None
    if outcome.status != "not verified":
        return MoError(
            "the batch cannot change: the source itself gives a sample other results in a batch than alone\n"
            "  If that is meant, give the sizes with --input in place of --batch."
        )
    if outcome.detail.startswith(SOURCE_CANNOT_RUN):
        return MoError(
            f"the model cannot take --batch {interface.flags.batch}: on such a batch, {outcome.detail}\n"
            "  Export it with the batch that you need."
        )
    return None


def _check_against_front_phase(
    compilation: Compilation, config: VerifyConfig, forms: Sequence[ResultForm]
) -> Verification:
    """Compare with the graph as the front phase left it, which has the result's inputs and outputs but is unoptimized.

    With `trusts_front`, the front transforms of extensions and the config run in that graph too, and are never blamed.
    """
    compilation = replace(compilation, trusts_front=True)
    # --explain and --dump_after may name a pass of the real target, and would then refuse this compile.
    plain = compilation.with_options(
        backend="onnx", precision="fp32", compress_to_fp16=False, explain=(), dump_after=()
    )
    with contextlib.ExitStack() as files:
        try:
            baseline = plain.run(plain.unoptimized)
            if _changes_to_outputs(baseline.model) != _changes_to_outputs(config.model):
                return Verification("not verified", "a transform after the front phase changed the outputs")
            file = files.enter_context(temporary_onnx(baseline.model, baseline.options.opset))
        except (MoError, CannotRun) as refusal:
            reason = str(refusal).partition("\n")[0]
            return Verification("not verified", f"the unoptimized graph cannot be written: {reason}")
        # The baseline already has the result's inputs and outputs, so the flags that made them must not apply twice.
        # It also relies on what mo inferred of the dims, so only the source can show whether that is true.
        config = replace(config, interface=IntendedChanges(), tests_facts=False)
        return _verify_or_blame(file, compilation, config, forms)


def _changes_to_outputs(model: Model) -> tuple[object, ...]:
    return model.new_outputs, model.renamed_outputs
