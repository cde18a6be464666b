"""From a source and options to a transformed model, with nothing written or checked yet."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator
from pathlib import Path

import onnx

from mo import pipeline
from mo.errors import UsageError, did_you_mean
from mo.front.onnx.loader import load_onnx
from mo.options import Options
from mo.transform import Context
from mo.transform.explanations import explain_rules
from mo.transform.extensions import Extensions, load_extensions
from mo.transform.plan import Plan
from mo.transform.runner import Observer, run_plan


def plan_for(options: Options, extensions: Extensions | None = None) -> Plan:
    extensions = extensions or load_extensions(options.extensions)
    return pipeline.BUILT_IN.extended(extensions.transforms).selected(options)


def compile_model(
    source: Path | onnx.ModelProto,
    options: Options,
    after_step: Observer | None = None,
    alter: Callable[[Plan], Plan] | None = None,
) -> Context:
    """The result is the context's `model`."""
    extensions = load_extensions(options.extensions)
    plan = plan_for(options, extensions)
    _check_topics(options, plan)
    with _collector_paused():
        context = Context(load_onnx(source, options.trust_dim_names, for_cutting=options.cuts), options)
        context.model.definitions = extensions.definitions
        context.findings["summaries"] = {each.name: each.summary for each in plan.transforms}
        run_plan(alter(plan) if alter else plan, context, after_step)
    explain_rules(plan, extensions.users_own, context)
    return context


def _check_topics(options: Options, plan: Plan) -> None:
    topics = ["layout", *(each.name for each in plan.transforms)]
    for topic in options.explain:
        if topic not in topics:
            raise UsageError(
                f"--explain takes 'layout' or a transform that runs, not '{topic}'.{did_you_mean(topic, topics)}"
            )


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """A graph is very many small objects that all stay alive, so collecting only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
