"""Values for the inputs: drawn at random, in one style, to suit their roles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import onnx

from mo.graph import Data, DType, Graph, dtypes
from mo.graph.tensor import Array
from mo.run import CannotRun, Values
from mo.verify.inputs.roles import Landmarks, Role, find_roles, magnitudes
from mo.verify.inputs.ties import Limits, Sizes

_FEW = 16  # elements; an input this small is a setting, not a signal
_MOST_DRAWN, _MOST_COMPUTED = 2**27, 2**31  # elements in one tensor; more could exhaust the memory
_WORDS = ("1", "2", "the", "Cat", "sat down", "3")
_ROUND_NUMBERS = (1, -1, 0.5, -0.5, 2.5, -2.5, 1.5, -1.5, 7, -7, 2, -3)
_LARGEST_BOUND = 1e7  # a larger constant stands for infinity

Integers: TypeAlias = Literal["any", "modest", "small", "counting", "one", "flattening", "binary", "zero"]
"""From the boldest down. Only "any" follows the style. "counting" suits axes, and "flattening" a Reshape's target."""


@dataclass(frozen=True)
class Style:
    """A kind of random inputs.

    "even" values are uniform from `low` to `high`. "wide" ones are of every size up to the reach, with marks among
    them. "marks" are the special values alone: zero, landmarks, halves and ends. "ties" have three levels.
    "patches" are even over whole regions, since a deep network averages noise out and then sees every picture alike.
    """

    kind: Literal["even", "wide", "marks", "ties", "patches"] = "even"
    low: float = -2
    high: float = 2
    turn: int = 0  # picks among marks and the values of switches, and seeds the rest
    integers: Integers = "any"
    overrides: bool = False  # also feed the inputs that have defaults
    is_sparing: bool = False  # keep a vector that sizes depend on near zero: a loud voice makes for long speech

    @property
    def is_extreme(self) -> bool:
        return self.kind not in ("even", "patches") or not 0.1 < self.high - self.low < 5


