"""What a graph does with each input, which says what values suit it and which might trouble it."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace

import numpy as np

from mo.graph import Data, Dim, Graph, Op, dtypes
from mo.measure.inputs.headroom import headroom
from mo.ops.operands import Unknown
from mo.ops.record import Trait, has_trait, record_of

_SHIFTING = {"Add", "Sub", "Abs"}  # on integers, results stay near their operands
_AFFINE = {"Add", "Sub", "Mul", "Div"}  # with a constant
_FEW = 64  # elements in a constant that is a bound or a setting, and no weight
_MOST_LANDMARKS, _MOST_TRIPS = 256, 256
_CHANNELS = 4  # different numbers in a scale or an offset that landmarks are carried through
_SIXTEEN_BITS = (dtypes.FLOAT16, dtypes.BFLOAT16)


@dataclass
class Usage:
    ranges: set[tuple[Dim, Dim]] = field(default_factory=set)  # the least and the greatest for each op that it indexes
    landmarks: set[float] = field(default_factory=set)  # the constants that it is compared with, or bounded by
    is_index: bool = False  # or a length, perhaps of a range that is unknown
    sets_sizes: bool = False  # large or negative values would be refused, or fill the memory
    divides: bool = False  # an integer division by zero can kill the process
    is_reduced: bool = False  # it reaches arithmetic in sixteen bits
    shrinkage: float = 1  # what constants divide it by before anything else is computed from it
    trips: int = 0  # as a count of trips, it takes so many to pass every landmark of the loop's counter

    def take_on(self, other: Usage) -> None:
        """Its values become those of a tensor with the `other` usage."""
        self.ranges |= other.ranges
        self.is_index |= other.is_index
        self.sets_sizes |= other.sets_sizes
        self.divides |= other.divides
        self.take_on_constants(other)

    def take_on_constants(self, other: Usage) -> None:
        """What says which values are telling, and not which are valid."""
        if len(self.landmarks) < _MOST_LANDMARKS:
            self.landmarks |= other.landmarks
        self.is_reduced |= other.is_reduced
        self.shrinkage, self.trips = max(self.shrinkage, other.shrinkage), max(self.trips, other.trips)


@dataclass(frozen=True)
class BoundaryValues:
    """The constants of a source. A wrong rule may drop the very one at which it is wrong, so they are noted first."""

    by_input: Mapping[str, Usage] = field(default_factory=dict)
    magnitudes: Set[float] = frozenset()
    headroom: Mapping[str, float] = field(default_factory=dict)  # of the integers that index and size nothing

    @staticmethod
    def of(graph: Graph) -> BoundaryValues:
        usages = find_usages(graph)
        plain = [x.name for x in graph.inputs if _is_integer(x) and not is_mask(x) and not usages[x.name].is_index]
        room = headroom(graph) if plain else {}
        return BoundaryValues(usages, magnitudes(graph), {name: room[name] for name in plain})


def is_mask(data: Data) -> bool:
    return "mask" in data.name.lower()


def find_usages(graph: Graph) -> dict[str, Usage]:
    """By input. One walk from the outputs back finds them all, and it needs no inference."""
    usages: defaultdict[Data, Usage] = defaultdict(Usage)
    _walk_back(graph, usages)
    return {data.name: usages[data] for data in graph.inputs}


def _walk_back(graph: Graph, usages: defaultdict[Data, Usage]) -> None:
    for op in reversed(list(graph.ops)):
        results = [usages[data] for data in op.outputs if data in usages]
        if any(usage.is_reduced for usage in results) or _has_sixteen_bits(op):
            for each in (op, *(inner for body in op.bodies for inner in body.walk())):
                for data in () if has_trait(each, Trait.READS_SHAPE) else each.inputs:
                    usages[data].is_reduced = True
        for body in op.bodies:
            for end, data in zip(body.outputs[op.type == "Loop" :], op.outputs, strict=False):
                usages[end.data].take_on(usages[data])
            _walk_back(body, usages)
            for outer, inner in list(zip(op.inputs, body.inputs, strict=False))[op.type == "Loop" :]:
                usages[outer].take_on(usages[inner])
            if op.type == "Loop" and body.inputs and (count := op.input(0)):
                usages[count].take_on(_as_count(usages[body.inputs[0]]))
        if op.type in _AFFINE and _carry_back(op, usages[op.output], usages):
            results = [replace(usages[op.output], landmarks=set())]
        for data in _passed_on(op):
            for usage in results:
                _pass_to(data, usage, usages)
        if any(usage.sets_sizes for usage in results) and not has_trait(op, Trait.READS_SHAPE):
            for data in op.inputs:
                usages[data].sets_sizes = True
        _note_uses(op, usages)


def _pass_to(data: Data, usage: Usage, usages: defaultdict[Data, Usage]) -> None:
    usages[data].take_on(usage)
    if usage.shrinkage > 1 and sum(not has_trait(op, Trait.READS_SHAPE) for op in data.users) > 1:
        usages[data].shrinkage = 1  # another reader gets it at its full size


def _has_sixteen_bits(op: Op) -> bool:
    if any(data.dtype in _SIXTEEN_BITS for data in (*op.inputs, *op.outputs)):
        return True
    return any(_has_sixteen_bits(inner) for body in op.bodies for inner in body.ops)


def _as_count(counter: Usage) -> Usage:
    """A counter gets to a landmark in one trip more."""
    counts = {int(x) + 1 for x in counter.landmarks if 0 <= x < _MOST_TRIPS}
    return Usage(landmarks=set(counts), trips=max(counts, default=-1) + 1)


def _carry_back(op: Op, result: Usage, usages: defaultdict[Data, Usage]) -> bool:
    """Solve `x * scale + offset` for each landmark of the result. False if the op is not of that form."""
    if not result.landmarks and result.shrinkage == 1 and op.type in ("Add", "Sub"):
        return False
    is_first = not (constants := _numbers(op.inputs[1]))
    if is_first and (op.type == "Div" or not (constants := _numbers(op.inputs[0]))):
        return False
    if op.type in ("Mul", "Div"):
        lines = [(c if op.type == "Mul" else 1 / c, 0.0) for c in constants if c]
    else:
        lines = [(1, c) if op.type == "Add" else (-1, c) if is_first else (1, -c) for c in constants]
    before = Usage(shrinkage=min((result.shrinkage / abs(scale) for scale, _ in lines), default=1))
    if len(lines) <= _CHANNELS:
        solved = {(x - offset) / scale for x in result.landmarks for scale, offset in lines}
        before.landmarks = {round(x) if _is_integer(op.output) else x for x in solved if np.isfinite(x)}
    _pass_to(op.inputs[is_first], before, usages)
    return True


def _passed_on(op: Op) -> Iterable[Data]:
    """The operands whose values turn up in the result."""
    if op.type == "Where":
        return op.inputs[1:]
    if op.type in ("Concat", "Max", "Min") or (op.type in _SHIFTING and _is_integer(op.output)):
        return op.inputs
    return op.inputs[: has_trait(op, Trait.MOVES_DATA | Trait.SELECTS) or op.type in ("Cast", "CastLike", "Identity")]


def _note_uses(op: Op, usages: defaultdict[Data, Usage]) -> None:
    record = record_of(op)
    for data in filter(None, map(op.input, [0] if op.type == "Loop" else record.size_operands)):
        usages[data].sets_sizes = True
    for index, valid in record.index_operands.items():
        if operand := op.input(index):
            usages[operand].is_index = True
            with contextlib.suppress(Unknown):
                usages[operand].ranges.add(valid(op))
    if op.type in ("Div", "Mod") and _is_integer(op.output):
        usages[op.inputs[1]].divides = True
    elif op.type == "Cast" and op.output.dtype is dtypes.BOOL:
        usages[op.inputs[0]].landmarks.add(0)
    elif bounds := _bounds_in(op):
        for data in op.inputs:
            usages[data].landmarks.update(bounds)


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
