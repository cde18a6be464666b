"""Optimization profiles: the min, opt and max shape of each input."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from mo.back.tensorrt.corners import Axis, Corners, MinOptMax, add_placeholders, add_sums, input_axes
from mo.back.tensorrt.range_flags import range_flags
from mo.errors import UsageError, did_you_mean, some_names
from mo.graph import Data, Dim, Expr, dims, dtypes
from mo.options import Options, shapes
from mo.options.command_line import flag_words, quoted
from mo.options.named_dims import NamedDims, dim_name
from mo.transform import Context
from mo.transform.interface import unread_inputs

_MOST_INPUTS = 6  # that an error lists


class ShapeRange(NamedTuple):
    min: tuple[int, ...]
    opt: tuple[int, ...]
    max: tuple[int, ...]


class _Span(NamedTuple):
    low: int
    usual: int | None
    high: int


def profiles(context: Context, shape_inputs: Collection[str] = ()) -> list[dict[str, ShapeRange]]:
    return [shape_ranges(context, shape_inputs, each) for each in context.options.profile or [()]]


def shape_ranges(
    context: Context, shape_inputs: Collection[str] = (), profile: NamedDims = ()
) -> dict[str, ShapeRange]:
    """For every input. Dims that the graph forces to be equal share a range, so only one of them needs it given."""
    graph = context.model.graph
    axes = list(input_axes(graph, unread_inputs(graph)))
    corners = given_corners(context, profile, shape_inputs).copy()
    add_sums(corners, axes)
    if idle := list(dict.fromkeys(axis.data.name for axis in add_placeholders(corners, axes))):
        context.warn(f"nothing reads {some_names(idle)}, so dims without a range there take the sizes 0 and 1")
    if open_axes := [axis for axis in axes if corners.of(axis.size) is None]:
        flags = range_flags(context, axes, settled_corners(context, profile, shape_inputs))
        raise UsageError(_ask_for_ranges(open_axes, flags, context.options))
    found: dict[str, list[MinOptMax]] = {data.name: [] for data in graph.inputs}
    for axis in axes:
        found[axis.data.name].append(_checked(axis, corners))
    return {
        name: ShapeRange(*(tuple(x[corner] for x in sizes) for corner in range(3))) for name, sizes in found.items()
    }


def given_corners(context: Context, profile: NamedDims = (), shape_inputs: Collection[str] = ()) -> Corners:
    """The ranges that the flags give, before any are derived from the names of dims."""
    spans: dict[Dim, _Span] = {}
    places: dict[Dim, str] = {}
    for size, span, where in _given_spans(context, profile, shape_inputs):
        spans[size] = _intersection(spans.get(size, span), span, size, where, context)
        places[size] = where
    corners = Corners({size: _corners(span) for size, span in spans.items()})
    for size, span in spans.items():
        if (min_opt_max := corners.of(size)) and (
            span.low < min_opt_max[0] <= min_opt_max[2] or 0 <= min_opt_max[2] < span.high
        ):
            context.warn(
                f"the engine takes {min_opt_max[0]}..{min_opt_max[2]} on {places[size]}, which follows from other dims"
            )
    return corners


def settled_corners(context: Context, profile: NamedDims, shape_inputs: Collection[str] = ()) -> Corners:
    """Without the dims that any profile leaves open, so that one piece of advice serves all profiles."""
    bounded = {dim_name(spec.name) for spec in context.options.declared_dims if math.isfinite(spec.span.high)}
    return given_corners(context, tuple(spec for spec in profile if dim_name(spec.name) in bounded), shape_inputs)


def _given_spans(
    context: Context, profile: NamedDims, shape_inputs: Collection[str]
) -> Iterator[tuple[Dim, _Span, str]]:
    """Each given range, with its dim in the graph and, for messages, the axis that it was given for."""
    inputs = context.model.graph.inputs
    names = [data.name for data in inputs]
    flags = _shape_flags(context.options)
    resolve = context.model.facts.resolve
    for flag, given in flags.items():
        for name in given.keys() - names:
            raise UsageError(f"--{flag}: the model has no input '{name}'.{did_you_mean(name, names)}")
    named = dict(_named_spans(context, profile))
    for data in inputs:
        own = {} if data.name in shape_inputs else flags
        is_flagged = any(data.name in given for given in own.values())
        for axis, size in enumerate(data.shape or ()):
            assert data.port is not None
            declared = (data.port.shape or data.shape or ())[axis]
            where = f"axis {axis} of '{data.name}'"
            if isinstance(declared, Expr) and not is_flagged:  # the parts of a sum have the ranges
                for part in map(dims.from_atom, dims.symbols(declared)):
                    low, high = dims.bounds(part)
                    if math.isfinite(high):
                        yield resolve(part), named.get(part) or _Span(int(low), None, int(high)), where
            elif span := _given_span(data, axis, own):
                yield size, span, where


def _named_spans(context: Context, profile: NamedDims) -> Iterator[tuple[Dim, _Span]]:
    for name, spec in {dim_name(spec.name): spec for spec in (*context.options.dims, *profile)}.items():
        if (size := context.interface.named_dims.get(name)) is None:
            continue
        least, most = dims.bounds(size)
        low, high = max(spec.span.low, least), min(spec.span.high, most)
        if low > high:
            raise UsageError(f"the engine cannot take {spec}: the model allows only {shapes.Range(int(least), most)}")
        if math.isfinite(high):
            yield size, _Span(int(low), spec.usual, int(high))


def _checked(axis: Axis, corners: Corners) -> MinOptMax:
    min_opt_max = corners.of(axis.size)
    assert min_opt_max is not None
    low, usual, high = min_opt_max
    if not 0 <= low <= usual <= high:
        raise UsageError(
            f"the model needs axis {axis.at} of '{axis.data.name}' to be {axis.size}, which is {low} at the least "
            f"sizes given, {usual} at the usual ones and {high} at the greatest\n"
            "  Each of the three must be a set of sizes that the model takes, and none may be below the one before."
        )
    return min_opt_max


def _shape_flags(options: Options) -> dict[str, Mapping[str, tuple[int, ...]]]:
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


def _intersection(old: _Span, new: _Span, size: Dim, where: str, context: Context) -> _Span:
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


def _ask_for_ranges(open_axes: list[Axis], flags: Mapping[str, str | None], options: Options) -> str:
    by_input: dict[str, list[str]] = {}
    for axis in open_axes:
        by_input.setdefault(axis.data.name, []).append(f"{axis.at} ({axis.name or '?'})")
    lines = [f"'{name}', {'axes' if len(axes) > 1 else 'axis'} {', '.join(axes)}" for name, axes in by_input.items()]
    if len(lines) > _MOST_INPUTS + 1:
        lines[_MOST_INPUTS:] = [f"and {len(lines) - _MOST_INPUTS} more inputs"]
    replaced = " and ".join(f"--{name}" for name in flags if getattr(options, name))
    in_place = f", in place of your {replaced}" if replaced else ""
    lines.append(f"Give the sizes that you will use{in_place}, as in {' '.join(flag_words(flags))}")
    if "dims" in flags:
        lines.append("That also declares dims of one name to be equal. If they differ, give shapes in --input.")
    return "\n  ".join(["an engine needs a range for each dynamic dim, and these have none:", *lines])


def value_ranges(context: Context, counts: Mapping[str, int]) -> dict[str, ShapeRange]:
    """For the inputs whose values decide shapes. `counts` has how many elements each has."""
    options = context.options
    for data in context.model.graph.inputs:
        if data.name in counts and data.dtype is dtypes.BOOL:
            raise UsageError(
                f"the value of '{data.name}' decides shapes, which in an engine only integers can\n"
                f"  Fix it, as in --freeze_placeholder_with_value {quoted(data.name + '->true')}"
            )
    found = {name: ShapeRange(*ends) for name, ends in options.shape_values}
    if others := [name for name in found if name not in counts]:
        raise UsageError(f"--shape_values: '{others[0]}' is not an input that decides a shape")
    for name in counts.keys() - found.keys():
        # trtexec takes such values in place of shapes.
        if given := [each[name] for each in _shape_flags(options).values() if name in each]:
            found[name] = ShapeRange(given[0], given[1] if len(given) > 2 else given[-1], given[-1])
    if missing := [name for name in counts if name not in found]:
        example = ",".join(f"{name}[{','.join(['1..8'] * counts[name])}]" for name in missing)
        raise UsageError(
            f"the values of {', '.join(map(repr, missing))} decide shapes, so an engine needs their ranges\n"
            f"  Give the values that you will use, as in --shape_values {quoted(example)}"
        )
    for name, values in found.items():
        if any(len(corner) != counts[name] for corner in values):
            raise UsageError(f"input '{name}' has {counts[name]} values, but a range is given for {len(values.min)}")
    return found
