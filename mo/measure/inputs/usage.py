"""What a graph does with each input, which says what values are valid for it and which are worth trying."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace

import numpy as np

from mo.graph import Data, Dim, Graph, Op, dtypes
from mo.measure.inputs.integer_limits import integer_limits, is_only_widened, subtracted_from_each_other
from mo.ops.operands import Unknown
from mo.ops.record import Trait, has_trait, record_of
from mo.transform.input_roles import InputRole, InputRoles
from mo.transform.input_uses import constant_values
from mo.transform.interface import fed_inputs

_OFFSETS = {"Add", "Sub", "Abs"}  # on integers, results stay near their operands
_AFFINE = {"Add", "Sub", "Mul", "Div"}  # with a constant
_GUARDS = {"Where", "Clip", "Min"}
_MAX_CONSTANT_SIZE = 64  # elements in a constant that is a bound or a setting, and no weight
_MAX_BOUNDARIES = 256
_MAX_TRIP_COUNT = 256
_MAX_CHANNELS = 4  # different numbers in a scale or an offset that boundaries are carried through
_SIXTEEN_BITS = (dtypes.FLOAT16, dtypes.BFLOAT16)


@dataclass
class Usage:
    index_ranges: set[tuple[Dim, Dim]] = field(default_factory=set)  # valid ones, for each op that it indexes
    boundaries: set[float] = field(default_factory=set)  # the constants that it is compared with, or bounded by
    is_index: bool = False  # or a length, perhaps of a range that is unknown
    is_guarded_index: bool = False  # it is clamped, replaced or wrapped on its way, so it may be out of range
    starts_slice_in_body: bool = False  # an engine takes such a start to lie within its axis, and mo warns of that
    sets_sizes: bool = False  # large or negative values would be refused, or fill the memory
    is_divisor: bool = False  # an integer division by zero can kill the process
    is_16_bit: bool = False  # it reaches arithmetic in 16 bits
    is_only_widened: bool = False  # the source only casts it to a larger type, so none of its values overflows
    downscale: float = 1  # what constants divide it by before anything else is computed from it
    trip_count: int = 0  # as a Loop's trip count, the value that takes the counter past every boundary

    def merge(self, other: Usage) -> None:
        """Add the usage of a tensor that this one's values flow into."""
        self.index_ranges |= other.index_ranges
        self.is_index |= other.is_index
        self.starts_slice_in_body |= other.starts_slice_in_body
        self.sets_sizes |= other.sets_sizes
        self.is_divisor |= other.is_divisor
        self.merge_constants(other)

    def merge_constants(self, other: Usage) -> None:
        """Add only what says which values are worth trying, and not which are valid."""
        if len(self.boundaries) < _MAX_BOUNDARIES:
            self.boundaries |= other.boundaries
        self.is_16_bit |= other.is_16_bit
        self.is_only_widened |= other.is_only_widened
        self.is_guarded_index |= other.is_guarded_index
        self.downscale, self.trip_count = max(self.downscale, other.downscale), max(self.trip_count, other.trip_count)

    def with_range_of(self, source: Usage) -> Usage:
        """This usage in a result, with the valid range that the source has. Its own ends become boundaries to pass."""
        own, theirs = _fixed_ranges(self), _fixed_ranges(source)
        if own == theirs or ((source.is_index or source.starts_slice_in_body) and not theirs):
            return self
        # A range that follows from the inputs' sizes is in each model's own symbols, so only the result's can be used.
        ranges = theirs | (self.index_ranges - own)
        ends = {high for _, high in own if isinstance(high, int)}
        return replace(self, is_index=bool(ranges), index_ranges=ranges, boundaries=self.boundaries | ends)

    def with_indexing_of(self, source: Usage) -> Usage:
        """This usage in a result, as an index if only the source has it as one. A wrong rule may drop a lookup."""
        if self.is_index or not source.is_index:
            return self
        return replace(self, is_index=True, index_ranges=source.index_ranges)


def _fixed_ranges(usage: Usage) -> set[tuple[Dim, Dim]]:
    return {ends for ends in usage.index_ranges if all(isinstance(end, int) for end in ends)}


