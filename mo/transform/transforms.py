"""The two kinds of transform, and the decorators that make them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, TypeAlias, TypedDict, overload

from mo.errors import MoError, did_you_mean
from mo.graph import Data, Graph, Op
from mo.ops.operands import Unknown
from mo.transform.matcher import Match, Matcher, Miss
from mo.transform.patterns import Pattern, root_types
from mo.transform.prefilter import Prefilter

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from mo.transform.builder import Builder
    from mo.transform.context import Context

Phase: TypeAlias = Literal["front", "middle", "back"]
PHASES: tuple[Phase, ...] = ("front", "middle", "back")
Replacement: TypeAlias = Data | Sequence[Data | None] | None
MOST_OFFERS = 32  # how many different matches at one op a rule is offered


class TransformSettings(TypedDict, total=False):
    """When a transform runs. One that the pipeline lists takes its phase and order from its place there instead."""

    name: str  # by default the function's
    phase: Phase  # by default "middle"
    before: str | Sequence[str]
    after: str | Sequence[str]
    backend: str  # run only for this back end
    enabled: bool  # False: only with --enable
    approximates: bool  # it changes the numbers on purpose, so verification measures it and checks the rest without it
    tunable: bool  # it proposes an equivalent form, which --tune keeps where it measures faster


class OptionalStep(NamedTuple):
    """A part of a transform that --disable turns off by its own name. The transform asks `context.skipped_steps`."""

    name: str
    summary: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Transform:
    name: str
    summary: str
    phase: Phase = "middle"
    chose_phase: bool = False  # if not, the name of the folder that it is in may set the phase
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    backend: str | None = None
    enabled: bool = True
    approximates: bool = False
    tunable: bool = False
    is_bundled: bool = False  # an extension that comes with mo
    is_third_party: bool = False  # any other extension
    optional_steps: tuple[OptionalStep, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Rule(Transform):
    roots: tuple[str, ...]  # empty for a rule that looks at every op
    function: Callable[[Op, Builder], Replacement]
    changes_shape: bool = False
    pattern: Pattern | None = None
    allow_shared: bool = False
    is_pre_fusion: bool = False  # an early copy of a later rule, with a worklist apart from the fusions after it


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphTransform(Transform):
    function: Callable[[Graph, Context], None]


@overload
def rule(
    *roots: str, changes_shape: bool = False, **settings: Unpack[TransformSettings]
) -> Callable[[Callable[[Op, Builder], Replacement]], Rule]: ...
@overload
def rule(
    pattern: Pattern,
    /,
    *,
    allow_shared: bool = False,
    changes_shape: bool = False,
    **settings: Unpack[TransformSettings],
) -> Callable[[Callable[[Match, Builder], Replacement]], Rule]: ...
def rule(
    *roots: Any, allow_shared: bool = False, changes_shape: bool = False, **settings: Unpack[TransformSettings]
) -> Callable[[Callable[[Any, Builder], Replacement]], Rule]:
    """Make a function a rule. It is given each op of the types `roots`, or each `Match` of a pattern, and a builder.

    It returns what replaces the op's result, a list if there are several, or None if it does not apply. To say why not,
    for --explain, it raises `Unknown("the reason")`. What it built and did not use is dropped.
    A replacement of another type or shape is refused, unless `changes_shape` is set.
    With `allow_shared`, a pattern also matches where other ops read its inner results, which then stay for them.

    By default a rule runs at the end of the middle phase, on a graph that is inferred, simplified and fused.
    `settings` moves it: `phase` ("front" is the graph as it was read, with no shapes yet, and "back" is for
    lowering), `before` and `after` (names from --list_transforms), `backend`, `name` and `enabled`.
    With `approximates=True`, verification measures the rule's error, and checks all else strictly without it.
    With `tunable=True` it runs only under --tune, is offered each op once, and is kept where it measures faster.
    """
    is_pattern = len(roots) == 1 and isinstance(roots[0], Pattern)
    if not is_pattern and not all(isinstance(root, str) for root in roots):
        raise MoError('a rule takes op types or one pattern, as in @mo.rule("Relu") or @mo.rule(x * ops.Sigmoid(x))')
    types = tuple(root_types(roots[0])) if is_pattern else roots
    if is_pattern and not types:
        raise MoError(f"the pattern {roots[0]} must end in the first result of an op")

    def make(function: Callable[[Any, Builder], Replacement]) -> Rule:
        fields = _shared_fields(function, settings)
        if is_pattern:
            function = _on_ops(roots[0], function, fields["name"], allow_shared)
            fields |= {"pattern": roots[0], "allow_shared": allow_shared}
        return Rule(roots=types, function=function, changes_shape=changes_shape, **fields)

    return make


def graph_transform(
    *misused: NoReturn, **settings: Unpack[TransformSettings]
) -> Callable[[Callable[[Graph, Context], None]], GraphTransform]:
    """Make a function a transform of the whole graph. It is called once; `graph.walk()` reaches into bodies."""
    if misused:
        raise MoError("graph_transform needs its brackets, as in @mo.graph_transform()")
    return lambda function: GraphTransform(function=function, **_shared_fields(function, settings))


def _shared_fields(function: Callable[..., Any], settings: TransformSettings) -> dict[str, Any]:
    for key in sorted(settings.keys() - TransformSettings.__annotations__.keys()):
        raise MoError(f"a transform has no setting '{key}'.{did_you_mean(key, TransformSettings.__annotations__)}")
    summary = " ".join((function.__doc__ or "").strip().split("\n\n")[0].split())
    fields: dict[str, Any] = {"name": function.__name__, "summary": summary, **settings}
    fields["chose_phase"] = "phase" in settings
    if settings.get("tunable"):
        if settings.get("approximates") or settings.get("phase", "back") != "back":
            raise MoError(
                f"transform '{fields['name']}' is tunable, so it must be exact, and runs in the back phase\n"
                "  Leave out `approximates` and `phase`."
            )
        fields |= {"phase": "back", "chose_phase": True}
    for key in ("before", "after"):
        listed = fields.get(key, ())
        fields[key] = (listed,) if isinstance(listed, str) else tuple(listed)
    return fields


def _on_ops(
    pattern: Pattern, function: Callable[[Match, Builder], Replacement], name: str, allow_shared: bool
) -> Callable[[Op, Builder], Replacement]:
    """Offer `function` each match at an op, until it takes one."""
    prefilter = Prefilter(pattern)

    @functools.wraps(function)
    def apply(op: Op, build: Builder) -> Replacement:
        context = build.context
        explaining = name in context.options.explain
        if not explaining and not prefilter.admits(op):
            return None
        matcher = Matcher(explaining)
        misses = context.misses.setdefault(name, {}) if explaining else {}
        refusal = None
        for match in itertools.islice(matcher.matches(pattern, op, allow_shared), MOST_OFFERS):
            try:
                result = function(match, build)
            except Unknown as reason:
                result = None
                if refusal is None and reason.args:
                    refusal = reason
            if result is not None or build.replaced or build.edited_in_place:
                for each in match.ops:
                    misses.pop(each, None)
                return result
            matcher.note(Miss(len(match.ops) + 2, "the pattern holds, but the rule's function declined"))
        if refusal is not None:
            raise refusal
        if matcher.nearest is not None:
            misses[op] = matcher.nearest
        return None

    return apply
