"""Symbolic dims.

A dim is an `int`, or a polynomial with integer coefficients over atoms. An atom is a symbol, or a floor division,
minimum, maximum or broadcast of other dims. The form is canonical, so `==` means "provably equal", and `!=` means only
"not provably equal". `equal` and `at_least` answer True, False, or None for unknown.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeAlias

Dim: TypeAlias = "int | Expr"
Shape: TypeAlias = "tuple[Dim, ...]"
Atom: TypeAlias = "Symbol | Call"
Monomial: TypeAlias = "tuple[Atom, ...]"

_INT = frozenset([int])
_serials = itertools.count()
_remembered = functools.lru_cache(4096)  # a model asks the same few questions at every layer


class Symbol:
    """A size that is known only at run time. Its name is a label: two symbols may share one."""

    __slots__ = ("age", "given_low", "high", "key", "low", "name")
    size = 1

    def __init__(self, name: str, low: int, high: float) -> None:
        self.name, self.low, self.high = name, low, high
        self.given_low = low  # `low` rises with what is learned from the graph
        self.age: float = next(_serials)
        self.key: tuple[Any, ...] = ("", self.age)

    def __repr__(self) -> str:
        return self.name or "?"


class Call:
    """An operation on dims that no polynomial can express."""

    __slots__ = ("_hash", "age", "args", "key", "kind", "size")

    def __init__(self, kind: Literal["div", "min", "max", "broadcast"], args: Iterable[Dim]) -> None:
        self.kind = kind
        self.args = tuple(args) if kind == "div" else tuple(sorted(args, key=_key))
        self.key: tuple[Any, ...] = (kind, tuple(map(_key, self.args)))
        self.size: int = 1 + sum(map(size, self.args))
        self.age: float = max(atom.age for arg in self.args for atom in atoms(arg)) + 1e-3
        self._hash = hash(self.key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and self.key == other.key

    def __repr__(self) -> str:
        if self.kind == "div":
            return "//".join(str(arg) if isinstance(arg, int) or arg.atom else f"({arg})" for arg in self.args)
        return f"{self.kind}({','.join(map(str, self.args))})"


class Expr:
    """A dim that is not a constant. It takes `+`, `-`, `*`, `//` and `%` with other dims."""

    __slots__ = ("_hash", "key", "size", "terms")

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        keyed = sorted(((tuple(atom.key for atom in monomial), factor), monomial) for monomial, factor in terms.items())
        self.terms: dict[Monomial, int] = {monomial: key[1] for key, monomial in keyed}
        self.key: tuple[Any, ...] = tuple(key for key, _ in keyed)
        self.size: int = sum(atom.size for monomial in terms for atom in monomial)
        self._hash = hash(self.key)

    @property
    def atom(self) -> Atom | None:
        """The atom that this is, if it is nothing more."""
        (monomial, factor), *others = self.terms.items()
        return monomial[0] if not others and factor == 1 and len(monomial) == 1 else None

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Expr) and self.key == other.key)

    def __add__(self, other: Dim) -> Dim:
        return _add(self, other)

    def __mul__(self, other: Dim) -> Dim:
        return _multiply(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: Dim) -> Dim:
        return other - self * (other // self)

    def __repr__(self) -> str:
        def show(monomial: Monomial, factor: int) -> str:
            parts = [str(abs(factor))] if abs(factor) != 1 or not monomial else []
            bracket = len(parts) + len(monomial) > 1 or factor < 0
            parts += [f"({a})" if bracket and isinstance(a, Call) and a.kind == "div" else str(a) for a in monomial]
            return ("-" if factor < 0 else "+") + "*".join(parts)

        constant_last = sorted(self.terms.items(), key=lambda term: not term[0])
        return "".join(show(*term) for term in constant_last).removeprefix("+")


@_remembered
def _add(a: Expr, b: Dim) -> Dim:
    total = dict(a.terms)
    for monomial, factor in terms(b).items():
        total[monomial] = total.get(monomial, 0) + factor
    return from_terms(total)


@_remembered
def _multiply(a: Expr, b: Dim) -> Dim:
    total: dict[Monomial, int] = {}
    for (left, m), (right, n) in itertools.product(a.terms.items(), terms(b).items()):
        monomial = tuple(sorted(left + right, key=lambda atom: atom.key))
        total[monomial] = total.get(monomial, 0) + m * n
    return from_terms(total)


def forget_bounds() -> None:
    """To be called when a symbol's bounds narrow, since more can then be proved."""
    _divide.cache_clear()
    lower_bound.cache_clear()


