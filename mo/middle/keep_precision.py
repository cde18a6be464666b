"""`--keep_precision`: the ops that the user wants left as they are."""

from __future__ import annotations

from collections import defaultdict

from mo.errors import UsageError, did_you_mean
from mo.graph import Graph, Op
from mo.options.inputs import matching
from mo.transform import Context


def kept_by_request(graph: Graph, context: Context) -> set[Op]:
    """The ops that the flag names, by their own name or type or by those of a source node that they replaced."""
    if not context.options.keep_precision:
        return set()
    ops_by_key = _ops_by_name_and_type(graph)
    kept: set[Op] = set()
    for entry in context.options.keep_precision:
        if not (keys := matching(entry, list(ops_by_key))):
            hint = did_you_mean(entry, ops_by_key) or " Give a node's name, a pattern with *, or a type such as Conv."
            raise UsageError(f"--keep_precision: no node's name or type fits '{entry}'.{hint}")
        if not (ops := {op for key in keys for op in ops_by_key[key]}):
            context.warn(f"--keep_precision {entry} does nothing: what it names was folded or removed")
        kept |= ops
    return kept


def _ops_by_name_and_type(graph: Graph) -> dict[str, list[Op]]:
    """Names and types of source nodes that were removed are included, with no ops."""
    source_types = defaultdict[str, list[str]](list)  # nodes may share a name
    for name, op_type in graph.model.source_nodes:
        source_types[name] += _spellings(op_type)
    found: dict[str, list[Op]] = {word: [] for name, types in source_types.items() for word in (name, *types)}
    for op in graph.walk():
        types = (each for name in op.sources for each in source_types.get(name, ()))
        for word in dict.fromkeys((op.name, *op.sources, *_spellings(op.type), *types)):
            found.setdefault(word, []).append(op)
    return found


def _spellings(op_type: str) -> tuple[str, str]:
    return op_type, op_type.rpartition("::")[2]
