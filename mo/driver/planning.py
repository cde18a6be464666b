"""Which transforms a compile runs: the built-in ones, the extensions and the config, less those that are disabled."""

from __future__ import annotations

from mo.driver import pipeline
from mo.errors import MoError, UsageError, did_you_mean
from mo.export.metadata import strip_metadata
from mo.options import Options
from mo.precision import compress_weights, convert_to_float32, lower_precision
from mo.quantize import quantize
from mo.transform import Transform
from mo.transform.extensions import Extensions, load_extensions
from mo.transform.plan import Plan
from mo.tune import tune


def plan_for(options: Options, extensions: Extensions | None = None) -> Plan:
    extensions = extensions or load_extensions(options.extensions)
    added: list[Transform] = [*extensions.transforms]
    if options.transformations_config:
        from mo.transform.config.steps import config_steps  # which a plain compile need not import

        added += config_steps(options.transformations_config, extensions.config_rules)
    try:
        return pipeline.built_in([options.backend]).extended(added).selected(options)
    except MoError:  # a flag or an extension may name a pass of another target
        return pipeline.built_in().extended(added).selected(options)


def check_plan(plan: Plan, options: Options) -> None:
    """Refuse a flag that names or needs a transform which will not run."""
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
    # A result that stayed in float32 would agree with its source, so verification would not notice.
    if options.precision != "fp32":
        _require_transform(plan, lower_precision, "--precision")
    if options.converts_to_float32:
        _require_transform(plan, convert_to_float32, "--precision")
    if options.strip_metadata:
        _require_transform(plan, strip_metadata, "--strip_metadata")
    if options.compress_to_fp16:
        _require_transform(plan, compress_weights, "--compress_to_fp16")
    if options.quantize:
        _require_transform(plan, quantize, "--quantize")
    if options.tune:
        _require_transform(plan, tune, "--tune")


def function_of(transform: Transform) -> object:
    """What identifies a built-in transform in a plan, where it is a copy if an extension has taken its name."""
    return vars(transform)["function"]


def _require_transform(plan: Plan, needed: Transform, flag: str) -> None:
    if function_of(needed) not in map(function_of, plan.transforms):
        raise UsageError(
            f"{flag} cannot work without the transform '{needed.name}', which is disabled\n"
            f"  Take it out of --disable and MO_DISABLED_TRANSFORMS, or leave out {flag}."
        )
