"""The errors that users see. Each is printed as it is, with no traceback, and has its own exit status."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence

MORE_MEMORY = "Free some memory, use smaller inputs or batches, or run mo on a machine with more memory."


class MoError(Exception):
    """The model cannot be read, compiled or written."""

    exit_status = 1


class ShapeError(MoError):
    """An op cannot take the shapes that reach it."""


class UsageError(MoError):
    """A flag is wrong."""

    exit_status = 2


class MismatchError(MoError):
    """The result computes something other than the source does."""

    exit_status = 3


def broken(fault: str) -> MoError:
    """The error for a model that breaks ONNX's rules."""
    return MoError(f"{fault}\n  The model is not valid ONNX: export it again, or fix the script that last edited it.")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the `known` names, or nothing when there are none."""
    names = list(known)
    same_but_case = [other for other in names if other.lower() == name.lower()]
    nearest = same_but_case or _longer_names(name, names) or difflib.get_close_matches(name, names, n=3, cutoff=0.5)
    if nearest:
        return f" Did you mean {' or '.join(map(repr, nearest))}?"
    if 0 < len(names) <= 8:
        return f" The choices are {', '.join(map(repr, names))}."
    return ""


def _longer_names(name: str, names: Sequence[str]) -> list[str]:
    """The first three that have `name` as a part, such as one step of a path. A letter or two is part of too many."""
    if len(name) < 3:
        return []
    return [other for other in names if name.lower() in other.lower()][:3]


def missing_extra(purpose: str, package: str, extra: str) -> str:
    return f"{purpose} needs {package}: pip install {package} (mo's '{extra}' extra)"


def some_of(items: Sequence[str]) -> str:
    """The first three items, and how many more there are."""
    shown = ", ".join(items[:3])
    if len(items) > 3:
        return f"{shown} and {len(items) - 3} more"
    return shown or "none"


def some_names(names: Iterable[str]) -> str:
    return some_of([f"'{name}'" for name in names])
