"""From a source and options to a transformed model, with nothing written or checked yet."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx

from mo import precision
from mo.back.targets import TARGETS
from mo.driver import pipeline
from mo.errors import MoError, UsageError, broken, did_you_mean
from mo.front.sources import load_source
from mo.graph import Graph
from mo.graph.names import UniqueNames
from mo.graph.schemas import INTERNAL
from mo.graph.snapshot_format import is_snapshot
from mo.options import Options
from mo.quantize import quantize
from mo.report.census import census_of_model
from mo.transform import Context, Transform
from mo.transform.config.steps import config_steps
from mo.transform.explanations import explain_rules
from mo.transform.extensions import Extensions, load_extensions
from mo.transform.plan import Plan
from mo.transform.pre_fusion import with_pre_fusion_matches
from mo.transform.runner import Observer, garbage_collection_paused, run_plan


@dataclass(frozen=True)
class Compilation:
    """What to compile, and how. It gives the same result each time that it is run."""

    source: Path | onnx.ModelProto
    options: Options
    trusts_front: bool = False  # what extensions and the config do in the front phase is part of what was asked for
    may_overflow: bool = True  # False if an earlier compile of it has shown that nothing overflows in fp16

    def run(
        self,
        alter: Callable[[Plan], Plan] | None = None,
        after_step: Observer | None = None,
        after_reading: Callable[[Graph], None] | None = None,
    ) -> Context:
        return compile_model(self.source, self.options, after_step, alter, after_reading, self.may_overflow)

    def with_options(self, **changes: Any) -> Compilation:
        return replace(self, options=replace(self.options, **changes))

    def essential(self, plan: Plan) -> set[Transform]:
        """The transforms without which the result would not be the one asked for."""
        # By function, since one that left its name to an extension is a copy.
        functions = {vars(each)["function"] for each in pipeline.essential()}
        built_in = (each for each in plan.transforms if vars(each)["function"] in functions)
        return {*built_in, *(plan.steps["front"] if self.trusts_front else ())}

    def unoptimized(self, plan: Plan) -> Plan:
        essential = self.essential(plan)
        kept = {phase: [x for x in steps if x in essential] for phase, steps in plan.steps.items()}
        return Plan(kept, {**plan.cleanup, "middle": []})


def plan_for(options: Options, extensions: Extensions | None = None) -> Plan:
    extensions = extensions or load_extensions(options.extensions)
    added: list[Transform] = [*extensions.transforms]
    if options.transformations_config:
        added += config_steps(options.transformations_config, extensions.config_rules)
    return pipeline.built_in().extended(added).selected(options)


def compile_model(
    source: Path | onnx.ModelProto,
    options: Options,
    after_step: Observer | None = None,
    alter: Callable[[Plan], Plan] | None = None,
    after_reading: Callable[[Graph], None] | None = None,
    may_overflow: bool = True,
) -> Context:
    """The result is the context's `model`."""
    extensions = load_extensions(options.extensions)
    plan = plan_for(options, extensions)
    _check_topics(options, plan)
    _check_precision_steps(options, plan)
    with garbage_collection_paused():
        model = load_source(source, options)
        target = TARGETS[options.backend]
        if raised := target.opset_to_quantize_at(model, options):
            options = replace(options, opset=raised)
        context = Context(model, options, target(model, options), may_overflow=may_overflow)
        if raised:
            context.warn(
                f"--quantize {options.quantize} needs opset {raised}, so that is written, not {model.opsets['']}"
            )
        context.source_path = source if isinstance(source, Path) else None
        if is_snapshot(source):  # the report counts an ONNX source later, from its file
            context.source_census = census_of_model(context.model, None)
        context.model.definitions = extensions.definitions
        if after_reading:
            after_reading(model.graph)
        context.skipped_steps = plan.skipped_steps
        context.summaries = {each.name: each.summary for each in plan.transforms}
        users = {each.name for each in extensions.transforms if not each.is_bundled}
        turns = with_pre_fusion_matches(plan, users)
        run_plan(alter(turns) if alter else turns, context, after_step)
        fired = {name for name, tally in context.tallies.items() if tally.changes}
        context.approximations = [each.name for each in plan.transforms if each.approximates and each.name in fired]
        _number_namesakes(model.graph)
    explain_rules(plan, extensions.users_own, context)
    return context


def _number_namesakes(graph: Graph) -> None:
    """Verification finds a tensor of the written model by its name here, so the writer must have none to change."""
    results = [data for op in graph.walk() for data in op.outputs if data.name]
    counts = Counter(data.name for data in results)
    names = UniqueNames(counts)
    for data in results:
        if counts[data.name] > 1:
            data.name = names.claim(data.name)


@contextlib.contextmanager
def diagnosing_source(source: Path | onnx.ModelProto) -> Iterator[None]:
    """Transforms take ops to be valid. So an exception that none expects is put down to the source, if that is not."""
    try:
        yield
    except (MoError, MemoryError):
        raise
    except Exception as error:
        from mo.front.onnx.diagnosis import fault_in

        fault = None
        with contextlib.suppress(Exception):  # the first exception says more
            fault = fault_in(_outline(source))
        if fault is None:
            raise
        raise broken(f"the model has a malformed node: {fault}") from error


def _outline(source: Path | onnx.ModelProto) -> onnx.ModelProto:
    from mo.export.protos import model_skeleton
    from mo.front.snapshot.reader import read_snapshot
    from mo.measure.weightless import WeightlessProto

    if not is_snapshot(source):
        return WeightlessProto.of(source).proto
    model, opset = read_snapshot(source)
    proto, weights = model_skeleton(model, opset, for_viewing=True)
    for node in WeightlessProto(proto).nodes():
        if node.domain == INTERNAL and node.op_type in model.op_types:  # a standard op that could not be spelt
            node.domain = ""
    proto.graph.input.extend(onnx.helper.make_tensor_value_info(name, x.dtype.code, x.shape) for name, x in weights)
    return proto


def _check_topics(options: Options, plan: Plan) -> None:
    running = [each.name for each in plan.transforms]
    for name in options.dump_after:
        if name not in running:
            raise UsageError(
                f"--dump_after takes a transform that runs, not '{name}'.{did_you_mean(name, running)}"
                " See --list_transforms."
            )
    topics = ["layout", *running]
    for topic in options.explain:
        if topic not in topics:
            raise UsageError(
                f"--explain takes 'layout' or a transform that runs, not '{topic}'.{did_you_mean(topic, topics)}"
            )


def _require_step(plan: Plan, needed: Transform, flag: str) -> None:
    if all(vars(each)["function"] is not vars(needed)["function"] for each in plan.steps["back"]):
        raise UsageError(
            f"{flag} cannot work without the transform '{needed.name}', which is disabled\n"
            f"  Take it out of --disable and MO_DISABLED_TRANSFORMS, or leave out {flag}."
        )


def _check_precision_steps(options: Options, plan: Plan) -> None:
    """A result that stayed in float32 would agree with its source, so verification would not notice."""
    if options.precision != "fp32":
        _require_step(plan, precision.lower_precision, "--precision")
    if options.compress_to_fp16:
        _require_step(plan, precision.compress_weights, "--compress_to_fp16")
    if options.quantize:
        _require_step(plan, quantize, "--quantize")
