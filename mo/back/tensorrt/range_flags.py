"""The shortest flag that gives an engine the ranges that it lacks, with all that was typed kept."""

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
    """The flags to give anew, and with None those to leave out."""
    corners, asked = example_ranges(context.model.graph, axes, given, branches)
    if not asked:
        return {}
    options, by_input = context.options, _by_input(context, axes, corners, asked)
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


def _size(three: MinOptMax | None) -> Size:
    return Range() if three is None else three[0] if three[0] == three[2] else Range(three[0], three[2])


def _by_name(axes: list[Axis], corners: Corners, asked: list[Axis]) -> list[DimSpec] | None:
    """None unless each has a name that can be typed, and that no dim of another range has."""
    specs, unread = [], set(unread_axes(axes))
    names, lacking = ({dim_name(axis.name) for axis in each} for each in (axes, asked))
    if any(
        part in lacking
        for x in axes
        if isinstance(x.size, int)
        for _, part in terms_of(x.name)
        if part and parts_by_name(x.name, names)
    ):
        return None  # --dims would make a fixed size the sum of ranges
    for name in dict.fromkeys(axis.name for axis in asked):
        ends = {corners.of(x.size) for x in axes if x.name == name and x not in unread}
        if len(ends) > 1 or (three := ends.pop()) is None:
            return None
        specs.append(DimSpec(name, Range(three[0], three[2])))
    with contextlib.suppress(ValueError):
        return specs if list(named_dims(",".join(map(str, specs)))) == specs else None
    return None


def _by_input(context: Context, axes: list[Axis], corners: Corners, asked: list[Axis]) -> dict[str, str | None]:
    options, graph = context.options, context.model.graph
    excluded = [flag for flag in ("input_shape", "batch") if getattr(options, flag)]
    declared = {dim_name(spec.name) for spec in options.declared_dims}
    settled = {dim_name(spec.name) for spec in options.declared_dims if spec.terms or math.isfinite(spec.span.high)}
    layouts, shapes = named_layouts(graph, context), {}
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
    """Those that were typed, in their order, and then the other inputs. An input's own entry overrules a pattern."""
    listed, by_name = context.interface.listed_inputs, {data.name: shape for data, shape in shapes.items()}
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
    """One pattern that fits just these of the `names`, or else themselves."""
    start, end = _common_start(group), _common_start([name[::-1] for name in group])[::-1]
    words = [*re.findall(r"[^\W\d_]+", group[0]), *re.findall(r"[\W_][^\W\d_]+", group[0])]
    patterns = ["*", *(f"{start[: x.end()]}*" for x in re.finditer(r"[^\W_]+", start)), f"{start}*"]
    patterns += [*(f"*{word}" for word in words), *(f"*{word}*" for word in words), f"*{end}", f"{start}*{end}"]
    fitting = [x for x in patterns if len(group) > 1 and "[" not in x and set(matching(x, names)) == set(group)]
    return [min(fitting, key=len)] if fitting else group


def _common_start(names: list[str]) -> str:
    shared = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in shared)
