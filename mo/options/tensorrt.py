"""The grammars of the flags that only engines have."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from mo.options.flag import names, refuse_dict, whole_number
from mo.options.spelling import as_set, in_brackets

Sizes: TypeAlias = tuple[int, ...]
NamedShapes: TypeAlias = tuple[tuple[str, Sizes], ...]
NamedValues: TypeAlias = tuple[tuple[str, tuple[Sizes, Sizes, Sizes]], ...]

_BRACKETED = re.compile(r"\s*([^\[\],][^\[\]]*?)\s*\[([^\[\]]*)\]\s*(?:,|$)")
_UNITS = {"b": 0, "k": 10, "m": 20, "g": 30, "": 20}


def _entries(value: Any, example: str) -> list[tuple[str, list[str]]]:
    """Each name with the items in its brackets."""
    if isinstance(value, Mapping):
        for items in value.values():
            refuse_dict(items)
        return [(name, [_as_text(item) for item in items]) for name, items in value.items()]
    text = value if isinstance(value, str) else ",".join(value)
    if _BRACKETED.sub("", text):
        raise ValueError(f'expected names with brackets, as in "{example}"')
    return [(name, items.replace(",", " ").split()) for name, items in _BRACKETED.findall(text)]


def _as_text(item: Any) -> str:
    return "..".join(map(str, item)) if isinstance(item, tuple | list) else str(item)


def _sizes(items: Iterable[str]) -> Sizes:
    for item in (listed := list(items)):
        if not item.isdecimal():
            raise ValueError(f"'{item}' is not a size")
    return tuple(map(int, listed))


def named_shapes(value: Any) -> NamedShapes:
    """`image[4,3,224,224]`, or trtexec's `image:4x3x224x224`, or a dict."""
    if isinstance(value, Mapping) or "[" in "".join(value):
        return tuple((name, _sizes(items)) for name, items in _entries(value, "image[4,3,224,224]"))
    found = []
    for entry in names(value):
        name, _, shape = entry.rpartition(":")
        if not name:
            raise ValueError('expected a name and a shape, as in "image:4x3x224x224" or "image[4,3,224,224]"')
        found.append((name.strip("'\""), () if shape == "scalar" else _sizes(shape.split("x"))))
    return tuple(found)


def spelled_shapes(shapes: NamedShapes) -> str:
    return as_set(name + in_brackets(sizes) for name, sizes in shapes)


def named_values(value: Any) -> NamedValues:
    """`size[3,64..512]`. Each element is a number, `min..max` or `min..usual..max`."""
    found = []
    for name, items in _entries(value, "size[3,64..512]"):
        least, usual, most = [], [], []
        for item in items:
            ends = [int(end) for end in item.split("..")] if re.fullmatch(r"-?\d+(\.\.-?\d+){0,2}", item) else []
            if not ends or ends != sorted(ends):
                raise ValueError(f"'{item}' is neither a whole number nor a rising range such as 1..8")
            least.append(ends[0])
            usual.append(ends[1] if len(ends) > 1 else ends[0])
            most.append(ends[-1])
        found.append((name, (tuple(least), tuple(usual), tuple(most))))
    return tuple(found)


def spelled_values(values: NamedValues) -> str:
    def element(least: int, usual: int, most: int) -> str:
        return str(least) if least == most else f"{least}..{usual}..{most}"

    return as_set(name + in_brackets(map(element, *ends)) for name, ends in values)


def byte_count(value: Any) -> int:
    """A bare number counts MiB, as it does for trtexec."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmg])(?:i?b)?|(b))?", str(value).strip().lower())
    if match is None:
        raise ValueError("expected a size such as 512M or 2G")
    return int(float(match[1]) * 2 ** _UNITS[match[2] or match[3] or ""])


def spelled_bytes(count: int) -> str:
    unit = next(unit for unit in "gmkb" if count % 2 ** _UNITS[unit] == 0)
    return f"{count >> _UNITS[unit]}{unit.upper()}"


def optimization_level(value: Any) -> int:
    if str(value) not in tuple("012345"):
        raise ValueError("expected a level from 0 to 5")
    return int(value)


def stream_count(value: Any) -> int:
    if not 0 <= (count := whole_number(value)) <= 64:
        raise ValueError("expected a number from 0 to 64")
    return count


def compute_capabilities(value: Any) -> tuple[str, ...]:
    """`8.6`, `86` and `sm_86` all give "86"."""
    listed = names(map(str, value) if isinstance(value, list | tuple) else str(value))
    found = tuple(dict.fromkeys(re.sub(r"^sm_?|\.", "", name.lower()) for name in listed))
    if not all(name.isdecimal() or found == ("current",) for name in found):
        raise ValueError("expected capabilities such as 8.6,8.9, or 'current' alone")
    return found


def libraries(value: Any) -> tuple[Path, ...]:
    refuse_dict(value)
    listed = [value] if isinstance(value, str | os.PathLike) else value
    return tuple(map(Path, names(map(str, listed))))
