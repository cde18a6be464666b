"""The hint: the flags with which more attention would fuse, or could keep its cache in one buffer.

It needs no second compile. `fuse_attention` records the `Requirements` of each block that only an opset or unknown dims
kept from fusing, and `use_group_query_attention` does likewise. This module chooses flags, and counts the blocks whose
requirements those flags provably meet.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from mo.front.interface.ports import declared
from mo.graph import Data, Dim, Graph, Op, dims
from mo.options.command_line import flag_words
from mo.options.inputs import InputSpec
from mo.options.named_dims import DimSpec, dim_name, named_dims, terms_of
from mo.options.shapes import Range
from mo.transform import Context, Feature, Requirements
from mo.transform.input_roles import AxisRole, InputRoles
from mo.transform.interface import dim_names, fed_inputs

_RULE = "fuse_attention"
_SHARED_CACHE_RULE = "use_group_query_attention"
_ATTENTION_OPSET = 23


class AttentionFlags(NamedTuple):
    """The values to suggest. One that is empty is left out."""

    opset: int | None = None
    named_ranges: tuple[DimSpec, ...] = ()  # for --dims
    input_ranges: tuple[InputSpec, ...] = ()  # for --input
    shares_cache: bool = False  # they are for GroupQueryAttention
    single_token_steps: bool = False

    def as_typed(self) -> dict[str, object]:
        flags = {
            "opset": self.opset,
            "dims": ",".join(map(str, self.named_ranges)),
            "input": ",".join(map(str, self.input_ranges)),
            "single_token_steps": self.single_token_steps,
        }
        return {name: value for name, value in flags.items() if value}


def attention_hint(context: Context) -> list[str]:
    """The lines of the hint, or none."""
    return _shared_cache_hint(context) + _flags_hint(context)


def _shared_cache_hint(context: Context) -> list[str]:
    """Which caches a caller may bind to one buffer. With any other, that would give wrong results."""
    tally = context.tallies.get(_SHARED_CACHE_RULE)
    if tally is None or not tally.changes or "measure_cache_by_mask" in context.options.disable:
        return []
    graph = context.model.graph
    shared = {data.name for op in grouped_attentions(graph) for data in op.inputs[3:5]}
    others = [name for name in InputRoles(graph).cache_axes if name not in shared]
    if others:
        return [
            f"{len(shared)} of the caches can keep past and present in one buffer, but not {', '.join(others)}",
            f"--explain {_SHARED_CACHE_RULE} says why.",
        ]
    return ["every cache can keep its past and present in one buffer, which makes long generations faster"]


def grouped_attentions(graph: Graph) -> list[Op]:
    """The GroupQueryAttention ops that have a past."""
    return [op for op in graph.ops if op.type == "com.microsoft::GroupQueryAttention" and op.input(3)]


def _flags_hint(context: Context) -> list[str]:
    blocks = _unmet(context, _SHARED_CACHE_RULE) or _unmet(context, _RULE)
    if not blocks:
        return []
    flags = flags_for_attention(context)
    if not flags.as_typed():
        return []
    if flags.opset and not _has_cache(context.model.graph):
        return []  # on ONNX Runtime's CPU kernels, an encoder is no faster for it
    assumed = _assumed_dims(context, flags)
    inputs = fed_inputs(context.model.graph)
    input_symbols = {symbol for data in inputs for size in declared(data) for symbol in dims.symbols(size)}
    verdicts = [_would_fuse(needs, flags, assumed, input_symbols) for needs in blocks]
    sure, undecided = verdicts.count(True), verdicts.count(None)
    if not sure and not undecided:
        return []
    lines = hint_lines(context, flags, sure or undecided, verb="would" if sure else "might")
    if sure and undecided:
        lines.append(f"{undecided} more might.")
    if undecided and not flags.shares_cache:
        lines.append("--inspect compiles with those flags, and gives the count.")
    return lines


def _unmet(context: Context, rule: str) -> list[Requirements]:
    """One for each block. A block that was written out may have been fused since, and so been offered twice."""
    by_op = context.unmet_requirements.get(rule, {})
    return [needs for op, needs in by_op.items() if op.is_alive] or list(by_op.values())


def hint_lines(context: Context, flags: AttentionFlags, count: int, verb: str = "would") -> list[str]:
    typed = flags.as_typed()
    blocks = "attention block" if count == 1 else "attention blocks"
    if _fused_count(context) and not flags.shares_cache:
        blocks = f"more {blocks}"
    gain = "become GroupQueryAttention" if flags.shares_cache else "fuse"
    lines = [f"{count} {blocks} {verb} {gain} with {' '.join(flag_words(typed))}"]
    if replaced := [f"--{name}" for name in typed if name in context.options.typed]:
        lines.append(f"Give that in place of your {' and '.join(replaced)}.")
    if flags.named_ranges:
        lines.append("That declares dims of one name to be equal, and within those ranges.")
    if flags.single_token_steps:
        lines.append("--single_token_steps declares that a batch gets one token a run after its prompt.")
    if flags.shares_cache:
        lines.append("Past and present can then be bound to one buffer, which makes long generations faster.")
    elif context.target.runs_on_onnx_runtime:
        lines.append("Time it where it will run: on several providers, Attention falls back to the CPU.")
    return lines


def _fused_count(context: Context) -> int:
    """An engine's blocks may be written out again after they were fused, in the form that TensorRT fuses."""
    tally = context.tallies.get(_RULE)
    return max(tally.changes if tally else 0, attention_count(context))


