"""Changes of element type. QuantizeLinear and DequantizeLinear have no evaluators, since runtimes look for them."""

from __future__ import annotations

import ml_dtypes
import numpy as np

from mo.graph import DType, Op, dtypes
from mo.graph.tensor import Array
from mo.ops.values.table import require, value_of

_SATURATING = (dtypes.FLOAT8E4M3FN, dtypes.FLOAT8E4M3FNUZ, dtypes.FLOAT8E5M2, dtypes.FLOAT8E5M2FNUZ)


@value_of("Cast", "CastLike")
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


@value_of("BitCast")
def _reinterpret(op: Op, x: Array) -> Array:
    source, target = dtypes.from_numpy(x.dtype), dtypes.from_code(op["to"])
    require(source.bits == target.bits >= 8 and target is not dtypes.BOOL)
    return x.view(target.numpy)
