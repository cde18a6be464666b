"""Choosers: the ops that pick indices by scores, such as TopK, ArgMax or NonMaxSuppression.

One changed choice reorders all that follows, and a random op differs in every run. So to measure an error, the results
of both are pinned: their readers are fed the reference's. The scores that the choosers read count as outputs instead.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from mo.graph import Data, Graph, Op
from mo.ops.families.detection import SELECT_DETECTIONS
from mo.ops.families.generators import is_random
from mo.ops.record import Trait, has_trait


def chooses(op: Op) -> bool:
    if not has_trait(op, Trait.STEPS | Trait.COMPARISON) or has_trait(op, Trait.ELEMENTWISE | Trait.QUANTIZATION):
        return False
    return any(data.dtype and data.dtype.is_integer for data in op.outputs)


def scores_of(op: Op) -> dict[int, Data]:
    """A chooser's computed float inputs, by index."""
    leading = enumerate(op.inputs[:2])
    return {index: data for index, data in leading if data.dtype and data.dtype.is_float and not data.is_constant}


def results_to_pin(op: Op) -> list[Data]:
    if not chooses(op) and not is_random(op):
        return []
    pins_floats = is_random(op) or op.type == SELECT_DETECTIONS
    return [data for data in op.outputs if data.user_count and data.dtype and (pins_floats or data.dtype.is_integer)]


def downstream(starts: Iterable[Data], graph: Graph, stops: Collection[Data] = ()) -> set[Data]:
    """These tensors and all that depend on them, other than through `stops`."""
    reached = set(starts)
    for op in graph.ops:
        if any(data in reached and data not in stops for data in op.reads):
            reached.update(op.outputs)
    return reached