def symbol(name: str = "", low: int = 0, high: float = math.inf) -> Expr:
    """A new dim, unrelated to every other."""
    return from_atom(Symbol(name, low, high))


def terms(dim: Dim) -> Mapping[Monomial, int]:
    return dim.terms if isinstance(dim, Expr) else {(): int(dim)}


def from_terms(polynomial: Mapping[Monomial, int]) -> Dim:
    kept = {monomial: factor for monomial, factor in polynomial.items() if factor}
    return Expr(kept) if any(kept) else kept.get((), 0)


def from_atom(atom: Atom) -> Expr:
    return Expr({(atom,): 1})


def atoms(dim: Dim) -> Iterator[Atom]:
    """Every atom of `dim`, nested ones included."""
    for monomial in terms(dim):
        for atom in monomial:
            yield atom
            if isinstance(atom, Call):
                for arg in atom.args:
                    yield from atoms(arg)


def symbols(dim: Dim) -> list[Symbol]:
    return list(dict.fromkeys(atom for atom in atoms(dim) if isinstance(atom, Symbol)))


def as_symbol(dim: Dim) -> Symbol | None:
    """The symbol, if the dim is just one."""
    return dim.atom if not isinstance(dim, int) and isinstance(dim.atom, Symbol) else None


def symbol_name(dim: Dim) -> str:
    """The name of a dim that is a single symbol, or else an empty string."""
    found = as_symbol(dim)
    return "" if found is None else found.name


def size(dim: Dim) -> int:
    """How many atoms it takes to write `dim`."""
    return dim.size if isinstance(dim, Expr) else 0


def _key(dim: Dim) -> tuple[Any, ...]:
    return dim.key if isinstance(dim, Expr) else (((), dim),)


def _call(dim: Dim, kind: str) -> Call | None:
    atom = dim.atom if isinstance(dim, Expr) else None
    return atom if isinstance(atom, Call) and atom.kind == kind else None


def _operands(kind: str, values: Iterable[Dim]) -> list[Dim]:
    """The distinct operands of an associative operation, with nested calls of it opened."""
    opened = [call.args if (call := _call(dim, kind)) else (dim,) for dim in values]
    return list(dict.fromkeys(itertools.chain.from_iterable(opened)))


def product(values: Iterable[Dim]) -> Dim:
    return math.prod(values)


def factors(dim: Dim) -> list[Dim]:
    """Dims such that `dim` is zero exactly when one of them is."""
    if isinstance(dim, int) or len(dim.terms) > 1:
        return [dim]
    found: list[Dim] = []
    for atom in next(iter(dim.terms)):
        if isinstance(atom, Call) and atom.kind == "broadcast":
            found += [factor for arg in atom.args for factor in factors(arg)]
        else:
            found.append(from_atom(atom))
    return found


