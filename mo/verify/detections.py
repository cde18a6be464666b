"""Checking --nms. Rounding may break a tie either way, so no one list of boxes is the right one.

The result's list passes if greedy suppression could have given it, on predictions within the tolerance of those given.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mo.graph.tensor import Array
from mo.measure.runtime import Values
from mo.options.detection import Suppression
from mo.transform.context import Heads, ResizedInput
from mo.verify.reference.frames import placement

_SCORE_SLACK = 0.01  # for rounding
_IGNORED_INVERTED_BOXES = 3  # so few with a negative size show nothing
_LARGEST_FRACTION = 2  # a box may stick out of the image


@dataclass(frozen=True)
class Predictions:
    """Those of one image."""

    boxes: Array  # [A,4], as corners
    scores: Array  # [A,C]


def predictions(values: Values, heads: Heads, frame: ResizedInput | None, size: tuple[int, ...]) -> list[Predictions]:
    """From the outputs of the model without --nms, in the pixels of a frame of this `size`."""

    def by_candidate(name: str, is_transposed: bool) -> Array:
        array = values[name].astype(np.float64)
        array = array[:, :, 0] if array.ndim == 4 else np.atleast_3d(array)
        return array.swapaxes(1, 2) if is_transposed else array

    boxes, scores = by_candidate(*heads.boxes)[..., :4], by_candidate(*heads.scores)
    if heads.has_logits:
        scores = (1 + np.tanh(scores / 2)) / 2
    if heads.boxes == heads.scores:
        scores = scores[..., 5:] * scores[..., 4:5] if heads.has_objectness else scores[..., 4:]
    if heads.has_centers:
        boxes = np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1)
    if frame is not None:
        if heads.is_normalized:
            boxes = boxes * np.tile(frame.size[::-1], 2)
        scaled_size, bars = placement(frame, size)
        scales = np.divide(size, scaled_size if frame.shortest else frame.size)
        scales = scales if frame.fill is None else np.full(2, scales.max())
        boxes = (boxes - np.tile(bars[::-1], 2)) * np.tile(scales[::-1], 2)
    return [Predictions(*each) for each in zip(boxes, scores, strict=True)]


def misreading(predicted: Predictions, heads: Heads, settings: Suppression, is_resized: bool) -> str | None:
    """How the model's own predictions contradict the way that --nms reads them, with the remedy."""
    if not predicted.scores.size:
        return None
    levels = np.unique(predicted.scores)
    low, high = levels[0], levels[-1]
    step = np.diff(levels).min() if len(levels) > 1 else 0  # large where scores were quantized along with pixels
    if settings.activation is None and max(-low, high - 1) > step + _SCORE_SLACK:
        return (
            f"the scores in '{heads.scores[0]}' go from {low:.3g} to {high:.3g}, so they are not probabilities\n"
            "  For logits, add activation=sigmoid to --nms; to compare them as they are, activation=none. If the "
            "output holds more than boxes and class scores, choose those with --output."
        )
    passing = predicted.boxes[predicted.scores.max(1) > settings.score]
    inverted = int((passing[:, 2:] < passing[:, :2]).any(1).sum())
    if heads.boxes != heads.scores and inverted > max(len(passing) / 2, _IGNORED_INVERTED_BOXES):
        other = "corners" if heads.has_centers else "centers"
        return (
            f"{inverted} of the {len(passing)} boxes in '{heads.boxes[0]}' that score enough have a negative size\n"
            f"  Give boxes={other} in --nms if that is their form. If they are offsets from anchors, export the model "
            "with their decoding."
        )
    is_tiny = np.abs(predicted.boxes).max() <= _LARGEST_FRACTION and predicted.boxes.any()
    if is_resized and settings.units is None and not heads.is_normalized and is_tiny:
        return (
            f"no box in '{heads.boxes[0]}' reaches past {_LARGEST_FRACTION}, so they do not look like pixels\n"
            "  Add units=fractions or units=pixels to --nms."
        )
    return None


def fault_in(actual: Values, image: int, predicted: Predictions, settings: Suppression, tolerance: float) -> str | None:
    """What is wrong with the detections of one image, if anything."""
    count = int(actual["num_dets"][image, 0])
    boxes, scores, classes = (
        actual[name][image].astype(np.float64) for name in ("det_boxes", "det_scores", "det_classes")
    )
    if not 0 <= count <= settings.top or any(each[count:].any() for each in (boxes, scores, classes)):
        return f"its rows are not zeros after the {count} that it counts"
    boxes, scores, classes = boxes[:count], scores[:count], classes[:count].astype(int)
    best = predicted.scores.max(1)
    score_slack = tolerance * (np.abs(best).max(initial=0) + 1e-3)
    box_slack = tolerance * (np.abs(predicted.boxes).max(1) + np.median(np.abs(predicted.boxes)))
    if (np.diff(scores) > 0).any() or (scores < settings.score - score_slack).any():
        return "its scores do not fall, or one is below the threshold"
    if ((classes < 0) | (classes >= predicted.scores.shape[1])).any():
        return "it has a class that the model lacks"
    # [detection, candidate]
    could_be_of_class = predicted.scores.T[classes] >= best - 2 * score_slack
    is_same = (np.abs(boxes[:, None] - predicted.boxes) <= box_slack[:, None]).all(2) & could_be_of_class
    is_same &= np.abs(scores[:, None] - best) <= score_slack
    if (unknown := np.flatnonzero(~is_same.any(1))).size:
        return f"detection {unknown[0]} is none of the model's predictions"
    is_same_class = np.triu(classes[:, None] == classes, 1)
    margin = np.spacing(np.abs(boxes).max(1, initial=1).astype(actual["det_boxes"].dtype)) * 8
    if (pairs := np.argwhere(is_same_class & (_iou_bound(boxes, boxes, -margin) > settings.iou + 1e-4))).size:
        return f"detection {pairs[0, 0]} should have suppressed detection {pairs[0, 1]}"
    limits = [settings.score, *scores[settings.top - 1 :], *np.sort(best)[::-1][settings.candidates :][:1]]
    must_be_kept = best > max(limits) + 2 * score_slack
    may_be_suppressed = could_be_of_class & (scores[:, None] >= best - 2 * score_slack)
    may_be_suppressed[:, must_be_kept] &= (
        _iou_bound(boxes, predicted.boxes[must_be_kept], box_slack[must_be_kept]) >= settings.iou - 1e-4
    )
    if (missing := np.flatnonzero(must_be_kept & ~(is_same | may_be_suppressed).any(0))).size:
        return f"it lacks prediction {missing[0]}, of score {best[missing[0]]:.4g}, which nothing suppresses"
    return None


def _iou_bound(first: Array, second: Array, slack: Array) -> Array:
    """The greatest IoU that is possible if the sides of `second` are off by `slack`, or the least if that is < 0."""

    def area(low: Array, high: Array, grown: Array) -> Array:
        return (high - low + 2 * grown[..., None]).clip(0).prod(-1)

    shared = area(np.maximum(first[:, None, :2], second[:, :2]), np.minimum(first[:, None, 2:], second[:, 2:]), slack)
    own = area(first[:, :2], first[:, 2:], np.zeros(1))[:, None]
    return shared / np.maximum(own + area(second[:, :2], second[:, 2:], -slack) - shared, 1e-30)
