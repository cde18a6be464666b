"""Identities of elementwise ops that hold exactly."""

from __future__ import annotations

import math
from typing import NamedTuple

from mo.graph import Data, Op, dtypes
from mo.middle.operands import operand_orders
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
    for x, other in operand_orders(op):
        if (negation := other.made_by("Neg")) and other.sole_user:
            return build.op("Sub" if op.type == "Add" else "Add", x, negation.inputs[0])
    return None


@rule("Where")
def simplify_where(op: Op, build: Builder) -> Data | None:
    """A Where needs no Not before it, and no choice if its condition is constant."""
    condition, yes, no = op.inputs
    if negation := condition.made_by("Not"):
        return build.Where(negation.inputs[0], no, yes)
    always = True if yes is no else condition.uniform_value
    if always is None:
        return None
    chosen = yes if always else no
    return chosen if chosen.shape is not None and chosen.shape == op.output.shape else None


class _Clamp(NamedTuple):
    source: Data
    low: float
    high: float


def _clamp(data: Data) -> _Clamp | None:
    """`data` as a clamp of another tensor, if its limits are constant."""
    op = data.made_by("Relu", "Clip", "Min", "Max")
    if op is None:
        return None
    if op.type == "Relu":
        return _Clamp(op.inputs[0], 0, math.inf)
    if op.type == "Clip":
        low = op.inputs[1].uniform_value if op.input(1) else -math.inf
        high = op.inputs[2].uniform_value if op.input(2) else math.inf
        return None if low is None or high is None else _Clamp(op.inputs[0], low, high)
    if len(op.inputs) != 2:
        return None
    for x, limit in (op.inputs, op.inputs[::-1]):
        if limit.tensor and limit.tensor.size == 1 and x.rank is not None and x.rank == data.rank:
            value = limit.tensor.array.item()
            return _Clamp(x, value, math.inf) if op.type == "Max" else _Clamp(x, -math.inf, value)
    return None


@rule("Relu", "Clip", "Min", "Max")
def merge_clamps(op: Op, build: Builder) -> Data | None:
    """Relu, Clip, Min and Max with constant limits, one after another, are one Clip."""
    outer = _clamp(op.output) if op.output.dtype in (dtypes.FLOAT32, dtypes.FLOAT16) else None
    inner = _clamp(outer.source) if outer and outer.source.sole_user else None
    if outer is None or inner is None or any(map(math.isnan, (outer.low, outer.high, inner.low, inner.high))):
        return None
    low = max(outer.low, inner.low)
    high = min(outer.high, inner.high)
    # A Clip with an open side stops at the largest finite number, where Min and Max let infinity through.
    return build.Clip(inner.source, low, high) if -math.inf < low <= high < math.inf else None
