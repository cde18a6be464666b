"""`--dims`: sizes by the names of the inputs' dims. Those of such a name become one symbol, or a sum of symbols."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from mo.errors import ShapeError, UsageError, did_you_mean
from mo.front.interface import ports
from mo.graph import Data, Dim, Expr, Graph, dims
from mo.graph.facts import Facts
from mo.ops.inference import infer_graph
from mo.options.named_dims import DimSpec, NamedDims, Terms, dim_name, terms_of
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
    unread = _unread_names(graph, names) if context.target.needs_input_ranges else set()
    sums = _sums(specs, known, unread)
    specs |= {x: DimSpec(x) for terms in sums.values() for _, x in terms if x and x not in specs}
    spans = {name: _allowed_range(name, specs.get(name, DimSpec(name)), names, flag) for name in (*specs, *sums)}
    plain = [name for name in specs if name not in sums]
    for name in plain:
        if specs[name].span not in (spans[name], Range()):
            given = _show(spans[name].low, spans[name].high)
            context.warn(f"{flag} {specs[name]} comes to {given}: another flag or the snapshot allows no more")

    # Where the graph relates dims, the newest symbol is expressed in the older ones. So the largest is made last.
    plain.sort(key=lambda name: spans[name].high)
    sizes = {name: ports.dim_for(replace(specs[name], span=spans[name]).size, _spelling(name, known)) for name in plain}
    totals = {name: _sum_of(name, sums, sizes, flag) for name in sums}
    sizes |= totals
    _declare(graph, names, sizes)

    for data, axis_names in names.items():  # a snapshot brings sums of its own
        for name, size in zip(axis_names, ports.declared(data), strict=True):
            if _is_sum(size):
                totals[dim_name(name)] = size
    for name, total in totals.items():
        if name in spans:
            _check_sum_range(_spelling(name, known), spans[name], total, context)
    for profile in context.options.engine_profiles:
        _check_sums_in_profile(profile, sums, {name: spans[name] for name in plain}, known, context)
    _require_fit(graph, sizes, flag)
    context.interface.named_dims = {name: sizes[name] for name in plain}
    ports.infer_without_facts(graph)


def _check_sums_in_profile(
    profile: NamedDims, sums: Mapping[str, Terms], limits: Mapping[str, Range], known: set[str], context: Context
) -> None:
    """`limits` has the range, over all profiles, of each dim that is not a sum."""
    given = {dim_name(spec.name): spec.span for spec in (*context.options.dims, *profile)}
    parts = {name: _within(given.get(name, Range()), limit, name) for name, limit in limits.items()}
    for spec in profile:
        name = dim_name(spec.name)
        if name in sums:
            _check_sum_range(_spelling(name, known), given[name], _sum_of(name, sums, parts, "--profile"), context)


def _spelling(name: str, known: set[str]) -> str:
    """The name as the model writes it, which may have spaces around + and *."""
    return min((each for each in known if dim_name(each) == name), default=name)


def _check_names(specs: Mapping[str, DimSpec], known: set[str], flag: str) -> None:
    whole = set(map(dim_name, known))
    parts = {part for name in known for _, part in terms_of(name) if part}
    valid_names = whole | parts
    for spec in specs.values():
        if dim_name(spec.name) not in valid_names:
            no_names = "\n  They have no names: give shapes in --input."
            hint = did_you_mean(spec.name, sorted(known)) if known else no_names
            raise UsageError(f"{flag}: no dim of the inputs is named '{spec.name}'.{hint}")
        for _, part in spec.terms:
            if not part or part in valid_names:
                continue
            raise UsageError(
                f"{flag} {spec}: '{part}' is neither a size nor a dim's name.{did_you_mean(part, sorted(known))}\n"
                "  A size is a whole number such as 2048, a range such as 1..8, or ? for any."
            )


def _unread_names(graph: Graph, names: Mapping[Data, list[str]]) -> set[str]:
    unread = unread_inputs(graph)
    read = {dim_name(name) for data, axis_names in names.items() if data not in unread for name in axis_names}
    return {dim_name(name) for axis_names in names.values() for name in axis_names if name} - read


def _sums(specs: Mapping[str, DimSpec], known: set[str], unread: set[str]) -> dict[str, Terms]:
    """The dims that are sums: those given so in the flag, and those whose own name is a sum of names in the flag.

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


def _allowed_range(name: str, spec: DimSpec, names: Mapping[Data, list[str]], flag: str) -> Range:
    """The range of `spec`, narrowed by what --input, --batch or a snapshot says of that dim."""
    span = spec.span
    for data, axis_names in names.items():
        for axis, size in enumerate(ports.declared(data)):
            if dim_name(axis_names[axis]) != name:
                continue
            low, high = dims.given_bounds(size)
            if low > span.high or high < span.low:
                raise UsageError(
                    f"{flag} {spec} does not fit axis {axis} of '{data.name}', which is {_show(low, high)}"
                )
            span = Range(int(max(span.low, low)), min(span.high, high))
    return span


def _show(low: float, high: float) -> str:
    return str(low if low == high else Range(int(low), high))


def _sum_of(name: str, sums: Mapping[str, Terms], sizes: Mapping[str, Dim], flag: str, *within: str) -> Dim:
    if name in within:
        raise UsageError(f"{flag}: '{name}' is given in terms of itself")
    if name not in sums:
        return sizes[name] if name else 1
    return sum(factor * _sum_of(part, sums, sizes, flag, name, *within) for factor, part in sums[name])


def _is_sum(size: Dim) -> bool:
    return isinstance(size, Expr) and not size.atom


def _within(span: Range, limit: Range, name: str) -> Dim:
    low = max(span.low, limit.low)
    return ports.dim_for(DimSpec(name, Range(low, max(low, min(span.high, limit.high)))).size, name)


def _check_sum_range(name: str, span: Range, total: Dim, context: Context) -> None:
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
    replacements: dict[dims.Atom, Dim] = {
        x: sizes.get(dim_name(x.name), dims.symbol(x.name, x.given_low, x.high)) for x in symbols
    }

    def declared(old: Dim, name: str) -> Dim:
        # A snapshot's graph relies on the sums that it stores.
        return dims.substitute(old, replacements) if _is_sum(old) or name not in sizes else sizes[name]

    for data, axis_names in names.items():
        if data.port and data.port.shape:
            shape = tuple(map(declared, data.port.shape, map(dim_name, axis_names)))
            graph.declare_input(data, replace(data.port, shape=shape))


def _require_fit(graph: Graph, sizes: Mapping[str, Dim], flag: str) -> None:
    facts = graph.model.facts = Facts()
    advice = "If dims of one name differ in this model, give their sizes with --input."
    try:
        infer_graph(graph, learn=True)
    except ShapeError as error:
        raise UsageError(f"{error}\n  The model does not fit the sizes given to {flag}. {advice}") from None
    for name, size in sizes.items():
        low, high = dims.given_bounds(size)
        found = facts.resolve(size)
        least, most = dims.bounds(found)
        if least > high or most < low:
            raise UsageError(f"{flag}: '{name}' cannot be {_show(low, high)}: the model's ops need it to be {found}")
