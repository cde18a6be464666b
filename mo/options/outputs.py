"""The grammar of an entry of `--output`, `name[index]{type}`, which can be read only against a model's names."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, TypeAlias

from mo.errors import UsageError
from mo.options.inputs import type_name
from mo.options.lists import split_suffix


@dataclass(frozen=True)
class Mean:
    """`mean` or `mean(mask)` in an index: the axis is averaged and dropped."""

    mask: str | None = None  # an input whose last axis is this one. Only the places where it is not 0 count.


@dataclass(frozen=True)
class Normalize:
    """`normalize` in an index: the vectors along the axis are scaled to length 1."""


IndexItem: TypeAlias = int | slice | Mean | Normalize
Index: TypeAlias = tuple[IndexItem | EllipsisType, ...]


@dataclass(frozen=True)
class OutputSpec:
    name: str
    index: Index = ()  # as NumPy reads it, but for pooling
    dtype: str | None = None  # as NumPy names it


def output_spec(entry: str, known: Any) -> OutputSpec:
    """How an entry reads in a model that has the `known` names, which may themselves end in brackets or braces."""

    def is_known(name: str) -> bool:
        port, _, node = name.partition(":")
        return name in known or (port.isdecimal() and node in known)

    if is_known(entry):
        return OutputSpec(entry)
    try:
        text, braces = split_suffix(entry, "{}")
        dtype = type_name(braces[1:-1].strip()) if braces else None
        name, brackets = split_suffix(text, "[]")
        if brackets is None or is_known(text):
            return OutputSpec(text, dtype=dtype)
        return OutputSpec(name, _index(brackets[1:-1]), dtype)
    except ValueError as error:
        raise UsageError(f"--output {entry}: {error}") from None


def spelled_outputs(entries: tuple[str, ...]) -> str:
    return ",".join(map(_spelled_entry, entries))


def _spelled_entry(entry: str) -> str:
    """Without spaces in its index, and with NumPy's name for its type."""
    text, braces = split_suffix(entry, "{}")
    name, brackets = split_suffix(text, "[]")
    with contextlib.suppress(ValueError):  # the braces are part of a name
        braces = braces and f"{{{type_name(braces[1:-1].strip())}}}"
    return name + "".join((brackets or "").split()) + (braces or "")


def _index(text: str) -> Index:
    index = tuple(_index_item(item.strip()) for item in text.strip().removesuffix(",").split(","))
    if index.count(...) > 1:
        raise ValueError("an index can have only one '...'")
    return index


def _index_item(text: str) -> IndexItem | EllipsisType:
    if text == "...":
        return ...
    if text == "normalize":
        return Normalize()
    if mean := re.fullmatch(r"mean\s*(?:\(\s*(\S.*?)\s*\))?", text):
        return Mean(mean[1])
    try:
        if ":" not in text:
            return int(text)
        item = slice(*(int(bound) if bound.strip() else None for bound in text.split(":")))
    except (TypeError, ValueError):
        raise ValueError(
            f"the model has no such name, and '{text}' is not an integer, a slice such as 1:-1, '...', "
            "mean, mean(MASK) or normalize"
        ) from None
    if item.step == 0:
        raise ValueError("a slice's step cannot be 0")
    return item
