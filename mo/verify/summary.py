"""Saying exactly what a check that found no fault has shown, and what it has left."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from mo.errors import some_names, some_of
from mo.measure.difference import TensorDiff, decibels
from mo.measure.foreign_ops import lacking_ops
from mo.verify.comparison import Comparison
from mo.verify.config import VerifyConfig
from mo.verify.evidence import Evidence, OutputEvidence
from mo.verify.judge import LARGEST_FP16
from mo.verify.outcome import OutputError, Verification
from mo.verify.pairing import Pair
from mo.verify.result_form import ResultForm
from mo.verify.tolerances import coarsest_in

_MOST_LAYERS = 3
_FEW = 0.01  # of the values of an output
_GIVE_INPUTS = "give real inputs with --verify_inputs"


def statement(
    evidence: Evidence, comparison: Comparison, candidate: VerifyConfig, subject: ResultForm, remarks: Sequence[str]
) -> Verification:
    shown = {pair: found for pair, found in evidence.outputs.items() if found.is_shown}
    left = [*_unchecked_outputs(evidence, candidate), *_doubts(evidence, candidate, shown)]
    left += _unasked_rounding(evidence, comparison, candidate, subject)
    if not shown and not (evidence.has_inner_agreement and evidence.bench.unrunnable):
        return Verification("not verified", left[0] if left else "the model has no outputs", tuple(left[1:]))
    left += subject.doubts
    notes = [*filter(None, [subject.caveat]), *remarks, *left, *evidence.shortfalls]
    if candidate.tolerance is not None and candidate.tolerance > comparison.coarsest.tolerance:
        notes.append("only the outputs were compared, since --tolerance is wider than the arithmetic calls for")
    if lost := candidate.model.lost_outputs:
        notes.append(f"{_outputs_were(lost)} removed by an extension or the config")
    if tied := [pair.result for pair, found in shown.items() if found.is_tied]:
        notes.append(f"{_outputs_were(tied)} checked piece by piece, as rounding breaks some ties the other way")
    compared = sum(gap.total for found in shown.values() for gap in found.gaps)
    worst = sorted(evidence.layer_errors.items(), key=lambda item: -item[1])[:_MOST_LAYERS]
    return Verification(
        "partly verified" if left or subject.is_stand_in else "verified",
        f"{subject.description} agrees with the source" + " wherever it could be checked" * (not shown),
        tuple(notes),
        {pair.result: max((gap.largest for gap in found.gaps), default=0) for pair, found in shown.items()},
        comparison.coarsest.tolerance if candidate.tolerance is None else candidate.tolerance,
        tuple(evidence.inputs),
        errors={pair.result: _error(found.gaps, comparison.tolerance(pair)) for pair, found in shown.items()},
        excused=min(sum(found.excused for found in evidence.outputs.values()) / max(compared, 1), 1),
        lossiest_layers={name: decibels(error) or 0 for name, error in worst},
    )


def _error(gaps: Sequence[TensorDiff], tolerance: float) -> OutputError:
    relative = max((gap.relative for gap in gaps if math.isfinite(gap.relative)), default=0)
    return OutputError(relative, decibels(relative), tolerance)


def _outputs_were(names: Sequence[str]) -> str:
    listed = some_names(names)
    return f"output {listed} was" if len(names) == 1 else f"outputs {listed} were"


def _unchecked_outputs(evidence: Evidence, candidate: VerifyConfig) -> Iterator[str]:
    by_reason = defaultdict(list)
    for name in (x.name for x in evidence.bench.graph.outputs if x.name in candidate.interface.new_outputs):
        by_reason[
            "an extension or the config made or changed it on purpose, so the source has nothing to compare it with"
        ].append(name)
    for pair, found in evidence.outputs.items():
        if not found.is_shown:
            by_reason[_why_unchecked(pair, found, evidence)].append(pair.result)
    yield from (f"{_outputs_were(names)} not checked: {reason}" for reason, names in by_reason.items())


def _why_unchecked(output: Pair, found: OutputEvidence, evidence: Evidence) -> str:
    if output.source not in evidence.bench.pairing.source.outputs:
        return "the source has no output of that name"
    if not found.was_compared and evidence.bench.unrunnable:
        return f"it depends on {lacking_ops(evidence.bench.unrunnable.values())}"
    if not found.was_compared:
        return f"fp16 overflows on every set of inputs; {_GIVE_INPUTS}"
    if found.excused:
        return f"rounding alone changes most of its values in the source; {_GIVE_INPUTS}"
    return f"the source gave only NaN, infinities or nothing for it; {_GIVE_INPUTS}"


def _unasked_rounding(
    evidence: Evidence, comparison: Comparison, candidate: VerifyConfig, subject: ResultForm
) -> list[str]:
    """A rule must not widen its own tolerance unnoticed."""
    is_asked = candidate.has_reduced_precision or candidate.tolerance is not None or candidate.is_third_party
    is_asked |= bool(candidate.retyped_ports) or any(spec.dtype for spec in candidate.interface.flags.input)
    found = comparison.coarsest.tolerance
    if (
        is_asked
        or found <= subject.precision.tolerance
        or found <= coarsest_in(evidence.bench.reference.outline).tolerance
    ):
        return []
    return [
        f"the result is less precise than the source, and no flag asked for it; accept that with --tolerance {found:g}"
    ]


def _doubts(evidence: Evidence, candidate: VerifyConfig, shown: Mapping[Pair, OutputEvidence]) -> Iterator[str]:
    """What keeps outputs that agree from being proof."""
    if still := [pair.result for pair, found in shown.items() if not found.has_varied(evidence.is_one_sample)]:
        yield f"{_outputs_were(still)} the same on every set of inputs, which shows little; {_GIVE_INPUTS} that vary it"
    excused = {pair.result: found for pair, found in shown.items() if found.excused}
    # An excuse could hide a faulty transform, but not from a check in float32 that needs none.
    are_few = all(found.excused <= _FEW * sum(gap.total for gap in found.gaps) for found in excused.values())
    if excused and not (are_few and candidate.is_verified_in_fp32):
        yield (
            f"{_outputs_were(list(excused))} off in places, though no more than the source is when its rounding is "
            f"disturbed; {_GIVE_INPUTS}, or accept that with --tolerance"
        )
    if unreached := list(dict.fromkeys(body.label for body in evidence.unreached)):
        yield f"{some_of(unreached)} never ran; {_GIVE_INPUTS} that lead there"
    for pair, gap in evidence.absorbed[:1]:
        yield f"{pair.label} differs by {gap.relative:.1%}, although no output showed it; {_GIVE_INPUTS}"
    if unrun := evidence.bench.unrun_in_result:
        yield f"only what is around {lacking_ops(unrun.values())}, was checked; define the op in an extension"
    if (name := evidence.overflowing) and candidate.is_cast_to_fp16:
        yield f"'{name}' is the first tensor beyond {LARGEST_FP16}, and overflows in true fp16; try --precision bf16"
    elif name and evidence.has_lost_ordinary_inputs:
        yield f"the source itself overflows in fp16 on made-up inputs, first at '{name}'; {_GIVE_INPUTS}"
