"""In which combinations to set the inputs that are a single bool."""

from __future__ import annotations

import itertools
from collections.abc import Iterator


def pairwise_settings(count: int) -> list[tuple[bool, ...]]:
    """A few settings in which any two switches differ both ways: each bit of a switch's number, and its inverse."""
    bits = range(max(count - 1, 0).bit_length())
    return [tuple((index >> bit) & 1 == value for index in range(count)) for bit in bits for value in (0, 1)]


def mixed_settings(count: int) -> Iterator[tuple[bool, ...]]:
    """All but the two in which every switch is alike. The pairwise ones come first, then those with few exceptions."""
    pairwise = pairwise_settings(count)
    yield from pairwise
    seen = set(pairwise)
    for exceptions in range(1, count // 2 + 1):
        for chosen, value in itertools.product(itertools.combinations(range(count), exceptions), (True, False)):
            setting = tuple((index in chosen) == value for index in range(count))
            if setting not in seen:
                seen.add(setting)
                yield setting
