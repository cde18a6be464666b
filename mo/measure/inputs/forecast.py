"""What the graph says of some sizes without being run: whether they fit, and how much work they are."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable

from mo.graph import Dim, Model, Op, Shape, dims
from mo.measure.inputs.ties import Sizes
from mo.ops.record import Trait, has_trait

# Work is counted in steps of roughly a nanosecond on one core. No clock is read, so every run makes the same choices.
MILLISECOND = 1e6
_PER_PORT, _PER_OP, _PER_ELEMENT, _PER_WEIGHT, _PER_PRODUCT = 1e5, 2e4, 2, 0.5, 0.04
_PER_INPUT, _PER_OUTPUT = 20, 40  # for an element that is drawn, and for one that is compared
_LARGE, _PER_EXCESS = 2**24, 100  # elements of a tensor beyond so many cost more, so a budget bounds the memory too
_UNKNOWN_SIZE = 32  # for a dim that only a run would tell, where the inputs have no open one to go by
_STRETCH = 12  # how much longer than the inputs a dim that their values set may be, as speech is than its text


class CostEstimator:
    """It rests on the compiler's inference, so it only puts sizes in order. The source says which it accepts."""

    def __init__(self, model: Model, inputs_set_sizes: bool) -> None:
        self._stretch = _STRETCH if inputs_set_sizes else 1
        self._equal: list[tuple[Dim, Dim]] = [(dims.from_atom(atom), dim) for atom, dim in model.facts.equalities()]
        self._volumes: defaultdict[Shape, float] = defaultdict(float)  # each with its steps for an element
        self._tensors = {data.shape for op in model.graph.walk() for data in op.outputs if data.shape}
        self.overhead = _PER_PORT * (
            len(model.graph.inputs) + len(model.graph.outputs)
        )  # the work of a run whatever its sizes
        pairs: dict[tuple[Dim, Dim], bool] = {}
        reshaped: dict[tuple[Shape, Shape], None] = {}
        for op in model.graph.walk():
            self.overhead += _PER_OP + _PER_WEIGHT * _weights(op)
            for shape, steps in _volumes(op):
                self._volumes[shape] += steps
            if op.type == "Concat" and op.graph.parent is None:
                self._equal += _joined_pairs(op)
            if op.type == "Reshape" and op.graph.parent is None and op.inputs[0].shape and op.output.shape:
                reshaped[op.inputs[0].shape, op.output.shape] = None
            for pair in _broadcast_pairs(op):
                pairs[pair] = pairs.get(pair, False) or op.graph.parent is None
        for output in model.graph.outputs:
            self._volumes[output.data.shape or ()] += _PER_OUTPUT
        volumes = ((dims.product(before), dims.product(after)) for before, after in reshaped)
        self._equal += [(before, after) for before, after in volumes if before != after]
        self.broadcasts = list(pairs)  # dims that must be equal, unless one of them is 1
        self._always_broadcast = [pair for pair, is_always_run in pairs.items() if is_always_run]
        self.dims = list(dict.fromkeys(dim for shape in self._volumes for dim in shape if not isinstance(dim, int)))
        # Many shapes differ only in their fixed dims, so they are summed up by their open ones.
        places = {dim: at for at, dim in enumerate(self.dims)}
        self._terms: dict[tuple[int, ...], tuple[float, int]] = {}  # the steps, and the largest tensor's factor
        for shape, steps in self._volumes.items():
            key = tuple(sorted(places[dim] for dim in shape if not isinstance(dim, int)))
            fixed, (total, most) = math.prod(x for x in shape if isinstance(x, int)), self._terms.get(key, (0, 0))
            self._terms[key] = total + steps * fixed, max(most, fixed * (shape in self._tensors))
        self._works: dict[Hashable, float] = {}

    def fits(self, sizes: Sizes) -> bool:
        equal = ({sizes.of(a), sizes.of(b)} - {None} for a, b in self._equal)
        broadcast = ({sizes.of(a), sizes.of(b)} - {None, 1} for a, b in self._always_broadcast)
        return all(len(values) < 2 for values in itertools.chain(equal, broadcast))

    def work(self, sizes: Sizes) -> float:
        if (key := (sizes.key, *sizes.values.items())) not in self._works:
            self._works[key] = self._work(sizes)
        return self._works[key]

    def _work(self, sizes: Sizes) -> float:
        guessed = Sizes({}, sizes.values, self._stretch * max(sizes.values.values(), default=0) or _UNKNOWN_SIZE)
        known, drawn = [max(guessed.of(dim) or 0, 0) for dim in self.dims], list(map(math.prod, sizes.key))
        counts = [(math.prod(map(known.__getitem__, key)), *term) for key, term in self._terms.items()]
        excess = max([_LARGE, *drawn, *(count * most for count, _, most in counts)]) - _LARGE
        inner = sum(count * steps for count, steps, _ in counts)
        return self.overhead + inner + _PER_INPUT * sum(drawn) + _PER_EXCESS * excess


def _weights(op: Op) -> int:
    """How many it reads whole. Of a table it reads only a few rows."""
    return 0 if has_trait(op, Trait.MOVES_DATA) else sum(data.tensor.size for data in op.inputs if data.tensor)


def _volumes(op: Op) -> Iterable[tuple[Shape, float]]:
    """The shapes that the op works through, each with its steps for an element."""
    yield from ((data.shape, _PER_ELEMENT) for data in op.outputs if data.shape is not None)
    if not op.outputs or len(op.inputs) < 2:
        return
    x, other, y = op.inputs[0].shape, op.inputs[1].shape, op.output.shape
    if op.type.endswith("Attention") and x and len(x) > 2:
        yield (*x, x[-2]), 4 * _PER_PRODUCT
    elif op.type == "Conv" and y and other:
        yield (*y, *other[1:]), _PER_PRODUCT
    elif op.type == "ConvTranspose" and x and other:
        yield (*x, *other[1:]), _PER_PRODUCT
    elif op.type in ("MatMul", "Gemm", "Einsum") and x and y:
        yield (*y, x[-1]), _PER_PRODUCT
    elif has_trait(op, Trait.WEIGHTED) or op.domain:  # each row meets each weight
        yield (*(x or (_UNKNOWN_SIZE, 1))[:-1], _weights(op)), _PER_PRODUCT


def _joined_pairs(op: Op) -> Iterable[tuple[Dim, Dim]]:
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
