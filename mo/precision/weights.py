"""Rounding weights to sixteen bits, and `--compress_to_fp16`."""

from __future__ import annotations

import ml_dtypes
import numpy as np

from mo.graph import Data, DType, Graph, Op, Tensor, dtypes
from mo.graph.graph import constant
from mo.graph.tensor import Array
from mo.middle.keep_precision import kept_by_request
from mo.ops.exactness import reaches_discontinuous_op
from mo.ops.operands import MOST_ELEMENTS
from mo.ops.record import Trait, has_trait, record_of
from mo.transform import Context


def fits(data: Data, dtype: DType) -> bool:
    """Whether it is a constant that loses only low bits in `dtype`. Tiny elements beside large ones may underflow."""
    if data.tensor is None or data.tensor.sparse is not None:
        return False
    array = data.tensor.array
    limits = ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call]
    largest = max(array.max(initial=0), -array.min(initial=0))
    if not np.isfinite(largest):
        largest = np.abs(array[np.isfinite(array)]).max(initial=0)
    if _rounds_integers(array, dtype):
        return False
    smallest = largest  # the smallest magnitude that must not underflow
    if any(has_trait(user, Trait.DIVIDES) for user in data.users):
        smallest = np.abs(array[array != 0]).min(initial=largest)
    return bool(largest == 0 or (float(limits.smallest_normal) <= smallest and largest <= float(limits.max)))


def _rounds_integers(array: Array, dtype: DType) -> bool:
    """Whether it is a table of integers that `dtype` would change. Those are ids, counts or positions."""
    if array.size <= 1:
        return False
    for part in (array.flat[:MOST_ELEMENTS], array):  # the first few elements rule out most weights quickly
        if not (part == np.trunc(part)).all():
            return False
    with np.errstate(over="ignore"):
        return not np.array_equal(array.astype(dtype.numpy), array)


def rounded(data: Data, dtype: DType) -> Data:
    assert data.tensor is not None
    return constant(Tensor.of(data.tensor.array, dtype), data.name)


def store_as_float16(graph: Graph, context: Context) -> None:
    kept = kept_by_request(graph, context)
    for data in dict.fromkeys(data for op in graph.walk() for data in op.inputs):
        if data.tensor is None or data.dtype is not dtypes.FLOAT32 or data.tensor.size <= MOST_ELEMENTS:
            continue
        if any(op in kept or not _tolerates_rounding(op) for op in data.users) or not fits(data, dtypes.FLOAT16):
            continue
        half = rounded(data, dtypes.FLOAT16)
        assert half.tensor is not None
        if reaches_discontinuous_op(data) and not np.array_equal(half.tensor.array, data.tensor.array):
            continue
        half.tensor.is_compressed = True
        scopes = {user.graph for user in data.users}
        build = context.builder(data.users[0], scopes.pop() if len(scopes) == 1 else graph)
        graph.replace_uses(data, build.Cast(half, to=dtypes.FLOAT32.code))


def _tolerates_rounding(op: Op) -> bool:
    is_known = (op.schema is not None and not op.domain) or "fp16" in record_of(op).precisions
    return is_known and not has_trait(op, Trait.EXACT_CONSTANTS)
