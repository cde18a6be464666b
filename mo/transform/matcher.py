"""Matching a pattern by walking back from one op, and remembering how near the failures came."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from mo.errors import MoError
from mo.graph import Data, Op, Tensor, dtypes
from mo.graph.attributes import normalized
from mo.graph.graph import constant
from mo.ops.operands import Unknown
from mo.ops.record import Trait, has_trait, types_with
from mo.transform import chains, patterns
from mo.transform.chains import Part
from mo.transform.patterns import Attribute, Chain, Constant, Number, Operand, OpPattern, Pattern, Product, Sum

_COMMUTATIVE = {*types_with(Trait.COMMUTATIVE), "Max", "Min", "Sum", "Mean"}


class Match:
    """One place where a pattern holds.

    `match[x]` is the tensor that a part of the pattern stands for, or the value of a `number` or an `attribute`.
    `x in match` is false for a part that was optional and is absent, or is in an alternative that was not taken.
    """

    __slots__ = ("_found", "ops", "root")

    def __init__(self, root: Op, found: dict[object, Any], ops: tuple[Op, ...]) -> None:
        self.root = root  # the op whose result is to be replaced
        self.ops = ops  # all that the pattern covers, each once
        self._found = found

    @overload
    def __getitem__(self, part: Pattern) -> Data: ...
    @overload
    def __getitem__(self, part: Number) -> float: ...
    @overload
    def __getitem__(self, part: Attribute) -> Any: ...
    def __getitem__(self, part: object) -> Any:
        if isinstance(part, str):
            raise MoError(f"a match takes a part of the pattern, and not its name: write match[{part}], with no quotes")
        if part not in self._found:
            raise MoError(
                f"the match has no '{part}'. If it is optional, ask `in match` first. "
                "A sum within a sum, or a product within a product, has no tensor of its own."
            )
        return self._found[part]

    def __contains__(self, part: object) -> bool:
        return part in self._found

    def get(self, part: Pattern) -> Data | None:
        return self._found.get(part)

    def op(self, part: Pattern) -> Op:
        """The op that computes a part, for its attributes and other inputs."""
        producer = self[part].producer
        if producer is None:
            raise MoError(f"no op computes '{part}', which is {self[part]}")
        return producer


class Miss(NamedTuple):
    progress: float  # how many ops had matched
    reason: str


class _State(NamedTuple):
    found: dict[object, Any]
    ops: tuple[Op, ...]

    def having(self, part: object, value: Any) -> _State:
        return _State({**self.found, part: value}, self.ops)

    def covering(self, *ops: Op) -> _State:
        return _State(self.found, (*self.ops, *ops))


class Matcher:
    """Each method yields every way in which its part matches, so a later failure falls back on the next."""

    def __init__(self, explaining: bool = False) -> None:
        self.explaining = explaining
        self.nearest: Miss | None = None

    def matches(self, pattern: Pattern, root: Op, allow_shared: bool) -> Iterator[Match]:
        for state in self._match(pattern, root.output, _State({}, ())):
            inside = dict.fromkeys(state.ops)
            if root not in inside:
                continue
            inner = (data for op in inside if op is not root for data in op.outputs)
            shared = None if allow_shared else next((x for x in inner if _is_read_outside(x, inside)), None)
            if shared is None:
                yield Match(root, state.found, tuple(inside))
            elif self.explaining:
                reader = next(user for user in shared.users if user not in inside)
                why = f"{shared} is also read by {reader}, so it would be computed twice (allow_shared=True permits it)"
                self.note(Miss(len(state.ops) + 1, f"the pattern holds, but {why}"))

    def note(self, miss: Miss) -> None:
        if self.nearest is None or miss.progress > self.nearest.progress:
            self.nearest = miss

    def _miss(self, state: _State, expected: object, found: object, closeness: float = 0) -> None:
        if self.explaining:
            shown = _described(found) if isinstance(found, Data) else found
            self.note(Miss(len(state.ops) + closeness, f"expected {str(expected)[:160]}, found {shown}"))

    def _match(self, pattern: Pattern, data: Data, state: _State) -> Iterator[_State]:
        if pattern not in state.found:
            for after in self._match_afresh(pattern, data, state):
                yield after.having(pattern, data)
        elif state.found[pattern] is data or _are_equal_constants(state.found[pattern], data):
            yield state
        elif self.explaining:
            self._miss(state, f"{pattern} to be {state.found[pattern]} again", data, 0.5)

    def _match_afresh(self, pattern: Pattern, data: Data, state: _State) -> Iterator[_State]:
        match pattern:
            case patterns.AnyTensor():
                yield state
            case Constant() if data.is_constant:
                yield state
            case OpPattern() if data.producer and data.producer.type in pattern.types and data is data.producer.output:
                yield from self._call(pattern, data.producer, state.covering(data.producer))
            case Chain():
                yield from self._chain(pattern, data, state)
            case patterns.Either():
                yield from self._match(pattern.first, data, state)
                if pattern.second is not None:
                    yield from self._match(pattern.second, data, state)
            case patterns.Conditional():
                for after in self._match(pattern.inner, data, state):
                    if _holds(pattern.condition, data):
                        yield after
                    elif self.explaining:
                        self._miss(after, f"{pattern} to satisfy {_name_of(pattern.condition)}", data, 0.5)
            case patterns.OtherOutput() if data.producer and data.producer.outputs.index(data) == pattern.index:
                yield from self._match(pattern.inner, data.producer.output, state)
            case Constant():
                self._miss(state, f"a constant for {pattern}", data)
            case _:
                self._miss(state, pattern, data)

    # Ops

    def _call(self, pattern: OpPattern, op: Op, state: _State) -> Iterator[_State]:
        for name, wanted in pattern.attributes.items():
            value = op.get(name)
            if isinstance(wanted, Attribute):
                state = state if wanted in state.found else state.having(wanted, value)
                wanted = state.found[wanted]
            if not (_holds(wanted, value) if callable(wanted) else _is_same_attribute(value, normalized(wanted))):
                self._miss(state, f"{name}={_name_of(wanted) if callable(wanted) else wanted}", f"{value} in {op}", 0.5)
                return
        operands = pattern.operands
        if operands and operands[-1] is ...:
            operands = operands[:-1]
        elif any(op.inputs[len(operands) :]):
            self._miss(state, f"{pattern} (end it with ... to allow more inputs)", f"{len(op.inputs)} inputs in {op}")
            return
        inputs = [op.input(index) for index in range(max(len(operands), len(op.inputs)))]
        yield from self._operands(operands, inputs, op, state)
        if op.type in _COMMUTATIVE and len(inputs) == 2 and inputs[0] is not inputs[1]:
            yield from self._operands(operands, inputs[::-1], op, state)

    def _operands(
        self, operands: Sequence[Operand], inputs: Sequence[Data | None], op: Op, state: _State
    ) -> Iterator[_State]:
        if not operands:
            yield state
            return
        for after in self._operand(operands[0], inputs[0], op, state):
            yield from self._operands(operands[1:], inputs[1:], op, after)

    def _operand(self, wanted: Operand, data: Data | None, op: Op, state: _State) -> Iterator[_State]:
        if data is None or wanted is None:
            if (data is None and wanted is None) or (isinstance(wanted, patterns.Either) and wanted.second is None):
                yield state
            else:
                self._miss(state, wanted or "no input", data or f"no such input to {op}")
        elif isinstance(wanted, Pattern):
            yield from self._match(wanted, data, state)
        elif isinstance(wanted, Sequence):
            size = data.tensor.size if data.tensor else None
            values = data.value.reshape(-1).tolist() if size == len(wanted) and data.value is not None else None
            if values is not None and all(map(chains.is_close, values, wanted, [data.dtype] * len(values))):
                yield state
            else:
                self._miss(state, wanted, data, 0.5)
        elif wanted is ...:
            yield state
        elif (value := chains.number_in(data, op if has_trait(op, Trait.BROADCASTING) else None)) is not None:
            yield from self._number(wanted, value, data, op, state)
        else:
            self._miss(state, f"the number {wanted}", data)

    def _number(
        self, wanted: Number | float, value: float, like: Data, op: object, state: _State, noun: str = "number"
    ) -> Iterator[_State]:
        if isinstance(wanted, Number) and wanted not in state.found:
            yield state.having(wanted, value)
        elif chains.is_close(value, number := state.found.get(wanted, wanted), like.dtype):
            yield state
        elif self.explaining:
            self._miss(state, f"the {noun} {number:.7g}", f"{value:.7g} at {op}", 0.75)

    # Sums and products

    def _chain(self, pattern: Chain, data: Data, state: _State) -> Iterator[_State]:
        is_sum = isinstance(pattern, Sum)
        if not pattern.free and not data.made_by(*(patterns.SUM_OPS if is_sum else patterns.PRODUCT_OPS)):
            self._miss(state, pattern, data)
            return
        was_compared = False
        for found, ops in chains.flattenings(data, is_sum, len(pattern.terms)):
            parts = list(found) if is_sum else _with_powers(found)
            if len(parts) < len(pattern.terms) or not (ops or pattern.free):
                continue
            was_compared = True
            for after, rest in self._terms(pattern, pattern.terms, parts, state.covering(*ops)):
                yield from self._remainder(pattern, rest, 1 if is_sum else (-1) ** chains.negations(ops), data, after)
        if not was_compared:
            self._miss(state, pattern, data)

    def _terms(
        self, pattern: Chain, terms: Sequence[tuple[Pattern, float]], parts: list[Part], state: _State
    ) -> Iterator[tuple[_State, list[Part]]]:
        """Give each term a part, but for the first `constant`, which is made of whatever is left."""
        at = next((at for at, (term, _) in enumerate(terms) if term is not _open_constant(pattern)), None)
        if at is None:
            yield state, parts
            return
        term, weight = terms[at]
        others = [*terms[:at], *terms[at + 1 :]]
        for index, part in enumerate(parts):
            if part.weight != weight and isinstance(pattern, Product):
                if self.explaining:
                    self._miss(state, f"{term}**{weight:g}", f"the power {part.weight:g} of {_described(part.data)}")
                continue
            for after in self._match(term if part.weight == weight else _negated(term), part.data, state):
                yield from self._terms(pattern, others, [*parts[:index], *parts[index + 1 :]], after)

    def _remainder(self, pattern: Chain, rest: list[Part], sign: int, data: Data, state: _State) -> Iterator[_State]:
        """The parts that no term matched must be constants, which combine to the pattern's constant or number."""
        is_sum = isinstance(pattern, Sum)
        wanted = _open_constant(pattern)
        if is_sum and len(rest) > 1:  # adding and taking away a large number is a way to round
            return
        numbers = [chains.number_in(part.data, part.reader) for part in rest]
        taken = None
        if wanted is not None:
            if not rest:
                return
            at = numbers.index(None) if None in numbers else 0
            rest = list(rest)
            taken = rest.pop(at)
            del numbers[at]
        if None in numbers:
            self._miss(state, pattern, rest[numbers.index(None)].data)
            return
        with np.errstate(all="ignore"):
            values = np.array(numbers, float)
            weights = np.array([part.weight for part in rest], float)
            total = float((values * weights).sum() if is_sum else sign * (values**weights).prod())
            excess = total - pattern.literal if is_sum else float(np.divide(total, pattern.literal))
        if not math.isfinite(total):
            return
        if wanted is not None and taken is not None:
            weight = next(weight for term, weight in pattern.terms if term is wanted)
            if (solved := _solved(taken, weight, excess, is_sum)) is not None:
                yield from self._match(wanted, solved, state)
            else:
                self._miss(state, f"a constant for {wanted}", taken.data)
        elif pattern.free:
            ((free, weight),) = pattern.free
            if is_sum or weight == 1 or (weight == -1 and excess):
                yield from self._number(free, excess * weight if is_sum else excess**weight, data, data.producer, state)
        else:
            yield from self._number(
                pattern.literal, total, data, data.producer, state, "number" if is_sum else "factor"
            )


