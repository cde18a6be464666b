"""From a source and options to a transformed model, with nothing written or checked yet."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx

from mo.back.targets import target_named
from mo.driver import pipeline
from mo.driver.planning import check_plan, function_of, plan_for
from mo.front.appending import load_joined
from mo.front.sources import load_source
from mo.graph import Graph
from mo.graph.names import UniqueNames
from mo.graph.snapshot_format import is_snapshot
from mo.options import Options
from mo.report.census import census_of_model
from mo.transform import Context, Transform
from mo.transform.context import Junction
from mo.transform.explanations import explain_rules
from mo.transform.extensions import Extensions, load_extensions
from mo.transform.plan import Plan
from mo.transform.pre_fusion import with_pre_fusion_matches
from mo.transform.runner import Observer, garbage_collection_paused, run_plan
from mo.transform.sites import Choices, TunableSites


@dataclass(frozen=True)
class Compilation:
    """What to compile, and how. It gives the same result each time that it is run."""

    source: Path | onnx.ModelProto
    options: Options
    trusts_front: bool = False  # what extensions and the config do in the front phase is part of what was asked for
    measures_precision: bool = True  # False if an earlier compile of it measured for --precision, and kept no op
    rotated_for: str | None = None  # the --quantize for which an earlier compile of it made rotations
    choices: Choices | None = None  # the tunable transforms to apply, where --tune is not to time them

    def run(
        self,
        alter: Callable[[Plan], Plan] | None = None,
        after_step: Observer | None = None,
        after_reading: Callable[[Graph], None] | None = None,
    ) -> Context:
        return compile_model(
            self.source,
            self.options,
            after_step,
            alter,
            after_reading,
            self.measures_precision,
            self.choices,
            self.rotated_for,
        )

    def with_options(self, **changes: Any) -> Compilation:
        return replace(self, options=replace(self.options, **changes))

    def essential(self, plan: Plan) -> set[Transform]:
        """The transforms without which the result would not be the one asked for."""
        functions = set(map(function_of, pipeline.essential(self.options.backend)))
        essential = {each for each in plan.transforms if function_of(each) in functions}
        if self.trusts_front:
            essential.update(plan.steps["front"])
        return essential

    def unoptimized(self, plan: Plan) -> Plan:
        essential = self.essential(plan)
        kept = {phase: [x for x in steps if x in essential] for phase, steps in plan.steps.items()}
        return Plan(kept, {**plan.cleanup, "middle": []})


def compile_model(
    source: Path | onnx.ModelProto,
    options: Options,
    after_step: Observer | None = None,
    alter: Callable[[Plan], Plan] | None = None,
    after_reading: Callable[[Graph], None] | None = None,
    measures_precision: bool = True,
    choices: Choices | None = None,
    rotated_for: str | None = None,
) -> Context:
    """Read the source and run the transforms on it. The result is the context's `model`.

    `alter` may change the plan before it runs, and the other two functions only look on.
    """
    extensions = load_extensions(options.extensions)
    plan = plan_for(options, extensions)
    check_plan(plan, options)
    with garbage_collection_paused():
        context = _read(source, options, extensions)
        context.measures_precision = measures_precision
        context.rotated_for = rotated_for
        if choices is not None:
            context.sites = TunableSites(choices, is_decided=True)
        context.skipped_steps = plan.skipped_steps
        context.summaries = {each.name: each.summary for each in plan.transforms}
        if after_reading:
            after_reading(context.model.graph)
        users_transforms = {each.name for each in extensions.transforms if not each.is_bundled}
        full_plan = with_pre_fusion_matches(plan, users_transforms)
        run_plan(alter(full_plan) if alter else full_plan, context, after_step)
        fired = {name for name, tally in context.tallies.items() if tally.changes}
        context.approximations = [each.name for each in plan.transforms if each.approximates and each.name in fired]
        _make_names_unique(context.model.graph)
    explain_rules(plan, extensions.users_own, context)
    return context


def _read(source: Path | onnx.ModelProto, options: Options, extensions: Extensions) -> Context:
    model, junctions = load_joined(source, options)
    target = target_named(options.backend)
    raised_opset = target.opset_to_quantize_at(model, options)
    if raised_opset:
        options = replace(options, opset=raised_opset)
    if target.must_widen_to_quantize(model, options):
        options = replace(options, widens_to_quantize=True)
    context = Context(model, options, target(model, options))
    if raised_opset:
        context.warn(
            f"--quantize {options.quantize} needs opset {raised_opset}, so that is written, not {model.opsets['']}"
        )
    context.source_path = source if isinstance(source, Path) else None
    context.interface.junctions = junctions
    for warning in _warnings_of(junctions, options):
        context.warn(warning)
    if junctions or is_snapshot(source):  # the report counts the ops of an ONNX source later, from its file
        context.source_census = census_of_model(model, None)
    model.definitions = extensions.definitions
    if options.quantize or options.calibration_data or options.verify_inputs:
        _note_language_model(source, context)
    return context


def _warnings_of(junctions: list[Junction], options: Options) -> Iterator[str]:
    gives_sizes = options.batch or options.dims or options.input_shape or any(spec.shape for spec in options.input)
    for junction in junctions:
        yield from junction.warnings
        if not gives_sizes:
            yield from junction.size_warnings


def _note_language_model(source: Path | onnx.ModelProto, context: Context) -> None:
    """A source that takes token ids can fill in the rest of its inputs, and sample its own data."""
    from mo.measure.text.language_model import LanguageModel

    model = context.model
    if context.interface.junctions:  # it is the source alone that is run
        model = load_source(source, context.options)
        model.definitions = context.model.definitions
    if language_model := LanguageModel.of(source, model, context.options):
        context.results.put(language_model)
        context.options = language_model.completing(context.options)


def _make_names_unique(graph: Graph) -> None:
    """Verification finds a tensor of the written model by its name here, so the writer must have none to change."""
    results = [data for op in graph.walk() for data in op.outputs if data.name]
    counts = Counter(data.name for data in results)
    names = UniqueNames(counts)
    for data in results:
        if counts[data.name] > 1:
            data.name = names.claim(data.name)
