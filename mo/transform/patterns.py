"""What a pattern is made of. `mo.patterns` has the guide, and `matcher` the search."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, TypeAlias

import onnx

from mo.errors import MoError, did_you_mean
from mo.graph import Data, schemas

SUM_OPS = ("Add", "Sub", "Neg", "Sum")
PRODUCT_OPS = ("Mul", "Div", "Neg", "Reciprocal", "Pow", "Sqrt")

Term: TypeAlias = "Pattern | Number | float"
Operand: TypeAlias = "Term | Sequence[float] | EllipsisType | None"


class _Arithmetic:
    def __add__(self, other: Term) -> Pattern:
        return _combined(Sum, self, other, 1)

    def __radd__(self, other: Term) -> Pattern:
        return _combined(Sum, other, self, 1)

    def __sub__(self, other: Term) -> Pattern:
        return _combined(Sum, self, other, -1)

    def __rsub__(self, other: Term) -> Pattern:
        return _combined(Sum, other, self, -1)

    def __mul__(self, other: Term) -> Pattern:
        return _combined(Product, self, other, 1)

    def __rmul__(self, other: Term) -> Pattern:
        return _combined(Product, other, self, 1)

    def __truediv__(self, other: Term) -> Pattern:
        return _combined(Product, self, other, -1)

    def __rtruediv__(self, other: Term) -> Pattern:
        return _combined(Product, other, self, -1)


class Pattern(_Arithmetic):
    """Describes a tensor by how it is computed. Used twice, it means the same tensor both times."""

    def __neg__(self) -> Pattern:
        return self * -1

    def __pow__(self, exponent: float) -> Pattern:
        return _combined(Product, 1, self, exponent)

    def __or__(self, other: Pattern) -> Pattern:
        """Either, with this one tried first."""
        return Either(self, other)

    def where(self, condition: Callable[[Data], object]) -> Pattern:
        """This pattern, for a tensor of which `condition` is true."""
        return Conditional(self, condition)

    def output(self, index: int) -> Pattern:
        """Another result of the op whose first result this is."""
        return OtherOutput(self, index)


@dataclass(frozen=True, eq=False)
class _Named:
    name: str

    def __str__(self) -> str:
        return self.name


class AnyTensor(_Named, Pattern):
    """Any tensor at all."""


class Constant(_Named, Pattern):
    """Any constant."""


class Number(_Named, _Arithmetic):
    """Any one number, however many times a constant repeats it."""


class Attribute(_Named):
    """Any value of an attribute."""


@dataclass(frozen=True, eq=False)
class OpPattern(Pattern):
    types: tuple[str, ...]
    operands: tuple[Operand, ...]
    attributes: dict[str, Any]

    def __str__(self) -> str:
        return f"{'|'.join(self.types)}({', '.join('...' if x is ... else str(x) for x in self.operands)})"


@dataclass(frozen=True, eq=False)
class Either(Pattern):
    first: Pattern
    second: Pattern | None  # None for an input that may be left out

    def __str__(self) -> str:
        return f"({self.first} or {self.second or 'nothing'})"


@dataclass(frozen=True, eq=False)
class Conditional(Pattern):
    inner: Pattern
    condition: Callable[[Data], object]

    def __str__(self) -> str:
        return str(self.inner)


@dataclass(frozen=True, eq=False)
class OtherOutput(Pattern):
    inner: Pattern
    index: int

    def __str__(self) -> str:
        return f"result {self.index} of {self.inner}"


@dataclass(frozen=True, eq=False)
class Chain(Pattern):
    """A sum or a product, flattened so that order and brackets do not matter."""

    terms: tuple[tuple[Pattern, float], ...]  # each with its sign in a sum, or its exponent in a product
    literal: float  # the plain numbers, combined
    free: tuple[tuple[Number, float], ...]  # at most one, which takes up whatever numbers the graph has beyond those
    first: Pattern | None  # the leftmost pattern as it was written, which is what `optional` falls back on


class Sum(Chain):
    def __str__(self) -> str:
        parts = [f"{'-' if sign < 0 else '+'} {term}" for term, sign in (*self.terms, *self.free)]
        if self.literal != 0:
            parts.append(f"{'-' if self.literal < 0 else '+'} {abs(self.literal):g}")
        return f"({' '.join(parts).removeprefix('+ ')})"


class Product(Chain):
    def __str__(self) -> str:
        parts = [f"{term}" if power == 1 else f"{term}**{power:g}" for term, power in (*self.free, *self.terms)]
        if self.literal != 1:
            parts.insert(0, f"{self.literal:g}")
        return " * ".join(parts)


def _combined(kind: type[Chain], left: Any, right: Any, weight: float) -> Pattern:
    terms: list[tuple[Pattern, float]] = []
    free: list[tuple[Number, float]] = []
    literal: float = 0 if kind is Sum else 1
    for part, by in ((left, 1), (right, weight)):
        number: float | None = None
        if isinstance(part, kind) and by == int(by):
            terms += [(term, own * by) for term, own in part.terms]
            free += [(term, own * by) for term, own in part.free]
            number = part.literal
        elif isinstance(part, Pattern):
            terms.append((part, by))
        elif isinstance(part, Number):
            free.append((part, by))
        else:
            number = float(part)
        if number is not None:
            literal = literal + number * by if kind is Sum else literal * number**by
    if len(free) > 1:
        raise MoError(f"'{free[0][0]}' and '{free[1][0]}' cannot be told apart in one sum or product: use one number")
    first = next((part for part in (left, right) if isinstance(part, Pattern)), None)
    return kind(tuple(powers(terms) if kind is Product else terms), literal, tuple(free), first)


def powers(factors: Sequence[tuple[Any, float]]) -> list[tuple[Any, float]]:
    """x * x as x**2. Neither x / x nor a product of roots is merged, since those differ at 0 or below it."""
    merged: dict[object, tuple[Any, float]] = {}
    for index, (base, power) in enumerate(factors):
        key = (base, power > 0) if power == int(power) else index
        merged[key] = base, power + merged.get(key, (base, 0))[1]
    return list(merged.values())


def tensor(name: str) -> Pattern:
    """Any tensor. `name` is for messages."""
    return AnyTensor(name)


def constant(name: str) -> Pattern:
    """Any constant. Where `x * c` meets a division, or `x + c` a subtraction, the match has a c to suit."""
    return Constant(name)


def number(name: str) -> Number:
    """Any one number, which the match gives as a float. `a * x` also matches a bare x, with a = 1, as does `x + b`."""
    return Number(name)


def attribute(name: str) -> Attribute:
    """Any value of an attribute, the same wherever this is used: `ops.Softmax(x, axis=axis)`."""
    return Attribute(name)


def optional(step: Pattern) -> Pattern:
    """A step that may be skipped, leaving its first operand: `optional(x + bias)`, `optional(ops.Cast(x))`.

    Around a `tensor` or a `constant`, it is an input that may be left out: `ops.Conv(x, weights, optional(bias))`.
    """
    inner = step
    while isinstance(inner, Conditional):
        inner = inner.inner
    if isinstance(inner, AnyTensor | Constant):
        return Either(step, None)
    without: Operand = None
    if isinstance(inner, Chain):
        without = inner.first
    elif isinstance(inner, OpPattern):
        without = inner.operands[0]
    if not isinstance(without, Pattern):
        raise MoError(f"{step} cannot be optional, as it has no first operand to stand in for it: use `a | b`")
    return Either(step, without)


class Ops:
    """`ops.Erf(x)` is the result of an Erf. `ops["com.example::Mine"](x)` and `ops["Sin", "Cos"](x)` work too."""

    def __getattr__(self, op_type: str) -> Callable[..., Pattern]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        if schemas.schema(op_type) is None:
            hint = did_you_mean(op_type, {each.name for each in onnx.defs.get_all_schemas() if not each.domain})
            raise MoError(f"ONNX has no op '{op_type}'.{hint} For any other, write ops['domain::Name'].")
        return self[op_type]

    def __getitem__(self, types: str | tuple[str, ...]) -> Callable[..., Pattern]:
        return functools.partial(_call, (types,) if isinstance(types, str) else types)


def _call(types: tuple[str, ...], /, *operands: Operand, **attributes: Any) -> Pattern:
    for op_type in types:
        known = schemas.schema(op_type)
        for name in attributes:
            if known and name not in known.attribute_types:
                is_input = any(formal.name == name for formal in known.native.inputs)
                hint = " It is an input in the newest opset." if is_input else did_you_mean(name, known.attribute_types)
                raise MoError(f"{op_type} has no attribute '{name}'.{hint}")
    return OpPattern(types, operands, attributes)


def root_types(pattern: Pattern | None) -> list[str]:
    """The types of op whose first result the pattern can match."""
    match pattern:
        case OpPattern():
            return list(pattern.types)
        case Chain():
            return list(SUM_OPS if isinstance(pattern, Sum) else PRODUCT_OPS)
        case Either():
            return list(dict.fromkeys(root_types(pattern.first) + root_types(pattern.second)))
        case Conditional():
            return root_types(pattern.inner)
    return []
