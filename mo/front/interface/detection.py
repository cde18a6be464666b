"""`--nms`: a detector's raw predictions become a fixed number of boxes."""

from __future__ import annotations

from mo.front.interface.heads import read_heads
from mo.front.interface.resizing import frame_size, placement
from mo.graph import Data, Graph, dtypes
from mo.ops.families.detection import SELECT_DETECTIONS
from mo.ops.inference import infer_graph
from mo.transform import Builder, Context, graph_transform
from mo.transform.context import ResizedInput

_OUTPUTS = ("num_dets", "det_boxes", "det_scores", "det_classes")


@graph_transform()
def add_suppression(graph: Graph, context: Context) -> None:
    """With --nms, end the model with non-maximum suppression of a fixed size."""
    if (settings := context.options.nms) is None:
        return
    infer_graph(graph, learn=True)
    heads = context.interface.heads = read_heads(graph, settings, context)
    build, ends = Builder(context, graph, "nms", ("nms",)), {end.name: end.data for end in graph.outputs}

    def by_candidate(name: str, is_turned: bool) -> Data:
        data = build.Cast(ends[name], to=dtypes.FLOAT32)
        data = build.Squeeze(data, [2]) if data.rank == 4 else build.Unsqueeze(data, [2]) if data.rank == 2 else data
        return build.Transpose(data, perm=[0, 2, 1]) if is_turned else data

    def columns(data: Data, start: int, end: int) -> Data:
        return build.Slice(data, [start], [end], [2])

    boxes, scores = by_candidate(*heads.boxes), by_candidate(*heads.scores)

    def activated(data: Data) -> Data:
        return build.Sigmoid(data) if heads.has_logits else data

    if heads.boxes == heads.scores:
        classes = activated(columns(scores, 4 + heads.has_objectness, 2**31))
        scores = build.Mul(classes, activated(columns(scores, 4, 5))) if heads.has_objectness else classes
        boxes = columns(boxes, 0, 4)
    else:
        scores = activated(scores)
    frame = context.interface.frame
    if frame and heads.is_normalized:
        boxes = build.Mul(boxes, frame.size[::-1] * 2)
    moves = _to_frame(frame, build) if frame else ()
    attributes = {"top": settings.top, "score": settings.score, "iou": settings.iou, "candidates": settings.candidates}
    results = build.op_with_outputs(
        SELECT_DETECTIONS, 4, boxes, scores, *moves, centers=heads.has_centers, **attributes
    )
    graph.set_outputs(dict(zip(_OUTPUTS, results, strict=True)))
    build.finish()


def _to_frame(frame: ResizedInput, build: Builder) -> tuple[Data, Data]:
    """What to take off a box's corners, and then to multiply them by."""
    image = next(data for data in build.graph.inputs if data.name == frame.name)
    own, bars = (
        build.Cast(build.Gather(pair, [1, 0, 1, 0]), to=dtypes.FLOAT32)
        for pair in (frame_size(frame, build, image), placement(frame, build, image)[1])
    )
    scales = build.Div(own, frame.size[::-1] * 2)
    return bars, scales if frame.fill is None else build.ReduceMax(scales)