def attention_count(context: Context) -> int:
    return sum(op.type == "Attention" for op in context.model.graph.walk())


def flags_for_attention(context: Context) -> AttentionFlags:
    """All that could help. An opset that the user chose is not argued with."""
    if _unmet(context, _SHARED_CACHE_RULE):
        return _flags_for_shared_cache(context)
    options = context.options
    opset = None
    if not context.target_has("Attention") and options.opset is None:
        opset = _ATTENTION_OPSET
    blocks = _unmet(context, _RULE)
    if blocks and not any(needs.equal_dims or needs.nonempty_dims for needs in blocks):
        return AttentionFlags(opset)
    inputs = [data for data in fed_inputs(context.model.graph) if data.port and data.port.shape]
    named_ranges = _named_ranges(context, inputs)
    has_shape_flags = options.input or options.input_shape or options.batch or options.layout
    input_ranges = []
    if not has_shape_flags and not context.target_supports(Feature.EMPTY_ATTENTION):
        input_ranges = _unnamed_ranges(inputs)
    return AttentionFlags(opset, () if named_ranges == options.dims else named_ranges, tuple(input_ranges))


def _flags_for_shared_cache(context: Context) -> AttentionFlags:
    graph, options = context.model.graph, context.options
    inputs = [data for data in fed_inputs(graph) if data.port and data.port.shape]
    named_ranges = options.dims
    if any(needs.equal_dims or needs.nonempty_dims for needs in _unmet(context, _SHARED_CACHE_RULE)):
        named_ranges = _with_total_as_sum(graph, inputs, _named_ranges(context, inputs))
    caches = InputRoles(graph).cache_axes
    has_batch = any(declared(data)[0] != 1 for data in inputs if data.name in caches)
    return AttentionFlags(
        named_ranges=() if named_ranges == options.dims else named_ranges,
        shares_cache=True,
        single_token_steps=has_batch and not options.single_token_steps,
    )


def _with_total_as_sum(graph: Graph, inputs: list[Data], specs: tuple[DimSpec, ...]) -> tuple[DimSpec, ...]:
    """The mask's length as that of the cache and the new tokens together, if it has a name of its own."""
    total, past, tokens = (
        _names_in_role(graph, inputs, role) for role in (AxisRole.TOTAL, AxisRole.CACHE, AxisRole.SEQUENCE)
    )
    if not len(total) == len(past) == len(tokens) == 1:
        return specs
    terms = tuple((1, dim_name(name)) for name in (*past, *tokens))
    return tuple(DimSpec(spec.name, terms=terms) if spec.name in total else spec for spec in specs)


def _assumed_dims(context: Context, flags: AttentionFlags) -> dict[dims.Atom, Dim]:
    """What the symbols of the inputs' dims would be under the flags: one for each name, with its new range."""
    by_name: dict[str, Dim] = {
        dim_name(spec.name): dims.symbol(spec.name, spec.span.low, spec.span.high)
        for spec in flags.named_ranges
        if not spec.terms
    }
    for spec in flags.named_ranges:
        if spec.terms and all(name in by_name for _, name in spec.terms):
            by_name[dim_name(spec.name)] = sum(factor * by_name[name] for factor, name in spec.terms)
    ranged_inputs = {spec.name for spec in flags.input_ranges}
    assumed: dict[dims.Atom, Dim] = {}
    for data in fed_inputs(context.model.graph):
        for name, size in zip(dim_names(data), declared(data), strict=True):
            if isinstance(size, int) or size.atom is None:
                continue
            if not name and data.name in ranged_inputs:
                assumed[size.atom] = dims.symbol(low=1)
            elif (total := _sum_of(name, by_name)) is not None:
                assumed[size.atom] = total
    return assumed


