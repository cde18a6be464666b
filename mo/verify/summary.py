"""The verdict of a check that found no fault: its status, its figures, and a note for each thing left unchecked."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from mo.errors import some_names, some_of
from mo.measure.difference import TensorDiff, decibels
from mo.measure.foreign_ops import lacking_ops
from mo.verify.comparator import Comparator
from mo.verify.config import VerifyConfig
from mo.verify.evidence import Evidence, OutputEvidence
from mo.verify.model_pair import ModelPair
from mo.verify.outcome import OutputError, Verification
from mo.verify.pairing import TensorPair
from mo.verify.result_form import ResultForm
from mo.verify.tensor_sizes import largest_of

_MAX_LAYERS_LISTED = 3
_EXCUSABLE_SHARE = 0.01  # of the values of an output, once the float32 stage is verified
_GIVE_INPUTS = "give real inputs with --verify_inputs"


def summarize(
    evidence: Evidence, comparator: Comparator, config: VerifyConfig, form: ResultForm, remarks: Sequence[str]
) -> Verification:
    """Any doubt makes the outcome "partly verified". `remarks` become notes, and leave the outcome as it is."""
    agreed = {pair: output for pair, output in evidence.outputs.items() if output.has_agreed}
    doubts = [
        *_unchecked_outputs(evidence, config),
        *_doubts(evidence, config, agreed),
    ]
    if not agreed and not (evidence.has_inner_agreement and evidence.models.unrunnable):
        return Verification("not verified", doubts[0] if doubts else "the model has no outputs", tuple(doubts[1:]))
    doubts += [*form.doubts, *evidence.unmet, *_unreached_upper_bounds(evidence)]
    if config.samples is None:  # the user's own inputs are the remedy, and whether they are the right ones is not known
        doubts += evidence.shortfalls
    notes = [form.caveat] if form.caveat else []
    notes += [*remarks, *doubts, *evidence.shortfalls, *_notes_on_method(comparator, config, agreed)]
    detail = f"{form.description} agrees with the source"
    if not agreed:
        detail += " wherever it could be checked"
    compared_values = sum(output.compared_values for output in agreed.values())
    excused_values = sum(output.excused_values for output in evidence.outputs.values())
    lossiest = sorted(evidence.layer_errors.items(), key=lambda item: -item[1])[:_MAX_LAYERS_LISTED]
    return Verification(
        "partly verified" if doubts or form.is_stand_in else "verified",
        detail,
        tuple(dict.fromkeys(notes)),
        differences={
            pair.result: max((diff.largest for diff in output.diffs), default=0) for pair, output in agreed.items()
        },
        tolerance=comparator.coarsest.tolerance if config.tolerance is None else config.tolerance,
        inputs=tuple(evidence.inputs),
        errors={pair.result: _error(output.diffs, comparator.tolerance(pair)) for pair, output in agreed.items()},
        excused=min(excused_values / max(compared_values, 1), 1),
        lossiest_layers={name: decibels(error) or 0 for name, error in lossiest},
        largest_sizes=evidence.largest_shapes,
        largest_sizes_in_pieces={
            name: shape
            for name, shape in largest_of(evidence.piece_shapes).items()
            if any(map(operator.gt, shape, evidence.largest_shapes.get(name, ())))
        },
    )


def _unreached_upper_bounds(evidence: Evidence) -> Iterator[str]:
    unreached = [
        f"axis {at.axis} of '{at.input}' was tried up to {reached}, and its range goes to {high}"
        for at, high in evidence.upper_bounds.items()
        if (reached := evidence.largest_size(at, with_pieces=True)) < high
    ]
    if unreached:
        more = f", and so for {len(unreached) - 1} more" if len(unreached) > 1 else ""
        yield f"{unreached[0]}{more}; give inputs of that size with --verify_inputs, or narrow the range in --input"


def _notes_on_method(
    comparator: Comparator, config: VerifyConfig, agreed: Mapping[TensorPair, OutputEvidence]
) -> Iterator[str]:
    if config.tolerance is not None and config.tolerance > comparator.coarsest.tolerance:
        yield "only the outputs were compared, since --tolerance is wider than the arithmetic calls for"
    if lost := config.model.lost_outputs:
        yield f"{_outputs_were(lost)} removed by an extension or the config"
    if tied := [pair.result for pair, output in agreed.items() if output.has_ties]:
        yield f"{_outputs_were(tied)} equal except where rounding breaks some ties the other way"
    if refereed := [pair.result for pair, output in agreed.items() if output.was_refereed]:
        yield f"{_outputs_were(refereed)} compared with the source in float64, as ONNX Runtime's float32 run drifts"


def _error(diffs: Sequence[TensorDiff], tolerance: float) -> OutputError:
    relative = max((diff.relative for diff in diffs if math.isfinite(diff.relative)), default=0)
    return OutputError(relative, decibels(relative), tolerance)


def _outputs_were(names: Sequence[str]) -> str:
    listed = some_names(names)
    return f"output {listed} was" if len(names) == 1 else f"outputs {listed} were"


def _unchecked_outputs(evidence: Evidence, config: VerifyConfig) -> Iterator[str]:
    by_reason = defaultdict(list)
    is_new = "an extension or the config made or changed it on purpose, so the source has nothing to compare it with"
    for end in evidence.models.graph.outputs:
        if end.name in config.interface.new_outputs:
            by_reason[is_new].append(end.name)
    for pair, output in evidence.outputs.items():
        if not output.has_agreed:
            by_reason[_why_unchecked(pair, output, evidence.models)].append(pair.result)
    for reason, names in by_reason.items():
        yield f"{_outputs_were(names)} not checked: {reason}"


def _why_unchecked(pair: TensorPair, output: OutputEvidence, models: ModelPair) -> str:
    if pair.source not in models.pairing.source.outputs:
        return "the source has no output of that name"
    if not output.was_compared and models.unrunnable:
        return f"it depends on {lacking_ops(models.unrunnable.values())}"
    if not output.was_compared:
        return f"fp16 overflows on every set of inputs; {_GIVE_INPUTS}"
    if output.excused_values:
        return f"rounding alone changes most of its values in the source; {_GIVE_INPUTS}"
    return f"the source gave only NaN, infinities or nothing for it; {_GIVE_INPUTS}"


def _doubts(evidence: Evidence, config: VerifyConfig, agreed: Mapping[TensorPair, OutputEvidence]) -> Iterator[str]:
    """Why the result may be wrong although its outputs agreed."""
    if fixed := [pair.result for pair, output in agreed.items() if not output.has_varied(evidence.is_one_sample)]:
        yield f"{_outputs_were(fixed)} the same on every set of inputs, which shows little; {_GIVE_INPUTS} that vary it"
    excused = {pair.result: output for pair, output in agreed.items() if output.excused_values}
    # An excuse could hide a faulty transform, but not from a check in float32 that needs none.
    are_few = all(output.excused_values <= _EXCUSABLE_SHARE * output.compared_values for output in excused.values())
    if excused and not (are_few and config.is_verified_in_fp32):
        yield (
            f"{_outputs_were(list(excused))} off in places, though no more than the source is when its rounding is "
            f"perturbed; {_GIVE_INPUTS}, or accept that with --tolerance"
        )
    if unreached := list(dict.fromkeys(body.label for body in evidence.unreached)):
        yield f"{some_of(unreached)} never ran; {_GIVE_INPUTS} that lead there"
    if evidence.hidden_mismatches:
        pair, diff = evidence.hidden_mismatches[0]
        yield f"{pair.label} differs by {100 * diff.relative:.3g}%, although no output showed it; {_GIVE_INPUTS}"
    if unrunnable := evidence.models.unrunnable_in_result:
        yield f"only what is around {lacking_ops(unrunnable.values())}, was checked; define the op in an extension"
    if evidence.has_lost_ordinary_samples and config.is_fitted_to_samples:
        yield f"fp16 overflows on generated inputs, though not on the calibration data; {_GIVE_INPUTS}"
    elif evidence.has_lost_ordinary_samples:
        yield f"the source itself overflows or loses its digits in 16 bits on some inputs; {_GIVE_INPUTS}"