@dataclass(frozen=True)
class BoundaryValues:
    """What the source shows of its inputs. It is recorded before compiling, as a wrong rule may remove the evidence."""

    by_input: Mapping[str, Usage] = field(default_factory=dict)
    magnitudes: Set[float] = frozenset()
    integer_limits: Mapping[str, float] = field(default_factory=dict)  # of the integers that are no index or mask
    roles: Mapping[str, InputRole] = field(default_factory=dict)
    timestamps: Set[str] = frozenset()  # the inputs that may all be large, if they are near each other
    thresholds: Set[float] = frozenset()

    @staticmethod
    def of(graph: Graph, keeps_float64: bool = False) -> BoundaryValues:
        """With `keeps_float64`, no flag or target allows the result to compute that type in a narrower one."""
        usages, input_roles = find_usages(graph), InputRoles(graph)
        roles = {data.name: input_roles.role(data.name) for data in graph.inputs}
        integers = [data.name for data in graph.inputs if _is_integer(data)]
        plain = [name for name in integers if roles[name] is not InputRole.MASK and not usages[name].is_index]
        limits = integer_limits(graph) if plain else {}
        limits = {name: limits[name] for name in plain}
        doubles = [data.name for data in graph.inputs if data.dtype is dtypes.FLOAT64 and keeps_float64]
        timestamps = subtracted_from_each_other(graph, plain) | subtracted_from_each_other(graph, doubles)
        for data in graph.inputs:  # not in `find_usages`, as a result that widens says nothing of the source
            usages[data.name].is_only_widened = data.name in limits and is_only_widened(data)
        return BoundaryValues(usages, constant_magnitudes(graph), limits, roles, timestamps, float_thresholds(graph))

    def masks_among(self, result: Graph, result_roles: InputRoles) -> set[str]:
        """The result's inputs that are attention masks. The result counts only where the source shows no role."""
        masks = set()
        for data in fed_inputs(result):
            role = self.roles.get(data.name, InputRole.OTHER)
            if role is InputRole.OTHER:  # folding and inlining may have exposed it
                role = result_roles.role(data.name)
            if role is InputRole.MASK:
                masks.add(data.name)
        return masks


def find_usages(graph: Graph) -> dict[str, Usage]:
    """By input. One walk from the outputs back finds them all, and it needs no inference."""
    usages: defaultdict[Data, Usage] = defaultdict(Usage)
    _propagate_backward(graph, usages)
    return {data.name: usages[data] for data in graph.inputs}


def _propagate_backward(graph: Graph, usages: defaultdict[Data, Usage]) -> None:
    for op in reversed(list(graph.ops)):
        results = [usages[data] for data in op.outputs if data in usages]
        if any(usage.is_16_bit for usage in results) or _has_16_bit_tensors(op):
            _mark_16_bit(op, usages)
        for body in op.bodies:
            _propagate_through_body(op, body, usages)
        if op.type in _AFFINE and _invert_affine(op, usages[op.output], usages):
            results = [replace(usages[op.output], boundaries=set())]
        for data in _forwarded_operands(op):
            for usage in results:
                _merge_into(data, usage, usages)
                usages[data].is_guarded_index |= usage.is_index and _may_wrap_or_guard(op)
        if any(usage.sets_sizes for usage in results) and not has_trait(op, Trait.READS_SHAPE):
            for data in op.inputs:
                usages[data].sets_sizes = True
        _record_direct_uses(op, usages)


def _may_wrap_or_guard(op: Op) -> bool:
    """A Sub does where it takes a remainder, as in `id - id / n * n`."""
    return op.type in _GUARDS or (op.type == "Sub" and op.inputs[1].made_by("Mul") is not None)


def _mark_16_bit(op: Op, usages: defaultdict[Data, Usage]) -> None:
    for reader in (op, *(inner for body in op.bodies for inner in body.walk())):
        if not has_trait(reader, Trait.READS_SHAPE):
            for data in reader.inputs:
                usages[data].is_16_bit = True


def _propagate_through_body(op: Op, body: Graph, usages: defaultdict[Data, Usage]) -> None:
    # A Loop's body gives its condition first, and takes its iteration counter first.
    skipped = 1 if op.type == "Loop" else 0
    for output, data in zip(body.outputs[skipped:], op.outputs, strict=False):
        usages[output.data].merge(usages[data])
    _propagate_backward(body, usages)
    for outer, inner in zip(op.inputs[skipped:], body.inputs[skipped:], strict=False):
        usages[outer].merge(usages[inner])
    if op.type == "Loop" and body.inputs and (count := op.input(0)):
        usages[count].merge(_trip_count_usage(usages[body.inputs[0]]))


def _merge_into(data: Data, usage: Usage, usages: defaultdict[Data, Usage]) -> None:
    usages[data].merge(usage)
    if usage.downscale > 1 and sum(not has_trait(op, Trait.READS_SHAPE) for op in data.users) > 1:
        usages[data].downscale = 1  # another reader gets it at its full size


def _has_16_bit_tensors(op: Op) -> bool:
    if any(data.dtype in _SIXTEEN_BITS for data in (*op.inputs, *op.outputs)):
        return True
    return any(_has_16_bit_tensors(inner) for body in op.bodies for inner in body.ops)


