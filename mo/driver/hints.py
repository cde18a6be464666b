"""The flags with which more attention would fuse. They are tried by compiling again, so that the hint holds."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from dataclasses import replace

from mo.driver.compilation import Compilation
from mo.errors import MoError
from mo.front.interface.ports import declared
from mo.graph import Data, dims
from mo.middle.layout.choice import choose_layout
from mo.options import Options
from mo.options.command_line import flag_words
from mo.options.inputs import InputSpec
from mo.options.named_dims import DimSpec, dim_name, named_dims, terms_of
from mo.options.shapes import Range
from mo.transform import Context
from mo.transform.interface import dim_names, fed_inputs
from mo.transform.plan import Plan

_RULE = "fuse_attention"
_FIRST_OPSET = 23  # that has Attention


def hint(compilation: Compilation, context: Context) -> list[str]:
    """Its lines, if there is one."""
    if not _may_fuse_more(context) or not (flags := _flags_for_attention(context)):
        return []
    try:
        changes = Options.parse(**flags)
        changed = compilation.with_options(explain=(), **{name: getattr(changes, name) for name in flags})
        trial = _trial(changed, context)
    except MoError:  # as where dims of one name cannot be equal
        return []
    fused, had = _fused(trial), _fused(context)
    if fused <= had:
        return []
    blocks = f"{fused - had}{' more' * bool(had)} attention block{'s' * (fused - had > 1)}"
    lines = [f"{blocks} would fuse with {' '.join(flag_words(flags))}"]
    if replaced := [f"--{name}" for name in flags if name in context.options.typed]:
        lines.append(f"Give that in place of your {' and '.join(replaced)}.")
    if "dims" in flags:
        lines.append("That declares dims of one name to be equal, and within those ranges.")
    return lines + [f"It would also warn: {warning}" for warning in trial.warnings if warning not in context.warnings]


def _may_fuse_more(context: Context) -> bool:
    if context.options.standard_ops and any(op.type == "Softmax" for op in context.model.graph.walk()):
        return True
    # Below the first opset, a block that was refused before its opset came up can never fuse.
    has_op = context.target.has("Attention")
    return any(has_op or "--opset" in reason for reason in context.refusals.get(_RULE, {}).values())


def _trial(changed: Compilation, context: Context) -> Context:
    """A short compile serves, unless an extension could act on its result or a new warning could come of its gaps."""
    if not context.is_extended:
        short = changed.run(_without_later_optimizations)
        if set(short.warnings) <= set(context.warnings):
            return short
    return changed.run()


def _without_later_optimizations(plan: Plan) -> Plan:
    """Blocks are fused before the layout is chosen, and the rest of the middle phase leaves their count."""
    middle = itertools.takewhile(lambda each: each is not choose_layout, plan.steps["middle"])
    return replace(plan, steps={**plan.steps, "middle": list(middle)})


def _fused(context: Context) -> int:
    """An engine's blocks may be written out again after they were fused, in the form that TensorRT fuses."""
    if context.options.backend == "onnx":
        return sum(op.type == "Attention" for op in context.model.graph.walk())
    return context.tallies[_RULE].changes if _RULE in context.tallies else 0


def _flags_for_attention(context: Context) -> dict[str, object]:
    options, opset, flags = context.options, context.target.opset, dict[str, object]()
    if options.backend == "onnx" and opset is not None and opset < _FIRST_OPSET:
        flags["opset"] = _FIRST_OPSET
    inputs = [data for data in fed_inputs(context.model.graph) if data.port and data.port.shape]
    specs = _named_ranges(context, inputs)
    if specs != options.dims:
        flags["dims"] = ",".join(map(str, specs))
    keeps_shapes = not (options.input or options.input_shape or options.batch or options.layout)
    if opset is not None and keeps_shapes and (shapes := _unnamed_ranges(inputs)):
        flags["input"] = ",".join(map(str, shapes))
    return flags


def _named_ranges(context: Context, inputs: list[Data]) -> tuple[DimSpec, ...]:
    """--dims as it was given, and with the names that it leaves out. For ONNX, only a cache may be empty."""
    options, spans = context.options, defaultdict[str, set[Range]](set)
    caches = _cache_names(inputs)

    def filled(name: str, span: Range) -> Range:
        may_be_empty = context.target.opset is None or name in caches or not span.high
        return span if may_be_empty else Range(max(span.low, 1), span.high)

    given = {dim_name(spec.name) for spec in options.declared_dims}
    for data in inputs:
        for name, size in zip(dim_names(data), declared(data), strict=True):
            if _is_plain(name) and dim_name(name) not in given and not isinstance(size, int):
                low, high = dims.bounds(size)
                spans[name].add(filled(name, Range(int(low), high)))
    typed = (spec if spec.terms else replace(spec, span=filled(spec.name, spec.span)) for spec in options.dims)
    return (*typed, *(DimSpec(name, _shared(each)) for name, each in spans.items() if _agree(each)))


def _agree(spans: set[Range]) -> bool:
    """Dims that were given different ranges are not meant to be equal, whatever their names."""
    return len({span.high for span in spans} - {Range().high}) <= 1


def _shared(spans: set[Range]) -> Range:
    return Range(max(span.low for span in spans), min(span.high for span in spans))


def _unnamed_ranges(inputs: list[Data]) -> list[InputSpec]:
    """--input, for the inputs that a dim without a name could leave empty."""
    specs = []
    for data in inputs:
        axes = list(zip(dim_names(data), declared(data), strict=True))
        if any(not name and not dims.at_least(size, 1) for name, size in axes):
            sizes = (size if isinstance(size, int) else Range(int(not name)) for name, size in axes)
            specs.append(InputSpec(data.name, tuple(sizes)))
    return specs


def _cache_names(inputs: list[Data]) -> set[str]:
    """The length of a cache is named as one, or is the axis on which new tokens join its heads."""
    named = {name for data in inputs for name in dim_names(data) if "past" in name.lower()}
    joins = ((data, op) for data in inputs if data.rank == 4 for op in data.users if op.type == "Concat")
    return named | {dim_names(data)[2] for data, op in joins if op.inputs[0] is data and op["axis"] in (2, -2)}


def _is_plain(name: str) -> bool:
    """Whether it can be typed, and is no sum, which follows from its parts."""
    with contextlib.suppress(ValueError):
        return terms_of(name) == ((1, dim_name(name)),) and named_dims(f"{name}=?") == (DimSpec(name),)
    return False
