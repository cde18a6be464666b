"""Reading a config. It is a stored format: a file that opens today must always open, and mean the same."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from mo.errors import UsageError, did_you_mean

Value = TypeVar("Value")

_INCLUDE_KEYS = ("include_inputs_to_sub_graph", "include_outputs_to_sub_graph")
_KEYS = ("id", "match_kind", "custom_attributes", "op", "instances", "inputs", "outputs", *_INCLUDE_KEYS)
_KINDS = ("general", "points", "scope")
_JSON_TYPES = {dict: "an object", list: "a list", str: "a string", bool: "true or false", int: "a whole number"}


@dataclass(frozen=True)
class NodePort:
    node: str  # a regular expression
    port: int


@dataclass(frozen=True)
class Points:
    starts: list[str]
    ends: list[str]
    includes_starts: bool
    includes_ends: bool


@dataclass(frozen=True)
class Entry:
    label: str  # how messages name it
    id: str
    attributes: dict[str, Any]
    op: str | None
    instances: Sequence[Points | str | None]  # one for each match: points, a scope, or None for the whole graph
    inputs: list[list[NodePort]] | None
    outputs: list[NodePort] | None


def read_config(path: Path) -> list[Entry]:
    try:
        return [_entry(raw, path, number) for number, raw in enumerate(_load(path), 1)]
    except UsageError as error:
        raise UsageError(f"--transformations_config {path}: {error}") from None


def _load(path: Path) -> list[Any]:
    try:
        document = json.loads(path.read_bytes(), object_pairs_hook=_without_duplicate_keys)
        json.dumps(document, ensure_ascii=False).encode()  # an escape can spell half a character
    except OSError as error:
        beside = [each.name for each in path.parent.glob("*.json") if each != path]
        raise UsageError(f"it cannot be read: {error.strerror}.{did_you_mean(path.name, beside)}") from None
    except json.JSONDecodeError as error:
        raise UsageError(
            f"it is not JSON at line {error.lineno}, column {error.colno}: {error.msg}\n"
            '  JSON has no comments and no comma before a closing bracket. Strings take " and a backslash is \\\\.'
        ) from None
    except UnicodeError:
        raise UsageError("it is not Unicode text\n  Save it as UTF-8.") from None
    except (RecursionError, ValueError):
        raise UsageError("it is nested too deeply, or holds too long a number") from None
    if isinstance(document, dict):
        raise UsageError("it must hold a list of entries\n  Put [ and ] around the object.")
    return _typed(document, list, "the file")


def _without_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise UsageError(f"one object has the key '{key}' {count} times\n  Keep one.")
    return dict(pairs)


def _entry(raw: Any, path: Path, number: int) -> Entry:
    name = raw.get("id") if isinstance(raw, dict) else None
    label = f"entry {number} ('{name}')" if isinstance(name, str) else f"entry {number}"
    try:
        _check_keys(raw, "it", _KEYS, required=("id", "match_kind"))
        inputs, outputs = (raw.get(key) and _typed(raw[key], list, f"'{key}'") for key in ("inputs", "outputs"))
        return Entry(
            label=f"--transformations_config {path}: {label}",
            id=_non_empty(raw["id"], str, "'id'"),
            attributes=_typed(raw.get("custom_attributes", {}), dict, "'custom_attributes'"),
            op=_non_empty(raw["op"], str, "'op'") if "op" in raw else None,
            instances=_instances(raw),
            inputs=[_readers(each) for each in inputs] if inputs else None,
            outputs=[_node_port(each, "each of 'outputs'") for each in outputs] if outputs else None,
        )
    except UsageError as error:
        raise UsageError(f"{label}: {error}") from None


def _instances(raw: dict[str, Any]) -> Sequence[Points | str | None]:
    kind = _typed(raw["match_kind"], str, "'match_kind'")
    if kind not in _KINDS:
        raise UsageError(f"there is no match_kind '{kind}'.{did_you_mean(kind, _KINDS)}")
    includes = [_typed(raw.get(key, True), bool, f"'{key}'") for key in _INCLUDE_KEYS]
    if kind == "general":
        for key in filter(raw.get, ("op", "instances", "inputs", "outputs")):
            raise UsageError(f"a 'general' entry matches nothing, so it takes no '{key}'\n  Use 'points' or 'scope'.")
        return [None]
    if "instances" not in raw:
        raise UsageError("it lacks the key 'instances'")
    if kind == "scope":
        return [_expression(each, "a scope") for each in _non_empty(raw["instances"], list, "'instances' of a scope")]
    keys = ("start_points", "end_points")
    _check_keys(raw["instances"], "'instances'", keys, required=keys)
    listed = ((key, _non_empty(raw["instances"][key], list, f"'{key}'")) for key in keys)
    starts, ends = ([_non_empty(x, str, f"each of '{key}'") for x in points] for key, points in listed)
    return [Points(starts, ends, *includes)]


def _readers(raw: Any) -> list[NodePort]:
    return [_node_port(each, "each reader in 'inputs'") for each in _non_empty(raw, list, "each of 'inputs'")]


def _node_port(raw: Any, what: str) -> NodePort:
    _check_keys(raw, what, ("node", "port"), required=("node", "port"))
    return NodePort(_expression(raw["node"], "'node'"), _typed(raw["port"], int, "'port'"))


def _check_keys(raw: Any, what: str, known: Collection[str], required: Collection[str]) -> None:
    for key in _typed(raw, dict, what):
        if key not in known:
            hint = did_you_mean(key, known) or f" The keys are {', '.join(known)}."
            raise UsageError(f"{what} has the unknown key '{key}'.{hint}")
    for key in required:
        if key not in raw:
            raise UsageError(f"{what} lacks the key '{key}'")


def _typed(value: Any, kind: type[Value], what: str) -> Value:
    if type(value) is not kind:
        raise UsageError(f"{what} must be {_JSON_TYPES[kind]}, not {json.dumps(value):.60}")
    return value


def _non_empty(value: Any, kind: type[Value], what: str) -> Value:
    if not _typed(value, kind, what):
        raise UsageError(f"{what} must not be empty")
    return value


def _expression(value: Any, what: str) -> str:
    try:
        re.compile(f"(?:{re.compile(_non_empty(value, str, what)).pattern})")  # it will be joined to another
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(f"{what} is a regular expression, and '{value}' is not one: {error}") from None
    return value
