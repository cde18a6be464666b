"""Flags and commands in messages, written so that a shell passes them on as they are."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any


def quoted(text: str) -> str:
    """Double quotes, which every shell has, unless something is special inside them."""
    if re.fullmatch(r"[\w./:+-]+", text):
        return text
    return shlex.quote(text) if re.search(r'["$`\\!]', text) else f'"{text}"'


def is_typable(value: Any) -> bool:
    """Whether the value can be written on a command line, unlike an array or a rule object."""
    if isinstance(value, list | tuple):
        return all(isinstance(each, str | os.PathLike) for each in value)
    return isinstance(value, str | os.PathLike | int | float)


def flag_words(flags: Mapping[str, Any]) -> Iterator[str]:
    """Flags whose value is None are left out, and one with a list is repeated."""
    for name, value in flags.items():
        flag = "-o" if name == "output_dir" else f"--{name}"
        if value is True:
            yield flag
        elif value is not None:
            yield from (f"{flag} {quoted(str(x))}" for x in (value if isinstance(value, list | tuple) else [value]))
