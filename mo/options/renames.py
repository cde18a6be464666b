"""The grammar of `--rename`, `x=image,past_*=cache_*`, and what it says of a model's inputs and outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mo.errors import UsageError, did_you_mean
from mo.options.inputs import matching
from mo.options.lists import name_pairs, require_distinct


@dataclass(frozen=True)
class Rename:
    old: str
    new: str

    def __str__(self) -> str:
        sign = "->" if "=" in self.old + self.new else "="
        return f"{self.old}{sign}{self.new}"


def renames(value: Any) -> tuple[Rename, ...]:
    """From Python also a dict, or a list of entries and of pairs."""
    found = tuple(Rename(*pair) for pair in dict.fromkeys(name_pairs(value, "old=new")))
    require_distinct(each.old for each in found)
    return found


def new_names(entries: Sequence[Rename], ports: Sequence[str]) -> dict[str, str]:
    """For each of the `ports` whose name changes, the new one. An entry with a port's own name wins over a pattern."""
    exact = {each.old: each.new for each in entries if each.old in ports}
    by_pattern: dict[str, str] = {}
    for entry in entries:
        if entry.old in exact:
            continue
        for old, new in _expanded(entry, ports).items():
            if old not in exact and by_pattern.setdefault(old, new) != new:
                raise UsageError(f"--rename: two patterns fit '{old}'\n  Give it an entry of its own.")
    names = exact | by_pattern
    _refuse_clashes(names, ports)
    return {old: new for old, new in names.items() if old != new}


def _expanded(entry: Rename, ports: Sequence[str]) -> dict[str, str]:
    """What the `*` matches in the old name takes the place of the `*` in the new one."""
    if not (fitting := matching(entry.old, ports)):
        raise UsageError(f"--rename: '{entry.old}' is no input or output.{did_you_mean(entry.old, ports)}")
    if entry.old.count("*") > 1:
        raise UsageError(f"--rename: the pattern '{entry.old}' can have only one *")
    start, _, end = entry.old.partition("*")
    return {old: entry.new.replace("*", old.removeprefix(start).removesuffix(end)) for old in fitting}


def _refuse_clashes(names: Mapping[str, str], ports: Sequence[str]) -> None:
    owners: dict[str, str] = {}
    for port in ports:
        name = names.get(port, port)
        if not name:
            raise UsageError(f"--rename would leave '{port}' without a name")
        if owners.setdefault(name, port) != port:
            raise UsageError(
                f"--rename would leave both '{owners[name]}' and '{port}' with the name '{name}'\n"
                "  Give each input and output a name of its own."
            )
