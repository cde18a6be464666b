"""Affine ops in a row."""

from __future__ import annotations

import numpy as np

import mo

from ..common import MOST_GROWTH, element_count
from .steps import AFFINE_OPS, affine_chain, affine_step, stored


@mo.rule(*AFFINE_OPS, after="absorb_padding", before="slices_to_split")
def merge_affine_chain(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """A chain of constant Mul, Add, Sub and Div is at most one Mul and one Add."""
    found = affine_chain(op.output) if any(data.made_by(*AFFINE_OPS) for data in op.inputs) else None
    if found is None:
        return None
    whole, count = found
    if count <= whole.scales + whole.shifts or count == 1:
        return None
    if build.context.must_be_exact(op.output):
        return _without_power_of_two(op, build)
    written = whole.scale.size * whole.scales + whole.shift.size * whole.shifts
    if written > MOST_GROWTH and written - _elements_freed(op, whole.x) > MOST_GROWTH:
        return None
    result = build.Mul(whole.x, stored(whole.scale, op.output, axis=())) if whole.scales else whole.x
    return build.Add(result, stored(whole.shift, op.output)) if whole.shifts else result


def _without_power_of_two(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Scaling by a power of two rounds nothing, so it can go into the constant of the Mul or Div beside it."""
    later = affine_step(op)
    earlier = affine_step(inner := later.x.producer) if later else None
    if later is None or earlier is None or inner is None:
        return None
    for power, other in ((later, inner), (earlier, op)):
        is_power = power.scale.shape == () and not power.shifts and abs(np.frexp(power.scale)[0]) == 0.5
        constant = next((data for data in other.inputs if data.is_constant), None)
        if is_power and other.type in ("Mul", "Div") and constant and element_count(constant) <= MOST_GROWTH:
            values = np.asarray(constant.value, np.float64) * (power.scale if other.type == "Mul" else 1 / power.scale)
            return build.op(other.type, earlier.x, stored(values, constant, axis=()))
    return None


def _elements_freed(op: mo.Op | None, start: mo.Data) -> int:
    """Those of the constants that only the chain from `start` to `op` reads."""
    freed = 0
    while op is not None and op is not start.producer:
        freed += sum(element_count(data) for data in op.inputs if data.is_constant and data.sole_user)
        op = next(data for data in op.inputs if not data.is_constant).producer
    return freed
