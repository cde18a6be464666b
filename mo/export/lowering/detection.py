"""Greedy non-maximum suppression, by ONNX's own op or else in ops whose shapes do not depend on the data."""

from __future__ import annotations

import numpy as np

from mo.export.lowering.decomposition import decomposition_of
from mo.export.lowering.pieces import iota, part
from mo.graph import Data, Graph, Op, Port, dims, dtypes
from mo.ops.families.detection import SELECT_DETECTIONS
from mo.ops.operands import shape
from mo.transform import Builder, Feature


@decomposition_of(SELECT_DETECTIONS)
def _select_detections(op: Op, build: Builder) -> list[Data]:
    boxes, scores, classes = _candidates(op, build)
    is_candidate = build.Greater(scores, op["score"])
    # These stand in for the scores. No two are equal, since runtimes order ties differently.
    priorities = np.arange(dims.bounds(shape(scores)[1])[1], 0, -1, dtype=np.float32)
    target = build.context.target
    if target.supports(Feature.DATA_DEPENDENT_SHAPES) and target.has("NonMaxSuppression") and target.has("ScatterND"):
        is_kept = _native_keep_mask(op, build, boxes, classes, build.Where(is_candidate, priorities, np.float32(0)))
    else:
        is_kept = _greedy_keep_mask(build, _suppression_matrix(op, build, boxes, classes), is_candidate)
    keys, indices = build.op_with_outputs("TopK", 2, build.Mul(is_kept, priorities), [op["top"]])
    is_found = build.Greater(keys, 0)
    boxes = _rows(build, boxes, indices)
    if op.input(2):
        boxes = build.Mul(build.Sub(boxes, op.inputs[2]), op.inputs[3])
    return [
        build.cast(build.ReduceSum(build.cast(is_found, dtypes.FLOAT32), [1]), dtypes.INT32),
        build.Where(build.Unsqueeze(is_found, [2]), boxes, 0),
        *(build.Where(is_found, build.GatherElements(x, indices, axis=1), 0) for x in (scores, classes)),
    ]


def _candidates(op: Op, build: Builder) -> tuple[Data, Data, Data]:
    """Their corners, scores and classes, the best first. If there may be too few, blanks are added."""
    boxes, scores = op.inputs[:2]
    fewest, most = dims.bounds(shape(boxes)[1])
    count = int(max(min(op["candidates"], most), op["top"]))
    best = build.ReduceMax(scores, [2], keepdims=0)
    classes = build.ArgMax(scores, axis=2, keepdims=0)
    classes = build.cast(classes, dtypes.INT32)
    if (missing := count - int(fewest)) > 0:
        boxes = build.Pad(boxes, [0, 0, 0, 0, missing, 0])
        best = build.Pad(best, [0, 0, 0, missing], -np.inf)
        classes = build.Pad(classes, [0, 0, 0, missing])
    best, indices = build.op_with_outputs("TopK", 2, best, [count])
    boxes = _rows(build, boxes, indices)
    if op["centers"]:
        centres = part(build, boxes, 2, 0, 2)
        half_sizes = build.Mul(part(build, boxes, 2, 2, 4), 0.5)
        boxes = build.Concat(build.Sub(centres, half_sizes), build.Add(centres, half_sizes), axis=2)
    return boxes, best, build.GatherElements(classes, indices, axis=1)


def _rows(build: Builder, boxes: Data, indices: Data) -> Data:
    return build.GatherElements(boxes, build.Expand(build.Unsqueeze(indices, [2]), [1, 1, 4]), axis=1)


def _native_keep_mask(op: Op, build: Builder, boxes: Data, classes: Data, priorities: Data) -> Data:
    """[N,K], as 0 or 1, by NonMaxSuppression. A box whose priority is 0 is not kept."""
    # A box whose corners are the wrong way round has no area, where that op would swap them.
    low, high = build.split(boxes, [2, 2], axis=2)
    boxes = build.Concat(low, build.Max(low, high), axis=2)
    all_classes = build.cast(iota(build, shape(op.inputs[1])[2], op.inputs[1]), dtypes.INT32)
    is_of_class = build.Equal(build.Unsqueeze(classes, [1]), build.Unsqueeze(all_classes, [1]))
    by_class = build.Mul(build.cast(is_of_class, dtypes.FLOAT32), build.Unsqueeze(priorities, [1]))
    iou, least_priority = (np.array([threshold], np.float32) for threshold in (op["iou"], 0))
    selected = build.NonMaxSuppression(boxes, by_class, [op["top"]], iou, least_priority)
    image_and_box = build.Gather(selected, [0, 2], axis=1)
    ones = build.Expand(np.float32(1), build.Slice(build.Shape(selected), [0], [1]))
    return build.ScatterND(build.Expand(np.float32(0), build.Shape(priorities)), image_and_box, ones)


def _suppression_matrix(op: Op, build: Builder, boxes: Data, classes: Data) -> Data:
    """[N,K,K]: 1 where the row's box, if it is kept, suppresses the column's."""

    def pairwise(data: Data) -> tuple[Data, Data]:
        return build.Unsqueeze(data, [2]), build.Unsqueeze(data, [1])

    def extent(low: Data, high: Data) -> Data:
        return build.Relu(build.Sub(high, low))

    left, top, right, bottom = (build.Gather(boxes, side, axis=2) for side in range(4))
    areas = build.Mul(extent(left, right), extent(top, bottom))
    width, height = (
        extent(build.Max(*pairwise(a)), build.Min(*pairwise(b))) for a, b in ((left, right), (top, bottom))
    )
    # shared / (areas - shared) > iou, with no division and little arithmetic on pairs
    overlaps = build.Greater(
        build.Mul(width, height), build.Add(*pairwise(build.Mul(areas, op["iou"] / (1 + op["iou"]))))
    )
    ranks = build.constant(np.arange(dims.bounds(shape(boxes)[1])[1], dtype=np.int32)[None])
    outranks = build.And(build.Equal(*pairwise(classes)), build.Less(*pairwise(ranks)))
    return build.cast(build.And(overlaps, outranks), dtypes.FLOAT32)


def _greedy_keep_mask(build: Builder, suppressions: Data, is_candidate: Data) -> Data:
    """[N,K], as 0 or 1. Keep those that no kept one suppresses, until nothing changes.

    Each round settles at least the next box, so this ends at the greedy answer. It takes as many rounds as the longest
    chain of boxes that each suppress the next, which is seldom ten.
    """
    candidates = build.Unsqueeze(build.cast(is_candidate, dtypes.FLOAT32), [1])
    body = Graph(build.graph.model, build.graph)
    inside = Builder(build.context, body, build.name, build.sources)
    body.add_input(Port("round", dtypes.INT64, ()))
    body.add_input(Port("goes_on", dtypes.BOOL, ()))
    before = body.add_input(Port("kept", dtypes.FLOAT32, candidates.shape))
    after = inside.Relu(inside.Sub(candidates, inside.MatMul(before, suppressions)))
    changes = inside.ReduceSum(inside.Abs(inside.Sub(after, before)), keepdims=0)
    body.add_output(inside.Greater(changes, 0), Port("has_changed", dtypes.BOOL, ()))
    body.add_output(after, Port("still_kept", dtypes.FLOAT32))
    return build.Squeeze(build.Loop(None, build.constant(True), candidates, body=body), [1])
