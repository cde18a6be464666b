"""`convert_model`, which is also what the command runs."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx

from mo.back.companions import check_companion
from mo.back.staging import staged, writing
from mo.back.target import target_of
from mo.back.targets import target_named
from mo.driver.compilation import Compilation
from mo.driver.diagnosis import diagnosing_source
from mo.driver.hints import attention_hint
from mo.driver.outputs import checked_output, default_output
from mo.errors import MORE_MEMORY, MismatchError, MoError, UsageError
from mo.graph import Graph
from mo.measure.runtime.child import free_unloaded
from mo.measure.runtime.onnx_runtime import require_runtime, start_runtime
from mo.options import Options
from mo.options.backends import BACKEND_BY_ENDING, base_backend
from mo.options.recording import record_in_metadata, recorded_flags
from mo.options.sample_data import SAMPLE_FLAGS
from mo.report.costs import flops
from mo.report.record import CompileRecord, record_of, write_report
from mo.transform import Context, Transform
from mo.verify.outcome import Verification, require_verified

if TYPE_CHECKING:
    from mo.measure.inputs import BoundaryValues

log = logging.getLogger("mo")


class Result:
    """A compiled model. It reads its weights from the source's files, which must stay as they are while it is used."""

    def __init__(self, record: CompileRecord) -> None:
        self._record, self._target = record, target_of(record.context)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model in its back end's format. The file appears whole or not at all."""
        own = self._record.context.options.backend
        if (other := BACKEND_BY_ENDING.get(Path(path).suffix.lower(), own)) not in (own, base_backend(own)):
            raise UsageError(
                f'this result is for {own}, and cannot be saved as {path}\n  Compile with backend="{other}".'
            )
        output, context = Path(path), self._record.context
        with staged(output, context.model.files) as temporary:
            self._target.write(self._target.as_written(context), temporary)
            check_companion(temporary, output, context.model.files, log.warning)

    def to_proto(self) -> onnx.ModelProto:
        """The model in memory, weights and all."""
        return self._target.to_proto(self._target.as_written(self._record.context))

    @property
    def network(self) -> Any:
        """TensorRT's live INetworkDefinition, which keeps its weights alive. `save` builds it with your edits."""
        from mo.back.tensorrt.target import TensorRTTarget

        if not isinstance(self._target, TensorRTTarget):
            raise UsageError('only a result for TensorRT has a network\n  Compile with backend="tensorrt".')
        return self._target.network(self._record.context).network

    @property
    def verification(self) -> Verification:
        """What was checked against the source, and what was not."""
        return self._record.verification

    @functools.cached_property
    def report(self) -> dict[str, Any]:
        """What was done: the content of `--report out.json`."""
        return record_of(self._record)


def convert_model(input_model: str | os.PathLike[str] | onnx.ModelProto, **flags: Any) -> Result:
    """Compile and verify a model. `flags` are those of the command, without their dashes.

    Files are written only if `output_dir` or `model_name` is given. Every failure is a MoError.
    """
    return convert(input_model, flags)


def convert(input_model: object, flags: dict[str, Any], owns_process: bool = False) -> Result:
    """`convert_model`, for the command too. That owns its process, and so may build an engine in a fork."""
    options = Options.parse(**flags)
    with one_call(flags, options, owns_process), diagnosing_source(source := source_of(input_model)):
        return _convert(Compilation(source, options), owns_process)


@contextlib.contextmanager
def one_call(flags: dict[str, Any], options: Options, owns_process: bool = False) -> Iterator[None]:
    """Leaves the caller's logging as it was, and no model in the runtime."""
    level = log.level
    if flags.get("log_level"):
        log.setLevel(getattr(logging, options.log_level) or logging.DEBUG)
    try:
        yield
    except MemoryError as error:
        raise MoError(f"there is not enough memory\n  {MORE_MEMORY}") from error
    finally:
        log.setLevel(level)
        if not owns_process:  # which is about to end
            free_unloaded()


def _convert(compilation: Compilation, owns_process: bool) -> Result:
    """Compile, write to a staging folder, verify what was written, and only then move it into place."""
    start = time.perf_counter()
    source, options = compilation.source, compilation.options
    output = checked_output(source, options)
    target_named(options.backend).require_packages()
    if options.benchmark:
        require_runtime("benchmarking")
    if options.verifies:
        start_runtime()
    if options.verify_inputs is not None:
        from mo.measure.samples.reading import check_samples

        check_samples(options.verify_inputs)  # a bad file is refused before the long work
    if options.tune and options.timing_cache:
        from mo.tune.cache import read_cache

        read_cache(options.timing_cache)  # likewise, as tuning comes after quantizing

    log.info("reading and transforming")
    as_read = _SourceNotes(options)
    context = _compiled(compilation, as_read.take)
    record_in_metadata(context.model.header, options)
    if options.tune and options.timing_cache:
        _update_timing_cache(context, options.timing_cache)
    for name in options.ignored:
        other_use = {"opt_shape": ", and for --tune and --benchmark", "timing_cache": ", and for --tune"}.get(name, "")
        context.warn(f"--{name} does nothing here: it is for engines, as with -o NAME.engine{other_use}")
    skipped = Verification("not verified", f"{'--dry_run' if options.dry_run else '--no_verify'} was given")
    record = CompileRecord(source, context, skipped, output, source_flops=as_read.flops, hint=attention_hint(context))
    record.flags = recorded_flags(options)

    with contextlib.ExitStack() as staging:
        # Both are staged before either moves, so that a failure of one leaves neither.
        staged_report = options.report and staging.enter_context(
            staged(options.report, context.model.files, "--report")
        )
        staged_output = output and staging.enter_context(staged(output, context.model.files))
        try:
            _write(record, staged_output, may_fork=owns_process)
            record.seconds = time.perf_counter() - start
            if options.verifies:
                assert as_read.boundary_values is not None
                record.verification = _verified(compilation, context, staged_output, as_read.boundary_values)
            if options.verifies and options.quantize and context.target.runs_on_onnx_runtime:
                from mo.driver.quantized_run import inspect_quantized_result

                inspect_quantized_result(record, staged_output)
            if options.benchmark:
                from mo.driver.benchmark import benchmark_compile

                record.benchmark = benchmark_compile(record, staged_output)
        finally:
            for warning in context.warnings:
                log.warning("%s", warning)
        if staged_report and options.report:
            with writing(options.report, "--report"):
                write_report(record, staged_report)
    return Result(record)


