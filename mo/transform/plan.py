"""Which transforms run, and in what order."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from mo.errors import MoError, UsageError, did_you_mean
from mo.options import Options
from mo.options.backends import backend_names, base_backend
from mo.options.flag import names
from mo.transform.transforms import PHASES, OptionalStep, Phase, Transform

_BUILT_IN_PREFIX = "mo:"
TUNER = "tune"  # the built-in step that chooses among the tunable transforms


class Plan(NamedTuple):
    steps: Mapping[Phase, Sequence[Transform]]
    cleanup: Mapping[Phase, Sequence[Transform]]  # these follow every step of the phase that changes the graph
    skipped_steps: frozenset[str] = frozenset()  # the optional steps of transforms that are disabled

    @property
    def transforms(self) -> list[Transform]:
        return list(dict.fromkeys(each for phase in PHASES for each in (*self.cleanup[phase], *self.steps[phase])))

    def name_of(self, step: OptionalStep) -> str:
        """As users spell it. Like a built-in transform, it leaves its name to an extension that has the same one."""
        if any(each.name == step.name for each in self.transforms):
            return _BUILT_IN_PREFIX + step.name
        return step.name

    def with_passes(self, passes: Sequence[Transform]) -> Plan:
        """With targets' own passes, each as late in its phase as its `before` allows, and else in the order given."""
        steps: dict[Phase, Sequence[Transform]] = {}
        for phase in PHASES:
            default = [*self.steps[phase], *(each for each in passes if each.phase == phase)]
            steps[phase] = _ordered(default, self.steps[phase])
        return Plan(steps, self.cleanup)

    def extended(self, extensions: Sequence[Transform]) -> Plan:
        """Each extension goes as late in its phase as `before` allows. Ties go by name, never by import order.

        If a user's transform has the name of one of mo's, which a later release may bring, mo's becomes `mo:NAME`.
        """
        taken = {each.name for each in extensions if not each.is_bundled}
        ours = {x: _prefixed_if_taken(x, taken) for x in (*self.transforms, *(x for x in extensions if x.is_bundled))}
        steps = {phase: [ours[each] for each in self.steps[phase]] for phase in PHASES}
        cleanup = {phase: [ours[each] for each in self.cleanup[phase]] for phase in PHASES}
        return Plan(steps, cleanup)._joined([ours.get(each, each) for each in extensions])

    def _joined(self, extensions: Sequence[Transform]) -> Plan:
        known = {each.name: each for each in self.transforms}  # a built-in one may run in two places under one name
        for each in extensions:
            if known.setdefault(each.name, each) is not each:
                raise MoError(f"two transforms are named '{each.name}'\n  Give one another, with name=.")
        by_name = sorted(dict.fromkeys(extensions), key=lambda each: each.name.removeprefix(_BUILT_IN_PREFIX))
        default = {phase: [*self.steps[phase], *(x for x in by_name if x.phase == phase)] for phase in PHASES}
        phase_of = {each.name: phase for phase in PHASES for each in default[phase]}
        for each in by_name:
            _check_placement(each, phase_of)
        steps = {phase: _ordered(default[phase], self.steps[phase]) for phase in PHASES}
        steps["back"] = _with_tunables_after_tuner(steps["back"], self.steps["back"])
        return Plan(steps, self.cleanup)

    def selected(self, options: Options) -> Plan:
        """Without the transforms that are off, or are for another back end."""
        disabled = {*options.disable, *names(os.environ.get("MO_DISABLED_TRANSFORMS", ""))}
        enabled = {*options.enable, *names(os.environ.get("MO_ENABLED_TRANSFORMS", ""))}
        optional = {self.name_of(step): step for each in self.transforms for step in each.optional_steps}
        known = [*(each.name for each in self.transforms), *optional]
        for name in sorted((disabled | enabled).difference(known)):
            raise UsageError(f"there is no transform '{name}'.{did_you_mean(name, known)} See --list_transforms.")

        def runs(each: Transform) -> bool:
            is_on = each.name not in disabled and (each.enabled or each.name in enabled)
            return is_on and is_for_backend(each, options.backend) and (options.tune or not each.tunable)

        steps = {phase: list(filter(runs, self.steps[phase])) for phase in PHASES}
        cleanup = {phase: list(filter(runs, self.cleanup[phase])) for phase in PHASES}
        return Plan(steps, cleanup, frozenset(step.name for name, step in optional.items() if name in disabled))


def is_for_backend(each: Transform, backend: str) -> bool:
    return each.backend in (None, backend, base_backend(backend))


def _with_tunables_after_tuner(steps: Sequence[Transform], built_in: Sequence[Transform]) -> list[Transform]:
    """They keep their order among themselves."""
    tuners = [each for each in built_in if each.name.removeprefix(_BUILT_IN_PREFIX) == TUNER]
    if not tuners:
        return list(steps)
    others = [each for each in steps if not each.tunable]
    place = others.index(tuners[0]) + 1
    return [*others[:place], *(each for each in steps if each.tunable), *others[place:]]


def _prefixed_if_taken(each: Transform, taken: Set[str]) -> Transform:
    if taken.isdisjoint((each.name, *each.before, *each.after)):
        return each

    def renamed(name: str) -> str:
        return _BUILT_IN_PREFIX + name if name in taken else name

    before, after = (tuple(map(renamed, others)) for others in (each.before, each.after))
    return replace(each, name=renamed(each.name), before=before, after=after)


def _check_placement(each: Transform, phase_of: Mapping[str, Phase]) -> None:
    if each.phase not in PHASES:
        raise MoError(f"transform '{each.name}' has the phase '{each.phase}'.{did_you_mean(each.phase, PHASES)}")
    backends = backend_names()
    if each.backend not in (None, *backends):
        raise MoError(
            f"transform '{each.name}' has the backend '{each.backend}'. The choices are {', '.join(backends)}."
        )
    for word, others, sign in (("before", each.before, 1), ("after", each.after, -1)):
        for other in others:
            constraint = f"transform '{each.name}' is to run {word} '{other}'"
            if other not in phase_of:
                raise MoError(f"{constraint}, which is not a step of the pipeline.{did_you_mean(other, phase_of)}")
            if sign * (PHASES.index(phase_of[other]) - PHASES.index(each.phase)) < 0:
                raise MoError(f"{constraint}, but its phase is {each.phase} and the other's is {phase_of[other]}")


def _ordered(default: Sequence[Transform], built_in: Sequence[Transform]) -> list[Transform]:
    """A stable topological sort by `before` and `after`, in which the `built_in` transforms keep their order."""
    placed: dict[Transform, None] = {}

    def place(each: Transform, waiting: tuple[Transform, ...]) -> None:
        if each in waiting:
            cycle = ", ".join(other.name for other in waiting[waiting.index(each) :])
            raise MoError(f"no order satisfies the `before` and `after` of these transforms: {cycle}")
        if each not in placed:
            earlier = built_in[: built_in.index(each)] if each in built_in else ()
            for other in default:
                if other in earlier or other.name in each.after or each.name in other.before:
                    place(other, (*waiting, each))
            placed[each] = None

    for each in default:
        place(each, ())
    return list(placed)
