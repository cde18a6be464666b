"""How a flag is declared, and the grammars that many flags share.

A grammar takes what was typed, or the natural Python value, and raises UsageError or ValueError if it is neither.
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mo.errors import did_you_mean
from mo.options.spelling import as_set, spelled

Value = TypeVar("Value")


class Flag(NamedTuple):
    parse: Callable[[Any], Any]
    help: str
    group: str  # the heading that it has in --help
    metavar: str | None
    aliases: tuple[str, ...]
    repeats: bool  # giving it again adds to it
    stands_alone: bool  # each time that it is given is one entry, commas and all
    spell: Callable[[Any], str]  # from the parsed value, or from one entry that stands alone, to its canonical text
    shapes_result: Callable[[Any], bool]  # under these options; if so, the result records it


def always(options: Any) -> bool:
    return True


def never(options: Any) -> bool:
    return False


class Group(NamedTuple):
    title: str
    shapes_result: Callable[[Any], bool] = always  # unless one of its flags says otherwise

    def flag(
        self,
        default: Value,
        parse: Callable[[Any], Value],
        help: str,
        metavar: str | None = None,
        *aliases: str,
        stands_alone: bool = False,
        spell: Callable[[Any], str] | None = None,
        shapes_result: Callable[[Any], bool] | None = None,
    ) -> Value:
        """A flag whose default is the empty tuple is a list, and may be given more than once."""
        spell = spell or (as_set if parse is names else spelled)
        shapes_result = shapes_result or self.shapes_result
        declared = Flag(parse, help, self.title, metavar, aliases, default == (), stands_alone, spell, shapes_result)
        return dataclasses.field(default=default, metadata={"flag": declared})


def switch(value: Any) -> bool:
    if str(value).lower() not in ("true", "false", "1", "0", "yes", "no"):
        raise ValueError("expected True or False")
    return str(value).lower() in ("true", "1", "yes")


def whole_number(value: Any) -> int:
    if not str(value).strip().removeprefix("-").isdecimal():
        raise ValueError("expected a whole number")
    return int(value)


def positive_whole_number(value: Any) -> int:
    if whole_number(value) < 1:
        raise ValueError("expected 1 or more")
    return int(value)


def token_ids(value: Any) -> tuple[int, ...]:
    """With commas between, and in brackets or not, as a tokenizer prints them."""
    parts = str(value).strip("[]() ").split(",") if isinstance(value, str | int) else value
    ids = tuple(map(whole_number, parts))
    if not ids or min(ids) < 0:
        raise ValueError("expected token ids, such as 50258,50259")
    return ids


def not_negative(value: Any) -> float:
    if not 0 <= float(value) < float("inf"):
        raise ValueError("expected a number that is finite and not negative")
    return float(value)


def file_ending_in(*endings: str) -> Callable[[Any], Path]:
    def parse(value: Any) -> Path:
        if Path(value).suffix.lower() not in endings:
            raise ValueError(f"the name must end in {' or '.join(endings)}")
        return Path(value)

    return parse


def choice(*choices: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        for each in choices:
            if each.lower() == str(value).lower():
                return each
        raise ValueError(f"there is no such choice.{did_you_mean(str(value), choices)}")

    return parse


def refuse_dict(value: Any) -> None:
    """For a flag that takes a list. Iterating over a dict would give its keys, and drop its values."""
    if isinstance(value, Mapping):
        raise ValueError("expected text or a list, not a dict")


def names(value: str | Iterable[str]) -> tuple[str, ...]:
    refuse_dict(value)
    parts = [value] if isinstance(value, str) else list(value)
    if not all(isinstance(part, str) for part in parts):
        raise ValueError("expected text, or a list of names")
    return tuple(name.strip() for part in parts for name in part.split(",") if name.strip())


def paths_or_objects(value: Any) -> tuple[Any, ...]:
    """Text is paths with commas between. From Python, an object passes as it is."""
    if isinstance(value, list | tuple):
        return tuple(each for part in value for each in paths_or_objects(part))
    if isinstance(value, str):
        return tuple(map(Path, names(value)))
    return (Path(value) if isinstance(value, os.PathLike) else value,)
