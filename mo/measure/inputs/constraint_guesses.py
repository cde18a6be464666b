"""Guess which dims of the inputs must be equal, or sums of others. A model often needs more than its graph shows."""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TypeAlias

from mo.graph import Dim, Model, dims
from mo.graph.dims import Symbol
from mo.measure.inputs.cost_estimator import CostEstimator
from mo.measure.inputs.dim_constraints import DimConstraints, InputRanges
from mo.transform.input_roles import InputRoles
from mo.transform.interface import fed_inputs

Equalities: TypeAlias = list[tuple[Dim, Dim]]

_RANKS = (2, 4, 1, 3)  # for an input that declares none
_MAX_SUMS = 6


def guess_constraints(
    model: Model, roles: InputRoles, masks: set[str], ranges: InputRanges, costs: CostEstimator
) -> Iterator[DimConstraints]:
    """Distinct guesses, the likeliest first. The last believes nothing that the compiler inferred."""
    shapes = {data.name: data.port.shape for data in fed_inputs(model.graph) if data.port}
    inferred: Equalities = [(dims.from_atom(atom), dim) for atom, dim in model.facts.equalities()]
    seen = set()
    for rank in _RANKS if None in shapes.values() else _RANKS[:1]:
        declared = {
            name: tuple(dims.symbol() for _ in range(rank)) if shape is None else shape
            for name, shape in shapes.items()
        }
        constrain = functools.partial(DimConstraints, declared, roles, ranges, model.single_token_steps)
        for guess in _guesses(constrain, inferred, masks, costs):
            key = (*guess.resolved.items(), *guess.free.values())
            if key not in seen:
                seen.add(key)
                yield guess


def _guesses(
    constrain: Callable[..., DimConstraints], inferred: Equalities, masks: set[str], costs: CostEstimator
) -> Iterator[DimConstraints]:
    bare = constrain([], trusts_lower_bounds=False)
    same_name = _equal_by_key({symbol: symbol.name for symbol in bare.axes if symbol.name not in ("", "?")})
    batches = _equal_by_key({symbol: "batch" for symbol in bare.axes if bare.is_batch(symbol)})
    # The layers of a cache have one length, although an exporter may give each its own name.
    lengths = {symbol: axes[0] for symbol, axes in bare.axes.items() if not bare.is_batch(symbol)}
    layers = _equal_by_key({symbol: (at.axis, at.rank) for symbol, at in lengths.items() if at.rank > 2})

    usual = inferred + same_name + costs.broadcasts + costs.concatenated + _batches_of_one_range(bare)
    likely_sums, possible_sums = _sums(constrain(usual), masks, costs)
    options = [usual + likely_sums, usual]
    options += [[*usual, equality] for equality in possible_sums]
    options.append(inferred + same_name + batches)
    if layers:
        likely_sums, possible_sums = _sums(constrain(usual + layers), masks, costs)
        options += [[*usual, *layers, equality] for equality in likely_sums + possible_sums]
    options += [inferred + costs.broadcasts, inferred]
    yield from map(constrain, options)
    yield constrain(same_name + batches, trusts_lower_bounds=False)
    yield bare


def _batches_of_one_range(bare: DimConstraints) -> Equalities:
    """Batch axes that the user gave different upper ends are not meant to be equal. One with none joins the first."""
    ends = {symbol: bare.allowed[symbol][1] for symbol in bare.axes if bare.is_batch(symbol)}
    first_end = next(filter(math.isfinite, ends.values()), math.inf)
    return _equal_by_key({symbol: end if math.isfinite(end) else first_end for symbol, end in ends.items()})


def _equal_by_key(keys: Mapping[Symbol, Hashable]) -> Equalities:
    """Each symbol equals the first that has its key."""
    first: dict[Hashable, Symbol] = {}
    return [(dims.from_atom(symbol), dims.from_atom(first.setdefault(key, symbol))) for symbol, key in keys.items()]


def _sums(constraints: DimConstraints, masks: set[str], costs: CostEstimator) -> tuple[Equalities, Equalities]:
    """The dims that are likely to be sums of two others, and those that only may be.

    A decoder's mask is as long as its cache and its new tokens together, which its graph may need and not show.
    """
    lengths = [symbol for symbol in constraints.free if not constraints.is_batch(symbol)]
    if len(lengths) < 3:
        return [], []
    inputs: defaultdict[Symbol | None, set[str]] = defaultdict(set)
    for symbol, dim in constraints.resolved.items():
        inputs[dims.as_symbol(dim)].update(at.input for at in constraints.axes[symbol])
    totals = [symbol for symbol in lengths if inputs[symbol] <= masks]
    parts = [symbol for symbol in lengths if symbol not in totals]
    # The pairs that the graph itself adds come first.
    added = {frozenset(dims.symbols(constraints.resolve(dim))) for dim in costs.open_dims if len(dims.terms(dim)) == 2}
    pairs = sorted(itertools.combinations(parts[:_MAX_SUMS], 2), key=lambda pair: frozenset(pair) not in added)

    def equation(total: Symbol, a: Symbol, b: Symbol) -> tuple[Dim, Dim]:
        return dims.from_atom(total), dims.from_atom(a) + dims.from_atom(b)

    likely = [equation(total, *pairs[0]) for total in totals if pairs]
    possible = [equation(totals[0], *pair) for pair in pairs[1:] if totals]
    for pair in itertools.combinations(lengths[:4], 2):
        possible += [equation(total, *pair) for total in lengths[:4] if total not in pair]
    return likely, possible[:_MAX_SUMS]
