"""How large an integer input may be before arithmetic overflows, after which no result is owed."""

from __future__ import annotations

import math
from collections import defaultdict

from mo.graph import Data, DType, Graph, Op, dtypes
from mo.ops.record import Trait, has_trait, record_of

_NO_LARGER = {"Cast", "CastLike", "Abs", "Neg", "Sign", "Floor", "Ceil", "Round"}
_NO_LARGER_TRAITS = Trait.MOVES_DATA | Trait.SELECTS
_SUMS, _MOST_TERMS = {"ReduceSum", "ReduceMean", "ReduceL1", "CumSum"}, 2**24
_FLOAT_LIMITS = {dtypes.FLOAT32: math.inf, dtypes.FLOAT64: 2**24}  # an engine computes float64 in float32


def headroom(graph: Graph) -> dict[str, float]:
    """By input, a magnitude that is safe. It is 0 where nothing is known of an op on the way."""
    room: defaultdict[Data, float] = defaultdict(lambda: math.inf)
    _walk_back(graph, room)
    return {data.name: min(room[data], _limit(data.dtype)) for data in graph.inputs}


def _walk_back(graph: Graph, room: defaultdict[Data, float]) -> None:
    for op in reversed(list(graph.ops)):
        left = min((min(room[data], _limit(data.dtype)) for data in op.outputs), default=0)
        for body in op.bodies:
            for end in body.outputs:  # what a loop carries may grow with every trip
                room[end.data] = min(room[end.data], left if op.type == "If" or left == math.inf else 0)
            _walk_back(body, room)
        record = record_of(op)
        for index, data in enumerate(op.inputs):
            is_place = index in record.size_operands or index in record.index_operands
            room[data] = min(room[data], 0 if is_place else _before(op, index, left))


def _before(op: Op, index: int, left: float) -> float:
    """The room of an operand, if the results have so much `left`."""
    dtype = op.inputs[index].dtype
    if has_trait(op, Trait.READS_SHAPE | Trait.COMPARISON):
        return math.inf
    if op.type in _NO_LARGER or has_trait(op, _NO_LARGER_TRAITS):
        return left
    if dtype is None or not dtype.is_integer:  # floats that large are all rounding, which a Sin would magnify
        return 0
    if op.type in ("Div", "Mod"):
        return math.inf if op.type == "Mod" and op.inputs[1].is_constant else left
    if op.type in ("Add", "Sub"):
        return left / 2
    if op.type == "Mul":
        factors = op.inputs[1 - index].tensor
        return math.sqrt(left) if factors is None else left / abs(factors.array.astype(float)).max(initial=1)
    return left / _MOST_TERMS if op.type in _SUMS and not index else 0


def _limit(dtype: DType | None) -> float:
    if dtype is not None and dtype.is_integer:
        return float(2 ** (dtype.bits - (dtype.kind == "int")) - 1)
    return math.inf if dtype is dtypes.BOOL else _FLOAT_LIMITS.get(dtype, 0) if dtype else 0