def _update_timing_cache(context: Context, path: Path) -> None:
    """It is read again, since another compile may have added to it meanwhile."""
    from mo.quantize.result import TunedForms
    from mo.tune.cache import cache_text, read_cache
    from mo.tune.result import TuningResult

    results = context.results.get(TuningResult), context.results.get(TunedForms)
    timed = [each for each in results if each is not None and not each.is_from_cache]
    if not timed:
        return
    decisions = read_cache(path) | {each.cache_key: each.decision for each in timed if each.cache_key is not None}
    with staged(path, context.model.files, "--timing_cache") as temporary:
        temporary.write_text(cache_text(decisions), encoding="utf-8")


def _write(record: CompileRecord, staged_output: Path | None, may_fork: bool) -> None:
    context, target = record.context, target_of(record.context)
    if record.output is None or staged_output is None:
        target.prepare(context)
        return
    log.info("writing %s", record.output)
    target.write(target.as_written(context), staged_output, may_fork)
    check_companion(staged_output, record.output, context.model.files, context.warn)
    record.take_census(staged_output)


class _SourceNotes:
    """What the report and the verifier must know of the graph before any transform changes it."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.flops: int | str | None = None
        self.boundary_values: BoundaryValues | None = None

    def take(self, graph: Graph) -> None:
        self.flops = flops(graph)
        options = self._options
        if options.verifies:
            from mo.measure.inputs import BoundaryValues

            is_retyped = options.precision != "fp32" or options.converts_to_float32
            keeps_float64 = target_named(options.backend).writes_onnx and not is_retyped
            self.boundary_values = BoundaryValues.of(graph, keeps_float64)


def _verified(
    compilation: Compilation, context: Context, written: Path | None, boundary_values: BoundaryValues
) -> Verification:
    from mo.driver.stages import verify_result  # the verifier is a tenth of the start-up, which --no_verify saves
    from mo.verify.reference.joining import CONVERT_FIRST

    start = time.perf_counter()
    compilation = dataclasses.replace(compilation, choices=context.sites.choices)  # compiling again times nothing
    compilation = compilation.with_options(rename=())  # an earlier stage may lack the outputs that it names
    # Nor does it fill in the inputs that the data lacks once more.
    compilation = compilation.with_options(**{flag: getattr(context.options, flag) for flag in SAMPLE_FLAGS})
    try:
        outcome = verify_result(compilation, context, written, boundary_values)
    except MismatchError as error:
        if opsets := [each.common_opset for each in context.interface.junctions if each.common_opset]:
            doubt = "For this check, onnx's version converter brought the models to one opset, and it may be at fault."
            raise MismatchError(f"{error}\n  {doubt}\n  {CONVERT_FIRST.format(max(opsets))}") from None
        raise
    except OSError as error:  # which would be taken for a failure to write the result
        raise MoError(
            f"cannot verify the result: {error}\n  Temporary files go to TMPDIR. Free some space, or give --no_verify."
        ) from error
    if context.options.strict:
        require_verified(outcome)
    return dataclasses.replace(outcome.renamed(context.interface.new_names), seconds=time.perf_counter() - start)


def _compiled(compilation: Compilation, after_reading: Callable[[Graph], None] | None) -> Context:
    if not compilation.options.dump_after:
        return compilation.run(after_step=_log_step, after_reading=after_reading)
    from mo.driver.dumps import Dumps

    dumps = Dumps(default_output(compilation.source, compilation.options), compilation.options.dump_after)

    def after_step(step: Sequence[Transform], context: Context) -> None:
        _log_step(step, context)
        dumps.after_step(step, context)

    context = compilation.run(after_step=after_step, after_reading=after_reading)
    dumps.finish(context)
    return context


def source_of(input_model: object) -> Path | onnx.ModelProto:
    if isinstance(input_model, onnx.ModelProto):
        return input_model
    if not isinstance(input_model, str | os.PathLike):
        raise UsageError(f"the model must be a path or an onnx.ModelProto, not a {type(input_model).__name__}")
    return Path(input_model)


def _log_step(step: Sequence[Transform], context: Context) -> None:
    log.debug("finished %s", ", ".join(each.name for each in step))
