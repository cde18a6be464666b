"""`--precision` on a float64 model: it first becomes a float32 one, with Casts at its inputs and outputs."""

from __future__ import annotations

import numpy as np

from mo.graph import Data, Graph, dtypes
from mo.middle.keep_precision import kept_by_request
from mo.ops.record import Trait, has_trait
from mo.precision.ranges import exact_ops
from mo.precision.retyping import Retyper, follows_operand_types
from mo.precision.weights import fits
from mo.transform import Context

_LARGEST_WHOLE = 2**24  # float32 holds every whole number up to this


def narrow_float64(graph: Graph, context: Context) -> None:
    """Narrow what is computed from float64 inputs or by layers with float64 weights.

    Other float64 arithmetic was cast up on purpose, for the sake of its precision, and stays.
    """
    ops = list(graph.walk())
    candidates = [op for op in ops if any(data.dtype is dtypes.FLOAT64 for data in op.inputs)]
    if not candidates:
        return
    too_fine = {op for op in candidates if any(map(_needs_float64, op.inputs))}
    kept = too_fine | kept_by_request(graph, context)
    kept |= exact_ops(ops, dtypes.FLOAT64, (data for op in too_fine for data in op.inputs))
    allowed = {op for op in candidates if op not in kept and follows_operand_types(op)}
    retyper = Retyper(context, dtypes.FLOAT64, dtypes.FLOAT32)
    from_inputs = {data for data in graph.inputs if data.dtype is dtypes.FLOAT64}
    for op in ops:
        floats = [data for data in op.inputs if data.dtype is dtypes.FLOAT64 or data in retyper.lowered]
        is_reached = has_trait(op, Trait.WEIGHTED) or not from_inputs.isdisjoint(floats)
        if floats and is_reached:
            from_inputs.update(op.outputs)
        if op in allowed and is_reached and retyper.gains(op):
            retyper.lower(op)
        else:
            retyper.restore(op)
    for end in (end for scope in graph.scopes() for end in scope.outputs):
        retyper.restore(end)


def _needs_float64(data: Data) -> bool:
    """Whether it is a constant that float32 would spoil, such as the epoch that is taken off a timestamp."""
    if data.dtype is not dtypes.FLOAT64 or data.tensor is None:
        return False
    if not fits(data, dtypes.FLOAT32):
        return True
    values = data.tensor.array
    is_offset = any(user.type in ("Add", "Sub", "Mod") for user in data.users)
    return is_offset and bool((np.isfinite(values) & (np.abs(values) > _LARGEST_WHOLE)).any())
