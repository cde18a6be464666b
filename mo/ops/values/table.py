"""The table of evaluators, and the checks that they share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mo.graph import Op, dims
from mo.graph.tensor import Array
from mo.ops.operands import Unknown
from mo.ops.table import OpTable

value_of: OpTable[Callable[..., Any]] = OpTable("evaluate")
"""An evaluator takes the op, then an array for each input, or None for one left out. It returns an array, or a list of
them, and raises `Unknown` for a form of the op that it does not cover. A sequence is a tuple of arrays.

The op's inputs are all constants and its results have been inferred from them, so the helpers of the shape rules work
on it. 16-bit floats arrive as float32, and the caller gives each result its type."""

MOST_NEW_ELEMENTS = 1 << 22  # how far a result may outgrow the operands, even if it is only a step to a smaller one
MOST_PRODUCTS = 1 << 30  # multiplications in one op


def require(condition: Any) -> None:
    """Leave the op to run time unless `condition` holds."""
    if not condition:
        raise Unknown


def result_shape(op: Op, index: int = 0) -> tuple[int, ...]:
    if (found := dims.static(op.outputs[index].shape)) is None:
        raise Unknown
    return found


def is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"
