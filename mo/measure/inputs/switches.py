"""In which combinations to set the inputs that are a single bool."""

from __future__ import annotations

import itertools
from collections.abc import Iterator


def pairwise_settings(count: int) -> list[tuple[bool, ...]]:
    """A few in which any two switches differ both ways: they spell out each switch's number, digit by digit."""
    digits = range(max(count - 1, 0).bit_length())
    return [tuple(index >> digit & 1 == side for index in range(count)) for digit in digits for side in (0, 1)]


def mixed_settings(count: int) -> Iterator[tuple[bool, ...]]:
    """All but the two in which every switch is alike. The pairwise ones come first, then those with few exceptions."""
    seen = set(first := pairwise_settings(count))
    yield from first
    for exceptions in range(1, count // 2 + 1):
        for chosen, side in itertools.product(itertools.combinations(range(count), exceptions), (True, False)):
            if (setting := tuple((index in chosen) == side for index in range(count))) not in seen:
                seen.add(setting)
                yield setting
