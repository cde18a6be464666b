"""Affine ops in a row."""

from __future__ import annotations

import numpy as np

import mo

from ..common import MOST_GROWTH, element_count
from .steps import AFFINE_OPS, affine_chain, affine_step, cast_constant


@mo.rule(*AFFINE_OPS, after="absorb_padding", before="slices_to_split")
def merge_affine_chain(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """A chain of constant Mul, Add, Sub and Div is at most one Mul and one Add."""
    if not any(data.made_by(*AFFINE_OPS) for data in op.inputs):
        return None
    found = affine_chain(op.output)
    if found is None:
        return None
    merged, chain_length = found
    needed = []  # the constants of the Mul and the Add
    if merged.scales:
        needed.append(merged.scale)
    if merged.shifts:
        needed.append(merged.shift)
    if chain_length <= max(len(needed), 1):
        return None
    if build.context.must_be_exact(op.output):
        return _without_power_of_two(op, build)
    written = sum(values.size for values in needed)
    if written > MOST_GROWTH and written - _elements_freed(op, merged.x) > MOST_GROWTH:
        return None
    result = merged.x
    if merged.scales:
        result = build.Mul(result, cast_constant(merged.scale, op.output, axis=()))
    if merged.shifts:
        result = build.Add(result, cast_constant(merged.shift, op.output))
    return result


def _without_power_of_two(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Scaling by a power of two rounds nothing, so it can go into the constant of the Mul or Div beside it."""
    later = affine_step(op)
    if later is None:
        return None
    inner = later.x.producer
    earlier = affine_step(inner)
    if earlier is None or inner is None:
        return None
    for power, other in ((later, inner), (earlier, op)):
        is_power_of_two = power.scale.shape == () and not power.shifts and abs(np.frexp(power.scale)[0]) == 0.5
        if not is_power_of_two or other.type not in ("Mul", "Div"):
            continue
        constant = next((data for data in other.inputs if data.is_constant), None)
        if constant and element_count(constant) <= MOST_GROWTH:
            factor = power.scale if other.type == "Mul" else 1 / power.scale
            values = np.asarray(constant.value, np.float64) * factor
            return build.op(other.type, earlier.x, cast_constant(values, constant, axis=()))
    return None


def _elements_freed(op: mo.Op | None, start: mo.Data) -> int:
    """The number of elements in the constants that only the chain from `start` to `op` reads."""
    freed = 0
    while op is not None and op is not start.producer:
        freed += sum(element_count(data) for data in op.inputs if data.is_constant and data.sole_user)
        op = next(data for data in op.inputs if not data.is_constant).producer
    return freed
