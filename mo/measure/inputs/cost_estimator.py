"""Estimate from the graph's shapes, without running it, whether some sizes fit and how much work they are."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from mo.graph import Dim, Graph, Model, Op, Shape, dims
from mo.measure.inputs.dim_constraints import Sizes
from mo.ops.record import Trait, has_trait

# Work is counted in units of roughly a nanosecond on one core. No clock is read, so every run makes the same choices.
MILLISECOND = 1e6
_PER_PORT = 1e5
_PER_OP = 2e4
_PER_ELEMENT = 2
_PER_WEIGHT = 0.5
_PER_MULTIPLY_ADD = 0.04
_PER_INPUT_ELEMENT = 20  # to draw it
_PER_OUTPUT_ELEMENT = 40  # to compare it
_LARGE_TENSOR = 2**24  # elements beyond so many cost more, so that a budget bounds the memory too
_PER_EXCESS_ELEMENT = 100
_UNKNOWN_SIZE = 32  # for a dim that only a run would tell, where the inputs have no open one to go by
_EXPANSION = 12  # how much longer than the inputs a dim that their values set may be, as speech is than its text


class _Term(NamedTuple):
    """All the shapes that have the same open dims. Multiply either figure by the sizes of those."""

    work: float
    largest_tensor: int


class CostEstimator:
    """It rests on the compiler's inference, so it only puts sizes in order. The source says which it accepts.

    Attributes:
        overhead: The work of a run whatever its sizes.
        broadcasts: Pairs of dims that must be equal unless one of them is 1.
        concatenated: Pairs of dims that a Concat needs to be equal.
        open_dims: Every dim in the graph that is not a number.
    """

    def __init__(self, model: Model, inputs_set_sizes: bool) -> None:
        graph, ops = model.graph, list(model.graph.walk())
        self._expansion = _EXPANSION if inputs_set_sizes else 1
        self.overhead = _PER_PORT * (len(graph.inputs) + len(graph.outputs))
        self.overhead += sum(_PER_OP + _PER_WEIGHT * _weights(op) for op in ops)
        self.broadcasts = list(dict.fromkeys(pair for op in ops for pair in _broadcast_pairs(op)))
        # A subgraph may not run, so only the main graph rules sizes out.
        self._must_broadcast = {pair for op in graph.ops for pair in _broadcast_pairs(op)}
        self.concatenated = list(dict.fromkeys(x for op in graph.ops if op.type == "Concat" for x in _concat_pairs(op)))
        self._must_equal = {*self.concatenated, *_reshaped_counts(graph)}
        self._must_equal |= {(dims.from_atom(atom), dim) for atom, dim in model.facts.equalities()}

        work_by_shape: defaultdict[Shape, float] = defaultdict(float)
        for op in ops:
            for shape, work in _iteration_spaces(op):
                work_by_shape[shape] += work
        for output in graph.outputs:
            work_by_shape[output.data.shape or ()] += _PER_OUTPUT_ELEMENT
        self.open_dims = list(dict.fromkeys(x for shape in work_by_shape for x in shape if not isinstance(x, int)))
        self._terms = self._sum_up(work_by_shape, {data.shape for op in ops for data in op.outputs if data.shape})
        self._cache: dict[Hashable, float] = {}

    def fits(self, sizes: Sizes) -> bool:
        equal = ({sizes.of(a), sizes.of(b)} - {None} for a, b in self._must_equal)
        broadcast = ({sizes.of(a), sizes.of(b)} - {None, 1} for a, b in self._must_broadcast)
        return all(len(values) < 2 for values in itertools.chain(equal, broadcast))

    def work(self, sizes: Sizes) -> float:
        key = (sizes.key, *sizes.values.items())
        if key not in self._cache:
            self._cache[key] = self._estimate(sizes)
        return self._cache[key]

    def _sum_up(self, work_by_shape: Mapping[Shape, float], tensor_shapes: set[Shape]) -> dict[tuple[int, ...], _Term]:
        """Many shapes differ only in their fixed dims, so they are grouped by their positions in `open_dims`."""
        positions = {dim: position for position, dim in enumerate(self.open_dims)}
        terms: dict[tuple[int, ...], _Term] = {}
        for shape, work in work_by_shape.items():
            key = tuple(sorted(positions[dim] for dim in shape if not isinstance(dim, int)))
            fixed = math.prod(dim for dim in shape if isinstance(dim, int))
            term = terms.get(key, _Term(0, 0))
            largest = max(term.largest_tensor, fixed) if shape in tensor_shapes else term.largest_tensor
            terms[key] = _Term(term.work + work * fixed, largest)
        return terms

    def _estimate(self, sizes: Sizes) -> float:
        unknown_size = self._expansion * max(sizes.values.values(), default=0) or _UNKNOWN_SIZE
        guessed = Sizes({}, sizes.values, unknown_size)
        open_sizes = [max(guessed.of(dim) or 0, 0) for dim in self.open_dims]
        input_elements = [math.prod(shape) for shape in sizes.key]
        work = self.overhead + _PER_INPUT_ELEMENT * sum(input_elements)
        largest = max([_LARGE_TENSOR, *input_elements])
        for positions, term in self._terms.items():
            count = math.prod(open_sizes[position] for position in positions)
            work += count * term.work
            largest = max(largest, count * term.largest_tensor)
        return work + _PER_EXCESS_ELEMENT * (largest - _LARGE_TENSOR)


def work_of_ops(ops: Iterable[Op], sizes: Sizes) -> float:
    """The work of running just these ops."""
    guessed = Sizes({}, sizes.values, max(sizes.values.values(), default=0) or _UNKNOWN_SIZE)
    work, largest = 0.0, _LARGE_TENSOR
    for op in ops:
        for shape, work_per_element in _iteration_spaces(op):
            elements = math.prod(max(guessed.of(dim) or 0, 0) for dim in shape)
            work += elements * work_per_element
            if work_per_element == _PER_ELEMENT:
                largest = max(largest, elements)
    return work + _PER_EXCESS_ELEMENT * (largest - _LARGE_TENSOR)


def _weights(op: Op) -> int:
    """How many constant elements the op reads. A table does not count, as only a few of its rows are read."""
    return 0 if has_trait(op, Trait.MOVES_DATA) else sum(data.tensor.size for data in op.inputs if data.tensor)


def _iteration_spaces(op: Op) -> Iterable[tuple[Shape, float]]:
    """The shapes that the op works through, each with the work for one element."""
    yield from ((data.shape, _PER_ELEMENT) for data in op.outputs if data.shape is not None)
    if not op.outputs or len(op.inputs) < 2:
        return
    x, other, y = op.inputs[0].shape, op.inputs[1].shape, op.output.shape
    if op.type.endswith("Attention") and x and len(x) > 2:
        yield (*x, x[-2]), 4 * _PER_MULTIPLY_ADD
    elif op.type == "Conv" and y and other:
        yield (*y, *other[1:]), _PER_MULTIPLY_ADD
    elif op.type == "ConvTranspose" and x and other:
        yield (*x, *other[1:]), _PER_MULTIPLY_ADD
    elif op.type in ("MatMul", "Gemm", "Einsum") and x and y:
        yield (*y, x[-1]), _PER_MULTIPLY_ADD
    elif has_trait(op, Trait.WEIGHTED) or op.domain:  # each row meets each weight
        yield (*(x or (_UNKNOWN_SIZE, 1))[:-1], _weights(op)), _PER_MULTIPLY_ADD


def _reshaped_counts(graph: Graph) -> set[tuple[Dim, Dim]]:
    """The numbers of elements before and after each Reshape."""
    reshaped = {(op.inputs[0].shape, op.output.shape) for op in graph.ops if op.type == "Reshape"}
    pairs = {(dims.product(before), dims.product(after)) for before, after in reshaped if before and after}
    return {(a, b) for a, b in pairs if a != b}


def _concat_pairs(op: Op) -> Iterable[tuple[Dim, Dim]]:
    """Two sizes that are both rounded to a stride are equal for some inputs, which no fact can state."""
    shapes = [data.shape for data in op.inputs if data.shape]
    for axis, column in enumerate(zip(*shapes, strict=False)):
        if axis != op["axis"] % len(shapes[0]):
            yield from itertools.pairwise(dict.fromkeys(column))


def _broadcast_pairs(op: Op) -> Iterable[tuple[Dim, Dim]]:
    shapes = [data.shape or () for data in op.inputs]
    if op.type == "MatMul":
        shapes = [shape[:-2] for shape in shapes]
    elif op.type == "Expand":
        shapes[1] = tuple(1 if dim is None else dim for dim in op.inputs[1].as_dims or ())
    elif not has_trait(op, Trait.BROADCASTING):
        return
    for column in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        yield from itertools.pairwise(dict.fromkeys(dim for dim in column if dim != 1))
