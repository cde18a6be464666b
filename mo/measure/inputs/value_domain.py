"""Which values are valid for one input, and at which of them the graph's behaviour may change."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mo.graph import DType, dtypes
from mo.graph.tensor import Array
from mo.measure.inputs.dim_constraints import Sizes
from mo.measure.inputs.usage import Usage

MAX_SETTING_SIZE = 16  # elements; an input this small is a setting, not a signal
_ROUND_NUMBERS = (1, -1, 0.5, -0.5, 2.5, -2.5, 1.5, -1.5, 7, -7, 2, -3)
_MAX_FINITE_CONSTANT = 1e7  # a larger constant stands for infinity
_MAX_FLOAT_BY_BITS = {16: 6e4, 8: 200, 4: 6}


class Magnitudes:
    """How large the extreme values get: well past the graph's constants, but within what 16 bits can square."""

    def __init__(self, constants: Iterable[float], is_all_16_bit: bool) -> None:
        constants = list(constants)
        self._is_all_16_bit = is_all_16_bit
        self._max_full = 4 * max(x for x in (250, *constants) if x <= _MAX_FINITE_CONSTANT)
        self._max_16_bit = 2 * max(x for x in (16, *constants) if x <= 100)  # fp16 holds the square of 255

    def is_16_bit(self, usage: Usage) -> bool:
        return usage.is_16_bit or self._is_all_16_bit

    def largest(self, usage: Usage, dtype: DType) -> float:
        if self.is_16_bit(usage):
            return self._max_16_bit
        if dtype.is_float:
            return min(self._max_full * usage.downscale, 4 * _MAX_FINITE_CONSTANT)
        return self._max_full


@dataclass(frozen=True)
class ValueDomain:
    """The values for a tensor of `count` elements, when the inputs have these `sizes`."""

    dtype: DType
    usage: Usage
    count: int
    sizes: Sizes
    magnitudes: Magnitudes

    @property
    def is_integral(self) -> bool:
        return self.dtype.is_integer or self.usage.is_index

    @property
    def is_setting(self) -> bool:
        """A few numbers that set sizes, such as a shape, a scale or a trip count."""
        return self.usage.sets_sizes and self.count <= MAX_SETTING_SIZE

    @property
    def is_16_bit(self) -> bool:
        return self.magnitudes.is_16_bit(self.usage)

    @property
    def max_magnitude(self) -> float:
        return self.magnitudes.largest(self.usage, self.dtype)

    @property
    def _takes_type_minimum(self) -> bool:
        """Clipped audio holds -32768, which `integer_range` leaves out because Abs and Neg overflow on it."""
        is_narrow = self.dtype in (dtypes.INT8, dtypes.INT16)
        return is_narrow and self.usage.is_only_widened and not (self.usage.sets_sizes or self.is_16_bit)

    def valid_range(self) -> tuple[Any, Any]:
        """The lowest and highest value that the type holds, and that the ops which read the input take."""
        if not self.is_integral:
            highest = _MAX_FLOAT_BY_BITS.get(self.dtype.bits, 1e30)
            return (0.5, 2) if self.is_setting else (-highest, highest)
        low, high = integer_range(self.dtype) if self.dtype.is_integer else (-(2**24), 2**24)
        if self.usage.is_index:
            ranges = [(self.sizes.of(first), self.sizes.of(last)) for first, last in self.usage.index_ranges]
            known = [ends for ends in ranges if None not in ends] or [(0, 1)]
            lows, highs = zip(*known, strict=True)
            high = max(min(high, *highs), 0)
            return min(max(low, *lows), high), high
        if self.is_setting:
            return 1, min(high, max(9, self.usage.trip_count))
        return low, high

    def boundary_values(self) -> Array:
        """The constants that the input is compared with, then their neighbours."""
        # A setting that is compared with constants chooses between sizes, and may itself be of any size.
        domain = self if self.usage.is_index else replace(self, usage=Usage())
        return self._valid(self._boundaries_and_neighbours(), *domain.valid_range())

    def special_values(self) -> Array:
        """The boundary values, then zero, the ends of the range and some round numbers."""
        low, high = self.valid_range()
        if self._takes_type_minimum:
            low = -high - 1
            ends = high, low
        elif self.usage.is_index or self.dtype.bits <= 8:
            ends = high, low
        else:
            ends = min(high, self.max_magnitude), max(low, -self.max_magnitude)
        return self._valid([*self._boundaries_and_neighbours(), 0, *ends, *_ROUND_NUMBERS], low, high)

    def _boundaries_and_neighbours(self) -> list[float]:
        boundaries = sorted(self.usage.boundaries, key=lambda x: (abs(x), x))
        if self.is_integral:
            integers = [int(x) for x in boundaries if abs(x) < 2**31 - 1]
            return [x + offset for offset in (0, 1, -1) for x in integers]
        limit = self.max_magnitude if self.is_16_bit else _MAX_FINITE_CONSTANT
        boundaries = [x for x in boundaries if abs(x) <= limit]
        # 16 bits would round a close neighbour, or an inexact boundary itself, to the other side.
        exact = [x for x in boundaries if not self.is_16_bit or _is_exact_in_16_bits(x)]
        gap = 1 / 16 if self.is_16_bit or self.dtype.bits < 32 else 1 / 1024
        return exact + [x + offset * (abs(x) or 1) for offset in (gap, -gap) for x in boundaries]

    def _valid(self, values: list[float], low: float, high: float) -> Array:
        """The distinct ones from `low` to `high`, and at least one."""
        in_range = [int(x) if self.is_integral else x for x in values if low <= x <= high]
        kept = [x for x in dict.fromkeys(in_range) if x != 0 or not self.usage.is_divisor]
        return np.array(kept or [min(max(1, low), high)], np.int64 if self.is_integral else np.float64)


def integer_range(dtype: DType) -> tuple[int, int]:
    """Symmetric for a signed type, so that every value can be negated."""
    if dtype.kind == "int":
        highest = 2 ** (dtype.bits - 1) - 1
        return -highest, highest
    return 0, 2 ** min(dtype.bits, 63) - 1


def _is_exact_in_16_bits(value: float) -> bool:
    mantissa, _ = math.frexp(value)
    return mantissa * 256 % 1 == 0  # bfloat16 has eight bits of precision
