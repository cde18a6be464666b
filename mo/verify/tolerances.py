"""How far a result may be from its source."""

from dataclasses import dataclass

from mo.graph import Graph, dtypes

_QUANTIZING = {"QuantizeLinear", "DynamicQuantizeLinear"}


@dataclass(frozen=True)
class Precision:
    tolerance: float  # relative to a value's own size plus the typical size in its tensor
    jitter: float  # well above the error of one rounding


FULL = Precision(2e-4, 4e-6)
TENSOR_FLOAT = Precision(1e-2, 2e-3)  # a GPU multiplies float32 with 10 bits of mantissa
HALF = Precision(2e-2, 2e-3)
BRAIN = Precision(1e-1, 1.6e-2)
QUANTIZED = Precision(5e-2, 4e-6)


def precision_of(graph: Graph, at_best: Precision) -> Precision:
    """That of the coarsest arithmetic in the graph."""
    found = [at_best]
    for op in graph.walk():
        if op.type in _QUANTIZING and not op.inputs[0].is_constant:
            found.append(QUANTIZED)
        for dtype in (data.dtype for data in (*op.inputs, *op.outputs)):
            if dtype is dtypes.FLOAT16 or dtype is dtypes.BFLOAT16:
                found.append(HALF if dtype is dtypes.FLOAT16 else BRAIN)
    return Precision(max(x.tolerance for x in found), max(x.jitter for x in found))
