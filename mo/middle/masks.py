"""Assigning through a mask, as `x[mask] = f(x[mask])` is exported: NonZero, GatherND and ScatterND."""

from __future__ import annotations

import functools

from mo.graph import Data, Op, dtypes
from mo.ops.operands import Unknown, require, shape
from mo.ops.record import Trait, has_trait
from mo.transform import Builder, rule

_SELECTABLE = (dtypes.FLOAT32, dtypes.FLOAT16, dtypes.INT32, dtypes.INT64)  # by every runtime
_DEEPEST = 16  # ops between the elements that are read and those that are written


@rule("ScatterND")
def scatter_through_mask_to_where(op: Op, build: Builder) -> Data | None:
    """Writing a function of the elements that a mask picks back to their places is a Where."""
    x, places, updates = op.inputs
    mask = _mask_of(places)
    if mask is None or op["reduction"] != "none" or x.dtype not in _SELECTABLE:
        return None
    if not mask.rank or shape(x)[: mask.rank] != mask.shape:
        return None
    inner = len(shape(x)) - mask.rank

    @functools.cache
    def everywhere(data: Data, depth: int) -> Data:
        """`data` has a row for each place that is picked. The result has one for every place."""
        if len(shape(data)) <= inner or shape(data)[0] == 1:
            return data if len(shape(data)) <= inner else build.Squeeze(data, [0])
        maker = data.producer
        require(maker is not None and depth and len(shape(data)) == inner + 1)
        assert maker is not None
        if maker.type == "GatherND" and not maker["batch_dims"] and _mask_of(maker.inputs[1]) is mask:
            require(shape(maker.inputs[0])[: mask.rank] == mask.shape)
            return maker.inputs[0]
        if maker.type == "Expand":
            return everywhere(maker.inputs[0], depth - 1)
        if maker.type == "ConstantOfShape" and "value" in maker.attrs:
            return build.constant(maker["value"].reshaped(()))
        # An integer that the mask kept out may be the zero that nothing can be divided by.
        may_trap = maker.type in ("Div", "Mod") and data.dtype is not None and data.dtype.is_integer
        if not has_trait(maker, Trait.UNARY | Trait.BROADCASTING) or (may_trap and not maker.inputs[1].is_constant):
            raise Unknown
        return build.copy(maker, [each and everywhere(each, depth - 1) for each in maker.inputs])[0]

    values = everywhere(updates, _DEEPEST)
    picked = mask if mask.dtype is dtypes.BOOL else build.Cast(mask, to=dtypes.BOOL)
    picked = build.Unsqueeze(picked, list(range(mask.rank, mask.rank + inner))) if inner else picked
    return build.Where(picked, values, x)


def _mask_of(places: Data) -> Data | None:
    turned = places.made_by("Transpose")
    found = turned.inputs[0].made_by("NonZero") if turned and turned.get("perm") in (None, (1, 0)) else None
    return found.inputs[0] if found else None
