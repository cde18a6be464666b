"""Apply rules until none applies, looking again only at what an edit touched."""

from __future__ import annotations

import heapq
import itertools
import time
from collections import deque
from collections.abc import Iterator, Sequence

from mo.errors import MoError, ShapeError
from mo.graph import Data, Graph, Op, Output
from mo.ops.inference import cannot_run, infer_op
from mo.ops.operands import Unknown
from mo.transform.builder import Builder
from mo.transform.context import Context
from mo.transform.requirements import UnmetRequirements
from mo.transform.restrictions import require_permitted
from mo.transform.transforms import Rule

_FIRINGS_PER_USE = 100  # far more than rules that reach a fixed point need


class _RulesByRoot(dict[str, list[Rule]]):
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules

    def __missing__(self, op_type: str) -> list[Rule]:
        return self.setdefault(op_type, [rule for rule in self.rules if not rule.roots or op_type in rule.roots])


def _never_runs(scope: Graph) -> bool:
    """Such a body is for inputs of another rank or size, so rules cannot count on its shapes and axes agreeing."""
    return scope.parent is not None and (any(map(cannot_run, scope.ops)) or _never_runs(scope.parent))


class Worklist:
    """Ops are visited in the order of the graph, so that a change of shape travels down it once."""

    def __init__(self, context: Context, rules: Sequence[Rule], cleanup: Sequence[Rule]) -> None:
        self.context = context
        self.model = context.model
        self.for_every_op = _RulesByRoot(rules)
        self.for_touched_ops = _RulesByRoot([*cleanup, *rules])
        self.recent: deque[str] = deque(maxlen=24)
        self.firings_left = _FIRINGS_PER_USE * self.model.use_count + 1000

    def run(self) -> None:
        while self._sweep() and self.for_every_op.rules:
            pass
        self._forget_replaced_matches()

    def _forget_replaced_matches(self) -> None:
        """A rule is tried again on what replaces an op, and each match must count once."""
        for rule in self.for_every_op.rules:
            unmet = self.context.unmet_requirements.get(rule.name, {})
            for op in [op for op in unmet if not op.is_alive]:
                del unmet[op]

    def _sweep(self) -> bool:
        """Say whether a rule fired behind the sweep, where it may have completed a pattern whose root was passed."""
        model = self.model
        if not model.touched and not any(self.for_every_op[op_type] for op_type in model.op_types):
            return False
        fired_behind = False
        for op, was_stale, is_behind in self._visits():
            if was_stale:
                self._infer(op)
            rules = (self.for_every_op if was_stale is None else self.for_touched_ops)[op.type]
            if rules and op.outputs:
                build = self.context.builder(op)
                for rule in rules:
                    if self.apply(rule, op, build):
                        fired_behind |= is_behind
                        break
        return fired_behind

    def _visits(self) -> Iterator[tuple[Op, bool | None, bool]]:
        """Yield the ops in the graph's order, but go back first to any earlier op that an edit has touched.

        With each op come whether it needs inference again (None if it was not touched), and whether it is a revisit.
        """
        model = self.model
        ties = itertools.count()
        ops = list(model.graph.walk())
        position = {op: index for index, op in enumerate(ops)}
        queued: dict[Op, bool] = {}
        behind: list[tuple[int, int, Op]] = []
        here = front = -1
        while True:
            if model.touched:
                for op, is_stale in model.touched.items():
                    if op in queued:
                        queued[op] |= is_stale
                    elif op.is_alive:
                        queued[op] = is_stale
                        if position.setdefault(op, here) <= front:
                            heapq.heappush(behind, (position[op], next(ties), op))
                model.touched.clear()
            if behind:
                here, _, op = heapq.heappop(behind)
            elif front + 1 < len(ops):
                here = front = front + 1
                op = ops[here]
            else:
                return
            if op.is_alive and (op in queued or self.for_every_op[op.type]):
                yield op, queued.pop(op, None), here < front

    def _infer(self, op: Op) -> None:
        touched = self.model.touched
        if isinstance(op, Output):
            if op.graph.owner is not None:
                touched[op.graph.owner] = True
            return
        changed = infer_op(op)
        del touched[op]
        for data in op.outputs:
            for user in data.users:
                touched[user] = changed or touched.get(user, False)

    def apply(self, rule: Rule, op: Op, build: Builder) -> bool:
        """Offer one op to a rule, and say whether it fired."""
        start = time.perf_counter()
        if unmet := self.context.unmet_requirements.get(rule.name):
            unmet.pop(op, None)
        try:
            if (result := rule.function(op, build)) is not None:
                results = [result] if isinstance(result, Data) else result
                self._check_restrictions(rule, op, results, build)
                for old, new in zip(op.outputs, results, strict=False):
                    if new is not None:
                        build.replace(old, new, rule.changes_shape)
        except Unknown as reason:
            if reason.args:
                self.context.refusals[rule.name][op] = str(reason)
            if isinstance(reason, UnmetRequirements):
                self.context.unmet_requirements[rule.name][op] = reason.requirements
        except (IndexError, ValueError):
            if not _never_runs(op.graph):
                raise
        except MoError as error:
            if op.graph.parent is None or not isinstance(error, ShapeError):  # a body may never run
                raise type(error)(f"{error}\n  This arose in the rule '{rule.name}', at {op}.") from error
        if not build.replaced and not build.edited_in_place:
            if build.made:
                # Dropping what the rule made changes nothing, and must not bring this op back for another try.
                pending = self.model.touched
                self.model.touched = {}
                build.finish()
                build.made.clear()
                self.model.touched = pending
            return False
        if refusals := self.context.refusals.get(rule.name):
            refusals.pop(op, None)
        build.finish()
        if rule.changes_shape:
            build.infer_changes()
        self._count(rule, time.perf_counter() - start)
        return True

    def _check_restrictions(self, rule: Rule, op: Op, results: Sequence[Data | None], build: Builder) -> None:
        """Only an optimization may be turned down, and only while it has changed nothing."""
        if not build.made or build.replaced or build.edited_in_place or rule.changes_shape:
            return
        if rule.tunable or rule.phase == "middle":
            # What the user asked for may raise the model's greatest rank, as far as --max_rank allows.
            is_asked_for = rule.tunable or rule.is_third_party
            rank_limit = self.context.target.max_rank if is_asked_for else self.context.rank_limit
            require_permitted(op, results, build, rank_limit)

    def _count(self, rule: Rule, seconds: float) -> None:
        tally = self.context.tallies[rule.name]
        tally.changes += 1
        tally.seconds += seconds
        self.recent.append(rule.name)
        self.firings_left -= 1
        if not self.firings_left:
            raise MoError(
                f"these rules never finish, as each undoes another or matches its own result: "
                f"{', '.join(sorted(set(self.recent)))}\n  Skip one with --disable."
            )
