"""From a finished compile to its verdict.

Some flags change the outputs on purpose, and a tolerance that is wide enough for them would hide a faulty transform. So
the model is compiled again without them, one at a time, and each stage is checked in its own way:

    source ═ exact ≈ reduced precision ≈ approximated ≈ with --nms ≈ quantized

A compile without such flags has the exact stage alone, so the others import their checks when they run.
"""

from __future__ import annotations

import abc
import contextlib
import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mo.back.target import target_of
from mo.driver.against_source import check_against_source, config_for
from mo.driver.compilation import Compilation
from mo.driver.source import Source, as_joined_file
from mo.errors import MoError
from mo.measure.any_target import AnyTargetExecutable
from mo.measure.inputs import BoundaryValues
from mo.measure.runtime import CannotRun
from mo.measure.runtime.onnx_runtime import require_runtime
from mo.measure.samples.reading import read_samples
from mo.options.sample_data import SampleData
from mo.precision.measuring import UnmeasuredPrecision
from mo.transform import Context
from mo.verify.config import VerifyConfig
from mo.verify.outcome import Verification, with_doubts, with_doubts_of
from mo.verify.result_form import ResultForm
from mo.verify.stage_check import allowed_precision

if TYPE_CHECKING:
    from mo.quantize.result import QuantizationResult

_MOST_SAMPLES = 16  # of the calibration data, on which the error of 16-bit arithmetic is measured


def verify_result(
    compilation: Compilation, context: Context, file: Path | None, boundary_values: BoundaryValues
) -> Verification:
    """`context` is what `compilation` gave, and `file` what was written of it. MismatchError if the result is wrong."""
    try:
        require_runtime("verifying")
    except MoError as absence:
        return Verification("not verified", str(absence))
    with contextlib.ExitStack() as files:
        try:
            source_file = as_joined_file(
                compilation.source, context.interface.junctions, context.model.definitions, context.options.opset
            )
            source = Source(files.enter_context(source_file), boundary_values)
        except CannotRun as refusal:
            return Verification("not verified", f"the source cannot be run: {refusal}")
        stages = stages_up_to(stage_for(compilation, context, target_of(context).forms_to_verify(context, file)))
        previous = None
        for stage in stages:
            stage.outcome = stage.check(source, previous)
            previous = stage
    return stages[-1].outcome


def stages_up_to(last: Stage) -> list[Stage]:
    """From the exact stage on. If one does not compile, the list starts with the stage after it."""
    stages = [last]
    while isinstance(first := stages[0], LossyStage):
        try:
            stages.insert(0, first.compile_previous())
        except MoError as refusal:
            reason = str(refusal).partition("\n")[0]
            first.missing_previous = f"the model does not compile without {first.change}: {reason}"
            break
    return stages


def stage_for(compilation: Compilation, context: Context, forms: list[ResultForm]) -> Stage:
    """The kind of stage follows from the last change that the compile made on purpose."""
    options = context.options
    compilation = replace(compilation, measures_precision=context.measures_precision, rotated_for=context.rotated_for)
    if options.quantize and (quantization := _quantization_of(context)) and quantization.changes_outputs:
        return QuantizedStage(compilation, context, forms)
    compilation = compilation.with_options(quantize=None)  # which changed nothing, and need not be repeated
    if options.nms is not None:
        return SuppressionStage(compilation, context, forms)
    if context.approximations:
        return ApproximatedStage(compilation, context, forms)
    if options.precision != "fp32" or options.compress_to_fp16:
        return ReducedPrecisionStage(compilation, context, forms)
    return ExactStage(compilation, context, forms)


def _quantization_of(context: Context) -> QuantizationResult | None:
    from mo.quantize.result import QuantizationResult

    return context.results.get(QuantizationResult)


@dataclass
class Stage(abc.ABC):
    """A model at one point of a compile, and how it is compared with the stage before."""

    compilation: Compilation
    context: Context
    forms: list[ResultForm]  # the ways to run it, the most faithful first
    outcome: Verification = Verification("not verified", "it has not been checked")

    @abc.abstractmethod
    def check(self, source: Source, previous: Stage | None) -> Verification:
        """The verdict on this stage and on all before it. MismatchError if this one is wrong."""


class ExactStage(Stage):
    """It must give the source's numbers, to within float32 rounding."""

    def check(self, source: Source, previous: Stage | None) -> Verification:
        config = config_for(self.context, source.boundary_values)
        return check_against_source(source.file, self.compilation, config, self.forms)


class LossyStage(Stage):
    """It changes the outputs on purpose."""

    missing_previous = ""  # why there is no stage before it, if there is none

    @property
    @abc.abstractmethod
    def change(self) -> str:
        """The flag or the transforms that do so, for messages."""

    @abc.abstractmethod
    def options_without_change(self) -> dict[str, Any]: ...

    def forms_of_previous(self, previous: Context) -> list[ResultForm]:
        return target_of(previous).result_forms(previous, None)

    def compile_previous(self) -> Stage:
        compilation = self.compilation.with_options(explain=(), dump_after=(), **self.options_without_change())
        context = compilation.run()
        return stage_for(compilation, context, self.forms_of_previous(context))


