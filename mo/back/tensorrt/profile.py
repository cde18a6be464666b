"""The optimization profile: the least, the usual and the greatest shape of each input."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from mo.errors import UsageError, did_you_mean
from mo.graph import Data, Dim, Expr, dims
from mo.options import Options
from mo.transform import Context


class Range(NamedTuple):
    min: tuple[int, ...]
    opt: tuple[int, ...]
    max: tuple[int, ...]


class _Span(NamedTuple):
    low: int
    usual: int | None
    high: int


def shape_ranges(context: Context, shape_inputs: Collection[str] = ()) -> dict[str, Range]:
    """For every input. Dims that the graph forces to be equal share a range, so only one of them needs it given."""
    inputs, options = context.model.graph.inputs, context.options
    for flag, given in _flags(options).items():
        for name in given.keys() - (names := [data.name for data in inputs]):
            raise UsageError(f"--{flag}: the model has no input '{name}'.{did_you_mean(name, names)}")
    spans: dict[Dim, _Span] = {}
    for data in inputs:
        for axis, size in enumerate(data.shape or ()):
            if span := _given_span(data, axis, {} if data.name in shape_inputs else _flags(options)):
                spans[size] = _narrowed(spans.get(size, span), span, size, f"axis {axis} of '{data.name}'", context)
    corners = [
        {size.atom: _corners(span)[corner] for size, span in spans.items() if isinstance(size, Expr) and size.atom}
        for corner in range(3)
    ]

    def at(size: Dim, corner: int) -> Dim:
        found = dims.substitute(size, corners[corner])
        return _corners(spans[size])[corner] if size in spans and not isinstance(found, int) else found

    shapes = {
        data.name: [tuple(at(size, corner) for size in data.shape or ()) for corner in range(3)] for data in inputs
    }
    if open_inputs := {name: three for name, three in shapes.items() if dims.static(three[0]) is None}:
        raise UsageError(_ask_for_ranges(open_inputs))
    return {name: Range(*(dims.static(shape) or () for shape in three)) for name, three in shapes.items()}


def _flags(options: Options) -> dict[str, Mapping[str, tuple[int, ...]]]:
    named = {"minShapes": options.minShapes, "opt_shape": options.opt_shape, "optShapes": options.optShapes}
    return {flag: dict(given) for flag, given in (named | {"maxShapes": options.maxShapes}).items()}


def _corners(span: _Span) -> tuple[int, int, int]:
    # A size between the ends may not suit the model's strides, while the greatest must.
    return span.low, span.high if span.usual is None else span.usual, span.high


def _given_span(data: Data, axis: int, flags: Mapping[str, Mapping[str, tuple[int, ...]]]) -> _Span | None:
    assert data.port is not None and data.shape is not None
    low, high = dims.bounds((data.port.shape or data.shape)[axis])
    sizes = {}
    for flag, given in flags.items():
        if (shape := given.get(data.name)) is None:
            continue
        if len(shape) != len(data.shape):
            raise UsageError(f"--{flag} gives '{data.name}' {len(shape)} axes, but it is {dims.show(data.shape)}")
        if shape[axis] > high or (shape[axis] < low and math.isfinite(high)):
            allowed = low if low == high else f"{low}..{high}"
            raise UsageError(f"--{flag} gives axis {axis} of '{data.name}' size {shape[axis]}, but it is {allowed}")
        sizes[flag] = shape[axis]
    usual = sizes.get("opt_shape", sizes.get("optShapes"))
    if math.isfinite(high):
        return _Span(sizes.get("minShapes", int(low)), usual, sizes.get("maxShapes", int(high)))
    if not sizes:
        return None
    # As with trtexec, an end that is not given is the nearest size that is.
    return _Span(sizes.get("minShapes", min(sizes.values())), usual, sizes.get("maxShapes", max(sizes.values())))


def _narrowed(old: _Span, new: _Span, size: Dim, where: str, context: Context) -> _Span:
    least, most = dims.bounds(size)
    low, high = int(max(old.low, new.low, least)), int(min(old.high, new.high, most))
    usual = old.usual if new.usual is None else new.usual
    if new.low > new.high:
        raise UsageError(f"{where} has a least size of {new.low} and a greatest of only {new.high}")
    if low > high:
        forced = f"{size}, in {old.low}..{old.high}" if old != new else f"{least}..{most}"
        raise UsageError(f"{where} is given as {new.low}..{new.high}, but the model needs it to be {forced}")
    if usual is not None and not low <= usual <= high:
        raise UsageError(f"{where} has a usual size of {usual}, which is outside its range {low}..{high}")
    if (low, high) != (new.low, new.high) or (low, high) != (old.low, old.high):
        context.warn(f"the engine takes {low}..{high} on {where}: the model allows no more of the ranges given")
    return _Span(low, usual, high)


def _ask_for_ranges(inputs: Mapping[str, list[tuple[Dim, ...]]]) -> str:
    lines, examples = ["an engine needs a range for each dynamic dim, and these have none:"], []
    for name, (least, _, most) in inputs.items():
        axes = [f"{axis} ({size})" for axis, size in enumerate(least) if isinstance(size, Expr)]
        lines.append(f"'{name}', {'axes' if len(axes) > 1 else 'axis'} {', '.join(axes)}")
        sizes = [
            f"{max(int(dims.lower_bound(low)), 1)}..{512 if axis else 8}"
            if isinstance(low, Expr)
            else str(low) + f"..{high}" * (low != high)
            for axis, (low, high) in enumerate(zip(least, most, strict=True))
        ]
        examples.append(f"{name}[{','.join(sizes)}]")
    return "\n  ".join([*lines, f'Give the sizes that you will use, as in --input "{",".join(examples)}"'])


def value_ranges(options: Options, counts: Mapping[str, int]) -> dict[str, Range]:
    """For the inputs whose values decide shapes. `counts` has how many elements each has."""
    found = {name: Range(*ends) for name, ends in options.shape_values}
    if others := [name for name in found if name not in counts]:
        raise UsageError(f"--shape_values: '{others[0]}' is not an input that decides a shape")
    for name in counts.keys() - found.keys():
        # trtexec takes such values in place of shapes.
        if given := [shapes[name] for shapes in _flags(options).values() if name in shapes]:
            found[name] = Range(given[0], given[1] if len(given) > 2 else given[-1], given[-1])
    if missing := [name for name in counts if name not in found]:
        example = ",".join(f"{name}[{','.join(['1..8'] * counts[name])}]" for name in missing)
        raise UsageError(
            f"the values of {', '.join(map(repr, missing))} decide shapes, so an engine needs their ranges\n"
            f'  Give the values that you will use, as in --shape_values "{example}"'
        )
    for name, values in found.items():
        if any(len(corner) != counts[name] for corner in values):
            raise UsageError(f"input '{name}' has {counts[name]} values, but a range is given for {len(values.min)}")
    return found
