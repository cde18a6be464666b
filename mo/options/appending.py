"""The grammar of `--append`: `head.onnx`, or `head.onnx(output->input,...)`."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mo.options.lists import name_pairs, require_distinct
from mo.options.spelling import as_set, file_or_object

if TYPE_CHECKING:
    import onnx

_FORM = "head.onnx(output->input)"


@dataclass(frozen=True)
class Appended:
    model: Path | onnx.ModelProto
    connections: tuple[tuple[str, str], ...] = ()  # each a port of what comes before, and the input that it feeds

    def __str__(self) -> str:
        pairs = as_set(f"{port}->{name}" for port, name in self.connections)
        return file_or_object(self.model) + (f"({pairs})" if pairs else "")

    @property
    def label(self) -> str:
        """For messages."""
        return f"'{self.model}'" if isinstance(self.model, Path) else "the appended model"


def appended(value: Any) -> tuple[Appended, ...]:
    """One model or a list. From Python each may also be a ModelProto, or a pair of a model and its connections."""
    is_list = isinstance(value, list | tuple) and not _is_pair(value)
    return tuple(map(_entry, value if is_list else [value]))


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], dict | list)


def _entry(value: Any) -> Appended:
    import onnx  # which --help does not wait for

    model, pairs = value if _is_pair(value) else (value, ())
    if isinstance(model, str) and model.rstrip().endswith(")"):
        model, pairs = _split_connections(model.rstrip())
    if not isinstance(model, str | os.PathLike | onnx.ModelProto) or model == "":
        raise ValueError(f"expected a model, as in head.onnx or {_FORM}")
    connections = tuple(name_pairs(pairs, _FORM))
    require_distinct(name for _, name in connections)
    return Appended(model if isinstance(model, onnx.ModelProto) else Path(model), connections)


def _split_connections(text: str) -> tuple[str, str]:
    """At the bracket that pairs with the last, since paths and the names of ports may have brackets too."""
    for at in reversed(range(len(text))):
        if text[at] == "(" and text.count("(", at) == text.count(")", at):
            return text[:at].rstrip(), text[at + 1 : -1]
    raise ValueError("its brackets do not pair up")