def _negated(term: Pattern) -> Pattern:
    """A minus sign joins the numbers of an alternative that is a product, as it would if that stood alone."""
    negated = -term
    pending = [term]
    while pending:
        each = pending.pop()
        if isinstance(each, patterns.Either):
            pending += filter(None, (each.second, each.first))
        elif isinstance(each, Product) and each is not term:
            negated |= -each
    return negated


def _open_constant(pattern: Chain) -> Pattern | None:
    """The `constant` term that absorbs whatever constants the other terms leave, unless a `number` does."""
    if pattern.free:
        return None
    return next((term for term, weight in pattern.terms if isinstance(term, Constant) and abs(weight) == 1), None)


def _solved(part: Part, weight: float, excess: float, is_sum: bool) -> Data | None:
    """The constant that, with this weight, comes to `part` and `excess` together."""
    tensor = part.data.tensor
    if tensor is None or (part.weight == weight and excess == (0 if is_sum else 1)):
        return part.data if tensor else None
    if not tensor.dtype.is_float:
        return None
    with np.errstate(all="ignore"):
        array = tensor.array.astype(np.float64)
        array = (array * part.weight + excess) * weight if is_sum else (array**part.weight * excess) ** weight
        solved = Tensor.of(array, tensor.dtype)
    return constant(solved, part.data.name) if np.isfinite(solved.array).all() else None


