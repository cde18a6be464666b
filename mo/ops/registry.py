"""Functions by op type, for a job that has its own home: opset history, lowering, conversion to layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from mo.graph import Op
from mo.ops.record import record_of

Entry = TypeVar("Entry", bound=Callable[..., Any])


class Registry(Generic[Entry]):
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
        return getattr(record_of(op), self.aspect, None) or self.built_in.get(op.type)
