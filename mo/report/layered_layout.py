"""Layered (Sugiyama) layout of a small acyclic graph: edges run downwards, between the boxes and never behind them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

_GAP = 14
_SWEEPS = 4


@dataclass(eq=False)
class Box:
    """A node of the drawing. One of no width is a dummy node that an edge is routed through."""

    width: float
    above: list[Box] = field(default_factory=list)
    below: list[Box] = field(default_factory=list)
    row: int = 0
    x: float = 0  # of its middle


def place(boxes: Sequence[Box]) -> list[Box]:
    """`boxes` have `above` filled in, and each comes after those above it. Return them with dummy nodes added."""
    for box in boxes:
        box.row = max((other.row + 1 for other in box.above), default=0)
        for other in box.above:
            other.below.append(box)
    for box in reversed(boxes):
        box.row = min((other.row - 1 for other in box.below), default=box.row)
    placed = [*boxes, *(dummy for box in boxes for dummy in _add_dummy_nodes(box))]
    rows: list[list[Box]] = [[] for _ in range(max(box.row for box in boxes) + 1)]
    for box in placed:
        rows[box.row].append(box)
    for sweep in range(2 * _SWEEPS + 1):
        downwards = sweep % 2 == 0
        for row in rows if downwards else reversed(rows):
            _arrange(row, downwards)
    left = min(box.x - box.width / 2 for box in placed)
    for box in placed:
        box.x -= left
    return placed


def _add_dummy_nodes(box: Box) -> list[Box]:
    """Put a dummy node in every row that the edges out of `box` pass through. The edges share them."""
    readers, chain = box.below, [box]
    box.below = []
    for row in range(box.row + 1, max((reader.row for reader in readers), default=0)):
        chain.append(Box(0, [chain[-1]], row=row))
        chain[-2].below.append(chain[-1])
    for reader in readers:
        last = chain[reader.row - box.row - 1]
        reader.above[reader.above.index(box)] = last
        last.below.append(reader)
    return chain[1:]


def _arrange(row: list[Box], downwards: bool) -> None:
    """Move the boxes as near their neighbours' barycentre as they can be without overlapping: isotonic regression."""
    barycenter = {box: fmean([x.x for x in (box.above if downwards else box.below)] or [box.x]) for box in row}
    row.sort(key=barycenter.__getitem__)
    offsets = [0.0, *itertools.accumulate((a.width + b.width) / 2 + _GAP for a, b in itertools.pairwise(row))]
    runs: list[list[float]] = []
    for box, offset in zip(row, offsets, strict=False):
        runs.append([barycenter[box] - offset])
        while len(runs) > 1 and fmean(runs[-2]) > fmean(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    starts = (fmean(run) for run in runs for _ in run)
    for box, offset, start in zip(row, offsets, starts, strict=False):
        box.x = start + offset
