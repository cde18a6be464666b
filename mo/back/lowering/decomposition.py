"""The table of decompositions, and what its entries share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from mo.graph import Data, Dim, DType, Op
from mo.ops.operands import Unknown
from mo.ops.registry import Registry
from mo.transform import Builder
from mo.transform.transforms import Replacement

Lowering: TypeAlias = Callable[[Op, Builder], Replacement]
"""It writes an op in the fewest simpler ones, and returns None or raises `Unknown` for a form that it cannot."""

decomposition_of: Registry[Lowering] = Registry("decompose")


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
