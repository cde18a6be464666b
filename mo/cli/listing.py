"""The transforms in the order that they run, for `--list_transforms` and for the manual."""

from __future__ import annotations

from collections.abc import Iterator

from mo.driver import pipeline
from mo.options import Options
from mo.transform import Transform
from mo.transform.extensions import load_extensions
from mo.transform.plan import is_for_backend
from mo.transform.transforms import PHASES


def transforms_in_order(options: Options) -> list[tuple[str, Transform, str]]:
    """Each transform with its phase, and a remark if these options would not run it."""
    plan = pipeline.built_in().extended(load_extensions(options.extensions).transforms)
    selected = plan.selected(options)
    running = set(selected.transforms)
    cleanup = {each for phase in PHASES for each in plan.cleanup[phase]}
    phase_of = {each: phase for phase in PHASES for each in (*plan.steps[phase], *plan.cleanup[phase])}

    def row(each: Transform) -> tuple[str, Transform, str]:
        why_not = "off" if is_for_backend(each, options.backend) else f"{each.backend} only"
        if each.tunable and not options.tune:
            why_not = "tunable" if each.backend is None else f"tunable, {each.backend} only"
        return "clean-up" if each in cleanup else phase_of[each], each, "" if each in running else why_not

    rows = []
    for each in sorted(phase_of, key=cleanup.__contains__):
        if each not in cleanup and any(other.name == each.name for other in cleanup):
            continue  # a further pass of a clean-up rule, which is listed once
        phase, _, remark = row(each)
        rows.append((phase, each, remark))
        for step in each.optional_steps:
            part = Transform(name=plan.name_of(step), summary=f"A step of {each.name}. {step.summary}")
            rows.append((phase, part, "off" if step.name in selected.skipped_steps else remark))
    return rows


def listing(options: Options) -> Iterator[str]:
    rows = transforms_in_order(options)
    width = max(len(each.name) for _, each, _ in rows)
    for phase, each, remark in rows:
        yield f"{each.name:<{width}}  {phase:<8}  {f'({remark}) ' if remark else ''}{each.summary}".rstrip()
