"""`--nms`: a detector's raw predictions become a fixed number of boxes."""

from __future__ import annotations

from mo.front.interface.bilinear import frame_size
from mo.front.interface.heads import read_heads
from mo.front.interface.resizing import placement
from mo.graph import Data, Graph, dtypes
from mo.ops.families.detection import SELECT_DETECTIONS
from mo.ops.inference import infer_graph
from mo.transform import Builder, Context, graph_transform
from mo.transform.context import Heads, ResizedInput

_OUTPUTS = ("num_dets", "det_boxes", "det_scores", "det_classes")


@graph_transform()
def add_suppression(graph: Graph, context: Context) -> None:
    """With --nms, end the model with non-maximum suppression of a fixed size."""
    if (settings := context.options.nms) is None:
        return
    infer_graph(graph, learn=True)
    heads = context.interface.heads = read_heads(graph, settings, context)
    build = Builder(context, graph, "nms", ("nms",))
    boxes, scores = _boxes_and_scores(graph, heads, build)
    frame = context.interface.frame
    if frame and heads.is_normalized:
        boxes = build.Mul(boxes, frame.size[::-1] * 2)
    to_frame = _to_frame(frame, build) if frame else ()
    attributes = {"top": settings.top, "score": settings.score, "iou": settings.iou, "candidates": settings.candidates}
    results = build.op_with_outputs(
        SELECT_DETECTIONS, 4, boxes, scores, *to_frame, centers=heads.has_centers, **attributes
    )
    graph.set_outputs(dict(zip(_OUTPUTS, results, strict=True)))
    build.finish()


def _boxes_and_scores(graph: Graph, heads: Heads, build: Builder) -> tuple[Data, Data]:
    """Boxes as [N,A,4] and class probabilities as [N,A,C], for A candidates, in float32."""
    outputs = {output.name: output.data for output in graph.outputs}

    def by_candidate(name: str, channels_first: bool) -> Data:
        data = build.Cast(outputs[name], to=dtypes.FLOAT32)
        if data.rank == 4:
            data = build.Squeeze(data, [2])
        elif data.rank == 2:
            data = build.Unsqueeze(data, [2])
        return build.Transpose(data, perm=[0, 2, 1]) if channels_first else data

    def columns(data: Data, start: int, end: int) -> Data:
        return build.Slice(data, [start], [end], [2])

    def activated(data: Data) -> Data:
        return build.Sigmoid(data) if heads.has_logits else data

    boxes = by_candidate(*heads.boxes)
    scores = by_candidate(*heads.scores)
    if heads.boxes != heads.scores:
        return boxes, activated(scores)

    # One head holds the box, then perhaps the objectness, then the class scores.
    first_class = 5 if heads.has_objectness else 4
    class_scores = activated(columns(scores, first_class, 2**31))
    if heads.has_objectness:
        class_scores = build.Mul(class_scores, activated(columns(scores, 4, 5)))
    return columns(boxes, 0, 4), class_scores


def _to_frame(frame: ResizedInput, build: Builder) -> tuple[Data, Data]:
    """The offsets to subtract from a box's corners, and the scales that then take them to the frame's pixels."""
    image = next(data for data in build.graph.inputs if data.name == frame.name)
    sizes = frame_size(frame, build, image)
    scaled_size, padding = placement(frame, build, image)

    def for_corners(height_and_width: Data) -> Data:
        return build.Cast(build.Gather(height_and_width, [1, 0, 1, 0]), to=dtypes.FLOAT32)

    frame_sizes = for_corners(sizes)
    offsets = for_corners(padding)
    scales = build.Div(frame_sizes, for_corners(scaled_size) if frame.shortest else frame.size[::-1] * 2)
    if frame.fill is not None:  # a letterbox scales both axes by one ratio
        scales = build.ReduceMax(scales)
    return offsets, scales
