"""Identities of elementwise ops that hold exactly."""

from __future__ import annotations

import math

from mo.graph import Data, Op, dtypes
from mo.transform import Builder, rule


@rule("Neg", "Not", "BitwiseNot")
def cancel_double_negation(op: Op, build: Builder) -> Data | None:
    """Negating twice changes nothing."""
    inner = op.inputs[0].made_by(op.type)
    return inner.inputs[0] if inner else None


@rule("Abs", "Ceil", "Floor", "Relu", "Round", "Sign")
def remove_repetition(op: Op, build: Builder) -> Data | None:
    """Some ops change nothing the second time."""
    return op.inputs[0] if op.inputs[0].made_by(op.type) else None


@rule("Add", "Sub")
def absorb_negation(op: Op, build: Builder) -> Data | None:
    """Adding a negated tensor is subtracting it, and the other way round."""
    for x, other in (op.inputs, op.inputs[::-1])[: 1 + (op.type == "Add")]:
        if (negation := other.made_by("Neg")) and other.sole_user:
            return build.op("Sub" if op.type == "Add" else "Add", x, negation.inputs[0])
    return None


@rule("Where")
def simplify_where(op: Op, build: Builder) -> Data | None:
    """A Where needs no Not before it, and no choice if its condition is constant."""
    condition, yes, no = op.inputs
    if negation := condition.made_by("Not"):
        return build.Where(negation.inputs[0], no, yes)
    if (always := True if yes is no else condition.uniform_value) is None:
        return None
    chosen = yes if always else no
    return chosen if chosen.shape is not None and chosen.shape == op.output.shape else None


def _clamp(data: Data) -> tuple[Data, float, float] | None:
    """The tensor that `data` limits, and the limits, if they are constant."""
    op = data.made_by("Relu", "Clip", "Min", "Max")
    if op is None:
        return None
    if op.type == "Relu":
        return op.inputs[0], 0, math.inf
    if op.type == "Clip":
        low = op.inputs[1].uniform_value if op.input(1) else -math.inf
        high = op.inputs[2].uniform_value if op.input(2) else math.inf
        return None if low is None or high is None else (op.inputs[0], low, high)
    for x, limit in (op.inputs, op.inputs[::-1]) if len(op.inputs) == 2 else ():
        if limit.tensor and limit.tensor.size == 1 and x.rank is not None and x.rank == data.rank:
            value = limit.tensor.array.item()
            return (x, value, math.inf) if op.type == "Max" else (x, -math.inf, value)
    return None


@rule("Relu", "Clip", "Min", "Max")
def merge_clamps(op: Op, build: Builder) -> Data | None:
    """Relu, Clip, Min and Max with constant limits, one after another, are one Clip."""
    outer = _clamp(op.output) if op.output.dtype in (dtypes.FLOAT32, dtypes.FLOAT16) else None
    inner = _clamp(outer[0]) if outer and outer[0].sole_user else None
    if outer is None or inner is None or not all(limit == limit for limit in (*outer[1:], *inner[1:])):
        return None
    low, high = max(outer[1], inner[1]), min(outer[2], inner[2])
    # A Clip with an open side stops at the largest finite number, where Min and Max let infinity through.
    return build.Clip(inner[0], low, high) if -math.inf < low <= high < math.inf else None
