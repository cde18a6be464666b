"""The grammar of means and scales: `[a,b,c]`, or `data[a,b,c],info[d]`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mo.options.lists import entries, is_sequence, items, require_all_named_or_none, split_suffix
from mo.options.spelling import in_brackets


@dataclass(frozen=True)
class ChannelValues:
    name: str | None
    values: tuple[float, ...]

    def __str__(self) -> str:
        return (self.name or "") + in_brackets(self.values)


def means(value: Any) -> tuple[ChannelValues, ...]:
    """From Python also numbers, a list of them for each input, or a dict by name."""
    pairs: list[tuple[str | None, Any]]
    if isinstance(value, Mapping):
        pairs = [(str(name), each) for name, each in value.items()]
    elif isinstance(value, str) and value.rstrip().endswith(("]", ")")):
        parts = [split_suffix(text, "[]", "()") for text in entries(value)]
        pairs = [(name or None, listed) if listed else (None, name) for name, listed in parts]
    elif is_sequence(value) and any(map(is_sequence, value)):
        pairs = [(None, each) for each in value]
    else:
        pairs = [(None, value)]
    require_all_named_or_none([name for name, _ in pairs])
    return tuple(ChannelValues(name, numbers(each)) for name, each in pairs)


def scales(value: Any) -> tuple[ChannelValues, ...]:
    found = means(value)
    for each in found:
        for number in each.values:
            scale(number)
    return found


def scale(value: Any) -> float:
    if (number := _number(value)) == 0:
        raise ValueError("inputs are divided by their scale, so expected a number other than zero")
    return number


def numbers(value: Any) -> tuple[float, ...]:
    listed: Any
    if isinstance(value, str):
        listed = items(value.strip())
    elif is_sequence(value):
        listed = value
    else:
        listed = [value]
    if not len(listed):
        raise ValueError("expected one number, or one for each channel")
    return tuple(map(_number, listed))


def _number(value: Any) -> float:
    try:
        if math.isfinite(number := float(value)):
            return number
    except ValueError:
        pass
    raise ValueError(f"'{value}' is not a finite number")
