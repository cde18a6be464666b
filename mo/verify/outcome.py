"""What a check found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from mo.errors import MismatchError
from mo.verify.tensor_sizes import largest_of

Status: TypeAlias = Literal["verified", "partly verified", "not verified"]


@dataclass(frozen=True)
class OutputError:
    """How far one output is from the source's, on the set of ordinary inputs where it is farthest."""

    relative: float  # the norm of the difference over the source's; for integers, the share that differ
    decibels: float | None  # the same as an SQNR, or None if there is no error
    tolerance: float


@dataclass(frozen=True)
class Verification:
    """The outcome of a check that found no fault. A fault raises MismatchError instead."""

    status: Status
    detail: str  # what was checked, or why nothing was
    notes: tuple[str, ...] = ()  # what was left unchecked
    differences: dict[str, float] = field(default_factory=dict)  # the largest absolute one, by output
    tolerance: float | None = None  # the widest of any output
    inputs: tuple[str, ...] = ()  # a line for each set of inputs
    seconds: float = 0
    errors: dict[str, OutputError] = field(default_factory=dict)  # by output
    excused: float = 0  # the share of the outputs' values that differ, and were put down to rounding
    lossiest_layers: dict[str, float] = field(default_factory=dict)  # at reduced precision, in dB, by their results
    largest_sizes: dict[str, list[int]] = field(default_factory=dict)  # by input, of each axis, for the whole model
    largest_sizes_in_pieces: dict[str, list[int]] = field(default_factory=dict)  # where pieces alone went further

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}"

    def renamed(self, new_names: Mapping[str, str]) -> Verification:
        """With its figures under the names that the result's inputs and outputs are written with."""
        changes: dict[str, Any] = {
            figure: {new_names.get(name, name): value for name, value in getattr(self, figure).items()}
            for figure in ("differences", "errors", "largest_sizes", "largest_sizes_in_pieces")
        }
        return replace(self, **changes)


def require_verified(outcome: Verification) -> None:
    """What --strict asks: MismatchError for any outcome but "verified"."""
    if outcome.status != "verified":
        lines = [f"--strict was given, and the result is {outcome}", *outcome.notes]
        raise MismatchError("\n  ".join([*lines, "Leave out --strict to accept it as it is."]))


def with_doubts_of(second: Verification, first: Verification) -> Verification:
    """`first`, but no surer than a `second` check of the same result, and with the sizes that its pieces covered."""
    if first.status == "not verified":
        return first
    in_pieces = largest_of([first.largest_sizes_in_pieces, second.largest_sizes_in_pieces])
    first = replace(first, largest_sizes_in_pieces=in_pieces)
    if second.status != "partly verified":
        return first
    return replace(first, status=second.status, notes=tuple(dict.fromkeys([*first.notes, *second.notes])))


def with_second_check(first: Verification, second: Verification, omission: str) -> Verification:
    """As `with_doubts_of`. If the second check did not run, the `omission` and its reason are a doubt."""
    if second.status == "not verified":
        second = Verification("partly verified", "", (f"{omission}: {second.detail}",))
    return with_doubts_of(second, first)


def with_doubts(outcome: Verification, doubts: list[str]) -> Verification:
    """`outcome`, but only partly verified if there are any doubts. They become its first notes."""
    if not doubts:
        return outcome
    return replace(outcome, status="partly verified", notes=tuple(dict.fromkeys([*doubts, *outcome.notes])))
