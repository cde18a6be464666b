"""Assigning through a mask, as `x[mask] = f(x[mask])` is exported: NonZero, GatherND and ScatterND."""

from __future__ import annotations

import functools

from mo.graph import Data, Op, dtypes
from mo.ops.operands import Unknown, require, shape
from mo.ops.record import Trait, has_trait
from mo.transform import Builder, rule

_SELECTABLE = (dtypes.FLOAT32, dtypes.FLOAT16, dtypes.INT32, dtypes.INT64)  # every runtime has a Where for these
_MAX_DEPTH = 16  # ops between the elements that are read and those that are written


@rule("ScatterND")
def scatter_through_mask_to_where(op: Op, build: Builder) -> Data | None:
    """Writing a function of the elements that a mask picks back to their places is a Where."""
    x, indices, updates = op.inputs
    mask = _mask_of(indices)
    if mask is None or op["reduction"] != "none" or x.dtype not in _SELECTABLE:
        return None
    if not mask.rank or shape(x)[: mask.rank] != mask.shape:
        return None
    inner_rank = len(shape(x)) - mask.rank

    @functools.cache
    def unmasked(data: Data, depth: int) -> Data:
        """`data` has a row for each position that the mask selects. The result has one for every position."""
        if len(shape(data)) <= inner_rank:
            return data
        if shape(data)[0] == 1:
            return build.Squeeze(data, [0])
        producer = data.producer
        require(producer is not None and depth > 0 and len(shape(data)) == inner_rank + 1)
        assert producer is not None
        if producer.type == "GatherND" and not producer["batch_dims"] and _mask_of(producer.inputs[1]) is mask:
            require(shape(producer.inputs[0])[: mask.rank] == mask.shape)
            return producer.inputs[0]
        if producer.type == "Expand":
            return unmasked(producer.inputs[0], depth - 1)
        if producer.type == "ConstantOfShape" and "value" in producer.attrs:
            return build.constant(producer["value"].reshaped(()))
        # An integer divisor may be 0 at the positions that the mask leaves out.
        may_trap = producer.type in ("Div", "Mod") and data.dtype is not None and data.dtype.is_integer
        if not has_trait(producer, Trait.UNARY | Trait.BROADCASTING) or (
            may_trap and not producer.inputs[1].is_constant
        ):
            raise Unknown
        return build.copy(producer, [each and unmasked(each, depth - 1) for each in producer.inputs])[0]

    values = unmasked(updates, _MAX_DEPTH)
    condition = mask if mask.dtype is dtypes.BOOL else build.Cast(mask, to=dtypes.BOOL)
    if inner_rank:
        condition = build.Unsqueeze(condition, list(range(mask.rank, mask.rank + inner_rank)))
    return build.Where(condition, values, x)


def _mask_of(indices: Data) -> Data | None:
    transpose = indices.made_by("Transpose")
    non_zero = transpose.inputs[0].made_by("NonZero") if transpose and transpose.get("perm") in (None, (1, 0)) else None
    return non_zero.inputs[0] if non_zero else None
