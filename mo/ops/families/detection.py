"""Non-maximum suppression with results of a fixed size, which ONNX has no op for.

SelectDetections(boxes [N,A,4], scores [N,A,C], offsets?, scales?) gives each candidate its best class, and keeps those
that greedy suppression within a class keeps, among the best `candidates` whose score is above `score`. The results are
their count [N,1], and the first `top` of their corners, scores and classes, padded with zeros. The corners have
`offsets` taken off, and are then multiplied by `scales`. With `centers`, a box comes as its centre and its size.
"""

from __future__ import annotations

from mo.graph import Op, Shape, dtypes
from mo.ops.operands import shape
from mo.ops.record import Trait, define

SELECT_DETECTIONS = "mo::SelectDetections"


def _shapes(op: Op) -> list[Shape]:
    images, top = shape(op.inputs[0])[0], op["top"]
    return [(images, 1), (images, top, 4), (images, top), (images, top)]


define(
    SELECT_DETECTIONS,
    Trait.STEPS,
    dtype=lambda op: [dtypes.INT32, dtypes.FLOAT32, dtypes.FLOAT32, dtypes.INT32],
    shape=_shapes,
    float32_operands=(0, 1, 2, 3),
)
