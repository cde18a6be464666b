"""DetectionOutput in standard ops. Sizes are read at run time, and fold where they are fixed."""

from __future__ import annotations

import numpy as np

import mo

from .settings import Settings, settings_of

_DROPPED = np.array([-np.inf], np.float32)  # the score of what is no candidate
_NOT_FOUND = 2**31 - 1
_MOST_CANDIDATES = 400  # of a class without top_k, where each is compared with every other


def decompose(op: mo.Op, build: mo.Builder) -> mo.Data:
    settings = settings_of(op)
    locations, confidences, priors = (build.Cast(data, to=np.float32) for data in op.inputs)
    images = _size(build, locations, 0)
    count = build.Div(_size(build, locations, 1), 4)
    classes = build.Div(_size(build, confidences, 1), count)
    boxes = _decoded_boxes(build, locations, priors, count, settings)
    scores = build.Transpose(_reshaped(build, confidences, 0, count, classes), perm=(0, 2, 1))
    if settings.keep_top_k > 0:
        max_detections = build.constant([settings.keep_top_k])
    else:
        max_detections = build.Mul(classes, settings.top_k if settings.top_k > 0 else count)
    is_background = build.Equal(build.Unsqueeze(_arange(build, classes), [1]), settings.background)
    if settings.background >= 0:
        scores = build.Where(is_background, _DROPPED, scores)
    if not build.context.target_supports(mo.Feature.DATA_DEPENDENT_SHAPES):
        boxes, scores, count = _suppressed_at_fixed_size(build, boxes, scores, settings)
        per_image = box_count = build.Mul(classes, count)
    else:
        scores = _suppressed(build, boxes, _candidates(build, scores, count, settings), count, settings)
        per_image = build.Mul(classes, count)
        box_count = count

    best, indices = build.op_with_outputs("TopK", 2, build.Flatten(scores), build.Min(max_detections, per_image))
    labels = build.Div(indices, count)
    image = build.Expand(build.Unsqueeze(_arange(build, images), [1]), build.Shape(indices))
    chosen = build.Add(build.Mul(image, box_count), build.Mod(indices, box_count))
    boxes = build.Gather(build.Flatten(boxes, axis=-1), chosen)
    columns = [build.Unsqueeze(build.Cast(each, to=np.float32), [2]) for each in (image, labels, best)]
    rows = build.Concat(*columns, build.Clip(boxes, 0, 1) if settings.clips_after else boxes, axis=2)

    group = build.Add(build.Mul(image, classes), labels)
    table = _packed(build, rows, group, build.Greater(best, -np.inf), build.Mul(images, max_detections))
    return build.Cast(build.Unsqueeze(table, [0, 1]), to=op.inputs[0].dtype or np.float32)


def _decoded_boxes(
    build: mo.Builder, locations: mo.Data, priors: mo.Data, count: mo.Data, settings: Settings
) -> mo.Data:
    def in_fours(data: mo.Data) -> mo.Data:
        return _reshaped(build, data, 0, count, 4)

    corners = in_fours(build.Gather(priors, 0, axis=1))
    offsets = in_fours(locations)
    if settings.has_variances:
        offsets = build.Mul(offsets, in_fours(build.Gather(priors, 1, axis=1)))
    if settings.is_centred:
        low, high = _halves(build, corners)
        shift, growth = _halves(build, offsets)
        size = build.Sub(high, low)
        centre = build.Add(build.Mul(shift, size), build.Mul(build.Add(low, high), 0.5))
        half_size = build.Mul(build.Exp(growth), build.Mul(size, 0.5))
        boxes = build.Concat(build.Sub(centre, half_size), build.Add(centre, half_size), axis=2)
    else:
        boxes = build.Add(offsets, corners)
    return build.Clip(boxes, 0, 1) if settings.clips_before else boxes


def _candidates(build: mo.Builder, scores: mo.Data, count: mo.Data, settings: Settings) -> mo.Data:
    """The scores [N,C,P], less all but the top_k of each class."""
    if settings.top_k <= 0:
        return scores
    best, indices = build.op_with_outputs("TopK", 2, scores, build.Min(count, [settings.top_k]))
    return build.ScatterElements(_all_dropped(build, scores), indices, best, axis=2)


