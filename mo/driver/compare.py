"""`compare`: the check that follows a compile, for any two models."""

from __future__ import annotations

import contextlib
import logging
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from mo.back.staging import refuse_overwriting, refuse_unwritable, staged, writing
from mo.driver.api import one_call, source_of
from mo.driver.compilation import compile_model
from mo.driver.diagnosis import diagnosing_source
from mo.driver.hints import grouped_attentions
from mo.driver.interfaces import Interfaces
from mo.driver.source import as_joined_file, as_onnx_file
from mo.errors import MoError, UsageError
from mo.front.appending import load_joined
from mo.front.sources import load_source
from mo.graph.snapshot_format import is_snapshot
from mo.measure.inputs import BoundaryValues
from mo.measure.onnx_executables import FileExecutable, OnnxExecutable, RenamedExecutable
from mo.measure.runtime import CannotRun
from mo.measure.runtime.onnx_runtime import require_runtime
from mo.measure.samples.reading import check_samples
from mo.measure.weightless import WeightlessProto
from mo.options import Options
from mo.options.recording import recorded_flags
from mo.options.spelling import FROM_PYTHON
from mo.report.census import census_of_proto
from mo.report.record import CompileRecord, total_size, write_report
from mo.transform.extensions import load_extensions
from mo.verify.config import VerifyConfig
from mo.verify.judge import Fault
from mo.verify.outcome import Verification, require_verified, with_doubts_of
from mo.verify.result_form import ResultForm
from mo.verify.tolerances import BY_FLAG, coarsest_in
from mo.verify.value_pairing import pair_by_value
from mo.verify.verdict import mismatch, verify

log = logging.getLogger("mo")

_FLAGS = (
    "append",
    "input",
    "rename",
    "input_shape",
    "dims",
    "trust_dim_names",
    "single_token_steps",
    "extensions",
    "verify_inputs",
    "no_generated_inputs",
    "pixels",
    "encoder",
    "other_decoder",
    "start_ids",
    "precision",
    "tolerance",
    "strict",
    "benchmark",
    "threads",
    "opt_shape",
    "report",
)
_MESSAGES = ("log_level", "silent", "progress")


def compare(
    source: str | os.PathLike[str] | onnx.ModelProto, result: str | os.PathLike[str] | onnx.ModelProto, **flags: Any
) -> Verification:
    """Check that `result` computes what `source` does, whoever made it. MismatchError if it does not."""
    return compared(source, result, flags).verification


def compared(source: object, result: object, flags: dict[str, Any]) -> CompileRecord:
    options, models = Options.parse(**flags), (source_of(source), source_of(result))
    _check_flags(options, [model for model in models if isinstance(model, Path)] + options.appended_paths)
    require_runtime("comparing")
    with one_call(flags, options), contextlib.ExitStack() as files:
        definitions = (
            load_extensions(options.extensions).definitions
            if any(map(is_snapshot, [*models, *options.appended_paths]))
            else {}
        )
        try:
            junctions = load_joined(models[0], options)[1] if options.append else []
            forms = as_joined_file(models[0], junctions, definitions, None), as_onnx_file(models[1], definitions, None)
            paths = list(map(files.enter_context, forms))
        except CannotRun as refusal:
            raise MoError(f"cannot compare the models: {refusal}") from None
        report = options.report and files.enter_context(staged(options.report, [], "--report"))
        run = _run(paths[0], paths[1], [_name_of(models[0], "first"), _name_of(models[1], "second")], options)
        run.source = models[0]
        run.compared_with = str(models[1]) if isinstance(models[1], Path) else FROM_PYTHON
        run.flags = recorded_flags(options)
        if options.strict:
            require_verified(run.verification)
        if report and options.report:
            with writing(options.report, "--report"):
                write_report(run, report)
    return run


def _check_flags(options: Options, models: list[Path]) -> None:
    for name in Options.flags():
        if name not in (*_FLAGS, *_MESSAGES) and getattr(options, name) != getattr(Options(), name):
            taken = ", ".join(f"--{each}" for each in _FLAGS)
            raise UsageError(f"--compare compiles nothing, so leave out --{name}\n  It takes {taken}.")
    if options.opt_shape and not options.benchmark:
        raise UsageError("with --compare, --opt_shape gives the sizes to time\n  Add --benchmark, or leave it out.")
    if any(spec.dtype or spec.value for spec in options.input):
        raise UsageError("with --compare, --input gives only shapes\n  Give values with --verify_inputs.")
    if options.verify_inputs is not None:
        check_samples(options.verify_inputs)
    if options.report is not None:
        refuse_overwriting(options.report, [*models, *options.sample_paths])
        refuse_unwritable(options.report, "--report")


