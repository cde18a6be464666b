"""Affine ops in a row."""

from __future__ import annotations

import numpy as np

import mo

from ..common import MOST_GROWTH, element_count
from .steps import AFFINE_OPS, affine_chain, stored


@mo.rule(*AFFINE_OPS, after="absorb_padding", before="slices_to_split")
def merge_affine_chain(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """A chain of constant Mul, Add, Sub and Div is at most one Mul and one Add."""
    found = affine_chain(op.output) if any(data.made_by(*AFFINE_OPS) for data in op.inputs) else None
    if found is None:
        return None
    whole, count = found
    if count <= whole.scales + whole.shifts or count == 1:
        return None
    written = whole.scale.size * whole.scales + whole.shift.size * whole.shifts
    if written > MOST_GROWTH and written - _elements_freed(op, whole.x) > MOST_GROWTH:
        return None
    scale = stored(whole.scale, op.output)
    if np.count_nonzero(scale) != np.count_nonzero(whole.scale):
        return None
    result = build.Mul(whole.x, scale) if whole.scales else whole.x
    return build.Add(result, stored(whole.shift, op.output)) if whole.shifts else result


def _elements_freed(op: mo.Op | None, start: mo.Data) -> int:
    """Those of the constants that only the chain from `start` to `op` reads."""
    freed = 0
    while op is not None and op is not start.producer:
        freed += sum(element_count(data) for data in op.inputs if data.is_constant and data.sole_user)
        op = next(data for data in op.inputs if not data.is_constant).producer
    return freed
