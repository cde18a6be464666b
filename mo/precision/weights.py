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
    """Whether rounding a constant loses only its last bits. Beside large elements, tiny ones may vanish."""
    if data.tensor is None or data.tensor.sparse is not None:
        return False
    array, limits = data.tensor.array, ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call]
    largest = max(array.max(initial=0), -array.min(initial=0))
    if not np.isfinite(largest):
        largest = np.abs(array[np.isfinite(array)]).max(initial=0)
    if _rounds_whole_numbers(array, dtype):
        return False
    smallest = largest
    if any(has_trait(user, Trait.DIVIDES) for user in data.users):
        smallest = np.abs(array[array != 0]).min(initial=largest)
    return bool(largest == 0 or (float(limits.smallest_normal) <= smallest and largest <= float(limits.max)))


def _rounds_whole_numbers(array: Array, dtype: DType) -> bool:
    """A table of them holds ids, counts or positions, wherever they go."""
    is_whole = array.size > 1 and all((part == np.trunc(part)).all() for part in (array.flat[:MOST_ELEMENTS], array))
    with np.errstate(over="ignore"):
        return is_whole and not np.array_equal(array.astype(dtype.numpy), array)


def rounded(data: Data, dtype: DType) -> Data:
    assert data.tensor is not None
    return constant(Tensor.of(data.tensor.array, dtype), data.name)


def store_as_float16(graph: Graph, context: Context) -> None:
    kept = kept_by_request(graph, context)
    for data in dict.fromkeys(data for op in graph.walk() for data in op.inputs):
        is_weight = data.tensor is not None and data.dtype is dtypes.FLOAT32 and data.tensor.size > MOST_ELEMENTS
        is_free = is_weight and all(op not in kept and _tolerates_rounding(op) for op in data.users)
        if is_free and fits(data, dtypes.FLOAT16):
            half = rounded(data, dtypes.FLOAT16)
            assert half.tensor is not None and data.tensor is not None
            if reaches_discontinuous_op(data) and not np.array_equal(half.tensor.array, data.tensor.array):
                continue
            half.tensor.is_compressed = True
            scopes = {user.graph for user in data.users}
            build = context.builder(data.users[0], scopes.pop() if len(scopes) == 1 else graph)
            graph.replace_uses(data, build.Cast(half, to=dtypes.FLOAT32.code))


def _tolerates_rounding(op: Op) -> bool:
    is_known = (op.schema is not None and not op.domain) or "fp16" in record_of(op).precisions
    return is_known and not has_trait(op, Trait.EXACT_CONSTANTS)
