"""Giving a 16-bit Attention a float32 mask of huge numbers, so that a fully masked row keeps its values.

In float32, a huge number absorbs the score that it is added to, so a query that sees no key gets the mean of the
values. No float16 is so large. The same result comes of a query of zeros under a row of zeros.
"""

from __future__ import annotations

import numpy as np

from mo.export.lowering.attention import attention_operands, has_window, whole_mask
from mo.graph import Op
from mo.ops.operands import shape
from mo.transform import Builder

MASK_INPUT = 3
_ABSORBS_SCORES = -1e8
_LOWEST_ADDED = np.nextafter(np.finfo(np.float32).min, np.float32(0))  # anything lower hides a key, as -inf does


def bring_mask_into_range(op: Op, build: Builder) -> None:
    """Shift each row so that its largest element is 0, which Softmax ignores. Huge elements then round to -inf."""
    query, mask = op.inputs[0], op.inputs[MASK_INPUT]
    if op["is_causal"] or has_window(op) or op.input(6):  # only the keys that the query may see count
        by_head, keys, _ = attention_operands(op, build)
        mask = whole_mask(op, build, by_head, keys) or mask
    elif mask.value is not None and not np.atleast_1d(mask.value).max(axis=-1, initial=-np.inf).any():
        return
    row_max = build.ReduceMax(mask, [-1])
    op.graph.set_input(op, MASK_INPUT, build.Sub(mask, build.Max(row_max, _LOWEST_ADDED)))
    if len(shape(query)) == 3 and len(shape(mask)) > 2:  # the queries have no axis for the heads
        row_max = build.ReduceMax(row_max, [-3], keepdims=0)
    op.graph.set_input(op, 0, build.Where(build.Less(row_max, _ABSORBS_SCORES), 0, query))
