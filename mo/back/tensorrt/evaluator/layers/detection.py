"""Non-maximum suppression."""

from __future__ import annotations

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import Array
from mo.back.tensorrt.evaluator.layer import NetworkLayer, kernel


@kernel("NMS", "INMSLayer")
def non_maximum_suppression(
    layer: NetworkLayer,
    boxes: Array,
    scores: Array,
    per_class: Array,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
) -> tuple[Array, Array]:
    """Rows of (image, class, box), by image and then by falling score, and their number."""
    if boxes.ndim == 3:
        boxes = boxes[:, :, None]
    first, second = np.split(np.broadcast_to(boxes, (*scores.shape, 4)), 2, axis=-1)
    if layer.api.bounding_box_format.name == "CENTER_SIZES":
        first, second = first - second / 2, first + second / 2
    low, high = np.minimum(first, second), np.maximum(first, second)
    max_iou, min_score = (0.0 if value is None else value.item() for value in (iou_threshold, score_threshold))

    rows = []
    for image, table in enumerate(scores):
        ranked = np.argsort(-table, axis=None, kind="stable")[: layer.api.topk_box_limit]
        kept: list[list[int]] = [[] for _ in range(table.shape[1])]
        for box, label in zip(*np.unravel_index(ranked[table.flat[ranked] > min_score], table.shape), strict=True):
            rivals = kept[label]
            if len(rivals) >= per_class.item():
                continue
            if not (_iou(low[image, :, label], high[image, :, label], box, rivals) > max_iou).any():
                rivals.append(box)
                rows.append((image, label, box))
    return np.array(rows, layer.outputs[0].dtype).reshape(-1, 3), np.array(len(rows), layer.outputs[1].dtype)


def _iou(low: Array, high: Array, box: int, others: list[int]) -> Array:
    shared = (np.minimum(high[others], high[box]) - np.maximum(low[others], low[box])).clip(0).prod(-1)
    return shared / ((high[others] - low[others]).prod(-1) + (high[box] - low[box]).prod() - shared)
