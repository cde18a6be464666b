"""The two kinds of transform, and the decorators that make them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, Unpack

from mo.graph import Data, Graph, Op

if TYPE_CHECKING:
    from mo.transform.builder import Builder
    from mo.transform.context import Context

Phase: TypeAlias = Literal["front", "middle", "back"]
PHASES: tuple[Phase, ...] = ("front", "middle", "back")
Replacement: TypeAlias = Data | Sequence[Data | None] | None


class Placement(TypedDict, total=False):
    """When a transform runs. A built-in one takes its phase and order from its place in the pipeline instead."""

    name: str  # by default the function's
    phase: Phase  # by default "middle"
    before: str | Sequence[str]
    after: str | Sequence[str]
    backend: str  # run only for this back end
    enabled: bool  # False: only with --enable


@dataclass(frozen=True, eq=False, kw_only=True)
class Transform:
    name: str
    summary: str
    phase: Phase = "middle"
    chose_phase: bool = False  # if not, the folder that it is in may
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    backend: str | None = None
    enabled: bool = True


@dataclass(frozen=True, eq=False, kw_only=True)
class Rule(Transform):
    roots: tuple[str, ...]  # empty for a rule that looks at every op
    function: Callable[[Op, Builder], Replacement]
    changes_shape: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphTransform(Transform):
    function: Callable[[Graph, Context], None]


def rule(
    *roots: str, changes_shape: bool = False, **placement: Unpack[Placement]
) -> Callable[[Callable[[Op, Builder], Replacement]], Rule]:
    """Make a function a rule, which is offered every op of the types `roots`.

    It returns what replaces the op's result, a list if there are several, or None if it does not apply. What it built
    and did not use is dropped. A replacement of another type or shape is refused, unless `changes_shape` is set.
    """
    return lambda function: Rule(
        roots=roots, function=function, changes_shape=changes_shape, **_common(function, placement)
    )


def graph_transform(**placement: Unpack[Placement]) -> Callable[[Callable[[Graph, Context], None]], GraphTransform]:
    """Make a function a transform of the whole graph. It is called once; `graph.walk()` reaches into bodies."""
    return lambda function: GraphTransform(function=function, **_common(function, placement))


def _common(function: Callable[..., Any], placement: Placement) -> dict[str, Any]:
    summary = " ".join((function.__doc__ or "").strip().split("\n\n")[0].split())
    fields: dict[str, Any] = {"name": function.__name__, "summary": summary, **placement}
    fields["chose_phase"] = "phase" in placement
    for key in ("before", "after"):
        listed = fields.get(key, ())
        fields[key] = (listed,) if isinstance(listed, str) else tuple(listed)
    return fields
