"""Values for the inputs: drawn at random, in one style, to suit their usages."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import onnx

from mo.graph import Data, DType, Graph, dtypes
from mo.graph.tensor import Array
from mo.measure.inputs.ties import InputRanges, Sizes
from mo.measure.inputs.usage import BoundaryValues, Usage, find_usages, is_mask, magnitudes
from mo.measure.runtime import CannotRun, Values

_FEW = 16  # elements; an input this small is a setting, not a signal
_MOST_DRAWN, _MOST_COMPUTED = 2**27, 2**31  # elements in one tensor; more could exhaust the memory
_WORDS = ("1", "2", "the", "Cat", "sat down", "3")
_ROUND_NUMBERS = (1, -1, 0.5, -0.5, 2.5, -2.5, 1.5, -1.5, 7, -7, 2, -3)
_LARGEST_BOUND = 1e7  # a larger constant stands for infinity
_LARGE_INTEGERS = (2**31, 2**24, 2**15)  # where int32, float32 and int16 stop holding them all
_PAST = 1000

Integers: TypeAlias = Literal["any", "modest", "small", "counting", "one", "flattening", "binary", "zero"]
"""From the boldest down. Only "any" follows the style. "counting" suits axes, and "flattening" a Reshape's target."""


@dataclass(frozen=True)
class Style:
    """A kind of random inputs.

    "even" values are uniform from `low` to `high`. "wide" ones are of every size up to the reach, with marks among
    them. "marks" are the special values alone: zero, landmarks, halves and ends. "ties" have three levels.
    "patches" are even over whole regions, since a deep network averages noise out and then sees every picture alike.
    "large" ones are even too, but for the integers that have room for more than narrower types hold.
    """

    kind: Literal["even", "wide", "marks", "ties", "patches", "large"] = "even"
    low: float = -2
    high: float = 2
    turn: int = 0  # picks among marks and the values of switches, and seeds the rest
    integers: Integers = "any"
    overrides: Literal["near", "negated"] | None = None  # what to feed the inputs that have defaults
    masks: Literal["right", "left", "holes", "on", "off"] = "holes"  # the side of any padding, for bools too
    frees_masks: bool = False  # a float is one like any other, although its name says that it is a mask
    switches: tuple[bool, ...] = ()  # for the single bools, in place of what the turn picks
    is_sparing: bool = False  # keep a vector that sizes depend on near zero: a loud voice makes for long speech

    @property
    def is_tiny(self) -> bool:
        return self.high - self.low <= 0.1

    @property
    def is_extreme(self) -> bool:
        is_odd = self.masks == "off" or self.overrides == "negated"  # a row of nothing, or a negative variance
        return is_odd or self.kind not in ("even", "patches") or self.is_tiny or self.high - self.low >= 5


