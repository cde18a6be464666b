"""What a check found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Status: TypeAlias = Literal["verified", "partly verified", "not verified"]


@dataclass(frozen=True)
class Verification:
    """The outcome of a check that found no fault. A fault raises MismatchError instead."""

    status: Status
    detail: str  # what was checked, or why nothing was
    notes: tuple[str, ...] = ()  # what was left unchecked
    differences: dict[str, float] = field(default_factory=dict)  # the largest absolute one, by output
    tolerance: float | None = None
    inputs: tuple[str, ...] = ()  # a line for each set of inputs
    seconds: float = 0

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}"
