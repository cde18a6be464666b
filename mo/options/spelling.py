"""A parsed value as text again. Each has one spelling, which its grammar reads back and which names no folder."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

FROM_PYTHON = "<python>"  # stands for what cannot be typed, such as arrays or a rule object
_FOLDER = "<folder>"


def spelled(value: Any) -> str:
    """A class of values gives its own spelling with `__str__`."""
    if isinstance(value, Path):
        return _FOLDER if value.is_dir() else value.name
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, tuple):
        return ",".join(map(spelled, value))
    return str(value)


def in_brackets(items: Iterable[Any]) -> str:
    return f"[{spelled(tuple(items))}]"


def as_set(entries: Iterable[Any]) -> str:
    """For a list whose order means nothing."""
    return ",".join(sorted(set(map(spelled, entries))))


def by_name(entries: tuple[Any, ...]) -> str:
    """For a list whose entries go by their names, or else by their order."""
    return as_set(entries) if entries[0].name else spelled(entries)


def file_or_object(value: Any) -> str:
    return spelled(value) if isinstance(value, Path) else FROM_PYTHON


def files_or_objects(values: Iterable[Any]) -> str:
    return ",".join(map(file_or_object, values))
