"""How long a model with a Loop may run. On inputs that it was not made for, a Loop may never end."""

from __future__ import annotations

from collections.abc import Iterable

LOOP_SECONDS = 5  # for one run of a small model; `Runtime` allows more for larger weights and inputs


def time_limit_for(op_types: Iterable[str]) -> float | None:
    return LOOP_SECONDS if "Loop" in op_types else None
