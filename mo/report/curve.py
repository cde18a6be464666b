"""The plot of what --quantize could have chosen: SQNR against estimated time, and against size."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from mo.report.markup import tag

Point = Mapping[str, Any]

_WIDTH = 440
_HEIGHT = 260
_MARGIN = 44  # pixels around the axes, for their labels
_DECIBELS_SHOWN = 20  # past the chosen point
_DECIBELS_PER_TICK = 5
_AXES = {"time": "estimated time, over the float model's", "size": "size of the weights, over that in float"}


def curve_plots(curve: Sequence[Point]) -> Iterator[Element]:
    """`curve` is that of the JSON record."""
    points = [point for point in curve if point["decibels"] is not None]
    if points:
        chosen = next((point for point in points if point["is_chosen"]), points[0])
        points = [point for point in points if point["decibels"] <= chosen["decibels"] + _DECIBELS_SHOWN]
    if len(points) < 2:
        return
    yield tag("div", *(_plot(points, key) for key in _AXES), class_="curves")
    yield tag(
        "p",
        "Each point is a mix of forms, and the red one was chosen. Filled points were measured, and the others are "
        "estimates. To get another, give its SQNR as --min_snr.",
        class_="quiet",
    )


def _plot(points: Sequence[Point], key: str) -> Element:
    lowest = math.floor(min(point["decibels"] for point in points) / _DECIBELS_PER_TICK) * _DECIBELS_PER_TICK
    highest = (math.floor(max(point["decibels"] for point in points) / _DECIBELS_PER_TICK) + 1) * _DECIBELS_PER_TICK
    first_tenth = math.floor(10 * min(point[key] for point in points))
    last_tenth = math.floor(10 * max(point[key] for point in points)) + 1

    def x(share: float) -> int:
        return round(_MARGIN + (_WIDTH - 2 * _MARGIN) * (10 * share - first_tenth) / (last_tenth - first_tenth))

    def y(sqnr: float) -> int:
        return round(_HEIGHT - _MARGIN - (_HEIGHT - 1.5 * _MARGIN) * (sqnr - lowest) / (highest - lowest))

    marks = [tag("text", _AXES[key], x=_WIDTH // 2, y=_HEIGHT - 8)]
    for sqnr in range(lowest, highest + 1, _DECIBELS_PER_TICK):
        marks.append(tag("path", d=f"M{_MARGIN} {y(sqnr)}H{_WIDTH - _MARGIN}", class_="grid"))
        marks.append(tag("text", f"{sqnr} dB", x=_MARGIN // 2, y=y(sqnr) + 4, class_="shape"))
    for tenth in range(first_tenth, last_tenth + 1):
        marks.append(tag("text", f"{tenth / 10:.1f}", x=x(tenth / 10), y=y(lowest) + 16, class_="shape"))
    marks.append(tag("path", d="M" + "L".join(f"{x(point[key])} {y(point['decibels'])}" for point in points)))
    for point in points:
        figures = tag("title", f"{point['decibels']} dB, time {point['time']}, size {point['size']}")
        marks.append(tag("circle", figures, cx=x(point[key]), cy=y(point["decibels"]), r=4, class_=_kind(point)))
    return tag("svg", *marks, width=_WIDTH, height=_HEIGHT, role="img", aria_label=f"SQNR against {_AXES[key]}")


def _kind(point: Point) -> str:
    if point["is_chosen"]:
        return "chosen"
    return "measured" if point["is_measured"] else "estimated"
