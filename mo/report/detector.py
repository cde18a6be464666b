"""How `--nms` read a detector's outputs, for the record and in words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from mo.transform.context import Heads


def reading_of(heads: Heads | None) -> dict[str, Any] | None:
    if heads is None:
        return None
    return {
        "boxes_from": heads.boxes[0],
        "scores_from": heads.scores[0],
        "boxes": "centers" if heads.has_centers else "corners",
        "units": "fractions" if heads.is_normalized else "pixels",
        "classes": heads.classes,
        "objectness": heads.has_objectness,
        "activation": "sigmoid" if heads.has_logits else "none",
    }


def reading_lines(reading: Mapping[str, Any] | None) -> list[str]:
    if reading is None:
        return []
    boxes = "centre and size" if reading["boxes"] == "centers" else "corners"
    if reading["units"] == "fractions":
        boxes += " from 0 to 1"
    scores = "class scores" if reading["classes"] is None else f"{reading['classes']} class score(s)"
    if reading["objectness"]:
        scores = f"objectness and {scores}"
    if reading["activation"] == "sigmoid":
        scores += ", through a sigmoid"
    if reading["boxes_from"] == reading["scores_from"]:
        return [f"--nms reads '{reading['boxes_from']}' as {boxes}, then {scores}"]
    return [f"--nms reads '{reading['boxes_from']}' as {boxes}, and '{reading['scores_from']}' as {scores}"]
