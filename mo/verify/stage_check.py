"""What the checks of --quantize, --nms and approximating rules share. Each measures a stage against the one before."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mo.errors import MismatchError
from mo.graph import dtypes
from mo.measure.dataflow import Dataflow
from mo.measure.runtime import CannotRun
from mo.measure.weightless import WeightlessProto
from mo.options.outputs import output_spec
from mo.verify.config import VerifyConfig
from mo.verify.outcome import Verification
from mo.verify.profiles import over_profiles
from mo.verify.result_form import ResultForm, by_profile
from mo.verify.tolerances import Precision, coarsest_of, precision_of_type, quantizer_types, source_precisions


@dataclass(frozen=True)
class StageCheck:
    change: str  # the flag or the transforms that set this stage apart
    complaint: str  # how the message of a fault starts

    def mismatch(self, text: str) -> MismatchError:
        return MismatchError(
            f"{self.complaint}: {text}\n"
            f"  No fault was found without {self.change}.\n"
            "  Nothing was written. If the difference is acceptable, give --no_verify."
        )

    @contextlib.contextmanager
    def running(self, form: ResultForm) -> Iterator[None]:
        """Within it, a refusal of the very thing that the user gets is a fault."""
        try:
            yield
        except CannotRun as refusal:
            if form.must_run and not refusal.unsupported:
                raise self.mismatch(f"it cannot be run, although the source can: {refusal}") from None
            raise

    def in_each_profile(self, forms: Sequence[ResultForm], check: Callable[[ResultForm], Verification]) -> Verification:
        return over_profiles([self.first_that_runs(group, check) for group in by_profile(forms)])

    def first_that_runs(self, forms: Sequence[ResultForm], check: Callable[[ResultForm], Verification]) -> Verification:
        """`check` gives the verdict on the change alone, or raises CannotRun."""
        obstacles: list[str] = []
        for form in forms:
            try:
                outcome = check(form)
            except CannotRun as refusal:
                obstacles.append(f"{form.name} cannot be run: {refusal}")
                continue
            status = "partly verified" if form.is_stand_in and outcome.status == "verified" else outcome.status
            notes = (*outcome.notes, form.caveat, *(f"with {self.change}, {each}" for each in obstacles))
            return replace(outcome, status=status, notes=tuple(filter(None, notes)))
        return Verification("not verified", "; ".join(obstacles))

    def verdict(self, previous: Verification, own: Verification) -> Verification:
        """The verdict on the stage before, extended by that on the change, whose figures replace the earlier ones."""
        detail = f"without {self.change}, {previous.detail}"
        if own.status == "not verified":
            doubt = f"with {self.change}, nothing was measured: {own.detail}"
            return replace(previous, status="partly verified", detail=detail, notes=(doubt, *previous.notes))
        is_doubted = own.status == "partly verified"
        notes = (*own.notes, *previous.notes) if is_doubted else (*previous.notes, *own.notes)
        return replace(
            previous,
            status=own.status if is_doubted else previous.status,
            detail=f"{detail}; {own.detail}",
            notes=tuple(dict.fromkeys(notes)),
            inputs=(*previous.inputs, *own.inputs),
            errors=own.errors or previous.errors,
            differences=own.differences or previous.differences,
            tolerance=own.tolerance or previous.tolerance,
        )


def counterpart(form: ResultForm, others: Sequence[ResultForm]) -> ResultForm:
    """Among the forms of another stage, the one that is run in the same way and in the same profile."""
    in_profile = [other for other in others if other.profile == form.profile] or others
    return next((other for other in in_profile if other.name == form.name), in_profile[0])


def allowed_precision(source: Path, config: VerifyConfig, allows_for_quantizing: bool) -> Precision:
    """The coarsest arithmetic that the source has or a flag asks for. The result has no say in it."""
    model = WeightlessProto.of(source)
    quantizers = quantizer_types(model, can_cut=False, expands_fused_ops=True) if allows_for_quantizing else set()
    in_source = source_precisions(model, Dataflow(model.proto.graph), {}, quantizers)
    flags = config.interface.flags
    names = {name for node in model.nodes() for name in (node.name, *node.output)}
    names.update(output.name for output in config.model.graph.outputs)
    asked = [flags.narrow_type, *(spec.dtype for spec in flags.input)]
    asked += [output_spec(entry, names).dtype for entry in flags.output]
    of_ports = [precision_of_type(dtypes.from_numpy(dtype)) for dtype in asked if dtype is not None]
    return coarsest_of([config.precision, *in_source.values(), *of_ports])
