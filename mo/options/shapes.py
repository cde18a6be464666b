"""The grammar of dims and shapes: `[1..8,3,?,224]`, `(1 3 96 128)`, `1x3x96x128`."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from mo.options.flag import refuse_dict
from mo.options.lists import entries, is_bracketed, is_sequence, items

_LARGEST = 2**63 - 1


@dataclass(frozen=True)
class Range:
    """A size that is chosen at run time."""

    low: int = 0
    high: float = math.inf

    def __str__(self) -> str:
        return "?" if self == Range() else f"{self.low}..{self.high if self.high < math.inf else ''}"


Size: TypeAlias = int | Range
Sizes: TypeAlias = tuple[Size, ...]


def size(value: Any) -> Size:
    """From Python, None or -1 is any size and a pair is a range."""
    if is_sequence(value):
        value = "..".join("" if end is None else str(end) for end in value)
    text = "?" if value is None else str(value).strip()
    if text in ("?", "-1"):
        return Range()
    found = re.fullmatch(r"([0-9]*)(\.\.([0-9]*))?", text)
    if not found or not text:
        raise ValueError(f"'{text}' is not a size: expected a whole number, ?, -1 or a range such as 1..8")
    low = int(found[1] or 0)
    high: float = low
    if found[2]:
        high = int(found[3]) if found[3] else math.inf
    if low > high:
        raise ValueError(f"the range {text} is empty")
    if low > _LARGEST or _LARGEST < high < math.inf:
        raise ValueError(f"{text} is larger than any size that ONNX can hold")
    return low if low == high else Range(low, high)


def shape(value: Any) -> Sizes:
    refuse_dict(value)
    if isinstance(value, str):
        value = items(re.sub(r"[xX\N{MULTIPLICATION SIGN}]", ",", value.strip().replace(" .. ", "..")))
    return tuple(map(size, value))


def shapes(value: Any) -> tuple[Sizes, ...]:
    """One shape, or several."""
    if isinstance(value, Mapping) or (isinstance(value, str) and re.search(r"[^\s,\[(\])]\s*[\[:]", value)):
        raise ValueError('this takes no names; those go in --input, as in --input "name[1,3,224,224]"')
    if isinstance(value, str):
        parts = entries(value)
        return tuple(map(shape, parts)) if all(map(is_bracketed, parts)) else (shape(value),)
    is_one = not len(value) or any(each is None or isinstance(each, numbers.Number) for each in value)
    return (shape(value),) if is_one else tuple(map(shape, value))


def batch(value: Any) -> Size:
    found = size(value)
    if found == 0:
        raise ValueError("expected a positive number, a range such as 1..8, or -1 for any")
    return Range(max(found.low, 1), found.high) if isinstance(found, Range) else found


def show(sizes: Sizes) -> str:
    return f"[{','.join(map(str, sizes))}]"


def show_all(shapes: tuple[Sizes, ...]) -> str:
    return ",".join(map(show, shapes))
