"""`--nms`: a detector's raw predictions become a fixed number of boxes."""

from __future__ import annotations

from mo.errors import UsageError
from mo.front.interface.resizing import frame_size, placement
from mo.graph import Data, Graph, dims, dtypes
from mo.ops.families.detection import SELECT_DETECTIONS
from mo.ops.inference import infer_graph
from mo.ops.operands import shape
from mo.options.detection import Suppression
from mo.transform import Builder, Context, graph_transform
from mo.transform.context import Frame, Heads

_OUTPUTS = ("num_dets", "det_boxes", "det_scores", "det_classes")


@graph_transform()
def add_suppression(graph: Graph, context: Context) -> None:
    """With --nms, end the model with non-maximum suppression of a fixed size."""
    if (settings := context.options.nms) is None:
        return
    infer_graph(graph, learn=True)
    heads = context.interface.heads = _heads(graph, settings, context)
    build, ends = Builder(context, graph, "nms", ("nms",)), {end.name: end.data for end in graph.outputs}

    def by_candidate(name: str, is_turned: bool) -> Data:
        data = build.Cast(ends[name], to=dtypes.FLOAT32)
        data = build.Squeeze(data, [2]) if data.rank == 4 else build.Unsqueeze(data, [2]) if data.rank == 2 else data
        return build.Transpose(data, perm=[0, 2, 1]) if is_turned else data

    def columns(data: Data, start: int, end: int) -> Data:
        return build.Slice(data, [start], [end], [2])

    boxes, scores = by_candidate(*heads.boxes), by_candidate(*heads.scores)
    if heads.boxes == heads.scores:
        classes = columns(scores, 4 + heads.has_objectness, 2**31)
        scores = build.Mul(classes, columns(scores, 4, 5)) if heads.has_objectness else classes
        boxes = columns(boxes, 0, 4)
    moves = _to_frame(context.interface.frame, build) if context.interface.frame else ()
    attributes = {"top": settings.top, "score": settings.score, "iou": settings.iou, "candidates": settings.candidates}
    results = build.op_with_outputs(
        SELECT_DETECTIONS, 4, boxes, scores, *moves, centers=heads.has_centers, **attributes
    )
    graph.set_outputs(dict(zip(_OUTPUTS, results, strict=True)))
    build.finish()


def _to_frame(frame: Frame, build: Builder) -> tuple[Data, Data]:
    """What to take off a box's corners, and then to multiply them by."""
    image = next(data for data in build.graph.inputs if data.name == frame.name)
    own, bars = (
        build.Cast(build.Gather(pair, [1, 0, 1, 0]), to=dtypes.FLOAT32)
        for pair in (frame_size(frame, build, image), placement(frame, build, image)[1])
    )
    scales = build.Div(own, frame.size[::-1] * 2)
    return bars, scales if frame.fill is None else build.ReduceMax(scales)


def _heads(graph: Graph, settings: Suppression, context: Context) -> Heads:
    ends = {end.name: end.data for end in graph.outputs}
    is_usable = all(data.shape is not None and data.dtype and data.dtype.is_float for data in ends.values())
    found = None
    if is_usable and len(ends) == 1:
        found = _one_head(*next(iter(ends.items())), settings)
    elif is_usable and len(ends) == 2:
        first, second = ends.items()
        found, swapped = _two_heads(first, second, settings), _two_heads(second, first, settings)
        if found and swapped:
            doubt = f"--nms: either of '{first[0]}' and '{second[0]}' could hold the boxes"
            if not context.options.output:
                raise UsageError(f"{doubt}\n  Name both with --output, the boxes first.")
            context.warn(f"{doubt}, so '{first[0]}' is taken for them, as the first of --output")
        found = found or swapped
    if found is None:
        listed = ", ".join(f"'{name}' {data.dtype}{dims.show(data.shape)}" for name, data in ends.items())
        classes = f" for {settings.classes} classes" if settings.classes else ""
        raise UsageError(
            f"--nms cannot read the outputs {listed}{classes}\n"
            "  It takes floats: one head, [N,4+C,A] or [N,A,5+C], or boxes [N,A,4] and scores [N,A,C] in either order "
            "of A. Choose them with --output."
        )
    return found


def _one_head(name: str, data: Data, settings: Suppression) -> Heads | None:
    if data.rank != 3:
        return None
    _, first, last = shape(data)
    # Each is whether the channels come first, and whether one of them is the objectness.
    readings = [(True, False), (False, True)]
    if isinstance(last, int) and not (isinstance(first, int) and first < last):
        readings.reverse()
    for is_turned, has_objectness in readings + [(False, False), (True, True)] * bool(settings.classes):
        channels = first if is_turned else last
        count = channels - 4 - has_objectness
        if isinstance(count, int) and count > 0 and settings.classes in (None, count):
            return Heads((name, is_turned), (name, is_turned), settings.boxes != "corners", has_objectness)
    return None


def _two_heads(boxes: tuple[str, Data], scores: tuple[str, Data], settings: Suppression) -> Heads | None:
    sizes, others = shape(boxes[1]), shape(scores[1])
    sizes = (*sizes[:2], 4) if sizes[2:] == (1, 4) else sizes
    others = (*others, 1) if len(others) == 2 else others
    if len(sizes) != 3 or len(others) != 3 or 4 not in sizes[1:]:
        return None
    is_turned = sizes[2] != 4
    count = sizes[1 + is_turned]
    fitting = [
        turned
        for turned in (is_turned, not is_turned)
        if dims.equal(others[1 + turned], count) is not False and settings.classes in (None, others[2 - turned])
    ]
    fitting.sort(key=lambda turned: (others[1 + turned] != count, not isinstance(others[2 - turned], int)))
    return Heads((boxes[0], is_turned), (scores[0], fitting[0]), settings.boxes == "centers") if fitting else None
