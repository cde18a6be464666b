"""Which samples --quantize calibrates and measures on."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator

from mo.errors import MORE_MEMORY, MoError, UsageError
from mo.graph import Graph
from mo.measure.dataset import CalibrationDataset, GeneratedDataset
from mo.measure.graph_copy import GraphCopy
from mo.measure.runtime import CannotRun, OutOfMemory
from mo.measure.runtime.onnx_runtime import require_runtime
from mo.measure.sample import Sample
from mo.measure.samples.calibration_data import calibration_samples
from mo.measure.samples.splitting import required_inputs
from mo.quantize.batches import BatchTest
from mo.transform import Context

_MOST_GENERATED = 4


def choose_dataset(context: Context, reference: GraphCopy) -> CalibrationDataset:
    """Only --calibration_data sets ranges and weights. Without it, other samples still serve to measure the error."""
    options = context.options
    read = functools.partial(calibration_samples, graph=context.model.graph, is_batch=BatchTest(context))
    if options.calibration_data is not None:
        require_runtime("calibrating")
        dataset = CalibrationDataset.split(functools.partial(read, options.calibration_data), reference)
        _refuse_all_zeros(dataset, context.model.graph)
        return dataset
    if options.verify_inputs is not None:
        read_given = functools.partial(read, options.verify_inputs, flag="--verify_inputs")
        return CalibrationDataset.all_held_out(read_given, reference)
    if read_sampled := _sampled_text(context):
        return CalibrationDataset.all_held_out(read_sampled, reference, is_sampled=True)
    if options.min_snr is not None:
        raise UsageError("--min_snr needs real inputs to measure on\n  Add --calibration_data.")
    generated = _generated_samples(context)
    return CalibrationDataset.all_held_out(lambda: generated, reference, is_generated=True)


def _refuse_all_zeros(dataset: CalibrationDataset, graph: Graph) -> None:
    zeros = dataset.all_zero_inputs()
    if zeros and all(data.name in zeros for data in required_inputs(graph)):
        raise UsageError(
            "--calibration_data holds nothing but zeros, and ranges from those would ruin the model\n"
            "  Give some dozens of real inputs."
        )


def _sampled_text(context: Context) -> Callable[[], Iterator[Sample]] | None:
    from mo.measure.text.language_model import LanguageModel

    language_model = context.results.get(LanguageModel)
    return language_model.sampled_text(context.model.graph) if language_model else None


def _generated_samples(context: Context) -> list[Sample]:
    """The list is empty if the model cannot be run. It can be quantized all the same."""
    try:
        with GraphCopy(context).executable() as executable:
            runs = GeneratedDataset.for_compile(context).ordinary_runs(executable.run)
            return [Sample("generated inputs", sample.feed) for sample, _ in itertools.islice(runs, _MOST_GENERATED)]
    except (CannotRun, MoError):
        return []


@contextlib.contextmanager
def explaining_runtime_failures() -> Iterator[None]:
    try:
        yield
    except OutOfMemory as refusal:
        raise MoError(f"cannot quantize the model: {refusal}\n  {MORE_MEMORY}") from refusal
    except CannotRun as refusal:
        raise MoError(
            f"quantizing measures the model on ONNX Runtime, which cannot run it: {refusal}\n"
            "  If one op is the cause, cut the model before it with --output."
        ) from refusal
