"""Draw the values of one tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from mo.graph import dtypes
from mo.graph.tensor import Array
from mo.measure.inputs.distribution import Distribution, IntegerMode
from mo.measure.inputs.usage import Usage
from mo.measure.inputs.value_domain import MAX_SETTING_SIZE, ValueDomain, integer_range
from mo.measure.runtime import CannotRun

WORDS = ("1", "2", "the", "Cat", "sat down", "3")
LARGE_INTEGER_SPREAD = 1000  # how far past a threshold a large integer may lie
TIMESTAMP = 1_700_000_000
_MAX_DRAWN = 2**27  # elements in one input; more could exhaust the memory
_LARGEST_HASH = 2**30
_SPIKE = 30  # times the level of the noise; its square still fits fp16
_SHARE_OF_SPIKES = 0.005
_FLOAT_OFFSET = 100  # float32 keeps five digits of the variation around it, and a difference of squares only two
_FALLBACK_RANGES = {"small": (1, 3), "binary": (0, 1), "one": (1, 1), "zero": (0, 0)}


def draw_tensor(
    domain: ValueDomain, shape: tuple[int, ...], is_mask: bool, distribution: Distribution, rng: Generator
) -> Array:
    check_size("an input", shape, _MAX_DRAWN)
    if distribution.is_tiny and domain.is_16_bit:  # products of tiny values would be flushed to zero
        distribution = replace(distribution, low=-1, high=1)
    if domain.dtype is dtypes.STRING:
        values = rng.choice(WORDS, domain.count)
    elif domain.dtype is dtypes.BOOL and is_switch(shape, is_mask):
        values = np.array([distribution.seed % 2 == 0 if distribution.seed < 3 else rng.random() < 0.5])
    elif domain.dtype is dtypes.BOOL or (is_mask and _stays_a_mask(domain, distribution)):
        values = _zeros_and_ones(shape, is_mask, distribution, rng)
    else:
        values = _numbers(domain, shape, distribution, rng)
    return np.asarray(values).reshape(shape).astype(domain.dtype.numpy)


def draw_large_integers(thresholds: Sequence[int], shape: tuple[int, ...], rng: Generator) -> Array:
    """Odd numbers a little beyond each threshold in turn, with a small number after each round."""
    check_size("an input", shape, _MAX_DRAWN)
    values = np.resize(np.array([*thresholds, 0]), shape)
    odd_offsets = rng.integers(LARGE_INTEGER_SPREAD, size=shape) | 1
    return np.asarray(values + np.where(values < 0, -1, 1) * odd_offsets)


def draw_timestamps(shape: tuple[int, ...], rng: Generator) -> Array:
    """Seconds within one minute, at a time that int32 holds and that float32 rounds to two minutes."""
    check_size("an input", shape, _MAX_DRAWN)
    return np.asarray(TIMESTAMP + rng.integers(60, size=shape))


def draw_around_offset(shape: tuple[int, ...], rng: Generator) -> Array:
    check_size("an input", shape, _MAX_DRAWN)
    return np.asarray(_FLOAT_OFFSET + rng.uniform(-0.5, 0.5, shape))


def draw_override(default: Array, usage: Usage, distribution: Distribution, rng: Generator) -> Array:
    """Another value that is likely to be valid where the default is. Sizes and indices stay as they are."""
    if usage.sets_sizes or usage.is_index or default.dtype.kind not in "fib":
        return default
    if default.dtype.kind == "b":
        return np.asarray(~default)
    if default.dtype.kind == "f":
        near = default * rng.uniform(0.7, 1.3, default.shape) + np.where(default == 0, 0.1, 0)
    else:
        near = np.where(default >= 0, default + 1, default)
    return np.asarray(-near if distribution.overrides == "negated" else near, default.dtype)


def is_switch(shape: tuple[int, ...], is_mask: bool) -> bool:
    """Whether a bool input is a single flag. A mask over one token is not."""
    return math.prod(shape) == 1 and not (is_mask and len(shape) > 1)


def check_size(name: str, shape: Sequence[int], max_elements: int) -> None:
    if math.prod(size or 1 for size in shape) > max_elements:
        raise CannotRun(f"{name} would have over {max_elements:,} elements; try --verify_inputs", unsupported=True)


def _stays_a_mask(domain: ValueDomain, distribution: Distribution) -> bool:
    """A float may only look like a mask, so some sets give it the values of any other float."""
    may_be_freed = domain.dtype.is_float and not domain.usage.sets_sizes and not domain.usage.is_index
    return not (may_be_freed and distribution.frees_masks and distribution.integers == "any")


def _numbers(domain: ValueDomain, shape: tuple[int, ...], distribution: Distribution, rng: Generator) -> Array:
    usage = domain.usage
    if domain.is_integral and distribution.has_fixed_integers:
        _, highest = domain.valid_range()
        return np.asarray(_fallback_integers(domain.count, distribution.integers, rng).clip(max=highest))
    if domain.is_integral and distribution.integers == "modest":
        return _uniform(domain, Distribution(low=0), rng)
    if domain.is_setting and distribution.has_fixed_integers:
        return np.ones(domain.count)
    is_compared_scalar = domain.count == 1 and usage.boundaries and not usage.is_index
    if not domain.is_integral and distribution.seed >= len(usage.boundaries):
        is_compared_scalar = False  # a temperature that is always at its floor would saturate what follows
    if is_compared_scalar and distribution.kind == "uniform" and not distribution.is_extreme:
        return domain.boundary_values().take([distribution.seed], mode="wrap")
    if distribution.kind == "patches" and not domain.is_integral and not domain.is_setting:
        return _patches(shape, distribution, rng)
    if distribution.kind == "spikes" and not domain.is_integral and not domain.is_setting:
        return _spikes(shape, rng)
    values = _of_kind(domain, distribution, rng)
    if distribution.kind == "sentinels" and not domain.is_integral and values.size:
        _plant_sentinels(values.reshape(-1, shape[-1] if shape else 1), domain, distribution.seed, rng)
    is_float_vector = not domain.is_integral and domain.count > MAX_SETTING_SIZE and len(shape) <= 2
    if distribution.keeps_outputs_short and usage.sets_sizes and is_float_vector:
        values /= 8
    return values


def _of_kind(domain: ValueDomain, distribution: Distribution, rng: Generator) -> Array:
    if distribution.kind == "ties":
        special = domain.special_values()
        levels = [x for x in (0, 1, -1) if x in special] or special[:1]
        return np.asarray(rng.choice(levels, domain.count))
    if distribution.kind == "zeros" and 0 in domain.special_values():
        return np.zeros(domain.count)
    if distribution.kind == "special" or (distribution.kind == "integer bounds" and domain.is_integral):
        special = domain.special_values()
        values = special[(np.arange(domain.count) + distribution.seed * domain.count) % len(special)]
        # The first set has one order for all inputs, so that they equal each other.
        shuffler = rng if distribution.seed else np.random.default_rng(0)
        return shuffler.permutation(values)
    if distribution.kind == "out of range" and domain.usage.is_guarded_index and domain.usage.is_index:
        return _past_the_end(domain, rng)
    if distribution.kind == "far out of range" and domain.usage.is_guarded_index and domain.dtype.is_integer:
        return rng.integers(min(_LARGEST_HASH, integer_range(domain.dtype)[1]), size=domain.count)
    if distribution.kind == "wide" and not domain.is_setting:
        return _wide(domain, rng)
    return _uniform(domain, distribution, rng)


def _wide(domain: ValueDomain, rng: Generator) -> Array:
    special, count = domain.special_values(), domain.count
    low, high = domain.valid_range()
    if domain.usage.is_index:
        values = rng.integers(max(low, 0), high, count, endpoint=True)
        special = special[special >= 0]
    else:
        signs = [-1, 1] if low < 0 else [1]
        values = min(domain.max_magnitude, high) ** rng.random(count) * rng.choice(signs, count)
        if not domain.dtype.is_float:
            values = values.astype(special.dtype)
    values[rng.choice(count, count // 4, replace=False)] = np.resize(special, count // 4)
    return values


def _past_the_end(domain: ValueDomain, rng: Generator) -> Array:
    """From the first index that is out of range, to twice that."""
    _, last = domain.valid_range()
    values = rng.integers(last + 1, 2 * last + 2, domain.count, endpoint=True)
    values[:1] = last + 1
    return np.asarray(values.clip(max=integer_range(domain.dtype)[1])) if domain.dtype.is_integer else values


def far_boundaries(usage: Usage) -> list[float]:
    """Those that ordinary values do not reach."""
    return sorted(x for x in usage.boundaries if abs(x) > Distribution.high)


def _plant_sentinels(rows: Array, domain: ValueDomain, turn: int, rng: Generator) -> None:
    """Among other boundary values, which are large too, the outputs would saturate with or without the right one."""
    sentinels = [x for x in far_boundaries(domain.usage) if x in domain.boundary_values()]
    if sentinels:
        columns = rng.integers(rows.shape[1], size=len(rows))
        rows[np.arange(len(rows)), columns] = np.take(sentinels, turn + np.arange(len(rows)), mode="wrap")


def _spikes(shape: tuple[int, ...], rng: Generator) -> Array:
    """Even noise has no dynamic range, and stays within three deviations when it is normalized."""
    values = np.asarray(rng.uniform(-1, 1, shape))
    if values.size < 2:
        return values
    values[rng.random(shape) < _SHARE_OF_SPIKES] *= _SPIKE / 2
    along_longest_axis = np.moveaxis(values, int(np.argmax(shape)), 0)
    along_longest_axis[: max(shape) // 2] = 0
    values.flat[-1] = _SPIKE
    return values


def _uniform(domain: ValueDomain, distribution: Distribution, rng: Generator) -> Array:
    usage = domain.usage
    if not domain.is_integral:
        if domain.is_setting:
            return rng.uniform(0.8, 1.5, domain.count)
        return rng.uniform(distribution.low, distribution.high, domain.count)
    lowest, highest = domain.valid_range()
    if usage.is_index:
        low, high = max(lowest, 0), highest
    elif usage.sets_sizes:
        low, high = 2, 5
    else:
        low, high = 1, 255 if domain.dtype is dtypes.UINT8 else 20
    values = rng.integers(min(low, highest), min(high, highest), domain.count, endpoint=True)
    if lowest < 0 and distribution.low < 0 and not (usage.is_index or usage.sets_sizes):
        values *= rng.choice([-1, 1], domain.count)
    return values


def _zeros_and_ones(shape: tuple[int, ...], is_mask: bool, distribution: Distribution, rng: Generator) -> Array:
    """Unless all is off, no row of an attention mask is empty, since attention over nothing is undefined."""
    if distribution.masks == "off":
        return np.zeros(shape)
    if distribution.masks == "on" or distribution.integers == "one" or not shape or not math.prod(shape):
        return np.ones(shape)
    if is_mask and len(shape) <= 2 and distribution.masks != "holes":
        lengths = rng.integers(max(shape[-1] // 2, 1), max(shape[-1], 2), (*shape[:-1], 1))
        if lengths.size > 1:  # a batch is padded to its longest row
            lengths[0] = shape[-1]
        values = np.arange(shape[-1]) < lengths
        return values[..., ::-1] if distribution.masks == "left" else values
    values = rng.random(shape) < 0.7
    if is_mask:
        values[..., 0] = True
    return values


def _patches(shape: tuple[int, ...], distribution: Distribution, rng: Generator) -> Array:
    """A level for each sample and channel, large and small blocks on top of that, and a little noise."""
    values = np.zeros(shape)
    for blocks, weight in ((1, 0.4), (4, 0.35), (16, 0.15), (math.inf, 0.1)):
        grid = [size if size <= 4 else int(min(size, blocks)) for size in shape]
        cells = np.ix_(*(np.arange(size) * count // max(size, 1) for size, count in zip(shape, grid, strict=True)))
        values += weight * rng.uniform(distribution.low, distribution.high, grid)[cells]
    return values


def _fallback_integers(count: int, mode: IntegerMode, rng: Generator) -> Array:
    if mode == "counting":
        return np.arange(count)
    if mode == "flattening":
        return np.where(np.arange(count) == 0, -1, 1)
    low, high = _FALLBACK_RANGES[mode]
    return rng.integers(low, high, count, endpoint=True)