def _sum_of(name: str, by_name: dict[str, Dim]) -> Dim | None:
    """The size of a dim whose name is that of a known one, or a sum of such names."""
    try:
        terms = terms_of(name)
    except ValueError:  # the name is no sum
        return None
    if not terms or any(term and term not in by_name for _, term in terms):
        return None
    return sum(factor * by_name[term] if term else factor for factor, term in terms)


def _would_fuse(
    needs: Requirements, flags: AttentionFlags, assumed: dict[dims.Atom, Dim], input_symbols: set[dims.Symbol]
) -> bool | None:
    """None if that depends on dims that inference could not relate to the inputs', as it may under the flags."""
    if needs.opset is not None and flags.opset is None:
        return False
    unproved: list[tuple[Dim, ...]] = [
        (size,) for size in needs.nonempty_dims if not dims.at_least(dims.substitute(size, assumed), 1)
    ]
    for a, b in needs.equal_dims:
        if not dims.equal(dims.substitute(a, assumed), dims.substitute(b, assumed)):
            unproved.append((a, b))
    if not unproved:
        return None if flags.shares_cache and flags.named_ranges else True  # its mask is studied only once dims agree
    for sizes in unproved:
        if all(input_symbols.issuperset(dims.symbols(size)) for size in sizes):
            return False
    return None


def _named_ranges(context: Context, inputs: list[Data]) -> tuple[DimSpec, ...]:
    """--dims as it was given, and with the names that it leaves out."""
    options = context.options
    caches = _names_in_role(context.model.graph, inputs, AxisRole.CACHE)

    def from_one(name: str, span: Range) -> Range:
        may_be_empty = context.target_supports(Feature.EMPTY_ATTENTION) or name in caches or not span.high
        return span if may_be_empty else Range(max(span.low, 1), span.high)

    specs = [spec if spec.terms else replace(spec, span=from_one(spec.name, spec.span)) for spec in options.dims]
    given = {dim_name(spec.name) for spec in options.declared_dims}
    for name, sizes in _sizes_by_name(inputs).items():
        if dim_name(name) not in given and (span := _common_range(sizes)):
            specs.append(DimSpec(name, from_one(name, span)))
    return tuple(specs)


def _sizes_by_name(inputs: list[Data]) -> dict[str, list[tuple[Dim, Dim]]]:
    """For each name that --dims takes, the dims that bear it: as declared, and as inference left them."""
    found = defaultdict(list)
    for data in inputs:
        inferred = data.shape if data.rank == len(declared(data)) else None
        for name, size, current in zip(dim_names(data), declared(data), inferred or declared(data), strict=True):
            if _is_plain(name):
                found[name].append((size, current))
    return found


def _common_range(sizes: list[tuple[Dim, Dim]]) -> Range | None:
    """The range of dims that share a name, if any of them is dynamic and they can be equal."""
    bounds = [dims.bounds(size) for size, _ in sizes if not isinstance(size, int)]
    inferred = {current for _, current in sizes}
    if not bounds or any(dims.equal(a, b) is False for a, b in itertools.combinations(inferred, 2)):
        return None
    highs = {high for _, high in bounds}
    if len(highs - {math.inf}) > 1:  # dims that were given different ranges are not meant to be equal
        return None
    return Range(int(max(low for low, _ in bounds)), min(highs))


def _unnamed_ranges(inputs: list[Data]) -> list[InputSpec]:
    """--input, for the inputs that a dim without a name could leave empty."""
    specs = []
    for data in inputs:
        axes = list(zip(dim_names(data), declared(data), strict=True))
        if any(not name and not dims.at_least(size, 1) for name, size in axes):
            sizes = (size if isinstance(size, int) else Range(low=0 if name else 1) for name, size in axes)
            specs.append(InputSpec(data.name, tuple(sizes)))
    return specs


def _has_cache(graph: Graph) -> bool:
    roles = InputRoles(graph)
    return any(
        roles.likely_axis_role(data.name, axis) is AxisRole.CACHE
        for data in fed_inputs(graph)
        for axis in range(len(declared(data)))
    )


def _names_in_role(graph: Graph, inputs: list[Data], role: AxisRole) -> set[str]:
    """The names of the dims that count such a thing, as a cache's tokens."""
    roles = InputRoles(graph)
    return {
        name
        for data in inputs
        for axis, name in enumerate(dim_names(data))
        if name and roles.likely_axis_role(data.name, axis) is role
    }


def _is_plain(name: str) -> bool:
    """Whether it can be typed, and is no sum, which follows from its parts."""
    with contextlib.suppress(ValueError):
        return terms_of(name) == ((1, dim_name(name)),) and named_dims(f"{name}=?") == (DimSpec(name),)
    return False
