"""How far each tensor of a result may be from its source's."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from mo.graph import Data, DType, Graph, dtypes
from mo.ops.record import Trait, has_trait

_QUANTIZING = {"QuantizeLinear", "DynamicQuantizeLinear"}


class Precision(NamedTuple):
    tolerance: float  # relative to a value's own size plus the typical size in its tensor
    jitter: float  # well above the error of one rounding

    def coarser(self, other: Precision) -> Precision:
        return self if self is other else Precision(max(self[0], other[0]), max(self[1], other[1]))


FULL = Precision(2e-4, 4e-6)
TENSOR_FLOAT = Precision(1e-2, 2e-3)  # a GPU multiplies float32 with 10 bits of mantissa
HALF = Precision(2e-2, 2e-3)
BRAIN = Precision(1e-1, 1.6e-2)
QUANTIZED = Precision(5e-2, 4e-6)
_BY_TYPE: dict[DType | None, Precision] = {dtypes.FLOAT16: HALF, dtypes.BFLOAT16: BRAIN}


def precisions(graph: Graph, at_best: Precision, judged_apart: Container[Data] = ()) -> dict[Data, Precision]:
    """For each tensor, that of the coarsest arithmetic on its way, where that is coarser than `at_best`.

    Quantizing a tensor that is `judged_apart` costs nothing, since both models can be given the same values for it.
    """
    found: dict[Data, Precision] = {}
    for op in graph.ops:
        if has_trait(op, Trait.READS_SHAPE):
            continue
        precision = at_best
        for each in (op, *(inner for body in op.bodies for inner in body.walk())):
            if each.type in _QUANTIZING and not each.inputs[0].is_constant and each.inputs[0] not in judged_apart:
                precision = precision.coarser(QUANTIZED)
            for data in (*each.inputs, *each.outputs):
                if coarse := found.get(data) or _BY_TYPE.get(data.dtype):
                    precision = precision.coarser(coarse)
        if precision != at_best:
            found.update(dict.fromkeys(op.outputs, precision))
    return found


def precisions_of_types(graph: Graph) -> dict[str, Precision]:
    """By the names of tensors and outputs. Quantizing is left out, as the other model is expected to do the same."""
    found = precisions(graph, FULL, judged_apart={data for op in graph.walk() for data in op.inputs})
    return {data.name: found[data] for data in found} | {
        x.name: found[x.data] for x in graph.outputs if x.data in found
    }
