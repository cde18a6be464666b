"""The table of decompositions, and what its entries share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mo.graph import Data, Dim, DType, Op
from mo.ops.operands import Unknown
from mo.ops.table import OpTable
from mo.transform import Builder
from mo.transform.transforms import Replacement

decomposition_of: OpTable[Callable[[Op, Builder], Replacement]] = OpTable("decompose")
"""An entry writes an op in the fewest simpler ones. It returns None, or raises `Unknown`, for a form that it cannot."""


def dtype(data: Data) -> DType:
    if data.dtype is None:
        raise Unknown
    return data.dtype


def cast(build: Builder, data: Data, to: DType) -> Data:
    return data if data.dtype is to else build.Cast(data, to=to)


def positions(build: Builder, start: Dim, stop: Dim, near: Sequence[Data]) -> Data:
    """The whole numbers from `start` up to `stop`, which are dims of the tensors `near`."""
    first, last = (build.Squeeze(build.sizes([size], near), [0]) for size in (start, stop))
    return build.Range(first, last, 1)
