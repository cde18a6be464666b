"""`--keep_precision`: the ops that the user wants left as they are."""

from __future__ import annotations

from collections import defaultdict

from mo.errors import UsageError, did_you_mean
from mo.graph import Graph, Op
from mo.options.inputs import matching
from mo.transform import Context


def kept_by_request(graph: Graph, context: Context) -> set[Op]:
    """An op goes by its own name and type, and by those of each source node that it stands for."""
    if not context.options.keep_precision:
        return set()
    by_word, kept = _ops_by_word(graph), set[Op]()
    for entry in context.options.keep_precision:
        if not (words := matching(entry, list(by_word))):
            hint = did_you_mean(entry, by_word) or " Give a node's name, a pattern with *, or a type such as Conv."
            raise UsageError(f"--keep_precision: no node's name or type fits '{entry}'.{hint}")
        if not (ops := {op for word in words for op in by_word[word]}):
            context.warn(f"--keep_precision {entry} does nothing: what it names was folded or removed")
        kept |= ops
    return kept


def _ops_by_word(graph: Graph) -> dict[str, list[Op]]:
    """Every name and type, also those of source nodes that no op stands for any more."""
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
