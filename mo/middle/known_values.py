"""Shape arithmetic whose result inference already knows."""

from __future__ import annotations

import numpy as np

from mo.graph import Data, Op
from mo.transform import Builder, rule


@rule()
def fold_known_dims(op: Op, build: Builder) -> list[Data | None] | None:
    """Replace shape arithmetic that always gives the same numbers by those numbers."""
    if op.output.symbolic is None:
        return None
    return [
        build.constant(np.array(data.symbolic.tolist()).reshape(data.symbolic.shape), data.dtype)
        if data.symbolic is not None and data.user_count and all(isinstance(item, int) for item in data.symbolic.flat)
        else None
        for data in op.outputs
    ]
