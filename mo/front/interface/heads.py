"""Which of a detector's outputs hold boxes and scores, and in what format, for `--nms`.

The format is guessed from the shapes, then checked against the metadata and the ops that produce the outputs.
"""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import Any

from mo.errors import UsageError
from mo.front.interface.value_ranges import UNBOUNDED, Interval, channel_ranges
from mo.graph import Data, Dim, Graph, Shape, dims
from mo.ops.operands import shape
from mo.options.detection import Suppression
from mo.transform import Context
from mo.transform.context import Heads

_OTHER_TASKS = {"pose": "keypoints", "segment": "mask coefficients", "obb": "angles"}


def read_heads(graph: Graph, settings: Suppression, context: Context) -> Heads:
    """UsageError if the outputs are not boxes and scores, or if something contradicts the guess."""
    metadata = {entry.key: entry.value for entry in graph.model.header.metadata_props}
    _check_task(graph, metadata, settings)
    heads = _heads_from_shapes(graph, settings, context)
    names = _literal(metadata.get("names", ""))
    if settings.classes is None and isinstance(names, dict | list) and names and len(names) != heads.classes:
        try:
            heads = _heads_from_shapes(graph, replace(settings, classes=len(names)), context)
        except UsageError:
            raise UsageError(
                f"--nms finds {heads.classes} class(es) in '{heads.scores[0]}', but the model's metadata names "
                f"{len(names)}\n  Choose the boxes and the class scores with --output. If the metadata is out of date, "
                f"add classes={heads.classes} to --nms."
            ) from None
    outputs = {output.name: output.data for output in graph.outputs}
    _check_scores(heads, outputs[heads.scores[0]], settings)
    return _with_box_units(heads, outputs[heads.boxes[0]], settings)


def _literal(text: str) -> Any:
    """Ultralytics writes its metadata as Python literals."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _check_task(graph: Graph, metadata: dict[str, str], settings: Suppression) -> None:
    """The metadata describes the source's own outputs, and not the tensors at which --output cuts."""
    source_outputs = [output.name for output in graph.outputs if output.port.proto is not None]
    arguments = _literal(metadata.get("args", ""))
    is_end_to_end = metadata.get("end2end", "").lower() == "true"
    if source_outputs and (is_end_to_end or (isinstance(arguments, dict) and arguments.get("nms") is True)):
        raise UsageError(
            f"--nms: the model's metadata says that '{source_outputs[0]}' already holds final detections\n"
            "  Leave out --nms, or choose the boxes and the class scores from before their selection with --output."
        )
    if source_outputs and (extra := _OTHER_TASKS.get(metadata.get("task", ""))):
        raise UsageError(
            f"--nms: the model's metadata says that its task is '{metadata['task']}', so its outputs hold {extra}, "
            "which --nms cannot carry\n  Leave out --nms, or choose the boxes and the class scores alone with --output."
        )
    if is_end_to_end and len(graph.outputs) == 1 and settings.boxes is None:
        raise UsageError(
            "--nms: the model's metadata says end2end, and such a head has corners where others have centres\n"
            "  Add boxes=corners or boxes=centers to --nms."
        )


def _ranges_by_channel(data: Data, channels_first: bool, count: int) -> list[Interval | None]:
    if data.rank == 2:  # one score for each candidate
        return channel_ranges(data, 1, 1)
    return channel_ranges(data, 1 if channels_first else len(shape(data)) - 1, count)


def _check_scores(heads: Heads, data: Data, settings: Suppression) -> None:
    if settings.activation == "none":
        return
    name, channels_first = heads.scores
    first = 4 if heads.boxes == heads.scores else 0
    end = first + (heads.classes or 1)
    if heads.has_objectness:
        end += 1
    ranges = _ranges_by_channel(data, channels_first, end)[first:]
    if heads.has_logits:
        if any(each and each.is_within_unit for each in ranges):
            raise UsageError(
                f"--nms: '{name}' already has scores from 0 to 1\n  Leave activation=sigmoid out of --nms."
            )
    elif all(each == UNBOUNDED for each in ranges):
        raise UsageError(
            f"--nms: the scores in '{name}' come straight from a linear layer, so they are logits\n"
            "  Add activation=sigmoid to --nms if the model was trained with one, as RT-DETR is, or activation=none to "
            "compare them as they are. For a softmax, export the model with it, and without the background class."
        )
    else:
        for channel, each in enumerate(ranges, first):
            if each and not each.is_within_unit:
                raise UsageError(
                    f"--nms would read channel {channel} of '{name}' as a score, but it goes from {each.low:g} to "
                    f"{each.high:g}\n  It may be a class's number, a keypoint or a mask coefficient. Leave out --nms, "
                    "or choose the boxes and the class scores with --output. If it is a score, add activation=none."
                )


