"""A config's entries as steps of the front phase, so that each can be listed, disabled and blamed."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from mo.errors import MoError, UsageError, did_you_mean
from mo.graph import Data, Graph
from mo.ops.operands import Unknown
from mo.transform.builder import Builder
from mo.transform.config import remove_dead_nodes
from mo.transform.config.collapsing import collapse
from mo.transform.config.entries import Entry, read_config
from mo.transform.config.names import ConfigNames
from mo.transform.config.rules import ConfigMatch, ConfigRule
from mo.transform.config.subgraphs import MatchedSubgraph, find_subgraph
from mo.transform.context import Context
from mo.transform.interface import infer_leniently
from mo.transform.transforms import GraphTransform, Replacement


def config_steps(path: Path, rules: Mapping[str, ConfigRule]) -> list[GraphTransform]:
    """They run in the file's order, once the model is cut and has its shapes, and before anything is added to it."""
    steps: list[GraphTransform] = []
    seen: Counter[str] = Counter()
    for entry in read_config(path):
        if entry.op is None and entry.id not in rules:
            raise UsageError(
                f"{entry.label}: no extension has a rule for this id.{did_you_mean(entry.id, rules)}\n"
                f'  Give --extensions a file with @mo.config_rule("{entry.id}"), or give the entry an "op".'
            )
        seen[entry.id] += 1
        suffix = f"#{seen[entry.id]}" if seen[entry.id] > 1 else ""
        step = GraphTransform(
            name=f"config:{entry.id}{suffix}",
            summary="An entry of --transformations_config.",
            phase="front",
            after=tuple(each.name for each in steps[-1:]),
            before=(remove_dead_nodes.name,),
            function=functools.partial(_apply, entry, None if entry.op else rules[entry.id]),
        )
        steps.append(step)
    return steps


def _apply(entry: Entry, rule: ConfigRule | None, graph: Graph, context: Context) -> None:
    causes = []
    if context.options.cuts:
        causes.append("--input or --output cut it away")
    if any(name.startswith("config:") for name in context.tallies):
        causes.append("an earlier entry replaced it")
    missing_hint = f"\n  Perhaps {', or '.join(causes)}." if causes else ""
    edits = graph.model.edits
    try:
        infer_leniently(graph)  # what does not fit may be dead, or about to be replaced
        for instance in entry.instances:
            names = ConfigNames(graph, missing_hint)
            _replace(entry, rule, find_subgraph(entry, instance, names), names, context)
    except MoError as error:
        raise type(error)(f"{entry.label}: {error}") from error
    if graph.model.edits == edits:
        context.warn(f"{entry.label}: its rule changed nothing")


def _replace(
    entry: Entry, rule: ConfigRule | None, subgraph: MatchedSubgraph, names: ConfigNames, context: Context
) -> None:
    build = context.builder(subgraph.ops[-1]) if subgraph.ops else Builder(context, names.graph, entry.id, (entry.id,))
    result: Replacement = None
    if rule is None:
        result = collapse(entry, subgraph, build)
    else:
        parts = tuple(subgraph.inputs), tuple(subgraph.outputs), tuple(subgraph.ops)
        with contextlib.suppress(Unknown):
            result = rule.function(ConfigMatch(*parts, copy.deepcopy(entry.attributes), names.tensor), build)
    if result is not None:
        results = [result] if isinstance(result, Data) else result
        if len(results) != len(subgraph.outputs):
            raise MoError(f"its rule returned {len(results)} tensor(s) for {len(subgraph.outputs)} output(s)")
        for old, new in zip(subgraph.outputs, results, strict=True):
            if new is not None:
                build.replace(old, new, rule is not None and rule.changes_shape)
    build.finish()
    if rule is not None and rule.changes_shape:
        build.infer_changes()
