"""A table from op types to the functions that describe one aspect of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from mo.graph import Op

Entry = TypeVar("Entry", bound=Callable[..., Any])


class OpTable(Generic[Entry]):
    """Built-in entries are added by decorating. An extension's live on the model, so they last for one compile."""

    def __init__(self, aspect: str) -> None:
        self.aspect = aspect  # the attribute under which an extension's op definition has its entry
        self.built_in: dict[str, Entry] = {}

    def __call__(self, *op_types: str) -> Callable[[Entry], Entry]:
        def add(entry: Entry) -> Entry:
            for op_type in op_types:
                assert op_type not in self.built_in, f"{op_type} has two entries for {self.aspect}"
                self.built_in[op_type] = entry
            return entry

        return add

    def find(self, op: Op) -> Entry | None:
        return getattr(op.graph.model.definitions.get(op.type), self.aspect, None) or self.built_in.get(op.type)
