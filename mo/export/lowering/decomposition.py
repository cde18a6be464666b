"""The table of decompositions, and the one way in which an op that a target cannot take becomes ops that it can."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from mo.export.lowering.function_bodies import expand_function
from mo.graph import Op
from mo.ops.operands import Unknown
from mo.ops.registry import Registry
from mo.transform import Builder
from mo.transform.transforms import Replacement

Lowering: TypeAlias = Callable[[Op, Builder], Replacement]
"""It writes an op in the fewest simpler ones, and returns None or raises `Unknown` for a form that it cannot."""

decomposition_of: Registry[Lowering] = Registry("decompose")


def legalize(op: Op, build: Builder, *targets_own: Lowering | None) -> Replacement:
    """Try the target's own lowerings, then those that serve any. The worklist brings the new ops here in their turn.

    If none applies it raises `Unknown`, with the first reason that one of them gave.
    """
    if build.context.target.is_legal(op):
        return None
    reasons: list[str] = []
    for lower in filter(None, (*targets_own, decomposition_of.find(op), expand_function)):
        try:
            replacement = lower(op, build)
            if replacement is not None or build.replaced:
                return replacement
        except Unknown as reason:
            reasons += reason.args
    raise Unknown(*reasons[:1])
