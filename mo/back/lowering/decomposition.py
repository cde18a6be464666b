"""The table of decompositions, and the one way in which an op that a target cannot take becomes ops that it can."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TypeAlias

from mo.back.lowering.function_bodies import expand_function
from mo.graph import Op
from mo.ops.operands import Unknown
from mo.ops.registry import Registry
from mo.transform import Builder
from mo.transform.transforms import Replacement

Lowering: TypeAlias = Callable[[Op, Builder], Replacement]
"""It writes an op in the fewest simpler ones, and returns None or raises `Unknown` for a form that it cannot."""

decomposition_of: Registry[Lowering] = Registry("decompose")


def legalize(op: Op, build: Builder, *targets_own: Lowering | None) -> Replacement:
    """Try the target's own lowerings, then those that serve any. The worklist brings the new ops here in their turn."""
    if build.context.target.is_legal(op):
        return None
    for lower in filter(None, (*targets_own, decomposition_of.find(op), expand_function)):
        with contextlib.suppress(Unknown):
            if (replacement := lower(op, build)) is not None or build.replaced:
                return replacement
    return None
