"""One outcome for an engine, from those of its profiles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mo.verify.outcome import Verification
from mo.verify.tensor_sizes import largest_of


def over_profiles(outcomes: Sequence[Verification]) -> Verification:
    """The worst of each figure. It is verified only if every profile is."""
    checked = {index: found for index, found in enumerate(outcomes) if found.status != "not verified"}
    if not checked or len(outcomes) == 1:
        return outcomes[0]
    each = list(checked.values())
    first = each[0]
    common = [note for note in first.notes if all(note in found.notes for found in each)]
    notes = list(common)
    for index, found in enumerate(outcomes):
        if found.detail != first.detail:
            notes.append(f"profile {index}: {found}")
        notes += [f"profile {index}: {note}" for note in found.notes if note not in common]
    agreeing = sum(found.detail == first.detail for found in outcomes)
    # Sorted, so that the worst figure of each output is the one that a dict keeps.
    differences = sorted((item for found in each for item in found.differences.items()), key=lambda item: item[1])
    errors = sorted((item for found in each for item in found.errors.items()), key=lambda item: item[1].relative)
    return replace(
        first,
        status="verified" if all(found.status == "verified" for found in outcomes) else "partly verified",
        detail=f"{first.detail} in {'each' if agreeing == len(outcomes) else agreeing} of {len(outcomes)} profiles",
        notes=tuple(notes),
        inputs=tuple(f"profile {index}: {line}" for index, found in checked.items() for line in found.inputs),
        differences=first.differences | dict(differences),
        errors=first.errors | dict(errors),
        excused=max(found.excused for found in each),
        largest_sizes=largest_of(found.largest_sizes for found in each),
        largest_sizes_in_pieces=largest_of(found.largest_sizes_in_pieces for found in each),
    )
