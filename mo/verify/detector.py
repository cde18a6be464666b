"""The verdict on a result that ends in --nms, given that on the same compile without it."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from mo.errors import UsageError
from mo.measure.dataset import runs_to_compare_on
from mo.measure.interface_flags import InterfaceFlags
from mo.measure.runtime import Values
from mo.measure.sample import cast_to_inputs, describe
from mo.ops.record import Trait, has_trait
from mo.transform import Context
from mo.verify.detections import fault_in, misreading, predictions
from mo.verify.outcome import Verification, with_doubts
from mo.verify.result_form import ResultForm
from mo.verify.stage_check import StageCheck, counterpart
from mo.verify.tolerances import Precision

_STAGE = StageCheck("--nms", "the result's boxes are not those of greedy suppression")


def with_suppression(
    raw: Verification,
    without_nms: Context,
    forms_without_nms: Sequence[ResultForm],
    result: Context,
    forms: Sequence[ResultForm],
    precision: Precision,
) -> Verification:
    """`raw` is the verdict on `without_nms`, which gives the raw predictions. MismatchError if a box is wrong."""

    def check(form: ResultForm) -> Verification:
        before = counterpart(form, forms_without_nms)
        tolerance = result.options.tolerance
        if tolerance is None:
            tolerance = precision.coarser(form.precision).tolerance
        count = 0
        with before.executable, contextlib.closing(form.executable):
            for sample, values in runs_to_compare_on(without_nms, before.executable.run, before.input_ranges):
                if _shows_real_predictions(without_nms):
                    _check_reading(values, result)
                with _STAGE.running(form):
                    detections = form.executable.run(cast_to_inputs(sample.feed, result.model.graph))
                count += _check_detections(sample.feed, values, detections, result, tolerance)
        outcome = Verification("verified", f"with --nms, its {count:,} boxes are those of greedy suppression")
        if count:
            return outcome
        doubt = "no input gave a box, which shows little of --nms; give some that do with --verify_inputs"
        return with_doubts(outcome, [doubt])

    return _STAGE.verdict(raw, _STAGE.in_each_profile(forms, check))


def _check_detections(feed: Values, raw: Values, actual: Values, result: Context, tolerance: float) -> int:
    """Return how many boxes there are. MismatchError if greedy suppression could not have given them."""
    options, heads, frame = result.options, result.interface.heads, result.interface.frame
    assert options.nms is not None and heads is not None
    size: tuple[int, ...] = ()
    if frame is not None:
        flags = InterfaceFlags(options, result.model.graph, result.interface.port_names)
        size = tuple(flags.in_source_layout(frame.name, feed[frame.name]).shape[axis] for axis in frame.axes)
    for image, predicted in enumerate(predictions(raw, heads, frame, size)):
        if fault := fault_in(actual, image, predicted, options.nms, tolerance):
            raise _STAGE.mismatch(f"in image {image} of {describe(feed)}, {fault}")
    return int(actual["num_dets"].sum())


def _check_reading(raw: Values, result: Context) -> None:
    heads, settings = result.interface.heads, result.options.nms
    assert settings is not None and heads is not None
    for predicted in predictions(raw, heads, None, ()):
        if contradiction := misreading(predicted, heads, settings, result.interface.frame is not None):
            raise UsageError(f"--nms: {contradiction}")


def _shows_real_predictions(without_nms: Context) -> bool:
    """A model with no layers only passes on what it is fed, and generated inputs are no predictions."""
    has_layers = any(has_trait(op, Trait.WEIGHTED) for op in without_nms.model.graph.walk())
    return has_layers or without_nms.options.verify_inputs is not None
