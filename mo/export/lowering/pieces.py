"""Small computations that many lowerings are made of. Each raises `Unknown` if a type or a rank is not known."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from mo.graph import Data, Dim, DType, dims, dtypes
from mo.ops.operands import MOST_ELEMENTS, Unknown, shape
from mo.ops.record import Trait, has_trait
from mo.transform import Builder
from mo.transform.builder import known_dtype
from mo.transform.capabilities import Feature

NEEDS_FIXED_SIZES = "it can be written in other ops only where its sizes are fixed"
_DEEPEST = 8  # ops behind a mask that are searched for its values


dtype = known_dtype
cast = Builder.cast


def fixed_dim(size: Dim) -> int:
    if not isinstance(size, int):
        raise Unknown(NEEDS_FIXED_SIZES)
    return size


def fixed(sizes: Sequence[Dim]) -> tuple[int, ...]:
    if (found := dims.static(tuple(sizes))) is None:
        raise Unknown(NEEDS_FIXED_SIZES)
    return found


def in_float32(build: Builder, data: Data) -> Data:
    """A 16-bit float as float32, so that a computation of several steps rounds once, as one op would."""
    return build.cast(data, dtypes.FLOAT32) if dtype(data).is_float and dtype(data).bits < 32 else data


def extremes(of: DType) -> tuple[Any, Any]:
    """The lowest and the highest value."""
    if of.is_float:
        return -np.inf, np.inf
    if of.kind == "int":
        return -(2 ** (of.bits - 1)), 2 ** (of.bits - 1) - 1
    return 0, 1 if of is dtypes.BOOL else 2**of.bits - 1


def lowest(of: DType) -> float:
    """The lowest finite float."""
    return float(ml_dtypes.finfo(of.numpy).min)  # type: ignore[no-untyped-call]


def least_value(data: Data, depth: int = _DEEPEST) -> float:
    """A lower bound on a mask's values, found through the ops that select, move and add constants, or -inf."""
    if (values := data.value) is not None:
        return float(values.min()) if values.size else np.inf
    op = data.producer
    if op is None or not depth or not dtype(data).is_float:
        return -np.inf
    if op.type == "ConstantOfShape":
        return float(op["value"].array.min()) if "value" in op.attrs else 0
    if op.type not in ("Add", "Cast", "Where") and not has_trait(op, Trait.MOVES_DATA):
        return -np.inf
    bounds = [least_value(x, depth - 1) for x in op.inputs if x and dtype(x).is_float]
    if not bounds:
        return -np.inf
    bound = sum(bounds) if op.type == "Add" else min(*bounds, 0)  # an op that moves data may fill in zeros
    with np.errstate(over="ignore"):
        return float(np.array(bound).astype(dtype(data).numpy))


def scalar(build: Builder, size: Dim, *near: Data) -> Data:
    """A dim as an int64 of no axes."""
    return build.scalar(size, near)


def iota(build: Builder, size: Dim, *near: Data) -> Data:
    """0, 1, ... up to `size`."""
    if isinstance(size, int) and size <= MOST_ELEMENTS:
        return build.constant(np.arange(size, dtype=np.int64))
    result = build.Range(build.constant(0), scalar(build, size, *near), 1)
    result.shape = (size,)
    return result


def span(build: Builder, start: Dim, stop: Dim, near: Sequence[Data]) -> Data:
    """The whole numbers from `start` up to `stop`, which are dims of the tensors `near`."""
    first, last = (build.Squeeze(build.sizes([size], near), [0]) for size in (start, stop))
    return build.Range(first, last, 1)


def padded_rank(build: Builder, data: Data, trailing: int) -> Data:
    """`data` with more axes of size 1 at its end, so that it broadcasts against earlier axes."""
    rank = len(shape(data))
    return build.Unsqueeze(data, list(range(rank, rank + trailing))) if trailing else data


def positions(build: Builder, data: Data, axis: int) -> Data:
    """Each element's index along `axis`, in a shape that broadcasts against `data`."""
    sizes = shape(data)
    return padded_rank(build, iota(build, sizes[axis], data), len(sizes) - 1 - axis % len(sizes))


def clamp(build: Builder, data: Data, low: Any, high: Any) -> Data:
    return build.Min(build.Max(data, low), high)


def within(build: Builder, data: Data, low: Any, high: Any) -> Data:
    """Whether low <= data <= high."""
    return build.Not(build.Or(build.Less(data, low), build.Greater(data, high)))


def floor_divide(build: Builder, dividend: Data, divisor: Data) -> Data:
    """For integers and a positive divisor. Div rounds toward zero."""
    quotient = build.Div(dividend, divisor)
    return build.Where(build.Greater(build.Mul(quotient, divisor), dividend), build.Sub(quotient, 1), quotient)


def part(build: Builder, data: Data, axis: int, start: int, end: int) -> Data:
    return build.Slice(data, [start], [end], [axis])


def reshape_with_zeros(build: Builder, x: Data, target: Data) -> Data:
    """A Reshape for which a 0 in `target` is a size, at any opset."""
    if build.context.target.supports(Feature.RESHAPE_ALLOWZERO):
        return build.Reshape(x, target, allowzero=1)
    # Without allowzero, a 0 in the target copies the input's size. So the input is first given a size of 0 at those
    # axes. That loses nothing, since it is empty whenever there is one.
    zeros_and_ones = build.Cast(build.Cast(target, to=dtypes.BOOL), to=dtypes.INT64)
    return build.Reshape(build.Expand(build.Reshape(x, [-1]), zeros_and_ones), target)
