"""Arithmetic and data movement."""

from __future__ import annotations

import numpy as np

from mo.graph import Op, dims, dtypes
from mo.graph.tensor import Array
from mo.ops import families
from mo.ops.operands import Unknown
from mo.ops.shapes.movement import permutation
from mo.ops.values.table import value_of

_UFUNCS = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Neg": np.negative, "Sqrt": np.sqrt}


@value_of(*_UFUNCS)
def _ufunc(op: Op, *operands: Array) -> Array:
    return _UFUNCS[op.type](*operands)


@value_of(*families.RESHAPES)
def _reshape(op: Op, x: Array, *_: Array) -> Array:
    if (shape := dims.static(op.output.shape)) is None:
        raise Unknown
    return x.reshape(shape)


@value_of("Transpose")
def _transpose(op: Op, x: Array) -> Array:
    return x.transpose(permutation(op))


@value_of("Concat")
def _concat(op: Op, *parts: Array) -> Array:
    return np.concatenate(parts, op["axis"])


@value_of("Cast")
def _cast(op: Op, x: Array) -> Array:
    to = dtypes.from_code(op["to"])
    if to.bits < 16 or x.dtype.kind not in "fiub" or to is dtypes.STRING:
        raise Unknown
    return x.astype(to.numpy)
