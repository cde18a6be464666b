"""Find the one change that made a result wrong, by compiling again with ever tighter limits on how many are made."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from mo.errors import MoError
from mo.graph import Graph, Op
from mo.options import Options
from mo.run import CannotRun, Values
from mo.run.difference import measure_inner
from mo.transform import Builder, Context, GraphTransform, Rule, Transform
from mo.transform.plan import Plan
from mo.transform.transforms import PHASES, Replacement
from mo.verify.check import Check, Comparison
from mo.verify.outline import Outline
from mo.verify.session import Session
from mo.verify.subjects import optimized_graph, written

log = logging.getLogger("mo")


class Repeatable(Protocol):
    """A compile that can be done again, as `mo.compiler.Compilation` can."""

    @property
    def options(self) -> Options: ...
    def essential(self, plan: Plan) -> Collection[Transform]: ...
    def run(self, alter: Callable[[Plan], Plan]) -> Context: ...


@dataclass(frozen=True)
class _Change:
    transform: Transform
    place: str = ""


@dataclass
class _ChangeLimit:
    """Lets the first `limit` changes through. Compiling is repeatable, so they are the same ones each time."""

    compilation: Repeatable
    limit: float = math.inf
    banned: str | None = None
    changes: list[_Change] = field(default_factory=list)

    def compile(self) -> Context:
        return self.compilation.run(self._alter)

    def _alter(self, plan: Plan) -> Plan:
        essential = self.compilation.essential(plan)
        limited = {each: each if each in essential else self._limited(each) for each in plan.transforms}
        steps, cleanup = ({p: [limited[x] for x in lists[p]] for p in PHASES} for lists in (plan.steps, plan.cleanup))
        return dataclasses.replace(plan, steps=steps, cleanup=cleanup)

    def _limited(self, transform: Transform) -> Transform:
        def is_allowed() -> bool:
            return len(self.changes) < self.limit and transform.name != self.banned

        def as_rule(op: Op, build: Builder) -> Replacement:
            assert isinstance(transform, Rule)
            result = transform.function(op, build) if is_allowed() else None
            if result is not None or build.replaced or build.edited_in_place:
                self.changes.append(_Change(transform, f", at {op}"))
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


@dataclass(frozen=True)
class Blame:
    compilation: Repeatable
    otherwise: Blame | None = None  # takes over where the result of `compilation` cannot be run

    def __call__(self, check: Check, found: Comparison) -> Iterator[str]:
        """A few lines for the error message."""
        whole = _ChangeLimit(self.compilation)
        verdict = self._is_wrong(whole, check, found)
        if verdict is None and self.otherwise is not None:
            yield from self.otherwise(check, found)
        if not verdict:
            if verdict is False and self.compilation.options.backend != "onnx":
                yield "The optimized graph is right on ONNX Runtime, so the fault is in what the back end made of it."
            return
        right, wrong = -1, len(whole.changes)
        while wrong - right > 1:
            middle = (right + wrong) // 2
            log.info("finding the transform to blame: %d changes left to tell apart", wrong - right)
            if self._is_wrong(_ChangeLimit(self.compilation, middle), check, found):
                wrong = middle
            else:
                right = middle
        if wrong == 0:
            yield "It differs with every optimization off: the cause is in reading, writing, or what a flag asked for."
            return
        change = whole.changes[wrong - 1]
        name = change.transform.name
        yield f"It first goes wrong in the transform '{name}'{change.place}."
        with contextlib.suppress(MoError, CannotRun):
            yield from self._first_difference(wrong, check, found)
        if self._is_wrong(_ChangeLimit(self.compilation, banned=name), check, found) is False:
            yield f"--disable {name} avoids it."
        else:
            yield f"--disable {name} is not enough: compile again with it to find what else is wrong."

    def _is_wrong(self, limit: _ChangeLimit, check: Check, found: Comparison) -> bool | None:
        """None if there is no telling, as when a step needs what a withheld change would have done."""
        try:
            subject = optimized_graph(limit.compile())
            return bool(check.compare(subject, [found.failing] if found.failing else None).fault)
        except MoError:
            return None
        except CannotRun:
            return True if found.failing is None else None

    def _first_difference(self, count: int, check: Check, found: Comparison) -> Iterator[str]:
        if found.failing is None:
            return
        before, after = (self._tensors(limit, check, found.failing.feed) for limit in (count - 1, count))
        for name in (name for name in after if name in before):
            if (gap := measure_inner(after[name], before[name], check.tolerance)).wrong:
                yield f"The first tensor that differs is '{name}', by up to {gap.largest:.3g}."
                return

    def _tensors(self, limit: int, check: Check, feed: Values) -> Values:
        """The main graph's results after `limit` changes, in order. Large ones are sorted and thinned."""
        with written(_ChangeLimit(self.compilation, limit).compile()) as path:
            outline = Outline.of(path)
            names = [name for node in outline.proto.graph.node for name in node.output if name]
            with contextlib.closing(Session(outline, check.instruments, also=names)) as session:
                values = session.run(feed)
        arrays = {name: x for name in names if isinstance(x := values.get(name), np.ndarray)}
        return {
            name: x if x.size <= 1 << 14 else np.sort(x, None)[:: x.size >> 13].copy() for name, x in arrays.items()
        }
