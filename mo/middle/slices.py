"""Slice, Split and Concat, in chains and side by side."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from mo.graph import Data, Op, dims
from mo.graph.tensor import LARGE
from mo.ops import families
from mo.ops.families.slicing import slice_spans, sliced_axes
from mo.ops.operands import Unknown, ints, shape
from mo.transform import Builder, rule

_BEFORE_THE_START = -(2**63)  # the end of a backward Slice that includes element 0


class Piece(NamedTuple):
    """The elements `start` up to `stop` along one axis of `whole`."""

    whole: Data
    axis: int
    start: int
    stop: int


def piece_of(data: Data) -> Piece | None:
    """What `data` is, if a Slice or a Split cut it from another tensor at fixed positions."""
    op = data.made_by("Slice", "Split")
    if op is None or (x := op.inputs[0].shape) is None or any(part.shape is None for part in op.outputs):
        return None
    if op.type == "Split":
        axis = op["axis"] % len(x)
        earlier_parts = op.outputs[: op.outputs.index(data)]
        start = sum(shape(part)[axis] for part in earlier_parts)
        count = shape(data)[axis]
    else:
        try:
            partial = [(axis, span) for axis, span in slice_spans(op).items() if span != (0, x[axis], 1)]
        except Unknown:
            return None
        if len(partial) != 1:
            return None
        axis, span = partial[0]
        if span is None or span.step != 1:
            return None
        start = span.start
        count = span.count
    bounds = dims.static((start, start + count))
    return Piece(op.inputs[0], axis, *bounds) if bounds else None


def slice_bounds(op: Op) -> dict[int, tuple[int, int, int]]:
    """The start, end and step for each axis that a Slice names."""
    starts = ints(op.inputs[1])
    ends = ints(op.inputs[2])
    steps = ints(op.inputs[4]) if op.input(4) else [1] * len(starts)
    return dict(zip(sliced_axes(op), zip(starts, ends, steps, strict=True), strict=True))


def sliced(build: Builder, data: Data, bounds: dict[int, tuple[int, int, int]]) -> Data:
    starts, ends, steps = map(list, zip(*bounds.values(), strict=True))
    return build.Slice(data, starts, ends, list(bounds), steps if set(steps) != {1} else None)


@rule("Slice")
def merge_slices(outer: Op, build: Builder) -> Data | None:
    """Two Slices in a row are one."""
    inner = outer.inputs[0].made_by("Slice")
    if inner is None:
        return None
    first = slice_bounds(inner)
    second = slice_bounds(outer)
    merged = first | second
    for axis in first.keys() & second.keys():
        a = slice_spans(inner)[axis]
        b = slice_spans(outer)[axis]
        if a is None or b is None:
            return None
        start = a.start + b.start * a.step
        count = b.count
        step = a.step * b.step
        if not isinstance(start, int) or not isinstance(count, int) or not count:
            return None
        step = step if count > 1 else 1  # the product of two long steps need not fit int64
        end = start + (count - 1) * step + (1 if step > 0 else -1)
        merged[axis] = start, end if end >= 0 else _BEFORE_THE_START, step
    if not merged:
        return None
    return sliced(build, inner.inputs[0], merged)


@rule("Slice", "Split")
def cut_of_concat(op: Op, build: Builder) -> list[Data | None] | None:
    """A piece of a Concat that is exactly one of its operands is that operand."""
    concat = op.inputs[0].made_by("Concat")
    if concat is None:
        return None
    axis = concat["axis"] % len(shape(concat.output))
    edges = [0, *itertools.accumulate(shape(part)[axis] for part in concat.inputs)]
    parts = {(concat.output, axis, *span): x for span, x in zip(itertools.pairwise(edges), concat.inputs, strict=True)}
    return [parts.get(piece) if data.user_count and (piece := piece_of(data)) else None for data in op.outputs]


@rule(*families.RESHAPES)
def slice_and_squeeze_to_gather(op: Op, build: Builder) -> Data | None:
    """Cutting out one position and dropping its axis is a Gather."""
    if not op.inputs[0].made_by("Slice") or not op.inputs[0].sole_user or not (piece := piece_of(op.inputs[0])):
        return None
    x = shape(piece.whole)
    if piece.stop - piece.start != 1 or op.output.shape != x[: piece.axis] + x[piece.axis + 1 :]:
        return None
    return build.Gather(piece.whole, piece.start, axis=piece.axis)


@rule("Slice")
def slices_to_split(op: Op, build: Builder) -> None:
    """Slices that between them cut an axis into adjoining parts are one Split."""
    first = piece_of(op.output)
    if first is None or first.start != 0:
        return
    by_start: dict[int, tuple[Piece, Data]] = {}
    for user in first.whole.users:
        piece = piece_of(user.output) if user.type == "Slice" and user.graph is op.graph else None
        if piece and piece.whole is first.whole and piece.axis == first.axis and piece.stop > piece.start:
            by_start[piece.start] = (piece, user.output)
    parts = [(first, op.output)]
    stop = first.stop
    while stop in by_start:
        piece, data = by_start.pop(stop)
        parts.append((piece, data))
        stop = piece.stop
    if len(parts) > 1 and stop == shape(first.whole)[first.axis]:
        sizes = [piece.stop - piece.start for piece, _ in parts]
        results = build.op_with_outputs("Split", len(parts), first.whole, sizes, axis=first.axis)
        for (_, old), new in zip(parts, results, strict=True):
            build.replace(old, new)


@rule("Concat")
def simplify_concat(op: Op, build: Builder) -> Data | None:
    """Open nested Concats, drop empty operands, join neighbouring constants, and rejoin what was cut apart."""
    axis = op["axis"] % len(shape(op.output))
    if (outer := op.output.sole_user) and outer.type == "Concat" and _is_nested(op.output, outer):
        return None  # the outermost opens them all at once, which keeps a long chain linear
    parts: list[Data] = []
    pending = list(reversed(op.inputs))
    while pending:
        x = pending.pop()
        if _is_nested(x, op) and x.producer:
            pending += reversed(x.producer.inputs)
        elif x.rank != op.output.rank or shape(x)[axis] != 0:
            parts.append(x)
    parts = _constants_joined(_rejoined(parts, axis), axis, build)
    return build.Concat(*parts, axis=axis) if parts and tuple(parts) != op.inputs else None


def _is_nested(x: Data, outer: Op) -> bool:
    """Whether `x` is a Concat along the same axis, which nothing else reads."""
    inner = x.made_by("Concat")
    rank = outer.output.rank
    return bool(inner and rank and x.sole_user and x.rank == rank and (inner["axis"] - outer["axis"]) % rank == 0)


def _rejoined(parts: list[Data], axis: int) -> list[Data]:
    """Replace each run of adjoining pieces that covers a whole tensor by that tensor."""
    result: list[Data] = []
    run_start = 0  # where in `result` the current run begins
    last: Piece | None = None  # the run's latest piece
    for data in parts:
        piece = piece_of(data)
        if piece is None or piece.axis != axis:
            last = None
        elif piece.start == 0:
            run_start = len(result)
            last = piece
        elif last and piece.whole is last.whole and piece.start == last.stop:
            last = piece
        else:
            last = None
        result.append(data)
        if last and dims.equal(last.stop, shape(last.whole)[axis]):
            result[run_start:] = [last.whole]
            last = None
    return result


def _constants_joined(parts: list[Data], axis: int, build: Builder) -> list[Data]:
    result: list[Data] = []
    for is_constant, group in itertools.groupby(parts, lambda x: x.is_constant and 0 not in shape(x)):
        run = list(group)
        tensors = [x.tensor for x in run if x.tensor]
        if is_constant and len(run) > 1 and sum(tensor.nbytes for tensor in tensors) <= LARGE:
            run = [build.constant(np.concatenate([tensor.array for tensor in tensors], axis))]
        result += run
    return result
