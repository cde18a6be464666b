"""A detached copy of an op, to be rewritten for another opset without touching the graph."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mo.graph import Data, Op


@dataclass(slots=True)
class DetachedOp:
    type: str
    inputs: list[Data | None]
    outputs: list[Data]
    attrs: dict[str, Any]

    @staticmethod
    def of(op: Op) -> DetachedOp:
        return DetachedOp(op.type, [data or None for data in op.inputs], list(op.outputs), dict(op.attrs))

    def input(self, index: int) -> Data | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def operand(self, index: int) -> Data:
        """An input that is not optional."""
        data = self.inputs[index]
        assert data is not None
        return data

    def set_input(self, index: int, data: Data | None) -> None:
        self.inputs += [None] * (index + 1 - len(self.inputs))
        self.inputs[index] = data

    def put_in_place_of(self, op: Op) -> Op:
        graph = op.graph
        if self.type == op.type:
            graph.set_inputs(op, self.inputs)
            for name in op.attrs | self.attrs:
                graph.set_attribute(op, name, self.attrs.get(name))
            return op
        bodies, op.bodies = op.bodies, ()  # they move to the new op, and must not go with the old one
        names = [data.name for data in op.outputs]
        new = graph.add_op(self.type, self.inputs, self.attrs, name=op.name, sources=op.sources, outputs=names)
        assert new.bodies == bodies
        new.extras = op.extras
        for before, after in zip(op.outputs, new.outputs, strict=True):
            after.port = before.port
            graph.replace_uses(before, after)
        graph.remove_unused([op])
        return new
