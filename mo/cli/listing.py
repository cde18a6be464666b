"""The transforms in the order that they run, for `--list_transforms` and for the manual."""

from __future__ import annotations

from collections.abc import Iterator

from mo import pipeline
from mo.options import Options
from mo.transform import Transform
from mo.transform.extensions import load_extensions
from mo.transform.transforms import PHASES


def transforms_in_order(options: Options) -> list[tuple[str, Transform, str]]:
    """Each transform with its phase, and a remark if these options would not run it."""
    plan = pipeline.BUILT_IN.extended(load_extensions(options.extensions).transforms)
    running = set(plan.selected(options).transforms)
    phase_of = {each: "clean-up" for phase in PHASES for each in plan.cleanup[phase]}
    phase_of = {
        each: phase_of.get(each, phase) for phase in PHASES for each in (*plan.steps[phase], *plan.cleanup[phase])
    }

    def remark(each: Transform) -> str:
        return (
            "" if each in running else f"{each.backend} only" if each.backend not in (None, options.backend) else "off"
        )

    return [(phase, each, remark(each)) for each, phase in sorted(phase_of.items(), key=lambda x: x[1] == "clean-up")]


def listing(options: Options) -> Iterator[str]:
    rows = transforms_in_order(options)
    width = max(len(each.name) for _, each, _ in rows)
    for phase, each, remark in rows:
        yield f"{each.name:<{width}}  {phase:<8}  {f'({remark}) ' if remark else ''}{each.summary}".rstrip()
