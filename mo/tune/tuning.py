"""The pass behind --tune: find what could be rewritten, then take the decision from the cache or from timings."""

from __future__ import annotations

import contextlib
import logging
import time
from dataclasses import replace

from mo.measure.runtime import CannotRun
from mo.measure.runtime.onnx_runtime import require_runtime
from mo.measure.sample import describe
from mo.measure.timing_inputs import feeds_to_time
from mo.transform import Context, Transform
from mo.transform.sites import TunableSites
from mo.tune.cache import cache_key, is_only_for_other_machines, read_cache
from mo.tune.result import Decision, TuningResult
from mo.tune.search import search
from mo.tune.variants import Variants

log = logging.getLogger("mo")


def choose_sites(context: Context) -> None:
    """The graph stays as it is. The tunable transforms that follow read the choices from `context.sites`."""
    require_runtime("tuning")
    log.info("tuning")
    start = time.perf_counter()
    try:
        result = _tuned(context)
    except CannotRun as refusal:
        context.warn(f"--tune kept no rewrite, as the model cannot be timed: {refusal}")
        context.sites = TunableSites(is_decided=True, matching=frozenset(each.name for each in _tunables(context)))
        return
    context.sites = TunableSites(result.decision.choices, is_decided=True, matching=frozenset(result.offered))
    context.results.put(replace(result, seconds=time.perf_counter() - start))
    log.info("transforming")


def _tunables(context: Context) -> list[Transform]:
    assert context.plan is not None
    return [each for each in context.plan.steps["back"] if each.tunable]


def _note_refusals(name: str, trial: Context, context: Context) -> None:
    """For --explain, since a rule that is not chosen is never offered the real graph."""
    context.refusals[name] = trial.refusals[name]
    context.misses[name] = trial.misses.get(name, {})


def _tuned(context: Context) -> TuningResult:
    options = context.options
    cached = read_cache(options.timing_cache) if options.timing_cache else {}
    tunables = _tunables(context)
    names = [each.name for each in tunables]
    with contextlib.closing(Variants(context, tunables)) as variants:
        everything = dict.fromkeys(names, frozenset[str]())
        rewritten_everywhere = variants.applied(everything).model
        offered = {name: len(sites) for name, sites in variants.rewritten(everything).items()}
        for name in set(options.explain).intersection(names):
            _note_refusals(name, variants.applied({name: frozenset()}), context)
        if not offered:
            return TuningResult(Decision(), offered)
        for name in names:  # one may have lost its sites to an earlier one
            if sites := variants.rewritten({name: frozenset()}).get(name):
                offered[name] = len(sites)

        with variants.executable({}) as untuned:
            variants.feeds = feeds_to_time(context, untuned.run)
        inputs = [describe(feed) for feed in variants.feeds]
        key = cache_key(context, rewritten_everywhere, offered, variants.feeds)
        del rewritten_everywhere
        if key in cached:
            return TuningResult(cached[key], offered, inputs, cache_key=key, is_from_cache=True)
        if is_only_for_other_machines(key, cached):
            context.warn(
                "--timing_cache has decisions for this model only from another CPU or version of ONNX Runtime, "
                "so it was tuned again; the file keeps both"
            )
        decision = search(variants, names)
        return TuningResult(decision, offered, inputs, variants.trial_count, cache_key=key)