def _trip_count_usage(counter: Usage) -> Usage:
    """A loop's counter reaches a boundary only if the trip count is one more."""
    counts = {int(x) + 1 for x in counter.boundaries if 0 <= x < _MAX_TRIP_COUNT}
    return Usage(boundaries=set(counts), trip_count=max(counts, default=-1) + 1)


def _invert_affine(op: Op, result: Usage, usages: defaultdict[Data, Usage]) -> bool:
    """Solve `x * scale + offset` for each boundary of the result. False if the op is not of that form."""
    if not result.boundaries and result.downscale == 1 and op.type in ("Add", "Sub"):
        return False
    variable, constants = 0, constant_values(op.inputs[1], _MAX_CONSTANT_SIZE)
    if not constants and op.type != "Div":
        variable, constants = 1, constant_values(op.inputs[0], _MAX_CONSTANT_SIZE)
    if not constants:
        return False
    lines = _scales_and_offsets(op.type, variable, constants)
    operand = Usage(downscale=min((result.downscale / abs(scale) for scale, _ in lines), default=1))
    if len(lines) <= _MAX_CHANNELS:
        solved = {(x - offset) / scale for x in result.boundaries for scale, offset in lines}
        operand.boundaries = {round(x) if _is_integer(op.output) else x for x in solved if np.isfinite(x)}
    _merge_into(op.inputs[variable], operand, usages)
    return True


def _scales_and_offsets(op_type: str, variable: int, constants: list[float]) -> list[tuple[float, float]]:
    """The op as `x * scale + offset`, for each value of its constant. `variable` is the position of x."""
    if op_type == "Mul":
        return [(c, 0) for c in constants if c]
    if op_type == "Div":
        return [(1 / c, 0) for c in constants if c]
    if op_type == "Add":
        return [(1, c) for c in constants]
    return [(1, -c) if variable == 0 else (-1, c) for c in constants]


def _forwarded_operands(op: Op) -> Iterable[Data]:
    """The operands whose values turn up in the result."""
    if op.type == "Where":
        return op.inputs[1:]
    if op.type in ("Concat", "Max", "Min") or (op.type in _OFFSETS and _is_integer(op.output)):
        return op.inputs
    if has_trait(op, Trait.MOVES_DATA | Trait.SELECTS) or op.type in ("Cast", "CastLike", "Identity"):
        return op.inputs[:1]
    return ()


def _record_direct_uses(op: Op, usages: defaultdict[Data, Usage]) -> None:
    record = record_of(op)
    size_operands = [0] if op.type == "Loop" else record.size_operands
    for data in filter(None, map(op.input, size_operands)):
        usages[data].sets_sizes = True
    for index, valid in record.index_operands.items():
        if operand := op.input(index):
            usages[operand].is_index = True
            with contextlib.suppress(Unknown):
                usages[operand].index_ranges.add(valid(op))
    if op.type == "Slice" and op.graph.owner is not None:
        usages[op.inputs[1]].starts_slice_in_body = True
    if op.type in ("Div", "Mod") and _is_integer(op.output):
        usages[op.inputs[1]].is_divisor = True
    elif op.type == "Cast" and op.output.dtype is dtypes.BOOL:
        usages[op.inputs[0]].boundaries.add(0)
    elif bounds := _boundaries_of(op):
        for data in op.inputs:
            usages[data].boundaries.update(bounds)


def _is_integer(data: Data) -> bool:
    return data.dtype is not None and data.dtype.is_integer


def _boundaries_of(op: Op) -> list[float]:
    """The constants at which the op changes its behaviour."""
    if has_trait(op, Trait.UNARY):
        return [sign * x for x in op.attrs.values() if isinstance(x, float) and np.isfinite(x) for sign in (1, -1)]
    if has_trait(op, Trait.ELEMENTWISE) and has_trait(op, Trait.COMPARISON | Trait.SELECTS) and op.type != "Where":
        max_size = _MAX_BOUNDARIES if op.type == "Equal" else _MAX_CONSTANT_SIZE  # the keys of a one-hot encoding
        return [x for data in op.inputs for x in constant_values(data, max_size)]
    return []


def float_thresholds(graph: Graph) -> set[float]:
    """The absolute value of every float that some tensor is compared with or clipped at."""
    return {abs(x) for op in graph.walk() for x in _boundaries_of(op) if isinstance(x, float)}


def constant_magnitudes(graph: Graph) -> set[float]:
    """The absolute value of every boundary in the graph, and of every single number that it computes with."""
    found: set[float] = set()
    for op in graph.walk():
        found.update(_boundaries_of(op))
        if has_trait(op, Trait.ELEMENTWISE):
            found.update(x for data in op.inputs for x in constant_values(data, max_size=1))
    return set(map(abs, found))