def _with_box_units(heads: Heads, data: Data, settings: Suppression) -> Heads:
    is_normalized = all(each and each.is_within_unit for each in _ranges_by_channel(data, heads.boxes[1], 4))
    if is_normalized and heads.boxes != heads.scores and settings.boxes is None:
        raise UsageError(
            f"--nms: the boxes in '{heads.boxes[0]}' go from 0 to 1, and may be centres and sizes, as DETR's are\n"
            "  Add boxes=centers or boxes=corners to --nms."
        )
    if settings.units:
        is_normalized = settings.units == "fractions"
    return heads._replace(is_normalized=is_normalized)


def _heads_from_shapes(graph: Graph, settings: Suppression, context: Context) -> Heads:
    outputs = {output.name: output.data for output in graph.outputs}
    is_usable = all(data.shape is not None and data.dtype and data.dtype.is_float for data in outputs.values())
    found = None
    if is_usable and len(outputs) == 1:
        found = _one_head(*next(iter(outputs.items())), settings)
    elif is_usable and len(outputs) == 2:
        first, second = outputs.items()
        found = _two_heads(first, second, settings)
        swapped = _two_heads(second, first, settings)
        if found and swapped:
            ambiguity = f"--nms: either of '{first[0]}' and '{second[0]}' could hold the boxes"
            if not context.options.output:
                raise UsageError(f"{ambiguity}\n  Name both with --output, the boxes first.")
            context.warn(f"{ambiguity}, so '{first[0]}' is taken for them, as the first of --output")
        found = found or swapped
    if found is None:
        listed = ", ".join(f"'{name}' {data.dtype}{dims.show(data.shape)}" for name, data in outputs.items())
        classes = f" for {settings.classes} classes" if settings.classes else ""
        raise UsageError(
            f"--nms cannot read the outputs {listed}{classes}\n"
            "  It takes floats: one head, [N,4+C,A] or [N,A,5+C], or boxes [N,A,4] and scores [N,A,C] in either order "
            "of A. Choose them with --output."
        )
    return found._replace(has_logits=settings.activation == "sigmoid")


def _one_head(name: str, data: Data, settings: Suppression) -> Heads | None:
    if data.rank != 3:
        return None
    _, first, last = shape(data)
    # Each is (channels_first, has_objectness): YOLOv8's [N,4+C,A], then YOLOv5's [N,A,5+C].
    layouts = [(True, False), (False, True)]
    if isinstance(last, int) and not (isinstance(first, int) and first < last):
        layouts.reverse()
    if settings.classes:
        layouts += [(False, False), (True, True)]
    for channels_first, has_objectness in layouts:
        channels = first if channels_first else last
        count = channels - (5 if has_objectness else 4)
        if isinstance(count, int) and count > 0 and settings.classes in (None, count):
            return Heads(
                (name, channels_first), (name, channels_first), settings.boxes != "corners", count, has_objectness
            )
    return None


def _two_heads(boxes: tuple[str, Data], scores: tuple[str, Data], settings: Suppression) -> Heads | None:
    box_shape = shape(boxes[1])
    if box_shape[2:] == (1, 4):
        box_shape = (*box_shape[:2], 4)
    score_shape = shape(scores[1])
    if len(score_shape) == 2:
        score_shape = (*score_shape, 1)
    if len(box_shape) != 3 or len(score_shape) != 3 or 4 not in box_shape[1:]:
        return None
    boxes_channels_first = box_shape[2] != 4
    box_count, _ = _candidates_and_channels(box_shape, boxes_channels_first)

    # Of the layouts that the scores may have, prefer one whose count is certainly that of the boxes, then one with a
    # fixed number of classes, then that of the boxes.
    fitting = []
    for channels_first in (boxes_channels_first, not boxes_channels_first):
        count, classes = _candidates_and_channels(score_shape, channels_first)
        if dims.equal(count, box_count) is not False and settings.classes in (None, classes):
            fitting.append((channels_first, count, classes))
    if not fitting:
        return None
    channels_first, _, classes = min(fitting, key=lambda fit: (fit[1] != box_count, not isinstance(fit[2], int)))
    return Heads(
        boxes=(boxes[0], boxes_channels_first),
        scores=(scores[0], channels_first),
        has_centers=settings.boxes == "centers",
        classes=classes if isinstance(classes, int) else None,
    )


def _candidates_and_channels(sizes: Shape, channels_first: bool) -> tuple[Dim, Dim]:
    return (sizes[2], sizes[1]) if channels_first else (sizes[1], sizes[2])
