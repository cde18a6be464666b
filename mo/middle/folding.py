"""Computing at compile time what does not depend on the inputs."""

from __future__ import annotations

import numpy as np

from mo.graph import Data, Op, dims
from mo.ops.values import value_of
from mo.transform import Builder, rule

MOST_GROWTH = 4096  # bytes that a fold may add to the file


@rule()
def fold_constants(op: Op, build: Builder) -> list[Data] | None:
    """Replace an op whose inputs are all constant by its result, unless that makes the file larger."""
    if not all(data.is_constant for data in op.inputs if data) or (evaluate := value_of.find(op)) is None:
        return None
    freed = sum(data.tensor.nbytes for data in set(op.inputs) if data.tensor and data.sole_user is op)
    sizes = [(data.dtype, dims.static(data.shape)) for data in op.outputs]
    if any(dtype is None or shape is None for dtype, shape in sizes):
        return None
    if sum(dtype.bytes_for(int(np.prod(shape))) for dtype, shape in sizes if dtype and shape) > freed + MOST_GROWTH:
        return None
    with np.errstate(all="ignore"):
        found = evaluate(op, *(data.value for data in op.inputs))
    results = found if isinstance(found, list) else [found]
    return [build.constant(result, data.dtype) for result, data in zip(results, op.outputs, strict=False)]