@_remembered
def exact_divide(dividend: Dim, divisor: Dim) -> Dim | None:
    """The quotient, if the division provably leaves no remainder."""

    def leading(dim: Dim) -> tuple[Monomial, int]:
        return max(terms(dim).items(), key=lambda term: (len(term[0]), [atom.key for atom in term[0]]))

    if divisor == 0:
        return None
    quotient: Dim = 0
    below, by = leading(divisor)
    while dividend != 0:
        above, factor = leading(dividend)
        if factor % by or Counter(below) - Counter(above):
            return None
        step = from_terms({tuple((Counter(above) - Counter(below)).elements()): factor // by})
        quotient, dividend = quotient + step, dividend - step * divisor
    return quotient


def floor_divide(dividend: Dim, divisor: Dim) -> Dim:
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor
    return dividend if divisor == 1 else _divide(dividend, divisor)


@_remembered
def _divide(dividend: Dim, divisor: Dim) -> Dim:
    if not isinstance(divisor, int):
        exact = exact_divide(dividend, divisor)
        return from_atom(Call("div", (dividend, divisor))) if exact is None else exact
    if divisor < 0:
        return floor_divide(-dividend, -divisor)
    whole = from_terms({m: factor // divisor for m, factor in terms(dividend).items() if not m or not factor % divisor})
    rest = dividend - whole * divisor
    if isinstance(rest, int):
        return whole
    common = math.gcd(divisor, *(factor for monomial, factor in rest.terms.items() if monomial))
    rest, divisor = from_terms({m: factor // common for m, factor in rest.terms.items()}), divisor // common
    offset = terms(rest).get((), 0)
    if (inner := _call(rest - offset, "div")) and isinstance(inner.args[1], int):
        return whole + floor_divide(inner.args[0] + offset * inner.args[1], inner.args[1] * divisor)
    if inner := _call(rest - offset, "min") or _call(rest - offset, "max"):
        return whole + _REBUILD[inner.kind](*((arg + offset) // divisor for arg in inner.args))
    low, high = bounds(rest)
    if math.isfinite(high - low) and low // divisor == high // divisor:
        return whole + int(low // divisor)
    return whole + from_atom(Call("div", (rest, divisor)))


def ceil_divide(dividend: Dim, divisor: int) -> Dim:
    return (dividend + (divisor - 1)) // divisor


def _extreme(kind: Literal["min", "max"], values: Iterable[Dim]) -> Dim:
    def beats(a: Dim, b: Dim) -> bool:
        return bool(at_least(a, b) if kind == "max" else at_least(b, a))

    kept: list[Dim] = []
    for dim in _operands(kind, values):
        if not any(beats(other, dim) for other in kept):
            kept = [*(other for other in kept if not beats(dim, other)), dim]
    return kept[0] if len(kept) == 1 else from_atom(Call(kind, kept))


def minimum(*values: Dim) -> Dim:
    return _extreme("min", values)


def maximum(*values: Dim) -> Dim:
    return _extreme("max", values)


def broadcast(*values: Dim) -> Dim:
    """The size that `values` broadcast to, given that they do."""
    kept = [dim for dim in _operands("broadcast", values) if dim != 1]
    if len(kept) > 1:
        if never_one := [dim for dim in kept if equal(dim, 1) is False]:
            return min(never_one, key=size)
        others = set(kept)
        kept = [dim for dim in kept if not _is_capped(dim, others)]
    return 1 if not kept else kept[0] if len(kept) == 1 else from_atom(Call("broadcast", kept))


def _is_capped(dim: Dim, others: set[Dim]) -> bool:
    """Whether `dim` is min(other, n) with n > 1. It is then 1 only when the other is, and so never stretches."""
    operands = call.args if (call := _call(dim, "min")) else ()
    return any(all(arg == other or at_least(arg, 2) for arg in operands) for other in operands if other in others)


_REBUILD: dict[str, Any] = {"div": floor_divide, "min": minimum, "max": maximum, "broadcast": broadcast}


def substitute(dim: Dim, known: Mapping[Atom, Dim]) -> Dim:
    """`dim` with atoms replaced, simplified again. With every symbol given an int, this evaluates it."""

    def value(atom: Atom) -> Dim:
        if atom in known:
            return known[atom]
        if isinstance(atom, Symbol):
            return from_atom(atom)
        return _REBUILD[atom.kind](*(substitute(arg, known) for arg in atom.args))

    if isinstance(dim, int) or not any(atom in known for atom in atoms(dim)):
        return dim
    return sum(factor * product(map(value, monomial)) for monomial, factor in dim.terms.items())


def merged_by_name(dim: Dim) -> Dim:
    """For people to read: as if symbols of one name were equal, so that broadcast(batch,batch) is batch."""
    named = [each for each in symbols(dim) if each.name.strip("?")]
    chosen = {each.name: from_atom(each) for each in named}
    return substitute(dim, {each: chosen[each.name] for each in named})


def bounds(dim: Dim) -> tuple[float, float]:
    """The least and the greatest value that `dim` can have, or wider."""
    return (dim, dim) if isinstance(dim, int) else (lower_bound(dim), -lower_bound(-dim))


def given_bounds(dim: Dim) -> tuple[float, float]:
    """The range that a symbol was declared with, without what has been learned from the graph since."""
    atom = dim.atom if isinstance(dim, Expr) else None
    return (atom.given_low, atom.high) if isinstance(atom, Symbol) else bounds(dim)


@_remembered
def lower_bound(dim: Dim, effort: int = 3) -> float:
    if isinstance(dim, int):
        return dim
    low = sum(_term_range(monomial, factor)[0] for monomial, factor in dim.terms.items())
    # Intervals forget that atoms share symbols, as in x - 2*(x//2). Opening a call brings that back.
    calls = [(m[0], factor) for m, factor in dim.terms.items() if len(m) == 1 and isinstance(m[0], Call)]
    if not effort or not calls or sum(map(bool, dim.terms)) == 1:
        return low
    call, factor = max(calls, key=lambda term: term[0].age)
    rest = dim - factor * from_atom(call)
    if call.kind == "div" and isinstance(by := call.args[1], int):
        scaled = lower_bound(rest * by + factor * call.args[0], effort - 1) - max(factor, 0) * (by - 1)
        return max(low, -(-scaled // by)) if math.isfinite(scaled) else low
    if call.kind == "div":
        return low
    options = [lower_bound(rest + factor * arg, effort - 1) for arg in call.args]
    return max(low, max(options) if call.kind == ("max" if factor > 0 else "min") else min(options))


def _term_range(monomial: Monomial, factor: int) -> tuple[float, float]:
    span: tuple[float, float] = (factor, factor)
    for atom in monomial:
        corners = [a * b if a and b else 0 for a in span for b in _atom_range(atom)]
        span = min(corners), max(corners)
    return span


def _atom_range(atom: Atom) -> tuple[float, float]:
    if isinstance(atom, Symbol):
        return atom.low, atom.high
    spans = [[_term_range(*term) for term in terms(arg).items()] for arg in atom.args]
    lows, highs = ([sum(span[side] for span in arg) for arg in spans] for side in (0, 1))
    if atom.kind == "min":
        return min(lows), min(highs)
    if atom.kind == "max":
        return max(lows), max(highs)
    if atom.kind == "broadcast":
        return (max(lows) if min(lows) >= 1 else 0), max(highs)
    if isinstance(by := atom.args[1], int):
        return lows[0] // by if math.isfinite(lows[0]) else lows[0], highs[0] // by if highs[0] < math.inf else highs[0]
    return (0, highs[0]) if min(lows) >= 0 else (-math.inf, math.inf)


def at_least(a: Dim, b: Dim) -> bool | None:
    """Whether a >= b."""
    if isinstance(a, int) and isinstance(b, int):
        return a >= b
    difference = a - b
    if lower_bound(difference) >= 0:
        return True
    return False if lower_bound(-difference) > 0 else None


def equal(a: Dim, b: Dim) -> bool | None:
    if a == b:
        return True
    low, high = bounds(a - b)
    return True if low == high == 0 else False if low > 0 or high < 0 else None


def static(shape: Shape | None) -> tuple[int, ...] | None:
    """`shape` as ints, if it has nothing else."""
    if shape is None or not _INT.issuperset(map(type, shape)):
        return None
    return tuple(shape)  # type: ignore[arg-type]


def show(shape: Iterable[Dim | None] | None) -> str:
    return "[...]" if shape is None else f"[{','.join('?' if dim is None else str(dim) for dim in shape)}]"
