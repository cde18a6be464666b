"""Lists as people type them, in which brackets protect commas."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

_OPENING, _CLOSING = "([{", ")]}"


def entries(text: str) -> list[str]:
    """The parts of `text` between commas that no bracket encloses."""
    parts = []
    depth = 0
    start = 0
    for at, letter in enumerate(text):
        if letter in _OPENING:
            depth += 1
        elif letter in _CLOSING:
            depth -= 1
        if depth < 0:
            break
        if letter == "," and not depth:
            parts.append(text[start:at].strip())
            start = at + 1
    if depth:
        raise ValueError("its brackets do not pair up")
    parts.append(text[start:].strip())
    if not all(parts):
        raise ValueError("an entry is empty")
    return parts


def is_bracketed(text: str) -> bool:
    return text[:1] + text[-1:] in ("[]", "()")


def items(text: str) -> list[str]:
    """The words of `[1,2]`, `(1 2)` or `1, 2`."""
    inner = (text[1:-1] if is_bracketed(text) else text).strip().removesuffix(",").rstrip()
    return re.split(r"\s*,\s*|\s+", inner) if inner else []


def split_suffix(text: str, *brackets: str) -> tuple[str, str | None]:
    """`name` and `[...]`, if `text` ends in one of these kinds of bracket."""
    for pair in brackets:
        if text.endswith(pair[1]) and (at := text.rfind(pair[0])) >= 0:
            return text[:at].rstrip(), text[at:]
    return text, None


def is_sequence(value: Any) -> bool:
    """A dict does not count, since iterating over it would drop its values."""
    return (
        isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) and getattr(value, "ndim", 1) > 0
    )


def name_pairs(value: Any, form: str) -> list[tuple[str, str]]:
    """`a=b,c=d`, in which `->` may stand for `=`. From Python also a dict, or a list of such text and of pairs."""
    if isinstance(value, str):
        pairs = [_pair(entry) for entry in entries(value)]
    elif isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        pairs = [pair for each in value for pair in (name_pairs(each, form) if isinstance(each, str) else [each])]
    if not all(map(_is_two_names, pairs)):
        raise ValueError(f"expected each entry to be two names, as in {form}")
    return [(first, second) for first, second in pairs]


def _is_two_names(pair: Any) -> bool:
    return is_sequence(pair) and len(pair) == 2 and all(isinstance(name, str) and name for name in pair)


def _pair(entry: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in entry.split("->" if "->" in entry else "="))


def require_distinct(names: Iterable[str | None]) -> None:
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise ValueError(f"'{name}' is listed twice")
        seen.add(name)


def require_all_named_or_none(names: list[str | None]) -> None:
    if any(names) and not all(names):
        raise ValueError("name every entry, or none")
    require_distinct(names)
