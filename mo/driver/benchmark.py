"""--benchmark: the source and the result, timed in turns on the runtime as users load it."""

from __future__ import annotations

import contextlib
import itertools
import logging
import time
from pathlib import Path

from mo.back.target import target_of
from mo.driver.against_source import config_for
from mo.driver.source import as_joined_file
from mo.measure.executable import Executable
from mo.measure.inputs import BoundaryValues
from mo.measure.onnx_executables import FileExecutable, OnnxExecutable, ProtoExecutable
from mo.measure.runtime import CannotRun, Values
from mo.measure.sample import describe
from mo.measure.timing import Comparison, Workload, comparisons
from mo.measure.timing_inputs import feeds_to_time
from mo.report.latency import Benchmark
from mo.report.record import CompileRecord
from mo.transform import Context
from mo.verify.config import VerifyConfig
from mo.verify.reference import Reference
from mo.verify.result_form import ResultForm

log = logging.getLogger("mo")

_MOST_LOADS = 6
_SECONDS_PER_SIZE = 5  # after which there is no further load


def benchmark_compile(record: CompileRecord, written: Path | None) -> Benchmark | None:
    """None, with a warning, if there is nothing that can be timed here."""
    context = record.context
    # Any other form only stands for what the user gets, and its time would mean nothing.
    forms = [form for form in target_of(context).forms_to_verify(context, written) if form.must_run]
    if not forms:
        context.warn("--benchmark timed nothing, as the result cannot be run here; an engine needs its GPU")
        return None
    try:
        with _source_file(record) as source:
            return benchmark(source, context, config_for(context, BoundaryValues()), forms[0])
    except CannotRun as refusal:
        context.warn(f"--benchmark timed nothing: {refusal}")
        return None


def benchmark(source: Path, context: Context, config: VerifyConfig, form: ResultForm) -> Benchmark:
    """What mo has put into the result, such as preprocessing, counts for the result alone. It may raise CannotRun."""
    log.info("benchmarking")
    threads = context.options.threads
    result = form.executable.for_timing(threads)
    ranges = form.input_ranges if form.input_ranges.shapes else None
    with result:
        feeds = feeds_to_time(context, result.run, ranges)
        kernel_seconds = result.kernel_times(feeds[0])
    with contextlib.closing(Reference(source, config)) as reference:
        original = _source_executable(source, reference, context).for_timing(threads)

        def timed(feed: Values) -> tuple[str, Comparison]:
            return describe(feed), _compared(Workload(original, reference.source_feeds(feed)), Workload(result, [feed]))

        sizes = [timed(feeds[0])]
        for feed in feeds[1:]:
            with contextlib.suppress(CannotRun):  # the source need not take the ends of the result's ranges
                sizes.append(timed(feed))
    return Benchmark(threads, sizes, kernel_seconds, is_on_gpu=not isinstance(result, OnnxExecutable))


def time_against_source(record: CompileRecord, result: Executable, feed: Values) -> Comparison:
    """A quick figure, from one feed and one load of each. It may raise CannotRun."""
    context = record.context
    threads = context.options.threads
    config = config_for(context, BoundaryValues())
    with _source_file(record) as source, contextlib.closing(Reference(source, config)) as reference:
        original = Workload(
            _source_executable(source, reference, context).for_timing(threads), reference.source_feeds(feed)
        )
        return next(comparisons(original, Workload(result.for_timing(threads), [feed])))


def _source_file(record: CompileRecord) -> contextlib.AbstractContextManager[Path]:
    context = record.context
    return as_joined_file(record.source, context.interface.junctions, context.model.definitions, context.options.opset)


def _source_executable(source: Path, reference: Reference, context: Context) -> Executable:
    """The file itself, unless it has to be cut or given other input shapes first."""
    options = context.options
    if (
        options.cuts
        or context.model.renamed_outputs
        or options.input_shape
        or options.dims
        or options.batch is not None
    ):
        return ProtoExecutable(reference.model, context.model.definitions)
    return FileExecutable(source, context.model.definitions)


def _compared(source: Workload, result: Workload) -> Comparison:
    deadline = time.monotonic() + _SECONDS_PER_SIZE
    for found in itertools.islice(comparisons(source, result), _MOST_LOADS):
        if time.monotonic() > deadline:
            return found
    return found
