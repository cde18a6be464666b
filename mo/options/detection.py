"""The grammars of --nms, --resize and --resize_from."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from mo.errors import did_you_mean
from mo.options import shapes
from mo.options.flag import choice, whole_number
from mo.options.spelling import spelled


@dataclass(frozen=True)
class Suppression:
    top: int = 100
    score: float = 0.25
    iou: float = 0.45
    candidates: int = 1000
    classes: int | None = None  # by default, what the shape suggests
    boxes: str | None = None  # by default, centers in a head and corners in an output of their own
    activation: str | None = None  # by default, the scores must be probabilities already
    units: str | None = None  # of the boxes: by default, fractions if they cannot leave 0..1, and otherwise pixels

    def __str__(self) -> str:
        return ",".join(_spelled_settings(self))


@dataclass(frozen=True)
class Resizing:
    mode: str
    fill: float | None = None  # of a letterbox's bars
    shortest: int | None = None  # what the shorter side is scaled to before a crop; by default the model's size

    def __str__(self) -> str:
        return ",".join([self.mode, *_spelled_settings(self)[1:]])


def _spelled_settings(settings: Suppression | Resizing) -> list[str]:
    values = {field.name: getattr(settings, field.name) for field in fields(settings)}
    return [f"{name}={spelled(value)}" for name, value in values.items() if value is not None]


def _settings(value: Any, grammars: Mapping[str, Callable[[Any], Any]]) -> dict[str, Any]:
    """`name=value,...`, or a dict."""
    if isinstance(value, Mapping):
        pairs = [(str(name), each) for name, each in value.items()]
    else:
        parts = (part.replace(":", "=").partition("=") for part in str(value).split(",") if part.strip())
        pairs = [(name.strip().lower(), each.strip()) for name, _, each in parts]
    found: dict[str, Any] = {}
    for name, each in pairs:
        if name not in grammars:
            raise ValueError(f"there is no setting '{name}'.{did_you_mean(name, grammars)}")
        if name in found:
            raise ValueError(f"{name} is given twice")
        try:
            found[name] = grammars[name](each)
        except ValueError as error:
            raise ValueError(f"{name} cannot be '{each}': {error}") from None
    return found


def _count(value: Any) -> int:
    if (count := whole_number(value)) < 1:
        raise ValueError("expected at least 1")
    return count


def _candidates(value: Any) -> int:
    if (count := _count(value)) > 16384:
        raise ValueError("expected at most 16384, since each is compared with every other")
    return count


def _side(value: Any) -> int:
    if (pixels := _count(value)) > 65536:
        raise ValueError("expected at most 65536")
    return pixels


def _finite(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError("expected a finite number")
    return number


def _fraction(value: Any) -> float:
    if not 0 <= (number := float(value)) <= 1:
        raise ValueError("expected a number from 0 to 1")
    return number


def suppression(value: Any) -> Suppression | None:
    if isinstance(value, bool):
        return Suppression() if value else None
    grammars: dict[str, Callable[[Any], Any]] = {
        "top": _candidates,
        "score": _finite,
        "iou": _fraction,
        "candidates": _candidates,
        "classes": _count,
        "boxes": choice("centers", "corners"),
        "activation": choice("sigmoid", "none"),
        "units": choice("pixels", "fractions"),
    }
    found = Suppression(**_settings(value, grammars))
    return replace(found, candidates=max(found.candidates, found.top))


def resizing(value: Any) -> Resizing:
    mode, _, rest = str(value).partition(",")
    settings = _settings(rest, {"fill": _finite, "shortest": _side})
    found = Resizing(choice("linear", "letterbox", "crop")(mode.strip()), **settings)
    if found.shortest is not None and found.mode != "crop":
        raise ValueError("only a crop has a shortest side, as in crop,shortest=256")
    if found.fill is not None and found.mode != "letterbox":
        raise ValueError("only a letterbox has a fill")
    return found


def frame_sizes(value: Any) -> shapes.Sizes:
    sizes = shapes.shape(value)
    if len(sizes) != 2 or any(size == 0 or (isinstance(size, shapes.Range) and not size.high) for size in sizes):
        raise ValueError("expected a height and a width, as in 120..480,160..640")
    return tuple(size if isinstance(size, int) else shapes.Range(max(size.low, 1), size.high) for size in sizes)