class Feeds:
    def __init__(self, graph: Graph, source: Landmarks, limits: Limits, is_reduced: bool) -> None:
        for data in (data for op in graph.ops for data in op.outputs):
            _require_room(f"'{data.name}'", [x for x in data.shape or () if isinstance(x, int)], _MOST_COMPUTED)
        self._inputs, self._given, self._is_reduced = graph.inputs, limits.values, is_reduced
        self._roles, constants = find_roles(graph), magnitudes(graph) | source.magnitudes
        for name in self._roles.keys() & source.by_input.keys():
            self._roles[name].landmarks |= source.by_input[name]
        largest = max((x for x in constants if x <= _LARGEST_BOUND), default=0)
        self._reach = 4 * max(largest, 250)
        if is_reduced:  # fp16 holds the square of 255
            self._reach = 2 * max(x for x in (16, *constants) if x <= 100)
        fed = [data for data in graph.inputs if not (data.port and data.port.default)]
        self._fed = [x for x in fed if x.dtype and (x.dtype.is_float or x.dtype.is_integer) and not _is_mask(x)]
        self.has_floats = any(x.container or (x.dtype and x.dtype.is_float) for x in fed)
        self.has_integers = any(x.dtype and (x.dtype.is_integer or self._roles[x.name].is_index) for x in fed)
        self.has_settings = any(role.sets_sizes for role in self._roles.values())
        self.has_defaults = len(fed) < len(graph.inputs)

    def draw(self, sizes: Sizes, style: Style) -> Values:
        rng, feed = np.random.default_rng(style.turn), {}
        for data in self._inputs:
            name, role = data.name, self._roles[data.name]
            if data.container is not None:
                feed[name] = self._container(data.container, sizes, style, rng)
            elif (shape := sizes.shapes.get(name)) is None:
                if style.overrides and data.port and data.port.default:
                    feed[name] = _near(data.port.default.array, role, rng)
            elif data.dtype is None:
                raise CannotRun(f"input '{name}' declares no type", unsupported=True)
            elif corners := self._given.get(name):
                feed[name] = np.array(corners[(1, 0, -1)[style.turn % 3]], data.dtype.numpy).reshape(shape)
            else:
                feed[name] = self._tensor(data.dtype, shape, role, _is_mask(data), sizes, style, rng)
        return feed

    def turns_of_marks(self, sizes: Sizes, only_landmarks: bool = False) -> int:
        """How many sets of "marks" it takes for the smallest inputs to have had them all."""
        turns = [0]
        for data in self._fed:
            role, size = self._roles[data.name], math.prod(sizes.shapes[data.name])
            if data.dtype and size and (role.landmarks or not only_landmarks):
                marks = self._marks(data.dtype, role, size, sizes, only_landmarks)
                turns.append(-(-len(marks) // size))
        return max(turns)

    def describe(self, style: Style) -> str:
        if style.kind in ("even", "patches"):
            floats = f", floats from {style.low:g} to {style.high:g}" + " in patches" * (style.kind == "patches")
            return floats * self.has_floats
        wide = f"values of every size up to {self._reach:g}"
        return ", " + {"wide": wide, "marks": "zeros, bounds and round numbers", "ties": "values that tie"}[style.kind]

    def _tensor(
        self,
        dtype: DType,
        shape: tuple[int, ...],
        role: Role,
        is_mask: bool,
        sizes: Sizes,
        style: Style,
        rng: np.random.Generator,
    ) -> Array:
        _require_room("an input", shape, _MOST_DRAWN)
        size, is_whole = math.prod(shape), dtype.is_integer or role.is_index
        values: Any
        if dtype is dtypes.STRING:
            values = rng.choice(_WORDS, size)
        elif dtype is dtypes.BOOL and size == 1 and not (is_mask and len(shape) > 1):
            values = np.array([style.turn % 2 == 0 if style.turn < 3 else rng.random() < 0.5])
        elif dtype is dtypes.BOOL or (is_mask and (len(shape) > 1 or not role.is_index)):
            values = _mask(shape, is_mask, style, rng)
        elif is_whole and style.integers not in ("any", "modest"):
            values = _plain_integers(size, style.integers, rng).clip(max=self._span(dtype, role, size, sizes)[1])
        elif is_whole and style.integers == "modest":
            values = self._even(dtype, size, role, sizes, Style(low=0), rng)
        elif not is_whole and _is_setting(role, size) and style.integers not in ("any", "modest"):
            values = np.ones(size)
        elif style.kind == "even" and size == 1 and role.landmarks and not role.is_index and not style.is_extreme:
            values = self._marks(dtype, role, size, sizes, only_landmarks=True).take([style.turn], mode="wrap")
        elif style.kind == "patches" and not is_whole and not _is_setting(role, size):
            values = _patches(shape, style, rng)
        else:
            values = self._styled(dtype, size, role, sizes, style, rng)
            if style.is_sparing and role.sets_sizes and not is_whole and size > _FEW and len(shape) <= 2:
                values /= 8
        return np.asarray(values).reshape(shape).astype(dtype.numpy)

    def _styled(
        self, dtype: DType, size: int, role: Role, sizes: Sizes, style: Style, rng: np.random.Generator
    ) -> Array:
        if style.kind in ("even", "patches") or (style.kind == "wide" and _is_setting(role, size)):
            return self._even(dtype, size, role, sizes, style, rng)
        marks, (low, high) = self._marks(dtype, role, size, sizes), self._span(dtype, role, size, sizes)
        if style.kind == "ties":
            levels = [x for x in (0, 1, -1) if x in marks] or marks[:1]
            return np.asarray(rng.choice(levels, size))
        if style.kind == "marks":
            values = marks[(np.arange(size) + style.turn * size) % len(marks)]
            # The first turn is in one order for all inputs, so that they tie with each other.
            return (rng if style.turn else np.random.default_rng(0)).permutation(values)
        if role.is_index:
            values = rng.integers(max(low, 0), high, size, endpoint=True)
        else:
            most = min(self._reach, high)
            values = most ** rng.random(size) * rng.choice([-1, 1] if low < 0 else [1], size)
            values = values if dtype.is_float else values.astype(marks.dtype)
        count = size // 4
        values[rng.choice(size, count, replace=False)] = np.resize(marks[marks >= 0] if role.is_index else marks, count)
        return values

    def _even(self, dtype: DType, size: int, role: Role, sizes: Sizes, style: Style, rng: np.random.Generator) -> Array:
        if not (dtype.is_integer or role.is_index):
            return rng.uniform(*((0.8, 1.5) if _is_setting(role, size) else (style.low, style.high)), size)
        least, greatest = self._span(dtype, role, size, sizes)
        low, high = (max(least, 0), greatest) if role.is_index else (2, 5) if role.sets_sizes else (1, 20)
        high = 255 if dtype is dtypes.UINT8 and high == 20 else high
        values = rng.integers(min(low, greatest), min(high, greatest), size, endpoint=True)
        if least < 0 and style.low < 0 and not (role.is_index or role.sets_sizes):
            values *= rng.choice([-1, 1], size)
        return values

    def _span(self, dtype: DType, role: Role, size: int, sizes: Sizes) -> tuple[Any, Any]:
        """The values that the type holds, and that the ops which read them take."""
        if dtype.is_integer:
            bits = min(dtype.bits - (dtype.kind == "int"), 63)
            low, high = 1 - 2**bits if dtype.kind == "int" else 0, 2**bits - 1
        elif role.is_index:
            low, high = -(2**24), 2**24
        else:
            most = {16: 6e4, 8: 200, 4: 6}.get(dtype.bits, 1e30)
            return (0.5, 2) if _is_setting(role, size) else (-most, most)
        if role.is_index:
            ends = [(sizes.of(least), sizes.of(greatest)) for least, greatest in role.ranges]
            lows, highs = zip(*[x for x in ends if None not in x] or [(0, 1)], strict=True)
            high = max(min(high, *highs), 0)
            return min(max(low, *lows), high), high
        if _is_setting(role, size):
            return 1, min(high, 9)
        return low, high

    def _marks(self, dtype: DType, role: Role, size: int, sizes: Sizes, only_landmarks: bool = False) -> Array:
        """The values at which something may change, those that the graph names first."""
        low, high = self._span(dtype, role, size, sizes)
        is_whole = dtype.is_integer or role.is_index
        landmarks = sorted(role.landmarks, key=lambda x: (abs(x), x))
        marks: list[float] = []
        if is_whole:
            whole = [int(x) for x in landmarks if abs(x) < 2**31 - 1]
            marks += [x + step for step in (0, 1, -1) for x in whole]
        else:
            # Sixteen bits would round a close neighbour, or the landmark itself, to its other side.
            landmarks = [x for x in landmarks if abs(x) <= (self._reach if self._is_reduced else _LARGEST_BOUND)]
            marks += [x for x in landmarks if not self._is_reduced or math.frexp(x)[0] * 256 % 1 == 0]
            gap = 1 / 16 if self._is_reduced or dtype.bits < 32 else 1 / 1024
            marks += [x + step * (abs(x) or 1) for step in (gap, -gap) for x in landmarks]
        if only_landmarks and not role.is_index:  # a switch may choose between sizes, and be of any size itself
            low, high = self._span(dtype, Role(), size, sizes)
        if not only_landmarks:
            ends = (high, low) if role.is_index or dtype.bits <= 8 else (min(high, self._reach), max(low, -self._reach))
            marks += [0, *ends, *_ROUND_NUMBERS]
        kept = [int(x) if is_whole else x for x in marks if low <= x <= high]
        kept = [x for x in dict.fromkeys(kept) if x or not role.divides]
        return np.array(kept or [min(max(1, low), high)], np.int64 if is_whole else np.float64)

    def _container(self, proto: onnx.TypeProto, sizes: Sizes, style: Style, rng: np.random.Generator) -> Any:
        match proto.WhichOneof("value"):
            case "optional_type":
                return None if style.turn == 1 else self._container(proto.optional_type.elem_type, sizes, style, rng)
            case "sequence_type":
                inner = proto.sequence_type.elem_type
                return [self._container(inner, sizes, style, rng) for _ in range(3 - style.turn % 2)]
            case "map_type":
                keys = _WORDS if proto.map_type.key_type == dtypes.STRING.code else range(4)
                return {key: float(rng.uniform(style.low, style.high)) for key in keys}
            case "tensor_type":
                tensor = proto.tensor_type
                shape = tuple(dim.dim_value or 3 for dim in tensor.shape.dim) if tensor.HasField("shape") else (2, 3)
                return self._tensor(dtypes.from_code(tensor.elem_type), shape, Role(), False, sizes, style, rng)
        raise CannotRun(f"mo cannot make up an input that is a {proto.WhichOneof('value')}", unsupported=True)


def _require_room(name: str, shape: Sequence[int], most: int) -> None:
    if math.prod(size or 1 for size in shape) > most:
        raise CannotRun(f"{name} would have over {most:,} elements; try --verify_inputs", unsupported=True)


def _is_mask(data: Data) -> bool:
    return "mask" in data.name.lower()


def _is_setting(role: Role, size: int) -> bool:
    return role.sets_sizes and size <= _FEW


def _mask(shape: tuple[int, ...], is_named: bool, style: Style, rng: np.random.Generator) -> Array:
    """Padding on the right, on the left, or holes. No row is empty, since attention over nothing is undefined."""
    if style.integers == "one" or not shape or not math.prod(shape):
        return np.ones(shape)
    if is_named and len(shape) <= 2 and (style.kind, style.turn % 2) in (("even", 0), ("wide", 0), ("wide", 1)):
        lengths = rng.integers(max(shape[-1] // 2, 1), max(shape[-1], 2), (*shape[:-1], 1))
        if lengths.size > 1:  # a batch is padded to its longest
            lengths[0] = shape[-1]
        values = np.arange(shape[-1]) < lengths
        return values[..., ::-1] if style.kind == "wide" else values
    values = rng.random(shape) < 0.7
    if values.ndim > 1 or is_named:
        values[..., 0] = True
    return values


def _patches(shape: tuple[int, ...], style: Style, rng: np.random.Generator) -> Array:
    """A level for each sample and colour, large and small blocks on that, and a little noise."""
    values = np.zeros(shape)
    for blocks, share in ((1, 0.4), (4, 0.35), (16, 0.15), (math.inf, 0.1)):
        counts = [size if size <= 4 else int(min(size, blocks)) for size in shape]
        places = np.ix_(*(np.arange(size) * count // max(size, 1) for size, count in zip(shape, counts, strict=True)))
        values += share * rng.uniform(style.low, style.high, counts)[places]
    return values


def _plain_integers(size: int, kind: Integers, rng: np.random.Generator) -> Array:
    if kind in ("counting", "flattening"):
        return np.arange(size) if kind == "counting" else np.where(np.arange(size), 1, -1)
    return rng.integers(*{"small": (1, 3), "binary": (0, 1), "one": (1, 1), "zero": (0, 0)}[kind], size, endpoint=True)


def _near(default: Array, role: Role, rng: np.random.Generator) -> Array:
    """Another value that is likely to be valid where the default is: a variance stays positive, a shape the same."""
    if role.sets_sizes or role.is_index or default.dtype.kind not in "fib":
        return default
    if default.dtype.kind == "f":
        return np.asarray(default * rng.uniform(0.7, 1.3, default.shape) + 0.1 * (default == 0), default.dtype)
    return np.asarray(~default if default.dtype.kind == "b" else default + (default >= 0), default.dtype)
