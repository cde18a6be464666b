"""How `--nms` reads a detector's outputs. Shapes suggest a reading, which the metadata and the last ops must allow."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import Any

from mo.errors import UsageError
from mo.front.interface.value_ranges import UNBOUNDED, Interval, channel_ranges
from mo.graph import Data, Graph, dims
from mo.ops.operands import shape
from mo.options.detection import Suppression
from mo.transform import Context
from mo.transform.context import Heads

_OTHER_TASKS = {"pose": "keypoints", "segment": "mask coefficients", "obb": "angles"}


def read_heads(graph: Graph, settings: Suppression, context: Context) -> Heads:
    """UsageError if the outputs are not boxes and scores, or if something contradicts the reading."""
    metadata = {entry.key: entry.value for entry in graph.model.header.metadata_props}
    _check_task(graph, metadata, settings)
    heads = _by_shape(graph, settings, context)
    names = _literal(metadata.get("names", ""))
    if settings.classes is None and isinstance(names, dict | list) and names and len(names) != heads.classes:
        try:
            heads = _by_shape(graph, replace(settings, classes=len(names)), context)
        except UsageError:
            raise UsageError(
                f"--nms finds {heads.classes} class(es) in '{heads.scores[0]}', but the model's metadata names "
                f"{len(names)}\n  Choose the boxes and the class scores with --output. If the metadata is out of date, "
                f"add classes={heads.classes} to --nms."
            ) from None
    ends = {end.name: end.data for end in graph.outputs}
    _check_scores(heads, ends[heads.scores[0]], settings)
    return _with_box_units(heads, ends[heads.boxes[0]], settings)


def _literal(text: str) -> Any:
    """Ultralytics writes its metadata as Python literals."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _check_task(graph: Graph, metadata: dict[str, str], settings: Suppression) -> None:
    """The metadata describes the source's own outputs, and not the tensors at which --output cuts."""
    own = [end.name for end in graph.outputs if end.port.proto is not None]
    arguments = _literal(metadata.get("args", ""))
    is_end_to_end = metadata.get("end2end", "").lower() == "true"
    if own and (is_end_to_end or (isinstance(arguments, dict) and arguments.get("nms") is True)):
        raise UsageError(
            f"--nms: the model's metadata says that '{own[0]}' already holds final detections\n"
            "  Leave out --nms, or choose the boxes and the class scores from before their selection with --output."
        )
    if own and (extra := _OTHER_TASKS.get(metadata.get("task", ""))):
        raise UsageError(
            f"--nms: the model's metadata says that its task is '{metadata['task']}', so its outputs hold {extra}, "
            "which --nms cannot carry\n  Leave out --nms, or choose the boxes and the class scores alone with --output."
        )
    if is_end_to_end and len(graph.outputs) == 1 and settings.boxes is None:
        raise UsageError(
            "--nms: the model's metadata says end2end, and such a head has corners where others have centres\n"
            "  Add boxes=corners or boxes=centers to --nms."
        )


def _ranges(data: Data, is_turned: bool, count: int) -> list[Interval | None]:
    if data.rank == 2:  # one score for each candidate
        return channel_ranges(data, 1, 1)
    return channel_ranges(data, 1 if is_turned else len(shape(data)) - 1, count)


def _check_scores(heads: Heads, data: Data, settings: Suppression) -> None:
    if settings.activation == "none":
        return
    name, is_turned = heads.scores
    first = 4 if heads.boxes == heads.scores else 0
    ranges = _ranges(data, is_turned, first + heads.has_objectness + (heads.classes or 1))[first:]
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
    is_normalized = all(each and each.is_within_unit for each in _ranges(data, heads.boxes[1], 4))
    if is_normalized and heads.boxes != heads.scores and settings.boxes is None:
        raise UsageError(
            f"--nms: the boxes in '{heads.boxes[0]}' go from 0 to 1, and may be centres and sizes, as DETR's are\n"
            "  Add boxes=centers or boxes=corners to --nms."
        )
    return heads._replace(is_normalized=settings.units == "fractions" if settings.units else is_normalized)


def _by_shape(graph: Graph, settings: Suppression, context: Context) -> Heads:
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
    return found._replace(has_logits=settings.activation == "sigmoid")


def _one_head(name: str, data: Data, settings: Suppression) -> Heads | None:
    if data.rank != 3:
        return None
    _, first, last = shape(data)
    # Each is whether the channels come first, and whether one of them is the objectness.
    readings = [(True, False), (False, True)]
    if isinstance(last, int) and not (isinstance(first, int) and first < last):
        readings.reverse()
    if settings.classes:
        readings += [(False, False), (True, True)]
    for is_turned, has_objectness in readings:
        channels = first if is_turned else last
        count = channels - 4 - has_objectness
        if isinstance(count, int) and count > 0 and settings.classes in (None, count):
            return Heads((name, is_turned), (name, is_turned), settings.boxes != "corners", count, has_objectness)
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
    if not fitting:
        return None
    size = others[1] if fitting[0] else others[2]
    classes = size if isinstance(size, int) else None
    return Heads((boxes[0], is_turned), (scores[0], fitting[0]), settings.boxes == "centers", classes)
