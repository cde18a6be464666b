"""Find the one change that made a result wrong, by compiling again with ever tighter limits on how many are made."""

from __future__ import annotations

import dataclasses
import functools
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mo.back.targets import target_named
from mo.driver.compilation import Compilation
from mo.errors import MoError
from mo.graph import Graph, Op
from mo.measure.runtime import CannotRun
from mo.options.command_line import quoted
from mo.transform import Builder, Context, GraphTransform, Rule, Transform
from mo.transform.plan import Plan
from mo.transform.transforms import PHASES, Replacement
from mo.verify.check import checking
from mo.verify.config import VerifyConfig
from mo.verify.judge import Fault
from mo.verify.model_pair import ResultCannotRun
from mo.verify.result_form import optimized_graph

log = logging.getLogger("mo")


class _Change(NamedTuple):
    transform: Transform
    place: str = ""
    sources: tuple[str, ...] = ()  # those of the op that a rule was offered


@dataclass
class _ChangeLimit:
    """Lets the first `limit` changes through. Compiling is repeatable, so they are the same ones each time."""

    compilation: Compilation
    limit: float = math.inf
    banned: str | None = None
    changes: list[_Change] = field(default_factory=list)

    def compile(self) -> Context:
        return self.compilation.run(self._alter)

    def _alter(self, plan: Plan) -> Plan:
        essential = self.compilation.essential(plan)
        limited = {each: each if each in essential else self._limited(each) for each in plan.transforms}
        steps, cleanup = ({p: [limited[x] for x in lists[p]] for p in PHASES} for lists in (plan.steps, plan.cleanup))
        return plan._replace(steps=steps, cleanup=cleanup)

    def _limited(self, transform: Transform) -> Transform:
        def is_allowed() -> bool:
            return len(self.changes) < self.limit and transform.name != self.banned

        def as_rule(op: Op, build: Builder) -> Replacement:
            assert isinstance(transform, Rule)
            result = transform.function(op, build) if is_allowed() else None
            if result is not None or build.replaced or build.edited_in_place:
                self.changes.append(_Change(transform, f", at {op}", op.sources))
            return result

        def as_whole(graph: Graph, context: Context) -> None:
            assert isinstance(transform, GraphTransform)
            edits = graph.model.edits
            if is_allowed():
                transform.function(graph, context)
            if graph.model.edits != edits:
                self.changes.append(_Change(transform))

        if isinstance(transform, Rule):
            return dataclasses.replace(transform, function=as_rule)
        assert isinstance(transform, GraphTransform)
        return dataclasses.replace(transform, function=as_whole)


def blame(compilation: Compilation, source: Path, candidate: VerifyConfig, fault: Fault) -> Iterator[str]:
    """The last lines of the error message: which transform made the fault, and what to do."""
    yield from _findings(compilation, source, candidate, fault)
    remedy = "--tolerance or --no_verify" if fault.some_tolerance_accepts else "--no_verify"
    yield f"Nothing was written. If the difference is acceptable, give {remedy}."


def _findings(compilation: Compilation, source: Path, candidate: VerifyConfig, fault: Fault) -> Iterator[str]:
    is_wrong = functools.partial(_is_wrong, source, candidate, fault)
    whole = _ChangeLimit(compilation)
    verdict = is_wrong(whole)
    if verdict is False and not target_named(compilation.options.backend).writes_onnx:
        yield "The optimized graph is right on ONNX Runtime, so the fault is in what the back end made of it."
    if not verdict:
        return
    right, wrong = -1, len(whole.changes)
    likely = _likely_limits(whole.changes, fault, candidate.model.graph)
    while wrong - right > 1:
        log.info("finding the transform to blame: %d changes left to tell apart", wrong - right)
        limits = [limit for limit in likely if right < limit < wrong] or range(right + 1, wrong)
        middle = limits[len(limits) // 2]
        if is_wrong(_ChangeLimit(compilation, middle)):
            wrong = middle
        else:
            right = middle
    if wrong == 0:
        yield "It differs with every optimization off: the cause is in reading, writing, or what a flag asked for."
        return
    change = whole.changes[wrong - 1]
    name = change.transform.name
    yield f"It first goes wrong in the transform '{name}'{change.place}."
    if is_wrong(_ChangeLimit(compilation, banned=name)) is False:
        yield f"--disable {quoted(name)} avoids it."
    else:
        yield f"--disable {quoted(name)} is not enough: compile again with it to find what else is wrong."


def _likely_limits(changes: Sequence[_Change], fault: Fault, graph: Graph) -> list[int]:
    """The limits just before and after each change that may have touched the piece that differs."""
    ops = [op for op in graph.ops if any(data.name in fault.piece for data in op.outputs)]
    sources = {name for op in ops for name in op.sources}
    found = [at for at, change in enumerate(changes) if not change.sources or not sources.isdisjoint(change.sources)]
    return sorted({limit for at in found for limit in (at, at + 1)})


def _is_wrong(source: Path, candidate: VerifyConfig, fault: Fault, limit: _ChangeLimit) -> bool | None:
    """None if there is no telling, as when a step needs what a withheld change would have done."""
    try:
        context = limit.compile()
        with checking(source, dataclasses.replace(candidate, model=context.model), optimized_graph(context)) as check:
            if fault.scenario is None:
                check.run()
            else:
                check.repeat(fault.scenario)
    except Fault:
        return True
    except ResultCannotRun:
        return True if fault.scenario is None else None
    except (MoError, CannotRun):
        return None
    return False
