"""Ops written in terms of simpler ones, for any target that lacks them."""

from __future__ import annotations

import contextlib

from mo.back.lowering import activations, arithmetic, attention, movement, normalization  # noqa: F401  fill the table
from mo.back.lowering.function_bodies import expand_function
from mo.back.lowering.table import decomposition_of
from mo.graph import Op
from mo.ops.operands import Unknown
from mo.transform import Builder
from mo.transform.transforms import Replacement

__all__ = ["decompose", "decomposition_of"]


def decompose(op: Op, build: Builder) -> Replacement:
    """What a rule returns to write `op` out, or None if there is no way. The new ops may need the same in turn."""
    for attempt in (decomposition_of.find(op), expand_function):
        with contextlib.suppress(Unknown):
            if attempt and (replacement := attempt(op, build)) is not None:
                return replacement
    return None