class ReducedPrecisionStage(LossyStage):
    """fp16 or bf16. It is compared tensor by tensor too, at the wider tolerance of its types.

    The source stands for the stage before, which was shown to equal it.
    """

    @property
    def change(self) -> str:
        precision = self.context.options.precision
        return "--compress_to_fp16" if precision == "fp32" else f"--precision {precision}"

    def options_without_change(self) -> dict[str, Any]:
        return {"precision": "fp32", "compress_to_fp16": False, "narrow_io": (), "narrow_type": None}

    def forms_of_previous(self, previous: Context) -> list[ResultForm]:
        """The graph alone, since that stage is there to check the transforms, and a second engine would take long."""
        executable = AnyTargetExecutable(previous)
        ranges = {form.profile: form.input_ranges for form in reversed(self.forms)}
        return [
            ResultForm("the float32 graph", executable, input_ranges=ranges[profile], profile=profile)
            for profile in ranges
        ]

    def check(self, source: Source, previous: Stage | None) -> Verification:
        in_fp32 = Verification("not verified", self.missing_previous) if previous is None else previous.outcome
        config = config_for(self.context, source.boundary_values)
        config = replace(config, is_verified_in_fp32=in_fp32.status == "verified")
        options = self.context.options
        # Beside --verify_inputs every generated sample is extreme, and an overflow on the user's own is a fault.
        if options.precision != "fp32" and options.calibration_data is not None and options.verify_inputs is None:
            config = replace(config, is_fitted_to_samples=True)
        outcome = check_against_source(source.file, self.compilation, config, self.forms)
        if outcome.status == "not verified":
            return outcome if in_fp32.status == "not verified" else self._verdict_without_cast(in_fp32, outcome)
        outcome = self._with_calibration_errors(outcome, source, config)
        if unmeasured := self.context.results.get(UnmeasuredPrecision):
            outcome = with_doubts(outcome, [unmeasured.doubt])
        if in_fp32.status == "not verified":
            doubt = f"the wide tolerance of {self.change} may hide a fault, as the check in float32 did not run"
            return with_doubts(outcome, [f"{doubt}: {in_fp32.detail}"])
        return with_doubts_of(in_fp32, outcome)

    def _verdict_without_cast(self, in_fp32: Verification, not_run: Verification) -> Verification:
        precision = "fp16" if self.context.options.precision == "fp32" else self.context.options.precision
        caveat = f"this checked the graph before its cast to {precision}, and not the cast itself"
        return with_doubts(in_fp32, [caveat, *not_run.notes, not_run.detail])

    def _with_calibration_errors(self, outcome: Verification, source: Source, config: VerifyConfig) -> Verification:
        """Check the graph on the calibration data too, and state for each output the larger of the two errors."""
        data = self.context.options.calibration_data
        if data is None:
            return outcome
        samples = itertools.islice(read_samples(data, self.context.model.graph, "--calibration_data"), _MOST_SAMPLES)
        feeds = SampleData([sample.feed for sample in samples])
        config = replace(config, samples=feeds, generates_inputs=False, is_fitted_to_samples=False)
        graph = replace(self.forms[0].lineage[-1], profile=None)
        on_data = check_against_source(source.file, self.compilation, config, [graph])
        errors = dict(outcome.errors)
        differences = dict(outcome.differences)
        for name, error in on_data.errors.items():
            if name not in errors or error.relative > errors[name].relative:
                errors[name] = error
            differences[name] = max(differences.get(name, 0), on_data.differences[name])
        outcome = replace(outcome, errors=errors, differences=differences)
        return with_doubts_of(on_data, outcome) if on_data.excused else outcome


class MeasuredStage(LossyStage):
    """Its outputs are measured against those of the stage before, which must itself have been checked."""

    @abc.abstractmethod
    def measure(self, source: Source, previous: Stage) -> Verification: ...

    def check(self, source: Source, previous: Stage | None) -> Verification:
        if previous is None:
            return Verification("not verified", self.missing_previous)
        if previous.outcome.status == "not verified":
            return previous.outcome
        return self.measure(source, previous)


class ApproximatedStage(MeasuredStage):
    """A rule with `approximates=True` fired. Its error is reported as SQNR, and not judged."""

    @property
    def change(self) -> str:
        return ", ".join(self.context.approximations)

    def options_without_change(self) -> dict[str, Any]:
        return {"disable": (*self.compilation.options.disable, *self.context.approximations)}

    def measure(self, source: Source, previous: Stage) -> Verification:
        from mo.verify.approximated import with_approximations

        return with_approximations(previous.outcome, previous.context, previous.forms, self.context, self.forms)


class SuppressionStage(MeasuredStage):
    """Its detections must be those that greedy suppression makes of the raw predictions of the stage before."""

    @property
    def change(self) -> str:
        return "--nms"

    def options_without_change(self) -> dict[str, Any]:
        return {"nms": None, "narrow_io": (), "narrow_type": None}

    def measure(self, source: Source, previous: Stage) -> Verification:
        from mo.verify.detector import with_suppression

        config = config_for(self.context, source.boundary_values)
        precision = allowed_precision(source.file, config, allows_for_quantizing=True)
        return with_suppression(previous.outcome, previous.context, previous.forms, self.context, self.forms, precision)


class QuantizedStage(MeasuredStage):
    """On the held-out samples, its outputs must keep the SQNR that the quantizer measured."""

    @property
    def change(self) -> str:
        return "--quantize"

    def options_without_change(self) -> dict[str, Any]:
        options = self.context.options  # which has what --quantize needed of the float model
        return {"quantize": None, "opset": options.opset, "widens_to_quantize": options.widens_to_quantize}

    def measure(self, source: Source, previous: Stage) -> Verification:
        from mo.verify.quantized import verify_quantized

        quantization = _quantization_of(self.context)
        assert quantization is not None
        config = config_for(self.context, source.boundary_values)
        precision = allowed_precision(source.file, config, allows_for_quantizing=False)
        return verify_quantized(previous.outcome, quantization, config, self.forms, precision)
