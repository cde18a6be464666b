"""What a graph does with each input, which says what values suit it and which might trouble it."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field

import numpy as np

from mo.graph import Data, Dim, Graph, Op, dtypes
from mo.ops.operands import Unknown
from mo.ops.record import Trait, has_trait, record_of

_SHIFTING = {"Add", "Sub", "Abs"}  # on integers, results stay near their operands
_FEW = 64  # elements in a constant that is a bound or a setting, and no weight
_MOST_LANDMARKS = 256


@dataclass
class Role:
    ranges: set[tuple[Dim, Dim]] = field(default_factory=set)  # the least and the greatest for each op that it indexes
    landmarks: set[float] = field(default_factory=set)  # the constants that it is compared with, or bounded by
    is_index: bool = False  # or a length, perhaps of a range that is unknown
    sets_sizes: bool = False  # large or negative values would be refused, or fill the memory
    divides: bool = False  # an integer division by zero can kill the process

    def take_on(self, other: Role) -> None:
        """Its values become those of a tensor with the `other` role."""
        self.ranges |= other.ranges
        if len(self.landmarks) < _MOST_LANDMARKS:
            self.landmarks |= other.landmarks
        self.is_index |= other.is_index
        self.sets_sizes |= other.sets_sizes
        self.divides |= other.divides


@dataclass(frozen=True)
class Landmarks:
    """The constants of a source. A wrong rule may drop the very one at which it is wrong, so they are noted first."""

    by_input: Mapping[str, set[float]] = field(default_factory=dict)
    magnitudes: Set[float] = frozenset()

    @staticmethod
    def of(graph: Graph) -> Landmarks:
        return Landmarks({name: role.landmarks for name, role in find_roles(graph).items()}, magnitudes(graph))


def find_roles(graph: Graph) -> dict[str, Role]:
    """By input. One walk from the outputs back finds them all, and it needs no inference."""
    roles: defaultdict[Data, Role] = defaultdict(Role)
    _walk_back(graph, roles)
    return {data.name: roles[data] for data in graph.inputs}


def _walk_back(graph: Graph, roles: defaultdict[Data, Role]) -> None:
    for op in reversed(list(graph.ops)):
        results = [roles[data] for data in op.outputs if data in roles]
        for body in op.bodies:
            for end, data in zip(body.outputs[op.type == "Loop" :], op.outputs, strict=False):
                roles[end.data].take_on(roles[data])
            _walk_back(body, roles)
            for outer, inner in list(zip(op.inputs, body.inputs, strict=False))[op.type == "Loop" :]:
                roles[outer].take_on(roles[inner])
        for data in _passed_on(op):
            for role in results:
                roles[data].take_on(role)
        if any(role.sets_sizes for role in results) and not has_trait(op, Trait.READS_SHAPE):
            for data in op.inputs:
                roles[data].sets_sizes = True
        _note_uses(op, roles)


def _passed_on(op: Op) -> Iterable[Data]:
    """The operands whose values turn up in the result."""
    if op.type == "Where":
        return op.inputs[1:]
    if op.type in ("Concat", "Max", "Min") or (op.type in _SHIFTING and _is_integer(op.output)):
        return op.inputs
    return op.inputs[: has_trait(op, Trait.MOVES_DATA | Trait.SELECTS) or op.type in ("Cast", "CastLike", "Identity")]


def _note_uses(op: Op, roles: defaultdict[Data, Role]) -> None:
    record = record_of(op)
    for data in filter(None, map(op.input, [0] if op.type == "Loop" else record.size_operands)):
        roles[data].sets_sizes = True
    for index, valid in record.index_operands.items():
        if operand := op.input(index):
            roles[operand].is_index = True
            with contextlib.suppress(Unknown):
                roles[operand].ranges.add(valid(op))
    if op.type in ("Div", "Mod") and _is_integer(op.output):
        roles[op.inputs[1]].divides = True
    elif op.type == "Cast" and op.output.dtype is dtypes.BOOL:
        roles[op.inputs[0]].landmarks.add(0)
    elif bounds := _bounds_in(op):
        for data in op.inputs:
            roles[data].landmarks.update(bounds)


def _is_integer(data: Data) -> bool:
    return data.dtype is not None and data.dtype.is_integer


def _bounds_in(op: Op) -> list[float]:
    """The constants at which the op changes its behaviour."""
    if has_trait(op, Trait.UNARY):
        return [sign * x for x in op.attrs.values() if isinstance(x, float) and np.isfinite(x) for sign in (1, -1)]
    if has_trait(op, Trait.ELEMENTWISE) and has_trait(op, Trait.COMPARISON | Trait.SELECTS) and op.type != "Where":
        return [x for data in op.inputs for x in _numbers(data)]
    return []


def _numbers(data: Data, most: int = _FEW) -> list[float]:
    """Those of a small constant, which may have been cast or given another shape."""
    while (op := data.producer) and (has_trait(op, Trait.RESHAPE) or op.type in ("Cast", "CastLike", "Expand")):
        data = op.inputs[0]
    if data.tensor is None or data.tensor.size > most or not (data.tensor.dtype.is_float or _is_integer(data)):
        return []
    values = data.tensor.array.astype(np.float64) if data.tensor.dtype.is_float else data.tensor.array
    return [x for x in set(values.ravel().tolist()) if np.isfinite(x)]


def magnitudes(graph: Graph) -> set[float]:
    """Of every bound in the graph, and of every single number that it computes with."""
    found: set[float] = set()
    for op in graph.walk():
        found.update(_bounds_in(op))
        if has_trait(op, Trait.ELEMENTWISE):
            found.update(x for data in op.inputs for x in _numbers(data, 1))
    return set(map(abs, found))
