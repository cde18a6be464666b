"""Suggesting the shortest --dims or --input that gives an engine its missing ranges and keeps what was typed."""

from __future__ import annotations

import contextlib
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mo.back.tensorrt.corners import Axis, Corners, MinOptMax, parts_by_name, unread_axes
from mo.back.tensorrt.example_ranges import example_ranges
from mo.graph import Data, Graph
from mo.options import Options
from mo.options.inputs import InputSpec, matching
from mo.options.named_dims import DimSpec, dim_name, named_dims, terms_of
from mo.options.shapes import Range, Size, Sizes
from mo.transform import Context
from mo.transform.interface import named_layouts


def range_flags(
    context: Context, axes: list[Axis], given: Corners, branches: Sequence[Graph] = ()
) -> dict[str, str | None]:
    """The new value of each flag. None means that the flag must be left out."""
    corners, asked = example_ranges(context.model.graph, axes, given, branches)
    if not asked:
        return {}
    options = context.options
    by_input = _by_input(context, axes, corners, asked)
    if (specs := _by_name(axes, corners, asked)) is None:
        return by_input
    by_name = ",".join(map(str, _merged(options, specs)))
    # Tying dims lets more be simplified and fused, which is worth a longer flag.
    ties_dims = sum(axis.name in {spec.name for spec in specs} for axis in axes) > len(specs)
    is_shorter = len(by_name) <= len(by_input["input"] or "") or len(by_input) > 1
    return {"dims": by_name} if ties_dims or is_shorter or options.declared_dims else by_input


def _merged(options: Options, specs: list[DimSpec]) -> list[DimSpec]:
    """--dims with its open ranges closed, and with room for all that the profiles give."""
    merged = {dim_name(spec.name): spec for spec in options.dims}
    declared = {dim_name(spec.name): spec for spec in options.declared_dims}
    for spec in specs:
        name = dim_name(spec.name)
        typed = merged.get(name, DimSpec(spec.name))
        if declared.get(name, typed).terms:
            continue
        inner = [x.span for each in options.profile for x in each if dim_name(x.name) == name and x.span != Range()]
        low = typed.span.low or min([spec.span.low, *(x.low for x in inner)])
        high = max([low, spec.span.high, *(x.high if math.isfinite(x.high) else x.low for x in inner)])
        merged[name] = replace(typed, span=Range(low, high))
    return list(merged.values())


def _size(min_opt_max: MinOptMax | None) -> Size:
    if min_opt_max is None:
        return Range()
    low, _, high = min_opt_max
    return low if low == high else Range(low, high)


def _by_name(axes: list[Axis], corners: Corners, asked: list[Axis]) -> list[DimSpec] | None:
    """The entries of --dims, or None unless each axis has a name that can be typed and that has just one range."""
    unread = set(unread_axes(axes))
    names = {dim_name(axis.name) for axis in axes}
    lacking = {dim_name(axis.name) for axis in asked}
    for axis in axes:
        is_fixed_sum = isinstance(axis.size, int) and parts_by_name(axis.name, names)
        if is_fixed_sum and any(part and part in lacking for _, part in terms_of(axis.name)):
            return None  # --dims would make a fixed size the sum of ranges
    specs = []
    for name in dict.fromkeys(axis.name for axis in asked):
        ends = {corners.of(x.size) for x in axes if x.name == name and x not in unread}
        if len(ends) > 1 or (min_opt_max := ends.pop()) is None:
            return None
        specs.append(DimSpec(name, Range(min_opt_max[0], min_opt_max[2])))
    with contextlib.suppress(ValueError):
        return specs if list(named_dims(",".join(map(str, specs)))) == specs else None
    return None


def _by_input(context: Context, axes: list[Axis], corners: Corners, asked: list[Axis]) -> dict[str, str | None]:
    options = context.options
    graph = context.model.graph
    excluded = [flag for flag in ("input_shape", "batch") if getattr(options, flag)]
    declared = {dim_name(spec.name) for spec in options.declared_dims}
    settled = {dim_name(spec.name) for spec in options.declared_dims if spec.terms or math.isfinite(spec.span.high)}
    layouts = named_layouts(graph, context)
    shapes = {}
    for data in graph.inputs if excluded else dict.fromkeys(axis.data for axis in asked):
        sizes = [
            Range() if dim_name(x.name) in settled or parts_by_name(x.name, declared) else _size(corners.of(x.size))
            for x in axes
            if x.data is data
        ]
        if layout := layouts.get(data.name):  # shapes are typed in the source's layout
            sizes = [size for _, size in sorted(zip(layout.permutation(len(sizes)), sizes, strict=True))]
        shapes[data] = tuple(sizes)
    return {"input": ",".join(map(str, _entries(context, shapes)))} | dict.fromkeys(excluded)


def _entries(context: Context, shapes: dict[Data, Sizes]) -> Iterator[InputSpec]:
    """The entries of --input: the typed ones in order, then the rest. An input's own entry overrules a pattern."""
    listed = context.interface.listed_inputs
    by_name = {data.name: shape for data, shape in shapes.items()}
    own = {spec.name: name for name, spec in listed.items() if spec.pattern is None}
    for spec in context.options.input:
        spec = spec.among(own)
        if spec.name in own:
            yield replace(spec, shape=by_name.pop(own[spec.name], spec.shape))
    names = [data.name for data in context.model.graph.inputs if data.name not in own.values()]
    alike: dict[InputSpec, list[str]] = {}
    for name, shape in by_name.items():
        alike.setdefault(InputSpec("", shape, listed[name].dtype if name in listed else None), []).append(name)
    for spec, group in alike.items():
        yield from (replace(spec, name=name) for name in _shortest(group, names))
    overruled = {listed[name].pattern for name in by_name if name in listed}
    overruled -= {spec.pattern for name, spec in listed.items() if name not in by_name}
    yield from (spec for spec in context.options.input if spec.among(own).name not in own.keys() | overruled)


def _shortest(group: list[str], names: list[str]) -> list[str]:
    """The shortest wildcard pattern that matches exactly `group` among `names`, or else the group itself."""
    start = _common_start(group)
    end = _common_start([name[::-1] for name in group])[::-1]
    words = [*re.findall(r"[^\W\d_]+", group[0]), *re.findall(r"[\W_][^\W\d_]+", group[0])]
    patterns = ["*", *(f"{start[: x.end()]}*" for x in re.finditer(r"[^\W_]+", start)), f"{start}*"]
    patterns += [*(f"*{word}" for word in words), *(f"*{word}*" for word in words), f"*{end}", f"{start}*{end}"]
    fitting = [x for x in patterns if len(group) > 1 and "[" not in x and set(matching(x, names)) == set(group)]
    return [min(fitting, key=len)] if fitting else group


def _common_start(names: list[str]) -> str:
    shared = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in shared)
