"""Telling the author of a rule why it did not fire."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping

from mo.errors import did_you_mean
from mo.graph import Op
from mo.options.command_line import quoted
from mo.transform.context import Context
from mo.transform.plan import Plan
from mo.transform.transforms import Rule, Transform

_MOST_MISSES = 5


def explain_rules(plan: Plan, users_own: Container[str], context: Context) -> None:
    """After the plan has run, answer `--explain RULE`, and warn of the user's rules that never fired."""
    for each in plan.transforms:
        if each.name in context.options.explain:
            context.explanations.setdefault(each.name, _explanation(each, context))
        elif each.name in context.sites.matching:
            continue  # the summary says whether --tune kept it
        elif each.name in users_own and isinstance(each, Rule) and not _changes(each, context):
            context.warn(f"the rule '{each.name}' never fired; `--explain {quoted(each.name)}` says why")
    context.misses.clear()


def _changes(transform: Transform, context: Context) -> int:
    return context.tallies[transform.name].changes if transform.name in context.tallies else 0


def _explanation(transform: Transform, context: Context) -> list[str]:
    count = _changes(transform, context)
    if not isinstance(transform, Rule):
        return [f"{transform.name} {'changed' if count else 'did not change'} the graph"]
    lines = [f"{transform.name} fired {count} {'time' if count == 1 else 'times'}"]
    misses = context.misses.get(transform.name)
    if refusals := context.refusals.get(transform.name):
        return [*lines, *_reasons(refusals)]
    if misses:
        nearest = sorted(misses.items(), key=lambda item: -item[1].progress)[:_MOST_MISSES]
        lines += ["The nearest misses:", *(f"  ending at {op}: {miss.reason}" for op, miss in nearest)]
        return lines if count else [*lines, *_hint_of_order(transform, context)]
    left = [op for op in context.model.graph.walk() if op.type in transform.roots]
    if left and misses is None:
        more = f" and {len(left) - _MOST_MISSES} more" if len(left) > _MOST_MISSES else ""
        lines.append(f"These are left, of the types that it takes: {', '.join(map(str, left[:_MOST_MISSES]))}{more}")
    elif not count and transform.roots:
        lines.append(f"The graph had no {' or '.join(transform.roots)} when the rule's turn came.")
        if context.model.op_types.intersection(transform.roots):
            lines.append(
                "Another transform had replaced them, or made them later: move the rule with before= or after=."
            )
        elif len(transform.roots) == 1 and (hint := did_you_mean(transform.roots[0], sorted(context.model.op_types))):
            lines.append(hint.strip())
    return lines


def _reasons(refusals: Mapping[Op, str]) -> Iterator[str]:
    """A line for each reason, since the repeated layers of a model mostly share one."""
    places = defaultdict(list)
    for op, reason in refusals.items():
        places[reason].append(op)
    for reason, (first, *others) in list(places.items())[:_MOST_MISSES]:
        more = f" and {len(others)} more" if others else ""
        yield f"It declined at {first}{more}: {reason}"
    if len(places) > _MOST_MISSES:
        yield f"It gave {len(places) - _MOST_MISSES} more reason(s)."


def _hint_of_order(transform: Transform, context: Context) -> list[str]:
    fusions = [name for name, tally in context.tallies.items() if tally.changes and name.startswith("fuse_")]
    if not fusions or transform.phase == "front":
        return []
    remedy = "match the fused op, spell out all of it, or run before= it"
    return [f"If one of these took its ops first, {remedy}: {', '.join(fusions)}"]
