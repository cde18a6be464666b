"""Letting a user's pattern match the unfused ops that a bundled rule is about to fuse.

The user's rule keeps its place in the plan. Before the fusions, it is offered only the matches that they would destroy.
So wherever it could fire in its own place, it still fires there, and on the same graph.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from mo.graph import Data, Op
from mo.ops.operands import Unknown
from mo.ops.record import Trait, has_trait
from mo.transform.builder import Builder
from mo.transform.context import Context
from mo.transform.matcher import Matcher
from mo.transform.plan import Plan
from mo.transform.prefilter import Prefilter
from mo.transform.runner import steps_of
from mo.transform.transforms import MOST_OFFERS, Replacement, Rule, Transform


def with_pre_fusion_matches(plan: Plan, users: Set[str]) -> Plan:
    """`users` names the transforms that did not come with mo."""
    middle: list[Transform] = []
    to_come = list(plan.steps["middle"])
    for step in steps_of(to_come):
        rules = [x for x in (*to_come, *plan.steps["back"]) if isinstance(x, Rule) and x.name in users]
        rules = [each for each in rules if not each.tunable]
        if any(map(_is_fusion, step)):
            awaited = {op_type for each in rules for op_type in _types_in(each)}
            neighbours = [x for x in step if isinstance(x, Rule) and (x in rules or _is_fusion(x))]
            for rule in rules:
                if rule.pattern and rule in to_come and not _must_wait(rule, to_come):
                    function = PreFusionMatch(rule, neighbours, awaited)
                    middle.append(replace(rule, function=function, is_pre_fusion=True))
        middle += step
        del to_come[: len(step)]
    return plan._replace(steps={**plan.steps, "middle": middle})


def _is_fusion(each: Transform) -> bool:
    return isinstance(each, Rule) and each.is_bundled and each.name.rpartition(":")[2].startswith("fuse_")


def _types_in(rule: Rule) -> Set[str]:
    return Prefilter(rule.pattern).covered if rule.pattern else set(rule.roots)


def _must_wait(rule: Rule, to_come: Sequence[Transform]) -> bool:
    return any(other.name in rule.after or rule.name in other.before for other in to_come)


class PreFusionMatch:
    """A user's rule, applied only where one of the fusions in `step` would otherwise take its ops."""

    def __init__(self, rule: Rule, step: Sequence[Rule], awaited: Set[str]) -> None:
        assert rule.pattern is not None
        self._rule = rule
        self._prefilter = Prefilter(rule.pattern)
        self._step = [each for each in step if each is not rule]  # the fusions, and other users' rules among them
        self._awaited = awaited  # the types of op that users' rules have yet to look for
        self._made: set[Op] = set()

    def __call__(self, op: Op, build: Builder) -> Replacement:
        if op in self._made or not self._prefilter.admits(op):
            return None
        if not any(self._would_be_fused(ops, build.context) for ops in _matches(self._rule, op)):
            return None
        result = self._rule.function(op, build)
        self._made.update(build.made)
        return result

    def _would_be_fused(self, ops: Sequence[Op], context: Context) -> bool:
        """Whether a fusion would take some of `ops` and no others, before a user's rule could."""
        types = {op.type for op in ops}
        for op, rule in itertools.product(reversed(ops), self._step):
            if op.type not in rule.roots or (rule.pattern and not any(_matches(rule, op))):
                continue
            if not rule.is_bundled:
                return False
            fused = _fused_types(rule, op, ops, context)
            if fused is not None and self._awaited.isdisjoint(fused - types):
                return True
        return False


def _matches(rule: Rule, op: Op) -> Iterator[tuple[Op, ...]]:
    assert rule.pattern is not None
    with contextlib.suppress(
        Exception
    ):  # a condition may fail on this earlier graph; its errors count in its own place
        for match in itertools.islice(Matcher().matches(rule.pattern, op, rule.allow_shared), MOST_OFFERS):
            yield match.ops


class TrialBuilder(Builder):
    """Records what a rule would replace, and leaves it in place."""

    def replace(self, old: Data, new: Data, changes_shape: bool = False) -> None:
        self.replaced.append(old)


def _fused_types(fusion: Rule, op: Op, within: Sequence[Op], context: Context) -> set[str] | None:
    """The op types that the fusion would build, if it would fire on ops `within` these. The graph stays as it is."""
    if fusion.pattern and not any(len(ops) > 1 and set(ops) <= set(within) for ops in _matches(fusion, op)):
        return None
    model = context.model
    build = TrialBuilder(context, op.graph, op.name, op.sources)
    pending = model.touched
    model.touched = {}
    try:
        if fusion.function(op, build) is not None:
            build.replaced.append(op.output)
        if not build.replaced or not (fusion.pattern or _stands_for_part_of(within, build)):
            return None
        return {made.type for made in build.made if not has_trait(made, Trait.MOVES_DATA)}
    except Unknown:
        return None
    finally:
        op.graph.remove_unused(list(build.made))
        model.touched = pending


def _stands_for_part_of(ops: Sequence[Op], build: Builder) -> bool:
    """Whether all that computes between the inputs of the new ops and the old results is among `ops`."""
    seen = {data for op in build.made for data in op.inputs}
    pending = list(build.replaced)
    while pending:
        data = pending.pop()
        op = data.producer
        if data not in seen and op is not None:
            if op not in ops and not has_trait(op, Trait.MOVES_DATA):
                return False
            seen.add(data)
            pending += op.inputs if op in ops else op.inputs[:1]
    return True
