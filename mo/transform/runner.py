"""Run a plan on a model."""

from __future__ import annotations

import contextlib
import gc
import itertools
import time
from collections.abc import Callable, Iterator, Sequence

from mo.transform.context import Context
from mo.transform.plan import Plan
from mo.transform.sites import WHOLE_GRAPH, site_group
from mo.transform.transforms import PHASES, GraphTransform, Rule, Transform
from mo.transform.worklist import Worklist

Observer = Callable[[Sequence[Transform], Context], None]
_MOST_ROUNDS = 10


def run_plan(plan: Plan, context: Context, after_step: Observer | None = None) -> None:
    context.plan = plan
    for phase in PHASES:
        cleanup = plan.cleanup[phase]
        for step in steps_of(plan.steps[phase]):
            edits = context.model.edits
            if step[0].tunable:
                _run_tunable(step[0], context)
            elif isinstance(step[0], GraphTransform):
                _run_graph_transform(step[0], context)
            else:
                Worklist(context, _rules(step), _rules(cleanup)).run()
            if context.model.edits != edits or context.model.touched:
                _clean_up(cleanup, context)
            if after_step:
                after_step(step, context)


def steps_of(transforms: Sequence[Transform]) -> list[list[Transform]]:
    """Rules that are neighbours in the plan share a worklist, and so make one step. A tunable rule is a step alone."""

    def step_key(each: Transform) -> object:
        return each.is_pre_fusion if isinstance(each, Rule) and not each.tunable else each

    return [list(neighbours) for _, neighbours in itertools.groupby(transforms, step_key)]


def _rules(transforms: Sequence[Transform]) -> list[Rule]:
    return [each for each in transforms if isinstance(each, Rule)]


def _run_graph_transform(transform: GraphTransform, context: Context) -> None:
    edits = context.model.edits
    start = time.perf_counter()
    transform.function(context.model.graph, context)
    tally = context.tallies[transform.name]
    if context.model.edits != edits:
        tally.changes += 1
    tally.seconds += time.perf_counter() - start


def _run_tunable(transform: Transform, context: Context) -> None:
    """Apply it at the sites that are chosen. A rule never sees its own results, so it need not reach a fixed point."""
    left_alone = context.sites.choices.get(transform.name)
    if left_alone is None:
        return
    model = context.model
    rewritten = context.sites.rewritten.setdefault(transform.name, [])
    if isinstance(transform, GraphTransform):
        edits = model.edits
        _run_graph_transform(transform, context)
        if model.edits != edits:
            rewritten.append(WHOLE_GRAPH)
        return
    assert isinstance(transform, Rule)
    worklist = Worklist(context, [transform], ())
    # The groups are found first, so that rewriting one site does not move its neighbour to another group.
    sites = [(op, site_group(op)) for op in model.graph.walk() if not transform.roots or op.type in transform.roots]
    for op, group in sites:
        if op.is_alive and group not in left_alone and worklist.apply(transform, op, context.builder(op)):
            rewritten.append(group)


def _clean_up(cleanup: Sequence[Transform], context: Context) -> None:
    if not cleanup and not any(context.model.touched.values()):
        return
    for _ in range(_MOST_ROUNDS):
        if context.model.touched:
            Worklist(context, (), _rules(cleanup)).run()
        for each in cleanup:
            if isinstance(each, GraphTransform):
                _run_graph_transform(each, context)
        if not context.model.touched:
            return


@contextlib.contextmanager
def garbage_collection_paused() -> Iterator[None]:
    """A graph is very many small objects that all stay alive, so collecting only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
