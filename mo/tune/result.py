"""What --tune decided."""

from __future__ import annotations

from dataclasses import dataclass, field

from mo.transform.sites import Choices


@dataclass(frozen=True)
class Decision:
    """It is what the timing cache keeps. A ratio is a time over the time without the rewrite, or without any."""

    choices: Choices = field(default_factory=dict)
    ratios: dict[str, float] = field(default_factory=dict)  # by transform, if there was time to measure it alone
    ratio: float = 1
    noise: float = 0
    is_complete: bool = True  # False if the budget ended the search
    integer_slowdown: float = 1  # for --quantize: the factor on the cost model's time of integer kernels


@dataclass(frozen=True)
class TuningResult:
    decision: Decision
    offered: dict[str, int]  # by transform, the sites that it would rewrite if all were chosen
    inputs: list[str] = field(default_factory=list)  # the shapes that were timed, the usual ones first
    trials: int = 0
    seconds: float = 0
    cache_key: str | None = None  # None if there was nothing to time
    is_from_cache: bool = False
