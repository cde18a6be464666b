"""A pattern and a function, as a rule that the worklist can run."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

from mo.graph import Op
from mo.ops.operands import Unknown
from mo.transform.matcher import Match, Matcher, Miss
from mo.transform.patterns import Pattern
from mo.transform.prefilter import Prefilter

if TYPE_CHECKING:
    from mo.transform.builder import Builder
    from mo.transform.transforms import Replacement

_MOST_OFFERS = 32  # of different matches at one op


def on_ops(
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
        for match in itertools.islice(matcher.matches(pattern, op, allow_shared), _MOST_OFFERS):
            try:
                result = function(match, build)
            except Unknown:
                result = None
            if result is not None or build.replaced or build.edited_in_place:
                for each in match.ops:
                    misses.pop(each, None)
                return result
            matcher.note(Miss(len(match.ops) + 2, "the pattern holds, but the rule's function declined"))
        if matcher.nearest is not None:
            misses[op] = matcher.nearest
        return None

    return apply