def _name_of(model: Path | onnx.ModelProto, ordinal: str) -> str:
    return f"'{model}'" if isinstance(model, Path) else f"the {ordinal} model"


@contextlib.contextmanager
def _naming(model: str) -> Iterator[None]:
    """Errors speak of "the model", and here there are two."""
    try:
        yield
    except MoError as error:
        if error.exit_status != MoError.exit_status or model in str(error):
            raise
        raise MoError(f"in {model}: {error}") from error


def _advice(fault: Fault, source: Path, result: Path, config: VerifyConfig, form: ResultForm) -> Iterator[str]:
    """The result's types never widen the tolerance, so the user has to say that a copy in 16 bits is meant."""
    in_result = coarsest_in(WeightlessProto.of(result))
    if fault.tolerance is not None and fault.tolerance < in_result.tolerance and in_result.has_sixteen_bits:
        flag = next(name for name, precision in BY_FLAG.items() if precision.tolerance == in_result.tolerance)
        with contextlib.suppress(Fault):
            verify(source, replace(config, precision=BY_FLAG[flag]), [form])
            yield f"The result has {flag} tensors. To allow for their rounding, give --precision {flag}."
            return
    if fault.some_tolerance_accepts:
        yield "If that is acceptable, give a --tolerance."


def _run(source: Path, result: Path, names: list[str], options: Options) -> CompileRecord:
    log.info("reading both models")
    start, sides = time.perf_counter(), f"The source is {names[0]}, and the result is {names[1]}."
    allowed = BY_FLAG[options.precision]
    # Here --precision sets a tolerance and casts nothing, and `source` already holds the models of --append.
    options = replace(options, precision="fp32", append=())
    with _naming(names[0]), diagnosing_source(source):
        theirs = load_source(source, options)
    interface = Interfaces(theirs.graph, sides)
    with _naming(names[1]), diagnosing_source(result):
        context = compile_model(result, options, alter=lambda _: interface.plan())
    theirs.definitions = context.model.definitions  # which say what ranges the ops of extensions take
    for op in grouped_attentions(context.model.graph):
        match op.inputs[0].shape, op.inputs[3].shape:
            case (batch, tokens, _), (_, _, past, _):
                context.assume_single_token_steps(batch, tokens, past)
    candidate = VerifyConfig(
        context.model,
        retyped_ports=interface.retyped_ports(context.model.graph),
        may_lack_kernels=True,
        is_third_party=True,
        tolerance=options.tolerance,
        samples=context.options.verify_inputs,
        boundary_values=BoundaryValues.of(theirs.graph, keeps_float64=not allowed.has_sixteen_bits),
        generates_inputs=not options.no_generated_inputs,
        precision=allowed,
    )
    executable: OnnxExecutable = FileExecutable(result, context.model.definitions)
    if new_names := context.interface.new_names:
        executable = RenamedExecutable(executable, new_names)
    candidate = replace(candidate, paired_names=pair_by_value(source, candidate, executable))
    form = ResultForm(names[1], executable, must_run=True)
    try:
        found = verify(source, candidate, [form])
    except Fault as fault:
        raise mismatch(fault, [sides, *_advice(fault, source, result, candidate, form)]) from None
    found = with_doubts_of(
        Verification("partly verified", "", tuple(interface.doubts)) if interface.doubts else found, found
    )
    found = replace(
        found.renamed(new_names), notes=(*found.notes, *interface.notes), seconds=time.perf_counter() - start
    )
    censuses = [
        census_of_proto(WeightlessProto.of(path).proto, total_size(model.files))
        for path, model in ((source, theirs), (result, context.model))
    ]
    record = CompileRecord(source, context, found, None, read=censuses[0], written=censuses[1])
    if options.benchmark:
        from mo.driver.benchmark import benchmark

        try:
            record.benchmark = benchmark(source, context, candidate, form)
        except CannotRun as refusal:
            log.warning("--benchmark timed nothing: %s", refusal)
    return record
