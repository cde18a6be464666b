"""Whether a use fits what a release's bindings declare."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

ANY = "?"
# What the bindings convert by themselves, by the Python type that is passed.
_CONVERTED = {
    "int": "int|Int|Index|float|Float",
    "bool": "bool|int|Int",
    "float": "float|Float",
    "tuple": "Dims|Permutation|Sequence|[lL]ist",
    "list": "Dims|Permutation|Sequence|[lL]ist",
    "ndarray": "Weights|ndarray|[bB]uffer",
    "NoneType": "",
}


class Use(NamedTuple):
    owner: str  # a class, or "" for the module
    member: str
    arguments: tuple[str, ...] | None = None  # the types in a call, or the one that is assigned; None if it is read


def faults(uses: Iterable[Use], api: dict[str, Any]) -> Iterator[str]:
    for use in uses:
        name, declared = f"{use.owner}.{use.member}".strip("."), api["members"].get(use.owner, {}).get(use.member)
        if declared is None:
            yield f"{name} does not exist"
        elif use.arguments is not None and declared == "(read-only)":
            yield f"{name} cannot be set"
        elif use.arguments is not None:
            fitting = [_fits(use.arguments, each) for each in _overloads(declared)]
            if fitting and not any(fitting):
                yield f"{name} does not take ({', '.join(use.arguments)})"


def _overloads(docstring: str) -> Iterator[list[str]]:
    """The parameters of each signature, without `self`."""
    for found in re.findall(r"^(?:\d+\. )?\w*\((.*)\) -> .*$", docstring, re.MULTILINE):
        if not found.startswith("*args"):
            parameters = re.split(r", (?=\w+: )", found) if found else []
            is_bound = found.startswith("self") or docstring.startswith("(")  # a setter has no name
            yield parameters[1:] if is_bound else parameters


def _fits(arguments: tuple[str, ...], parameters: list[str]) -> bool:
    if not sum(" = " not in each for each in parameters) <= len(arguments) <= len(parameters):
        return False
    wanted = (each.partition(": ")[2].partition(" = ")[0] for each in parameters)
    pairs = zip(arguments, wanted, strict=False)
    return all(given == ANY or re.search(_CONVERTED.get(given, rf"\b{given}\b"), kind) for given, kind in pairs)
