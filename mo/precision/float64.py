"""`--precision` on a float64 model: it first becomes a float32 one, with Casts at its inputs and outputs."""

from __future__ import annotations

import numpy as np

from mo.graph import Data, Graph, dtypes
from mo.middle.keep_precision import kept_by_request
from mo.ops.record import Trait, has_trait
from mo.precision.float32_ops import rounding_sensitive_ops
from mo.precision.retyping import Retyper, follows_operand_types
from mo.precision.weights import fits
from mo.transform import Context

_LARGEST_EXACT_INTEGER = 2**24  # float32 holds every integer up to this


def narrow_float64(graph: Graph, context: Context) -> None:
    """Convert to float32 what depends on a float64 input or on a layer with float64 weights.

    Other float64 arithmetic was cast up on purpose, for the sake of its precision, and stays.
    """
    ops = list(graph.walk())
    candidates = [op for op in ops if any(data.dtype is dtypes.FLOAT64 for data in op.inputs)]
    if not candidates:
        return
    with_precise_constants = {op for op in candidates if any(map(_needs_float64, op.inputs))}
    kept = with_precise_constants | kept_by_request(graph, context)
    kept |= rounding_sensitive_ops(ops, dtypes.FLOAT64, (data for op in with_precise_constants for data in op.inputs))
    allowed = {op for op in candidates if op not in kept and follows_operand_types(op)}
    retyper = Retyper(context, dtypes.FLOAT64, dtypes.FLOAT32)
    reached = {data for data in graph.inputs if data.dtype is dtypes.FLOAT64}
    for op in ops:
        floats = [data for data in op.inputs if data.dtype is dtypes.FLOAT64 or data in retyper.retyped]
        is_reached = has_trait(op, Trait.WEIGHTED) or not reached.isdisjoint(floats)
        if floats and is_reached:
            reached.update(op.outputs)
        if op in allowed and is_reached and retyper.is_worth_lowering(op):
            retyper.retype(op)
        else:
            retyper.restore_inputs(op)
    for scope in graph.scopes():
        for output in scope.outputs:
            retyper.restore_inputs(output)


def _needs_float64(data: Data) -> bool:
    """Whether it is a constant that float32 cannot hold, such as an epoch that is subtracted from a timestamp."""
    if data.dtype is not dtypes.FLOAT64 or data.tensor is None:
        return False
    if not fits(data, dtypes.FLOAT32):
        return True
    values = data.tensor.array
    is_offset = any(user.type in ("Add", "Sub", "Mod") for user in data.users)
    return is_offset and bool((np.isfinite(values) & (np.abs(values) > _LARGEST_EXACT_INTEGER)).any())
