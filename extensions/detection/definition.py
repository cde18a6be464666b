"""DetectionOutput(locations [N,4P], confidences [N,PC], priors [1 or N,2,4P]), for P priors and C classes.

Each row of the result is (image, class, score, left, top, right, bottom). Rows go by image, then class, then falling
score. The first row that is left over has the image -1, and all else is zero.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import mo

from ..common import Array, shape
from .decomposition import decompose
from .settings import Settings, settings_of


def _shape(op: mo.Op) -> tuple[mo.Dim | None, ...]:
    settings = settings_of(op)
    if len(op.inputs) != 3 or not all(op.inputs):
        raise mo.MoError("DetectionOutput supports three inputs: locations, confidences and priors")
    if any(data.shape is None for data in op.inputs):
        return 1, 1, None, 7
    locations, confidences, priors = map(shape, op.inputs)
    if not _shapes_fit(locations, confidences, priors, settings):
        prior_rows = 2 if settings.has_variances else 1
        raise mo.MoError(
            f"DetectionOutput cannot take {', '.join(map(repr, op.inputs))}\n"
            "  For P priors and C classes it needs [N,4P], [N,PC] and normalized priors "
            f"[1,{prior_rows},4P]."
        )
    return 1, 1, locations[0] * _rows_per_image(settings, locations[1] // 4, confidences[1]), 7


def _shapes_fit(locations: mo.Shape, confidences: mo.Shape, priors: mo.Shape, settings: Settings) -> bool:
    if (len(locations), len(confidences), len(priors)) != (2, 2, 3):
        return False
    images, offsets = locations
    scores = confidences[1]
    prior_rows = 2 if settings.has_variances else 1
    equal = [(images, confidences[0]), (offsets, priors[2]), (offsets % 4, 0), (priors[1], prior_rows)]
    if priors[0] != 1:
        equal.append((images, priors[0]))
    if isinstance(offsets, int) and offsets < 4:
        return False
    equal.append((scores % (offsets // 4), 0))
    return all(a == b for a, b in equal if isinstance(a, int) and isinstance(b, int))


def _rows_per_image(settings: Settings, priors: Any, scores: Any) -> Any:
    if settings.keep_top_k > 0:
        return settings.keep_top_k
    return settings.top_k * (scores // priors) if settings.top_k > 0 else scores


def _evaluate(op: mo.Op, *operands: Array) -> Array:
    settings = settings_of(op)
    locations, confidences, priors = (operand.astype(np.float32) for operand in operands)
    count = locations.shape[1] // 4
    rows: list[tuple[float, ...]] = []
    most = _rows_per_image(settings, count, confidences.shape[1])
    for image, boxes in enumerate(_decoded_boxes(locations.reshape(-1, count, 4), priors, settings)):
        scores = confidences[image].reshape(count, -1).T
        labels = (label for label in range(len(scores)) if label != settings.background)
        found = [(label, prior) for label in labels for prior in _non_max_suppression(boxes, scores[label], settings)]
        best = sorted(found, key=lambda at: -scores[at])[:most]
        shown = boxes.clip(0, 1) if settings.clips_after else boxes
        for label, prior in sorted(best, key=lambda at: at[0]):
            rows.append((image, label, scores[label, prior], *shown[prior]))
    result = np.zeros((len(locations) * most, 7), operands[0].dtype)
    result[: len(rows)] = np.reshape(rows, (-1, 7))
    result[len(rows) : len(rows) + 1, 0] = -1
    return result[None, None]


def _decoded_boxes(offsets: Array, priors: Array, settings: Settings) -> Array:
    priors = priors.reshape(*priors.shape[:2], offsets.shape[1], 4)
    offsets = offsets * priors[:, 1] if settings.has_variances else offsets
    boxes = priors[:, 0] + offsets
    if settings.is_centred:
        low = priors[:, 0, :, :2]
        high = priors[:, 0, :, 2:]
        centre = offsets[..., :2] * (high - low) + (low + high) / 2
        half_size = np.exp(offsets[..., 2:]) * (high - low) / 2
        boxes = np.concatenate([centre - half_size, centre + half_size], axis=-1)
    return boxes.clip(0, 1) if settings.clips_before else boxes


def _non_max_suppression(boxes: Array, scores: Array, settings: Settings) -> list[int]:
    order = np.argsort(-scores, kind="stable")
    order = order[scores[order] > np.float32(settings.confidence_threshold)][
        : settings.top_k if settings.top_k > 0 else None
    ]
    low = boxes[:, :2]
    high = boxes[:, 2:]
    kept = []
    areas = (high - low).clip(0).prod(axis=1)
    while order.size:
        best = order[0]
        order = order[1:]
        kept.append(best)
        shared = (np.minimum(high[best], high[order]) - np.maximum(low[best], low[order])).clip(0).prod(axis=1)
        iou = shared / np.where(shared > 0, areas[best] + areas[order] - shared, 1)
        order = order[~(iou > np.float32(settings.nms_threshold))]
    return kept


detection_output = mo.OpDefinition(
    "mo.detection::DetectionOutput", shape=_shape, evaluate=_evaluate, decompose=decompose
)