def _with_powers(parts: Sequence[Part]) -> list[Part]:
    merged = patterns.powers([(part.data, part.weight) for part in parts if not part.data.is_constant])
    return [*(Part(data, power, None) for data, power in merged), *(part for part in parts if part.data.is_constant)]


def _is_read_outside(data: Data, inside: dict[Op, None]) -> bool:
    return data.user_count > len(inside) or any(user not in inside for user in data.users)


def _are_equal_constants(a: Data, b: Data) -> bool:
    if a.tensor is None or b.tensor is None:
        return False
    return a.tensor.likeness() == b.tensor.likeness() and a.tensor.digest() == b.tensor.digest()


def _is_same_attribute(found: Any, wanted: Any) -> bool:
    if isinstance(found, float) and isinstance(wanted, int | float):
        return chains.is_close(found, wanted, dtypes.FLOAT32)
    if isinstance(found, tuple) and isinstance(wanted, tuple):
        return len(found) == len(wanted) and all(map(_is_same_attribute, found, wanted))
    return found == wanted


def _holds(condition: Callable[[Any], object], value: Any) -> bool:
    try:
        return bool(condition(value))
    except Unknown:
        return False


def _name_of(condition: Callable[..., object]) -> str:
    name = getattr(condition, "__name__", "<lambda>")
    return "its condition" if name == "<lambda>" else name


def _described(data: Data) -> str:
    if data.tensor is not None:
        return f"the constant {data.tensor}"
    return f"the input {data}" if data.producer is None else str(data.producer)
