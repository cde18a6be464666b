"""What the graph does with each input, which says what values suit it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from mo.graph import Data, Graph, Op, dtypes
from mo.ops.record import Trait, has_trait, record_of

_MIXING = {"Concat", "Where", "Add", "Sub", "Max", "Min", "Abs", "Clip"}  # results stay near their operands
_GATHERS = {"Gather", "GatherElements", "ScatterElements"}


@dataclass
class Role:
    table: float = math.inf  # the length of the shortest axis that it indexes
    is_index: bool = False
    is_mask: bool = False
    sets_sizes: bool = False  # large or negative values would be refused, or fill the memory
    landmarks: list[float] = field(default_factory=list)  # values on both sides of the constants it is compared with


def find_roles(graph: Graph) -> dict[Data, Role]:
    sizing = _setting_sizes(graph)
    roles = {data: Role(is_mask="mask" in data.name.lower(), sets_sizes=data in sizing) for data in graph.inputs}
    for data, role in roles.items():
        copies, seen = [data], {data}
        for copy in copies:
            for op in copy.users:
                _note_use(role, op, copy)
                is_integer = copy.dtype is not None and copy.dtype.is_integer
                if ((has_trait(op, Trait.MOVES_DATA) or op.type == "Cast") and op.inputs[0] is copy) or (
                    op.type in _MIXING and is_integer
                ):
                    copies += [result for result in op.outputs if result not in seen]
                    seen.update(op.outputs)
    return roles


def _note_use(role: Role, op: Op, data: Data) -> None:
    if op.type in {*_GATHERS, "GatherND", "ScatterND"} and op.inputs[1] is data:
        role.is_index, shape = True, op.inputs[0].shape or ()
        for size in [shape[op["axis"]]] if op.type in _GATHERS and shape else shape:
            role.table = min(role.table, size if isinstance(size, int) else math.inf)
    elif op.type == "OneHot" and op.inputs[0] is data:
        role.is_index, role.table = True, min(role.table, op.inputs[1].uniform_value or math.inf)
    elif op.type == "Cast" and op.output.dtype is dtypes.BOOL:
        role.landmarks += [1, 0]
    elif has_trait(op, Trait.COMPARISON):
        for value in (x.uniform_value for x in op.inputs):
            if value is not None and abs(value) < 2**31:
                role.landmarks += [value, value + 1, value - 1] if op.type == "Equal" else [value + 1, value - 1, value]


def _setting_sizes(graph: Graph) -> set[Data]:
    """The tensors whose values, and not merely whose shapes, decide the size of another or the length of a loop."""
    pending: list[Data] = []
    for op in graph.walk():
        pending += filter(None, map(op.input, [0] if op.type == "Loop" else record_of(op).size_operands))
    found: set[Data] = set()
    while pending:
        if (data := pending.pop()) not in found:
            found.add(data)
            if data.producer is not None and not has_trait(data.producer, Trait.READS_SHAPE):
                pending += data.producer.inputs
    return found
