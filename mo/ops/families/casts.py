"""Changes of element type."""

from __future__ import annotations

import ml_dtypes
import numpy as np

from mo.graph import DType, Op, dims, dtypes
from mo.graph.tensor import Array
from mo.ops.axes import SAME_AXES
from mo.ops.families.arithmetic import define_unary
from mo.ops.operands import require
from mo.ops.record import Trait, define, same_as_input
from mo.ops.symbolic import dim_by_dim, held_dims, truth

_SATURATING = (dtypes.FLOAT8E4M3FN, dtypes.FLOAT8E4M3FNUZ, dtypes.FLOAT8E5M2, dtypes.FLOAT8E5M2FNUZ)


def _cast(op: Op, x: Array, like: Array | None = None) -> Array:
    source, target = dtypes.from_numpy(x.dtype), op.output.dtype
    if source is target:
        return x
    assert target is not None
    require(not {source.kind, target.kind} & {"string", "complex"})  # runtimes print and parse numbers differently
    if source.is_float and source.bits < 32:
        x = x.astype(np.float32)
    elif source.bits < 8:
        x = x.astype(np.int8)
    if target.is_integer:
        return _to_integer(x, target)
    if target.is_float and target.bits < 16:
        return _to_narrow_float(op, x.astype(np.float32), target)
    return x.astype(target.numpy)


def _to_integer(x: Array, target: DType) -> Array:
    if x.dtype.kind == "f":
        whole, limits = np.trunc(x.astype(np.float64)), ml_dtypes.iinfo(target.numpy)  # type: ignore[no-untyped-call]
        require(((whole >= float(limits.min)) & (whole < float(limits.max + 1))).all())
        require(target.bits >= 8 or (whole == x).all())  # into a narrower type, some runtimes round
    return (x if target.bits >= 8 else x.astype(np.int8)).astype(target.numpy)


def _to_narrow_float(op: Op, x: Array, target: DType) -> Array:
    require(target is not dtypes.FLOAT8E8M0)
    largest = float(ml_dtypes.finfo(target.numpy).max)  # type: ignore[no-untyped-call]
    if target not in _SATURATING:
        require((np.abs(x) <= largest).all())
    elif op["saturate"]:
        # What infinity becomes in the types without one changed with opset 24.
        is_settled = target in (dtypes.FLOAT8E4M3FN, dtypes.FLOAT8E5M2) or op.graph.model.opsets.get("", 0) >= 24
        require(is_settled or not np.isinf(x).any())
        x = np.clip(x, -largest, largest)
    return x.astype(target.numpy)


def _cast_dims(op: Op) -> Array:
    if op.output.dtype is dtypes.BOOL:
        return dim_by_dim(lambda dim: truth(dims.equal(dim, 0), negated=True), held_dims(op))
    return held_dims(op)


define_unary(
    "Cast",
    _cast,
    Trait.TYPE_BOUND | Trait.EXACT_CONSTANTS,
    dtype=lambda op: dtypes.from_code(op["to"]),
    symbolic=_cast_dims,
)
define("CastLike", Trait.TYPE_BOUND, shape=same_as_input, axes=SAME_AXES, evaluate=_cast, symbolic=_cast_dims)


def _reinterpret(op: Op, x: Array) -> Array:
    source, target = dtypes.from_numpy(x.dtype), dtypes.from_code(op["to"])
    require(source.bits == target.bits >= 8 and target is not dtypes.BOOL)
    return x.view(target.numpy)


define("BitCast", Trait.TYPE_BOUND, evaluate=_reinterpret)
