"""`--dims`: sizes by the names of the inputs' dims. Those of such a name become one symbol, or a sum of symbols."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from mo.errors import ShapeError, UsageError, did_you_mean
from mo.front.interface import ports
from mo.graph import Data, Dim, Expr, Graph, dims
from mo.graph.facts import Facts
from mo.ops.inference import infer_graph
from mo.options.named_dims import DimSpec, Terms, dim_name, terms_of
from mo.options.shapes import Range
from mo.transform import Context, graph_transform
from mo.transform.interface import dim_names, fed_inputs, unread_inputs


@graph_transform()
def set_dims(graph: Graph, context: Context) -> None:
    """Give the dims that --dims and --profile name their sizes, and make those of one name equal."""
    specs = {dim_name(spec.name): spec for spec in context.options.declared_dims}
    if not specs:
        return
    flag = "--profile" if context.options.engine_profiles else "--dims"
    names = {data: dim_names(data) for data in fed_inputs(graph)}
    known = {name for each in names.values() for name in each if name}
    _check_names(specs, known.union(*context.interface.source_inputs.values()) - {""}, flag)
    sums = _sums(specs, known, _unread_names(graph, names) if context.target.needs_input_ranges else set())
    specs |= {x: DimSpec(x) for terms in sums.values() for _, x in terms if x and x not in specs}
    spans = {name: _span(name, specs.get(name, DimSpec(name)), names, flag) for name in (*specs, *sums)}
    for name in (x for x in specs if x not in sums and specs[x].span not in (spans[x], Range())):
        given = _show(spans[name].low, spans[name].high)
        context.warn(f"{flag} {specs[name]} comes to {given}: another flag or the snapshot allows no more")
    # Where the graph ties dims, the newest gives way to the others. So a total, being the largest, is made last.
    plain = sorted(specs.keys() - sums.keys(), key=lambda name: (spans[name].high, list(specs).index(name)))
    sizes = {x: ports.dim_for(replace(specs[x], span=spans[x]).size, _spelling(x, known)) for x in plain}
    totals = {name: _total(name, sums, sizes, flag) for name in sums}
    sizes |= totals
    _declare(graph, names, sizes)
    for data, own in names.items():  # a snapshot brings sums of its own
        totals |= {dim_name(x): size for x, size in zip(own, ports.declared(data), strict=True) if _is_sum(size)}
    for name in (x for x in totals if x in spans):
        _check_total(_spelling(name, known), spans[name], totals[name], context)
    for profile in context.options.engine_profiles:
        given_here = {dim_name(spec.name): spec.span for spec in (*context.options.dims, *profile)}
        parts = {x: _within(given_here.get(x, Range()), spans[x], x) for x in plain}
        for name in (dim_name(spec.name) for spec in profile if dim_name(spec.name) in sums):
            _check_total(_spelling(name, known), given_here[name], _total(name, sums, parts, flag), context)
    _require_fit(graph, sizes, flag)
    context.interface.named_dims = {name: sizes[name] for name in plain}
    ports.infer_without_facts(graph)


def _spelling(name: str, known: set[str]) -> str:
    return min((each for each in known if dim_name(each) == name), default=name)


def _check_names(specs: Mapping[str, DimSpec], known: set[str], flag: str) -> None:
    whole = set(map(dim_name, known))
    parts = {part for name in known for _, part in terms_of(name) if part}
    typable = whole | parts
    for spec in specs.values():
        if dim_name(spec.name) not in typable:
            no_names = "\n  They have no names: give shapes in --input."
            hint = did_you_mean(spec.name, sorted(known)) if known else no_names
            raise UsageError(f"{flag}: no dim of the inputs is named '{spec.name}'.{hint}")
        for part in (x for _, x in spec.terms if x and x not in typable):
            raise UsageError(
                f"{flag} {spec}: '{part}' is neither a size nor a dim's name.{did_you_mean(part, sorted(known))}\n"
                "  A size is a whole number such as 2048, a range such as 1..8, or ? for any."
            )


def _unread_names(graph: Graph, names: Mapping[Data, list[str]]) -> set[str]:
    unread = unread_inputs(graph)
    read = {dim_name(name) for data, own in names.items() if data not in unread for name in own}
    return {dim_name(name) for own in names.values() for name in own if name} - read


def _sums(specs: Mapping[str, DimSpec], known: set[str], unread: set[str]) -> dict[str, Terms]:
    """Those that were typed, and the dims that are named by a sum of names that were.

    The `unread` add nothing: in a merged decoder's first step, the mask does not span the cache that is fed to it.
    """
    found = {name: spec.terms for name, spec in specs.items() if spec.terms}
    for name in sorted(map(dim_name, known)):
        terms = terms_of(name)
        parts = [part for _, part in terms if part and part not in unread]
        if parts and parts != [name] and specs.keys() >= set(parts) and not _counts_one_token(terms, specs, known):
            found.setdefault(name, terms)
    return {name: tuple(term for term in terms if term[1] not in unread) or terms for name, terms in found.items()}


def _counts_one_token(terms: Terms, specs: Mapping[str, DimSpec], known: set[str]) -> bool:
    """optimum has named masks `past_sequence_length + 1` in models that take any `sequence_length`."""
    tokens = {name.removeprefix("past_") for _, name in terms if name.startswith("past_")} & known
    return (1, "") in terms and any(name not in specs or specs[name].size != 1 for name in tokens)


def _span(name: str, spec: DimSpec, names: Mapping[Data, list[str]], flag: str) -> Range:
    """What --input, --batch or a snapshot says of a dim holds too."""
    span = spec.span
    for data, own in names.items():
        for axis, size in enumerate(ports.declared(data)):
            low, high = dims.given_bounds(size) if dim_name(own[axis]) == name else (span.low, span.high)
            if low > span.high or high < span.low:
                raise UsageError(
                    f"{flag} {spec} does not fit axis {axis} of '{data.name}', which is {_show(low, high)}"
                )
            span = Range(int(max(span.low, low)), min(span.high, high))
    return span


def _show(low: float, high: float) -> str:
    return str(low if low == high else Range(int(low), high))


def _total(name: str, sums: Mapping[str, Terms], sizes: Mapping[str, Dim], flag: str, *within: str) -> Dim:
    if name in within:
        raise UsageError(f"{flag}: '{name}' is given in terms of itself")
    if name not in sums:
        return sizes[name] if name else 1
    return sum(factor * _total(part, sums, sizes, flag, name, *within) for factor, part in sums[name])


def _is_sum(size: Dim) -> bool:
    return isinstance(size, Expr) and not size.atom


def _within(span: Range, limit: Range, name: str) -> Dim:
    low = max(span.low, limit.low)
    return ports.dim_for(DimSpec(name, Range(low, max(low, min(span.high, limit.high)))).size, name)


def _check_total(name: str, span: Range, total: Dim, context: Context) -> None:
    """A sum has no range of its own: an engine is checked with every part at its least, and at its greatest."""
    low, high = dims.bounds(total)
    if span.low <= low and high <= span.high:
        return
    misfit = f"'{name}' is given as {_show(span.low, span.high)}, but its parts add up to {_show(low, high)}"
    if high < span.low or low > span.high or span.low == span.high:
        raise UsageError(f"{misfit}\n  Give the parts sizes that add up to that, or give the sum ? for its size.")
    context.warn(f"{misfit}, and the result takes all of that: to limit a sum, narrow its parts")


def _declare(graph: Graph, names: Mapping[Data, list[str]], sizes: Mapping[str, Dim]) -> None:
    symbols = dict.fromkeys(x for data in names for size in ports.declared(data) for x in dims.symbols(size))
    renewed: dict[dims.Atom, Dim] = {
        x: sizes.get(dim_name(x.name), dims.symbol(x.name, x.given_low, x.high)) for x in symbols
    }

    def declared(old: Dim, name: str) -> Dim:
        # A snapshot's graph relies on the sums that it stores.
        return dims.substitute(old, renewed) if _is_sum(old) or name not in sizes else sizes[name]

    for data, own in names.items():
        if data.port and data.port.shape:
            shape = tuple(map(declared, data.port.shape, map(dim_name, own)))
            graph.declare_input(data, replace(data.port, shape=shape))


def _require_fit(graph: Graph, sizes: Mapping[str, Dim], flag: str) -> None:
    facts = graph.model.facts = Facts()
    advice = "If dims of one name differ in this model, give their sizes with --input."
    try:
        infer_graph(graph, learn=True)
    except ShapeError as error:
        raise UsageError(f"{error}\n  The model does not fit the sizes given to {flag}. {advice}") from None
    for name, size in sizes.items():
        (low, high), (least, most) = dims.given_bounds(size), dims.bounds(found := facts.resolve(size))
        if least > high or most < low:
            raise UsageError(f"{flag}: '{name}' cannot be {_show(low, high)}: the model's ops need it to be {found}")