class Feeds:
    def __init__(self, graph: Graph, source: BoundaryValues, limits: InputRanges, is_reduced: bool) -> None:
        for data in (data for op in graph.ops for data in op.outputs):
            _require_room(f"'{data.name}'", [x for x in data.shape or () if isinstance(x, int)], _MOST_COMPUTED)
        self._inputs, self._given = graph.inputs, limits.values
        self._usages, constants = find_usages(graph), magnitudes(graph) | source.magnitudes
        for name in self._usages.keys() & source.by_input.keys():
            self._usages[name].take_on_constants(source.by_input[name])
        # If the graph does not show what has sixteen bits, as for an engine on a GPU, anything may.
        self._is_all_reduced = is_reduced and not any(usage.is_reduced for usage in self._usages.values())
        self._full_reach = 4 * max(x for x in (250, *constants) if x <= _LARGEST_BOUND)
        self._reduced_reach = 2 * max(x for x in (16, *constants) if x <= 100)  # fp16 holds the square of 255
        fed = [data for data in graph.inputs if not (data.port and data.port.default)]
        floats = [x for x in fed if x.container or (x.dtype and x.dtype.is_float)]
        integers = [x for x in fed if x.dtype and x.dtype.is_integer and not is_mask(x)]
        self._fed = [x for x in (*floats, *integers) if not x.container]
        self._overridden = {x.name for x in graph.inputs if x.port and x.port.default and x.name in source.by_input}
        self._large = {x.name: found for x in integers if (found := self._large_integers(x, source))}
        self._bools = [x for x in fed if x.dtype is dtypes.BOOL and not x.container and x.name not in self._given]
        self.has_floats, self.has_masks = bool(floats), any(map(is_mask, fed))
        self.has_float_masks, self.has_several = any(map(is_mask, floats)), len(fed) > 1
        self.has_full_floats = not all(self._is_reduced(self._usages[x.name]) for x in floats)
        self.has_integers = any(
            x.dtype and (x.dtype.is_integer or self._usages[x.name].is_index or is_mask(x)) for x in fed
        )
        self.has_settings = any(usage.sets_sizes for usage in self._usages.values())
        self.has_defaults, self.has_large_integers = bool(self._overridden), bool(self._large)

    def draw(self, sizes: Sizes, style: Style) -> Values:
        rng, feed = np.random.default_rng(style.turn), {}
        switches = dict(zip(self.switches(sizes), style.switches, strict=False))
        for data in self._inputs:
            name, usage = data.name, self._usages[data.name]
            if data.container is not None:
                feed[name] = self._container(data.container, usage, sizes, style, rng)
            elif (shape := sizes.shapes.get(name)) is None:
                if style.overrides and name in self._overridden and data.port and data.port.default:
                    feed[name] = _override(data.port.default.array, usage, style, rng)
            elif data.dtype is None:
                raise CannotRun(f"input '{name}' declares no type", unsupported=True)
            elif corners := self._given.get(name):
                feed[name] = np.array(corners[(1, 0, -1)[style.turn % 3]], data.dtype.numpy).reshape(shape)
            elif name in switches:
                feed[name] = np.full(shape, switches[name])
            elif style.kind == "large" and name in self._large:
                feed[name] = _past(self._large[name], shape, rng).astype(data.dtype.numpy)
            else:
                feed[name] = self._tensor(data.dtype, shape, usage, is_mask(data), sizes, style, rng)
        return feed

    def switches(self, sizes: Sizes) -> list[str]:
        return [x.name for x in self._bools if _is_switch(sizes.shapes[x.name], is_mask(x))]

    def has_bool_tensors(self, sizes: Sizes) -> bool:
        return any(not is_mask(x) and math.prod(sizes.shapes[x.name]) > 1 for x in self._bools)

    def turns_of_marks(self, sizes: Sizes, only_landmarks: bool = False) -> int:
        """How many sets of "marks" it takes for the smallest inputs to have had them all."""
        turns = [0]
        for data in self._fed:
            usage, size = self._usages[data.name], math.prod(sizes.shapes[data.name])
            if data.dtype and size and (usage.landmarks or not only_landmarks):
                marks = self._marks(data.dtype, usage, size, sizes, only_landmarks)
                turns.append(-(-len(marks) // size))
        return max(turns)

    def describe(self, style: Style) -> str:
        if style.kind in ("even", "patches"):
            floats = f", floats from {style.low:g} to {style.high:g}" + " in patches" * (style.kind == "patches")
            masks = {"on": ", bools and masks all true", "off": ", bools and masks all false"}.get(style.masks, "")
            switches = ", switches at " + "".join(str(int(x)) for x in style.switches) if style.switches else ""
            return floats * self.has_floats + masks + switches + ", defaults negated" * (style.overrides == "negated")
        if style.kind == "wide":
            reaches = (self._reach(self._usages[x.name], x.dtype) for x in self._fed if x.dtype)
            return f", values of every size up to {max(reaches, default=self._reach(Usage(), dtypes.FLOAT32)):g}"
        others = {"marks": "zeros, bounds and round numbers", "ties": "values that tie", "large": "large integers"}
        return ", " + others[style.kind]

    def _is_reduced(self, usage: Usage) -> bool:
        return usage.is_reduced or self._is_all_reduced

    def _reach(self, usage: Usage, dtype: DType) -> float:
        if self._is_reduced(usage):
            return self._reduced_reach
        return min(self._full_reach * usage.shrinkage, 4 * _LARGEST_BOUND) if dtype.is_float else self._full_reach

    def _large_integers(self, data: Data, source: BoundaryValues) -> list[int]:
        """Only the source says how much room there is, since a wrong rule may have narrowed a type."""
        usage = self._usages[data.name]
        if data.dtype is None or usage.is_index or usage.sets_sizes or self._is_reduced(usage):
            return []
        low, high = _range_of(data.dtype)
        held = [x for x in _LARGE_INTEGERS if x + _PAST <= min(high, source.headroom.get(data.name, 0))]
        return [sign * x for x in held for sign in (1, -1) if sign * x >= low]

    def _tensor(
        self,
        dtype: DType,
        shape: tuple[int, ...],
        usage: Usage,
        is_named: bool,
        sizes: Sizes,
        style: Style,
        rng: np.random.Generator,
    ) -> Array:
        _require_room("an input", shape, _MOST_DRAWN)
        size, is_whole = math.prod(shape), dtype.is_integer or usage.is_index
        is_free = dtype.is_float and style.frees_masks and style.integers == "any" and not usage.sets_sizes
        if style.is_tiny and self._is_reduced(usage):  # sixteen bits would flush their products to zero
            style = replace(style, low=-1, high=1)
        values: Any
        if dtype is dtypes.STRING:
            values = rng.choice(_WORDS, size)
        elif dtype is dtypes.BOOL and _is_switch(shape, is_named):
            values = np.array([style.turn % 2 == 0 if style.turn < 3 else rng.random() < 0.5])
        elif dtype is dtypes.BOOL or (is_named and (len(shape) > 1 if usage.is_index else not is_free)):
            values = _mask(shape, is_named, style, rng)
        elif is_whole and style.integers not in ("any", "modest"):
            values = _plain_integers(size, style.integers, rng).clip(max=self._span(dtype, usage, size, sizes)[1])
        elif is_whole and style.integers == "modest":
            values = self._even(dtype, size, usage, sizes, Style(low=0), rng)
        elif not is_whole and _is_setting(usage, size) and style.integers not in ("any", "modest"):
            values = np.ones(size)
        elif style.kind == "even" and size == 1 and usage.landmarks and not usage.is_index and not style.is_extreme:
            values = self._marks(dtype, usage, size, sizes, only_landmarks=True).take([style.turn], mode="wrap")
        elif style.kind == "patches" and not is_whole and not _is_setting(usage, size):
            values = _patches(shape, style, rng)
        else:
            values = self._styled(dtype, size, usage, sizes, style, rng)
            if style.is_sparing and usage.sets_sizes and not is_whole and size > _FEW and len(shape) <= 2:
                values /= 8
        return np.asarray(values).reshape(shape).astype(dtype.numpy)

    def _styled(
        self, dtype: DType, size: int, usage: Usage, sizes: Sizes, style: Style, rng: np.random.Generator
    ) -> Array:
        if style.kind in ("even", "patches", "large") or (style.kind == "wide" and _is_setting(usage, size)):
            return self._even(dtype, size, usage, sizes, style, rng)
        marks, (low, high) = self._marks(dtype, usage, size, sizes), self._span(dtype, usage, size, sizes)
        if style.kind == "ties":
            levels = [x for x in (0, 1, -1) if x in marks] or marks[:1]
            return np.asarray(rng.choice(levels, size))
        if style.kind == "marks":
            values = marks[(np.arange(size) + style.turn * size) % len(marks)]
            # The first turn is in one order for all inputs, so that they tie with each other.
            return (rng if style.turn else np.random.default_rng(0)).permutation(values)
        if usage.is_index:
            values = rng.integers(max(low, 0), high, size, endpoint=True)
        else:
            most = min(self._reach(usage, dtype), high)
            values = most ** rng.random(size) * rng.choice([-1, 1] if low < 0 else [1], size)
            values = values if dtype.is_float else values.astype(marks.dtype)
        count = size // 4
        values[rng.choice(size, count, replace=False)] = np.resize(
            marks[marks >= 0] if usage.is_index else marks, count
        )
        return values

    def _even(
        self, dtype: DType, size: int, usage: Usage, sizes: Sizes, style: Style, rng: np.random.Generator
    ) -> Array:
        if not (dtype.is_integer or usage.is_index):
            return rng.uniform(*((0.8, 1.5) if _is_setting(usage, size) else (style.low, style.high)), size)
        least, greatest = self._span(dtype, usage, size, sizes)
        low, high = (max(least, 0), greatest) if usage.is_index else (2, 5) if usage.sets_sizes else (1, 20)
        high = 255 if dtype is dtypes.UINT8 and high == 20 else high
        values = rng.integers(min(low, greatest), min(high, greatest), size, endpoint=True)
        if least < 0 and style.low < 0 and not (usage.is_index or usage.sets_sizes):
            values *= rng.choice([-1, 1], size)
        return values

    def _span(self, dtype: DType, usage: Usage, size: int, sizes: Sizes) -> tuple[Any, Any]:
        """The values that the type holds, and that the ops which read them take."""
        if dtype.is_integer:
            low, high = _range_of(dtype)
        elif usage.is_index:
            low, high = -(2**24), 2**24
        else:
            most = {16: 6e4, 8: 200, 4: 6}.get(dtype.bits, 1e30)
            return (0.5, 2) if _is_setting(usage, size) else (-most, most)
        if usage.is_index:
            ends = [(sizes.of(least), sizes.of(greatest)) for least, greatest in usage.ranges]
            lows, highs = zip(*[x for x in ends if None not in x] or [(0, 1)], strict=True)
            high = max(min(high, *highs), 0)
            return min(max(low, *lows), high), high
        if _is_setting(usage, size):
            return 1, min(high, max(9, usage.trips))
        return low, high

    def _marks(self, dtype: DType, usage: Usage, size: int, sizes: Sizes, only_landmarks: bool = False) -> Array:
        """The values at which something may change, those that the graph names first."""
        low, high = self._span(dtype, usage, size, sizes)
        is_whole = dtype.is_integer or usage.is_index
        is_reduced, reach = self._is_reduced(usage), self._reach(usage, dtype)
        landmarks = sorted(usage.landmarks, key=lambda x: (abs(x), x))
        marks: list[float] = []
        if is_whole:
            whole = [int(x) for x in landmarks if abs(x) < 2**31 - 1]
            marks += [x + step for step in (0, 1, -1) for x in whole]
        else:
            # Sixteen bits would round a close neighbour, or the landmark itself, to its other side.
            landmarks = [x for x in landmarks if abs(x) <= (reach if is_reduced else _LARGEST_BOUND)]
            marks += [x for x in landmarks if not is_reduced or math.frexp(x)[0] * 256 % 1 == 0]
            gap = 1 / 16 if is_reduced or dtype.bits < 32 else 1 / 1024
            marks += [x + step * (abs(x) or 1) for step in (gap, -gap) for x in landmarks]
        if only_landmarks and not usage.is_index:  # a switch may choose between sizes, and be of any size itself
            low, high = self._span(dtype, Usage(), size, sizes)
        if not only_landmarks:
            ends = (high, low) if usage.is_index or dtype.bits <= 8 else (min(high, reach), max(low, -reach))
            marks += [0, *ends, *_ROUND_NUMBERS]
        kept = [int(x) if is_whole else x for x in marks if low <= x <= high]
        kept = [x for x in dict.fromkeys(kept) if x or not usage.divides]
        return np.array(kept or [min(max(1, low), high)], np.int64 if is_whole else np.float64)

    def _container(
        self, proto: onnx.TypeProto, usage: Usage, sizes: Sizes, style: Style, rng: np.random.Generator
    ) -> Any:
        match proto.WhichOneof("value"):
            case "optional_type":
                return (
                    None
                    if style.turn == 1
                    else self._container(proto.optional_type.elem_type, usage, sizes, style, rng)
                )
            case "sequence_type":
                inner = proto.sequence_type.elem_type
                return [self._container(inner, usage, sizes, style, rng) for _ in range(3 - style.turn % 2)]
            case "map_type":
                keys = _WORDS if proto.map_type.key_type == dtypes.STRING.code else range(4)
                return {key: float(rng.uniform(style.low, style.high)) for key in keys}
            case "tensor_type":
                tensor = proto.tensor_type
                shape = tuple(dim.dim_value or 3 for dim in tensor.shape.dim) if tensor.HasField("shape") else (2, 3)
                plain = Usage(is_reduced=usage.is_reduced)
                return self._tensor(dtypes.from_code(tensor.elem_type), shape, plain, False, sizes, style, rng)
        raise CannotRun(f"mo cannot make up an input that is a {proto.WhichOneof('value')}", unsupported=True)


def _require_room(name: str, shape: Sequence[int], most: int) -> None:
    if math.prod(size or 1 for size in shape) > most:
        raise CannotRun(f"{name} would have over {most:,} elements; try --verify_inputs", unsupported=True)


def _range_of(integer: DType) -> tuple[int, int]:
    bits = min(integer.bits - (integer.kind == "int"), 63)
    return 1 - 2**bits if integer.kind == "int" else 0, 2**bits - 1


def _is_switch(shape: tuple[int, ...], is_named: bool) -> bool:
    """Of a bool. A mask over one token is none."""
    return math.prod(shape) == 1 and not (is_named and len(shape) > 1)


def _is_setting(usage: Usage, size: int) -> bool:
    return usage.sets_sizes and size <= _FEW


def _mask(shape: tuple[int, ...], is_named: bool, style: Style, rng: np.random.Generator) -> Array:
    """Unless all is off, no row of a named mask is empty, since attention over nothing is undefined."""
    if style.masks == "off":
        return np.zeros(shape)
    if style.masks == "on" or style.integers == "one" or not shape or not math.prod(shape):
        return np.ones(shape)
    if is_named and len(shape) <= 2 and style.masks != "holes":
        lengths = rng.integers(max(shape[-1] // 2, 1), max(shape[-1], 2), (*shape[:-1], 1))
        if lengths.size > 1:  # a batch is padded to its longest
            lengths[0] = shape[-1]
        values = np.arange(shape[-1]) < lengths
        return values[..., ::-1] if style.masks == "left" else values
    values = rng.random(shape) < 0.7
    if is_named:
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


def _past(marks: Sequence[int], shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Odd numbers a little beyond each mark in turn, and small ones between the rounds."""
    _require_room("an input", shape, _MOST_DRAWN)
    values = np.resize(np.array([*marks, 0]), shape)
    return np.asarray(values + np.where(values < 0, -1, 1) * (rng.integers(_PAST, size=shape) | 1))


def _plain_integers(size: int, kind: Integers, rng: np.random.Generator) -> Array:
    if kind in ("counting", "flattening"):
        return np.arange(size) if kind == "counting" else np.where(np.arange(size), 1, -1)
    return rng.integers(*{"small": (1, 3), "binary": (0, 1), "one": (1, 1), "zero": (0, 0)}[kind], size, endpoint=True)


def _override(default: Array, usage: Usage, style: Style, rng: np.random.Generator) -> Array:
    """Another value that is likely to be valid where the default is: a shape stays the same, and so does a sign
    unless the style negates it.
    """
    if usage.sets_sizes or usage.is_index or default.dtype.kind not in "fib":
        return default
    if default.dtype.kind == "b":
        return np.asarray(~default)
    if default.dtype.kind == "f":
        near = default * rng.uniform(0.7, 1.3, default.shape) + 0.1 * (default == 0)
    else:
        near = default + (default >= 0)
    return np.asarray(-near if style.overrides == "negated" else near, default.dtype)
