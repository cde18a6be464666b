"""How large an integer input may be before the source overflows, after which its outputs need not be matched."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection

from mo.graph import Data, DType, Graph, Op, dtypes
from mo.ops.record import Trait, has_trait, record_of

_KEEPS_MAGNITUDE = {"Cast", "CastLike", "Abs", "Neg", "Sign", "Floor", "Ceil", "Round"}
_SUMS = {"ReduceSum", "ReduceMean", "ReduceL1", "CumSum"}
_MAX_TERMS = 2**24  # in such a sum
_FLOAT_LIMITS = {dtypes.FLOAT32: math.inf, dtypes.FLOAT64: 2**24}  # an engine computes float64 in float32


def integer_limits(graph: Graph) -> dict[str, float]:
    """By input, a magnitude that is safe. It is 0 where nothing is known of an op that the input reaches."""
    limits: defaultdict[Data, float] = defaultdict(lambda: math.inf)
    _propagate_backward(graph, limits)
    return {data.name: min(limits[data], _type_limit(data.dtype)) for data in graph.inputs}


def subtracted_from_each_other(graph: Graph, candidates: Collection[str]) -> set[str]:
    """The inputs among `candidates` of which only differences count, so that a common offset cancels."""
    # For each tensor that holds the values of such inputs, their names.
    origins = {data: {data.name} for data in graph.inputs if data.name in candidates}
    if not origins:
        return set()
    differences: list[set[str]] = []
    used_otherwise: set[str] = set()
    for op in graph.walk():
        names = {name for data in op.inputs for name in origins.get(data, ())}
        if not names or has_trait(op, Trait.READS_SHAPE):
            continue
        if op.type == "Sub" and all(data in origins for data in op.inputs):
            differences.append(names)
        elif has_trait(op, Trait.MOVES_DATA | Trait.SELECTS) and origins.keys().isdisjoint(op.inputs[1:]):
            origins.update(dict.fromkeys(op.outputs, names))
        else:
            used_otherwise |= names
    subtracted = {name for names in differences for name in names}
    return subtracted if subtracted.isdisjoint(used_otherwise) else set()


def is_only_widened(data: Data) -> bool:
    """Whether integers become a type of more bits before anything is computed from them, as audio samples do."""
    pending = [data]
    while pending:
        narrow = pending.pop()
        for op in narrow.users:
            if has_trait(op, Trait.MOVES_DATA) and narrow not in op.inputs[1:]:
                pending += op.outputs
            elif not (has_trait(op, Trait.READS_SHAPE) or _widens(op)):
                return False
    return True


def _widens(op: Op) -> bool:
    if op.type not in ("Cast", "DequantizeLinear"):
        return False
    before, after = op.inputs[0].dtype, op.output.dtype
    return before is not None and after is not None and after.bits > before.bits


def _propagate_backward(graph: Graph, limits: defaultdict[Data, float]) -> None:
    for op in reversed(list(graph.ops)):
        result_limit = min((min(limits[data], _type_limit(data.dtype)) for data in op.outputs), default=0)
        # What a loop carries may grow with every iteration.
        body_limit = result_limit if op.type == "If" or result_limit == math.inf else 0
        for body in op.bodies:
            for output in body.outputs:
                limits[output.data] = min(limits[output.data], body_limit)
            _propagate_backward(body, limits)
        for index, data in enumerate(op.inputs):
            limits[data] = min(limits[data], _operand_limit(op, index, result_limit))


def _operand_limit(op: Op, index: int, result_limit: float) -> float:
    record, dtype = record_of(op), op.inputs[index].dtype
    if index in record.size_operands or index in record.index_operands:
        return 0
    if has_trait(op, Trait.READS_SHAPE | Trait.COMPARISON):
        return math.inf
    if op.type in _KEEPS_MAGNITUDE or has_trait(op, Trait.MOVES_DATA | Trait.SELECTS):
        return result_limit
    if dtype is None or not dtype.is_integer:  # floats that large are coarsely rounded, which a Sin would magnify
        return 0
    if op.type == "Mod" and op.inputs[1].is_constant:
        return math.inf
    if op.type in ("Div", "Mod"):
        return result_limit
    if op.type in ("Add", "Sub"):
        return result_limit / 2
    if op.type == "Mul":
        factors = op.inputs[1 - index].tensor
        if factors is None:
            return math.sqrt(result_limit)
        return float(result_limit / abs(factors.array.astype(float)).max(initial=1))
    if op.type in _SUMS and index == 0:
        return result_limit / _MAX_TERMS
    return 0


def _type_limit(dtype: DType | None) -> float:
    if dtype is None:
        return 0
    if dtype is dtypes.BOOL:
        return math.inf
    if dtype.is_integer:
        value_bits = dtype.bits - 1 if dtype.kind == "int" else dtype.bits
        return float(2**value_bits - 1)
    return _FLOAT_LIMITS.get(dtype, 0)