def _suppressed_at_fixed_size(
    build: mo.Builder, boxes: mo.Data, scores: mo.Data, settings: Settings
) -> tuple[mo.Data, mo.Data, mo.Data]:
    """NMS with fixed shapes, where each class counts as an image. Returns boxes [NC,M,4], scores [N,C,M] and M."""
    priors = scores.shape[2] if scores.shape else None
    most = settings.top_k if settings.top_k > 0 else _MOST_CANDIDATES
    if settings.top_k <= 0 and (priors is None or priors // (most + 1) != 0):
        raise mo.MoError(
            f"in an engine, DetectionOutput needs the attribute 'top_k' if there may be more than {most} priors\n"
            "  It compares the candidates of a class in pairs. Set top_k to the most that a class may have, such as "
            f"{most}."
        )
    most = min(most, priors) if isinstance(priors, int) else most
    top = min(most, settings.keep_top_k) if settings.keep_top_k > 0 else most
    boxes = build.Expand(build.Unsqueeze(boxes, [1]), build.Concat(build.Shape(scores), [4], axis=0))
    flat = build.Unsqueeze(build.Flatten(scores, axis=2), [2])
    operands = _reshaped(build, boxes, _size(build, flat, 0), _size(build, flat, 1), 4), flat
    limits = {
        "top": top,
        "candidates": most,
        "score": float(settings.confidence_threshold),
        "iou": float(settings.nms_threshold),
    }
    found, boxes, best, _ = build.op_with_outputs("mo::SelectDetections", 4, *operands, centers=0, **limits)
    best = build.Where(build.Less(np.arange(top, dtype=np.int32), found), best, _DROPPED)
    return boxes, _reshaped(build, best, _size(build, scores, 0), _size(build, scores, 1), top), build.constant([top])


def _suppressed(build: mo.Builder, boxes: mo.Data, scores: mo.Data, count: mo.Data, settings: Settings) -> mo.Data:
    """The survivors go back to their places, since runtimes list them in different orders."""
    low, high = _halves(build, boxes)
    boxes = build.Concat(low, build.Max(low, high), axis=2)  # a box that is inside out has no area; ONNX would turn it
    limits = (np.array([each], np.float32) for each in (settings.nms_threshold, settings.confidence_threshold))
    kept = build.NonMaxSuppression(boxes, scores, count, *limits)
    return build.ScatterND(_all_dropped(build, scores), kept, build.GatherND(scores, kept))


def _packed(build: mo.Builder, rows: mo.Data, group: mo.Data, is_found: mo.Data, total: mo.Data) -> mo.Data:
    """The rows that were found, by group and otherwise in their order, then the end mark, and zeros up to `total`."""
    keys = build.Reshape(build.Mul(group, total), [-1])
    keys = build.Add(keys, _arange(build, build.Shape(keys)))  # runtimes order ties differently
    keys = build.Where(build.Reshape(is_found, [-1]), keys, _NOT_FOUND)
    keys, order = build.op_with_outputs("TopK", 2, keys, build.Shape(keys), largest=0)
    is_found = build.Unsqueeze(build.Less(keys, _NOT_FOUND), [1])
    rows = build.Where(is_found, build.Gather(build.Flatten(rows, axis=2), order), 0)
    rows = build.Pad(rows, build.Concat([0, 0], build.Sub(total, build.Shape(keys)), [0], axis=0))
    found = build.Cast(build.ReduceSum(build.Cast(is_found, to=np.float32)), to=np.int64)
    is_end = build.Equal(build.Unsqueeze(_arange(build, total), [1]), found)
    return build.Where(is_end, [-1, 0, 0, 0, 0, 0, 0], rows)


def _size(build: mo.Builder, data: mo.Data, axis: int) -> mo.Data:
    return build.Gather(build.Shape(data), [axis])


def _reshaped(build: mo.Builder, data: mo.Data, *sizes: mo.Data | int) -> mo.Data:
    return build.Reshape(data, build.Concat(*([size] if isinstance(size, int) else size for size in sizes), axis=0))


def _halves(build: mo.Builder, boxes: mo.Data) -> tuple[mo.Data, ...]:
    return build.split(boxes, [2, 2], axis=2)


def _arange(build: mo.Builder, size: mo.Data) -> mo.Data:
    return build.Range(0, build.Squeeze(size, [0]), 1)


def _all_dropped(build: mo.Builder, like: mo.Data) -> mo.Data:
    return build.ConstantOfShape(build.Shape(like), value=_DROPPED)
